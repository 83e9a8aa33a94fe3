"""What limits an experiment, and how it should spend its time."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.core.settings import number
from xr21cm.core.threads import one_blas_thread
from xr21cm.planning.experiment import Antennas, Exposure, Truth, is_resolved, observations, response_of
from xr21cm.planning.forecast import DECISIVE
from xr21cm.planning.response import Response
from xr21cm.planning.typical import TypicalWorld
from xr21cm.uncertainty.shares import source_variances

_TIGHTEST = 1e-4  # the least factor on a source's deviations that is tried
_HALVINGS = 7
_SCHEDULE_STEPS = 30
_LEAST_SHARE = 1e-6


def _one(noise: Any, hours: Any, receiver_temperature: Any) -> Exposure:
    exposure = Exposure.of(noise, hours, receiver_temperature)
    if exposure.values.ndim:
        raise InputError(f"Give one number for {exposure.name}. Only forecast takes a list.")
    return exposure


def _shares(response: Response, scale: float, truth: Truth) -> dict[str, Floats]:
    """Each source's share of each parameter's variance, in the fit that is linear about the truth."""
    slopes, world = (
        truth.family.slopes(truth.position[None])[0].T,
        TypicalWorld(response, scale, truth.spectrum),
    )
    covariance = np.linalg.inv(slopes.T @ world.precision() @ slopes + np.eye(slopes.shape[1]))
    estimators, strengths = (
        world.filters(slopes) @ covariance,
        np.full(len(response.linear.prior.groups), world.shift),
    )
    variances = source_variances(response.linear, strengths, response.spread.T @ estimators)
    variances |= {"noise": scale * response.variance @ estimators**2, "prior": (covariance**2).sum(axis=0)}
    return {name: each / np.diag(covariance) for name, each in variances.items()}


def limits(
    data: Antennas,
    signal: Any,
    noise: Any = None,
    hours: Any = None,
    *,
    log_bayes: float = DECISIVE,
    resolved: bool | None = None,
    receiver_temperature: float | None = None,
    priors: Any = None,
    noise_model: str = "gaussian",
) -> xr.Dataset:
    """Each source's part in the signal's error, and how well it must be known for a detection at `log_bayes`.

    The arguments are those of `forecast`, without lists. For a real fit, give its data, the signal at its
    fitted values, and its noise.

    Returns
    -------
    Dataset
        `log_bayes_detection`, and along `source`: its `error_share` of each parameter's variance;
        `log_bayes_if_exact`; and `tolerance`, the factor on its deviations that gives the detection. That
        is 1 if nothing need change, and NaN if exact knowledge is not enough. "all" is every error.
        "noise" and "prior" have only their shares.
    """
    antennas, exposure = observations(data), _one(noise, hours, receiver_temperature)
    resolved, wanted = is_resolved(antennas, resolved), number(log_bayes, "log_bayes")
    with one_blas_thread():
        response = response_of(antennas, exposure, resolved)
        response = response if resolved else response.averaged()
        truth, (scale,) = Truth(signal, response.freq, priors, noise_model), exposure.scales(response.times)
        now, shares, errors = (
            truth.log_bayes(response, scale),
            _shares(response, scale, truth),
            response.errors,
        )
        names = list(dict.fromkeys(errors.sources.tolist()))

        def with_better(source: str, factor: float) -> float:
            better = errors.scaled(factor, names if source == "all" else [source])
            return truth.log_bayes(replace(response, errors=better), scale)

        def tolerance(source: str) -> float:
            low, high = _TIGHTEST, 1.0
            if now >= wanted or with_better(source, low) < wanted:
                return high if now >= wanted else np.nan
            for _ in range(_HALVINGS):
                middle = np.sqrt(low * high)
                low, high = (middle, high) if with_better(source, middle) >= wanted else (low, middle)
            return low

        sources = [*names, "all"]
        exact, factors = [with_better(each, 0) for each in sources], list(map(tolerance, sources))
    shares["all"] = np.sum([shares[name] for name in names], axis=0)
    sources, exact, factors = (
        [*sources, "noise", "prior"],
        [*exact, np.nan, np.nan],
        [*factors, np.nan, np.nan],
    )
    variables = {
        "log_bayes_detection": now,
        "error_share": (("source", "parameter"), [shares[name] for name in sources]),
        "log_bayes_if_exact": ("source", exact),
        "tolerance": ("source", factors, {"long_name": f"factor on the deviations for ln B = {wanted:g}"}),
    }
    coords = {"source": sources, "parameter": list(truth.family.shapes), exposure.name: exposure.coordinate}
    return label(xr.Dataset(variables, coords, {"signal": truth.signal.name}))


def schedule(
    ds: xr.Dataset,
    signal: Any,
    hours: float,
    *,
    receiver_temperature: float | None = None,
    priors: Any = None,
) -> xr.Dataset:
    """Share `hours` among the observation's times, fitted apart, to measure the signal's depth best.

    Each step gives a time hours in proportion to the noise that its data pass to the matched filter, which
    converges to the c-optimal design. The arguments are those of `forecast`.

    Returns
    -------
    Dataset
        `hours(lst)`, the `log_bayes_detection` that they give, and `log_bayes_even` for an even share.
    """
    exposure = _one(None, hours, receiver_temperature)
    with one_blas_thread():
        even = response_of(observations([ds]), exposure, resolved=True)
        truth, (scale,) = Truth(signal, even.freq, priors, "gaussian"), exposure.scales(even.times)
        lst, time = np.unique(even.lst, return_inverse=True)
        best = even
        for _ in range(_SCHEDULE_STEPS):
            need = np.sqrt(
                np.bincount(
                    time,
                    TypicalWorld(best, scale, truth.spectrum).filters(truth.spectrum[:, None])[:, 0] ** 2
                    * even.variance,
                )
            )
            shares = np.maximum(need / need.sum(), _LEAST_SHARE)
            best = replace(even, variance=even.variance / (even.times * shares[time]))
        found = {
            "log_bayes_detection": truth.log_bayes(best, scale),
            "log_bayes_even": truth.log_bayes(even, scale),
        }
    spent = "lst", exposure.values * shares, {"long_name": "time on the sky", "units": "hour"}
    return label(xr.Dataset({"hours": spent, **found}, {"lst": lst}, {"signal": truth.signal.name}))
