"""Every parameter's prior, fiducial value, limits and unit. The eight are Dorigo Jones et al. 2023's."""

import math
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.astro.ingredients import INGREDIENTS, Names, ingredient_names, switched_on
from xr21cm.astro.ingredients.base import Parameter
from xr21cm.core.errors import InputError, whole_number
from xr21cm.models.priors import Distribution, LogUniform, Prior, Uniform, as_prior, support

Limits = Mapping[str, tuple[float, float]]

_EIGHT = {
    "c_X": Parameter(LogUniform(1e36, 1e44), 2.6e39, (0.0, 1e46), "erg s-1 Msun-1 yr"),
    "f_esc": Parameter(Uniform(0.0, 1.0), 0.2, (0.0, 1.0)),
    "T_min": Parameter(LogUniform(300.0, 5e5), 1e4, (10.0, 5e6), "K"),
    "logN_HI": Parameter(Uniform(18.0, 23.0), 21.0, (-math.inf, 24.0)),
    "f_star0": Parameter(LogUniform(1e-5, 1.0), 0.05, (0.0, 10.0)),
    "M_p": Parameter(LogUniform(1e8, 1e15), 2.8e11, (1e4, 1e18), "Msun"),
    "gamma_lo": Parameter(Uniform(0.0, 2.0), 0.49, (-1.0, 5.0)),
    "gamma_hi": Parameter(Uniform(-4.0, 0.0), -0.61, (-5.0, 1.0)),
}
# The limits of the constants of `Physics` that can be varied like parameters.
CONSTANTS: Limits = {
    "lyman_photons": (0.0, 1e9),
    "ionising_photons": (0.0, 1e9),
    "baryon_fraction": (1e-6, 1.0),
    "bulk_clumping": (0.0, 100.0),
    "start_temperature": (0.1, 1e4),
    "max_filling": (0.0, 1.0),
    "late_helium_electrons": (0.0, 4.0),
    "late_helium_redshift": (0.0, 5.0),
    "uvlf_factor": (1e-6, 1e6),
    "uv_luminosity": (1e24, 1e30),
    "max_efficiency": (1e-6, math.inf),
}


def parameters_of(ingredients: Names = ()) -> dict[str, Parameter]:
    """The eight parameters, then those of `ingredients`."""
    own = [each.parameters for each in switched_on(ingredient_names(ingredients))]
    return {name: parameter for group in (_EIGHT, *own) for name, parameter in group.items()}


def priors(ingredients: Names = ()) -> dict[str, Prior]:
    """The default prior of each parameter of the model with these `ingredients`."""
    return {name: each.prior for name, each in parameters_of(ingredients).items()}


def fiducial(ingredients: Names = ()) -> dict[str, float]:
    """The fiducial value of each parameter of the model with these `ingredients`."""
    return {name: each.fiducial for name, each in parameters_of(ingredients).items()}


def optional_values(ingredients: Names) -> dict[str, float]:
    """The fiducial values of the ingredients' own parameters, which a call need not give."""
    return {name: value for name, value in fiducial(ingredients).items() if name not in _EIGHT}


PRIORS: Mapping[str, Prior] = MappingProxyType(priors())
FIDUCIAL: Mapping[str, float] = MappingProxyType(fiducial())
_ALL = parameters_of(list(INGREDIENTS))
UNITS = {name: each.units for name, each in _ALL.items()} | {
    "start_temperature": "K",
    "uv_luminosity": "erg s-1 Hz-1 Msun-1 yr",
}
# Where the tables and the integrator hold. Wider than the priors.
LIMITS: Limits = {**{name: each.limits for name, each in _ALL.items()}, **CONSTANTS}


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


def draw(
    count: int, priors: Mapping[str, Prior] = PRIORS, seed: int = 0, *, ingredients: Names = ()
) -> xr.Dataset:
    """Independent draws from `priors`.

    Parameters
    ----------
    count
        The number of draws.
    priors
        A prior, a (low, high) pair or a fixed number for each parameter.
    seed
        The same seed gives the same draws.
    ingredients
        Their parameters are drawn too, from their own priors unless they are in `priors`.

    Returns
    -------
    xarray.Dataset
        One variable per parameter, along `model`.
    """
    count = whole_number("The number of draws", count)
    rng = np.random.default_rng(seed)
    columns = {}
    added = {name: _ALL[name].prior for name in optional_values(ingredients) if name not in priors}
    for name, given in {**priors, **added}.items():
        prior = as_prior(given, name)
        if isinstance(prior, Distribution):
            positions = rng.random(count) if prior.shape.bounded else rng.standard_normal(count)
            columns[name] = ("model", prior.shape.value(positions))
        else:
            columns[name] = ("model", np.full(count, prior))
    return xr.Dataset(columns)
