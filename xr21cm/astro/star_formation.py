"""The star-formation rate density (Mirocha, Furlanetto & Sun 2017).

    f_star = min(2 f_star0 / ((M / M_p)^-gamma_lo + (M / M_p)^-gamma_hi), max_efficiency)
    SFRD = baryon_fraction x integral above M_min of f_star Mdot dn/dlnM dlnM

It is linear in the efficiency f_star(M), so one matrix gives it on a coarse grid of redshift and
T_min. Its logarithm is smooth in both, and is interpolated from there.
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy.interpolate import BarycentricInterpolator

from xr21cm.astro import haloes, quadrature, timeline
from xr21cm.astro.ingredients import switched_on
from xr21cm.astro.ingredients.base import Values
from xr21cm.astro.parameters import LIMITS
from xr21cm.core.quantities import Floats

# Below 300 K the H2 cooling mass is the higher threshold at every redshift.
_LOG_T_RANGE = math.log(300), math.log(LIMITS["T_min"][1])
_STENCIL = 6


class Tables(NamedTuple):
    log_mass: Floats
    z: Floats  # (coarse time)
    inflow: Floats  # (threshold, coarse time, mass); the last threshold is the H2 cooling mass
    to_nodes: Floats  # (node, coarse time)
    node_z: Floats


@lru_cache(maxsize=4)
def tables(steps: int, evolves: bool) -> Tables:
    """The weights that turn f_star(M) into a history. All grids are refined in step with `steps`.

    An efficiency that `evolves` may change within a few steps, so it has closer coarse times.
    """
    nodes = timeline.nodes(steps)
    if evolves:
        coarse = np.linspace(nodes[0], nodes[-1], steps // 3 + 1)
        to_nodes = quadrature.interpolation_matrix(coarse, nodes, points=6)
    else:
        coarse = np.interp(np.polynomial.chebyshev.chebpts2(steps // 6), [-1, 1], nodes[[0, -1]])
        to_nodes = BarycentricInterpolator(coarse, np.eye(coarse.size), rng=0)(nodes)
    z = timeline.to_redshift(coarse)
    temperature = np.exp(np.linspace(*_LOG_T_RANGE, steps // 3))
    thresholds = np.vstack([haloes.log_virial_mass(temperature[:, None], z), haloes.log_cooling_mass(z)])

    log_mass, fine = np.linspace(*haloes.LOG_MASS_RANGE, 4 * steps // 3), haloes.fine_masses()
    # Squared spacing crowds the points at the threshold, where the integrand can fall very steeply.
    root, weight = quadrature.gauss(0.0, np.sqrt(fine[-1] - thresholds), 3 * steps)
    points = thresholds[..., None] + root**2
    log_inflow = haloes.log_mass_inflow(fine, z)
    inflow = np.exp(np.stack([np.interp(points[:, k], fine, row) for k, row in enumerate(log_inflow)], 1))
    weight = inflow * 2 * root * weight
    return Tables(
        log_mass,
        z,
        quadrature.integration_matrix(log_mass, points, weight),
        to_nodes,
        timeline.to_redshift(nodes),
    )


class Efficiency(NamedTuple):
    """f_star = min(`scale` x `shape`, `cap`), where the scale may differ with redshift."""

    scale: Array
    cap: Array


def efficiency_at(z: ArrayLike, params: Values, ingredients: Iterable[str]) -> Efficiency:
    """f_star0 and the highest efficiency, as the ingredients have them at `z`. Neither is ever zero."""
    scale, cap = params["f_star0"], params["max_efficiency"]
    for each in switched_on(ingredients):
        if (factor := each.efficiency_factor(z, params)) is not None:
            scale, cap = scale * factor, jnp.minimum(cap, 1)
    return Efficiency(jnp.maximum(scale, 1e-100), cap)


def shape(log_mass: ArrayLike, params: Values) -> Array:
    """f_star / f_star0 before the cap: a double power law that is 1 at M_p."""
    x = log_mass - jnp.log(params["M_p"])
    return 2 / (jnp.exp(-params["gamma_lo"] * x) + jnp.exp(-params["gamma_hi"] * x))


def rate_density(table: Tables, params: Values, ingredients: Iterable[str]) -> Array:
    """The comoving star-formation rate density in Msun/yr/Mpc^3, at each node."""
    if not jax.config.read("jax_enable_x64"):
        raise RuntimeError(
            "The astrophysical model needs float64. Call it inside `with jax.enable_x64(True):`."
        )
    scale, cap = efficiency_at(table.z, params, ingredients)
    relative = jnp.minimum(shape(table.log_mass, params), (cap / scale)[..., None])
    above = jnp.einsum("tcm,cm->tc" if relative.ndim == 2 else "tcm,m->tc", table.inflow, relative)
    count = above.shape[0] - 1
    position = jnp.maximum(jnp.log(params["T_min"]) - _LOG_T_RANGE[0], 0) * (count - 1) / np.ptp(_LOG_T_RANGE)
    first = jnp.clip(position.astype(int) - (_STENCIL // 2 - 1), 0, count - _STENCIL)
    weights = jnp.stack(quadrature.lagrange_weights(range(_STENCIL), position - first))
    nearby = jnp.concatenate([jax.lax.dynamic_slice_in_dim(above, first, _STENCIL), above[-1:]])
    logs = jnp.log(jnp.maximum(nearby, 1e-300))
    virial = jnp.sum(weights[:, None] * logs[:-1], axis=0)
    # The higher threshold leaves the lower rate.
    rate = jnp.exp(jnp.minimum(table.to_nodes @ virial, table.to_nodes @ logs[-1]))
    return params["baryon_fraction"] * efficiency_at(table.node_z, params, ingredients).scale * rate
