"""A true sky of which the stated one is a faulty map: (map - CMB) (1 + fraction) + offset + CMB."""

from dataclasses import dataclass
from typing import Any

import dask.array
import healpy
import numpy as np

from xr21cm.components.base import Component, Stage
from xr21cm.components.world import World
from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, in_units
from xr21cm.core.settings import number, with_defaults
from xr21cm.forward.response import Grid, lazy_array, sky_grid, task

DEFAULTS = {"fraction": 0.05, "angle": 30.0, "offset": 0.0}
_STREAM = 1


def _smooth_field(grid: Grid, angle: float, seed: int) -> Floats:
    """A Gaussian field of unit deviation, smooth on `angle` degrees."""
    top = int(np.clip(540 / angle, 2, 3 * grid.nside - 1))
    degree, order = healpy.Alm.getlm(top)
    real, imaginary = np.random.default_rng(seed).standard_normal((2, degree.size))
    modes = np.where(order == 0, np.sqrt(2) * real, real + 1j * imaginary)
    field = healpy.alm2map(modes * healpy.gauss_beam(np.radians(angle), top)[degree], grid.nside)
    return (healpy.reorder(field, r2n=True) if grid.nested else field) / np.sqrt(np.mean(field**2))


@dataclass(frozen=True)
class MapError(Component):
    """For simulations. `given` is an rms fraction, one for each pixel, or a dict of any of `DEFAULTS`."""

    given: Any = True
    name, stage = "map-error", Stage.FOREGROUND

    def simulate(self, world: World) -> None:
        ds, chosen = world.actual, with_defaults("map_error", self.given, DEFAULTS)
        offset, error = (
            number(chosen["offset"], "offset", "K"),
            in_units(chosen["fraction"], "1", "map_error"),
        )
        if error.shape not in ((), ds.pixel.shape) or not (np.isfinite(error) & (np.abs(error) < 1)).all():
            raise InputError(
                "map_error must be a fraction below 1: one rms for the map, or one for each pixel."
            )
        fraction: Floats | dask.array.Array = error
        if not error.ndim:
            angle = number(chosen["angle"], "angle", "degree", 0.1, 180)
            field = task(_smooth_field, sky_grid(ds), angle, int(world.rng(_STREAM).integers(2**31)))
            fraction = np.expm1(error * lazy_array(field, ds.pixel.shape))
        sky = (ds.sky_temperature.data - T_CMB) * (1 + fraction) + offset + T_CMB
        world.actual = ds.assign(sky_temperature=ds.sky_temperature.copy(data=sky))
        world.truth |= {
            "true_map_error": ("pixel", fraction, {"long_name": "injected fractional error", "units": "1"}),
            "true_sky_offset": ((), offset, {"long_name": "injected offset of the map", "units": "K"}),
        }
