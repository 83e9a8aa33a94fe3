"""A population of Markov chains that tunes its own steps. It stays on the device between moves."""

from typing import NamedTuple, Protocol

import jax
import numpy as np

from xr21cm.core.quantities import Floats
from xr21cm.samplers.mcmc.constrained_hmc import CALLS_PER_MOVE, constrained_hmc
from xr21cm.samplers.mcmc.metropolis import Tuning
from xr21cm.samplers.problem import Tensor, log_prior
from xr21cm.samplers.proposal.atlas import Atlas, fit_atlas
from xr21cm.samplers.proposal.chart import traverse, unsolved
from xr21cm.samplers.target import Target
from xr21cm.samplers.weights import moments, resampled, towards_tails

# On any device. The scatter between so many gives an error to 6%, and more would only take longer to settle.
CHAINS = 128
_THICKNESS = 0.07  # the least spread, over the largest
_MAX_WARM_UP = 14
_FIRST_SHARE = 0.15  # of later training weights, for the first points


class Pace(NamedTuple):
    """How many rounds a kind of chain needs."""

    stretch: int  # of every stage
    draws: int  # for each chain in a round
    least: int
    most: int  # in the last stage
    settling: float  # the share of a stage's rounds that is left out
    independent: int  # the points that the chains must be worth. The weights must be worth half as many again
    for_tails: int  # the most rounds to spend on the outer parameters' deviations
    lag: float  # chains start low in ln Z, by this times (1 - overlap)^2


class Chains(Protocol):
    """What importance sampling asks of its Markov chains."""

    target: Target
    z: Tensor  # (chain, dimension)
    tuning: Tuning
    pace: Pace

    def move(self) -> None: ...

    def first_points(self) -> Floats: ...

    def atlas(self, z: Floats, weights: Floats, most_charts: int) -> Atlas: ...


def trail(chains: Chains, moves: int) -> Floats:
    """The positions after each of several moves, one move after another."""
    positions = []
    for _ in range(moves):
        chains.move()
        positions.append(chains.z)
    return np.concatenate(jax.device_get(positions))


def _spread(target: Target, covariance: Floats) -> Floats:
    """A root of the `covariance` of the parameters that HMC moves, no wider than the prior.

    The rows hold a chain to the sheet. A spread as thin as the sheet would only stop it following a bend.
    """
    problem = target.problem
    moving = problem.inner if target.gradient_free else problem.dimension
    held = np.arange(moving) < (problem.inner or problem.outer.stop)
    covariance = covariance[:moving, :moving]
    thickness = _THICKNESS**2 * np.diag(covariance)[held].max(initial=0)
    variances, directions = np.linalg.eigh(covariance + np.diag(thickness * held))
    return np.pad(directions * np.sqrt(variances.clip(1e-16, 1)), ((0, problem.dimension - moving), (0, 0)))


class HamiltonianChains:
    """Chains that start at the modes, and move by constrained HMC, each independently of the others."""

    # Chains that have yet to spread along a ridge put ln Z low, and give few independent points.
    pace = Pace(stretch=1, draws=12, least=4, most=400, settling=0.0, independent=1000, for_tails=30, lag=0.0)

    def __init__(self, target: Target, count: int, starts: tuple[int, int]) -> None:
        problem, self.tuning = target.problem, Tuning(np.array(0.3), np.array(1.0))
        # Each compiles while the next is traced, and the last two while the search runs.
        target.prepare_search()
        rows, z = np.zeros((target.followed_rows(), target.row_count)), np.zeros((count, problem.dimension))
        constrained_hmc.prepare(problem, rows, _spread(target, z.T @ z), z, self.tuning, 1.0, 0)
        traverse.prepare(problem, rows, unsolved(problem, len(rows)), False, z)
        modes = target.find_modes(*starts)
        # Laplace's method is rough, and a lesser mode needs points to fit a proposal to.
        z = resampled(modes.z, np.exp((modes.log_mass - modes.log_mass[0]) / 3), count, target.rng)
        self.target, self.first = target, z[:0]
        self.z: Tensor = z
        self.rows, self.spread = target.rows(z), _spread(target, modes.covariance)
        # At a mode all the energy is kinetic, and half of it must become potential.
        z, heights, acceptance = self._moved(heat=2.0)
        for number in range(_MAX_WARM_UP):
            before, widths = heights, z.std(axis=0)
            if acceptance > 0.3:
                self.tune(z, np.ones(count), inflation=1.5, rows=number % 3 == 0)
            z, heights, acceptance = self._moved()
            settled = (before - heights).mean() < (before - heights).std() / np.sqrt(count)
            if settled and (z.std(axis=0) <= 1.25 * widths).all() and acceptance > 0.5:
                break
        self.z = z

    def _moved(self, heat: float = 1.0) -> tuple[Floats, Floats, float]:
        self.move(heat)
        z, log_likelihood, acceptance = jax.device_get((self.z, self.log_likelihood, self.tuning.acceptance))
        return z, log_likelihood + log_prior(z), acceptance

    def move(self, heat: float = 1.0) -> None:
        """Move every chain, leaving the posterior invariant if `heat` is 1."""
        target = self.target
        self.z, self.log_likelihood, self.tuning = constrained_hmc.launch(
            target.problem, self.rows, self.spread, self.z, self.tuning, heat, target.seed()
        )
        target.calls += len(self.z) * CALLS_PER_MOVE

    def tune(self, z: Floats, weights: Floats, inflation: float = 1.0, rows: bool = True) -> None:
        """Suit the moves to these weighted points of the posterior."""
        covariance = inflation * moments(z, weights)[1] + 0.05 * self.spread @ self.spread.T
        self.spread = _spread(self.target, covariance)
        if rows:
            self.rows = self.target.rows(resampled(z, weights, 64, self.target.rng))

    def first_points(self) -> Floats:
        """Points of the posterior to fit a first proposal to."""
        self.first = trail(self, 3)
        return self.first

    def atlas(self, z: Floats, weights: Floats, most_charts: int) -> Atlas:
        """Suit the moves to these weighted points, and give a proposal for them."""
        self.tune(z, weights)
        weights = towards_tails(z[:, self.target.problem.outer], weights)
        if z is not self.first and self.target.modes and len(self.target.modes.z) > 1:
            # They keep the lesser modes in the proposal, once the chains have left those.
            extra = _FIRST_SHARE * weights.sum() / len(self.first)
            z, weights = (
                np.vstack([z, self.first]),
                np.pad(weights, (0, len(self.first)), constant_values=extra),
            )
        return fit_atlas(self.target, self.rows, z, weights, most_charts)
