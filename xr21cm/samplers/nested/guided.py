"""Nested sampling in straightened coordinates.

The atlas is taken as the prior, and the posterior's ratio to it as the likelihood. That leaves the evidence
unchanged, and only a few nats to compress. Points are the standard normal variables behind a draw from the
atlas, so the slices follow ellipses and need no scale.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.samplers.compiling import compiled, in_batches
from xr21cm.samplers.evidence.importance import Outcome
from xr21cm.samplers.nested.plain import Density, nest
from xr21cm.samplers.nested.slices import ELLIPSES, Path
from xr21cm.samplers.problem import Problem, log_prior
from xr21cm.samplers.proposal.atlas import Atlas
from xr21cm.samplers.proposal.chart import Chart, Projection, cross, make_projection, visit
from xr21cm.samplers.proposal.gaussian_mixture import Mixture
from xr21cm.samplers.result import Run
from xr21cm.samplers.settings import Nested
from xr21cm.samplers.weights import log_sum

# Nested sampling pays far more for precision, so it aims at this many times the wanted error.
_ERROR_FACTOR = 2.3
_MOST_UNREACHED = 0.25


class _Guide(NamedTuple):
    """An atlas with its charts stacked."""

    problem: Problem
    rows: Any
    charts: Chart
    mixtures: Mixture


def _stack(trees: list[Any], fills: tuple[float, ...]) -> Any:
    """Stack each field, padded to a common shape."""

    def stack(fill: float, arrays: tuple[Any, ...]) -> Any:
        shape = np.max([np.shape(array) for array in arrays], axis=0).astype(int)
        stacked = np.full((len(arrays), *shape), fill, dtype=np.asarray(arrays[0]).dtype)
        for number, array in enumerate(arrays):
            corner: tuple[Any, ...] = (number, *map(slice, np.shape(array)))
            stacked[corner] = array
        return stacked

    return type(trees[0])(*map(stack, fills, zip(*trees, strict=True)))


def _guide(atlas: Atlas) -> _Guide:
    charts, mixtures = _stack(atlas.charts, (0,) * 6), _stack(atlas.mixtures, (-np.inf, 0, 1, 0))
    return _Guide(atlas.target.problem, atlas.rows, charts, mixtures)


def _transport(guide: _Guide, projection: Projection, normal: Array) -> tuple[Array, Array, Array]:
    """The draw that `normal` stands for: z, ln L, and ln of the posterior's ratio to the atlas."""
    problem, mixtures = guide.problem, guide.mixtures
    edges = jnp.cumsum(jnp.exp(mixtures.log_shares).ravel())
    picked = (edges < edges[-1] * (0.5 + 0.5 * jax.lax.erf(normal[0] * 0.5**0.5))).sum()
    number, component = jnp.divmod(picked, mixtures.log_shares.shape[1])
    single = len(mixtures.log_shares) == 1
    chart, mixture = jax.tree.map(lambda part: part[0 if single else number], (guide.charts, mixtures))
    w = mixture.means[component] + mixture.roots[component] @ normal[1:]
    crossing, log_likelihood = visit(problem, projection, chart, w, True)
    log_density = mixture.log_density(w) + crossing.log_stretch
    if not single:
        held = problem.hold(w)

        def under(own: tuple[Chart, Mixture]) -> Array:
            other = cross(problem, projection, own[0], crossing.z, held, False)
            return jnp.fmax(own[1].log_density(other.w) + other.log_stretch, -jnp.inf)

        log_density = jnp.maximum(log_density, log_sum(jax.lax.map(under, (guide.charts, mixtures))))
    return crossing.z, log_likelihood, jnp.fmax(log_likelihood + log_prior(crossing.z) - log_density, -1e100)


@compiled
def _transport_all(guide: _Guide, normals: Any) -> tuple[Any, Any, Any]:
    return jax.vmap(partial(_transport, guide, make_projection(guide.problem, guide.rows)))(normals)


def _recipe(guide: _Guide) -> tuple[Density, Density, Path]:
    projection = make_projection(guide.problem, guide.rows)
    return lambda _: jnp.zeros(()), lambda normal: _transport(guide, projection, normal)[2], ELLIPSES


def sample_guided(outcome: Outcome, settings: Nested, precision: float, report: Callable[[str], None]) -> Run:
    """Nested sampling from the atlas of an importance run."""
    target, guide = outcome.atlas.target, _guide(outcome.atlas)
    dimension = target.problem.dimension
    divergence = np.clip(outcome.chain_log_ratio - outcome.run.log_evidence, None, 12).mean()
    live = settings.n_live or 256 * int(
        np.clip(np.ceil(1.4 * divergence / (_ERROR_FACTOR * precision) ** 2 / 256), 2, 400)
    )
    settings = replace(
        settings,
        num_inner_steps=settings.num_inner_steps or max(dimension, 8),
        num_delete=settings.num_delete or max(live // 2, 1),
    )
    run = nest(target, _recipe, guide, target.rng.standard_normal((live, dimension + 1)), settings, report)
    z, log_likelihood, _ = in_batches(partial(_transport_all, guide), run.positions, target.batch)
    # The chains that built the atlas know how much of the posterior lies above the last live point.
    unreached = min(float((outcome.chain_log_ratio > run.levels[-1]).mean()), 0.999)
    correction = -np.log1p(-unreached)
    faults = run.faults
    if unreached > _MOST_UNREACHED:
        faults += ("much of the posterior lies where the straightened coordinates do not reach",)
    diagnostics = {
        **outcome.run.diagnostics,
        "n_live": live,
        "travel": run.travel,
        "unreached_share": unreached,
    }
    kept = run.weights > 1e-12
    error = float(np.hypot(run.error, correction / 3))
    return Run(
        "nested",
        z[kept],
        log_likelihood[kept],
        run.weights[kept],
        run.log_evidence + correction,
        error,
        diagnostics,
        faults,
    )
