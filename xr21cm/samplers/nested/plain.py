"""Nested slice sampling with BlackJAX: the loop and its bookkeeping, and the plain recipe."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.ns.base import init_state_strategy
from blackjax.ns.from_mcmc import update_with_mcmc_take_last
from jax import Array
from scipy.special import ndtr, ndtri

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.samplers.compiling import compiled
from xr21cm.samplers.nested.slices import LINES, Path, chain
from xr21cm.samplers.problem import Problem, Tensor
from xr21cm.samplers.result import Run
from xr21cm.samplers.settings import Nested
from xr21cm.samplers.target import Target, require_finite
from xr21cm.samplers.weights import log_sum

_ITERATIONS_PER_CALL = 4
_REMAINDER = -3.0  # ln of the live points' evidence over the dead's, at which a run ends
# A chain that forgets its start travels 1 on this scale. Below this, evidences were seen to fall.
_LEAST_TRAVEL = 0.25

Density = Callable[[Array], Tensor]
# From a tree of arrays to the log prior, the log-likelihood and the curves to slice along.
Recipe = Callable[[Any], tuple[Density, Density, Path]]


class Nest(NamedTuple):
    """Every point of a run, by rising level."""

    positions: Floats
    levels: Floats
    births: Floats  # NaN for draws from the prior
    weights: Floats
    log_evidence: float
    error: float
    travel: float
    faults: tuple[str, ...]


@functools.cache
def _programs(recipe: Recipe, steps: int, deleted: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def sampler(arrays: Any) -> Any:
        log_prior, log_likelihood, path = recipe(arrays)
        evaluate = functools.partial(
            init_state_strategy, logprior_fn=log_prior, loglikelihood_fn=log_likelihood
        )
        update = update_with_mcmc_take_last(functools.partial(chain, path, steps, evaluate), 1, deleted)
        return blackjax.nss(log_prior, log_likelihood, steps, deleted, update_strategy=lambda *_: update)

    def advance(arrays: Any, state: Any, seed: Array) -> tuple[Any, Any]:
        step = sampler(arrays).step

        def iterate(state: Any, key: Array) -> tuple[Any, Any]:
            new, info = step(key, state)
            displacements, calls = info.update_info
            travel = (displacements.sum(axis=1) ** 2).mean(axis=0) / (
                2 * state.particles.position.var(axis=0)
            )
            return new, (info.particles, travel, calls.sum())

        return jax.lax.scan(iterate, state, jax.random.split(jax.random.key(seed), _ITERATIONS_PER_CALL))

    return compiled(lambda arrays, positions: sampler(arrays).init(positions)), compiled(advance)


def nest(
    target: Target,
    recipe: Recipe,
    arrays: Any,
    positions: Floats,
    settings: Nested,
    report: Callable[[str], None],
) -> Nest:
    """Run from live points at `positions`. Every count in `settings` must be set."""
    assert settings.num_delete and settings.num_inner_steps
    if len(positions) - settings.num_delete <= positions.shape[1]:
        raise InputError(
            f"n_live is {len(positions)} and num_delete {settings.num_delete}. Raise n_live, so that more "
            f"than {positions.shape[1]} points survive each step."
        )
    start, advance = _programs(recipe, settings.num_inner_steps, settings.num_delete)
    state, travels = start(arrays, positions), [np.ones((0, positions.shape[1]))]
    dead: list[Any] = []
    require_finite(state.particles.loglikelihood)
    faults = ["it stopped at max_iterations; raise that"]
    for _ in range(0, settings.max_iterations, _ITERATIONS_PER_CALL):
        if (
            np.ptp(state.particles.loglikelihood) == 0
            or state.integrator.logZ_live - state.integrator.logZ < _REMAINDER
        ):
            faults = [] if dead else ["the likelihood was flat at every live point, so a peak may lie unseen"]
            break
        state, (particles, travel, calls) = advance(arrays, state, target.seed())
        dead.append(jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:]), particles))
        travels.append(travel)
        target.calls += int(calls.sum())
        report(f"{-state.integrator.logX:.0f} nats compressed")
    points = jax.tree.map(lambda *parts: np.concatenate(parts), *dead, state.particles)
    # A point that could not leave a plateau is a copy, not a draw from above it.
    valid = np.flatnonzero(~(points.loglikelihood <= points.loglikelihood_birth))
    order = valid[np.argsort(points.loglikelihood[valid], kind="stable")]
    levels, births = points.loglikelihood[order], points.loglikelihood_birth[order]
    # Most of the compression comes late, and the slowest parameter sets the pace.
    late = np.concatenate(travels)[len(dead) * _ITERATIONS_PER_CALL // 2 :]
    travel = float(np.median(late, axis=0).min()) if dead else 1.0
    return Nest(points.position[order], levels, births, *_integrate(levels, births), travel, tuple(faults))


def _integrate(levels: Floats, births: Floats) -> tuple[Floats, float, float]:
    """Weights, ln Z and its error, by the trapezoid rule on the expected volumes."""
    born = np.isnan(births).sum() + np.searchsorted(np.sort(births), levels)
    live = born - np.arange(levels.size)
    log_volumes = np.concatenate([[0], np.cumsum(np.log(live / (live + 1))), [-np.inf]])
    log_terms = levels + log_volumes[:-2] + np.log(-np.expm1(log_volumes[2:] - log_volumes[:-2]) / 2)
    log_evidence = float(log_sum(log_terms))
    weights = np.exp(log_terms - log_evidence)
    # Each shrinkage is uncertain by 1 / live, and moves the evidence above its level.
    above = 1 - np.cumsum(weights) - np.exp(levels + log_volumes[1:-1] - log_evidence)
    return weights, log_evidence, float(np.linalg.norm(above / live))


def _plain_recipe(arrays: tuple[Problem, Array]) -> tuple[Density, Density, Path]:
    problem, bounded = arrays

    def log_prior(x: Array) -> Array:
        return jnp.where(bounded, jnp.where((x > 0) & (x < 1), 0, -jnp.inf), -0.5 * x * x).sum()

    return log_prior, problem.log_likelihood, LINES


def sample_plain(target: Target, settings: Nested, report: Callable[[str], None]) -> Run:
    """Slice sampling along straight lines in the parameters themselves, from the prior."""
    problem = target.problem
    live = settings.n_live or 100 * problem.dimension
    steps = settings.num_inner_steps or 12 * problem.dimension
    settings = replace(
        settings,
        num_inner_steps=steps,
        num_delete=settings.num_delete or max(live // 5, 1),
    )
    bounded = problem.bounded()
    cube = replace(problem, transforms=tuple(replace(each, bounded=False) for each in problem.transforms))
    z = target.rng.standard_normal((live, problem.dimension))
    run = nest(target, _plain_recipe, (cube, bounded), np.where(bounded, ndtr(z), z), settings, report)
    faults = run.faults
    # With very few steps the live points collapse, and any move looks long beside their spread.
    if run.travel < _LEAST_TRAVEL or steps < 2 * problem.dimension:
        faults += (
            "its chains were too short, so ln Z may be off by far more than its error; raise num_inner_steps",
        )
    z = np.where(bounded, ndtri(run.positions), run.positions)
    diagnostics = {"n_live": live, "travel": run.travel}
    births = np.nan_to_num(run.births, nan=-np.inf, neginf=-np.inf)
    return Run(
        "plain-nested", z, run.levels, run.weights, run.log_evidence, run.error, diagnostics, faults, births
    )
