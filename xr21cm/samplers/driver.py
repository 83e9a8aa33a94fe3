"""Running the sampler that was asked for, and working harder where the checks fail."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from xr21cm.core.errors import InputError, choose
from xr21cm.samplers.evidence import importance
from xr21cm.samplers.result import Run
from xr21cm.samplers.settings import Nested
from xr21cm.samplers.target import Target

PRECISION_RANGE = (0.002, 10.0)


def check_sampler(sampler: object, precision: object) -> str | Nested:
    """The sampler's name or settings, once they and the precision are known to be usable."""
    if not (isinstance(precision, int | float) and PRECISION_RANGE[0] <= precision <= PRECISION_RANGE[1]):
        raise InputError(f"precision is the wanted error on ln Z, from 0.002 to 10; got {precision!r}.")
    names: dict[str, str | Nested] = {"auto": "auto", "importance": "importance", "nested": Nested()}
    return sampler if isinstance(sampler, Nested) else choose("sampler", sampler, names)


def sample(target: Target, sampler: str | Nested, precision: float, report: Callable[[str], None]) -> Run:
    """The run of a checked `sampler`."""
    if isinstance(sampler, Nested) and not sampler.guided:
        from xr21cm.samplers.nested.plain import sample_plain

        return sample_plain(target, sampler, report)
    aim = max(precision, 0.03) if isinstance(sampler, Nested) else precision
    outcome = importance.sample(target, aim, importance.QUICK, report)
    outcome = outcome._replace(run=_checked_against_peak(target, outcome.run))
    if sampler == "importance":
        return outcome.run
    if outcome.run.faults:
        second = importance.sample(target, aim, importance.THOROUGH, report)
        outcome = second._replace(run=_reconciled(second.run, outcome.run))
    if sampler == "auto" and not outcome.run.faults:
        return outcome.run
    from xr21cm.samplers.nested.guided import sample_guided

    nested = sample_guided(
        outcome, sampler if isinstance(sampler, Nested) else Nested(n_live=512), precision, report
    )
    if outcome.run.faults:
        # Both rest on one atlas, so agreement narrows the error but does not clear the doubt about it.
        nested = replace(
            nested, faults=(*nested.faults, *outcome.run.faults), error=max(nested.error, outcome.run.error)
        )
    if isinstance(sampler, Nested) or nested.log_evidence > outcome.run.log_evidence:
        return _reconciled(nested, outcome.run)
    return _reconciled(outcome.run, nested)


def _checked_against_peak(target: Target, run: Run) -> Run:
    """`run`, at fault if its points lead uphill to a far better fit. The next search starts from there."""
    gap = target.maximum(run.z, run.log_likelihood)[1] - run.log_likelihood.max()
    if gap < 5 + target.problem.dimension / 2:
        return run
    return replace(
        run, error=max(run.error, gap), faults=(*run.faults, "a far better fit lies outside its points")
    )


def _reconciled(run: Run, other: Run) -> Run:
    """`run`, with its error widened if `other` found more evidence. Samplers that miss mass err low."""
    gap = other.log_evidence - run.log_evidence
    if gap < 4 * np.hypot(run.error, other.error) and not run.faults:
        return run
    faults = run.faults or (f"another run found a ln Z higher by {gap:.2f}",)
    return replace(run, error=max(run.error, abs(gap)), faults=faults)
