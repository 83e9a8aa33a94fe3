"""The eight parameters: their priors and fiducial values (Dorigo Jones et al. 2023), units and limits."""

import math
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.core.errors import InputError
from xr21cm.models.priors import Distribution, LogUniform, Prior, Uniform, as_prior, support

Limits = Mapping[str, tuple[float, float]]

PRIORS: Mapping[str, Prior] = MappingProxyType(
    {
        "c_X": LogUniform(1e36, 1e44),
        "f_esc": Uniform(0.0, 1.0),
        "T_min": LogUniform(300.0, 5e5),
        "logN_HI": Uniform(18.0, 23.0),
        "f_star0": LogUniform(1e-5, 1.0),
        "M_p": LogUniform(1e8, 1e15),
        "gamma_lo": Uniform(0.0, 2.0),
        "gamma_hi": Uniform(-4.0, 0.0),
    }
)
FIDUCIAL: Mapping[str, float] = MappingProxyType(
    dict(zip(PRIORS, (2.6e39, 0.2, 1e4, 21.0, 0.05, 2.8e11, 0.49, -0.61), strict=True))
)
UNITS = {"c_X": "erg s-1 Msun-1 yr", "T_min": "K", "M_p": "Msun"}
# Where the tables and the integrator hold. Wider than the priors.
LIMITS: Limits = {
    "c_X": (0.0, 1e46),
    "f_esc": (0.0, 1.0),
    "T_min": (10.0, 5e6),
    "logN_HI": (-math.inf, 24.0),
    "f_star0": (0.0, 10.0),
    "M_p": (1e4, 1e18),
    "gamma_lo": (-1.0, 5.0),
    "gamma_hi": (-5.0, 1.0),
}


def check_range(name: str, values: ArrayLike, limits: tuple[float, float], owner: str) -> None:
    """Refuse `values` that are NaN or outside `limits`, by more than rounding."""
    low, high = limits
    numbers = np.asarray(values, dtype=float)
    inside = (numbers >= low - 1e-12 * abs(low)) & (numbers <= high + 1e-12 * abs(high))
    if not inside.all():
        raise InputError(
            f"{name} reaches {numbers[~inside].flat[0]:.8g}, but {owner} covers {low:.8g} to {high:.8g}. "
            "Keep values and priors inside that range, and give the value itself, not its logarithm."
        )


def check_parameter(name: str, values: ArrayLike, limits: tuple[float, float], owner: str) -> None:
    """As `check_range`, but also refuse what can only be the logarithm of a huge number such as c_X."""
    check_range(name, values, limits, owner)
    if 1e30 < limits[1] < math.inf and np.any(np.greater(values, 0) & np.less(values, 100)):
        raise InputError(
            f"{name} is below 100, which has no effect. Give the value itself, not its logarithm."
        )


def check_priors(priors: Mapping[str, Prior], limits: Limits, owner: str) -> None:
    """Refuse priors that reach outside `limits`. Parameters without limits belong to other models."""
    for name in limits:
        if name in priors:
            check_parameter(name, support(priors[name]), limits[name], owner)


def draw(count: int, priors: Mapping[str, Prior] = PRIORS, seed: int = 0) -> xr.Dataset:
    """Independent draws from `priors`.

    Parameters
    ----------
    count
        The number of draws.
    priors
        A prior, a (low, high) pair or a fixed number for each parameter.
    seed
        The same seed gives the same draws.

    Returns
    -------
    xarray.Dataset
        One variable per parameter, along `model`.
    """
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"The number of draws must be a positive whole number; got {count!r}.")
    rng = np.random.default_rng(seed)
    columns = {}
    for name, given in priors.items():
        prior = as_prior(given, name)
        if isinstance(prior, Distribution):
            positions = rng.random(count) if prior.shape.bounded else rng.standard_normal(count)
            columns[name] = ("model", prior.shape.value(positions))
        else:
            columns[name] = ("model", np.full(count, prior))
    return xr.Dataset(columns)
