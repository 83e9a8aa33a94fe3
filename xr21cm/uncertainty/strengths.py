"""The evidence for the errors' strengths and the noise, with the errors themselves integrated out.

A point holds ln of a factor on each group's variance, and then ln of each antenna's noise variance.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, lapack

from xr21cm.core.quantities import Floats
from xr21cm.uncertainty.model import Mask

_JITTER = 2e-15  # of each variance, times the root of their number: what rounding may take away
_LONGEST_STEP = 3.0


class NoisePrior(NamedTuple):
    """The prior on ln of one antenna's noise variance. Equal bounds fix it."""

    low: float
    high: float
    log_density: Callable[[Floats], Floats]


@dataclass(frozen=True)
class Evidence:
    """The data at the skeletons' rows, which are normal with the covariance sum of exp(point) `matrices`.

    What the skeletons leave of each antenna's data is noise alone.
    """

    matrices: Floats  # (group + antenna + 1, row, row): the last has no strength
    reduced: Floats  # (row,)
    squares: Floats  # (antenna,): the weighted sum of squares of what is left
    freedom: Floats  # (antenna,): and its degrees of freedom
    constant: float

    @property
    def antennas(self) -> int:
        return self.squares.size

    def covariance(self, points: Floats) -> Floats:
        """C at (..., coordinate) `points`."""
        factors = np.concatenate([np.exp(points), np.ones((*points.shape[:-1], 1))], axis=-1)
        return np.tensordot(factors, self.matrices, 1)

    def covariances(self, points: Floats) -> Iterator[Floats]:
        """C at each of the (point, coordinate) `points`, made several at a time so that they share a pass."""
        for start in range(0, len(points), 8):
            yield from self.covariance(points[start : start + 8])

    def outside(self, points: Floats) -> Floats:
        """ln L of what the skeletons leave, with every constant."""
        noise = points[..., -self.antennas :]
        return self.constant - 0.5 * (noise @ self.freedom + np.exp(-noise) @ self.squares)

    def log_likelihood(self, point: Floats) -> tuple[float, Floats]:
        """ln L at `point`, and the Cholesky factor of C."""
        lower = cholesky(self.covariance(point))
        white = whitened(lower, self.reduced)
        return float(self.outside(point) - 0.5 * white @ white - np.log(np.diag(lower)).sum()), lower

    def derivatives(self, point: Floats, lower: Floats) -> tuple[Floats, Floats]:
        """The gradient of -ln L, and a positive stand-in for its curvature: the average information."""
        size, factors = len(lower), np.exp(point)
        inverse = lapack.dpotri(lower, lower=True)[0]
        inverse[np.diag_indices(size)] /= 2
        traces = 2 * self.matrices[:-1].reshape(point.size, -1) @ inverse.T.ravel()
        weighted = cho_solve((lower, True), self.reduced, check_finite=False)
        pulls = (self.matrices[:-1].reshape(-1, size) @ weighted).reshape(-1, size) * factors[:, None]
        white = whitened(lower, pulls.T)
        gradient, information = (factors * traces - pulls @ weighted) / 2, white.T @ white / 2
        noise = np.arange(point.size - self.antennas, point.size)
        gradient[noise] += (self.freedom - self.squares / factors[noise]) / 2
        information[noise, noise] += self.squares / factors[noise] / 2
        return gradient, information + np.diag(np.maximum(gradient, 0))


def cholesky(covariance: Floats) -> Floats:
    """The lower factor. `covariance` is overwritten."""
    jitter = _JITTER * len(covariance) ** 0.5
    diagonal = covariance.diagonal() * jitter
    for growth in 10.0 ** np.arange(12):
        np.einsum("ii->i", covariance)[:] += growth * diagonal
        lower, failed = lapack.dpotrf(covariance.T, lower=True)
        if not failed:
            return lower
    raise FloatingPointError("The errors' covariance is not finite.")


def whitened(lower: Floats, values: Floats) -> Floats:
    return lapack.dtrtrs(lower, values, lower=True)[0]


@dataclass(frozen=True)
class Hyperprior:
    """The prior on a point."""

    covariance: Floats  # of the strengths, which have zero mean
    noises: Sequence[NoisePrior]

    @property
    def bounds(self) -> Floats:
        """The (2, coordinate) limits. Strengths stop far out in their prior, where rounding would rule."""
        limits = [(-6 * each, 6 * each) for each in np.sqrt(np.diag(self.covariance))]
        return np.array(limits + [each[:2] for each in self.noises]).T

    def log_density(self, points: Floats, present: Mask) -> Floats:
        """That of the coordinates that are `present`, which include the noise's."""
        count = len(self.covariance)
        own = np.flatnonzero(present[:count])
        lower = np.linalg.cholesky(self.covariance[np.ix_(own, own)])
        white = points[..., own] @ np.linalg.inv(lower).T
        total = -0.5 * (white**2 + np.log(2 * np.pi)).sum(axis=-1) - np.log(np.diag(lower)).sum()
        for position, noise in enumerate(self.noises, count):
            total = total + (noise.log_density(points[..., position]) if noise.low < noise.high else 0)
        low, high = self.bounds
        return np.where(((points >= low) & (points <= high) | ~present).all(axis=-1), total, -np.inf)


class Peak(NamedTuple):
    point: Floats
    curvature: Floats  # of -ln posterior
    lower: Floats  # the Cholesky factor of C there
    height: float  # ln posterior, but for a constant


def climb(
    evidence: Evidence, prior: Hyperprior, start: Floats, free: Mask, gain: float = 0.05, steps: int = 40
) -> Peak:
    """The most probable point, by Newton steps in the `free` coordinates, until one promises under `gain`.

    The noise's prior is taken as flat between its bounds.
    """
    low, high = prior.bounds
    precision = np.pad(np.linalg.inv(prior.covariance), (0, len(prior.noises)))
    precision *= np.outer(free, free)

    def height(point: Floats) -> tuple[float, Floats]:
        value, lower = evidence.log_likelihood(point)
        return value - float(point @ precision @ point) / 2, lower

    point = np.where(free, start.clip(low, high), start)
    value, lower = height(point)
    for _ in range(steps):
        gradient, curvature = evidence.derivatives(point, lower)
        gradient, curvature = gradient + precision @ point, curvature + precision + 1e-2 * np.eye(point.size)
        pressed = ((point <= low) & (gradient > 0)) | ((point >= high) & (gradient < 0))
        moving = np.flatnonzero(free & ~pressed)
        step = np.zeros(point.size)
        step[moving] = -np.linalg.solve(curvature[np.ix_(moving, moving)], gradient[moving])
        if -gradient @ step / 2 < gain:
            break
        step *= min(1, _LONGEST_STEP / np.abs(step).max())
        for fraction in (1, 0.3, 0.1, 0.01):
            trial = np.where(free, (point + fraction * step).clip(low, high), point)
            found = height(trial)
            if found[0] > value:
                point, (value, lower) = trial, found
                break
        else:
            break
    return Peak(point, curvature + np.diag((pressed * gradient) ** 2), lower, value)
