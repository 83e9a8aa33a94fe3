"""Cooling beyond the adiabatic, from an unnamed cause such as scattering off dark matter.

    dlnT/dlna = the usual terms - cooling_rate exp(-(z / z_cooling)^1.27)

This is the excess in the parametric history of Mirocha & Furlanetto 2019, whose late slope is
alpha = -4 - 2 cooling_rate. Here it is added to the Compton and X-ray terms, and does not replace them.
"""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from xr21cm.astro.ingredients.base import Ingredient, Parameter, Values
from xr21cm.models.priors import LogUniform, Uniform


class ExtraCooling(Ingredient):
    parameters: ClassVar = {
        "cooling_rate": Parameter(Uniform(0.0, 2.0), 0.5, (0.0, 4.0)),
        "z_cooling": Parameter(LogUniform(20.0, 500.0), 190.0, (5.0, 1000.0)),
    }

    def cooling(self, z: ArrayLike, params: Values) -> Array:
        return params["cooling_rate"] * jnp.exp(-jnp.exp(1.27 * (jnp.log(z) - jnp.log(params["z_cooling"]))))
