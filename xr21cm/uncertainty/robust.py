"""Interference and heavy tails, under a likelihood that must stay Gaussian.

Each datum is judged against the fit to all the others. A corrupt one is flagged. Under heavy tails the rest
become Huber's pseudo-values, model + psi(residual) / mean(psi'), whose least squares are the robust fit and
whose scatter gives its true errors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from xr21cm.core.quantities import Floats
from xr21cm.uncertainty.linearise import Linearised, linearise
from xr21cm.uncertainty.model import Antenna
from xr21cm.uncertainty.prior import Prior
from xr21cm.uncertainty.strengths import NoisePrior, whitened

_MAX_ROUNDS = 15
_GROSS = 8.0  # deviations
_KNEE = 2.4  # deviations: Cauchy's psi then keeps 95% of the efficiency on Gaussian noise
_LOG_VARIANCES = (-32.0, 23.0)
_ANY_NOISE = NoisePrior(*_LOG_VARIANCES, lambda each: np.full_like(each, -np.log(np.ptp(_LOG_VARIANCES))))


class Robust(NamedTuple):
    """The likelihood is that of `fit`, times the noise law's of the `residuals`, times exp(`log_factor`)."""

    fit: Linearised
    residuals: list[Floats]  # of each antenna's data: weighted, and scaled up by what the fit took from them
    log_factor: float


def _left_shares(fit: Linearised) -> Iterator[Floats]:
    """The share of each datum's noise variance that the fit leaves in its residual: 1 - its leverage."""
    start, variances = 0, np.exp(fit.peak.point[-len(fit.antennas) :])
    for own, variance in zip(fit.skeletons, variances, strict=True):
        placed = np.zeros((len(fit.peak.lower), own.rows.size))
        placed[start : start + own.rows.size] = own.noise
        white, start = whitened(fit.peak.lower, placed), start + own.rows.size
        leverage = np.einsum("ij,ij->i", own.spread @ (own.noise - variance * white.T @ white), own.spread)
        yield np.clip(1 - leverage, 1e-4, 1)


def _judged(
    antenna: Antenna, model: Floats, residual: Floats, scale: float, log_range: float | None, heavy: bool
) -> Antenna:
    """`antenna` with its corrupt data flagged, and under `heavy` tails with pseudo-values."""
    used, square = antenna.root > 0, (residual / scale) ** 2
    if log_range is not None:
        share = np.clip(np.mean(square[used] > 25), 1e-3, 0.5)
        peak = np.log(np.where(used, antenna.root, 1) / (scale * np.sqrt(2 * np.pi)))
        used &= square / 2 < np.maximum(peak + log_range - special.logit(share), 8)
    elif heavy:
        # So far out psi is nearly 0, and a fit lets go of a flag faster than of a pseudo-value.
        used &= square < _GROSS**2
    if not heavy:
        return replace(antenna, root=antenna.root * used)
    pull = 1 / (1 + square / _KNEE**2)
    slope = np.mean((pull * (2 * pull - 1))[used])
    return replace(antenna, root=antenna.root * used, data=model + (antenna.data - model) * pull / slope)


def _white_evidence(residual: Floats, root: Floats) -> float:
    """ln Z of weighted residuals as Gaussian noise of unknown level."""
    count = root.size
    best = np.log(root).sum() - count / 2 * (np.log(2 * np.pi * np.mean(residual**2)) + 1)
    return float(best + np.log(4 * np.pi / count) / 2 - np.log(np.ptp(_LOG_VARIANCES)))


def robustly(
    antennas: Sequence[Antenna], prior: Prior, log_ranges: Sequence[float | None], heavy: bool
) -> Robust:
    """`linearise` for noise with `heavy` tails, or with corrupt data that are uniform over a range in K."""
    current, shares = list(antennas), [np.ones(each.root.size) for each in antennas]
    fit, last, moved = None, np.zeros(len(antennas)), np.inf
    for _ in range(_MAX_ROUNDS):
        # Strengths that answered for outliers are no place to start from.
        fit = linearise(current, prior, [_ANY_NOISE] * len(antennas), fit if moved < 0.3 else None)
        pairs = zip(current, _left_shares(fit), shares, strict=True)
        shares = [np.where(each.root > 0, new, old) for each, new, old in pairs]
        residuals = [
            stated.root * (stated.data - model) * np.where(each.root > 0, share**-0.5, share**0.5)
            for stated, each, model, share in zip(antennas, current, fit.models, shares, strict=True)
        ]
        scales = [
            1.483 * np.median(abs(r[a.root > 0])) + 1e-9 for a, r in zip(antennas, residuals, strict=True)
        ]
        moved, last = np.abs(np.log(scales) - last).max(), np.log(scales)
        judged = [
            _judged(*each, heavy)
            for each in zip(antennas, fit.models, residuals, scales, log_ranges, strict=True)
        ]
        if moved < 0.03 and all(np.array_equal(a.root, b.root) for a, b in zip(judged, current, strict=True)):
            break
        current = judged
    assert fit is not None
    white = (
        _white_evidence(
            (each.root * (each.data - model) / np.sqrt(share))[each.root > 0], each.root[each.root > 0]
        )
        for each, model, share in zip(fit.antennas, fit.models, shares, strict=True)
    )
    return Robust(fit, residuals, -sum(white))
