"""A power law as a short polynomial in its index, so that sums of power laws are matrix products."""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from numpy.typing import NDArray

from xr21cm.core.errors import InputError

TOLERANCE = 2e-9  # relative: about 1e-5 K at 50 MHz
_MAX_TERMS = 32


class Expansion(NamedTuple):
    """x^-index = sum over m of coefficients[..., m] ((index - centre) / half_width)^m."""

    coefficients: NDArray[np.float64]
    centre: float
    half_width: float


def expand(x: NDArray[np.float64], low: float, high: float) -> Expansion:
    """Interpolate x^-index at Chebyshev nodes, for indices from `low` to `high`."""
    centre, half_width = (low + high) / 2, max((high - low) / 2, 1e-9)
    reach = half_width * np.abs(np.log(x)).max()
    for terms in range(1, _MAX_TERMS + 1):
        if 2 * (reach / 2) ** terms / math.factorial(terms) < TOLERANCE * min(1, math.exp(1 - reach)):
            break
    else:
        raise InputError(
            f"Spectral indices from {low:g} to {high:g} span too much for this band. Narrow them."
        )
    nodes = chebyshev.chebpts1(terms)
    values = np.ravel(x) ** -(centre + half_width * nodes[:, None])
    coefficients = np.linalg.solve(polynomial.polyvander(nodes, terms - 1), values).astype(np.float64)
    return Expansion(coefficients.T.reshape(*np.shape(x), terms), centre, half_width)
