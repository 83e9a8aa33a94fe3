"""Weighted points: their moments, effective size and resampling."""

from typing import Any

import numpy as np

from xr21cm.core.quantities import Floats


def log_sum(values: Any, axis: int = -1) -> Any:
    """ln sum exp, which SciPy takes several times longer over."""
    xp = values.__array_namespace__()
    top = xp.maximum(values.max(axis, keepdims=True), -1e300)
    return xp.log(xp.maximum(xp.exp(values - top).sum(axis), 1e-300)) + top.squeeze(axis)


def systematic_counts(shares: Floats, count: int, rng: np.random.Generator) -> Any:
    """Systematic resampling: how many of `count` draws fall to each share."""
    edges = np.cumsum(shares)
    return np.diff(np.floor(edges / edges[-1] * count + rng.random()).astype(int), prepend=0)


def effective_size(weights: Floats) -> float:
    return float(weights.sum() ** 2 / max((weights**2).sum(), 1e-300))


def flattened(log_weights: Floats, size: float, most: float = 1.0) -> tuple[float, Floats]:
    """The highest power up to `most` at which the weights keep an effective `size`, and those weights."""
    shifted = log_weights - log_weights.max()
    power = most
    while effective_size(weights := np.exp(power * shifted)) < size and power > 1e-30:
        power *= 0.85
    return power, weights


def moments(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    mean = weights @ points / weights.sum()
    centred = (points - mean) * np.sqrt(weights / weights.sum())[:, None]
    return mean, centred.T @ centred


def remoteness(points: Floats, weights: Floats) -> Floats:
    """Each point's largest squared distance from the mean in any one coordinate, in deviations."""
    mean, covariance = moments(points, weights)
    return ((points - mean) ** 2 / (np.diag(covariance) + 1e-300)).max(axis=1, initial=0)
