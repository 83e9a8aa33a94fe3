"""The likelihood of any spectrum added to the sky, with every error integrated out.

Whatever a fit adds, its effect on an antenna's weighted data is t . basis: one number in each channel, or a
few. At each point k of the strengths the likelihood is Gaussian in t, and the whole is their sum. Only the
part a = directions' t that the errors can mimic depends on the strengths; the rest meets noise alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from xr21cm.core.quantities import Floats
from xr21cm.uncertainty.linearise import Linearised
from xr21cm.uncertainty.sampling import Points
from xr21cm.uncertainty.skeleton import Skeleton
from xr21cm.uncertainty.strengths import cholesky, whitened

_LEAST_OVERLAP = 1e-3  # the cosine between a direction and the errors, below which they do not mimic it


class Overlap(NamedTuple):
    """How one antenna's t meets the errors."""

    basis: Floats  # (channel, time, part), orthonormal in each channel
    directions: Floats  # (channel x part, direction), orthonormal
    reduced: Floats  # (row, direction): each direction's values at the skeleton's rows
    outside: Floats  # (direction,): the share of each one's square that the skeleton leaves

    def project(self, weighted: Floats) -> Floats:
        """The t of (datum, ...) `weighted` data."""
        channels, times, parts = self.basis.shape
        found = self.basis.mT @ weighted.reshape(channels, times, -1)
        return found.reshape(channels * parts, *weighted.shape[1:])


def overlap(basis: Floats, skeleton: Skeleton) -> Overlap:
    empty = np.empty(0)
    seen = Overlap(basis, empty, empty, empty).project(skeleton.spread)
    lower = np.linalg.cholesky(skeleton.noise)
    directions, cosines, right = np.linalg.svd(seen @ lower, full_matrices=False)
    kept = cosines > _LEAST_OVERLAP
    reduced = lower @ right[kept].T * cosines[kept]
    return Overlap(basis, directions[:, kept], reduced, np.maximum(1 - cosines[kept] ** 2, 0))


@dataclass(frozen=True)
class Collapsed:
    """For each point k and each of some data sets, with rest = t - directions a:

    ln L_k = constant + slope . a - a' precision a / 2 + sum of (left rest - rest^2 / 2) / variance
    """

    directions: Floats  # (t, a), of all antennas in turn
    owners: Floats  # (t, antenna): 1 where the entry is that antenna's
    variances: Floats  # (point, antenna), of the noise at weight 1
    constant: Floats  # (point, data set), with the point's weight
    slope: Floats  # (point, a, data set)
    precision: Floats  # (point, a, a)
    left: Floats  # (t, data set)

    def log_likelihoods(self, t: Floats) -> Floats:
        """ln L_k of (spectrum, t) spectra, as (point, spectrum, data set)."""
        along = t @ self.directions
        rest = t - along @ self.directions.T
        square = ((along @ self.precision) * along).sum(axis=-1) + (
            rest**2 @ self.owners @ (1 / self.variances.T)
        ).T
        linear = along @ self.slope
        for owned, variance in zip(self.owners.T, self.variances.T, strict=True):
            linear += (rest * owned) @ self.left / variance[:, None, None]
        linear += self.constant[:, None]
        linear -= square[..., None] / 2
        return linear


def collapse(
    fit: Linearised,
    overlaps: Sequence[Overlap],
    points: Points,
    residuals: Sequence[Floats],
    expected: Floats,
) -> Collapsed:
    """Collapse data sets that each antenna's model leaves with weighted (datum, data set) `residuals`.

    The model's own errors change the skeletons' rows by (row, data set) `expected`.
    """
    variances = np.exp(points.points[:, -len(overlaps) :])
    inside = [skeleton.reduced(each) for skeleton, each in zip(fit.skeletons, residuals, strict=True)]
    outside = [each - own.spread @ at for own, each, at in zip(fit.skeletons, residuals, inside, strict=True)]
    left = np.vstack([own.project(each) for own, each in zip(overlaps, outside, strict=True)])
    directions = block_diag(*(each.directions for each in overlaps))
    count = directions.shape[1]
    columns = np.hstack([block_diag(*(each.reduced for each in overlaps)), np.vstack(inside) + expected])
    grams, volumes, squares, columns = [], [], [], np.asfortranarray(columns)
    for covariance in fit.evidence.covariances(points.points):
        lower = cholesky(covariance)
        white = whitened(lower, columns)
        grams.append(white[:, :count].T @ white)
        squares.append((white[:, count:] ** 2).sum(axis=0))
        volumes.append(np.log(np.diag(lower)).sum())
    gram, along = np.array(grams), directions.T @ left
    of_noise = np.repeat(1 / variances, [each.outside.size for each in overlaps], axis=1)
    constant = (
        points.log_weight + fit.evidence.constant - volumes - np.log(variances) @ fit.evidence.freedom / 2
    )
    misfit = np.array(squares) + (1 / variances) @ np.array([(each**2).sum(axis=0) for each in outside])
    return Collapsed(
        directions,
        np.repeat(np.eye(len(overlaps)), [len(each.directions) for each in overlaps], axis=0),
        variances,
        constant[:, None] - misfit / 2,
        gram[..., count:] + of_noise[..., None] * along,
        gram[..., :count]
        + (of_noise * np.concatenate([each.outside for each in overlaps]))[..., None] * np.eye(count),
        left - directions @ along,
    )


def without_room(fit: Linearised) -> tuple[list[Floats], Floats]:
    """The `residuals` and `expected` of the data themselves, whose model then has no bumps."""
    errors, residuals = fit.prior.without_room(fit.errors), []
    for position, (antenna, model) in enumerate(zip(fit.antennas, fit.models, strict=True)):
        bumps = (fit.errors.modes[position] - errors.modes[position])[-antenna.additive.shape[1] :]
        residuals.append((antenna.root * (antenna.data - model + antenna.additive @ bumps))[:, None])
    return residuals, fit.linear.change(errors)[:, None]
