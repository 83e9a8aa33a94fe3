"""The evidences of many problems that differ only in their noise, from the proposal of a typical one.

Charts are solved anew for each problem, so the thin directions follow its noise exactly. The others move and
keep their widths: where ln p changes by b . y, a Gaussian of covariance C moves by C b. The outer parameters
are far from Gaussian, so their components are given new shares instead.
"""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace

import numpy as np

from xr21cm.core.quantities import Floats
from xr21cm.samplers.evidence import importance
from xr21cm.samplers.mcmc.chains import Chains
from xr21cm.samplers.problem import Problem, log_prior
from xr21cm.samplers.proposal.atlas import Atlas
from xr21cm.samplers.proposal.chart import Chart
from xr21cm.samplers.proposal.conditional import Conditional
from xr21cm.samplers.proposal.cover import traversed
from xr21cm.samplers.target import Target
from xr21cm.samplers.weights import effective_size, log_sum, moments, resampled, tempered

_PROBES = 512  # points that show how a problem differs
_DRAWS, _EFFECTIVE = 1024, 175  # draws that are worth fewer points than that miss mass, and need chains
_FEWEST = 5  # under which they cannot start chains either


def _follower(atlas: Atlas, chart: Chart, density: Conditional) -> Callable[[Target], Conditional]:
    """The function that suits one chart's `density` to another problem."""
    inner, noise = atlas.target.problem.inner, atlas.target.problem.outer.stop
    w, log_density = density.draw(atlas.target.rng, _PROBES)

    def log_ratio(target: Target) -> Floats:
        at, log_likelihood = traversed(target, atlas.rows, chart, w, True)
        return np.fmax(log_likelihood + log_prior(at.z) - at.log_stretch - log_density, -1e100)

    typical, features = log_ratio(atlas.target), density.features(w[:, inner:])[0]
    roots = (tempered(typical, _PROBES / 3)[1] * (typical > typical.max() - 15)) ** 0.5
    y = np.hstack([w[:, :inner] - features @ density.slopes, w[:, noise:]])
    (mean, covariance), members = moments(y, roots**2), features[:, w.shape[1] - inner :]
    design = np.hstack([y - mean, features[:, : noise - inner], members])
    solver = np.linalg.pinv(design * roots[:, None], 1e-8)[: len(mean)] * roots

    def follow(target: Target) -> Conditional:
        own, (within, outer) = log_ratio(target), density[:2]
        slopes = solver @ (own - typical - np.median(own - typical)).clip(-30, 30)
        shift = np.insert(covariance @ slopes, inner, np.zeros(noise - inner))
        masses = tempered(own - (y - mean) @ slopes, 12)[1] @ members
        shares = np.log(0.7 * masses / masses.sum() + 0.3 * np.exp(outer.log_shares))
        return density._replace(
            inner=within._replace(means=within.means + shift[:inner]),
            outer=outer._replace(log_shares=shares, means=outer.means + shift[inner:]),
        )

    return follow


def _evidence(chains: Chains, atlas: Atlas, precision: float) -> tuple[float, float]:
    drawn = atlas.draw(_DRAWS)
    weights = np.exp(drawn.log_ratio - (total := log_sum(drawn.log_ratio)))
    if effective_size(weights) > max(_EFFECTIVE, 1 / (precision**2 + 1 / _DRAWS)):
        return total - np.log(_DRAWS), precision
    if effective_size(weights) < _FEWEST:
        return np.nan, np.nan
    chains.target = atlas.target
    chains.z = resampled(np.asarray(drawn.z), weights, len(chains.z), atlas.target.rng)
    chains.pace = chains.pace._replace(draws=8, least=2, independent=int(30 / precision), for_tails=0)
    run = importance.refine(chains, atlas, precision, importance.QUICK, lambda _: None).run
    # Chains that start from so few draws share a lag, which their scatter does not show.
    return (np.nan, np.nan) if run.faults else (run.log_evidence, max(run.error, precision))


def evidences(typical: Target, problems: Iterable[Problem], precision: float) -> Floats:
    """ln Z and its error, as (problem, 2), or NaN where a check fails. The model must not be costly."""
    # Noise moves loosely pinned directions further than a chart's few steps can follow.
    typical.firm = 100.0
    run, atlas, _, chains = importance.sample(typical, 0.03, importance.QUICK, lambda _: None)
    if run.faults:
        return np.array([(np.nan, np.nan) for _ in problems])
    followers, found = (
        [_follower(atlas, *each) for each in zip(atlas.charts, atlas.densities, strict=True)],
        [],
    )
    for problem in problems:
        target = Target(problem, typical.rng)
        own = replace(atlas, target=target, densities=[follow(target) for follow in followers])
        found.append(_evidence(copy(chains), own, min(precision, 0.1)))
    return np.array(found)
