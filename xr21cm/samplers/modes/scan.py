"""A scan of the outer parameters' prior, for narrow basins and faint plateaus that chains seldom reach."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtr

from xr21cm.core.quantities import Floats
from xr21cm.samplers.compiling import compiled, in_batches
from xr21cm.samplers.problem import Problem
from xr21cm.samplers.proposal import gaussian_mixture as mixture
from xr21cm.samplers.weights import flattened, remoteness, systematic_counts

_DRAWS, _CLIMBERS, _STRIDES = 16_384, 256, 24
CALLS = _DRAWS + _CLIMBERS * _STRIDES
_APART = 0.2  # in z


@compiled
def _profiled(problem: Problem, weights: Any, jacobian: Any, solver: Any, points: Any) -> tuple[Any, Any]:
    """Each point's step in the inner parameters by linear least squares, and the cost that is left."""
    residuals = jax.vmap(lambda z: jnp.concatenate(problem.residuals(z)))(points) * weights
    steps = -residuals @ solver.T
    return steps, ((residuals + steps @ jacobian.T) ** 2).sum(axis=1) + (steps**2).sum(axis=1)


def _best_apart(points: Floats, costs: Floats, count: int) -> Any:
    """The positions of the `count` lowest costs, passing over points that are close to a better one."""
    left = np.argsort(costs)[: 8 * _CLIMBERS]
    chosen: list[int] = []
    while left.size and len(chosen) < count:
        chosen.append(left[0])
        left = left[np.abs(points[left] - points[left[0]]).max(axis=1) > _APART]
    return np.resize(chosen, count)


def _outline(draws: Floats, costs: Floats, rng: Any) -> mixture.Mixture:
    log_likelihood = np.maximum((draws**2).sum(axis=1) - costs, -1e300) / 2
    weights = flattened(log_likelihood, 300)[1]
    # A point matters to a deviation by its squared distance from the mean.
    weights *= remoteness(ndtr(draws), weights)
    copies = systematic_counts(weights, 1500, rng)
    return mixture.fit_many(draws[copies > 0], copies[copies > 0].astype(float), 6, 12, rng)


def promising(
    problem: Problem, mode: Floats, jacobian: Floats, weights: Floats, count: int, batch: int, rng: Any
) -> tuple[Floats, mixture.Mixture]:
    """`count` good points that lie apart, with the inner parameters refitted from those of `mode`, and an
    outline of the outer parameters' posterior that favours its tails.
    """
    inner, outer = slice(problem.inner), problem.outer
    left, stiffness, right = np.linalg.svd(jacobian[:, inner], full_matrices=False)
    solver = right.T * (stiffness / (1 + stiffness**2)) @ left.T
    profiled = partial(_profiled, problem, *jax.device_put((weights, jacobian[:, inner], solver)))

    def refitted(outers: Floats) -> tuple[Floats, Floats]:
        points = np.tile(mode, (len(outers), 1))
        points[:, outer] = outers
        steps, costs = in_batches(profiled, points, batch)
        points[:, inner] += np.nan_to_num(steps)
        return points, np.nan_to_num(costs, nan=np.inf) + (outers**2).sum(axis=1)

    points, costs = refitted(rng.standard_normal((_DRAWS, mode[outer].size)))
    outline = _outline(points[:, outer], costs, rng)
    kept = _best_apart(points[:, outer], costs, _CLIMBERS)
    points, costs = points[kept], costs[kept]
    # A point in a narrow basin looks poor until it has climbed a little.
    for _ in range(_STRIDES):
        strides = 10 ** rng.uniform(-1.7, -0.2, points[:, outer].shape)
        trials, trial_costs = refitted(points[:, outer] + strides * rng.standard_normal(strides.shape))
        points, costs = (
            np.where((trial_costs < costs)[:, None], trials, points),
            np.minimum(trial_costs, costs),
        )
    return points[_best_apart(points[:, outer], costs, count)], outline
