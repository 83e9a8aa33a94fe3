"""The Lyman-alpha background (Barkana & Loeb 2005; Pritchard & Furlanetto 2006)."""

import numpy as np

from xr21cm.astro import cosmology, quadrature, timeline
from xr21cm.astro.physics import Physics
from xr21cm.core.quantities import Floats

_LYMAN_LIMIT = 13.6 * cosmology.ELECTRONVOLT / cosmology.PLANCK  # Hz
# The share of Lyman-n photons that cascade to Lyman-alpha, for n = 2 to 22.
_RECYCLED = np.array(
    [1, 0, 0.2609, 0.3078, 0.3259, 0.3353, 0.3410, 0.3448, 0.3476, 0.3496, 0.3512,
     0.3524, 0.3535, 0.3543, 0.3550, 0.3556, 0.3561, 0.3565, 0.3569, 0.3572, 0.3575]
)  # fmt: skip


def flux_matrix(physics: Physics, steps: int) -> Floats:
    """The matrix from the star-formation history to J_alpha, in photons/cm^2/s/Hz/sr, on the nodes."""
    nodes = timeline.nodes(steps)
    n = np.arange(2.0, 2 + _RECYCLED.size)
    horizon = np.log((1 - (n + 1) ** -2) / (1 - n**-2))
    emitted, weight = quadrature.gauss(np.maximum(nodes[:, None] - horizon, nodes[0]), nodes[:, None], 12)
    weight = weight * (_RECYCLED / (_LYMAN_LIMIT * (1 - n**-2)))[:, None]
    weight = weight / cosmology.hubble(timeline.to_redshift(emitted))
    # The luminosity per Hz is flat from Lyman-alpha to the limit, a factor 4/3 in frequency.
    photons = physics.lyman_photons * cosmology.NUCLEI_PER_MSUN / np.log(4 / 3)
    scale = photons / (cosmology.YEAR * cosmology.MPC**3) * cosmology.LIGHT_SPEED / (4 * np.pi)
    matrix = quadrature.integration_matrix(nodes, emitted, weight).sum(axis=1)
    return scale * np.exp(-3 * nodes)[:, None] * matrix
