"""Choosing charts: which directions to solve for, and how many charts it takes to reach the posterior."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xr21cm.core.quantities import Floats
from xr21cm.samplers.compiling import in_batches
from xr21cm.samplers.proposal.chart import (
    MAX_STEPS,
    Chart,
    Coordinates,
    reached,
    straightened,
    traverse,
    unsolved,
)
from xr21cm.samplers.proposal.straightening import Straightening
from xr21cm.samplers.target import STARTS, Target
from xr21cm.samplers.weights import moments, resampled


def traversed(
    target: Target, rows: Floats, chart: Chart, points: Floats, to_z: bool
) -> tuple[Coordinates, Floats]:
    """`traverse` for any number of points."""
    target.calls += len(points) * (int(chart.steps) + 1)
    return in_batches(partial(traverse.launch, target.problem, rows, chart, to_z), points, target.batch)


class Patch(NamedTuple):
    """A chart, the training points in its coordinates, and which of them it reaches."""

    chart: Chart
    at: Coordinates
    reached: NDArray[np.bool_]
    variances: Floats  # a rough guess, for the inner coordinates

    def bent(self, outer: Straightening | None) -> "Patch":
        """This with other coordinates for a costly model's parameters. They keep its volume."""
        chart, inner = self.chart._replace(outer=outer), len(self.variances)
        w = np.hstack([self.at.w[:, :inner], straightened(chart, self.at.z).w[:, inner:]])
        return self._replace(chart=chart, at=self.at._replace(w=w))


def _schedule(stiffness: Floats, threshold: float, solved: int) -> NDArray[np.bool_]:
    """Which directions each step solves for: first all those over `threshold`, then only the stiffest.

    A draw along a direction of stiffness s bends the stiffest row by about s_0 / s^2. So directions under the
    root of s_0 are drawn first, and the others are then solved again.
    """
    firm = min(int((stiffness > threshold).sum()), solved)
    stiff = min(int((stiffness > np.sqrt(stiffness[0])).sum()), firm)
    return np.arange(solved) < np.array([firm] * (MAX_STEPS - 1) + [stiff, 0])[:, None]


def _best_chart(target: Target, rows: Floats, plain: Chart, stiffness: Floats, members: Floats) -> Chart:
    """Solve for the firm directions, or for fewer where that leaves the `members` closer to a Gaussian."""
    rotated = np.array(traversed(target, rows, plain, members, to_z=False)[0].w)
    if target.gradient_free:
        # Metropolis steps take the outer parameters far beyond where a regression on them would hold.
        rotated[:, target.problem.inner :] = 0
    best, least, tried = plain, np.inf, set()
    for threshold in target.firm * 3.0 ** np.arange(5):
        active = _schedule(stiffness, threshold, len(plain.guess))
        if (firm := active[0].sum()) in tried:
            continue
        tried.add(firm)
        chart = plain._replace(guess=_guess(rotated, active[0]), active=active, steps=active[:, 0].sum())
        at = traversed(target, rows, chart, members, to_z=False)[0]
        on = reached(chart, at)
        if on.sum() < 10:
            continue
        covariance = moments(at.w[on], np.ones(on.sum()))[1]
        covariance += np.diag(0.01 * np.diag(covariance) + 1e-12)
        entropy = np.linalg.slogdet(covariance)[1] / 2 - at.log_stretch[on].mean()
        if (score := entropy - 3 * np.log(on.mean())) > least:
            break
        best, least = chart, score
        if on.mean() > 0.98 and (np.abs(np.log(np.diag(covariance)[:firm])) < 0.6).all():
            break
    return best


def _patch(target: Target, rows: Floats, z: Floats, weights: Floats) -> Patch:
    """The chart that suits the points with weight."""
    inner = target.problem.inner
    mean, covariance = moments(z, weights)
    if not (inner and len(rows)):
        flat, variances = unsolved(target.problem, len(rows)), np.diag(covariance)[:inner] + 1e-12
        return Patch(flat, straightened(flat, z), np.ones(len(z), bool), variances)
    sample = resampled(z, weights, STARTS, target.rng)
    slopes = target.slopes(sample)
    jacobians = slopes.jacobian[..., :inner] / np.maximum(slopes.weights, 1e-300)[..., None]
    left, stiffness, right = np.linalg.svd(rows @ jacobians, full_matrices=False)
    # The logarithm keeps the weaker directions from being swamped by the strongest in the average.
    basis = np.linalg.eigh(np.mean(right.mT * np.log1p(stiffness**2)[:, None] @ right, axis=0))[1][:, ::-1]
    shear = np.mean(right.mT * (stiffness / (1 + stiffness**2))[:, None] @ left.mT, axis=0)
    stiffness = np.exp(np.log(stiffness + 1e-30).mean(axis=0))
    anchor = sample[np.argmin(((sample - mean) ** 2).sum(axis=1)), :inner]
    plain = unsolved(target.problem, len(rows), int((stiffness > target.firm).sum()))
    plain = plain._replace(anchor=anchor, basis=basis.copy(), shear=shear if target.problem.costly else None)
    members = resampled(z, weights, 384, target.rng)
    chart = _best_chart(target, rows, plain, stiffness, members)
    at = traversed(target, rows, chart, z, to_z=False)[0]
    variances = 1 / (1 + np.pad(stiffness, (0, inner - stiffness.size)) ** 2)
    variances[: chart.active[0].sum()] = 1
    return Patch(chart, at, reached(chart, at), variances)


def _guess(rotated: Floats, firm: NDArray[np.bool_]) -> Floats:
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
