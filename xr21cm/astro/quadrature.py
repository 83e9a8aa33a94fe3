"""Integration and interpolation as fixed weights, so that a model pays only for matrix products."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xr21cm.core.quantities import Floats


def gauss(low: ArrayLike, high: ArrayLike, count: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre points and weights between `low` and `high`, along a new last axis."""
    points, weights = np.polynomial.legendre.leggauss(count)
    start = np.asarray(low, dtype=float)[..., None]
    half = (np.asarray(high, dtype=float)[..., None] - start) / 2
    return start + half * (points + 1), half * weights


def lagrange_weights(stencil: Any, x: Any) -> list[Any]:
    """The weight of each node in the polynomial through them, at `x`. Takes NumPy or JAX arrays."""
    weights = []
    for k, node in enumerate(stencil):
        weight = 1.0
        for other in [*stencil[:k], *stencil[k + 1 :]]:
            weight = weight * (x - other) / (node - other)
        weights.append(weight)
    return weights


def local_weights(nodes: Floats, x: Floats, points: int) -> tuple[NDArray[np.intp], Floats]:
    """The indices and weights, along a new first axis, of the `points` ascending `nodes` around each `x`."""
    points = min(points, nodes.size)
    first = np.clip(np.searchsorted(nodes, x) - points // 2, 0, nodes.size - points)
    index = np.add.outer(np.arange(points), first)
    return index, np.array(np.broadcast_arrays(x, *lagrange_weights(nodes[index], x))[1:])


def integration_matrix(nodes: Floats, x: Floats, weight: Floats, points: int = 6) -> Floats:
    """The matrix from values on `nodes` to the sum, over the last axis, of `weight` x their value at `x`."""
    x, weight = np.broadcast_arrays(x, weight)
    index, share = local_weights(nodes, x, points)
    rows = np.arange(x[..., 0].size).reshape(*x.shape[:-1], 1)
    sums = np.bincount((rows * nodes.size + index).ravel(), (share * weight).ravel(), rows.size * nodes.size)
    return np.asarray(sums, dtype=float).reshape(*x.shape[:-1], nodes.size)


def interpolation_matrix(nodes: Floats, x: Floats, points: int = 4) -> Floats:
    """The matrix from values on ascending `nodes` to their local polynomial at `x`."""
    return integration_matrix(nodes, x[..., None], np.ones(1), points)
