"""The noise models as NumPy distributions, for simulation and for judging residuals."""

import math
from typing import Any

import numpy as np

from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import Floats

NOISE_MODELS = ("gaussian", "known", "radiometric", "student-t", "generalised-normal")
SHAPED = ("student-t", "generalised-normal")
RADIOMETRIC_REFERENCE = 1000.0  # K: the system temperature at which radiometric noise has its stated level


def noise_model_name(name: Any) -> str:
    """The standard spelling of a noise model's name."""
    spelled = str(name).strip().lower().replace("_", "-").replace(" ", "-").replace("ized", "ised")
    return choose("noise_model", spelled, {name: name for name in NOISE_MODELS})


def unit_distribution(noise_model: str, shape: float) -> Any:
    """The SciPy distribution of noise whose level is 1."""
    from scipy import stats

    if noise_model == "student-t":
        return stats.t(shape)
    if noise_model == "generalised-normal":
        return stats.gennorm(shape, scale=math.exp((math.lgamma(1 / shape) - math.lgamma(3 / shape)) / 2))
    return stats.norm()


def draw_noise(rng: np.random.Generator, noise_model: str, shape: float, size: tuple[int, ...]) -> Floats:
    """Noise whose level is 1."""
    if noise_model in SHAPED:
        return unit_distribution(noise_model, shape).rvs(size, random_state=rng)
    return rng.standard_normal(size)


def radiometric_factor(antenna_temperature: Any, receiver_temperature: float) -> Any:
    """The noise of each value over its stated level."""
    return (antenna_temperature + receiver_temperature) / RADIOMETRIC_REFERENCE


def check_receiver(temperature: Any, noise_model: str) -> float:
    if noise_model != "radiometric":
        raise InputError(
            "receiver_temperature belongs to noise_model='radiometric'. Choose that, or omit it."
        )
    if not (isinstance(temperature, int | float | np.number) and 0 <= temperature < np.inf):
        raise InputError(f"receiver_temperature must be one temperature in K; got {temperature!r}.")
    return float(temperature)
