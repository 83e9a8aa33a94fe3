"""How each pixel's spectrum departs from its power law.

    T(pixel, freq) = CMB + (sky_temperature - CMB) (freq / reference_freq)^-spectral_index exp(D)
    D(pixel, freq) = spectral_departure(pixel, sky_mode) @ sky_mode_spectrum(sky_mode, freq)

`sky_mode_spectrum` is tabulated on `sky_freq`, and is a spline in ln freq between the nodes that `sky_break`
marks. A sky without these variables is a power law in each pixel.
"""

import itertools
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import make_interp_spline

from xr21cm.core.constants import T_CMB
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, frequencies

SPLINE_DEGREE = 5
_DIMS = {
    "spectral_departure": {"pixel", "sky_mode"},
    "sky_mode_spectrum": {"sky_mode", "sky_freq"},
    "sky_break": {"sky_freq"},
}
SKY_VARIABLES = ("sky_temperature", "spectral_index", *_DIMS)


class Nodes(NamedTuple):
    """Ascending frequencies in MHz, and those among them at which a spectrum may have a kink."""

    freq: Floats
    breaks: NDArray[np.bool_]

    def interpolate(self, values: Floats, freq: Floats) -> Floats:
        """(..., node) `values` at `freq`. A parabola extends to any frequency, and a spline does not."""
        low, high = self.freq[[0, -1]]
        if self.freq.size > 3 and not (low * (1 - 1e-6) <= freq.min() and freq.max() <= high * (1 + 1e-6)):
            raise InputError(
                f"The sky's spectra are known from {low:g} to {high:g} MHz, but {freq.min():g} to "
                f"{freq.max():g} MHz is asked for. Narrow the band, or make the sky a curved power law, "
                "which extends: give degree=2 to sky.read or sky.from_cube, or three freq to sky.model."
            )
        ends = np.union1d(np.flatnonzero(self.breaks), [0, self.freq.size - 1])
        piece = np.searchsorted(self.freq[ends[1:-1]], freq)
        result = np.empty((*values.shape[:-1], freq.size))
        for k, (first, last) in enumerate(itertools.pairwise(ends)):
            own, degree = slice(first, last + 1), min(last - first, SPLINE_DEGREE)
            spline = make_interp_spline(np.log(self.freq[own]), values[..., own], degree, axis=-1)
            result[..., piece == k] = spline(np.log(freq[piece == k]))
        return result


def with_departure(sky: xr.Dataset, maps: Floats, spectra: Floats, nodes: Nodes) -> xr.Dataset:
    """`sky` with D = (pixel, mode) `maps` times (mode, node) `spectra`."""
    sky = sky.assign(
        spectral_departure=(("pixel", "sky_mode"), maps),
        sky_mode_spectrum=(("sky_mode", "sky_freq"), spectra),
        sky_break=("sky_freq", nodes.breaks.astype(np.int8)),
    )
    return label(sky.assign_coords(sky_freq=nodes.freq))


def as_power_law(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with each pixel's power law alone."""
    return ds.drop_dims(["sky_mode", "sky_freq"], errors="ignore")


def mode_spectra(sky: xr.Dataset, freq: Floats) -> Floats:
    """`sky_mode_spectrum` at `freq` in MHz, as (sky_mode, freq). A power law has no modes."""
    if not any(name in sky.variables for name in _DIMS):
        return np.zeros((0, freq.size))
    for name, dims in _DIMS.items():
        if name not in sky.variables or set(sky[name].dims) != dims:
            raise InputError(f"The sky's {name} was dropped or reshaped. Build the sky again.")
    table = sky.sky_mode_spectrum.transpose("sky_mode", "sky_freq").to_numpy()
    return Nodes(sky.sky_freq.to_numpy(), sky.sky_break.to_numpy() > 0).interpolate(table, freq)


def mode_maps(sky: xr.Dataset) -> Floats:
    """`spectral_departure` as (pixel, sky_mode), lazy if it is. A power law has no modes."""
    if "spectral_departure" not in sky.variables:
        return np.zeros((sky.sizes["pixel"], 0))
    return sky.spectral_departure.transpose("pixel", "sky_mode").data


def temperature_at(sky: xr.Dataset, freq: ArrayLike) -> xr.DataArray:
    """The temperature of a sky or an observation at `freq` in MHz, with the CMB, on (freq, pixel)."""
    channels = frequencies(freq)
    log_x = np.log(channels / float(sky.reference_freq))
    exponent = mode_spectra(sky, channels).T @ mode_maps(sky).T - log_x[:, None] * sky.spectral_index.data
    temperature = (sky.sky_temperature.data - T_CMB) * np.exp(exponent) + T_CMB
    coords = {"freq": ("freq", channels, {"units": "MHz"}), "pixel": sky.pixel.variable}
    cube = xr.DataArray(temperature, coords, ("freq", "pixel"), "sky_temperature", {"units": "K"})
    return cube if np.ndim(freq) else cube.squeeze("freq")
