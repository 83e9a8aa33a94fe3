"""Finding interference in a block of spectra, on (time, channel).

Spikes stand out from a smooth baseline, lines from the mean spectrum, and bursts from each channel's course
in time. Only what is sharp in frequency or brief in time is found, and a cosmic signal is neither.
"""

import numpy as np
from scipy import ndimage, special
from scipy.interpolate import CubicSpline

from xr21cm.core.quantities import Floats
from xr21cm.spectra.outliers import (
    LEAST_NOISE,
    MIN_POINTS,
    Mask,
    Smoothed,
    deviation,
    is_white,
    level,
    median,
    smooth,
)

_CELL = 0.5  # MHz: finer channels are smoothed in cells of this width
_BURST = 6.0  # deviations
_FALSE_ALARM = 0.01
# The highest threshold is used that would miss only this share of the spikes above so many deviations.
_THRESHOLDS, _MISSED, _FAINT = np.arange(4, 2.7, -0.2), 0.004, 4.8
# The points from which noise is measured. Interference that fills half of them counts as noise.
_TIME_WINDOW, _FREQ_WINDOW, _LEAST_VALUES = 61, 15, 150


class Cells:
    """Runs of `size` neighbouring channels."""

    def __init__(self, freq: Floats) -> None:
        self.channels = freq
        self.size = int(max(1, min(_CELL / np.median(np.diff(freq)), freq.size // 128)))
        self.size = self.size if self.size > 2 else 1
        self.freq = self.medians(freq[None])[0]

    def medians(self, values: Floats) -> Floats:
        if self.size == 1:
            return values
        whole = values.shape[1] // self.size * self.size
        result = median(values[:, :whole].reshape(len(values), -1, self.size))
        return result if whole == values.shape[1] else np.column_stack([result, median(values[:, whole:])])

    def spread(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.size, axis=-1)[..., : self.channels.size]

    def interpolated(self, values: Floats) -> Floats:
        return CubicSpline(self.freq, values, axis=1)(self.channels)


def find(values: Floats, weight: Floats, freq: Floats, seconds: Floats, threshold: float | None) -> Mask:
    """Where `values` (time, channel) hold interference. Both axes ascend, and flagged values are NaN."""
    cells = Cells(freq)
    shape = _power_law(cells.medians(values[:: -(-len(values) // 16)]), cells)
    values, root = values / shape, np.sqrt(weight) * shape
    if len(values) < MIN_POINTS:
        return np.array([_in_spectrum(*row, cells, threshold) for row in zip(values, root, strict=True)])
    cell_root = np.nan_to_num(cells.medians(np.where(weight > 0, root, np.nan)))
    windows = max(_FREQ_WINDOW, _LEAST_VALUES // len(values)), _TIME_WINDOW
    coarse = cells.medians(values)
    if cells.size > 1:
        coarse = _levelled(values, smooth(coarse, cells.freq, cell_root, windows), cells)
    in_time = smooth(coarse.T, seconds, cell_root.T, windows[::-1], wide=5)
    baseline, score = in_time.baseline.T, (in_time.residual / in_time.noise).T
    bursts = _bursts(np.nan_to_num(score), cells.size)
    if cells.size > 1:
        fit = smooth(np.where(bursts, np.nan, coarse), cells.freq, cell_root, windows)
        baseline, score = _without_steady_part(values, root, fit, cells, windows)
    elif not is_white(score) or np.isnan(score).sum() > np.isnan(values).sum():
        # The sky changes too fast for the cadence. What is left of it beside a smooth spectrum changes less.
        fit = smooth(values, freq, root, windows)
        slow = smooth((fit.residual / np.where(root > 0, root, np.nan)).T, seconds, root.T, windows[::-1])
        baseline, score = fit.baseline + slow.baseline.T, (slow.residual / slow.noise).T
    flags = cells.spread(bursts)
    score[flags] = 0
    flags |= _spikes(score, threshold, windows[0] * len(values) * cells.size)
    clean = ~flags & np.isfinite(values)
    count, present = clean.sum(axis=0), np.isfinite(values).sum(axis=0)
    quiet = clean.any(axis=1)
    if quiet.any():
        mean = np.sum(values - baseline, axis=0, where=clean) / np.where(count, count, np.nan)
        mean += baseline.mean(axis=0, where=quiet[:, None])
        flags |= _in_spectrum(mean, np.sqrt(count), cells, threshold, len(values))
    # What is left of a channel that is mostly interference cannot be trusted either.
    flags |= (count < np.isfinite(values[quiet]).sum(axis=0) / 2) & (present >= MIN_POINTS)
    return flags & np.isfinite(values)


def _power_law(coarse: Floats, cells: Cells) -> Floats:
    """A curved power law near the spectra, or 1 if they are not positive. Dividing by it eases the fit."""
    typical = median(coarse.T)
    known = np.isfinite(typical)
    if known.sum() < MIN_POINTS or not (typical[known] > 0).all():
        return np.ones(cells.channels.size)
    x, logs = np.log(cells.freq[known]), np.log(typical[known])
    trust = np.ones(x.size)
    for _ in range(6):
        law = np.polynomial.Polynomial.fit(x, logs, 2, w=trust)
        trust = (np.abs(logs - law(x)) + 1e-4) ** -0.5
    return np.exp(law(np.log(cells.channels)))


def _levelled(values: Floats, fit: Smoothed, cells: Cells) -> Floats:
    """Cell medians about the baseline. A spike moves a steep spectrum's own by a whole channel's slope."""
    return fit.baseline + cells.medians(values - cells.interpolated(fit.baseline))


def _without_steady_part(
    values: Floats, root: Floats, fit: Smoothed, cells: Cells, windows: tuple[int, int]
) -> tuple[Floats, Floats]:
    """A baseline that also holds what does not change in time, and the scores about it."""
    baseline = cells.interpolated(fit.baseline)
    residual = values - baseline
    steady = np.nan_to_num(median(residual.T))
    residual -= steady
    residual *= root
    noise = cells.spread(deviation(cells.medians(np.abs(residual)), *windows))
    residual /= np.maximum(noise, LEAST_NOISE * np.abs(fit.baseline).mean() * root.mean())
    return baseline + steady, residual


def _in_spectrum(
    values: Floats, root: Floats, cells: Cells, threshold: float | None, averaged: int = 1
) -> Mask:
    """The lines in one spectrum, which may be the mean of several."""
    if np.isfinite(values).sum() < MIN_POINTS:
        return np.zeros(values.size, dtype=bool)
    row = values[None]
    cell_root = np.nan_to_num(cells.medians(np.where(root > 0, root, np.nan)[None]))

    def smoothed(coarse: Floats) -> Smoothed:
        return smooth(coarse, cells.freq, cell_root, (_LEAST_VALUES // 3, 1), follow_gentle=True)

    fit = smoothed(cells.medians(row))
    if cells.size == 1:
        # Averaging bares the beam's fine structure, which may crowd into a part of the band.
        crowded = 1.3 * ndimage.median_filter(np.nan_to_num(np.abs(fit.residual[0])), _FREQ_WINDOW)
        noise = np.clip(crowded, fit.noise, fit.noise * np.sqrt(averaged))
        score = np.where(fit.gentle, 0, fit.residual / noise)[0]
        return _spikes(score, threshold, min(_LEAST_VALUES // 3, values.size))
    coarse = _levelled(row, fit, cells)
    fit = smoothed(coarse)
    residual = (row - cells.interpolated(fit.baseline)) * root
    window = max(_FREQ_WINDOW * cells.size, _LEAST_VALUES)
    noise = np.maximum(
        deviation(residual, window, 1), LEAST_NOISE * np.abs(fit.baseline).mean() * root.mean()
    )
    # Where the baseline could not follow a gentle feature, its miss counts as noise.
    missed = np.nan_to_num(np.where(fit.gentle, (coarse - fit.baseline) * cell_root, 0))
    score = residual / np.hypot(noise, cells.spread(ndimage.maximum_filter1d(np.abs(missed), 3)))
    return _spikes(score[0], threshold, window)


def _spikes(score: Floats, threshold: float | None, sample: int) -> Mask:
    """Scores beyond `threshold`, or by default beyond one that suits them. The noise is from `sample` values.

    Both signs are cut, or the mean of what is left would be low.
    """
    if threshold is not None:
        return np.abs(score) > threshold
    # A median absolute deviation is 37% efficient.
    chances = np.append(_FALSE_ALARM / score.size, special.ndtr(-_THRESHOLDS))
    certain, *thresholds = -special.stdtrit(0.37 * sample, chances)
    high = score[score > min(certain, _FAINT - 0.3)]
    if not (high > certain).any():
        return np.abs(score) > max(certain, thresholds[0])
    # Cutting into the noise moves a result at random, so cut only as deep as the faint spikes demand.
    missed = special.ndtr(_THRESHOLDS[:, None] - np.maximum(high, _FAINT)).mean(axis=1)
    return np.abs(score) > thresholds[min(np.count_nonzero(missed > _MISSED), len(thresholds) - 1)]


def _bursts(score: Floats, cell_size: int) -> Mask:
    """Cells (time, cell) that stand out from their course in time, alone or with their neighbours."""
    clipped, strong = score.clip(-3, 3), score > _BURST

    def summed(values: Floats, width: int) -> Floats:
        total = ndimage.uniform_filter1d(values, width, axis=1, mode="reflect") * np.sqrt(width)
        # The sky and the gain change alike in neighbouring channels, which then scatter together.
        return total / np.maximum(1, 1.4826 * level(median(np.abs(total).T), _FREQ_WINDOW))

    near = summed(clipped, 9)
    wide = (near > _BURST - 0.7) | ((near > 2) & (summed(np.where(strong, 0, clipped), 65) > _BURST))
    # A strong burst shows its own edges, and a sum would only blur them.
    wide &= (score > 2) | ~ndimage.maximum_filter1d(strong, 9, axis=1)
    wide |= ndimage.minimum_filter1d(score, 3, axis=1) > _BURST - 1.5
    # One strong channel is a spike, but a cell holds several.
    bursts = ndimage.maximum_filter1d(wide, 3, axis=1) | (strong & (cell_size > 1))
    rest = np.sum(clipped, axis=1, where=~bursts) / np.sqrt(np.maximum(1, np.sum(~bursts, axis=1)))
    return bursts | ((bursts.mean(axis=1) > 0.7) & ((rest > 1) | (bursts.mean(axis=1) > 0.9)))[:, None]
