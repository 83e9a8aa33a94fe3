"""Dust, from the observed colours of galaxies.

    A = A_dust max(0, 4.43 + 1.99 beta + 0.2 ln(10) (1.99 x 0.34)^2)

is the mean attenuation at 1600 A (Meurer et al. 1999) of galaxies whose UV slopes scatter by 0.34 about
beta(z, M_UV). Brighter than M_UV = -19.5, beta is linear in the observed magnitude (Bouwens et al. 2014);
fainter, it tends to -2.33. Dust dims the luminosity function alone: the photons that reach the gas have
yields of their own.
"""

import math
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.astro.ingredients.base import Ingredient, Parameter, Values
from xr21cm.models.priors import Uniform

# z, beta at M_UV = -19.5, and its slope per magnitude. They are held beyond the ends.
_COLOURS = np.array(
    [
        [2.5, 3.8, 5.0, 5.9, 7.0, 8.0],
        [-1.70, -1.85, -1.91, -2.00, -2.05, -2.13],
        [-0.20, -0.11, -0.14, -0.20, -0.20, -0.15],
    ]
)
_BLUEST = -2.33


class Dust(Ingredient):
    parameters: ClassVar = {"A_dust": Parameter(Uniform(0.0, 2.0), 1.0, (0.0, 10.0))}
    alters_gas, alters_galaxies = False, True

    def attenuation(self, z: Array, magnitude: Array, params: Values) -> Array:
        pivot, slope = (jnp.interp(z, _COLOURS[0], column) for column in _COLOURS[1:])
        reddening = slope * (magnitude + 19.5) / (pivot - _BLUEST)
        beta = _BLUEST + (pivot - _BLUEST) * jnp.where(reddening > 0, 1 + reddening, jnp.exp(reddening))
        return params["A_dust"] * jnp.maximum(4.43 + 1.99 * beta + 0.2 * math.log(10) * (1.99 * 0.34) ** 2, 0)
