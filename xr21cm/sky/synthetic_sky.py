"""A seeded sky that needs no download. It resembles the radio sky and is no measurement of it."""

import healpy
import numpy as np
import xarray as xr

from xr21cm.core.quantities import Floats
from xr21cm.core.settings import number
from xr21cm.sky.maps import check_nside, from_index

_TEXTURE_LMAX = 48
# Galactic longitude and latitude, radius and thickness in degrees, and K at 230 MHz.
_SPURS: list[tuple[float, ...]] = [(330, 18, 58, 5, 80), (100, -32, 45, 6, 22), (125, 15, 33, 5, 22)]
_SOURCES = [(112, -2, 1.0, 6000), (76, 6, 1.0, 4000), (310, 19, 1.8, 900), (264, -3, 2.5, 700)]


def synthetic(nside: int = 64, seed: int = 0, curvature: float = 0.0) -> xr.Dataset:
    """A synthetic Galactic sky at 230 MHz, with a plane, a centre, spurs and bright sources.

    The index flattens where the sky is bright and spans about 2.47 to 3.1. One seed gives the
    same sky at every `nside`, which must be a power of two.

    `curvature` is the sky's mean of c in x^(-index + c ln x), with x = freq / 230 MHz. It varies over the sky
    by a third of itself. The LWA's sky has about -0.1.
    """
    check_nside(nside)
    rng = np.random.default_rng(seed)
    directions = np.array(healpy.pix2vec(nside, np.arange(12 * nside**2)))

    def degrees_from(longitude: float, latitude: float) -> Floats:
        cosine = healpy.ang2vec(longitude, latitude, lonlat=True) @ directions
        return np.degrees(np.arccos(np.clip(cosine, -1, 1)))

    latitude, from_centre = np.degrees(np.arcsin(directions[2])), degrees_from(0, 0)
    inner = np.exp(-((from_centre / 55) ** 2))
    emission = (
        58
        + (75 + 330 * inner) * np.exp(-np.abs(latitude) / 17)
        + (110 + 1150 * inner) * np.exp(-((latitude / 3) ** 2))
        + 1200 * np.exp(-((from_centre / 3) ** 2))
    )
    for *centre, radius, thickness, peak in _SPURS:
        ring = np.exp(-(((degrees_from(*centre) - radius) / thickness) ** 2))
        emission += peak * ring * (1 + np.tanh(latitude * np.sign(centre[1]) / 15)) / 2
    emission *= np.exp(0.16 * _texture(nside, rng))
    for *centre, radius, peak in _SOURCES:
        emission += peak * np.exp(-((degrees_from(*centre) / radius) ** 2))
    index = 2.47 + 0.31 * (100 / emission) ** 0.65 + 0.025 * (1 + np.tanh(_texture(nside, rng)))
    # The coldest patches level off, so that every seed stays in the same span.
    index = -np.logaddexp(-index / 0.02, -3.12 / 0.02) * 0.02
    curve = number(curvature, "curvature") * (1 + _texture(nside, rng) / 3) if curvature else 0.0
    sky = from_index(
        emission, index, freq=230, frame="galactic", order="ring", includes_cmb=False, curvature=curve
    )
    for name in ("sky_temperature", "spectral_index"):
        sky[name].attrs["source"] = f"synthetic sky (seed {seed})"
    return sky


def _texture(nside: int, rng: np.random.Generator) -> Floats:
    """A Gaussian random field of unit expected variance."""
    degree, _ = healpy.Alm.getlm(_TEXTURE_LMAX)
    amplitude = np.where(degree > 1, (degree + 3.0) ** -1.5, 0)
    alm = amplitude * (rng.normal(size=degree.size) + 1j * rng.normal(size=degree.size))
    return healpy.alm2map(alm, nside) / np.sqrt((amplitude**2).sum() / np.pi)
