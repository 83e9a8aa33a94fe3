"""Finding the sky and instrument about which the data are linear in their errors.

Each pass learns the strengths, solves for the errors and moves there. Broad bumps, with strengths of their
own, leave room for a signal, which the fields would otherwise swallow.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, cho_solve

from xr21cm.core.quantities import Floats
from xr21cm.uncertainty import skeleton
from xr21cm.uncertainty.model import Antenna, Errors, powers
from xr21cm.uncertainty.prior import Linear, Prior
from xr21cm.uncertainty.skeleton import Skeleton
from xr21cm.uncertainty.strengths import Evidence, Hyperprior, NoisePrior, Peak, climb, whitened

_MAX_PASSES = 25
_SETTLED = 0.05  # the chi-squared of what a step's linear prediction missed
_NEAR = 10.0
_STALE = 2.5  # how far ln of a variance over the noise's may rise before the skeleton is chosen again
_LONGEST_STEP = 0.7  # in ln of any cell's emission


@dataclass(frozen=True)
class Linearised:
    """The data about the errors that fit them best."""

    antennas: Sequence[Antenna]
    prior: Prior
    hyperprior: Hyperprior
    errors: Errors
    models: Sequence[Floats]  # each antenna's data under `errors`
    skeletons: Sequence[Skeleton]
    linear: Linear
    evidence: Evidence
    peak: Peak  # with room for a signal
    chosen_at: Floats  # the point for which the skeletons were chosen
    settled: bool

    def evidence_with(self, added: Sequence[Floats]) -> Evidence:
        """The evidence once something is `added` to each antenna's (datum,) data."""
        models = [model - each for model, each in zip(self.models, added, strict=True)]
        expected = self.linear.change(self.errors)
        return _evidence(self.antennas, self.skeletons, models, expected, self.evidence.matrices)


def _first_errors(antennas: Sequence[Antenna], prior: Prior) -> Errors:
    """The sky-wide terms that bring the stated sky near the data, since these are the least linear."""
    x, ratios = [], []
    for each in antennas:
        stated, seen = each.emission.sum(axis=1), each.data - each.offset
        usable = (each.root > 0) & (stated > 0) & (seen > 0)
        x.append(each.x.mean(axis=1)[usable])
        ratios.append(np.log(seen[usable] / stated[usable]))
    deviations = np.array(prior.budget.sky_wide)
    design = powers(np.concatenate(x), deviations.size) * deviations
    normal = design.T @ design + np.eye(deviations.size) * max(len(design), 1) * 0.005**2
    return prior.none()._replace(wide=deviations * np.linalg.solve(normal, design.T @ np.concatenate(ratios)))


def _first_noise(antenna: Antenna, model: Floats) -> float:
    """A rough noise level, from the fourth differences of the residuals along frequency."""
    used = np.flatnonzero(antenna.root)
    # Data run over (channel, time), and each time is taken in turn.
    used = used[np.argsort(used % antenna.times, kind="stable")]
    rough = np.diff((antenna.data - model)[used], 4) * antenna.root[used][2:-2]
    return max(float(np.median(np.abs(rough))) / 5.6, 1e-6) if rough.size else 1.0


def _evidence(
    antennas: Sequence[Antenna],
    skeletons: Sequence[Skeleton],
    models: Sequence[Floats],
    expected: Floats,
    matrices: Floats,
) -> Evidence:
    """The evidence of the data, whose `models` have errors that change the skeletons' rows by `expected`."""
    reduced, squares, freedom, constant = [], [], [], 0.0
    for antenna, own, model in zip(antennas, skeletons, models, strict=True):
        residual, used = antenna.root * (antenna.data - model), antenna.root[antenna.root > 0]
        reduced.append(own.reduced(residual))
        squares.append(np.sum((residual - own.spread @ reduced[-1]) ** 2))
        freedom.append(used.size - own.rows.size)
        constant += np.log(used).sum() + (own.log_volume - used.size * np.log(2 * np.pi)) / 2
    return Evidence(
        matrices, np.concatenate(reduced) + expected, np.array(squares), np.array(freedom), constant
    )


def _matrices(linear: Linear, skeletons: Sequence[Skeleton]) -> Floats:
    groups, size = len(linear.prior.groups), len(linear.cells)
    matrices = np.zeros((groups + len(skeletons) + 1, size, size))
    linear.covariances(matrices)
    for position, own in enumerate(skeletons):
        matrices[groups + position] = block_diag(*(each.noise * (each is own) for each in skeletons))
    return matrices


def _toward(old: Errors, new: Errors, antennas: Sequence[Antenna]) -> Errors:
    """`new`, or as far toward it as the exponential can be trusted."""
    band = np.linspace(min(each.x.min() for each in antennas), max(each.x.max() for each in antennas), 5)
    of_fields = powers(band, len(old.fields)) @ (new.fields - old.fields)
    longest = np.abs(of_fields + (powers(band, old.wide.size) @ (new.wide - old.wide))[:, None]).max()
    if longest <= _LONGEST_STEP:
        return new

    def between(start: Floats, end: Floats) -> Floats:
        return start + (end - start) * _LONGEST_STEP / longest

    return Errors(
        between(old.fields, new.fields),
        between(old.wide, new.wide),
        tuple(map(between, old.modes, new.modes)),
    )


def linearise(
    antennas: Sequence[Antenna], prior: Prior, noises: Sequence[NoisePrior], start: Linearised | None = None
) -> Linearised:
    """Fit every error, with the most probable strengths, from no error or from `start`."""
    hyperprior, groups = Hyperprior(prior.strength_covariance, noises), len(prior.groups)
    errors = start.errors if start else _first_errors(antennas, prior)
    models = [each.model(errors, position) for position, each in enumerate(antennas)]
    guess = np.append(np.zeros(groups), 2 * np.log(list(map(_first_noise, antennas, models))))
    point = (start.peak.point if start else guess).clip(*hyperprior.bounds)
    chosen_at, settled, missed = start.chosen_at if start else point, False, np.inf
    same = start and all(
        np.array_equal(a.root, b.root) for a, b in zip(antennas, start.antennas, strict=True)
    )
    skeletons = start.skeletons if start and same else []
    for count in range(_MAX_PASSES):
        # Until the steps are nearly linear, the strengths also answer for what they miss.
        if not skeletons or (_rise(point, chosen_at, groups) > _STALE and (missed < _NEAR or count % 4 == 3)):
            chosen_at = np.append(np.maximum(point[:groups], 0), point[groups:])
            skeletons = [
                skeleton.choose(each, k, prior, errors, chosen_at[:groups], np.exp(point[groups + k] / 2))
                for k, each in enumerate(antennas)
            ]
        pairs = enumerate(zip(antennas, skeletons, strict=True))
        linear = Linear(prior, [a.slopes(errors, k, s.rows).times(a.root[s.rows]) for k, (a, s) in pairs])
        before = _evidence(antennas, skeletons, models, linear.change(errors), _matrices(linear, skeletons))
        peak = climb(before, hyperprior, point, np.ones(point.size, bool), 0.3, steps=3 if count == 0 else 20)
        point = peak.point
        best = linear.errors(point[:groups], cho_solve((peak.lower, True), before.reduced))
        errors = _toward(errors, best, antennas)
        models = [each.model(errors, position) for position, each in enumerate(antennas)]
        evidence = _evidence(antennas, skeletons, models, linear.change(errors), before.matrices)
        missed = float(np.sum(whitened(peak.lower, evidence.reduced - before.reduced) ** 2))
        # The derivatives are a step behind, and the second step is the first with the right strengths.
        if (
            settled := count > 1
            and errors is best
            and missed < _SETTLED
            and _rise(point, chosen_at, groups) <= _STALE
        ):
            break
    return Linearised(
        antennas,
        prior,
        hyperprior,
        errors,
        models,
        skeletons,
        linear,
        evidence,
        peak,
        chosen_at,
        settled,
    )


def _rise(point: Floats, chosen_at: Floats, groups: int) -> float:
    """The most that ln of any error's variance has risen, relative to the noise's."""
    change = point - chosen_at
    return float(change[:groups].max(initial=0) - change[groups:].min())
