"""Today's X-ray and radio backgrounds from sources beyond z = 6, which measured backgrounds bound from above.

    X-ray intensity = c / (4 pi) x integral of (X-ray emissivity that redshifts into the band) dt / (1 + z)

The radio background is that of the ingredient "radio".
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.astro import cosmology, quadrature, timeline, xrays
from xr21cm.astro.ingredients.radio import temperature_matrix
from xr21cm.astro.model import Solution
from xr21cm.core.quantities import Floats

_LAST_SOURCE = 6.0
_SQUARE_DEGREE = np.radians(1) ** 2


class XrayTables(NamedTuple):
    opacity: Floats  # (energy) as emitted
    response: Floats  # (band, energy, node)


def xray_tables(low: Floats, high: Floats, steps: int = timeline.STEPS) -> XrayTables:
    """What `xray_intensity` takes, for bands from `low` to `high` keV."""
    nodes = timeline.nodes(steps)
    log_energy, width = quadrature.gauss(np.log(xrays.BAND[0]), np.log(xrays.BAND[1]), 96)
    energy = np.exp(log_energy)
    # Each emitted energy lands in a band for one span of time, since it is seen at that energy times a.
    first, last = (
        np.clip(np.log(1e3 * edge[:, None] / energy), nodes[0], -np.log1p(_LAST_SOURCE))
        for edge in (low, high)
    )
    time, weight = quadrature.gauss(first, last, 12)
    weight = weight * np.exp(time) / cosmology.hubble(timeline.to_redshift(time))
    scale = cosmology.LIGHT_SPEED / (4 * np.pi * cosmology.MPC**3) * _SQUARE_DEGREE
    emitted = scale * xrays.disc_spectrum(energy) * energy * width
    return XrayTables(
        xrays.opacity_at(energy), emitted[:, None] * quadrature.integration_matrix(nodes, time, weight)
    )


def xray_intensity(table: XrayTables, solved: Solution) -> Array:
    """erg/s/cm^2 per square degree in each band. The gas between galaxies is transparent to these photons."""
    by_energy = jnp.dot(table.response, solved.sources.xrays)
    return by_energy @ xrays.escaping(table.opacity, solved.params["logN_HI"])


def radio_tables(freq: Floats, steps: int = timeline.STEPS) -> Floats:
    """What `radio_temperature` takes, for frequencies in MHz."""
    return temperature_matrix(freq, np.zeros(freq.size), np.full(freq.size, _LAST_SOURCE), steps)


def radio_temperature(table: Floats, solved: Solution) -> Array:
    """K above the CMB at each frequency."""
    return solved.params["f_radio"] * (table @ solved.sources.stars)
