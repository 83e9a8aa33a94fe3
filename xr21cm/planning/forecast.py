"""What an experiment would detect."""

import itertools
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xr21cm.core.conventions import label
from xr21cm.core.errors import ConvergenceWarning, InputError
from xr21cm.core.quantities import Floats, in_units
from xr21cm.core.threads import one_blas_thread
from xr21cm.planning.experiment import Antennas, Exposure, Truth, is_resolved, observations, response_of
from xr21cm.planning.response import Response

DECISIVE = 5.0
_FEWEST_POINTS = 50
_MEANINGS = {
    "log_bayes_detection": "median ln B for a signal in the data",
    "log_bayes_scatter": "deviation of ln B between draws of the errors and the noise",
    "detection_chance": f"share of draws with ln B over {DECISIVE:g}",
    "deviation": "median posterior deviation, in each parameter's unit",
}


def forecast(
    data: Antennas | Mapping[str, Antennas],
    signal: Any,
    noise: Any = None,
    hours: Any = None,
    *,
    resolved: bool | None = None,
    windows: Any = None,
    bands: Any = None,
    receiver_temperature: float | None = None,
    priors: Any = None,
    noise_model: str = "gaussian",
) -> xr.Dataset:
    """The ln B and the errors that fits would give, under the observation's error budget or the default one.

    Parameters
    ----------
    data
        An observation; a list of antennas under one sky, to combine; or a dict of either, to compare along
        `option`.
    signal
        As for `simulate`, with its values. A list of one kind of signal gives the dimension `signal`.
    noise
        K in each value fitted, at weight 1. A list gives the dimension `noise`.
    hours
        Each antenna's time on the sky, shared evenly among its samples. The noise then follows from the
        radiometer equation. A list gives the dimension `hours`.
    resolved
        Whether the times are fitted apart. The default is as in any data, and otherwise their average.
    windows, bands
        Lists of (low, high) in hours of LST and in MHz, each to be observed alone. They give the dimensions
        `window` and `band`. One number for `windows` cuts the day into windows of that width.
    receiver_temperature
        K, added to the antenna's in the radiometer equation. The default is the Dataset's, or else 0.
    priors, noise_model
        As for `fit`: the signal's priors, and "gaussian" to fit the noise's level or "known".

    Returns
    -------
    Dataset
        Over draws of the errors and the noise: the median `log_bayes_detection`, its `log_bayes_scatter`,
        the `detection_chance` of ln B over 5, and the median `deviation(parameter)`.
    """
    if isinstance(data, Mapping) and not isinstance(data, xr.Dataset):
        keywords = {
            "resolved": resolved,
            "windows": windows,
            "bands": bands,
            "priors": priors,
            "noise_model": noise_model,
        }
        tables = [
            forecast(each, signal, noise, hours, receiver_temperature=receiver_temperature, **keywords)
            for each in data.values()
        ]
        options = xr.Variable("option", list(map(str, data)))
        return label(xr.concat(tables, options, data_vars="all", coords="minimal", join="outer"))
    antennas, exposure = observations(data), Exposure.of(noise, hours, receiver_temperature)
    resolved, signals = (
        is_resolved(antennas, resolved),
        signal if isinstance(signal, list | tuple) else [signal],
    )
    with one_blas_thread():
        whole = response_of(antennas, exposure, resolved or windows is not None)
        truths = _truths(signals, whole.freq, priors, noise_model)
        cuts = {"window": _windows(whole, windows), "band": _bands(whole, bands)}
        found = []
        for kept in itertools.product(*(each.values() for each in cuts.values())):
            if not np.logical_and(*kept).any():
                raise InputError(
                    "A window or a band holds no unflagged data. Choose those that the observation covers."
                )
            part = whole.where(np.logical_and(*kept))
            part = part if resolved else part.averaged()
            found += [
                truth.outcomes(part, scale) for truth in truths for scale in exposure.scales(part.times)
            ]
    log_bayes, deviations, points = map(np.array, zip(*found, strict=True))
    if points.min() < _FEWEST_POINTS:
        message = (
            f"The forecast rests on {points.min():.0f} effective points, so it is rough. Fit a simulation."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    coords = {name: list(each) for name, each in cuts.items()} | {"signal": list(range(len(truths)))}
    shape = [*map(len, coords.values()), exposure.values.size]
    columns = (
        np.median(log_bayes, 1),
        log_bayes.std(1),
        (log_bayes > DECISIVE).mean(1),
        np.median(deviations, 1),
    )
    variables = {
        name: (
            (*coords, exposure.name, "parameter")[: 3 + each.ndim],
            each.reshape(*shape, *each.shape[1:]),
            {"long_name": text},
        )
        for (name, text), each in zip(_MEANINGS.items(), columns, strict=True)
    }
    table = xr.Dataset(variables, {**coords, "parameter": list(truths[0].family.shapes)})
    single = {
        "window": windows is None,
        "band": bands is None,
        "signal": signals is not signal,
        exposure.name: not exposure.values.ndim,
    }
    table = table.squeeze([name for name, alone in single.items() if alone], drop=True)
    return label(
        table.assign_coords({exposure.name: exposure.coordinate}).assign_attrs(signal=truths[0].signal.name)
    )


def _truths(signals: Any, freq: Floats, priors: Any, noise_model: str) -> list[Truth]:
    if not signals:
        raise InputError("Give a signal with its values, as in xr21cm.Gaussian(0.155, 85, 15).")
    truths = [Truth(signals[0], freq, priors, noise_model)]
    if any(getattr(each, "name", truths[0].signal.name) != truths[0].signal.name for each in signals):
        raise InputError("A list of signals must be of one kind. Forecast each kind apart.")
    return truths + [Truth(each, freq, priors, noise_model, truths[0].family) for each in signals[1:]]


def _ranges(given: Any, unit: str, name: str) -> Floats:
    ranges = in_units(given, unit, name)
    if ranges.ndim not in (1, 2) or ranges.shape[-1] != 2 or not np.isfinite(ranges).all():
        raise InputError(f"{name} must list (low, high) pairs; got {given!r}.")
    return ranges.reshape(-1, 2)


def _windows(response: Response, given: Any) -> dict[str, NDArray[np.bool_]]:
    """Whether each datum lies in each window, which holds its start and not its end."""
    if given is None:
        return {"": np.ones(response.lst.size, bool)}
    if not np.ndim(given):
        if not 0 < (width := float(in_units(given, "h", "windows"))) <= 24:
            raise InputError(
                f"windows must be a width of up to 24 hours, or (low, high) pairs; got {given!r}."
            )
        given = [(start, min(start + width, 24)) for start in width * np.unique(response.lst // width)]
    return {
        f"{low:g}-{high:g} h": (response.lst - low) % 24 < ((high - low) % 24 or 24)
        for low, high in _ranges(given, "h", "windows")
    }


def _bands(response: Response, given: Any) -> dict[str, NDArray[np.bool_]]:
    freq, ranges = (
        response.freq[response.channel],
        [(0, np.inf)] if given is None else _ranges(given, "MHz", "bands"),
    )
    return {f"{low:g}-{high:g} MHz": (freq >= low) & (freq <= high) for low, high in ranges}
