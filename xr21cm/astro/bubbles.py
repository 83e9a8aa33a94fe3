"""The share of the volume in ionised bubbles.

    dQ/dt = escaping photons per hydrogen atom per second - C alpha_B (1 + y) n_H Q

Until the bubbles fill the volume, the share is linear in the star-formation history. That smooth,
unbounded solution is what gets interpolated, so the kink at reionisation falls at its own redshift.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from xr21cm.astro import cosmology, quadrature, timeline
from xr21cm.core.quantities import Floats

_RECOMBINATION = 3 * 1.442e-13 * (1 + cosmology.HELIUM)  # clumping factor x case B at 2e4 K, in cm^3/s


class Tables(NamedTuple):
    unbounded: Floats  # (node, node), from `Sources.ionising`
    decay: Floats  # (node) the share that has not recombined since the node before
    stays_ionised: bool


class Sampling(NamedTuple):
    """How to reach chosen redshifts from the nodes."""

    matrix: Floats  # (redshift, node)
    previous: NDArray[np.intp]  # the last node before each
    decay: Floats


def _survival(earlier: Floats, later: Floats) -> Floats:
    """The share of ionised gas that has not recombined between two times."""
    before, after = (cosmology.hydrogen_column(timeline.to_redshift(t)) for t in (earlier, later))
    return np.exp(-_RECOMBINATION * (before - after))


def tables(steps: int, stays_ionised: bool) -> Tables:
    """The response of the bubbles to escaping photons."""
    nodes = timeline.nodes(steps)
    time, weight = quadrature.gauss(nodes[:-1], nodes[1:], 4)
    weight = weight * _survival(time, nodes[1:, None]) / cosmology.hubble(timeline.to_redshift(time))
    carried = np.tril(_survival(nodes[1:], nodes[:, None]), -1)
    photons = cosmology.NUCLEI_PER_MSUN / (cosmology.YEAR * cosmology.MPC**3)
    unbounded = (
        photons / cosmology.HYDROGEN_DENSITY * carried @ quadrature.integration_matrix(nodes, time, weight)
    )
    decay = np.append(1.0, _survival(nodes[:-1], nodes[1:]))
    return Tables(unbounded, decay, stays_ionised)


def sampling(z: Floats, steps: int) -> Sampling:
    """The interpolation from the nodes to `z`."""
    nodes, time = timeline.nodes(steps), timeline.to_time(z)
    previous = np.clip(np.searchsorted(nodes, time) - 1, 0, steps)
    return Sampling(quadrature.interpolation_matrix(nodes, time), previous, _survival(nodes[previous], time))


def filling(table: Tables, at: Sampling, ionising: Array, maximum: Array) -> Array:
    """The filling factor Q at the sampled redshifts."""
    unbounded = jnp.asarray(table.unbounded) @ ionising

    def spill(before: Array, node: tuple[Array, Array]) -> tuple[Array, Array]:
        """Photons that find no neutral gas are lost."""
        after = jnp.maximum(before * node[1], node[0] - maximum)
        return after, after

    _, spilled = jax.lax.scan(spill, jnp.zeros(()), (unbounded, jnp.asarray(table.decay)))
    spilled = spilled[at.previous] * at.decay
    share = jnp.clip(at.matrix @ unbounded - spilled, 0, maximum)
    return jnp.where(table.stays_ionised & (spilled > 0), maximum, share)
