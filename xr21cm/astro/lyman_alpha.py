"""The Lyman-alpha background (Barkana & Loeb 2005; Pritchard & Furlanetto 2006).

    J = c (1 + z)^2 / (4 pi) sum over n of f_n integral from z to z_n of emissivity dz' / H

The emissivity is at the frequency that redshifts to line n. Photons emitted beyond z_n meet
line n + 1 first.
"""

from functools import cache

import numpy as np

from xr21cm.astro import cosmology, quadrature, timeline
from xr21cm.core.quantities import Floats

_LYMAN_LIMIT = 13.6 * cosmology.ELECTRONVOLT / cosmology.PLANCK  # Hz
# The share of Lyman-n photons that cascade to Lyman-alpha, for n = 2 to 22.
_RECYCLED = np.array(
    [1, 0, 0.2609, 0.3078, 0.3259, 0.3353, 0.3410, 0.3448, 0.3476, 0.3496, 0.3512,
     0.3524, 0.3535, 0.3543, 0.3550, 0.3556, 0.3561, 0.3565, 0.3569, 0.3572, 0.3575]
)  # fmt: skip


@cache
def flux_matrices(steps: int) -> Floats:
    """The (2, node, node) matrices from `Sources.lyman` to J in photons/cm^2/s/Hz/sr.

    The first is for photons that redshift into the line, and the second for those that cascade into it.
    """
    nodes = timeline.nodes(steps)
    n = np.arange(2.0, 2 + _RECYCLED.size)
    horizon = np.log((1 - (n + 1) ** -2) / (1 - n**-2))
    emitted, weight = quadrature.gauss(np.maximum(nodes[:, None] - horizon, nodes[0]), nodes[:, None], 12)
    weight = weight * (_RECYCLED / (_LYMAN_LIMIT * (1 - n**-2)))[:, None]
    weight = weight / cosmology.hubble(timeline.to_redshift(emitted))
    # The luminosity per Hz is flat from Lyman-alpha to the limit, a factor 4/3 in frequency.
    photons = cosmology.NUCLEI_PER_MSUN / np.log(4 / 3)
    scale = photons / (cosmology.YEAR * cosmology.MPC**3) * cosmology.LIGHT_SPEED / (4 * np.pi)
    by_line = quadrature.integration_matrix(nodes, emitted, weight)
    return scale * np.exp(-3 * nodes)[:, None] * np.stack([by_line[:, 0], by_line[:, 1:].sum(axis=1)])
