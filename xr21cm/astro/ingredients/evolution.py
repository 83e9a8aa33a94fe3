"""A star-formation efficiency that evolves: a power law, and a rise at early times.

    f_star0(z) = f_star0 ((1 + z) / 7)^gamma_z (1 + (early_boost - 1) / (1 + exp((z_boost - z) / 0.5)))

So `f_star0` is the value at z = 6. The power law is as in GALLUMI. Alone it leaves a quarter of the galaxies
that JWST finds beyond z = 11, which is what the boost is for. The boost levels off, so that little is assumed
of redshifts that no survey reaches. The efficiency stops at 1, whatever the physics.
"""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from xr21cm.astro.ingredients.base import Ingredient, Parameter, Values
from xr21cm.models.priors import LogUniform, Uniform


class Evolution(Ingredient):
    parameters: ClassVar = {
        "gamma_z": Parameter(Uniform(-4.0, 4.0), -0.75, (-8.0, 8.0)),
        "early_boost": Parameter(LogUniform(0.3, 100.0), 4.4, (0.0, 1e3)),
        "z_boost": Parameter(Uniform(9.0, 16.0), 11.3, (5.0, 40.0)),
    }
    alters_galaxies = True

    def efficiency_factor(self, z: ArrayLike, params: Values) -> Array:
        boost = 1 + (params["early_boost"] - 1) * jax.nn.sigmoid((z - params["z_boost"]) / 0.5)
        return boost * jnp.exp(params["gamma_z"] * jnp.log((1 + z) / 7))
