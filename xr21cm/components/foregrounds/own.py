"""A user's own foreground: a function, or a linear basis."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.components.base import Component, Stage
from xr21cm.components.draft import Draft
from xr21cm.components.measurement import Measurement
from xr21cm.components.world import World
from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, in_units
from xr21cm.models.linear_marginal import LinearPart
from xr21cm.models.spectral import Spectrum
from xr21cm.spectra import averaging


def ground_emission(measurement: Measurement) -> Floats | float:
    """The fixed emission that does not come from the sky, in K on (channel, time)."""
    if "offset" not in measurement.ds:
        return 0.0
    return measurement.per_datum("offset", 0.0) - T_CMB * measurement.sky_fraction.sum(axis=(2, 3))


class Ground(Component):
    """Stands in for a sky map whose place a user's foreground takes: only the ground's emission is left."""

    name, stage = "", Stage.FOREGROUND

    def build(self, draft: Draft) -> None:
        draft.fixed = draft.fixed + ground_emission(draft.measurement)

    def simulate(self, world: World) -> None:
        world.actual = world.actual.assign(sky_temperature=xr.full_like(world.actual.sky_temperature, T_CMB))
        world.sky_wide.append(xr.full_like(world.channels, -T_CMB, float))


@dataclass(frozen=True)
class Foreground(Spectrum, Component):
    """A foreground that is the same all over the sky and at all times. Its arguments are those of `Signal`.

    As `foreground=` it takes the place of the sky, CMB included. Among `components=` it adds to the sky.
    """

    kind: ClassVar[str] = "foreground"
    stage = Stage.FOREGROUND

    def build(self, draft: Draft) -> None:
        draft.add_sky_wide(draft.formula(self, "inner", shared=True), "sources")

    def simulate(self, world: World) -> None:
        world.sky_wide.append(world.spectrum(self))


@dataclass(frozen=True, eq=False)
class LinearForeground(Component):
    """A sum of fixed spectra, such as an SVD of a training set, whose coefficients are integrated out.

    As `foreground=` it takes the place of the sky, CMB included. Among `components=` it adds to the sky.

    Parameters
    ----------
    basis
        K for each unit of a coefficient: `basis(freq)` or an array on (freq, mode), with which each time has
        coefficients of its own; or a DataArray on (freq, lst, mode), whose coefficients all times share.
    deviation
        That of each coefficient's normal prior about zero: one, or one for each mode.
    name
        Stored with results.
    values
        The coefficients to simulate with. Set them by calling the foreground.
    """

    basis: Callable[[Floats], ArrayLike] | ArrayLike
    deviation: ArrayLike = 1e6
    name: str = "linear"
    values: ArrayLike | None = None
    stage = Stage.FOREGROUND

    def __call__(self, values: ArrayLike) -> Self:
        """This foreground at the given coefficients."""
        return replace(self, values=values)

    def _modes(self, ds: xr.Dataset) -> xr.DataArray:
        """The basis on the channels of `ds`, with its modes last."""
        channels, basis = averaging.channel_freq(ds), self.basis
        if isinstance(basis, xr.DataArray) and "freq" in basis.indexes:
            wanted = {"freq": channels.variable}
            if "lst" in basis.indexes and "lst" in ds.dims and not np.array_equal(basis.lst, ds.lst):
                wanted["lst"] = ds.lst.variable
            try:
                basis = basis.sel(wanted, method="nearest", tolerance=1e-5)
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(
                    f"The {self.name} basis lacks some of the data's freq or lst. Make it on those."
                ) from error
            basis = basis.transpose(*channels.dims, "lst", ..., missing_dims="ignore")
            dims, values = basis.dims[:-1], in_units(basis, "K", "basis")
        else:
            values = in_units(basis(channels.to_numpy().ravel()) if callable(basis) else basis, "K", "basis")
            dims = channels.dims
            values = (
                values.reshape(*channels.shape, -1)
                if values.ndim == 2 and len(values) == channels.size
                else np.empty(0)
            )
        if values.ndim != len(dims) + 1 or not set(dims) <= set(ds.dims) or not np.isfinite(values).all():
            raise InputError(
                f"The {self.name} basis must hold finite values on ({channels.size} channels, mode)."
            )
        return xr.DataArray(values, dims=(*dims, "mode"))

    def build(self, draft: Draft) -> None:
        modes = self._modes(draft.measurement.ds)
        deviations = in_units(self.deviation, "1", "deviation")
        if (
            deviations.shape not in ((), modes.shape[-1:])
            or not (np.isfinite(deviations) & (deviations > 0)).all()
        ):
            raise InputError(
                f"deviation must be one positive number, or {modes.shape[-1]}: one for each mode."
            )
        design = draft.measurement.template(draft.measurement.ds.get("sky_fraction", 1) * modes, "mode")
        deviations = np.broadcast_to(deviations, modes.shape[-1:])
        draft.linear.append(
            LinearPart(design, deviations, "lst" not in modes.dims, f"{self.name}_coefficient")
        )

    def simulate(self, world: World) -> None:
        modes = self._modes(world.stated)
        if np.shape(self.values) != modes.shape[-1:]:  # type: ignore[arg-type]
            raise InputError(
                f"The {self.name} foreground needs {modes.shape[-1]} coefficients. Call it with them."
            )
        world.sky_wide.append(modes @ xr.DataArray(in_units(self.values, "1", "values"), dims="mode"))
