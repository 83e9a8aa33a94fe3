"""The linear Gaussian model of the loads: its posterior, its evidence, and what the evidence chooses.

Each load's residual is  shared design x receiver's coefficients + own design x that load's errors + noise.
All unknowns are scaled to a standard normal prior times the strength of their family. The loads' own errors
are integrated out load by load, so leaving a load out is a subtraction.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from xr21cm.core.quantities import Floats

Indices = NDArray[np.intp]
FIXED = 0  # the family whose strength is never learnt


@dataclass(frozen=True)
class Normal:
    """Normal equations for each load. Shared unknowns come first, and the load's own after them."""

    matrix: Floats  # (load, unknown, unknown)
    vector: Floats  # (load, unknown)
    square: float
    shared_family: Indices
    own_family: Indices

    def keeping(self, shared: Indices) -> "Normal":
        """With only these shared unknowns; the rest are zero."""
        kept = np.concatenate([shared, self.shared_family.size + np.arange(self.own_family.size)])
        matrix = self.matrix.take(kept, axis=1).take(kept, axis=2)
        return replace(
            self, matrix=matrix, vector=self.vector[:, kept], shared_family=self.shared_family[shared]
        )


def _solve_lower(factor: Floats, right: Floats) -> Floats:
    return linalg.lapack.dtrtrs(factor, right, lower=True)[0]


def _root(factor: Floats) -> Floats:
    """A root of the inverse of the matrix with this Cholesky factor."""
    return linalg.lapack.dtrtri(factor, lower=True)[0].T


class Posterior:
    """The Gaussian posterior at given `strength`s, one for each family."""

    def __init__(self, normal: Normal, strength: Floats) -> None:
        self.normal, self.strength = normal, strength
        n = normal.shared_family.size
        self._own_factor = np.linalg.cholesky(
            normal.matrix[:, n:, n:] + np.diag(strength[normal.own_family] ** -2)
        )
        # Precise loads outweigh the prior by 1e14, so these are solved for: an inverse would lose the digits.
        right = np.concatenate([normal.matrix[:, n:, :n], normal.vector[:, n:, None]], axis=2)
        whitened = np.array([_solve_lower(*each) for each in zip(self._own_factor, right, strict=True)])
        self._cross, self._own_pull = np.ascontiguousarray(whitened[..., :n]), whitened[..., n]
        stacked = self._cross.reshape(-1, n)
        self.precision = normal.matrix[:, :n, :n].sum(axis=0) - stacked.T @ stacked
        self.precision += np.diag(strength[normal.shared_family] ** -2)
        self._pulls = normal.vector[:, :n] - (self._own_pull[:, None] @ self._cross)[:, 0]
        self.pull = self._pulls.sum(axis=0)
        self._factor = np.linalg.cholesky(self.precision)
        self.root = _root(self._factor)  # covariance = root root'
        self.mean = linalg.lapack.dpotrs(self._factor, self.pull, lower=True)[0]
        self._own_root = np.array([_root(factor) for factor in self._own_factor])
        self.own_mean = (self._own_root @ (self._own_pull - self._cross @ self.mean)[..., None])[..., 0]

    def next_strength(self) -> Floats:
        """MacKay's (1992) step toward the strengths of highest evidence, which never goes below 1.

        One prior datum at strength 1 holds still a family about which the loads say little.
        """
        own_variance = (self._own_root**2).sum(-1) + ((self._own_root @ self._cross @ self.root) ** 2).sum(-1)
        family = np.concatenate(
            [self.normal.shared_family, np.tile(self.normal.own_family, len(own_variance))]
        )
        variance = np.concatenate([(self.root**2).sum(axis=1), own_variance.ravel()])
        mean = np.concatenate([self.mean, self.own_mean.ravel()])
        measured = np.bincount(family, 1 - variance / self.strength[family] ** 2, self.strength.size)
        strength = np.sqrt((np.bincount(family, mean**2, self.strength.size) + 1) / (measured + 1))
        strength[FIXED] = 1
        return np.maximum(strength, 1)

    def log_evidence(self) -> float:
        """ln Z, but for the normalisation of the noise."""
        normal = self.normal
        misfit = normal.square - (self._own_pull**2).sum() - self.mean @ self.pull
        own = np.log(np.einsum("lii->li", self._own_factor) * self.strength[normal.own_family])
        shared = np.log(np.diag(self._factor)).sum() + np.log(self.strength[normal.shared_family]).sum()
        return float(-misfit / 2 - own.sum() - shared)

    def without(self, load: int) -> tuple[Floats, Floats]:
        """The mean and a root of the covariance of the shared unknowns, had this load not been measured."""
        n = self.mean.size
        share = self.normal.matrix[load, :n, :n] - self._cross[load].T @ self._cross[load]
        root = _root(np.linalg.cholesky(self.precision - share))
        return root @ ((self.pull - self._pulls[load]) @ root), root


def learn_strengths(normal: Normal, strength: Floats, most: Floats, steps: int) -> Posterior:
    """The posterior once the strengths have settled, or after `steps` steps."""
    posterior = Posterior(normal, strength)
    for _ in range(steps):
        strength = np.minimum(posterior.next_strength(), most)
        if np.abs(np.log(strength / posterior.strength)).max() < 0.05:
            break
        posterior = Posterior(normal, strength)
    return posterior


def choose_terms(
    posterior: Posterior, series: Indices, terms: Indices, free: NDArray[np.bool_], most: int
) -> Indices:
    """The number of terms, up to `most`, of highest evidence in each `free` series, one by one.

    `series` (series, term) gives the positions of their unknowns. With one series placed last, a single
    Cholesky factor gives the evidence of each of its lengths.
    """
    terms = terms.copy()
    for _ in range(4):
        before = terms.copy()
        for k in np.flatnonzero(free):
            kept = np.ones(posterior.mean.size, dtype=bool)
            kept[series[np.arange(series.shape[1]) >= terms[:, None]]] = kept[series[k]] = False
            order = np.concatenate([np.flatnonzero(kept), series[k, :most]])
            factor = np.linalg.cholesky(posterior.precision.take(order, axis=0).take(order, axis=1))
            score = _solve_lower(factor, posterior.pull[order])
            terms[k] = 1 + (score**2 / 2 - np.log(np.diag(factor)))[-most:].cumsum().argmax()
        if (terms == before).all():
            break
    return terms
