"""Metropolis moves that need no gradient, for parameters that run a costly model, and tempering with them.

A mixture q of many small Gaussians follows the bends of the posterior. Steps take three forms in turn:

- x' = m + sqrt(1 - s^2) (x - m) + s R e, within a component (m, R) picked by its share of q(x). This is
  Crank-Nicolson (Cotter et al. 2013), and leaves q invariant, so it is accepted by the change in p / q.
- A fresh draw from q, which is the same with s = 1.
- x' = x + g (a - b) for two reference points (ter Braak 2006). It owes nothing to q, and so can leave it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from xr21cm.samplers.compiling import either
from xr21cm.samplers.problem import Tensor
from xr21cm.samplers.proposal import gaussian_mixture
from xr21cm.samplers.proposal.gaussian_mixture import Mixture
from xr21cm.samplers.weights import log_sum, tempered

STEPS = 8  # in a move
_ACCEPTANCE = 0.3
_MAX_TEMPERATURES = 400
_KEPT_SHARE = 0.4  # of the points, from one temperature to the next


class Points(NamedTuple):
    outer: Tensor  # (point, parameter)
    log_prior: Tensor
    log_likelihood: Tensor
    z: Tensor  # (point, dimension): the whole position that each stands for


class Tuning(NamedTuple):
    size: Tensor  # the typical s
    acceptance: Tensor  # of the last Crank-Nicolson step


class Guide(NamedTuple):
    mixture: Mixture
    reference: Tensor  # (point, parameter)
    power: Tensor | float  # of the likelihood


def metropolis(
    evaluate: Callable[[Array], Points], guide: Guide, start: Points, tuning: Tuning, key: Array
) -> tuple[Points, Tuning]:
    """The points after each of `STEPS` steps, which leave the tempered posterior invariant."""
    mixture, reference, power = guide
    count, dimension = start.outer.shape

    def step(carried: tuple, given: tuple[Array, Array]) -> tuple[tuple, Points]:
        (points, logs, tuning), (number, noise) = carried, given
        x, uniform = points.outer, 0.5 + 0.5 * jax.lax.erf(noise[:, dimension:].T * 0.5**0.5)
        local, blind = number % 2 == 0, number % 4 == 3
        odds = jnp.where(local, logs, mixture.log_shares)
        edges = jnp.exp(odds - odds.max(axis=1, keepdims=True)) @ jnp.tri(odds.shape[1]).T
        own = (edges < edges[:, -1:] * uniform[0, :, None]).sum(axis=1)
        size = jnp.where(local, jnp.minimum(tuning.size * jnp.exp(1.4 * uniform[1] - 0.7), 1), 1)[:, None]
        kick = (mixture.roots[own] * noise[:, None, :dimension]).sum(axis=2)
        guided = mixture.means[own] + jnp.sqrt(1 - size**2) * (x - mixture.means[own]) + size * kick
        ends = reference[(uniform[:2] * len(reference)).astype(int)]
        # Half of these move every parameter, and half the one with the largest noise.
        own_noise = noise[:, :dimension]
        moved = (own_noise == own_noise.max(axis=1, keepdims=True)) | (uniform[2, :, None] < 0.5)
        leap = moved * (ends[0] - ends[1]) * jnp.exp(2.8 * uniform[3, :, None] - 2.5)
        new = evaluate(jnp.where(blind, x + leap, guided))
        new_logs = mixture.log_components(new.outer)
        gain = power * (new.log_likelihood - points.log_likelihood) + new.log_prior - points.log_prior
        taken = gain + jnp.where(blind, 0, log_sum(logs) - log_sum(new_logs)) > jnp.log(uniform[4])
        points, logs = jax.vmap(either)(taken, (new, new_logs), (points, logs))
        rate = taken.mean(dtype=float)
        tuning = either(
            local, Tuning(jnp.minimum(tuning.size * jnp.exp(rate - _ACCEPTANCE), 1), rate), tuning
        )
        return (points, logs, tuning), points

    noise = jax.random.normal(key, (STEPS, count, dimension + 5))
    first = start, mixture.log_components(start.outer), tuning
    (*_, tuning), path = jax.lax.scan(step, first, (jnp.arange(STEPS), noise))
    return path, tuning


def temper(
    evaluate: Callable[[Array], Points], components: int, start: Points, key: Array
) -> tuple[Points, Tuning, Array]:
    """From draws of the prior to as many of the posterior, by sequential Monte Carlo (Del Moral et al. 2006).

    At each temperature half as many are resampled and moved, and kept both halfway and at the end. Also
    returns the number of temperatures.
    """
    count = len(start.outer) // 2

    def cool(carried: tuple[Points, Tuning, Array, Array]) -> tuple[Points, Tuning, Array, Array]:
        points, tuning, power, number = carried
        size = _KEPT_SHARE * jnp.isfinite(points.log_likelihood).sum()
        rise, weights = tempered(points.log_likelihood, size, 1 - power)
        edges = jnp.cumsum(weights) / weights.sum()
        chosen = jnp.searchsorted(edges, (jnp.arange(count) + 0.5) / count)
        survivors = jax.tree.map(lambda part: part[chosen], points)
        seeds = survivors.outer[:: count // components][:components]
        guide = Guide(gaussian_mixture.fit(points.outer, weights, seeds, 12), survivors.outer, power + rise)
        path, tuning = metropolis(evaluate, guide, survivors, tuning, jax.random.fold_in(key, number))
        points = jax.tree.map(lambda part: jnp.concatenate([part[STEPS // 2 - 1], part[-1]]), path)
        return points, tuning, power + rise, number + 1

    first = start, Tuning(jnp.array(0.7, float), jnp.ones(())), jnp.zeros(()), jnp.zeros((), int)
    points, tuning, _, number = jax.lax.while_loop(
        lambda carried: (carried[2] < 1 - 1e-12) & (carried[3] < _MAX_TEMPERATURES), cool, first
    )
    return points, tuning, number
