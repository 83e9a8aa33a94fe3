"""Gaussian mixtures, evaluated and fitted to weighted points with NumPy or JAX arrays."""

from typing import NamedTuple

import numpy as np

from xr21cm.core.quantities import Floats
from xr21cm.samplers.problem import Tensor
from xr21cm.samplers.weights import effective_size, log_sum, moments, repeat, systematic_counts


class Mixture(NamedTuple):
    log_shares: Tensor  # (component,)
    means: Tensor  # (component, dimension)
    roots: Tensor  # (component, dimension, dimension) lower Cholesky factors
    whiteners: Tensor  # their inverses

    def log_components(self, points: Tensor) -> Tensor:
        """Each component's share times its density, as (..., component) logarithms."""
        xp, (count, dimension) = points.__array_namespace__(), self.means.shape
        shifts = (self.whiteners @ self.means[..., None]).reshape(-1)
        white = points @ self.whiteners.reshape(count * dimension, dimension).T - shifts
        white = white.reshape(*points.shape[:-1], count, dimension)
        log_volumes = xp.log(xp.diagonal(self.roots, axis1=1, axis2=2) * (2 * np.pi) ** 0.5).sum(-1)
        return self.log_shares - log_volumes - 0.5 * xp.einsum("...d,...d->...", white, white)

    def log_density(self, points: Tensor) -> Tensor:
        return log_sum(self.log_components(points))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """(count, dimension) draws, stratified by component."""
        counts = systematic_counts(np.exp(self.log_shares), count, rng)
        normals = np.split(rng.standard_normal((count, self.means.shape[1])), np.cumsum(counts)[:-1])
        return np.concatenate(
            [mean + own @ root.T for mean, root, own in zip(self.means, self.roots, normals, strict=True)]
        )

    def padded(self, count: int) -> "Mixture":
        """The same density with `count` components, so that mixtures share compiled code."""
        shares = np.pad(self.log_shares, (0, count - len(self.means)), constant_values=-np.inf)
        return Mixture(shares, *(np.resize(part, (count, *part.shape[1:])) for part in self[1:]))


def from_moments(shares: Tensor, means: Tensor, covariances: Tensor) -> Mixture:
    xp = covariances.__array_namespace__()
    roots = xp.linalg.cholesky(covariances)
    return Mixture(xp.log(shares / shares.sum() + 1e-300), means, roots, xp.linalg.inv(roots))


def alike(covariances: Tensor, sizes: Tensor, variances: Floats) -> Floats:
    """For many dimensions: a covariance from n points counts n / (n + dimension^2), and their mean the rest.

    That mean leans on a first guess of the `variances`, and drops correlations that are within their errors.
    """
    size = sizes.sum()
    common = (np.tensordot(sizes, covariances, 1) + 3 * np.diag(variances)) / (size + 3)
    scale = np.sqrt(np.outer(np.diag(common), np.diag(common)))
    correlation = common / scale
    kept = correlation**3 / (correlation**2 + (1 - correlation**2) ** 2 / size + 1e-300)
    spectrum, directions = np.linalg.eigh(kept)
    # The sample still knows best how thin its thinnest directions are.
    spectrum = np.maximum(spectrum, 0.7 * (directions * (correlation @ directions)).sum(axis=0))
    trust = (sizes / (sizes + len(common) ** 2) * (sizes < 0.999 * size))[:, None, None]
    return trust * covariances + (1 - trust) * ((directions * spectrum) @ directions.T * scale)


def thin(covariances: Tensor, sizes: Tensor) -> Tensor:
    """For curved ridges: adding a little of the shapes' harmonic mean keeps each whole, but not fat."""
    xp, dimension = covariances.__array_namespace__(), covariances.shape[-1]
    counts = xp.maximum(sizes, 1)[:, None, None]
    precisions = xp.linalg.inv(covariances + 0.01 * xp.eye(dimension) / counts)
    return covariances + dimension * xp.linalg.inv(xp.average(precisions, 0, sizes**2)) / counts


def fit(points: Tensor, weights: Tensor, seeds: Tensor, rounds: int, guess: Floats | None = None) -> Mixture:
    """Expectation-maximisation (Dempster, Laird and Rubin 1977) of (point, dimension) `points`.

    A component starts at each of the `seeds`. Their shapes are held `alike` if there is a `guess` of the
    variances, and are else left `thin`.
    """
    xp, size = points.__array_namespace__(), effective_size(weights)
    mean, covariance = moments(points, weights)
    if guess is None:
        root = xp.linalg.cholesky(covariance + xp.diag(1e-10 * xp.diag(covariance) + 1e-20))
    else:
        root = xp.diag(xp.sqrt(xp.diag(covariance) + 3 * guess / size))
    white, starts = ((each - mean) @ xp.linalg.inv(root).T for each in (points, seeds))
    weights = weights * size / weights.sum()

    def shrunk(covariances: Tensor, sizes: Tensor) -> Tensor:
        return (
            thin(covariances, sizes)
            if guess is None
            else alike(covariances, sizes, guess / np.diag(root) ** 2)
        )

    def improve(mixture: Mixture) -> Mixture:
        logs = mixture.log_components(white)
        memberships = xp.exp(xp.maximum(logs - logs.max(1, keepdims=True), -60))
        memberships = (memberships * (weights / memberships.sum(1))[:, None]).T
        sizes = memberships.sum(1)
        means = memberships @ white / sizes[:, None]
        squares = (memberships[:, None] * white.T).reshape(means.size, len(white)) @ white
        covariances = (
            squares.reshape(mixture.roots.shape) / sizes[:, None, None] - means[..., None] * means[:, None]
        )
        sizes = xp.where(
            sizes >= xp.minimum(len(mean) / 2 if guess is None else 1e-3 * size, sizes.max()), sizes, 0
        )
        return from_moments(sizes, means, shrunk(covariances, sizes))

    first = (
        xp.eye(len(mean)) / 2 if guess is None else shrunk(moments(white, weights)[1][None], size[None])[0]
    )
    mixture = from_moments(xp.ones(len(seeds)), starts, xp.tile(first, (len(seeds), 1, 1)))
    shares, means, roots, whiteners = repeat(rounds, improve, mixture)
    return Mixture(shares, mean + means @ root.T, root @ roots, whiteners @ xp.linalg.inv(root))


def defended(fitted: Mixture, *others: tuple[float, Mixture]) -> Mixture:
    """The filled components of `fitted`, wider copies of them, and `others` at their weights."""
    kept = Mixture(*(part[fitted.log_shares > -100] for part in fitted))
    widening = (1 + 3 / max(kept.means.shape[1], 1) ** 0.5) ** 0.5
    wider = kept._replace(roots=kept.roots * widening, whiteners=kept.whiteners / widening)
    parts = [
        (np.log(weight) + each.log_shares, *each[1:]) for weight, each in [(1, kept), (0.1, wider), *others]
    ]
    log_shares, *rest = map(np.concatenate, zip(*parts, strict=True))
    return Mixture(log_shares - log_sum(log_shares), *rest)
