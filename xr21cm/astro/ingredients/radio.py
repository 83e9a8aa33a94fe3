"""A radio background from star-forming galaxies (Mirocha & Furlanetto 2019).

    L_nu = f_radio 1e22 W/Hz (SFR / Msun/yr) (nu / 150 MHz)^-0.7
    T(nu, z) = c^3 (1 + z)^3 / (8 pi k nu^2) x integral over earlier times of the emissivity that reaches nu

f_radio = 1 is like galaxies today. The gas absorbs against this background and the CMB together.
"""

from typing import ClassVar

import numpy as np
from jax import Array

from xr21cm.astro import cosmology, quadrature, timeline
from xr21cm.astro.ingredients.base import Ingredient, Parameter, Sources, Values
from xr21cm.core.quantities import Floats
from xr21cm.models.priors import LogUniform

_INDEX = -0.7


def temperature_matrix(freq: Floats | float, seen_at: Floats, last: Floats, steps: int) -> Floats:
    """The (point, node) matrix from star formation to K at f_radio = 1.

    Each point is a frequency in MHz and a redshift `seen_at`, and counts the sources above redshift `last`.
    """
    nodes = timeline.nodes(steps)
    ends = np.minimum(nodes, timeline.to_time(last)[:, None])
    time, weight = (x.reshape(last.size, -1) for x in quadrature.gauss(ends[:, :-1], ends[:, 1:], 2))
    z = timeline.to_redshift(time)
    emitted = (freq / (1 + seen_at))[:, None] * (1 + z)
    emissivity = 1e29 * (emitted / 150) ** _INDEX / cosmology.MPC**3
    kelvin = (cosmology.LIGHT_SPEED * (1 + seen_at)) ** 3 / (8e12 * np.pi * cosmology.BOLTZMANN * freq**2)
    return kelvin[:, None] * quadrature.integration_matrix(
        nodes, time, weight * emissivity / cosmology.hubble(z), points=4
    )


class Radio(Ingredient):
    parameters: ClassVar = {"f_radio": Parameter(LogUniform(0.1, 1e6), 1e3, (0.0, 1e8))}

    def tables(self, steps: int) -> Floats:
        z = timeline.to_redshift(timeline.nodes(steps))
        return temperature_matrix(cosmology.LINE_FREQ, z, z, steps)

    def radio_temperature(self, table: Floats, sources: Sources, params: Values) -> Array:
        return params["f_radio"] * (table @ sources.stars).clip(0)
