"""The integral over the strengths and the noise, as a weighted sum over a few hundred points.

The points serve a fit with a signal and one without, so that their error largely cancels in ln B. They are
drawn about the peak of each, the first with room for any signal, and weighted by importance.
Where a signal was taken out of the data, some are also drawn about the peak with that signal put back. They
give the posterior its tail toward no signal, where stronger errors explain the data.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from xr21cm.core.quantities import Floats
from xr21cm.uncertainty.linearise import Linearised
from xr21cm.uncertainty.model import Mask
from xr21cm.uncertainty.prior import ROOM
from xr21cm.uncertainty.strengths import Evidence, Peak, cholesky, climb, whitened

KEPT = 256
# By the most rows in the skeleton: the draws in a round about each peak, and the effective number wanted.
_EFFORT = ((100, 256, 400), (700, 128, 200), (np.inf, 64, 100))
_WIDENING = 1.1
_TAIL = 0.25  # the share of the points that serve the tail
_FAINTEST_TAIL = 25.0  # in ln L, below the peak: that leaves ln B over 12 after any likely Occam factor
_NO_ROOM = -200.0  # a strength at which a group has no variance


class Points(NamedTuple):
    """The integral of a likelihood over the hyperprior is the sum of exp(log_weight) times it at `points`."""

    points: Floats  # (point, coordinate), with no room for a signal
    log_weight: Floats  # (point,)
    with_room: Floats  # (point,): the posterior weights if a signal is allowed for
    served: Floats  # (point,): and with the tail's share added, for approximations that must hold there
    central: float  # how many of the points are not for the tail
    error: float  # of ln of that integral


class _Normal(NamedTuple):
    mean: Floats
    lower: Floats  # the Cholesky factor of the covariance

    def log_density(self, points: Floats) -> Floats:
        white = np.linalg.solve(self.lower, (points - self.mean).T)
        return -0.5 * (white**2 + np.log(2 * np.pi)).sum(axis=0) - np.log(np.diag(self.lower)).sum()

    def adapted(self, points: Floats, weights: Floats) -> "_Normal":
        """This one moved toward the weighted points, as far as their effective number warrants."""
        count, covariance = 1 / (weights @ weights), self.lower @ self.lower.T
        mean = self.mean + (weights @ points - self.mean) * count / (count + 10)
        scatter = (points - mean).T * weights @ (points - mean) * _WIDENING**2
        blend: Floats = covariance + (scatter - covariance) * count / (count + 300)
        return _Normal(mean, np.linalg.cholesky(blend).astype(float))


def _laplace(peak: Peak, free: Mask) -> _Normal:
    covariance = np.linalg.inv(peak.curvature[np.ix_(free, free)])
    return _Normal(peak.point[free], np.linalg.cholesky(covariance) * _WIDENING)


def _log_likelihoods(evidences: Sequence[Evidence], points: Floats, room: Floats) -> Floats:
    """ln L of the first data set with the (row, bump) `room` for a signal, and of each without it.

    They share their covariance. The result is on (1 + data set, point).
    """
    columns = np.asfortranarray(np.column_stack([room, *(each.reduced for each in evidences)]))
    bumps, found = room.shape[1], []
    for covariance in evidences[0].covariances(points):
        lower = cholesky(covariance)
        white = whitened(lower, columns)
        gram = white.T @ white
        # The last pivot of this bordered matrix is what the bumps leave of chi-squared.
        pivots = np.diag(cholesky(gram[: bumps + 1, : bumps + 1] + np.eye(bumps + 1)))
        with_room = (1 - pivots[-1] ** 2) / 2 - np.log(pivots[:-1]).sum()
        found.append(np.append(with_room, -gram.diagonal()[bumps:] / 2) - np.log(lower.diagonal()).sum())
    outside = [each.outside(points) for each in (evidences[0], *evidences)]
    return np.reshape(found, (-1, len(outside))).T + outside


def _thinned(weights: Floats, order: NDArray[np.int_], most: int) -> tuple[NDArray[np.int_], Floats]:
    """At `most` so many positions and the chance that each had to be kept (Fearnhead and Clifford 2003)."""
    ranked = np.sort(weights)[::-1]
    if np.count_nonzero(weights) <= most:
        return np.flatnonzero(weights), np.ones(np.count_nonzero(weights))
    tails = np.cumsum(ranked[::-1])[::-1][:most] / np.arange(most, 0, -1)
    chance = np.minimum(weights / tails[np.argmax(ranked[:most] <= tails)], 1)
    kept = order[np.diff(np.floor(np.cumsum(chance[order]) + 0.5), prepend=0) > 0][:most]
    return kept, chance[kept]


def integration_points(fit: Linearised, signals: Sequence[Floats] = ()) -> Points:
    """Draw until each hypothesis has enough effective points, and keep at most KEPT.

    `signals` were taken out of each antenna's (datum,) data.
    """
    evidences, hyperprior, groups = [fit.evidence], fit.hyperprior, fit.prior.groups
    roomy = np.isin(np.arange(fit.peak.point.size), [groups.index(name) for name in ROOM])
    low, high = hyperprior.bounds
    free = ~roomy & (low < high)
    with_room = climb(fit.evidence, hyperprior, fit.peak.point, np.ones(free.size, bool))
    fixed = np.where(roomy, _NO_ROOM, with_room.point)
    peaks, wanted = [with_room, climb(fit.evidence, hyperprior, fixed, ~roomy)], np.array([0.5, 0.5])
    if signals:
        restored = fit.evidence_with(signals)
        tail = climb(restored, hyperprior, peaks[1].point, ~roomy)
        if tail.height > peaks[1].height - _FAINTEST_TAIL:
            evidences, peaks = [fit.evidence, restored], [*peaks, tail]
            wanted = np.append((1 - _TAIL) * wanted, _TAIL)
    room = np.hstack(
        [
            fit.linear.group_templates([name]) * np.exp(with_room.point[groups.index(name)] / 2)
            for name in ROOM
        ]
    )
    batch, effective = next(each[1:] for each in _EFFORT if fit.evidence.reduced.size <= each[0])
    latest, proposals = [_laplace(each, free) for each in peaks], []
    points, log_posterior = np.empty((0, free.size)), np.empty((len(peaks), 0))
    normal = stats.qmc.MultivariateNormalQMC(np.zeros(max(free.sum(), 1)), rng=0)
    for _ in range(8):
        new = np.tile(fixed, (len(peaks) * batch, 1))
        new[:, free] = np.vstack(
            [each.mean + normal.random(batch)[:, : free.sum()] @ each.lower.T for each in latest]
        )
        density = np.tile(hyperprior.log_density(new, ~roomy), (len(peaks), 1))
        inside = np.isfinite(density[0])
        density[:, inside] += _log_likelihoods(evidences, new[inside], room)
        points, log_posterior = np.vstack([points, new]), np.hstack([log_posterior, density])
        proposals += latest
        drawn = special.logsumexp([each.log_density(points[:, free]) for each in proposals], axis=0) + np.log(
            batch
        )
        weights = special.softmax(log_posterior - drawn, axis=1)
        # The tail needs no more than it gets meanwhile.
        least = 1 / (weights[:2] ** 2).sum(axis=1).max()
        if least >= effective:
            break
        latest = [each.adapted(points[:, free], own) for each, own in zip(latest, weights, strict=True)]
    blend = wanted @ weights
    kept, chance = _thinned(blend, np.argsort(weights[-1] / (blend + 1e-300)), min(KEPT, batch))
    log_weight = hyperprior.log_density(points[kept], ~roomy) - drawn[kept] - np.log(chance)
    shares = weights[:, kept] / chance
    served = shares[0] + _TAIL * shares[2:].sum(axis=0)
    error = np.sqrt(max(1 / least - 1 / len(points), 0))
    central = float(np.sum(wanted[:2] @ weights[:2, kept] / blend[kept]))
    return Points(
        points[kept], log_weight, shares[0] / shares[0].sum(), served / served.sum(), central, float(error)
    )
