"""Nested sampling in straightened coordinates.

The atlas is taken as the prior, and the posterior's ratio to it as the likelihood. That leaves the evidence
unchanged, and only a few nats to compress. Points are the standard normal variables behind a draw from the
atlas, so the slices follow ellipses and need no scale.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xr21cm.samplers.compiling import compiled, in_batches
from xr21cm.samplers.evidence.importance import Outcome
from xr21cm.samplers.nested.plain import Density, nest
from xr21cm.samplers.nested.slices import ELLIPSES, Path
from xr21cm.samplers.problem import Problem, Tensor, log_prior
from xr21cm.samplers.proposal.atlas import Atlas
from xr21cm.samplers.proposal.chart import Chart, Projection, make_projection, transform, visit
from xr21cm.samplers.proposal.conditional import Conditional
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
    rows: Tensor
    charts: Chart
    densities: Conditional


def _guide(atlas: Atlas) -> _Guide:
    def stacked(*parts: Tensor) -> Tensor:
        """Padding with zeros leaves a chart with more directions that it never solves for."""
        shape = np.max([part.shape for part in parts], axis=0).astype(int)
        return np.stack(
            [
                np.pad(part, [(0, more) for more in shape - part.shape]) if part.ndim else part
                for part in parts
            ]
        )

    charts, densities = (jax.tree.map(stacked, *each) for each in (atlas.charts, atlas.padded))
    return _Guide(atlas.target.problem, atlas.rows, charts, densities)


def _picked(log_shares: Tensor, normal: Tensor) -> Tensor:
    edges = jnp.cumsum(jnp.exp(log_shares))
    return (edges < edges[-1] * (0.5 + 0.5 * jax.lax.erf(normal * 0.5**0.5))).sum()


def _drawn(mixture: Mixture, component: Tensor, normal: Tensor) -> Tensor:
    return mixture.means[component] + mixture.roots[component] @ normal


def _transport(guide: _Guide, projection: Projection, normal: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For a (dimension + 2,) `normal`: z, ln L, and ln of the posterior's ratio to the atlas."""
    problem, shares = guide.problem, guide.densities.inner.log_shares
    number, component = jnp.divmod(_picked(shares.ravel(), normal[-1]), shares.shape[1])
    single = len(shares) == 1
    chart, density = jax.tree.map(lambda part: part[0 if single else number], guide[2:])
    x = _drawn(density.outer, _picked(density.outer.log_shares, normal[-2]), normal[problem.inner : -2])
    y = _drawn(density.inner, component, normal[: problem.inner])
    features, log_density = density.features(x)
    at, log_likelihood = visit(problem, projection, chart, jnp.append(y + features @ density.slopes, x), True)
    log_density += density.inner.log_density(y) + at.log_stretch
    if not single:
        held = problem.hold(at.z)

        def under(own: tuple[Chart, Conditional]) -> Tensor:
            other = transform(problem, projection, own[0], at.z, held, False)
            return jnp.fmax(own[1].log_density(other.w) + other.log_stretch, -jnp.inf)

        log_density = jnp.maximum(log_density, log_sum(jax.lax.map(under, guide[2:])))
    return at.z, log_likelihood, jnp.fmax(log_likelihood + log_prior(at.z) - log_density, -1e100)


@compiled
def _transport_all(guide: _Guide, normals: Tensor) -> tuple[Tensor, Tensor, Tensor]:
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
    run = nest(target, _recipe, guide, target.rng.standard_normal((live, dimension + 2)), settings, report)
    z, log_likelihood, _ = in_batches(partial(_transport_all.launch, guide), run.positions, target.batch)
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
