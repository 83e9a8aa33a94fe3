"""A population of Markov chains that tunes its own steps."""

from typing import Protocol

import numpy as np

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.samplers.compiling import in_batches
from xr21cm.samplers.mcmc.constrained_hmc import CALLS_PER_STEP, constrained_hmc
from xr21cm.samplers.problem import log_prior
from xr21cm.samplers.proposal.atlas import Atlas, fit_atlas
from xr21cm.samplers.target import Modes, Target
from xr21cm.samplers.weights import effective_size, flattened, moments, systematic_counts

_STEPS = 6  # in a move
_ACCEPTANCE = 0.87
_LONGEST_STEP = 0.5
_THICKNESS = 0.07  # the least spread, over the largest
_MAX_TEMPERATURES = 400
_MAX_WARM_UP = 14


def _spread(target: Target, covariance: Floats) -> Floats:
    """A root of `covariance`, no wider than the prior.

    The rows hold a chain to the sheet. A spread as thin as the sheet would only stop it following a bend.
    """
    problem = target.problem
    if target.walks:
        covariance = np.pad(
            covariance[: problem.inner, : problem.inner], (0, len(covariance) - problem.inner)
        )
    held = problem.inner or (problem.dimension - problem.noise) * target.searchable
    thickness = _THICKNESS * np.sqrt(np.diag(covariance)[:held].max(initial=0))
    variances, directions = np.linalg.eigh(
        covariance + np.diag(thickness**2 * (np.arange(len(covariance)) < held))
    )
    spread = directions * np.sqrt(variances.clip(1e-16, 1))
    return spread * (np.arange(len(spread)) < problem.inner)[:, None] if target.walks else spread


class Chains:
    """Points that move on the posterior, each independently of the others."""

    def __init__(self, target: Target, z: Floats, covariance: Floats) -> None:
        self.target, self.z, self.log_likelihood = target, z, np.zeros(len(z))
        self.rows, self.spread = target.rows(z), _spread(target, covariance)
        self.step, self.acceptance = 0.3, 1.0

    def move(self, power: float = 1.0, steps: int = _STEPS, heat: float = 1.0) -> None:
        """Move every chain, leaving the prior times the likelihood to `power` invariant if `heat` is 1."""
        target, rng = self.target, self.target.rng

        def batch(z: Floats) -> tuple:
            # Now and then a short step, for chains in a tight corner.
            sizes = self.step * rng.uniform(0.6, 1.4, len(z)) / np.where(rng.random(len(z)) < 0.1, 4, 1)
            noise = heat**0.5 * rng.standard_normal((len(z), z.shape[1] + len(self.rows)))
            slack = rng.exponential(size=len(z))
            return constrained_hmc(
                target.problem, self.rows, self.spread, power, z, noise, slack, sizes, steps
            )

        self.z, self.log_likelihood, accepted = in_batches(batch, self.z, target.batch)
        target.calls += len(self.z) * (steps + 1) * CALLS_PER_STEP
        if steps:
            self.acceptance = float(accepted.mean() / steps)
            # Rejections grow about as the square of the step.
            factor = np.sqrt((1 - _ACCEPTANCE) / (1.02 - self.acceptance))
            self.step = min(self.step * float(np.clip(factor, 0.4, 2)), _LONGEST_STEP)

    def tune(self, z: Floats, weights: Floats, inflation: float = 1.0) -> None:
        """Suit the moves to these weighted points of the posterior."""
        covariance = inflation * moments(z, weights)[1] + 0.05 * self.spread @ self.spread.T
        self.spread = _spread(self.target, covariance)
        self.rows = self.target.rows(np.repeat(z, systematic_counts(weights, 64, self.target.rng), axis=0))

    def first_points(self) -> Floats:
        """Points of the posterior to fit a first proposal to."""
        return trail(self, 3)

    def atlas(self, z: Floats, weights: Floats, most_charts: int) -> Atlas:
        """Suit the moves to these weighted points, and give a proposal for them."""
        self.tune(z, weights)
        return fit_atlas(self.target, self.rows, z, weights, most_charts)


class Kernel(Protocol):
    """What importance sampling asks of its Markov chains."""

    target: Target
    z: Floats

    @property
    def acceptance(self) -> float: ...

    def move(self) -> None: ...

    def first_points(self) -> Floats: ...

    def atlas(self, z: Floats, weights: Floats, most_charts: int) -> Atlas: ...


def trail(chains: Kernel, moves: int) -> Floats:
    """The positions after each of several moves, one move after another."""
    positions = []
    for _ in range(moves):
        chains.move()
        positions.append(chains.z)
    return np.concatenate(positions)


def from_modes(target: Target, modes: Modes, count: int) -> Chains:
    """Chains that start at the modes. Laplace's method is rough, so lesser modes get over their share."""
    z = np.repeat(
        modes.z,
        systematic_counts(np.exp((modes.log_mass - modes.log_mass[0]) / 2), count, target.rng),
        axis=0,
    )
    chains = Chains(target, z, modes.covariance)
    # At a mode all the energy is kinetic, and half of it must become potential.
    chains.move(heat=2.0)
    for _ in range(_MAX_WARM_UP):
        before, widths = chains.log_likelihood + log_prior(chains.z), chains.z.std(axis=0)
        if chains.acceptance > 0.3:
            chains.tune(chains.z, np.ones(count), inflation=1.5)
        chains.move()
        fall = before - chains.log_likelihood - log_prior(chains.z)
        settled = fall.mean() < fall.std() / np.sqrt(count) and (chains.z.std(axis=0) <= 1.25 * widths).all()
        if settled and chains.acceptance > 0.5:
            break
    return chains


def from_prior(target: Target, count: int) -> Chains:
    """Chains cooled from the prior, by sequential Monte Carlo. This needs no residuals and no search."""
    rng, dimension = target.rng, target.problem.dimension
    chains = Chains(target, rng.standard_normal((count, dimension)), np.eye(dimension))
    chains.move(1e-300, steps=0)
    if not np.isfinite(chains.log_likelihood).any():
        raise InputError(
            "The likelihood is NaN or zero everywhere that was tried. Check the model and priors."
        )
    power = 0.0
    for _ in range(_MAX_TEMPERATURES):
        finite = np.isfinite(chains.log_likelihood).sum()
        rise, weights = flattened(chains.log_likelihood, 0.6 * finite, most=1 - power)
        power += rise
        chains.tune(chains.z, weights)
        chains.z = np.repeat(chains.z, systematic_counts(weights, count, rng), axis=0)
        for _ in range(2 if effective_size(weights) < 0.9 * count else 1):
            chains.move(power)
        if power >= 1:
            break
    return chains
