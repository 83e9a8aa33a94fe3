"""Robust smooth baselines, and how far each value stands from them.

The baseline b is Whittaker's smoother, which minimises sum w (y - b)^2 + stiffness x sum (4th difference of
b)^2. It is loosened step by step until the residuals are white, and outliers lose their weight on the way.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, ndimage

from xr21cm.core.quantities import Floats

Mask = NDArray[np.bool_]
MIN_POINTS = 8
LEAST_NOISE = 3e-7  # of the values: no radiometer is quieter
_ORDER = 4
_MAD = 1.4826
# At each step the baseline follows waves longer than this many points.
_WAVELENGTHS = (48, 24, 13, 8, 5.5, 4)
_PROBES = 96
# Noise may be this many times its trend. Beyond that it is crowded interference, as in the FM band.
_LOUDEST = 3.0


@dataclass(frozen=True)
class Smoothed:
    """Arrays on (row, point). `residual` is from the others' prediction, scaled to one point's noise."""

    baseline: Floats
    residual: Floats
    noise: Floats
    gentle: Mask  # where the residual is large but has no sharp edge
    error: float  # the mean logarithm of the error of prediction


def median(values: Floats) -> Floats:
    """The median along the last axis without NaN. Sorting is many times faster than `numpy.nanmedian`."""
    ordered = np.array(values, order="C")
    ordered.sort(axis=-1)
    count = np.count_nonzero(ordered == ordered, axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, k.clip(0), axis=-1) for k in ((count - 1) // 2, count // 2))
    return (low[..., 0] + high[..., 0]) / 2


def level(values: Floats, window: int) -> Floats:
    """The running median of one row of positive values, across its gaps, and at most `_LOUDEST` trends."""
    known = np.flatnonzero(values > 0)
    if not known.size:
        return np.full(values.size, 1e-150)
    logs, place = np.log(values[known]), np.vander(known / values.size - 0.5, min(3, 1 + known.size // 16))
    size = min(window, known.size - 1) | 1
    rough = ndimage.median_filter(logs, min(size, 15), mode="mirror")
    trend = np.full_like(rough, np.median(rough))
    for reach in (3.0, 1.0, 0.5):
        trend = place @ np.linalg.solve(place.T @ place, place.T @ np.minimum(rough, trend + reach))
    # With the trend out, a window that is mirrored at an end is not biased.
    local = ndimage.median_filter(logs - trend, size, mode="mirror")
    return np.exp(np.interp(np.arange(values.size), known, trend + np.minimum(local, np.log(_LOUDEST))))


def deviation(residual: Floats, window: int, across: int) -> Floats:
    """The robust deviation on (row, point): one factor from `window` points, and one from `across` rows."""
    size = np.abs(residual)
    if len(size) == 1:
        return _MAD * level(size[0], window)[None]
    rows = level(median(size), across if len(size) >= MIN_POINTS else 1)[:, None]
    return _MAD * rows * level(median((size / rows).T), window)


def _penalty(x: Floats, wide: float) -> Floats:
    """The lower bands of D'D for divided differences D, none of which spans a step of `wide` usual ones."""
    steps = np.diff(x) / np.median(np.diff(x))
    points = np.lib.stride_tricks.sliding_window_view(np.append(0, steps.clip(0.3).cumsum()), _ORDER + 1)
    differences = 24 / (points[:, :, None] - points[:, None, :] + np.eye(_ORDER + 1)).prod(axis=-1)
    differences *= np.diff(points).max(axis=1, keepdims=True) < wide
    bands = np.zeros((x.size, _ORDER + 1))
    for band in range(_ORDER + 1):
        for k in range(_ORDER + 1 - band):
            bands[k : x.size - _ORDER + k, band] += differences[:, k] * differences[:, k + band]
    return bands


def _solve(penalty: Floats, weight: Floats, right: Floats) -> Floats:
    """All rows as one banded system, in which no band joins one row to the next."""
    bands = np.tile(penalty, (len(weight), 1))
    bands[:, 0] += weight.ravel()
    return linalg.solveh_banded(bands.T, right, overwrite_ab=True, lower=True, check_finite=False)


def _leverage(penalty: Floats, weight: Floats) -> Floats:
    """The share that a point of weight 1 has in its own baseline, among points of this `weight`."""
    # Impulses this far apart hardly feel each other.
    comb = np.arange(len(penalty)) % _PROBES
    response = _solve(penalty, weight[None], (comb[:, None] == np.arange(_PROBES)) * 1.0)
    own = response[np.arange(comb.size), comb]
    return (own / (1 + (1 - weight) * own)).clip(0, 1 - 1e-9)


def smooth(
    values: Floats,
    x: Floats,
    root_weight: Floats,
    windows: tuple[int, int],
    wide: float = np.inf,
    follow_gentle: bool = False,
) -> Smoothed:
    """Smooth each row of `values` (row, point), which is NaN where it is flagged, along ascending `x`.

    `windows` are those of `deviation`. The baseline breaks at steps of `wide` usual ones. With
    `follow_gentle`, a bump without a sharp edge belongs to the baseline, however high it is.
    """
    unit, known = _penalty(x, wide), np.isfinite(values)
    centre = np.nan_to_num(median(values))[:, None]
    centred = np.where(known, values - centre, 0)
    least = LEAST_NOISE * np.abs(centre) * root_weight + 1e-150
    # A running median has no share in the wildest values, which gives the first weights.
    padded = np.pad(centred, ((0, 0), (3, 3)), "reflect")
    baseline = ndimage.median_filter(padded.ravel(), 7).reshape(padded.shape)[:, 3:-3]
    steps = np.diff(values, append=np.nan)
    weight = known * _trust(
        (centred - baseline) / (2 * deviation(steps, *windows) + LEAST_NOISE * np.abs(centre) + 1e-150)
    )
    gentle, best = np.zeros_like(known), None
    for wavelength in _WAVELENGTHS:
        penalty = unit * (2 * np.sin(np.pi / wavelength)) ** (-2 * _ORDER)
        # A slight pull toward the last baseline holds a row that has too few points.
        pull = 1e-10 + 1e-14 * penalty[:, 0].max()
        leverage = _leverage(penalty, known.mean(axis=0) + pull)
        root = np.sqrt(1 - leverage)
        scale = np.where(known & (leverage < 0.99), root_weight, np.nan)
        for sweep in range(3 if best is None else 2):
            right = (weight * centred + pull * baseline).ravel()
            baseline = _solve(penalty, weight + pull, right).reshape(values.shape)
            residual = (centred - baseline) * (root + weight * (leverage / root)) * scale
            if sweep != 2:
                noise = np.maximum(deviation(residual, *windows), least)
            score = residual / noise
            if follow_gentle:
                gentle = _gentle(score, values, root_weight / noise)
            weight = np.where(gentle | np.isnan(score), known, _trust(score))
        error = (
            float(np.mean(np.log(noise / root), where=leverage < 0.99)) if (leverage < 0.99).any() else np.inf
        )
        if best and error > best.error + 0.02 and not best.gentle.any() and _roughness(score) > 0.8:
            break
        best = Smoothed(baseline + centre, residual, noise, gentle, error)
        if is_white(score) and not gentle.any():
            break
    assert best is not None
    return best


def is_white(score: Floats) -> bool:
    """Whether neighbours along the rows are as good as independent."""
    return not _roughness(score) < 0.95


def _roughness(score: Floats) -> float:
    """The scatter between neighbours, which is 1 for white noise."""
    some = score[:: -(-score.size // 20_000)]
    return float(median(np.abs(np.diff(some)).ravel()) / (np.sqrt(2) * median(np.abs(some).ravel()) + 1e-150))


def _gentle(score: Floats, values: Floats, per_deviation: Floats) -> Mask:
    """Runs of high or low scores around which the fourth difference is small."""
    edge = np.pad(np.abs(np.diff(values, _ORDER)), ((0, 0), (2, 2))) * per_deviation / np.sqrt(70)
    height = np.nan_to_num(np.abs(score))
    edge, peak = (ndimage.maximum_filter1d(np.nan_to_num(each), 7) for each in (edge, height))
    runs = sum(ndimage.minimum_filter1d(np.nan_to_num(sign * score), 3) > 2 for sign in (1, -1))
    return (ndimage.maximum_filter1d(runs, 5) > 0) & (edge < np.maximum(3.5, 0.2 * peak))


def _trust(score: Floats) -> Floats:
    """Weights that fall fast above 3 deviations. Interference adds power, so they fall slowly below -3."""
    trust = 1 / np.fmax(np.minimum(score * score, 1e30) / 9, 1)
    return np.where(score > 0, trust * trust * trust, trust)
