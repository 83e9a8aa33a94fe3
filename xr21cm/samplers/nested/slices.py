"""Chains of slice moves (Neal 2003) above a likelihood level, with one likelihood call in each pass.

BlackJAX has a loop for each end of each bracket and another for its shrinking, and a batch waits for its
slowest chain in every one. The same moves in a single loop wait only once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.ns.nss import sample_direction_from_covariance_factor
from jax import Array

from xr21cm.samplers.compiling import either

_CALLS_PER_CHECK = 8  # a GPU reports to its host at each check


class Path(NamedTuple):
    """The curves along which a chain moves."""

    direction: Callable[[Array, Array, Array], Array]  # of a key, a position and the live covariance's root
    point: Callable[[Array, Array, Array], Array]  # of a position, a direction and a distance
    expansions: int
    shrinkages: int


LINES = Path(sample_direction_from_covariance_factor, lambda x, along, t: x + t * along, 9, 100)
# The unit bracket is a whole ellipse, which keeps a standard normal prior.
ELLIPSES = Path(
    lambda key, x, _: jax.random.normal(key, x.shape),
    lambda x, along, t: x * jnp.cos(2 * np.pi * t) + along * jnp.sin(2 * np.pi * t),
    0,
    8,
)


class _Slice(NamedTuple):
    floor: Array  # of the log prior
    left: Array
    right: Array
    to_left: Array  # the expansions still allowed
    to_right: Array
    misses: Array


def chain(
    path: Path,
    steps: int,
    evaluate: Callable[[Array], Any],
    key: Array,
    start: Any,
    loglikelihood_0: Array,
    covariance_factor: Array,
) -> tuple[Any, tuple[Array, Array]]:
    """BlackJAX's particle after `steps` moves from `start`, its displacement, and the calls made."""
    direction_key, bracket_key, shrink_key = jax.random.split(key, 3)
    directions = jax.vmap(path.direction, (0, None, None))(
        jax.random.split(direction_key, steps), start.position, covariance_factor
    )
    brackets = jax.random.uniform(bracket_key, (steps, 3))

    def opened(particle: Any, step: Array) -> _Slice:
        height, offset, share = brackets[step]
        to_left = jnp.floor((path.expansions + 1) * share)
        floor = particle.logdensity + jnp.log(height)
        return _Slice(floor, -offset, 1 - offset, to_left, path.expansions - to_left, jnp.zeros(()))

    def call(carried: tuple[Any, _Slice, Array], uniform: Array) -> tuple[Any, Array]:
        particle, (floor, left, right, to_left, to_right, misses), step = carried
        leftward, rightward = to_left > 0, (to_left == 0) & (to_right > 0)
        shrinking, running = ~(leftward | rightward), step < steps
        t = jnp.where(leftward, left, jnp.where(rightward, right, left + uniform * (right - left)))
        trial = evaluate(path.point(particle.position, directions[step], t))
        inside = (trial.logdensity >= floor) & (trial.loglikelihood > loglikelihood_0)
        narrowed = _Slice(
            floor,
            jnp.where(shrinking & (t < 0), t, left - (leftward & inside)),
            jnp.where(shrinking & (t >= 0), t, right + (rightward & inside)),
            jnp.where(leftward, (to_left - 1) * inside, to_left),
            jnp.where(rightward, (to_right - 1) * inside, to_right),
            misses + shrinking,
        )
        particle = either(running & shrinking & inside, trial, particle)
        ended = running & shrinking & (inside | (narrowed.misses >= path.shrinkages))
        return (particle, either(ended, opened(particle, step + 1), narrowed), step + ended), running

    def several(carried: tuple[Any, Array]) -> tuple[Any, Array]:
        uniforms = jax.random.uniform(jax.random.fold_in(shrink_key, carried[1]), (_CALLS_PER_CHECK,))
        state, running = jax.lax.scan(call, carried[0], uniforms)
        return state, carried[1] + running.sum()

    zero = jnp.zeros((), int)
    first = (start, opened(start, zero), zero), zero
    (end, *_), calls = jax.lax.while_loop(lambda carried: carried[0][2] < steps, several, first)
    return end, (end.position - start.position, calls)
