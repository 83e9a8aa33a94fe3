"""Gaussian mixtures: drawn and evaluated with NumPy or JAX arrays, and fitted to weighted points."""

from typing import Any, NamedTuple

import numpy as np

from xr21cm.core.quantities import Floats
from xr21cm.samplers.weights import effective_size, log_sum, moments, systematic_counts


class Mixture(NamedTuple):
    log_shares: Any  # (component,)
    means: Any  # (component, dimension)
    roots: Any  # (component, dimension, dimension) lower Cholesky factors
    whiteners: Any  # their inverses

    def log_components(self, points: Any) -> Any:
        """Each component's share times its density, as (..., component) logarithms."""
        xp = points.__array_namespace__()
        count, dimension = self.means.shape
        shifts = (self.whiteners @ self.means[..., None]).reshape(-1)
        white = (points @ self.whiteners.reshape(-1, dimension).T - shifts).reshape(
            *points.shape[:-1], count, dimension
        )
        log_volumes = (
            xp.log(xp.diagonal(self.roots, axis1=1, axis2=2)).sum(-1) + dimension * np.log(2 * np.pi) / 2
        )
        return self.log_shares - log_volumes - 0.5 * xp.einsum("...d,...d->...", white, white)

    def log_density(self, points: Any) -> Any:
        return log_sum(self.log_components(points))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        counts = systematic_counts(np.exp(self.log_shares), count, rng)
        normals = np.split(rng.standard_normal((count, self.means.shape[1])), np.cumsum(counts)[:-1])
        return np.concatenate(
            [mean + own @ root.T for mean, root, own in zip(self.means, self.roots, normals, strict=True)]
        )


def from_moments(shares: Any, means: Any, covariances: Any) -> Mixture:
    roots = np.linalg.cholesky(np.asarray(covariances))
    return Mixture(
        np.log(np.asarray(shares) / np.sum(shares)), np.asarray(means), roots, np.linalg.inv(roots)
    )


def _denoised(covariance: Floats, size: float, widths: Floats) -> Floats:
    """A sample covariance without the correlations that its `size` cannot resolve, leaning on `widths`."""
    covariance = (size * covariance + 3 * np.diag(widths**2)) / (size + 3)
    deviations = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(deviations, deviations)
    kept = correlation**3 / (correlation**2 + (1 - correlation**2) ** 2 / size + 1e-300)
    variances, directions = np.linalg.eigh(kept)
    # The sample still knows best how thin its thinnest directions are.
    variances = np.maximum(variances, 0.7 * np.einsum("ij,ik,kj->j", directions, correlation, directions))
    return (directions * variances) @ directions.T * np.outer(deviations, deviations)


def fit(points: Floats, weights: Floats, seeds: Floats, widths: Floats, rounds: int) -> Mixture:
    """Expectation-maximisation from components at `seeds`. Those with few points lean on a common shape."""
    dimension, size = points.shape[1], effective_size(weights)
    mean, covariance = moments(points, weights)
    common = _denoised(covariance, size, widths)
    mixture = from_moments(np.ones(len(seeds)), (mean + seeds) / 2, [common] * len(seeds))
    for _ in range(rounds if len(seeds) > 1 else 1):
        logs = mixture.log_components(points)
        memberships = np.exp(logs - log_sum(logs)[:, None]).T * weights
        memberships = memberships[memberships.sum(axis=1) > 1e-3 * weights.sum()]
        shares = memberships.sum(axis=1) / memberships.sum()
        means, covariances = map(np.array, zip(*(moments(points, own) for own in memberships), strict=True))
        common = _denoised(np.tensordot(shares, covariances, 1), size, widths)
        trust = (shares * size / (shares * size + dimension**2))[:, None, None] * (len(shares) > 1)
        mixture = from_moments(shares, means, trust * covariances + (1 - trust) * common)
    return mixture


def fit_many(points: Floats, weights: Floats, most: int, rounds: int, rng: np.random.Generator) -> Mixture:
    """Expectation-maximisation with up to `most` components, each free to be thin in its own direction."""
    dimension, size = points.shape[1], effective_size(weights)
    mean, covariance = moments(points, weights)
    root = np.linalg.cholesky(covariance + np.diag(1e-10 * np.diag(covariance) + 1e-20))
    # With a column of ones, the products of pairs make each half of a round one matrix product.
    white = np.column_stack([np.ones(len(points)), np.linalg.solve(root, (points - mean).T).T])
    row, column = np.triu_indices(dimension + 1)
    products = white[:, row] * white[:, column]
    weighted = products * (weights * size / weights.sum())[:, None]
    count = int(np.clip(size / (8 * dimension), 1, most))
    seeds = white[rng.choice(len(points), count, p=weights / weights.sum()), 1:]
    logs = 2 * seeds @ white[:, 1:].T - (seeds**2).sum(axis=1, keepdims=True)
    for _ in range(rounds):
        memberships = np.exp(np.maximum(logs - logs.max(axis=0), -60).astype(np.float32))
        packed = (memberships / memberships.sum(axis=0)) @ weighted
        packed = packed[packed[:, 0] >= min(dimension / 2, packed[:, 0].max())]
        sums = np.zeros((len(packed), dimension + 1, dimension + 1))
        sums[:, row, column] = sums[:, column, row] = packed
        sizes, means = sums[:, :1, :1], sums[:, 0, 1:] / sums[:, 0, :1]
        scatter = sums[:, 1:, 1:] - sizes * means[:, :, None] * means[:, None]
        # Leaning on the harmonic mean of the shapes keeps a component whole without fattening it.
        rough = (scatter + 0.01 * np.eye(dimension)) / sizes
        common = np.linalg.inv(np.average(np.linalg.inv(rough), axis=0, weights=sizes.ravel() ** 2))
        covariances = (scatter + dimension * common) / sizes
        shift = np.concatenate([-means[..., None], np.broadcast_to(np.eye(dimension), scatter.shape)], axis=2)
        form = shift.mT @ np.linalg.solve(covariances, shift)
        form[:, 0, 0] += np.linalg.slogdet(covariances)[1] - 2 * np.log(sizes.ravel())
        logs = (form[:, row, column] * np.where(row == column, -0.5, -1)) @ products.T
    return from_moments(sizes.ravel(), mean + means @ root.T, root @ covariances @ root.T)


def product(first: Mixture, second: Mixture) -> Mixture:
    """The mixture of two independent runs of coordinates."""
    pairs = np.indices((len(first.means), len(second.means))).reshape(2, -1)
    split = first.means.shape[1]
    means = np.hstack([first.means[pairs[0]], second.means[pairs[1]]])
    roots = np.zeros((*means.shape, means.shape[1]))
    roots[:, :split, :split], roots[:, split:, split:] = first.roots[pairs[0]], second.roots[pairs[1]]
    return Mixture(
        first.log_shares[pairs[0]] + second.log_shares[pairs[1]], means, roots, np.linalg.inv(roots)
    )
