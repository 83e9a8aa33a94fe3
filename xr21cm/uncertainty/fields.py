"""Gaussian random fields on the sphere, as the fit sees them: on the cells of a coarse HEALPix grid.

A field with correlation exp(-angle^2 / 2 s^2) has the angular power exp(-l (l + 1) s^2 / 2).
"""

import functools

import numpy as np
from scipy import special

from xr21cm.core.quantities import Floats

ANGLES = (30.0, 8.0, 1.5)  # degrees: each scale's s
CELL_NSIDE = 16
PATCH_NSIDE = 4
_FAINTEST = 3e-3  # the power, over the monopole's, at which a scale's harmonics stop


def angular_power(angle: float) -> Floats:
    """C_l from l = 0, for a field of unit variance that is correlated over `angle` degrees."""
    width = np.radians(angle)
    degree = np.arange(int(np.sqrt(-2 * np.log(_FAINTEST)) / width) + 1)
    power = np.exp(-degree * (degree + 1) * width**2 / 2)
    return power * 4 * np.pi / ((2 * degree + 1) @ power)


def mode_deviations(angle: float) -> Floats:
    """The deviation of the coefficient of each of the first `harmonics`."""
    power = angular_power(angle)
    return np.sqrt(np.repeat(power, 2 * np.arange(power.size) + 1))


def cell_variance(cells: int) -> float:
    """The variance that the finest scale gives each of so many `cells`, across which it is white."""
    return float(angular_power(ANGLES[-1])[0] * cells / (4 * np.pi))


def harmonics(directions: Floats) -> Floats:
    """Real spherical harmonics in order of l, as (cell, mode), at (cell, 2) colatitudes and longitudes."""
    return _harmonics(np.ascontiguousarray(directions, dtype=float).tobytes())


@functools.lru_cache(maxsize=1)
def _harmonics(directions: bytes) -> Floats:
    colatitude, longitude = np.frombuffer(directions).reshape(-1, 2).T
    top = angular_power(ANGLES[1]).size - 1
    degree = np.repeat(np.arange(top + 1), 2 * np.arange(top + 1) + 1)
    order = np.arange(degree.size) - degree * (degree + 1)
    rings, ring = np.unique(colatitude, return_inverse=True)
    legendre = special.sph_legendre_p_all(top, top, rings)[0][degree, abs(order)].T
    orders = np.arange(-top, top + 1)
    phase = longitude[:, None] * orders
    waves = np.where(orders < 0, np.sin(phase), np.cos(phase)) * np.where(orders, np.sqrt(2), 1)
    return legendre[ring] * waves[:, order + top]
