"""What every emulator does: it is called like the model, inside the range it was trained on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr
from jax import Array

from xr21cm.astro import batches
from xr21cm.astro.parameters import UNITS, check_priors
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.emulator.network import Scaling, Tables
from xr21cm.models.priors import LogUniform, Prior, Uniform
from xr21cm.models.spectral import Signal

Ranges = Mapping[str, Uniform | LogUniform]
OWNER = "this emulator"


def scalings(ranges: Ranges) -> dict[str, Scaling]:
    """The map of each range to the unit interval, in the logarithm where it is a `LogUniform`."""
    found = {}
    for position, (name, prior) in zip(np.eye(len(ranges)), ranges.items(), strict=True):
        logged = isinstance(prior, LogUniform)
        low, high = np.log10([prior.low, prior.high]) if logged else (prior.low, prior.high)
        found[name] = Scaling(
            float(low), float(high - low), logged, float(prior.low) if logged else 1.0, position
        )
    return found


class Emulator(ABC):
    """A network that stands in for a model of the global signal.

    Attributes
    ----------
    physics
        What it was trained on.
    priors
        The trained range of each parameter, which is also its default prior.
    z
        The redshifts it was trained on, ascending.
    """

    def __init__(self, physics: str, priors: Ranges, z: Floats, function: Callable[..., Array]) -> None:
        self.physics, self.priors, self.z = physics, dict(priors), z
        self._function = function
        self._last: tuple[Floats, Tables] | None = None
        self._limits = {name: (prior.low, prior.high) for name, prior in priors.items()}
        self._z_range = float(z[0]), float(z[-1])

    @abstractmethod
    def _tables(self, z: Floats, dtype: type) -> Tables:
        """The arrays that evaluate the network at `z`, in the precision `dtype`."""

    def __call__(
        self, params: batches.Parameters, z: Any = None, physics: str | None = None, *, freq: Any = None
    ) -> xr.DataArray:
        """The emulated signal.

        Parameters
        ----------
        params
            A mapping or Dataset with each parameter, on any batch dimensions.
        z, freq
            Redshifts, or frequencies in MHz. By default the trained redshifts.
        physics
            If given, it must be the emulator's own.

        Returns
        -------
        xarray.DataArray
            K, on the batch dimensions and then `z` or `freq`.
        """
        self.require(physics)
        axis = batches.spectral_axis(z, freq, self.z, self._z_range, OWNER)
        wanted, last = axis.z.values.ravel(), self._last
        if last is None or not np.array_equal(last[0], wanted):
            last = self._last = wanted.copy(), self._tables(wanted, np.float32)
        run = batches.in_blocks(self._function, last[1])
        return batches.as_signal(batches.evaluate(run, params, self._limits, OWNER, axis), self.physics)

    def require(self, physics: str | None) -> None:
        """Refuse a `physics` other than the one it was trained on."""
        if (
            physics is not None
            and str(getattr(physics, "name", physics)).strip().lower() != self.physics.lower()
        ):
            raise InputError(f"This emulator was trained on {self.physics!r}. Train another for {physics!r}.")

    def _prepare(self, freq: Floats, priors: Mapping[str, Prior]) -> Tables:
        check_priors(priors, self._limits, OWNER)
        tables = self._tables(batches.redshifts(freq, self._z_range, OWNER), np.float64)
        return jax.tree.map(np.asarray, tables)

    @property
    def signal(self) -> Signal:
        """The emulator as a signal to simulate or fit, in float64. Its priors are the trained ranges."""
        units = {name: UNITS[name] for name in self.priors if name in UNITS}
        return batches.ModelSignal(
            self._function,
            self.priors,
            f"emulator-{self.physics}",
            units=units,
            prepare=self._prepare,
            physics=self.physics,
        )

    def __repr__(self) -> str:
        low, high = self._z_range
        return (
            f"<{type(self).__name__} of {self.physics!r}: {', '.join(self.priors)}; z = {low:g} to {high:g}>"
        )
