"""Coordinates for a costly model's parameters, in which its ridges are straight without running it.

Those ridges are near power laws, which z bends sharply by a prior's walls. So a bounded parameter first
becomes x = sqrt(3) erf(z / sqrt(2)), which is uniform under its prior. Then the most tightly pinned lose a
polynomial in the others: w = x - B f(x). That map is triangular, so it keeps volume.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import erf

from xr21cm.core.quantities import Floats
from xr21cm.samplers.problem import Problem, Tensor
from xr21cm.samplers.weights import moments, repeat

_BENT = 4  # parameters, at most
_WALL = 3**0.5


def _powers(count: int) -> np.ndarray:
    """Each monomial's factors, where 0 stands for 1. The degree falls to keep them to about 300."""
    degree = 1 + (count <= 24) + (count <= 10)
    return np.array(list(combinations_with_replacement(range(count + 1), degree)))


class Straightening(NamedTuple):
    """The map of the (..., outer) parameters that follow the inner ones."""

    walled: Tensor
    centre: Tensor
    scale: Tensor
    slopes: Tensor  # (monomial, outer): B

    def monomials(self, x: Tensor) -> Tensor:
        xp, standard = x.__array_namespace__(), ((x - self.centre) / self.scale).clip(-4, 4)
        factors = xp.concatenate([xp.ones_like(x[..., :1]), standard], axis=-1)
        return factors[..., _powers(x.shape[-1])].prod(axis=-1)

    def to_w(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """w, and ln |dw / dz|."""
        xp = z.__array_namespace__()
        x = xp.where(self.walled, _WALL * (erf if xp is np else jax.lax.erf)(z * 0.5**0.5), z)
        return x - self.monomials(x) @ self.slopes, (self.walled * (np.log(6 / np.pi) - z * z)).sum(-1) / 2

    def to_z(self, w: Tensor) -> tuple[Tensor, Tensor]:
        """z, and whether the point lies beyond a wall. The model then runs at a harmless z."""
        x: Tensor = repeat(_BENT, lambda x: w + self.monomials(x) @ self.slopes, w)
        outside = self.walled & (jnp.abs(x) >= _WALL)
        z = 2**0.5 * jax.lax.erf_inv(jnp.where(outside, 0, x) / _WALL)
        return jnp.where(self.walled, z, x), jnp.any(outside, axis=-1)


def unbent(problem: Problem) -> Straightening:
    """The map with no polynomial."""
    walled = problem.bounded()[problem.inner :]
    return Straightening(
        walled, 0.0 * walled, 1.0 + 0 * walled, np.zeros((len(_powers(walled.size)), walled.size))
    )


def fit(problem: Problem, z: Floats, weights: Floats) -> Straightening:
    """Bend, in turn, the parameter that a ridge regression on the rest pins best, if a line does worse."""
    plain, weights = unbent(problem), weights / weights.sum()
    x = np.asarray(plain.to_w(z)[0])
    mean, covariance = moments(x, weights)
    found = plain._replace(centre=mean, scale=np.diag(covariance) ** 0.5 + 1e-12)
    features, powers, slopes = found.monomials(x), _powers(len(mean)), np.array(plain.slopes)
    gram, free = features.T * weights @ features, list(range(len(mean)))

    def regression(column: int, degree: int) -> tuple[float, Floats]:
        """The variance that is left, over that at first, and the slopes."""
        used = np.isin(powers - 1, [-1, *set(free) - {column}]).all(1) & ((powers > 0).sum(1) <= degree)
        own, fitted = gram[np.ix_(used, used)], np.zeros(len(used))
        fitted[used] = np.linalg.solve(own + 1e-5 * np.eye(len(own)), gram[used, column + 1])
        return gram[column + 1, column + 1] - fitted @ (2 * gram[column + 1] - gram @ fitted), fitted

    for _ in range(min(_BENT, len(free) - 1)):
        (left, fitted), column = min(((regression(k, 3), k) for k in free), key=lambda each: each[0][0])
        if left < regression(column, 1)[0] / 2:
            slopes[:, column] = fitted * found.scale[column]
        free.remove(column)
    return found._replace(slopes=slopes)
