"""Fitting a receiver to its loads: Gauss-Newton steps, each a closed-form Gaussian posterior.

The noise is in Q, so the design holds the Q that the model predicts. With the measured Q there, as in plain
least squares, the noise pulls T_ns toward zero.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from xr21cm.core.quantities import Floats
from xr21cm.receiver import priors, regression
from xr21cm.receiver.loads import Loads, no_fit, rough_design
from xr21cm.receiver.noise_waves import CURVES, polynomials, response
from xr21cm.receiver.regression import Indices, Normal, Posterior

_BINS = 128
_MAX_STEPS = 12
_OUTLIER = 4.5  # deviations
_APPROXIMATION = 0.01
_MAD = 1.4826
# K over the whole band. It keeps the equations of noiseless loads well conditioned.
_LEAST_NOISE = 1e-4


class Bins:
    """Runs of channels, over each of which a polynomial hardly changes."""

    def __init__(self, freq: Floats) -> None:
        self.band = freq[[0, -1]]
        position = np.floor((freq - freq[0]) / np.ptp(freq) * (_BINS - 1e-9))
        _, self.starts, self.member = np.unique(position, return_index=True, return_inverse=True)
        self.freq = self.sum(freq) / np.bincount(self.member)
        self.polynomials = polynomials(self.freq, self.band, priors.TERMS)

    def sum(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts, axis=-1)


@dataclass(frozen=True)
class Estimate:
    """A receiver's fit. `design` is on (load, bin, unknown), and `weight` on (load, freq) in 1 / K^2."""

    bins: Bins
    shared: priors.Terms
    own: priors.Terms
    terms: Indices
    normal: Normal
    posterior: Posterior
    design: Floats
    weight: Floats
    log_noise: float
    excess: Floats  # each load's scatter between bins, over that between channels

    def unknowns(self, spare: int = 0) -> Indices:
        """The shared unknowns that are fitted, with `spare` more terms in each temperature."""
        return _unknowns(self.shared, self.terms + spare)

    def coefficients(self, values: Floats, spare: int = 0) -> Floats:
        """Values of those unknowns, on (unknown, ...), as coefficients on (curve, term, ...)."""
        return _coefficients(self.shared, self.unknowns(spare), values)


def _unknowns(shared: priors.Terms, terms: Indices) -> Indices:
    limit = np.concatenate([terms, np.full(len(CURVES) - terms.size, priors.TERMS)])
    return np.flatnonzero(shared.order < limit[shared.curve])


def _coefficients(shared: priors.Terms, unknowns: Indices, values: Floats) -> Floats:
    result = np.zeros((len(CURVES), priors.TERMS, *values.shape[1:]))
    result[shared.curve[unknowns], shared.order[unknowns]] = (values.T * shared.scale[unknowns]).T
    return result


def estimate(loads: Loads, terms: Indices, errors: priors.StatedErrors) -> Estimate:
    """Fit the loads. The evidence chooses the number of terms of each temperature whose `terms` is 0."""
    bins, used = Bins(loads.freq), loads.weight > 0
    basis = polynomials(loads.freq, bins.band, priors.TERMS)
    coefficients = _first_guess(loads)
    shared = priors.receiver_terms(coefficients[0, 0], errors)
    own = priors.source_terms(*errors.by_source()[:3])
    columns = shared.followed_by(own)
    shapes = bins.polynomials[:, columns.order] * columns.scale
    free, terms = terms == 0, np.where(terms == 0, 6, terms)
    series = np.arange(5 * priors.TERMS).reshape(5, -1)
    strength, excess = errors.first_strengths(), np.ones(len(used))
    for step in range(_MAX_STEPS):
        now = response(coefficients @ basis.T, loads.s11, loads.receiver_s11)
        if not (now.gain > 0).all():
            raise no_fit(loads)
        residual = loads.temperature - now.gain * loads.ratio - now.offset
        if step < 2:
            weight = _channel_weights(residual, loads.weight / now.gain**2, used)
            total = bins.sum(weight)
            share = weight / np.where(total > 0, total, 1)[:, bins.member]
        slopes = bins.sum(now.derivatives(loads.temperature) * share[:, None])
        binned = bins.sum(residual * share)
        # The residual of a receiver that is all zeros, were the model linear.
        target = binned + np.einsum("lcb,cb->lb", slopes, coefficients @ bins.polynomials.T)
        slopes = np.concatenate([slopes, np.ones_like(slopes[:, :1])], axis=1)
        design = slopes.transpose(0, 2, 1)[..., columns.curve] * shapes
        # Linearising, and holding each polynomial still within a bin, are good to a share of the residual.
        precision = total / (
            1 + total * (_APPROXIMATION * np.median(np.abs(binned), axis=1, keepdims=True)) ** 2
        )
        if not step:
            trust = 1.0 * (_bin_trust(binned * np.sqrt(precision))[0] > 0)
        bin_weight = precision * trust
        normal = _normal_equations(design, target, bin_weight, shared, own)
        before, trusted = terms, trust
        if free.any() and 0 < step < 6:
            terms = regression.choose_terms(
                Posterior(normal, strength), series, terms, free, priors.MAX_TERMS
            )
        unknowns = _unknowns(shared, terms)
        posterior = regression.learn_strengths(
            normal.keeping(unknowns), strength, errors.most_strengths(), 8 if step else 0
        )
        strength = posterior.strength
        coefficients = _coefficients(shared, unknowns, posterior.mean)
        left = target - design[..., unknowns] @ posterior.mean
        moved = np.abs(left - binned) * np.sqrt(bin_weight)
        left -= (design[..., shared.curve.size :] @ posterior.own_mean[..., None])[..., 0]
        trust, excess = _bin_trust(left * np.sqrt(precision))
        if step and moved.max() < 3 and np.allclose(trust, trusted, rtol=0.3) and (terms == before).all():
            break
    weight = share * bin_weight[:, bins.member]
    log_noise = float(np.log(bin_weight[bin_weight > 0] / (2 * np.pi)).sum() / 2)
    return Estimate(bins, shared, own, terms, normal, posterior, design, weight, log_noise, excess)


def _normal_equations(
    design: Floats, target: Floats, weight: Floats, shared: priors.Terms, own: priors.Terms
) -> Normal:
    root = np.sqrt(weight)
    design, target = design * root[..., None], target * root
    matrix, vector = design.transpose(0, 2, 1) @ design, (target[:, None] @ design)[:, 0]
    return Normal(matrix, vector, float(np.vdot(target, target)), shared.family, own.family)


def _first_guess(loads: Loads) -> Floats:
    """Rough coefficients, by least absolute deviations in Q."""
    slopes, basis, ratio = rough_design(loads)
    design = (slopes[..., None] * basis[:, None]).reshape(ratio.size, -1)
    weight = 1 / (np.abs(ratio - np.median(ratio)) + np.median(np.abs(ratio - np.median(ratio))) + 1e-9) ** 2
    for _ in range(8):
        matrix = design.T * weight @ design
        found = np.linalg.solve(
            matrix + np.diag(1e-12 * np.diag(matrix) + 1e-30), design.T @ (weight * ratio)
        )
        miss = np.abs(ratio - design @ found)
        weight = 1 / (miss + 0.3 * miss.min() + 1e-5)
    over_t_ns = found.reshape(5, 3) @ basis.T
    curves = np.vstack([np.ones_like(over_t_ns[0]), over_t_ns[1:]]) / over_t_ns[0]
    coefficients = np.zeros((len(CURVES), priors.TERMS))
    coefficients[:5, :3] = np.linalg.lstsq(basis, curves.T)[0].T
    return coefficients


def _running_median(values: Floats, size: int) -> Floats:
    # SciPy's fast path takes one dimension.
    return ndimage.median_filter(values, min(size, values.size - 1) | 1, mode="mirror")


def _channel_weights(residual: Floats, relative: Floats, used: NDArray[np.bool_]) -> Floats:
    """1 / variance of each channel from the scatter between neighbours, or 0 for a spike."""
    weight = np.zeros_like(residual)
    for load, kept in enumerate(used):
        values, root = residual[load, kept], np.sqrt(relative[load, kept])
        # A third difference is blind to the misfit's slope and curvature.
        scatter = np.pad(np.abs(np.diff(values, 3)), (1, 2), "reflect") * root * (_MAD / np.sqrt(20))
        parts = np.clip(values.size // 256, 1, 16)
        size = values.size // parts
        levels = np.median(scatter[: parts * size].reshape(parts, size), axis=1)
        noise = np.interp(np.arange(values.size), (np.arange(parts) + 0.5) * size, levels) / root
        noise = np.maximum(noise, _LEAST_NOISE * np.sqrt(values.size))
        departure = np.abs(values - _running_median(values, int(np.clip(values.size // 64, 5, 63))))
        spread = max(1.0, _MAD * np.median(departure / noise))
        weight[load, kept] = (departure < _OUTLIER * spread * noise) / noise**2
    return weight


def _bin_trust(scores: Floats) -> tuple[Floats, Floats]:
    """Factors on the bins' weights, from their residuals in deviations, and each load's rms of those.

    The factor is 0 for interference wider than a channel. It also allows for a spectrometer's neighbouring
    channels being correlated, which makes bins scatter more than their channels imply.
    """
    trust, excess = np.zeros_like(scores), np.ones(len(scores))
    for load, kept in enumerate(scores != 0):
        score = scores[load, kept]
        departure = np.abs(score - _running_median(score, 2 * score.size // 5))
        clean = departure < _OUTLIER * max(1.0, _MAD * np.median(departure))
        excess[load] = max(1.0, np.sqrt(np.mean(score[clean] ** 2)))
        trust[load, kept] = clean / excess[load] ** 2
    return trust, excess
