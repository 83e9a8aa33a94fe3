"""Mock data from the model."""

from typing import Any

import numpy as np
import xarray as xr

from xr21cm.astro import batches
from xr21cm.astro.labelled import global_signal, optical_depth, uvlf
from xr21cm.astro.luminosity import PARAMETERS
from xr21cm.astro.observations import (
    PLANCK_DEPTH,
    bouwens2015,
    checked_uvlf,
    optical_depth_data,
    spectrum_data,
    uvlf_data,
)
from xr21cm.astro.parameters import FIDUCIAL, PRIORS
from xr21cm.astro.physics import Physics
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError


def _truth(params: batches.Parameters, names: Any) -> dict[str, float]:
    given = batches.columns(params, names)
    if any(value.size != 1 for value in given.values()):
        raise InputError("Mock data need one value of each parameter. Select one model from the batch.")
    return {name: value.item() for name, value in given.items()}


def _scattered(values: Any, deviation: Any, seed: int | None) -> Any:
    return values + deviation * (
        0 if seed is None else np.random.default_rng(seed).standard_normal(values.shape)
    )


def _with_truth(data: xr.Dataset, truth: dict[str, float], clean: xr.DataArray) -> xr.Dataset:
    known = {f"true_{name}": value for name, value in truth.items()}
    return label(data.assign(known).assign_attrs(physics=clean.attrs["physics"]))


def mock_spectrum(
    params: batches.Parameters = FIDUCIAL,
    noise: Any = 0.025,
    *,
    z: Any = None,
    freq: Any = None,
    physics: str | Physics = "physical",
    seed: int | None = 0,
) -> xr.Dataset:
    """The signal with white noise and no foreground.

    Parameters
    ----------
    params, z, freq, physics
        As for `global_signal`, for one model.
    noise
        The deviation in K: one for all channels, or one for each.
    seed
        The same seed gives the same noise, scaled, at every level. None adds no noise but keeps the level.

    Returns
    -------
    xarray.Dataset
        Laid out as by `spectrum_data`, with `true_signal_temperature` and a `true_` value of each parameter.
    """
    truth = _truth(params, PRIORS)
    clean = global_signal(truth, z, physics, freq=freq)
    data = spectrum_data(clean.values, noise, freq=clean.freq.values)
    exact = data.antenna_temperature.variable
    deviation = data.noise_level.item() / np.sqrt(np.asarray(data.get("weight", 1)))
    data = data.assign(
        antenna_temperature=exact.copy(data=_scattered(exact.values, deviation, seed)),
        true_signal_temperature=("freq", exact.values),
    )
    return _with_truth(data, truth, clean)


def mock_uvlf(
    params: batches.Parameters = FIDUCIAL,
    like: xr.Dataset | None = None,
    *,
    error_scale: float = 1.0,
    physics: str | Physics = "physical",
    seed: int | None = None,
) -> xr.Dataset:
    """The model's luminosity function, with the points and errors of a real one.

    Parameters
    ----------
    params, physics
        As for `uvlf`, for one model.
    like
        The measurement to imitate. By default `bouwens2015()`.
    error_scale
        Multiplies its errors.
    seed
        Scatters the points by their errors. By default they lie on the model.

    Returns
    -------
    xarray.Dataset
        Laid out as by `uvlf_data`, with a `true_` value of each parameter that matters.
    """
    like = bouwens2015() if like is None else checked_uvlf(like)
    truth = _truth(params, PARAMETERS)
    clean = uvlf(truth, like.magnitude, like.z, physics)
    error = error_scale * like.luminosity_function_error.values
    data = uvlf_data(like.magnitude, _scattered(clean.values, error, seed), error, like.z)
    return _with_truth(data, truth, clean)


def mock_optical_depth(
    params: batches.Parameters = FIDUCIAL,
    error: float = PLANCK_DEPTH[1],
    *,
    physics: str | Physics = "physical",
    seed: int | None = None,
) -> xr.Dataset:
    """The model's CMB optical depth, by default with Planck's `error`. The rest is as for `mock_uvlf`."""
    truth = _truth(params, PRIORS)
    clean = optical_depth(truth, physics)
    return _with_truth(optical_depth_data(_scattered(clean.values, error, seed), error), truth, clean)
