"""The data as a linear function of the signal and of every error, about the stated sky and instrument.

data = seen x signal[channel] + spread @ errors + noise
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import block_diag

from xr21cm.components.measurement import Measurement
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.uncertainty import skeleton
from xr21cm.uncertainty.arrays import arrays
from xr21cm.uncertainty.prior import PRODUCTS, ROOM, Linear
from xr21cm.uncertainty.shares import template_sources

MAX_CHANNELS = 2048


@dataclass(frozen=True)
class Errors:
    """The errors at the skeletons' rows, in parts that each have one source and at most one strength."""

    covariances: Floats  # (part, row, row), at strength 0
    sources: NDArray[np.str_]  # (part,)
    groups: Floats  # (part, strength): 1 where the part's variance is multiplied by exp of that strength
    strength_root: Floats  # the Cholesky factor of the strengths' prior covariance

    def scaled(self, factor: float, sources: Sequence[str]) -> Self:
        """These errors with the deviations of some `sources` multiplied by `factor`."""
        factors = np.where(np.isin(self.sources, sources), factor**2, 1)
        return replace(self, covariances=self.covariances * factors[:, None, None])


class Rotated(NamedTuple):
    """The weighted data, split into the directions that errors can take and the rest, which is noise."""

    directions: Floats  # (datum, direction), orthonormal
    covariances: Floats  # (part, direction, direction)
    along: Floats  # (direction, channel): the response to the signal
    outside: Floats  # (datum, channel): and what is left of it


@dataclass(frozen=True)
class Response:
    """The unflagged data of every antenna, one after another."""

    linear: Linear  # at the skeletons' rows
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
    def rotated(self) -> Rotated:
        root = self.variance[:, None] ** -0.5
        directions, rows = np.linalg.qr(root * self.spread)
        template = root * self.seen[:, None] * (self.channel[:, None] == np.arange(self.freq.size))
        along = directions.T @ template
        return Rotated(
            directions, rows @ self.errors.covariances @ rows.T, along, template - directions @ along
        )


def _errors(linear: Linear) -> Errors:
    prior, parts = linear.prior, defaultdict[tuple[str, str], Any](float)
    grams = [each @ each.T for each in linear.features]
    for (scale, power), group in prior.field_groups.items():
        spectrum = linear.powers[:, power] * prior.field_variances[scale, power] ** 0.5
        parts["sky", group] += grams[scale] * np.outer(spectrum, spectrum)
    owners = np.column_stack([template_sources(prior), prior.template_groups])
    templates = linear.templates * np.sqrt(prior.template_variances)
    for source, group in dict.fromkeys(map(tuple, owners.tolist())):
        # Products of errors are nothing about the stated instrument.
        if group not in (*ROOM, PRODUCTS):
            own = templates[:, (owners == (source, group)).all(axis=1)]
            parts[source, group] += own @ own.T
    sources, groups = map(np.array, zip(*parts, strict=True))
    learnt = ~np.isin(prior.groups, [*ROOM, PRODUCTS])
    root = np.linalg.cholesky(prior.strength_covariance[learnt][:, learnt]).astype(float)
    return Errors(
        np.array(list(parts.values())), sources, 1.0 * (groups[:, None] == prior.groups)[:, learnt], root
    )


def linear_response(measurements: Sequence[Measurement], weights: Sequence[Floats], least: float) -> Response:
    """The response of antennas under one sky, good down to a variance of `least` over their `weights`."""
    sizes = [len(each.data) for each in measurements]
    if sum(sizes) > MAX_CHANNELS:
        raise InputError(f"A forecast takes up to {MAX_CHANNELS} channels. Use .reach.bin(freq=...) first.")
    antennas, prior = arrays([each.ds for each in measurements], weights)
    none, strengths = prior.none(), np.ones(len(prior.groups))
    slopes, spreads, columns = [], [], []
    for k, (antenna, measurement) in enumerate(zip(antennas, measurements, strict=True)):
        own, used = skeleton.choose(antenna, k, prior, none, strengths, least**0.5), antenna.root > 0
        slopes.append(antenna.slopes(none, k, own.rows).times(antenna.root[own.rows]))
        spreads.append(own.spread[used] / antenna.root[used, None])
        channel, time = np.divmod(np.flatnonzero(used), antenna.times)
        seen = measurement.sky_fraction.sum(axis=(2, 3)).ravel()[used]
        lst = np.atleast_1d(measurement.ds.variables.get("lst", 0.0))[time]
        columns.append((seen, antenna.root[used] ** -2, channel + sum(sizes[:k]), lst, measurement.ds.freq))
    linear = Linear(prior, slopes)
    return Response(
        linear, _errors(linear), block_diag(*spreads), *map(np.concatenate, zip(*columns, strict=True))
    )
