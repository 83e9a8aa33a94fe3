"""Metropolis within Gibbs, for a costly model: a step runs it once, and one of HMC forty times.

The outer parameters take Metropolis steps with the inner ones fixed in a chart's coordinates, so that those
follow the sheet. The inner ones then take a move of HMC, with the model's output held.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.core.quantities import Floats
from xr21cm.samplers.compiling import Count, compiled
from xr21cm.samplers.mcmc.chains import CHAINS, HamiltonianChains, Pace, trail
from xr21cm.samplers.mcmc.metropolis import STEPS, Guide, Points, Tuning, metropolis, temper
from xr21cm.samplers.problem import Problem, Tensor, log_prior
from xr21cm.samplers.proposal import gaussian_mixture, straightening
from xr21cm.samplers.proposal.atlas import Atlas, fit_atlas
from xr21cm.samplers.proposal.chart import (
    Chart,
    Coordinates,
    make_projection,
    reached,
    straightened,
    traverse,
    unsolved,
    visit,
)
from xr21cm.samplers.proposal.cover import cover, traversed
from xr21cm.samplers.target import Target, require_finite
from xr21cm.samplers.weights import resampled, thinned

_COOLED = 512  # points for each parameter
_TRAINING = 8192  # points
_COMPONENTS = 16
_SCOUTS = 128
_SCOUT_SHARE = 0.2  # of the weight that the mixture is fitted to


def _points(problem: Problem, at: Coordinates, log_likelihood: Tensor) -> Points:
    """Points whose likelihood is that of the outer parameters, given the inner ones on the chart."""
    prior = log_prior(jnp.where(problem.bounded() & problem.costly, 0, at.w)[:, problem.inner :])
    total = jnp.fmax(log_likelihood + log_prior(at.z) - at.log_stretch - prior, -jnp.inf)
    return Points(at.w[:, problem.inner :], prior, total, at.z)


class _Start(NamedTuple):
    """Points on a chart, as `traverse` gives them."""

    problem: Problem
    rows: Tensor
    chart: Chart
    at: Coordinates
    log_likelihood: Tensor

    def moved(self, batch: int, outer: Array) -> Points:
        """The first points, with new `outer` parameters."""
        one = partial(visit, self.problem, make_projection(self.problem, self.rows), self.chart, to_z=True)
        w = jnp.hstack([self.at.w[: len(outer), : self.problem.inner], outer])
        return _points(self.problem, *jax.lax.map(one, w, batch_size=batch))


@compiled
def _temper(start: _Start, components: Count, batch: Count, seed: int) -> tuple[Points, Tuning, Array]:
    points = _points(start.problem, *start[3:])
    return temper(partial(start.moved, batch), components, points, jax.random.key(seed))


@compiled
def _move(start: _Start, guide: Guide, tuning: Tuning, seed: int) -> tuple[Array, Tuning]:
    points = _points(start.problem, *start[3:])
    path, tuning = metropolis(partial(start.moved, CHAINS), guide, points, tuning, jax.random.key(seed))
    return jnp.where(reached(start.chart, start.at)[:, None], path.z[-1], start.at.z), tuning


class GibbsChains:
    """Chains that start from tempering. Between calls of `atlas`, each moves independently."""

    # A new proposal empties the thin arms that it was fitted to, and they take tens of rounds to refill.
    # With 800 independent points, each chain forgets its place six times.
    pace = Pace(stretch=4, draws=8, least=16, most=1000, settling=0.25, independent=800, for_tails=0, lag=1.2)

    def __init__(self, target: Target, count: int, starts: tuple[int, int], charts: int) -> None:
        problem, rng, inner = target.problem, target.rng, target.problem.inner
        self.target = target
        self.hmc = HamiltonianChains(target, count, starts) if inner else None
        self.rows, self.charts, w = np.zeros((0, target.row_count)), [unsolved(problem, 0)], np.zeros((1, 0))
        if self.hmc:
            patches = cover(target, self.hmc.rows, np.asarray(self.hmc.z), np.ones(count), charts)
            patches.sort(key=lambda patch: -patch.reached.sum())
            self.rows, self.charts = self.hmc.rows, [patch.chart for patch in patches]
            w = np.asarray(patches[0].at.w)[patches[0].reached, :inner]
        elif target.searchable:
            target.find_modes(2, 2)
        typical = w[np.argmin(((w - w.mean(axis=0)) ** 2).sum(axis=1))]
        outer = problem.dimension - inner
        prior = rng.standard_normal((_COOLED * min(outer, 8) * count // CHAINS, problem.dimension))
        prior = np.asarray(straightened(self.charts[0], prior).w[:, inner:])
        start = self._to_z(np.broadcast_to(typical, (len(prior), inner)), prior)
        require_finite(start[1])
        sizes = Count(_COMPONENTS), Count(target.batch)
        cooled, self.tuning, temperatures = _temper(
            _Start(problem, self.rows, self.charts[0], *start), *sizes, target.seed()
        )
        target.calls += int(temperatures) * STEPS * len(prior) // 2
        spread = w[rng.integers(len(w), size=len(prior))]
        at = self._to_z(spread, np.asarray(cooled.outer))[0] if inner else cooled
        self.cooled = rng.permutation(np.asarray(at.z))
        self.scouts = _scouts(target, self.cooled)
        self.z: Tensor = self.cooled[:count]
        self._tune(self.cooled, np.ones(len(prior)))

    def _to_z(self, inner: Floats, outer: Floats) -> tuple[Coordinates, Floats]:
        return traversed(self.target, self.rows, self.charts[0], np.hstack([inner, outer]), True)

    def _tune(self, z: Floats, weights: Floats) -> None:
        rng, extra = self.target.rng, _SCOUT_SHARE * weights.sum() / max(len(self.scouts), 1)
        weights = np.pad(weights, (0, len(self.scouts)), constant_values=extra)
        z, weights = thinned(np.vstack([z, self.scouts]), weights, _TRAINING, rng)
        problem = self.target.problem
        outer = straightening.fit(problem, z[:, problem.inner :], weights) if problem.costly else None
        self.charts = [chart._replace(outer=outer) for chart in self.charts]
        x = np.asarray(straightened(self.charts[0], z).w[:, problem.inner :])
        self.mixture = gaussian_mixture.fit(x, weights, resampled(x, weights, _COMPONENTS, rng), 24)
        self.guide = jax.device_put(Guide(self.mixture, resampled(x, weights, _TRAINING, rng), 1.0))

    def move(self) -> None:
        """Move every chain, leaving the posterior invariant."""
        target = self.target
        if self.hmc:
            self.hmc.z = self.z
            self.hmc.move()
            self.z = self.hmc.z
        setting = target.problem, self.rows, self.charts[target.rng.integers(len(self.charts))]
        start = _Start(*setting, *traverse.launch(*setting, False, self.z))
        self.z, self.tuning = _move.launch(start, self.guide, self.tuning, target.seed())
        target.calls += len(self.z) * (STEPS + 1) * (int(setting[2].steps) + 1)

    def first_points(self) -> Floats:
        """Points of the posterior to fit a first proposal to."""
        return trail(self, 8)[2 * len(self.z) :] if self.hmc else self.cooled

    def atlas(self, z: Floats, weights: Floats, most_charts: int) -> Atlas:
        """Suit the moves to these weighted points, and give a proposal for them."""
        if z is not self.cooled:
            self._tune(z, weights)
        if self.hmc:
            self.hmc.tune(z, weights)
            self.rows = self.hmc.rows
        atlas = fit_atlas(self.target, self.rows, z, weights, most_charts, self.mixture, self.charts[0].outer)
        self.charts = atlas.charts
        return atlas


def _scouts(target: Target, z: Floats) -> Floats:
    """Rough points of the posterior, from least squares with a pull to a draw of the prior.

    They reach the ends of thin arms and the lesser modes, which tempering can lose by chance.
    """
    rng, inner = target.rng, target.problem.inner
    if not target.searchable:
        return z[:0]
    starts = z[rng.integers(len(z), size=_SCOUTS)]
    anchors = np.hstack([starts[:, :inner], rng.standard_normal(starts[:, inner:].shape)])
    modes = z[:0] if target.modes is None else target.modes.z[: _SCOUTS // 8]
    starts[: len(modes)] = modes
    ends = target.least_squares(starts, 1.0, 0.1, 40, anchors=anchors)
    return np.asarray(ends.z[ends.log_likelihood > np.nanmedian(ends.log_likelihood) - z.shape[1]])
