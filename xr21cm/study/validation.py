"""The null test, the residual criterion and their verdict (Tutt et al. 2026, section 5)."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from xr21cm.components.measurement import measure
from xr21cm.core.conventions import label
from xr21cm.core.errors import ConvergenceWarning, unknown
from xr21cm.core.quantities import Floats
from xr21cm.core.threads import one_blas_thread
from xr21cm.fitting.options import ModelOptions
from xr21cm.forward.budget import has_budget
from xr21cm.io.files import PathLike
from xr21cm.models.spectral import Signal
from xr21cm.study import residuals
from xr21cm.study.antennas import Antennas, antenna_list, check_one_sky
from xr21cm.study.estimates import on_own_scale
from xr21cm.study.jobs import Plan, failure
from xr21cm.study.null import with_null_inputs
from xr21cm.study.running import run_jobs

FITS = ("data-signal", "data-foreground", "null-signal", "null-foreground")
_WORDING = ((5, "decisive"), (3, "strong"), (1, "moderate"), (0, "weak"))
_STRONG = 3.0
_NULL_FIT_ERROR = 0.05  # of a world's evidence, which is a mean over draws from the prior
_MEDIAN_ERROR = np.sqrt(np.pi / 2)  # the error of a median over that of a mean
_MEANINGS = {
    "log_bayes_detection": "ln B for a signal in the data",
    "log_bayes_detection_error": "standard error of log_bayes_detection",
    "log_bayes_null": "ln B for a signal in data that have none",
    "log_bayes_null_error": "standard error of log_bayes_null",
    "log_bayes_null_draws": "log_bayes_null for each world or draw of noise",
    "false_alarm_chance": "chance that data with no signal give log_bayes_detection or more",
    "null_pass_rate": "share of null draws that favour no signal",
    "residual_quantile": "chance that noise alone fits worse",
    "z_score": "distance of the signal's parameters from the truth",
    "beta_mean": "posterior mean of the spectral index",
    "beta_sd": "posterior deviation of the spectral index",
}


def validate(
    data: xr.Dataset | Sequence[xr.Dataset],
    noise_level: Any = None,
    *,
    null_draws: int | None = None,
    store: PathLike | None = None,
    workers: int | None = None,
    progress: Any = None,
    **fit: Any,
) -> xr.Dataset:
    """Fit the data and null data, each with and without the signal, and judge the foreground model.

    Parameters
    ----------
    data
        One antenna's spectra with an error budget or a kernel, or a list of several, to fit jointly.
    noise_level
        K at weight 1, known apart from any fit: one, or one for each antenna. The default is each Dataset's.
    null_draws
        Under an error budget, the number of worlds with no signal that are drawn from it and fitted: 100 by
        default. With an exact sky and instrument, the number of draws of noise, on whose median the verdict
        rests. The default is then one set of typical noise, which holds no luck, and 1 is the paper's method.
        Draws share their work, and each ln Z is then good to 0.1 or better.
    store
        A folder that keeps each finished fit, so that a rerun picks up from there.
    workers
        Processes on this machine; by default one for each core, or under an error budget 1, which runs
        the fits in this process.
        An active `dask.distributed` client is used instead.
    progress
        Whether to show a bar. By default it shows in a terminal.
    **fit
        The keywords of `fit`. `precision` defaults to 0.035, which gives Bayes factors good to 0.05.

    Returns
    -------
    Dataset
        The posterior of the data with the signal, and `status` ("passed", "flagged", "undecided" or
        "failed") with its `reason`, `log_bayes_detection`, `log_bayes_null`, their `_error`s,
        `null_pass_rate`, `false_alarm_chance`, `residual_quantile`, and `z_score` where the truth is known.
    """
    plan = plan_for(validate, fit)
    with one_blas_thread():
        antennas = [
            measure(ds).ds for ds in with_null_inputs(plan.options.stated(antenna_list(data)), noise_level)
        ]
    check_one_sky(antennas)
    small = [without_maps(ds) for ds in antennas]
    plan.check(small)
    # Two quick fits would not repay the start of a worker.
    workers = 1 if workers is None and has_budget(small[0]) else workers
    results = run_jobs(plan.jobs(small, plan.token(small), null_draws, whole=True), store, workers, progress)
    result = verdict(results, antennas, plan.signal)
    for ds in antennas:
        if names := [name for name, each in ds.data_vars.items() if "pixel" in each.dims]:
            # A joint result holds each antenna's site and times under its position.
            own = set(ds.coords) - set(ds.dims) - {"healpix", "reference_freq"} if len(antennas) > 1 else ()
            maps = ds[names].drop_vars(own, errors="ignore")
            result = result.merge(maps, compat="override", combine_attrs="override")
    warn_of_faults(result)
    return label(result.drop_encoding())


def plan_for(caller: Callable[..., Any], fit: Mapping[str, Any]) -> Plan:
    """The plan for the keywords that `caller` passes on. A misspelt one may be meant for `caller` itself."""
    names = [
        name
        for function in (caller, ModelOptions, Plan)
        for name, each in inspect.signature(function).parameters.items()
        if each.kind is not each.VAR_KEYWORD
    ]
    for name in fit.keys() - set(names):
        raise unknown("keyword", name, names[1:])
    return Plan(**fit)


def without_maps(ds: xr.Dataset) -> xr.Dataset:
    """What a worker needs of a Dataset."""
    return ds.drop_dims("pixel", errors="ignore")


def wording(log_bayes: float) -> str:
    """The strength of evidence on the scale of Kass and Raftery (1995), worded as in Tutt et al. 2026."""
    if np.isnan(log_bayes):
        return "unknown"
    strength = next(word for least, word in _WORDING if abs(log_bayes) >= least)
    return f"{strength} evidence {'for' if log_bayes > 0 else 'against'} a signal"


def bayes_factors(pairs: Sequence[xr.Dataset]) -> tuple[Floats, Floats]:
    """ln B and its error for fits, or sets of them, that alternate with and without the signal."""
    signal, plain = (
        np.hstack([np.vstack([each.log_evidence, each.log_evidence_error]) for each in pairs[k::2]])
        for k in range(2)
    )
    return signal[0] - plain[0], np.hypot(signal[1], plain[1])


def median_with_error(values: Floats, errors: Floats) -> tuple[float, float]:
    """The median, and the larger of the fits' own error and that which the scatter of the draws implies."""
    scatter = _MEDIAN_ERROR * values.std(ddof=1) / np.sqrt(values.size) if values.size > 1 else 0.0
    return float(np.median(values)), float(np.maximum(np.median(errors), scatter))


def finds_signals(log_bayes: Floats) -> bool:
    """Whether null worlds give strong evidence more often than a sound model can: e^-3 of the time."""
    alarms = int(np.sum(log_bayes > _STRONG))
    return bool(alarms and special.bdtrc(alarms - 1, log_bayes.size, np.exp(-_STRONG)) < 0.05)


def judge(
    null: float,
    null_error: float,
    quantile: float,
    converged: bool,
    edges: str = "",
    worlds: Floats | None = None,
    correlated: bool = False,
) -> tuple[str, str]:
    """The status and its reason. A flag outweighs a doubt.

    The ln B of null `worlds` is judged by its tail. Their median is near 0 whenever the data say little.
    """
    flags = {
        "the residuals are larger than the noise": quantile < residuals.THRESHOLD,
        "neighbouring residuals are correlated, as in smoothed data or a poor fit": correlated,
        "the null test finds a signal": null > null_error if worlds is None else finds_signals(worlds),
        f"the posterior presses on the default prior of {edges}": bool(edges),
    }
    doubts = {
        "the null test is within its error of zero": worlds is None and abs(null) <= null_error,
        "a fit did not converge": not converged,
    }
    for status, reasons in (("flagged", flags), ("undecided", doubts)):
        if any(reasons.values()):
            return status, "; ".join(text for text, holds in reasons.items() if holds)
    return "passed", "both tests pass"


def z_score(draws: xr.Dataset, truth: xr.Dataset, signal: Signal) -> float | None:
    """Eq. 20, if the signal that was fitted is of the kind that was injected."""
    names = [name for name in draws.attrs.get("parameters", "").split() if name in signal.priors]
    kind = truth.get("true_signal_temperature", xr.DataArray()).attrs.get("signal", signal.name)
    if not names or kind != signal.name or any(f"true_{name}" not in truth for name in names):
        return None
    both = draws.assign({f"true_{name}": truth[f"true_{name}"].variable for name in names})
    scaled = [on_own_scale(both, name) for name in names]
    pulls = [np.nan if true is None else float((each.mean() - true) / each.std()) for each, true in scaled]
    return float(np.linalg.norm(pulls) / len(pulls))


def false_alarm_chance(detected: float, nulls: Floats) -> float:
    """The share of the null data, with the data themselves counted in, that reach the `detected` ln B.

    So it is never below 1 / (count + 1), and one set of null data gives none.
    """
    if nulls.size < 2 or np.isnan(detected + nulls.sum()):
        return np.nan
    return float((1 + np.sum(nulls >= detected)) / (1 + nulls.size))


def _median_world(main: xr.Dataset) -> list[xr.Dataset]:
    """What the first fit kept of one of its null worlds, as the fits with and without a signal."""
    if "null_fit" not in main.dims:
        return [failure("")] * 2
    names = [name for name in map(str, main.data_vars) if name.startswith("null_")]
    pair = main[names].rename({name: name.removeprefix("null_") for name in names})
    return [pair.isel(null_fit=k).assign(log_evidence_error=_NULL_FIT_ERROR * (k == 0)) for k in range(2)]


def verdict(results: Sequence[xr.Dataset], antennas: Antennas, signal: Signal) -> xr.Dataset:
    """The first fit, with the statistics and verdict of all. They come in the order of `Plan.jobs`."""
    main, four, ds = results[0], results[:4], antennas[0]
    factors, errors, worlds = *bayes_factors(results), None
    if len(results) == 2:
        worlds = np.asarray(main.get("log_bayes_null_draws", [np.nan]))
        factors, errors = np.append(factors, worlds), np.append(errors, np.full(worlds.size, _NULL_FIT_ERROR))
        four = [*results, *_median_world(main)]
        main = main.drop_dims(["null_fit", "null_draw"], errors="ignore")
    null, null_error = median_with_error(factors[1:], errors[1:])
    quantile = float(main.get("residual_quantile", np.nan))
    converged = all(each.converged for each in results)
    faults = "; ".join(
        f"{FITS[k if k < 2 else 2 + k % 2]}: {each.attrs['faults']}"
        for k, each in enumerate(results)
        if each.attrs.get("faults")
    )
    failed = any("failed" in each.attrs for each in results)
    edges = main.attrs.get("prior_edges", "")
    correlated, main = bool(main.get("correlated", False)), main.drop_vars("correlated", errors="ignore")
    judged = judge(null, null_error, quantile, converged, edges, worlds, correlated)
    status, reason = ("failed", "a fit failed") if failed else judged
    found: dict[str, Any] = {
        "status": status,
        "reason": f"{reason} ({faults})" if faults else reason,
        "detection": wording(factors[0]),
        "converged": np.int8(converged),
        "log_bayes_detection": factors[0],
        "log_bayes_detection_error": errors[0],
        "log_bayes_null": null,
        "log_bayes_null_error": null_error,
        "log_bayes_null_draws": ("null_draw", factors[1:]),
        "null_pass_rate": np.nan if np.isnan(null) else np.mean(factors[1:] < 0),
        "false_alarm_chance": false_alarm_chance(factors[0], factors[1:]),
        "residual_quantile": quantile,
    }
    for name in ("log_evidence", "log_evidence_error", "max_log_likelihood"):
        found[f"fit_{name}"] = "fit", [float(each[name]) for each in four], {"units": "1"}
    blank = np.full(ds.sizes.get("region", 0), np.nan)
    for name in ("beta_mean", "beta_sd") if any("beta_mean" in each for each in four) else ():
        found[name] = ("fit", "region"), np.stack([np.asarray(each.get(name, blank)) for each in four])
    for name in map(str, four[2].data_vars):
        if name.startswith("signal_band"):
            found[f"null_{name}"] = four[2][name].reset_coords(drop=True)
    if "region_bounds" in ds:
        found["region_bounds"] = ds.region_bounds.reset_coords(drop=True)
    score, *others = (z_score(main, each, signal) for each in antennas)
    # Antennas that were given different signals have no one truth.
    if score is not None and all(other == score for other in others):
        found["z_score"] = score
    result = main.assign(found).assign_coords(fit=list(FITS))
    for name in _MEANINGS.keys() & found.keys():
        result[name].attrs = {"long_name": _MEANINGS[name], "units": "1"}
    result.attrs = {name: value for name, value in main.attrs.items() if name != "failed"}
    return result


def warn_of_faults(result: xr.Dataset) -> None:
    if count := int((result.converged == 0).sum()):
        first = np.ravel(result.reason)[np.argmin(np.ravel(result.converged))]
        message = f"In {count} of {result.converged.size} models a fit failed or did not converge: {first}."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
