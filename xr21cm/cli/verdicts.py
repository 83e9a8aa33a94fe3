"""A validation's outcome in plain words: the verdict, the chance of a false alarm, and what limits it."""

import numpy as np
import xarray as xr

from xr21cm.forward.budget import has_budget
from xr21cm.study.estimates import estimate

_STRONG = 3  # ln B
_LEAST_SHARE = 0.05
_SOURCES = {
    "sky": "errors in the sky map",
    "noise": "noise",
    "beam": "errors in the beam",
    "pointing": "errors of pointing",
    "sun": "the Sun",
    "prior": "its prior",
    "all": "all errors but noise",
}


def source_name(source: str) -> str:
    return _SOURCES.get(source, f"errors in the {source}")


def largest_shares(shares: xr.DataArray) -> str:
    ordered = shares.to_series().sort_values(ascending=False)
    return ", ".join(
        f"{source_name(name)} ({share:.0%})" for name, share in ordered.items() if share >= _LEAST_SHARE
    )


def estimates(posterior: xr.Dataset, names: list[str]) -> str:
    """Those of the parameters `names` that were free."""
    return ", ".join(
        estimate(posterior, name) for name in posterior.attrs["parameters"].split() if name in names
    )


def is_detection(result: xr.Dataset) -> bool:
    return bool(result.status == "passed" and result.log_bayes_detection >= _STRONG)


def verdict(result: xr.Dataset) -> str:
    status, log_bayes = result.status.item(), float(result.log_bayes_detection)
    if status == "failed":
        return f"There is no result, because {result.reason.item()}."
    if status != "passed":
        return f"No signal can be trusted, because {result.reason.item()}."
    finding = "A signal is detected" if is_detection(result) else "No signal is detected"
    return (
        f"{finding}. The data give {result.detection.item()} (ln B = {log_bayes:.1f}), and both checks pass."
    )


def false_alarm(result: xr.Dataset, budget: bool) -> str:
    """`budget` says whether the null data were drawn from an error budget, or hold noise alone."""
    nulls, chance = result.log_bayes_null_draws.dropna("null_draw"), float(result.false_alarm_chance)
    if np.isnan(chance):
        return "Not measured." if budget else "Not measured. It needs an error budget, or several null_draws."
    count = int((nulls >= result.log_bayes_detection).sum())
    percent = f"{chance:.0%}" if chance > 0.0095 else f"{100 * chance:.1g}%"
    size = f"About {percent}" if count else f"About {percent} or less"
    kind = "simulated skies and instruments" if budget else "draws of noise"
    return f"{size}: of {nulls.size} {kind} with no signal, {count or 'none'} gave as much evidence for one."


def limits(posterior: xr.Dataset) -> str:
    if not has_budget(posterior):
        return (
            "The sky map and the instrument are taken to be exact. Any error in them is not counted, and "
            "could pass for a signal."
        )
    return (
        f"The variance of the signal's depth comes from {largest_shares(posterior.error_share)}. An exact "
        f"sky and instrument would make its error {float(posterior.error_inflation):.1f} times smaller."
    )


def findings(result: xr.Dataset, posterior: xr.Dataset) -> dict[str, str]:
    """What is said of a model after its verdict, by heading."""
    return {
        "Chance of a false alarm": false_alarm(result, has_budget(posterior)),
        "What limits the result": limits(posterior),
    }
