"""Chains for a costly model. The outer parameters hop, and the inner ones follow them on a chart."""

import numpy as np

from xr21cm.core.quantities import Floats
from xr21cm.samplers.mcmc.chains import Chains, from_modes, trail
from xr21cm.samplers.mcmc.metropolis import LogLikelihood, Metropolis
from xr21cm.samplers.problem import log_prior
from xr21cm.samplers.proposal.atlas import FLAT, Atlas, cover, fit_atlas, reached, traversed
from xr21cm.samplers.proposal.chart import Chart
from xr21cm.samplers.target import Target

_HOPS = 8  # in a move
_COOLED = 256  # points for each parameter
_SCOUTS = 128
_SCOUT_COPIES = 16
_SCOUT_REACH = 0.2  # in z, within which a Gaussian is taken to follow the posterior
_SCOUT_SHARE = 0.2  # of the weight that the mixture is fitted to


class GibbsChains:
    """Stands in for `Chains`, whose every step would run the model some forty times. A hop runs it once."""

    def __init__(self, target: Target, batches: int, starts: tuple[int, int], charts: int) -> None:
        problem, rng = target.problem, target.rng
        self.target, self.inner = target, problem.inner
        outer = problem.dimension - self.inner
        count = target.batch * batches
        self.metropolis = Metropolis(rng, 16 if self.inner else 48)
        self.hmc: Chains | None = None
        self.rows, self.charts, start = np.zeros((0, target.row_count)), [FLAT], np.zeros((1, 0))
        if self.inner:
            self.hmc = from_modes(target, target.find_modes(*starts), count)
            self.rows, z = self.hmc.rows, self.hmc.z
            patches = cover(target, self.rows, z, np.ones(count), charts)
            self.charts = [patch.chart for patch in patches]
            main = max(patches, key=lambda patch: patch.reached.sum())
            chart, start = main.chart, main.crossing.w[main.reached, : self.inner]
        else:
            chart = FLAT
            if target.searchable:
                target.find_modes(starts[0], starts[0])
        typical = start[np.argmin(((start - start.mean(axis=0)) ** 2).sum(axis=1))]
        size = target.batch * -(-_COOLED * batches * min(outer, 8) // target.batch)
        cooled = self.metropolis.cool(self._height(chart, typical), size, outer)
        w = np.hstack([start[rng.integers(len(start), size=len(cooled))], rng.permutation(cooled)])
        self.cooled = self._to_z(chart, w)
        self.scouts = _scouts(target, self.cooled)
        self.z = np.resize(self.cooled, (count, problem.dimension))

    @property
    def acceptance(self) -> float:
        return self.metropolis.acceptance

    def _to_z(self, chart: Chart, w: Floats) -> Floats:
        return traversed(self.target, self.rows, chart, w, True)[0].z if self.inner else w

    def _height(self, chart: Chart, inner: Floats) -> LogLikelihood:
        """The likelihood of the outer parameters, with the others fixed at `inner` on `chart`."""

        def height(outer: Floats) -> Floats:
            w = np.hstack([np.broadcast_to(inner, (len(outer), self.inner)), outer])
            crossing, log_likelihood = traversed(self.target, self.rows, chart, w, True)
            total = log_likelihood + log_prior(crossing.z[:, : self.inner]) - crossing.log_stretch
            return np.where(np.isnan(total), -np.inf, total)

        return height

    def move(self) -> None:
        """Move every chain, leaving the posterior invariant."""
        chart, w, on = self.charts[0], self.z, np.ones(len(self.z), bool)
        if self.hmc:
            self.hmc.z = self.z
            self.hmc.move()
            self.z, chart = self.hmc.z, self.charts[self.target.rng.integers(len(self.charts))]
            crossing = traversed(self.target, self.rows, chart, self.z, False)[0]
            if not (on := reached(chart, crossing)).any():
                return
            w = crossing.w[on]
        inner, outer = w[:, : self.inner], w[:, self.inner :]
        height = self._height(chart, inner)
        outer = self.metropolis.hop(height, outer, height(outer), _HOPS)[0]
        self.z = self.z.copy()
        self.z[on] = self._to_z(chart, np.hstack([inner, outer]))

    def first_points(self) -> Floats:
        """Points of the posterior to fit a first proposal to."""
        return trail(self, 8)[2 * len(self.z) :] if self.hmc else self.cooled

    def atlas(self, z: Floats, weights: Floats, most_charts: int) -> Atlas:
        """Suit the moves to these weighted points, and give a proposal for them."""
        extra = np.full(len(self.scouts), _SCOUT_SHARE * weights.sum() / max(len(self.scouts), 1))
        self.metropolis.tune(np.vstack([z, self.scouts])[:, self.inner :], np.concatenate([weights, extra]))
        if self.hmc:
            self.hmc.tune(z, weights)
            self.rows = self.hmc.rows
        atlas = fit_atlas(self.target, self.rows, z, weights, most_charts, self.metropolis.mixture)
        self.charts = atlas.charts
        return atlas


def _scouts(target: Target, z: Floats) -> Floats:
    """Rough points of the posterior, from least squares with a pull to a draw of the prior.

    They reach the ends of thin arms and the lesser modes, which cooling can lose by chance.
    """
    rng, inner = target.rng, target.problem.inner
    if not target.searchable:
        return z[:0]
    starts = z[rng.integers(len(z), size=_SCOUTS)]
    anchors = np.hstack([starts[:, :inner], rng.standard_normal(starts[:, inner:].shape)])
    modes = z[:0] if target.modes is None else target.modes.z[: _SCOUTS // 8]
    starts[: len(modes)] = modes
    ends = target.least_squares_to(starts, anchors, 1.0, 0.1, 40)
    kept = ends.log_likelihood > np.nanmedian(ends.log_likelihood) - z.shape[1]
    kept &= np.isfinite(ends.root).all(axis=(1, 2))
    precision = ends.root[kept].mT @ ends.root[kept] + np.eye(z.shape[1]) / _SCOUT_REACH**2
    noise = rng.standard_normal((*precision.shape[:2], _SCOUT_COPIES))
    offsets = np.linalg.solve(np.linalg.cholesky(precision).mT, noise).mT
    return (ends.z[kept, None] + offsets).reshape(-1, z.shape[1])
