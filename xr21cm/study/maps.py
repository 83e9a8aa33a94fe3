"""The sky as a result of a fit (Tutt et al. 2026, section 6.2)."""

from typing import Any, NamedTuple

import healpy
import numpy as np
import xarray as xr

from xr21cm.core.constants import T_CMB
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import FREQ_RANGE, Floats, frequencies
from xr21cm.forward.budget import log_freq
from xr21cm.forward.response import sky_grid
from xr21cm.io.files import PathLike, replacing
from xr21cm.sky.departure import SPLINE_DEGREE, Nodes, mode_maps, mode_spectra, with_departure
from xr21cm.uncertainty.fields import CELL_NSIDE
from xr21cm.uncertainty.model import powers
from xr21cm.uncertainty.modes import parents

_COLUMNS = {
    "sky_temperature": ("TEMPERATURE", "K"),
    "sky_temperature_error": ("TEMPERATURE_ERROR", "K"),
    "spectral_index": ("INDEX", ""),
    "spectral_index_error": ("INDEX_ERROR", ""),
    "spectral_curvature": ("CURVATURE", ""),
    "spectral_curvature_error": ("CURVATURE_ERROR", ""),
}
_MEANINGS = {
    "sky_temperature_error": "deviation of the sky temperature",
    "spectral_index_error": "deviation of the spectral index",
    "spectral_curvature": "half the second derivative of ln emission in ln freq",
    "spectral_curvature_error": "deviation of the spectral curvature",
}
_STEP = 1e-3  # in ln freq
_FRAME_CODES = {"galactic": "G", "equatorial": "C", "ecliptic": "E"}


def sky_map(posterior: xr.Dataset, freq: Any) -> xr.Dataset:
    """The sky at `freq` in MHz and its spectral shape there, as posterior means with their deviations.

    Under an error budget the stated sky is corrected in cells of 3.7 degrees. Each pixel has a brightness,
    an index and a curvature with their errors. What the antenna did not see keeps the budget's errors.

    Otherwise the stated map is scaled by each region's fitted index, and by any fitted amplitudes and offset.
    So the errors are shared by a region's pixels, and leave out the map's other errors.

    For one frequency the result is a sky that `observe` takes; a list gives a `freq` dimension.
    """
    needed = ("sky_temperature", *(() if "sky_error" in posterior else ("beta", "region_index")))
    if missing := [name for name in needed if name not in posterior]:
        raise InputError(
            f"The sky map needs {' and '.join(missing)}. Fit an observation that holds its sky, with an "
            "error budget or with regions."
        )
    sky_grid(posterior)
    channels = frequencies(freq)
    found, shape = (_from_fields if "sky_error" in posterior else _from_regions)(posterior, channels)
    maps = xr.Dataset(
        {name: (("freq", "pixel")[-each.ndim :], each) for name, each in found.items()},
        {"freq": channels, "pixel": posterior.pixel.variable, "healpix": posterior.healpix.variable},
    )
    maps.sky_temperature.attrs["source"] = (
        f"fitted to {posterior.sky_temperature.attrs.get('source', 'a sky map')}"
    )
    for name in _MEANINGS.keys() & found.keys():
        maps[name].attrs = {"long_name": _MEANINGS[name], "units": _COLUMNS[name][1] or "1"}
    if np.ndim(freq):
        return label(maps)
    maps = maps.squeeze("freq").rename(freq="reference_freq")
    if not len(shape.spectra):
        return label(maps)
    value, slope, _ = shape.derivatives(channels)
    beyond = shape.spectra - value - slope * np.log(shape.nodes.freq / channels)
    return with_departure(maps, shape.maps, beyond, shape.nodes)


class _Shape(NamedTuple):
    """ln of each pixel's spectrum beyond its power law: (pixel, mode) `maps` times (mode, node) `spectra`."""

    maps: Floats
    spectra: Floats
    nodes: Nodes

    def derivatives(self, freq: Floats) -> tuple[Floats, Floats, Floats]:
        """Each mode, its slope and half its second derivative in ln freq, as (mode, freq)."""
        # The differences stay inside the nodes.
        centre = freq.clip(*(self.nodes.freq[[0, -1]] * np.exp([_STEP, -_STEP])))
        low, middle, high = (
            self.nodes.interpolate(self.spectra, centre * np.exp(k * _STEP)) for k in (-1, 0, 1)
        )
        value = self.nodes.interpolate(self.spectra, freq)
        return value, (high - low) / (2 * _STEP), (high + low - 2 * middle) / (2 * _STEP**2)


def _stated_shape(posterior: xr.Dataset) -> _Shape:
    # Six nodes hold any polynomial that the spline can, at any frequency.
    nodes = Nodes(np.geomspace(*FREQ_RANGE, SPLINE_DEGREE + 1), np.zeros(SPLINE_DEGREE + 1, bool))
    if posterior.sizes.get("sky_freq", 0) > 3:
        nodes = Nodes(posterior.sky_freq.to_numpy(), posterior.sky_break.to_numpy() > 0)
    return _Shape(np.asarray(mode_maps(posterior)), mode_spectra(posterior, nodes.freq), nodes)


def _from_fields(posterior: xr.Dataset, freq: Floats) -> tuple[dict[str, Floats], _Shape]:
    stated, cells = _stated_shape(posterior), parents(sky_grid(posterior), CELL_NSIDE)
    errors = posterior.sky_error.transpose("cell", "sky_term").to_numpy()
    covariance = posterior.sky_error_covariance.transpose("cell", ...).to_numpy().astype(float)
    terms = stated._replace(
        maps=errors[cells], spectra=powers(log_freq(stated.nodes.freq), errors.shape[1]).T
    )
    shape = _Shape(
        np.hstack([stated.maps, terms.maps]), np.vstack([stated.spectra, terms.spectra]), stated.nodes
    )
    change, slope, curvature = (each.T @ shape.maps.T for each in shape.derivatives(freq))
    spread = [
        np.sqrt(np.maximum(np.einsum("kf,ckl,lf->fc", each, covariance, each), 0))[:, cells]
        for each in terms.derivatives(freq)
    ]
    index, log_x = posterior.spectral_index.to_numpy(), np.log(freq / float(posterior.reference_freq))
    emission = (posterior.sky_temperature.to_numpy() - T_CMB) * np.exp(change - log_x[:, None] * index)
    values = emission + T_CMB, emission * spread[0], index - slope, spread[1], curvature, spread[2]
    return dict(zip(_COLUMNS, values, strict=True)), shape


def _from_regions(posterior: xr.Dataset, freq: Floats) -> tuple[dict[str, Floats], _Shape]:
    regions, beta = posterior.region_index.to_numpy(), posterior.beta.transpose("draw", "region").to_numpy()
    if beta.shape[1] != posterior.region_index.attrs.get("regions", beta.shape[1]):
        raise InputError("The region axis was cut, so part of the sky is missing. Use the whole posterior.")
    mean, deviation = _emission(posterior, beta, freq / float(posterior.reference_freq))
    shape, index = _stated_shape(posterior), beta.mean(axis=0)[regions]
    change, slope, curvature = (each.T @ shape.maps.T for each in shape.derivatives(freq))
    found = {
        "sky_temperature": mean * np.exp(change) + T_CMB,
        "sky_temperature_error": deviation * np.exp(change),
        "spectral_index": index,
        "spectral_index_error": beta.std(axis=0)[regions],
    }
    curved = {"spectral_index": index - slope, "spectral_curvature": curvature}
    return found | (curved if len(shape.spectra) else {}), shape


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
    """Write a sky at one frequency as HEALPix FITS: temperature with the CMB, its shape, and any errors."""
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
