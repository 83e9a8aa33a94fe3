"""`receiver.solve`: a receiver's posterior as a Dataset, with how well each load closes."""

import numbers
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError, MisfitWarning, unknown
from xr21cm.core.quantities import Floats
from xr21cm.core.settings import number
from xr21cm.core.threads import one_blas_thread
from xr21cm.receiver import priors
from xr21cm.receiver.estimation import Estimate, estimate
from xr21cm.receiver.loads import MIN_CONTRAST, Loads, check_loads, no_fit
from xr21cm.receiver.noise_waves import CURVES, TEMPERATURES, polynomials, response
from xr21cm.receiver.regression import Indices, Posterior
from xr21cm.receiver.variables import as_parts, labelled

# Errors beyond these are mistakes, and too large to linearise.
_BELIEVABLE = {"temperature": 10.0, "s11": 0.03}
_BELIEVABLE_EXCESS = 10.0


def solve(
    loads: xr.Dataset,
    terms: int | Mapping[str, int] | None = None,
    *,
    temperature_error: float = 0.1,
    s11_error: float = 1e-4,
) -> xr.Dataset:
    """The five noise-wave temperatures of a receiver, as a Gaussian posterior.

    Errors in the loads' temperatures and in all reflections are integrated out. Each load's noise is measured
    from its spectrum, and its interference is left out. The result has `t_ns`, `t_load`, `t_unc`, `t_cos` and
    `t_sin` with their errors, each load's `residual`, and its `closure` and `closure_error` when it is left
    out.

    Parameters
    ----------
    loads
        `switch_ratio(load, freq)`, complex `s11(load, freq)`, `temperature(load)` in K and complex
        `receiver_s11(freq)`, as `read_loads` gives. It may have `weight`, and for loads behind cables
        `cable_gain(load, freq)` and `cable_temperature(load)`.
    terms
        The number of polynomial terms: one for all, or by name, as in {"t_ns": 6}. The evidence chooses the
        rest.
    temperature_error, s11_error
        The least error of a thermometer in K, and of the real and imaginary parts of a reflection. Where the
        loads disagree by more, the evidence raises them; `learnt_error` has the outcome.
    """
    errors = priors.StatedErrors(
        max(number(temperature_error, "temperature_error", "K", 0, _BELIEVABLE["temperature"]), 1e-6),
        max(number(s11_error, "s11_error", "", 0, _BELIEVABLE["s11"]), 1e-9),
    )
    checked = check_loads(loads)
    with one_blas_thread():
        try:
            found = estimate(checked, _terms(terms), errors)
            solution = _describe(checked, found, errors)
        except np.linalg.LinAlgError as error:
            raise no_fit(checked) from error
    _warn_of_misfit(solution, found)
    return solution


def _terms(given: Any) -> Indices:
    by_name = given if isinstance(given, Mapping) else dict.fromkeys(TEMPERATURES, given)
    for name, count in by_name.items():
        if name not in TEMPERATURES:
            raise unknown("temperature", name, TEMPERATURES)
        if count is not None and not (
            isinstance(count, numbers.Integral) and 1 <= int(count) <= priors.MAX_TERMS
        ):
            raise InputError(f"terms must be whole numbers from 1 to {priors.MAX_TERMS}; got {count!r}.")
    return np.array([by_name.get(name) or 0 for name in TEMPERATURES])


def _describe(loads: Loads, found: Estimate, errors: priors.StatedErrors) -> xr.Dataset:
    basis = polynomials(loads.freq, found.bins.band, priors.TERMS)
    coefficients = found.coefficients(found.posterior.mean)
    # What the evidence cannot see is not thereby zero: further terms, and errors that all reflections share.
    strength, hidden = found.posterior.strength.copy(), [priors.ANALYSER, priors.RECEIVER]
    strength[hidden] = np.maximum(strength[hidden], strength[priors.S11])
    longer = Posterior(found.normal.keeping(found.unknowns(priors.SPARE_TERMS)), strength)
    modes = found.coefficients(np.column_stack([longer.root, longer.mean]), priors.SPARE_TERMS)
    modes[..., -1] -= coefficients
    curves = coefficients @ basis.T
    deviation = np.sqrt((basis @ (modes[:5] @ modes[:5].transpose(0, 2, 1)) * basis).sum(axis=-1))
    now = response(curves, loads.s11, loads.receiver_s11)
    residual = np.where(loads.weight > 0, now.gain * loads.ratio + now.offset - loads.temperature, np.nan)
    closure, closure_error = _left_out(loads, found, now.derivatives(loads.temperature), basis)
    closure += residual
    used, per_load = found.weight > 0, ("load", "freq")

    def kelvin(dims: Any, values: Floats, text: str) -> xr.Variable:
        return xr.Variable(dims, values, {"long_name": text, "units": "K"})

    def rms(values: Floats, text: str) -> xr.Variable:
        return kelvin("load", np.sqrt(np.mean(values**2, axis=1, where=used)), f"rms {text}")

    variables: dict[str, Any] = {}
    for k, (name, text) in enumerate(TEMPERATURES.items()):
        variables[name] = kelvin("freq", curves[k], text)
        variables[f"{name}_error"] = kelvin("freq", deviation[k], f"standard error of {name}")
    variables |= {
        "residual": kelvin(per_load, residual, "calibrated less known temperature"),
        "closure": kelvin(per_load, closure, "residual when the load is left out"),
        "closure_error": kelvin(per_load, closure_error, "expected deviation of closure"),
        "residual_rms": rms(residual, "residual"),
        "closure_rms": rms(closure, "closure"),
        "closure_error_rms": rms(closure_error, "expected closure"),
        "weight": (per_load, found.weight),
        "terms": ("quantity", found.terms, {"long_name": "number of polynomial terms"}),
        "learnt_error": (
            "error_source",
            errors.by_source() * found.posterior.strength[1:],
            {"long_name": "deviation of each kind of error, in K for temperature"},
        ),
        "log_evidence": found.posterior.log_evidence() + found.log_noise,
        "coefficient": (("curve", "term"), coefficients, {"long_name": "Legendre coefficient over band"}),
        "coefficient_modes": (("curve", "term", "mode"), modes, {"long_name": "root of their covariance"}),
        "band": ("end", found.bins.band, {"long_name": "band of the polynomials", "units": "MHz"}),
        "receiver_s11": as_parts(loads.receiver_s11),
    }
    coords = {"freq": loads.freq, "load": loads.names, "curve": list(CURVES), "part": ["real", "imaginary"]}
    coords |= {"quantity": list(TEMPERATURES), "error_source": list(priors.SOURCES)}
    return labelled(xr.Dataset(variables, coords))


def _left_out(loads: Loads, found: Estimate, slopes: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """How each load's residual changes when it is left out, and the deviation then expected of it."""
    change, variance = np.full((2, *loads.ratio.shape), np.nan)
    unknowns, posterior = found.unknowns(), found.posterior
    for load, design in enumerate(found.design):
        if np.ptp(np.delete(loads.temperature.mean(axis=1), load)) < MIN_CONTRAST:
            continue  # without the only hot load there is no solution
        mean, root = posterior.without(load)
        change[load] = (found.coefficients(mean - posterior.mean) @ basis.T * slopes[load]).sum(axis=0)
        own = design[:, found.shared.curve.size :] * posterior.strength[found.own.family]
        smooth = ((design[:, unknowns] @ root) ** 2).sum(axis=1) + (own**2).sum(axis=1)
        used = found.weight[load] > 0
        noise = (
            np.interp(loads.freq, loads.freq[used], 1 / found.weight[load, used]) / found.excess[load] ** 2
        )
        variance[load] = np.interp(loads.freq, found.bins.freq[smooth > 0], smooth[smooth > 0]) + noise
    return change, np.sqrt(variance)


def _warn_of_misfit(solution: xr.Dataset, found: Estimate) -> None:
    learnt = dict(zip(priors.SOURCES, solution.learnt_error.to_numpy(), strict=True))
    if found.excess.max() > _BELIEVABLE_EXCESS or any(learnt[k] > most for k, most in _BELIEVABLE.items()):
        worst = solution.residual_rms.to_numpy().argmax()
        warnings.warn(
            f"These loads fit no one receiver: {str(solution['load'].to_numpy()[worst])!r} misses by "
            f"{float(solution.residual_rms[worst]):.3g} K rms, and the errors have grown to match. Check "
            "that each spectrum has its own load's s11 and temperature, and the band; see "
            ".reach.plot_closure().",
            MisfitWarning,
            stacklevel=3,
        )
