"""The sky as a result of a fit (Tutt et al. 2026, section 6.2)."""

from typing import Any

import healpy
import numpy as np
import xarray as xr

from xr21cm.core.constants import T_CMB
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, frequencies
from xr21cm.forward.response import sky_grid
from xr21cm.io.files import PathLike, replacing

_COLUMNS = {
    "sky_temperature": ("TEMPERATURE", "K"),
    "sky_temperature_error": ("TEMPERATURE_ERROR", "K"),
    "spectral_index": ("INDEX", ""),
    "spectral_index_error": ("INDEX_ERROR", ""),
}
_FRAME_CODES = {"galactic": "G", "equatorial": "C", "ecliptic": "E"}


def sky_map(posterior: xr.Dataset, freq: Any) -> xr.Dataset:
    """The sky at `freq` in MHz and its index map, as posterior means with their deviations.

    The map at the reference frequency is scaled by each region's fitted index, and by any fitted amplitudes
    and offset. So the errors are shared by a region's pixels, and leave out the map's other errors.
    A region that was not seen keeps the prior's index.
    For one frequency the result is a sky that `observe` takes; a list gives a `freq` dimension.
    """
    if missing := [name for name in ("beta", "sky_temperature", "region_index") if name not in posterior]:
        raise InputError(
            f"The sky map needs {' and '.join(missing)}. Fit regions to an observation that holds its sky."
        )
    sky_grid(posterior)
    channels = frequencies(freq)
    regions = posterior.region_index.to_numpy()
    beta = posterior.beta.transpose("draw", "region").to_numpy()
    if beta.shape[1] != posterior.region_index.attrs.get("regions", beta.shape[1]):
        raise InputError("The region axis was cut, so part of the sky is missing. Use the whole posterior.")
    mean, deviation = _emission(posterior, beta, channels / float(posterior.reference_freq))
    source = {"source": f"fitted to {posterior.sky_temperature.attrs.get('source', 'a sky map')}"}
    maps = xr.Dataset(
        {
            "sky_temperature": (("freq", "pixel"), mean + T_CMB, source),
            "sky_temperature_error": (
                ("freq", "pixel"),
                deviation,
                {"long_name": "deviation of the sky temperature", "units": "K"},
            ),
            "spectral_index": ("pixel", beta.mean(axis=0)[regions]),
            "spectral_index_error": (
                "pixel",
                beta.std(axis=0)[regions],
                {"long_name": "deviation of the spectral index", "units": "1"},
            ),
        },
        {"freq": channels, "pixel": posterior.pixel.variable, "healpix": posterior.healpix.variable},
    )
    return label(maps if np.ndim(freq) else maps.squeeze("freq").rename(freq="reference_freq"))


def _emission(posterior: xr.Dataset, beta: Floats, x: Floats) -> tuple[Floats, Floats]:
    """The mean and deviation of (scale x map + offset) x^-beta on (freq, pixel), from moments by region."""
    base, regions = posterior.sky_temperature.to_numpy() - T_CMB, posterior.region_index.to_numpy()
    scale, cells = np.ones((len(beta), 1)), (regions, np.zeros_like(regions))
    if "amplitude_index" in posterior and "scale" in posterior:
        scale = posterior.scale.transpose("draw", "amplitude_region").to_numpy()
        cells = regions, posterior.amplitude_index.to_numpy()
    offset = np.ravel(posterior.get("sky_offset", 0.0))
    means, variances = [], []
    for ratio in x:
        power = ratio ** -beta[:, :, None]
        gain, level = np.broadcast_arrays(power * scale[:, None], power * offset[:, None, None])
        means.append(gain.mean(0)[cells] * base + level.mean(0)[cells])
        shared = ((gain - gain.mean(0)) * (level - level.mean(0))).mean(0)[cells]
        variances.append(gain.var(0)[cells] * base**2 + 2 * shared * base + level.var(0)[cells])
    return np.array(means), np.sqrt(np.maximum(variances, 0))


def to_fits(sky: xr.Dataset, path: PathLike) -> None:
    """Write a sky at one frequency as HEALPix FITS: temperature with the CMB, index, and any errors."""
    frequency = sky.get("reference_freq", sky.get("freq"))
    if "sky_temperature" not in sky or frequency is None or sky.sky_temperature.ndim != 1:
        raise InputError("A FITS file holds a sky at one frequency. Call .reach.sky_map(freq) with a number.")
    grid = sky_grid(sky)
    names = [name for name in _COLUMNS if name in sky]
    source = ascii(sky.sky_temperature.attrs.get("source", "unknown"))[1:-1]
    with replacing(path) as draft:
        healpy.write_map(
            draft,
            [sky[name].to_numpy() for name in names],
            nest=grid.nested,
            dtype=np.float64,
            coord=_FRAME_CODES[grid.frame],
            column_names=[_COLUMNS[name][0] for name in names],
            column_units=[_COLUMNS[name][1] for name in names],
            extra_header=[("FREQ", float(frequency), "[MHz]"), ("SOURCE", source)],
        )
