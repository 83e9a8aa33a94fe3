"""The data as a linear function of the signal and of every error, about the stated sky and instrument.

    data = seen x signal[channel] + spread @ errors + noise

The errors are normal, with the sum of `covariances`. So the likelihood of any signal s is Gaussian, and its
precision P = T' C^-1 T is one matrix on the channels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import block_diag

from xr21cm.components.measurement import Measurement
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.uncertainty import skeleton
from xr21cm.uncertainty.arrays import arrays
from xr21cm.uncertainty.prior import ROOM, Linear

MAX_CHANNELS = 2048
# The source that each of the budget's modes belongs to, by the start of its name. The rest are their own.
_SOURCES = {"turn": "pointing", "tilt": "pointing", "size": "beam", "beam": "beam", "ensemble": "beam"}


@dataclass(frozen=True)
class Errors:
    """The covariance that each source gives the skeletons' rows."""

    covariances: Mapping[str, Floats]

    @cached_property
    def root(self) -> Floats:
        """L, for which L L' is their sum."""
        variances, directions = np.linalg.eigh(np.sum(list(self.covariances.values()), axis=0))
        return directions * np.sqrt(variances.clip(0))

    def scaled(self, factor: float, sources: Sequence[str]) -> Self:
        """These errors with the deviations of some `sources` multiplied by `factor`."""
        own = self.covariances.items()
        return replace(
            self, covariances={name: each * (factor**2 if name in sources else 1) for name, each in own}
        )


@dataclass(frozen=True)
class Response:
    """The unflagged data of every antenna, one after another."""

    errors: Errors
    spread: Floats  # (datum, row), K
    seen: Floats  # (datum,): the share of the signal
    variance: Floats  # (datum,): of the noise, in units that the caller chose
    channel: NDArray[np.int_]  # (datum,): the position along `freq`
    lst: Floats  # (datum,)
    freq: Floats  # (channel,), MHz

    @property
    def times(self) -> int:
        return int(np.bincount(self.channel).max())

    def where(self, kept: NDArray[np.bool_]) -> Self:
        names = "spread", "seen", "variance", "channel", "lst"
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    def averaged(self) -> Self:
        """The weighted mean over times. Its variance is the harmonic mean of theirs."""
        channel, position = np.unique(self.channel, return_inverse=True)
        total = np.bincount(position, 1 / self.variance)
        mean = sparse.csr_array((1 / self.variance / total[position], (position, np.arange(position.size))))
        return replace(
            self,
            spread=mean @ self.spread,
            seen=mean @ self.seen,
            variance=np.bincount(position) / total,
            channel=channel,
            lst=np.zeros(channel.size),
        )

    @cached_property
    def _rotated(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The weighted errors' directions and deviations, and the weighted T along them and outside them."""
        root = self.variance[:, None] ** -0.5
        directions, deviations, _ = np.linalg.svd(root * self.spread @ self.errors.root, full_matrices=False)
        template = root * self.seen[:, None] * (self.channel[:, None] == np.arange(self.freq.size))
        along = directions.T @ template
        return directions, deviations, along, template - directions @ along

    def precision(self, scale: float) -> Floats:
        """P, where the noise's variance is `scale` times `variance`."""
        _, deviations, along, outside = self._rotated
        return along.T / (scale + deviations**2) @ along + outside.T @ outside / scale

    def filters(self, scale: float, spectra: Floats) -> Floats:
        """C^-1 T times (channel, spectrum) `spectra`: each one's matched filter, on (datum, spectrum)."""
        directions, deviations, along, outside = self._rotated
        weighted = directions / (scale + deviations**2) @ (along @ spectra) + outside @ spectra / scale
        return weighted / np.sqrt(self.variance)[:, None]


def _covariances(linear: Linear) -> dict[str, Floats]:
    prior = linear.prior
    fields = zip(prior.field_variances, linear.features, strict=True)
    parts = [each @ each.T * (linear.powers * own @ linear.powers.T) for own, each in fields]
    found = {"maps": np.sum(parts, axis=0)}
    modes = [name for own in prior.sources for name in own]
    kinds = [name if name in ROOM else name.split()[0].split("_")[0] for name in modes]
    names = np.array(["maps"] * len(prior.budget.sky_wide) + [_SOURCES.get(each, each) for each in kinds])
    for name in dict.fromkeys(names[~np.isin(names, ROOM)].tolist()):
        own = (linear.templates * np.sqrt(prior.template_variances))[:, names == name]
        found[name] = found.get(name, 0) + own @ own.T
    return found


def linear_response(measurements: Sequence[Measurement], weights: Sequence[Floats], least: float) -> Response:
    """The response of antennas under one sky, good down to a variance of `least` over their `weights`."""
    sizes = [len(each.data) for each in measurements]
    if sum(sizes) > MAX_CHANNELS:
        raise InputError(f"A forecast takes up to {MAX_CHANNELS} channels. Use .reach.bin(freq=...) first.")
    antennas, prior = arrays([each.ds for each in measurements], weights)
    none, strengths = prior.none(), np.zeros(len(prior.groups))
    slopes, spreads, columns = [], [], []
    for k, (antenna, measurement) in enumerate(zip(antennas, measurements, strict=True)):
        own, used = skeleton.choose(antenna, k, prior, none, strengths, least**0.5), antenna.root > 0
        slopes.append(antenna.slopes(none, k, own.rows).times(antenna.root[own.rows]))
        spreads.append(own.spread[used] / antenna.root[used, None])
        channel, time = np.divmod(np.flatnonzero(used), antenna.times)
        seen = measurement.sky_fraction.sum(axis=(2, 3)).ravel()[used]
        lst = np.atleast_1d(measurement.ds.variables.get("lst", 0.0))[time]
        columns.append((seen, antenna.root[used] ** -2, channel + sum(sizes[:k]), lst, measurement.ds.freq))
    errors = Errors(_covariances(Linear(prior, slopes)))
    return Response(errors, block_diag(*spreads), *map(np.concatenate, zip(*columns, strict=True)))
