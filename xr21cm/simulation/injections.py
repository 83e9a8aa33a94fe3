"""What a simulation may add that the observation does not state: errors in the map and beam, and RFI."""

from collections.abc import Mapping
from typing import Any

import dask.array
import healpy
import numpy as np
import xarray as xr

from xr21cm.components.model_signals import refuse_function, valued_model_signal
from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import Floats, in_units
from xr21cm.core.settings import number, with_defaults
from xr21cm.forward.response import Grid, lazy_array, sky_grid, task
from xr21cm.models.point_sources import POINT_SOURCES, TYPICAL
from xr21cm.models.spectral import Signal

MAP_ERROR = {"fraction": 0.05, "angle": 30.0, "offset": 0.0}
RFI = {"fraction": 0.1, "low": 1.0, "high": 100.0}


def valued_signal(kind: str, given: Any, known: Mapping[str, Signal]) -> Signal:
    """A signal with its values, from itself or from a dict of its `name` and those values."""
    if isinstance(given, Mapping):
        values = {key: number(value, key) for key, value in given.items() if key not in ("name", "physics")}
        name = given.get("name", "astro" if "f_star0" in given else next(iter(known)))
        return valued_model_signal(name, values, given.get("physics")) or choose(kind, name, known)(**values)
    given = valued_model_signal(given, {}) or given
    refuse_function(kind, given)
    if not isinstance(given, Signal):
        raise InputError(f"{kind} needs its values, as in xr21cm.Gaussian(0.155, 85, 15); got {given!r}.")
    return given


def point_source_spectrum(given: Any) -> Signal:
    chosen = with_defaults("point_sources", given, TYPICAL)
    return POINT_SOURCES(**{f"source_{name}": number(value, name, low=0) for name, value in chosen.items()})


def _smooth_field(grid: Grid, angle: float, seed: int) -> Floats:
    """A Gaussian field of unit deviation, smooth on `angle` degrees."""
    top = int(np.clip(540 / angle, 2, 3 * grid.nside - 1))
    degree, order = healpy.Alm.getlm(top)
    real, imaginary = np.random.default_rng(seed).standard_normal((2, degree.size))
    modes = np.where(order == 0, np.sqrt(2) * real, real + 1j * imaginary)
    field = healpy.alm2map(modes * healpy.gauss_beam(np.radians(angle), top)[degree], grid.nside)
    return (healpy.reorder(field, r2n=True) if grid.nested else field) / np.sqrt(np.mean(field**2))


def true_sky(ds: xr.Dataset, given: Any, rng: np.random.Generator) -> tuple[xr.DataArray, dict[str, Any]]:
    """The `sky_temperature` of which that of `ds` is a faulty map, and the record of the faults."""
    chosen = with_defaults("map_error", given, MAP_ERROR)
    offset, error = number(chosen["offset"], "offset", "K"), in_units(chosen["fraction"], "1", "map_error")
    if error.shape not in ((), ds.pixel.shape) or not (np.isfinite(error) & (np.abs(error) < 1)).all():
        raise InputError("map_error must be a fraction below 1: one rms for the map, or one for each pixel.")
    fraction: Floats | dask.array.Array = error
    if not error.ndim:
        angle = number(chosen["angle"], "angle", "degree", 0.1, 180)
        field = task(_smooth_field, sky_grid(ds), angle, int(rng.integers(2**31)))
        fraction = np.expm1(error * lazy_array(field, ds.pixel.shape))
    sky = (ds.sky_temperature.data - T_CMB) * (1 + fraction) + offset + T_CMB
    truth = {
        "true_map_error": ("pixel", fraction, {"long_name": "injected fractional error", "units": "1"}),
        "true_sky_offset": ((), offset, {"long_name": "injected offset of the map", "units": "K"}),
    }
    return ds.sky_temperature.copy(data=sky), truth


def beam_coefficients(ds: xr.Dataset, given: Any, rng: np.random.Generator) -> xr.DataArray:
    """The true beam's departure from the stated one, along each mode."""
    if "beam_ensemble" not in ds.variables:
        raise InputError("beam_error needs the beam's modes. Give xr21cm.observe beam_ensemble=.")
    count = ds.sizes["beam_mode"]
    drawn = isinstance(given, bool | np.bool_)
    z = rng.standard_normal(count) if drawn else in_units(given, "1", "beam_error")
    if z.shape != (count,) or not np.isfinite(z).all():
        raise InputError(f"beam_error must be True, or {count} coefficients: one for each beam.")
    return xr.DataArray(z, dims="beam_mode", attrs={"long_name": "injected beam modes", "units": "1"})


def spikes(given: Any, data: xr.DataArray, rng: np.random.Generator) -> xr.DataArray:
    """Interference in a fraction of the values, log-uniform in strength."""
    chosen = with_defaults("rfi", given, RFI)
    count = round(number(chosen["fraction"], "The RFI fraction", low=0, high=1) * data.size)
    low = number(chosen["low"], "low", "K", low=1e-9)
    high = number(chosen["high"], "high", "K", low=low)
    values = np.zeros(data.size)
    values[rng.choice(data.size, count, replace=False)] = low * (high / low) ** rng.random(count)
    attrs = {"long_name": "injected interference", "units": "K"}
    return xr.DataArray(values.reshape(data.shape), dims=data.dims, attrs=attrs)
