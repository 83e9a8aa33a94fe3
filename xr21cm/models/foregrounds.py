"""Smooth foregrounds for spectra that are already corrected for the beam.

All use x = freq / 75 MHz. The EDGES forms follow Bowman et al. 2018 and Hills et al. 2018.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.models.parameters import Registry
from xr21cm.models.priors import Normal, Prior
from xr21cm.models.terms import Formula, Term, keys_of

CENTRE = 75.0  # MHz
MAX_TERMS = 16
# Near-degenerate terms reach tens of times the sky's temperature and cancel, so their priors are far wider.
_LINEAR_PRIOR = Normal(0.0, 1e6)  # K

Builder = Callable[[Floats, Floats, int, Registry, int | None], tuple[Term, float]]


def _coefficients(_: None, coefficient: Array) -> Array:
    return coefficient[None]


def _linear(basis: Callable[[Floats, Floats], Floats]) -> Builder:
    def build(
        template: Floats, x: Floats, count: int, registry: Registry, owner: int | None
    ) -> tuple[Term, float]:
        functions = basis(x[..., None], np.arange(count, dtype=float))
        priors = [_LINEAR_PRIOR] * functions.shape[-1]
        coefficient = registry.declare("coefficient", priors, "inner", dim="term", units="K", owner=owner)
        return Term(template, functions, Formula(None, _coefficients, keys_of(coefficient))), 0.0

    return build


def _nonlinear(function: Callable[..., Array], priors: Callable[[int], list[Prior]], fixed: float) -> Builder:
    def build(
        template: Floats, x: Floats, count: int, registry: Registry, owner: int | None
    ) -> tuple[Term, float]:
        coefficient = registry.declare("coefficient", priors(count), "inner", dim="term", owner=owner)
        return Term(template, None, Formula(x.ravel(), function, keys_of(coefficient))), fixed

    return build


def _edges_linear(x: Floats, _: Floats) -> Floats:
    return np.concatenate([x**-2.5 * np.log(x) ** np.arange(3), x**-4.5, x**-2.0], axis=-1)


def _log_polynomial(x: Array, coefficient: Array) -> Array:
    powers = jnp.vander(jnp.log10(x), coefficient.size, increasing=True)
    return jnp.exp(np.log(10) * (powers @ coefficient))


def _edges_physical(x: Array, coefficient: Array) -> Array:
    log_temperature, index, curvature, depth, emission = coefficient
    log_x = jnp.log(x)
    sky = jnp.exp(log_temperature + (-2.5 + index + curvature * log_x) * log_x - depth / x**2)
    return sky + emission / x**2


def _log_polynomial_priors(count: int) -> list[Prior]:
    higher: list[Prior] = [Normal(0.0, 10.0 ** min(order - 1, 3)) for order in range(2, count)]
    return [Normal(3.3, 1.0), Normal(-2.5, 1.0), *higher][:count]


def _physical_priors(_: int) -> list[Prior]:
    return [Normal(7.5, 2.0), Normal(0.0, 2.0), Normal(0.0, 2.0), Normal(0.0, 2.0), Normal(0.0, 1e4)]


FOREGROUNDS: Mapping[str, Builder] = {
    "edges-linear": _linear(_edges_linear),
    "edges-polynomial": _linear(lambda x, order: x ** (order - 2.5)),
    "linlog": _linear(lambda x, order: x**-2.5 * np.log(x) ** order),
    "log-polynomial": _nonlinear(_log_polynomial, _log_polynomial_priors, T_CMB),
    "edges-physical": _nonlinear(_edges_physical, _physical_priors, 0.0),
}


def check_terms(name: str, terms: Any) -> int:
    """The number of terms of a smooth foreground, which is 5 unless given."""
    if terms is None:
        return 5
    if name in ("edges-linear", "edges-physical") and terms != 5:
        raise InputError(f"The {name} foreground always has 5 terms. Leave terms out, or use 'linlog'.")
    if terms not in range(1, MAX_TERMS + 1):
        raise InputError(f"terms must be a whole number from 1 to {MAX_TERMS}; got {terms!r}.")
    return int(terms)
