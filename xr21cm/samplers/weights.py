"""Weighted points: their moments, effective size and resampling.

What takes a `Tensor` runs on NumPy arrays on the host, and on JAX arrays in compiled code.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from xr21cm.core.quantities import Floats
from xr21cm.samplers.problem import Tensor

T = TypeVar("T")


def repeat(count: int, step: Callable[[T], T], state: T) -> T:
    """Apply `step` `count` times, as one loop if the state is being compiled."""
    if isinstance(jax.tree.leaves(state)[0], jax.Array):
        return jax.lax.fori_loop(0, count, lambda _, state: step(state), state)
    for _ in range(count):
        state = step(state)
    return state


def log_sum(values: Tensor, axis: int = -1) -> Any:
    """ln sum exp, which SciPy takes several times longer over."""
    xp = values.__array_namespace__()
    top = xp.maximum(values.max(axis, keepdims=True), -1e300)
    return xp.log(xp.maximum(xp.exp(values - top).sum(axis), 1e-300)) + top.squeeze(axis)


def systematic_counts(shares: Floats, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Systematic resampling: how many of `count` draws fall to each share."""
    edges = np.cumsum(shares)
    return np.diff(np.floor(edges / edges[-1] * count + rng.random()).astype(int), prepend=0)


def resampled(points: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """`count` equal-weight points, in the order of the originals."""
    return np.repeat(points, systematic_counts(weights, count, rng), axis=0)


def thinned(points: Floats, weights: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """At most `count` distinct points, and their weights, which sum to `count`."""
    copies = systematic_counts(weights, count, rng)
    return points[copies > 0], copies[copies > 0].astype(float)


def effective_size(weights: Tensor) -> Any:
    """Kish's (sum w)^2 / sum w^2."""
    return weights.sum() ** 2 / ((weights**2).sum() + 1e-300)


def tempered(log_weights: Tensor, size: Tensor | float, most: Tensor | float = 1.0) -> tuple[Any, Any]:
    """The highest power up to `most` at which the weights keep an effective `size`, and those weights."""
    xp, shifted = log_weights.__array_namespace__(), log_weights - log_weights.max()

    def bisect(bounds: Tensor) -> Tensor:
        enough = effective_size(xp.exp(most * xp.exp(bounds.mean()) * shifted)) >= size
        return xp.where(enough == np.array([True, False]), bounds.mean(), bounds)

    bounds = repeat(10, bisect, xp.asarray([-70.0, 0.0]))  # of ln(power / most)
    power = most * xp.where(bounds[1] == 0, 1.0, xp.exp(bounds[0]))
    return power, xp.exp(power * shifted)


def moments(points: Tensor, weights: Tensor) -> tuple[Any, Any]:
    """The mean and covariance of (point, dimension) `points`."""
    mean = weights @ points / weights.sum()
    centred = (points - mean) * (weights / weights.sum())[:, None] ** 0.5
    return mean, centred.T @ centred


def remoteness(points: Floats, weights: Floats) -> Floats:
    """Each point's largest squared distance from the mean in any one coordinate, in deviations."""
    squares = (points - np.average(points, 0, weights)) ** 2
    return (squares / (np.average(squares, 0, weights) + 1e-300)).max(axis=1, initial=0)


def towards_tails(z: Floats, weights: Floats) -> Floats:
    """Weights for a proposal that serves deviations too, to which a point matters by its squared distance."""
    return weights * (1 + remoteness(ndtr(z), weights) / 4)
