"""Gaussian scatter in the magnitudes of galaxies in haloes of one mass, as in Zeus21 and GALLUMI.

    phi(M_UV) = integral of dn/dlnM Normal(M_UV; median(M), sigma_UV) dlnM

The median is 0.2 ln(10) sigma_UV^2 magnitudes fainter than the mean luminosity, which stays that of the
efficiency. So scatter leaves the star-formation rate density, and the 21-cm signal, as they are.
"""

from typing import ClassVar

from jax import Array

from xr21cm.astro.ingredients.base import Ingredient, Parameter, Values
from xr21cm.models.priors import Uniform


class Scatter(Ingredient):
    parameters: ClassVar = {"sigma_UV": Parameter(Uniform(0.2, 2.0), 0.5, (0.05, 3.0), "mag")}
    alters_gas, alters_galaxies = False, True

    def scatter(self, params: Values) -> Array:
        return params["sigma_UV"]
