"""A proposal that follows the posterior: charts that cover it, each with a Gaussian mixture."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from xr21cm.core.quantities import Floats
from xr21cm.samplers.compiling import in_batches
from xr21cm.samplers.problem import log_prior
from xr21cm.samplers.proposal import gaussian_mixture as mixtures
from xr21cm.samplers.proposal.chart import MAX_STEPS, Chart, Crossing, traverse
from xr21cm.samplers.proposal.gaussian_mixture import Mixture
from xr21cm.samplers.target import STARTS, Target
from xr21cm.samplers.weights import effective_size, log_sum, moments, systematic_counts

_FIRM = 12.0  # a direction pinned this many times tighter than its prior is solved for
_REACH = 6.0  # deviations from a chart's solution, beyond which a point is off the chart
_MAX_COMPONENTS = 6  # on a chart
_OUTLINE_SHARE = 0.4
_TRAINING_POINTS = 3072
# The chart of a problem with nothing to solve for.
FLAT = Chart(np.zeros(0), np.zeros(0), np.zeros(0), np.zeros(0), np.zeros(0), np.int64(0))


class Weighed(NamedTuple):
    z: Floats
    log_likelihood: Floats
    log_ratio: Floats  # prior times likelihood over the proposal's density


def traversed(
    target: Target, rows: Floats, chart: Chart, points: Floats, to_z: bool
) -> tuple[Crossing, Floats]:
    """`traverse` for any number of points."""
    target.calls += len(points) * (int(chart.steps) + 1)
    return in_batches(partial(traverse, target.problem, rows, chart, to_z), points, target.batch)


def _log_density(mixture: Mixture, crossing: Crossing) -> Floats:
    # Large mixtures are evaluated in pieces that fit in the cache.
    pieces = np.array_split(crossing.w, 1 + len(crossing.w) * mixture.means.size // 2**18)
    log_density = np.concatenate([mixture.log_density(piece) for piece in pieces])
    return np.nan_to_num(log_density + crossing.log_stretch, nan=-np.inf, neginf=-np.inf)


@dataclass(frozen=True)
class Atlas:
    """A normalised density that can be drawn from. The shares of all the mixtures together sum to 1."""

    target: Target
    rows: Floats
    charts: list[Chart]
    mixtures: list[Mixture]

    def weigh(self, z: Floats, least_density: Floats | float = -np.inf) -> Weighed:
        densities = []
        for chart, mixture in zip(self.charts, self.mixtures, strict=True):
            crossing, log_likelihood = traversed(self.target, self.rows, chart, z, to_z=False)
            densities.append(_log_density(mixture, crossing))
        return _weighed(z, log_likelihood, np.maximum(log_sum(np.array(densities), axis=0), least_density))

    def draw(self, count: int) -> Weighed:
        """Draws in random order."""
        rng, drawn = self.target.rng, []
        counts = systematic_counts(
            np.exp([log_sum(mixture.log_shares) for mixture in self.mixtures]), count, rng
        )
        for chart, mixture, own in zip(self.charts, self.mixtures, counts, strict=True):
            if own:
                crossing, log_likelihood = traversed(
                    self.target, self.rows, chart, mixture.draw(rng, own), True
                )
                drawn.append((crossing.z, log_likelihood, _log_density(mixture, crossing)))
        order = rng.permutation(count)
        z, log_likelihood, log_density = (np.concatenate(part)[order] for part in zip(*drawn, strict=True))
        # Rounding keeps a chart from retracing a solution that diverged, so the draw's density is a floor.
        return (
            self.weigh(z, log_density) if len(self.charts) > 1 else _weighed(z, log_likelihood, log_density)
        )


def _weighed(z: Floats, log_likelihood: Floats, log_density: Floats) -> Weighed:
    with np.errstate(invalid="ignore"):
        log_ratio = log_likelihood + log_prior(z) - log_density
    return Weighed(z, log_likelihood, np.where(np.isnan(log_ratio), -np.inf, log_ratio))


class Patch(NamedTuple):
    """A chart, the training points in its coordinates, and which of them it reaches."""

    chart: Chart
    crossing: Crossing
    reached: np.ndarray
    widths: Floats  # of a rough first Gaussian


def _schedule(stiffness: Floats, threshold: float, solved: int) -> np.ndarray:
    """Which directions each step solves for: first all those over `threshold`, then only the stiffest.

    A draw along a direction of stiffness s bends the stiffest row by about s_0 / s^2. So directions under the
    root of s_0 are drawn first, and the others are then solved again.
    """
    firm = min(int((stiffness > threshold).sum()), solved)
    stiff = min(int((stiffness > np.sqrt(stiffness[0])).sum()), firm)
    counts = [firm] * 3 + [stiff] * (2 if stiff < firm else 1)
    return np.arange(solved) < np.array(counts + [0] * (MAX_STEPS + 1 - len(counts)))[:, None]


def reached(chart: Chart, crossing: Crossing) -> np.ndarray:
    """Which of the points lie on the chart."""
    deviations = crossing.w[:, : chart.active[0].sum()]
    return (np.abs(deviations) < _REACH).all(axis=1) & np.isfinite(crossing.log_stretch)


def _best_chart(target: Target, rows: Floats, plain: Chart, stiffness: Floats, members: Floats) -> Chart:
    """Solve for the firm directions, or for fewer where that leaves the `members` closer to a Gaussian."""
    rotated = traversed(target, rows, plain, members, to_z=False)[0].w
    if target.walks:
        # Hops range further than a regression on the outer parameters would hold.
        rotated[:, target.problem.inner :] = 0
    best, least, tried = plain, np.inf, set()
    for threshold in _FIRM * 3.0 ** np.arange(5):
        active = _schedule(stiffness, threshold, len(plain.guess))
        if (firm := active[0].sum()) in tried:
            continue
        tried.add(firm)
        chart = plain._replace(guess=_guess(rotated, active[0]), active=active, steps=active[:, 0].sum())
        crossing = traversed(target, rows, chart, members, to_z=False)[0]
        on = reached(chart, crossing)
        if on.sum() < 10:
            continue
        covariance = moments(crossing.w[on], np.ones(on.sum()))[1]
        covariance += np.diag(0.01 * np.diag(covariance) + 1e-12)
        entropy = np.linalg.slogdet(covariance)[1] / 2 - crossing.log_stretch[on].mean()
        if (score := entropy - 3 * np.log(on.mean())) > least:
            break
        best, least = chart, score
        if on.mean() > 0.98 and (np.abs(np.log(np.diag(covariance)[:firm])) < 0.6).all():
            break
    return best


def _patch(target: Target, rows: Floats, z: Floats, weights: Floats) -> Patch:
    """The chart that suits the points with weight."""
    inner, dimension = target.problem.inner, target.problem.dimension
    mean, covariance = moments(z, weights)
    widths = np.sqrt(np.diag(covariance) + 1e-12)
    if not (inner and len(rows)):
        return Patch(FLAT, Crossing(z, z, np.zeros(len(z))), np.ones(len(z), bool), widths)
    sample = np.repeat(z, systematic_counts(weights, STARTS, target.rng), axis=0)
    slopes = target.slopes(sample)
    jacobians = slopes.jacobian[..., :inner] / np.maximum(slopes.weights, 1e-300)[..., None]
    left, stiffness, right = np.linalg.svd(rows @ jacobians, full_matrices=False)
    # The logarithm keeps the weaker directions from being swamped by the strongest in the average.
    basis = np.linalg.eigh(np.mean(right.mT * np.log1p(stiffness**2)[:, None] @ right, axis=0))[1][:, ::-1]
    shear = np.mean(right.mT * (stiffness / (1 + stiffness**2))[:, None] @ left.mT, axis=0)
    stiffness = np.exp(np.log(stiffness + 1e-30).mean(axis=0))
    solved = min(inner, max(10, 4 * -(-int((stiffness > _FIRM).sum()) // 4)))
    anchor = sample[np.argmin(((sample - mean) ** 2).sum(axis=1)), :inner]
    unsolved = np.zeros((solved, dimension + 1)), np.zeros((MAX_STEPS + 1, solved), bool), np.int64(0)
    members = np.repeat(z, systematic_counts(weights, 3 * target.batch, target.rng), axis=0)
    chart = _best_chart(target, rows, Chart(anchor, basis.copy(), shear, *unsolved), stiffness, members)
    crossing = traversed(target, rows, chart, z, to_z=False)[0]
    widths[:inner] = 1 / np.sqrt(1 + np.pad(stiffness, (0, inner - stiffness.size)) ** 2)
    widths[: chart.active[0].sum()] = 1
    return Patch(chart, crossing, reached(chart, crossing), widths)


def _guess(rotated: Floats, firm: np.ndarray) -> Floats:
    """A ridge regression of the coordinates that are solved on those that are not."""
    mean = rotated.mean(axis=0)
    centred = rotated - mean
    soft = centred.copy()
    soft[:, : firm.sum()] = 0
    gram = soft.T @ soft
    slopes = np.linalg.solve(gram + np.diag(0.02 * np.diag(gram) + 1e-3), soft.T @ centred[:, : firm.size]).T
    return np.column_stack([mean[: firm.size] - slopes @ mean, slopes])


def cover(target: Target, rows: Floats, z: Floats, weights: Floats, most: int) -> list[Patch]:
    """Charts that together reach nearly all the points: one for all if that works, or else local ones."""
    patches: list[Patch] = []
    left, extent = weights.copy(), 1.0
    for _ in range(3 * most):
        seed = z[target.rng.choice(len(z), p=left / left.sum())]
        order = np.argsort(((z - seed)[:, : target.problem.inner] ** 2).sum(axis=1))
        near = np.zeros(len(z), bool)
        near[order] = np.cumsum(left[order]) - left[order] <= extent * left.sum()
        patch = _patch(target, rows, z, left * near)
        success = left @ (near & patch.reached) / (left @ near)
        if success < 0.7 and extent > 0.02:
            extent /= 3
            continue
        if success > 0.1:
            patches.append(patch)
            left[patch.reached] = 0
        extent = min(1.0, extent * 2)
        if left.sum() < 0.006 * weights.sum() or len(patches) == most:
            break
    return patches or [patch._replace(reached=np.ones(len(z), bool))]


def _fit_mixture(target: Target, patch: Patch, weights: Floats, peaks: int, outer: Mixture | None) -> Mixture:
    """A mixture for the points on a chart. The last few points are the `peaks`, which seed components."""
    inner = target.problem.inner
    if outer is not None and not inner:
        return outer
    columns = slice(None if outer is None else inner)
    points = np.asarray(patch.crossing.w)[:, columns]
    at_peaks = points[len(points) - peaks :][patch.reached[len(points) - peaks :]]
    kept = weights > 1e-3 * weights.max()
    points, weights = points[kept], weights[kept]
    # Where nothing is solved, the mixture alone must follow the posterior's bends.
    most = _MAX_COMPONENTS * (1 if len(patch.chart.guess) else 4)
    count = int(np.clip(effective_size(weights) / (12 * points.shape[1]), 1, most))
    seeds = np.vstack(
        [at_peaks[1:], np.repeat(points, systematic_counts(weights, count, target.rng), axis=0)]
    )
    fitted = mixtures.fit(points, weights, seeds, patch.widths[columns], rounds=most + 2)
    return fitted if outer is None else mixtures.product(fitted, outer)


def _defended(target: Target, fitted: Mixture, share: float) -> Mixture:
    """`fitted` with wider copies of its components, and more that spread the outer parameters further."""
    problem = target.problem
    shares, covariances = np.exp(fitted.log_shares), fitted.roots @ fitted.roots.mT
    outer = np.arange(problem.dimension)[problem.outer]
    wide = [(0.03, 0.0, np.eye(outer.size))]
    if outline := target.outline:
        wide += zip(
            _OUTLINE_SHARE * np.exp(outline.log_shares),
            outline.means,
            outline.roots @ outline.roots.mT,
            strict=True,
        )
    centre, between = moments(fitted.means, shares)
    means = np.tile(centre, (len(wide), 1))
    broad = np.tile(between + np.tensordot(shares, covariances, 1), (len(wide), 1, 1))
    broad[:, outer], broad[..., outer] = 0, 0
    for number, (_, mean, covariance) in enumerate(wide):
        means[number, outer], broad[number, outer[:, None], outer] = mean, covariance
    widening = 1 + 3 / np.sqrt(problem.dimension)
    mixture = mixtures.from_moments(
        [*shares, *(0.12 * shares), *(each[0] for each in wide)],
        [*fitted.means, *fitted.means, *means],
        [*covariances, *(widening * covariances), *broad],
    )
    return mixture._replace(log_shares=mixture.log_shares + np.log(share))


def fit_atlas(
    target: Target, rows: Floats, z: Floats, weights: Floats, most_charts: int, outer: Mixture | None = None
) -> Atlas:
    """An Atlas for weighted points of the posterior, which may reuse a mixture for the outer parameters."""
    copies = systematic_counts(weights, _TRAINING_POINTS, target.rng)
    if len(z) > _TRAINING_POINTS / 2:
        z, weights = z[copies > 0], copies[copies > 0].astype(float)
    peaks = z[:0] if target.modes is None else target.modes.z[:_MAX_COMPONENTS]
    z, weights = np.vstack([z, peaks]), np.pad(weights, (0, len(peaks)))
    patches = cover(target, rows, z, weights, most_charts)
    memberships = np.array([patch.reached for patch in patches], dtype=float)
    for _ in range(1 if len(patches) == 1 else 2):
        memberships *= weights / np.maximum(memberships.sum(axis=0), 1e-300)
        patches = [patch for patch, own in zip(patches, memberships, strict=True) if own.sum() > 1e-6]
        memberships = memberships[memberships.sum(axis=1) > 1e-6]
        shares = memberships.sum(axis=1) / memberships.sum() + 0.1 / len(patches)
        fitted = [
            _defended(target, _fit_mixture(target, patch, own, len(peaks), outer), share)
            for patch, own, share in zip(patches, memberships, shares / shares.sum(), strict=True)
        ]
        if len(patches) > 1:
            logs = np.array(
                [_log_density(own, patch.crossing) for own, patch in zip(fitted, patches, strict=True)]
            )
            memberships = np.exp(logs - log_sum(logs, axis=0)) * [patch.reached for patch in patches]
    return Atlas(target, rows, [patch.chart for patch in patches], fitted)
