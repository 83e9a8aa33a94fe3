"""Mock data from the model."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.astro import batches, luminosity, measurements, observations
from xr21cm.astro.ingredients import Names
from xr21cm.astro.labelled import global_signal, limits_of, model_of, optical_depth, uvlf
from xr21cm.astro.observations import optical_depth_data, spectrum_data, uvlf_data
from xr21cm.astro.parameters import CONSTANTS, FIDUCIAL, PRIORS, UNITS, optional_values
from xr21cm.astro.physics import Physics
from xr21cm.astro.published import PLANCK_DEPTH, bouwens2015
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats


def _one_model(
    params: batches.Parameters,
    physics: str | Physics | None,
    ingredients: Names | None,
    needed: Iterable[str] = PRIORS,
) -> tuple[dict[str, float], Physics]:
    """The value of every parameter, and the physics with any constants that `params` sets."""
    physics = model_of(params, physics, ingredients)
    given = batches.columns(params, limits_of(params, physics, needed))
    if any(value.size != 1 for value in given.values()):
        raise InputError("Mock data need one value of each parameter. Select one model from the batch.")
    values: dict = {name: value.item() for name, value in given.items()}
    physics = replace(physics, **{name: values.pop(name) for name in CONSTANTS if name in values})
    return optional_values(physics.ingredients) | values, physics


def _scattered(values: Floats, deviation: Floats | float, seed: int | None) -> Floats:
    return values + deviation * (
        0 if seed is None else np.random.default_rng(seed).standard_normal(values.shape)
    )


def _with_truth(data: xr.Dataset, truth: dict[str, float], physics: Physics) -> xr.Dataset:
    known = {
        f"true_{name}": ((), value, {"long_name": f"injected {name}", "units": UNITS[name]})
        for name, value in truth.items()
    }
    return label(data.assign(known).assign_attrs(physics=str(physics)))


def mock_spectrum(
    params: batches.Parameters = FIDUCIAL,
    noise: ArrayLike = 0.025,
    *,
    z: ArrayLike | None = None,
    freq: ArrayLike | None = None,
    physics: str | Physics | None = None,
    ingredients: Names | None = None,
    seed: int | None = 0,
) -> xr.Dataset:
    """The signal with white noise and no foreground.

    Parameters
    ----------
    params, z, freq, physics, ingredients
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
    truth, physics = _one_model(params, physics, ingredients)
    clean = global_signal(truth, z, physics, freq=freq)
    data = spectrum_data(clean.values, noise, freq=clean.freq.values)
    exact = data.antenna_temperature.variable
    deviation = data.noise_level.item() / np.sqrt(np.asarray(data.get("weight", 1)))
    data = data.assign(
        antenna_temperature=exact.copy(data=_scattered(exact.values, deviation, seed)),
        true_signal_temperature=("freq", exact.values),
    )
    return _with_truth(data, truth, physics)


def mock_uvlf(
    params: batches.Parameters = FIDUCIAL,
    like: xr.Dataset | None = None,
    *,
    error_scale: float = 1.0,
    physics: str | Physics | None = None,
    ingredients: Names | None = None,
    seed: int | None = None,
) -> xr.Dataset:
    """The model's luminosity function, with the points and errors of a real one.

    Parameters
    ----------
    params, physics, ingredients
        As for `uvlf`, for one model.
    like
        The measurement to imitate. Each point becomes a detection with the mean of its errors.
        By default `bouwens2015()`.
    error_scale
        Multiplies its errors.
    seed
        Scatters the points by their errors. By default they lie on the model.

    Returns
    -------
    xarray.Dataset
        Laid out as by `uvlf_data`, with a `true_` value of each parameter that matters.
    """
    like = observations.checked(bouwens2015() if like is None else like, "luminosity_function")
    truth, physics = _one_model(params, physics, ingredients, luminosity.PARAMETERS)
    truth = {name: truth[name] for name in luminosity.parameter_names(physics)}
    width = like.get("magnitude_width", 0.0)
    clean = uvlf(truth, like.magnitude, like.z, physics, width=width)
    _, *precisions, _ = measurements.likelihood(like, "luminosity_function")
    error = error_scale * np.nanmean(1 / np.where(precisions, precisions, np.nan), axis=0)
    data = uvlf_data(like.magnitude, _scattered(clean.values, error, seed), error, like.z, width=width)
    return _with_truth(data, truth, physics)


def mock_optical_depth(
    params: batches.Parameters = FIDUCIAL,
    error: float = PLANCK_DEPTH[1],
    *,
    physics: str | Physics | None = None,
    ingredients: Names | None = None,
    seed: int | None = None,
) -> xr.Dataset:
    """The model's CMB optical depth, by default with Planck's `error`. The rest is as for `mock_uvlf`."""
    truth, physics = _one_model(params, physics, ingredients)
    clean = optical_depth(truth, physics)
    return _with_truth(optical_depth_data(_scattered(clean.values, error, seed), error), truth, physics)
