"""Many worlds with no signal, each drawn from the budget and fitted, for the price of a few fits.

A world has its own strengths, from their posterior, its own errors, from the prior that those give, and its
own noise. The part of its errors that a fit would find is linear. The rest goes through the non-linear model.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special
from scipy.linalg import cho_solve

from xr21cm.core.quantities import Floats
from xr21cm.uncertainty.collapse import Collapsed, Overlap, collapse
from xr21cm.uncertainty.linearise import Linearised
from xr21cm.uncertainty.model import Errors
from xr21cm.uncertainty.sampling import Points

_POINTS = 24  # of the strengths, over which each world's evidence is summed
_VALUES_AT_ONCE = 2**18


def _sum(first: Errors, second: Errors, sign: float = 1) -> Errors:
    modes = tuple(one + sign * other for one, other in zip(first.modes, second.modes, strict=True))
    return Errors(first.fields + sign * second.fields, first.wide + sign * second.wide, modes)


def _world(fit: Linearised, point: Floats, rng: np.random.Generator) -> tuple[list[Floats], Floats]:
    """One world's weighted residuals about the errors that fit it, and the change that those errors make."""
    groups, linear = len(fit.prior.groups), fit.linear
    truth = fit.prior.draw(point[:groups], rng)
    noises = [
        np.exp(variance / 2) * rng.standard_normal(each.root.size) * (each.root > 0)
        for each, variance in zip(fit.antennas, point[groups:], strict=True)
    ]
    reduced = linear.change(truth) + np.concatenate(
        [s.reduced(n) for s, n in zip(fit.skeletons, noises, strict=True)]
    )
    found = linear.errors(
        fit.peak.point[:groups], cho_solve((fit.peak.lower, True), reduced, check_finite=False)
    )
    found = fit.prior.without_room(found)
    moved = _sum(fit.errors, _sum(truth, found, -1))
    residuals = [
        noises[k] + each.root * (each.model(moved, k) - fit.models[k]) for k, each in enumerate(fit.antennas)
    ]
    return residuals, linear.change(found)


def null_worlds(
    fit: Linearised, overlaps: Sequence[Overlap], points: Points, count: int, rng: np.random.Generator
) -> Collapsed:
    """The likelihoods of `count` worlds like that of `fit`."""
    drawn = points.points[rng.choice(len(points.points), count + _POINTS, p=points.with_room)]
    residuals, expected = zip(*(_world(fit, point, rng) for point in drawn[_POINTS:]), strict=True)
    even = np.full(_POINTS, 1 / _POINTS)
    by_antenna = [np.column_stack(each) for each in zip(*residuals, strict=True)]
    return collapse(
        fit,
        overlaps,
        Points(drawn[:_POINTS], np.log(even), even, even, _POINTS, 0),
        by_antenna,
        np.column_stack(expected),
    )


def log_evidences(collapsed: Collapsed, t: Floats) -> Floats:
    """ln of each data set's mean likelihood over (draw, t) spectra from a prior."""
    step, sums = max(_VALUES_AT_ONCE // collapsed.constant.size, 1), []
    for start in range(0, len(t), step):
        values = collapsed.log_likelihoods(t[start : start + step]).reshape(-1, collapsed.left.shape[1])
        top = values.max(axis=0)
        sums.append(top + np.log(np.exp((values - top).astype(np.float32)).sum(axis=0, dtype=float)))
    return special.logsumexp(sums, axis=0) - np.log(len(t))


def log_likelihoods(collapsed: Collapsed, position: int, t: Floats) -> Floats:
    """ln L of each of the (draw, t) spectra, for the data set at `position`."""
    own = {name: getattr(collapsed, name)[..., [position]] for name in ("constant", "slope", "left")}
    pieces = np.array_split(t, -(-len(t) // 1024))
    return np.concatenate(
        [
            special.logsumexp(replace(collapsed, **own).log_likelihoods(each)[..., 0], axis=0)
            for each in pieces
        ]
    )
