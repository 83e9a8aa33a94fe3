"""A proposal that follows the posterior: charts that cover it, each with a density of its own.

Its density is q(z) = sum over charts of share x density(w(z)) |dw / dz|.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.core.quantities import Floats
from xr21cm.samplers.compiling import compiled
from xr21cm.samplers.problem import Tensor, log_prior
from xr21cm.samplers.proposal import conditional, gaussian_mixture
from xr21cm.samplers.proposal.chart import Chart, Coordinates, traverse
from xr21cm.samplers.proposal.conditional import Conditional
from xr21cm.samplers.proposal.cover import Patch, cover, traversed
from xr21cm.samplers.proposal.gaussian_mixture import Mixture, from_moments
from xr21cm.samplers.proposal.straightening import Straightening
from xr21cm.samplers.target import MATTERS, STARTS, Target
from xr21cm.samplers.weights import effective_size, log_sum, moments, resampled, systematic_counts, thinned

_COMPONENTS = 12  # for the outer parameters on a chart
_LOCAL_REACH = 0.3  # in z, within which a Gaussian is taken to follow the posterior
_TRAINING_POINTS = 3072


class Weighed(NamedTuple):
    z: Tensor  # (..., dimension)
    log_likelihood: Tensor
    log_ratio: Tensor  # prior times likelihood over the proposal's density


def _log_density(density: Conditional, at: Coordinates) -> Tensor:
    xp = at.w.__array_namespace__()
    return xp.fmax(density.log_density(at.w) + at.log_stretch, -np.inf)


@compiled
def _jump(
    density: Conditional, visited: tuple[Coordinates, Tensor], total: Tensor, offers: Floats, bars: Floats
) -> tuple[Array, Weighed, Array]:
    """Add one chart to the `total` log density, weigh by that, and swap points under `bars` for `offers`."""
    at, log_likelihood = visited
    total = jnp.logaddexp(total, _log_density(density, at))
    ratio = jnp.fmax(log_likelihood + log_prior(at.z) - total, -jnp.inf)
    return total, Weighed(at.z, log_likelihood, ratio), jnp.where((ratio < bars)[:, None], offers, at.z)


@dataclass(frozen=True)
class Atlas:
    """A normalised density that can be drawn from. A chart's share is in those of its inner components."""

    target: Target
    rows: Floats
    charts: list[Chart]
    densities: list[Conditional]

    @cached_property
    def padded(self) -> list[Conditional]:
        """The densities on the device, all of one shape."""
        inner, outer = np.max([[len(part.means) for part in each[:2]] for each in self.densities], axis=0)
        return jax.device_put(
            [each.padded(8 * -(-inner // 8), 64 * -(-outer // 64)) for each in self.densities]
        )

    def jump(self, z: Tensor, offers: Floats, bars: Floats) -> tuple[Weighed, Tensor]:
        """On the device: `z` weighed, and `z` with `offers` where its log ratio is under `bars`."""
        total: Tensor = np.full(len(z), -np.inf)
        for chart, density in zip(self.charts, self.padded, strict=True):
            self.target.calls += len(z) * (int(chart.steps) + 1)
            visited = traverse.launch(self.target.problem, self.rows, chart, False, z)
            total, weighed, moved = _jump.launch(density, visited, total, offers, bars)
        return weighed, moved

    @np.errstate(invalid="ignore")
    def draw(self, count: int) -> Weighed:
        """Draws in random order."""
        rng, visit, drawn = self.target.rng, partial(traversed, self.target, self.rows), []
        pairs = list(zip(self.charts, self.densities, strict=True))
        shares = np.exp([log_sum(each.inner.log_shares) for each in self.densities])
        for (chart, density), own in zip(pairs, systematic_counts(shares, count, rng), strict=True):
            if own:
                w, total = density.draw(rng, own)
                at, log_likelihood = visit(chart, w, True)
                drawn.append((at.z, log_likelihood, total + at.log_stretch))
        order = rng.permutation(count)
        z, log_likelihood, total = (np.concatenate(part)[order] for part in zip(*drawn, strict=True))
        if len(pairs) > 1:
            logs = [_log_density(density, visit(chart, z, False)[0]) for chart, density in pairs]
            # Rounding keeps a chart from retracing a solution that diverged, so its own density is a floor.
            total = np.fmax(log_sum(np.array(logs), axis=0), total)
        return Weighed(z, log_likelihood, np.fmax(log_likelihood + log_prior(z) - total, -np.inf))


def _guesses(target: Target, z: Floats, weights: Floats) -> list[tuple[float, Mixture]]:
    """Where else the outer and noise parameters may lie, with weights beside the fitted mixture's 1."""
    inner, outer = target.problem.inner, target.problem.outer.stop - target.problem.inner
    identity = np.eye(z.shape[1] - inner)
    found = [(0.03, from_moments(np.ones(1), np.zeros((1, len(identity))), identity[None]))]
    if tails := target.tails:
        means, spreads = (
            np.repeat(part[None], len(tails.means), 0) for part in moments(z[:, inner:], weights)
        )
        spreads *= identity
        means[:, :outer], spreads[:, :outer, :outer] = tails.means, tails.roots @ tails.roots.mT
        found.append((0.25, from_moments(np.exp(tails.log_shares), means, spreads)))
    if outer and target.modes and target.searchable and not target.problem.costly:
        # The heaviest points are where the last proposal fell short. There and at lesser modes, too few
        # points give a shape, but the Jacobian does.
        lesser = target.modes.z[target.modes.log_mass > target.modes.log_mass[0] - MATTERS][1:7]
        centres = np.vstack([lesser, resampled(z, weights**2, STARTS - len(lesser), target.rng)])
        roots = np.nan_to_num(target.slopes(centres).root[:, inner:, inner:])
        spreads = 1.5 * np.linalg.inv(roots.mT @ roots + identity / _LOCAL_REACH**2)
        found.append((0.2, from_moments(np.ones(STARTS), centres[:, inner:], spreads)))
    return found


def _outer_mixture(x: Floats, weights: Floats, peaks: Floats, rng: np.random.Generator) -> Mixture:
    count = np.clip(effective_size(weights) / (6 * x.shape[1] + 1), 1, _COMPONENTS if x.shape[1] > 1 else 1)
    return gaussian_mixture.fit(x, weights, np.vstack([peaks, resampled(x, weights, int(count), rng)]), 12)


def fit_atlas(
    target: Target,
    rows: Floats,
    z: Floats,
    weights: Floats,
    most_charts: int,
    outer: Mixture | None = None,
    straightening: Straightening | None = None,
) -> Atlas:
    """An Atlas for weighted points of the posterior, which may reuse a mixture for the outer parameters."""
    rng, inner, guesses = target.rng, target.problem.inner, _guesses(target, z, weights)
    if len(z) > _TRAINING_POINTS / 2:
        z, weights = thinned(z, weights, _TRAINING_POINTS, rng)
    # The modes come first, with no weight. They seed components.
    modes = z[:1] if target.modes is None else target.modes.z
    peaks, apart = modes[1:6], np.abs(modes[1:6] - modes[0])[:, :inner].max(axis=1, initial=0) > 0.5
    z, weights = np.vstack([peaks, z]), np.pad(weights, (len(peaks), 0))

    def density(patch: Patch, weights: Floats, share: float) -> Conditional:
        w, kept, on = np.asarray(patch.at.w), weights > 1e-3 * weights.max(), patch.reached[: len(peaks)]
        mixture = outer or _outer_mixture(w[kept, inner:], weights[kept], peaks[on, inner:], rng)
        mixture, seeds = gaussian_mixture.defended(mixture, *guesses), w[: len(peaks)][on & apart]
        found = conditional.fit(w[kept], weights[kept], mixture, seeds, patch.variances, rng)
        return found._replace(inner=found.inner._replace(log_shares=found.inner.log_shares + np.log(share)))

    patches = [patch.bent(straightening) for patch in cover(target, rows, z, weights, most_charts)]
    memberships = np.array([patch.reached for patch in patches], dtype=float)
    for _ in range(1 if len(patches) == 1 else 2):
        memberships *= weights / np.maximum(memberships.sum(axis=0), 1e-300)
        patches = [patch for patch, own in zip(patches, memberships, strict=True) if own.sum() > 1e-6]
        memberships = memberships[memberships.sum(axis=1) > 1e-6]
        shares = memberships.sum(axis=1) / memberships.sum() + 0.1 / len(patches)
        fitted = [
            density(patch, own, share)
            for patch, own, share in zip(patches, memberships, shares / shares.sum(), strict=True)
        ]
        if len(patches) > 1:
            logs = np.array([_log_density(own, patch.at) for own, patch in zip(fitted, patches, strict=True)])
            memberships = np.exp(logs - log_sum(logs, axis=0)) * [patch.reached for patch in patches]
    return Atlas(target, rows, [patch.chart for patch in patches], fitted)
