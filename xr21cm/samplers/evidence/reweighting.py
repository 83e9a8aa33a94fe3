"""From the run of a cheap likelihood to that of the exact one, under the same prior."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from xr21cm.core.quantities import Floats
from xr21cm.samplers.result import Run
from xr21cm.samplers.weights import effective_size, systematic_counts

POINTS = 4096
_LEAST_EFFICIENCY = 0.25


def independent_points(weights: Floats, diagnostics: dict[str, float]) -> float:
    """How many independent points would give a posterior mean as precise as a run's."""
    return min(effective_size(weights), diagnostics.get("independent_points", np.inf))


def thinned(run: Run, count: int, rng: np.random.Generator) -> Run:
    """`run` with at most `count` points, whose weights are whole numbers that sum to `count`."""
    copies = systematic_counts(run.weights, count, rng)
    kept = copies > 0
    size = min(independent_points(run.weights, run.diagnostics), effective_size(copies))
    return replace(
        run,
        z=run.z[kept],
        log_likelihood=run.log_likelihood[kept],
        weights=copies[kept].astype(float),
        diagnostics={**run.diagnostics, "independent_points": size},
        log_likelihood_birth=None,
    )


def reweighted(run: Run, exact: Callable[[Floats], Floats]) -> tuple[Run | None, float]:
    """A `thinned` run under the `exact` ln L, or None if the weights degenerate, and their efficiency."""
    log_likelihood, copies = exact(run.z), run.weights
    change = log_likelihood - run.log_likelihood
    if not np.isfinite(shift := change.max()):
        return None, 0.0
    ratios = np.exp(change - shift)
    efficiency = effective_size(np.repeat(ratios, copies.astype(int))) / copies.sum()
    if not efficiency > _LEAST_EFFICIENCY:
        return None, efficiency
    weights, size = copies * ratios, run.diagnostics["independent_points"]
    news = {"reweighting_efficiency": efficiency, "independent_points": efficiency * size}
    found = replace(
        run,
        log_likelihood=log_likelihood,
        weights=weights / weights.sum(),
        log_evidence=float(run.log_evidence + shift + np.log(weights.sum() / copies.sum())),
        error=float(np.sqrt(run.error**2 + (1 / efficiency - 1) / size)),
        diagnostics=run.diagnostics | news,
    )
    return found, efficiency
