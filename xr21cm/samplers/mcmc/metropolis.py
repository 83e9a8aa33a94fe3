"""Moves that need no gradient, for parameters that run a costly model and have a standard normal prior.

A mixture of many small Gaussians follows the bends of the posterior, and guides the steps.
"""

from collections.abc import Callable

import numpy as np

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.samplers.problem import log_prior
from xr21cm.samplers.proposal import gaussian_mixture as mixtures
from xr21cm.samplers.proposal.gaussian_mixture import Mixture
from xr21cm.samplers.weights import flattened, log_sum, systematic_counts

# The log-likelihood of each of many points.
LogLikelihood = Callable[[Floats], Floats]

_ACCEPTANCE = 0.3
_TRAINING_POINTS = 12_000
_MAX_TEMPERATURES = 400
_KEPT_SHARE = 0.4  # of the points, from one temperature to the next
_COOLING_STEPS = 8


class Metropolis:
    """Metropolis steps of three kinds. Between calls of `tune`, each point moves independently."""

    mixture: Mixture

    def __init__(self, rng: np.random.Generator, components: int) -> None:
        self.rng, self.components = rng, components
        self.step, self.acceptance, self.reference = 0.7, 1.0, np.zeros(0)

    def tune(self, points: Floats, weights: Floats, rounds: int = 30) -> None:
        """Suit the steps to these weighted points."""
        copies = systematic_counts(weights, _TRAINING_POINTS, self.rng)
        self.reference = np.repeat(points, copies, axis=0)
        self.mixture = mixtures.fit_many(
            points[copies > 0], copies[copies > 0].astype(float), self.components, rounds, self.rng
        )

    def _local(self, points: Floats, logs: Floats) -> Floats:
        """A Crank-Nicolson step within a nearby component, which leaves the whole mixture invariant."""
        rng, mixture = self.rng, self.mixture
        edges = np.cumsum(np.exp(logs - logs.max(axis=1, keepdims=True)), axis=1)
        own = (edges < edges[:, -1:] * rng.random((len(points), 1))).sum(axis=1)
        size = np.minimum(self.step * np.exp(rng.uniform(-0.7, 0.7, (len(points), 1))), 1)
        noise = np.einsum("nij,nj->ni", mixture.roots[own], rng.standard_normal(points.shape))
        return mixture.means[own] + np.sqrt(1 - size**2) * (points - mixture.means[own]) + size * noise

    def _blind(self, points: Floats) -> Floats:
        """A symmetric step that owes nothing to the mixture, and so can leave it: differential evolution."""
        rng, (count, dimension) = self.rng, points.shape
        ends = self.reference[rng.integers(len(self.reference), size=(2, count))]
        one = np.arange(dimension) == rng.integers(dimension, size=(count, 1))
        moved = one | (rng.random((count, 1)) < 0.5)
        return points + moved * (ends[0] - ends[1]) * np.exp(rng.uniform(-2.5, 0.3, (count, 1)))

    def hop(
        self, height: LogLikelihood, points: Floats, heights: Floats, steps: int, power: float = 1.0
    ) -> tuple[Floats, Floats]:
        """Move the points, leaving the prior times the likelihood to `power` invariant."""
        rng, logs = self.rng, self.mixture.log_components(points)
        for number in range(steps):
            kind = ("local", "draw", "local", "blind")[number % 4]
            if kind == "draw":
                trials = rng.permutation(self.mixture.draw(rng, len(points)))
            else:
                trials = self._local(points, logs) if kind == "local" else self._blind(points)
            new, new_logs = height(trials), self.mixture.log_components(trials)
            with np.errstate(invalid="ignore"):
                gain = power * (new - heights) + log_prior(trials) - log_prior(points)
            if kind != "blind":
                gain += log_sum(logs) - log_sum(new_logs)
            taken = gain > -rng.exponential(size=len(points))
            points, heights = np.where(taken[:, None], trials, points), np.where(taken, new, heights)
            logs = np.where(taken[:, None], new_logs, logs)
            if kind == "local":
                self.acceptance = float(taken.mean())
                self.step = min(self.step * np.exp(self.acceptance - _ACCEPTANCE), 1.0)
        return points, heights

    def cool(self, height: LogLikelihood, count: int, dimension: int) -> Floats:
        """About twice `count` points of the posterior, by sequential Monte Carlo from the prior."""
        points = self.rng.standard_normal((2 * count, dimension))
        heights, power = height(points), 0.0
        if not np.isfinite(heights).any():
            raise InputError(
                "The likelihood is NaN or zero everywhere that was tried. Check the model and priors."
            )
        for _ in range(_MAX_TEMPERATURES):
            rise, weights = flattened(heights, _KEPT_SHARE * np.isfinite(heights).sum(), most=1 - power)
            power += rise
            self.tune(points, weights, rounds=12)
            chosen = np.repeat(np.arange(len(points)), systematic_counts(weights, count, self.rng))
            halfway = self.hop(height, points[chosen], heights[chosen], _COOLING_STEPS // 2, power)
            end = self.hop(height, *halfway, _COOLING_STEPS // 2, power)
            points, heights = (np.concatenate(pair) for pair in zip(halfway, end, strict=True))
            if power >= 1:
                break
        return points
