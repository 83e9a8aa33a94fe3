"""A scan of the outer parameters' prior, for narrow basins and faint plateaus that chains seldom reach.

The inner parameters are eliminated by linear least squares about the best mode (variable projection; Golub
and Pereyra 1973), so a point costs one likelihood call and a descent moves only the outer parameters.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve
from scipy.special import ndtr

from xr21cm.core.quantities import Floats
from xr21cm.samplers.compiling import Count, compiled, either
from xr21cm.samplers.modes.levenberg_marquardt import LeastSquares
from xr21cm.samplers.problem import Problem, Tensor
from xr21cm.samplers.proposal import gaussian_mixture
from xr21cm.samplers.proposal.gaussian_mixture import Mixture
from xr21cm.samplers.weights import remoteness, resampled, tempered, thinned

_DRAWS, _BEST, _STEPS = 16_384, 32, 20
_APART = 0.2  # in z


class _Profile(NamedTuple):
    mode: Tensor  # (dimension,)
    weights: Tensor  # (row,)
    jacobian: Tensor  # (row, inner), weighted
    solver: Tensor  # (inner, row): its ridge inverse


def _residuals(problem: Problem, profile: _Profile, outer: Array) -> Array:
    """The inner parameters' step, the `outer` ones and the rows left. Their squares sum to -2 ln p."""
    z = jnp.asarray(profile.mode).at[problem.outer].set(outer)
    rows = jnp.concatenate(problem.residuals(z)) * profile.weights
    step = -profile.solver @ rows
    return jnp.concatenate([step, outer, rows + profile.jacobian @ step])


@compiled
def _scan(
    problem: Problem, profile: _Profile, draws: Tensor, starts: Tensor, batch: Count
) -> tuple[Array, ...]:
    """The cost of each of the `draws`, and the costs and ends of descents from the best and from `starts`."""

    def cost(rows: Array) -> Array:
        return jnp.nan_to_num((rows * rows).sum(), nan=jnp.inf, posinf=jnp.inf)

    def descend(start: Array) -> tuple[Array, Array]:
        def step(carried: tuple[tuple[Array, ...], Array, Array], _: None) -> tuple[tuple, None]:
            best, trial, damping = carried
            jacobian, rows = jax.jacfwd(lambda x: (_residuals(problem, profile, x),) * 2, has_aux=True)(trial)
            better = cost(rows) < best[0]
            best = either(better, (cost(rows), rows[:free], jacobian.T @ jacobian, rows @ jacobian), best)
            damping *= jnp.where(better, 0.3, 5)
            lower = jnp.linalg.cholesky(best[2] + (damping + 1e-13 * jnp.diag(best[2])) * identity)
            move = cho_solve((lower, True), best[3])
            move /= jnp.maximum(jnp.abs(move).max(), 1)
            return (best, best[1][problem.inner :] - move, damping), None

        free, identity = problem.outer.stop, jnp.eye(start.size)
        blank = jnp.array(jnp.inf), jnp.zeros(free), identity, 0 * start
        return jax.lax.scan(step, (blank, start, jnp.array(100.0)), length=_STEPS)[0][0][:2]

    costs = jax.lax.map(lambda outer: cost(_residuals(problem, profile, outer)), draws, batch_size=batch)
    # Points that have a better neighbour come last, so that one basin does not take every start.
    best = jnp.asarray(draws)[jax.lax.top_k(-costs.astype(jnp.float32), 1024)[1]]
    near = sum((column - column[:, None]) ** 2 for column in best.T) < _APART**2 * best.shape[1]
    chosen = jnp.argsort(jnp.tril(near, -1).any(axis=1))[:_BEST]
    return costs, *jax.lax.map(descend, jnp.vstack([best[chosen], starts]), batch_size=max(batch // 4, 1))


def _starts(outer: int) -> int:
    """Basins multiply with each parameter."""
    return 8 * 2 ** int(np.clip(outer, 3, 5)) - _BEST


def prepare_scan(problem: Problem, rows: int, batch: int) -> None:
    """Start compiling."""
    outer, jacobian = problem.outer.stop - problem.inner, np.zeros((rows, problem.inner))
    profile = _Profile(np.zeros(problem.dimension), np.zeros(rows), jacobian, jacobian.T)
    _scan.prepare(
        problem, profile, np.zeros((_DRAWS, outer)), np.zeros((_starts(outer), outer)), Count(batch)
    )


def scan(
    problem: Problem, modes: Floats, best: LeastSquares, batch: int, rng: np.random.Generator
) -> tuple[Floats, Mixture, int]:
    """Distinct peaks, best first, a mixture for the outer parameters' tails, and the calls made.

    `best` is the linearisation at `modes[0]`.
    """
    inner, outer, mode = problem.inner, problem.outer, modes[0]
    jacobian = np.asarray(best.jacobian[0, :, :inner])
    left, stiffness, right = np.linalg.svd(jacobian, full_matrices=False)
    profile = _Profile(mode, best.weights[0], jacobian, right.T * (stiffness / (1 + stiffness**2)) @ left.T)
    draws = rng.standard_normal((_DRAWS, mode[outer].size))
    # Basins differ in few parameters. So a start is a known mode, partly redrawn.
    count = _starts(draws.shape[1])
    redrawn = rng.random(draws[:count].shape) < rng.uniform(0.2, 1, (count, 1))
    starts = np.where(redrawn, draws[:count], rng.choice(modes[:8, outer], count))
    costs, end_costs, ends = _scan(problem, profile, draws, starts, Count(batch))
    ends = ends[np.argsort(end_costs)]
    near = np.abs(ends[:, None, outer] - ends[:, outer]).max(axis=2) < _APART
    ends = ends[~np.tril(near, -1).any(axis=1)]
    peaks = np.tile(mode, (len(ends), 1))
    peaks[:, :inner] += ends[:, :inner]
    peaks[:, outer] = ends[:, outer]
    masses = tempered(np.maximum((draws**2).sum(axis=1) - costs, -1e300) / 2, 300)[1]
    # A point matters to a deviation by its squared distance from the mean.
    points, masses = thinned(draws, masses * remoteness(ndtr(draws), masses), 1500, rng)
    tails = gaussian_mixture.fit(points, masses, resampled(points, masses, 6, rng), 12)
    return peaks, tails, _DRAWS + (count + _BEST) * _STEPS
