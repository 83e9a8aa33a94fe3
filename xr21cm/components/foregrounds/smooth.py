"""Smooth foregrounds for spectra that are already corrected for the beam.

All use x = freq / 75 MHz. The EDGES forms follow Bowman et al. 2018 and Hills et al. 2018. Each of several
times has coefficients of its own, which are integrated out.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.components.base import Component, Stage
from xr21cm.components.draft import Draft
from xr21cm.components.foregrounds.own import ground_emission
from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError, whole_number
from xr21cm.core.quantities import Floats
from xr21cm.models.likelihood import weighted
from xr21cm.models.linear_marginal import LinearPart
from xr21cm.models.parameters import Parameter
from xr21cm.models.priors import Normal
from xr21cm.models.terms import Formula, keys_of
from xr21cm.samplers.compiling import compiled

CENTRE = 75.0  # MHz
MAX_TERMS = 16
# Near-degenerate terms reach tens of times the sky's temperature and cancel, so their priors are far wider.
_LINEAR_PRIOR = Normal(0.0, 1e6)  # K
_NEWTON_STEPS = 40


class _Form(NamedTuple):
    """`floor` + `function`(x, coefficient). A linear one has a `basis`(x, order) in the place of x."""

    function: Callable[[Array, Array], Array]
    priors: Callable[[int], list[Normal]]
    floor: float = 0.0
    basis: Callable[[Floats, Floats], Floats] | None = None
    terms: int | None = None  # where their number is fixed


def _linear(basis: Callable[[Floats, Floats], Floats], terms: int | None = None) -> _Form:
    return _Form(_weighted_sum, lambda count: [_LINEAR_PRIOR] * count, basis=basis, terms=terms)


def _weighted_sum(basis: Array, coefficient: Array) -> Array:
    return basis @ coefficient


def _coefficients(_: None, coefficient: Array) -> Array:
    return coefficient[None]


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


def _log_polynomial_priors(count: int) -> list[Normal]:
    higher = [Normal(0.0, 10.0 ** min(order - 1, 3)) for order in range(2, count)]
    return [Normal(3.3, 1.0), Normal(-2.5, 1.0), *higher][:count]


def _physical_priors(_: int) -> list[Normal]:
    return [Normal(7.5, 2.0), Normal(0.0, 2.0), Normal(0.0, 2.0), Normal(0.0, 2.0), Normal(0.0, 1e4)]


FORMS: Mapping[str, _Form] = {
    "edges-linear": _linear(_edges_linear, terms=5),
    "edges-polynomial": _linear(lambda x, order: x ** (order - 2.5)),
    "linlog": _linear(lambda x, order: x**-2.5 * np.log(x) ** order),
    "log-polynomial": _Form(_log_polynomial, _log_polynomial_priors, T_CMB),
    "edges-physical": _Form(_edges_physical, _physical_priors, terms=5),
}


@dataclass(frozen=True)
class Smooth(Component):
    """One of `FORMS`."""

    name: str
    terms: int = 5
    stage = Stage.FOREGROUND

    def __post_init__(self) -> None:
        if FORMS[self.name].terms not in (None, self.terms):
            raise InputError(
                f"The {self.name} foreground always has 5 terms. Leave terms out, or use 'linlog'."
            )
        whole_number("terms", self.terms, most=MAX_TERMS)

    def build(self, draft: Draft) -> None:
        form, measurement = FORMS[self.name], draft.measurement
        measurement.check_no_steps()
        draft.fixed = (
            draft.fixed
            + ground_emission(measurement)
            + form.floor * measurement.sky_fraction.sum(axis=(2, 3))
        )
        x, priors = measurement.freq / CENTRE, form.priors(self.terms)
        basis = form.basis and form.basis(x[..., None], np.arange(self.terms, dtype=float))
        if measurement.data.shape[1] > 1:
            stated = Parameter("coefficient", tuple(priors), "inner", "term")
            given = draft.registry.take("coefficient")
            _each_time(
                draft,
                form,
                x if basis is None else basis,
                stated if given is None else stated.with_prior(given),
            )
            return
        units = "1" if basis is None else "K"
        keys = keys_of(
            draft.registry.declare("coefficient", priors, "inner", dim="term", units=units, owner=draft.owner)
        )
        formula = (
            Formula(x.ravel(), form.function, keys) if basis is None else Formula(None, _coefficients, keys)
        )
        draft.add_sky_wide(formula, "foreground", basis)


def _each_time(draft: Draft, form: _Form, x: Floats, coefficient: Parameter) -> None:
    """Add the form, linearised about each time's best coefficients. That is exact for a linear one."""
    priors = [each for each in coefficient.priors if isinstance(each, Normal)]
    if not priors:
        raise InputError(
            "Each time's coefficients are integrated out, which needs Normal priors. Give those."
        )
    mean, deviation = np.array([(each.mean, each.sd) for each in priors]).T
    share, root = draft.measurement.sky_fraction[..., 0], np.sqrt(draft.measurement.weight)
    formula = Formula(x.reshape(-1, *x.shape[2:]), form.function, (("coefficient", "coefficient"),))
    best = np.tile(mean, (share.shape[1], 1))
    for _ in range(_NEWTON_STEPS):
        spectra, slopes = _with_slopes(formula, best)
        design = share[..., None] * slopes.reshape(len(best), *x.shape[:2], -1).swapaxes(0, 1)
        model = np.einsum("cts,tcs->ct", share, spectra.reshape(len(best), *x.shape[:2]))
        at_mean = model + np.einsum("ctsk,tk->ct", design, mean - best)
        if form.basis:
            break
        columns = weighted(design.sum(axis=2) * deviation, root).swapaxes(0, 1)
        target = weighted(draft.data - at_mean, root).T[..., None]
        step = mean + deviation * (np.linalg.pinv(columns, 1e-9) @ target)[..., 0] - best
        # No step changes the model by more than half, which keeps an exponential in hand.
        change = np.nanmax(
            np.abs(np.einsum("ctsk,tk->ct", design, step) / model) * (root > 0), axis=0, initial=0
        )
        if change.max() < 1e-7:
            break
        best = best + step / np.maximum(2 * change, 1)[:, None]
    draft.fixed = draft.fixed + at_mean
    draft.linear.append(LinearPart(design, deviation, per_time=True))


@compiled
def _with_slopes(formula: Formula, coefficients: Floats) -> tuple[Array, Array]:
    def spectrum(own: Floats | Array) -> Array:
        return formula({"coefficient": jnp.asarray(own)})

    return jax.vmap(spectrum)(coefficients), jax.vmap(jax.jacfwd(spectrum))(coefficients)
