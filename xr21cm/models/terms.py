"""The terms that add up to a model of the data, on plain arrays.

A template has the axes (channel, time, subchannel, member). Integrated data have one time, and unbinned data
one subchannel.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.core.quantities import Floats
from xr21cm.models.parameters import Parameter, Registry, Role
from xr21cm.models.power_law import expand
from xr21cm.models.spectral import Spectrum
from xr21cm.models.traced import traced
from xr21cm.samplers.problem import static

Source = Literal["foreground", "sources", "signal", "fixed", "other"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Formula:
    """`function(constants, **parameters)`. `keys` pairs each argument's name with its parameter's key."""

    constants: Any
    function: Callable[..., Array] = static()  # noqa: RUF009
    keys: tuple[tuple[str, str], ...] = static()
    held: bool = static(default=False)  # whether it depends on no inner parameter
    differentiable: bool = static(default=True)
    costly: bool = static(default=False)

    def __call__(self, values: Mapping[str, Any], earlier: Sequence[Array] = ()) -> Array:
        arguments = {name: values[key] for name, key in self.keys}
        if not self.differentiable:
            arguments = jax.lax.stop_gradient(arguments)
        return self.function(self.constants, **arguments)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scaled:
    """An earlier term's features, times the departure of each entry of a parameter from `stated`."""

    stated: Any
    source: int = static()
    key: str = static()
    has_basis: bool = static()
    held: ClassVar[bool] = False

    def __call__(self, values: Mapping[str, Any], earlier: Sequence[Array] = ()) -> Array:
        features, departures = earlier[self.source], jnp.ravel(values[self.key] - self.stated)
        return _outer(features, departures) if self.has_basis else features[..., None] * departures


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Modulated:
    """An earlier term's spectra times (`factor` - 1). Each column of the factor serves a run of members."""

    basis: Any  # that term's
    factor: Formula
    source: int = static()
    sizes: tuple[int, int] = static()  # channels and subchannels
    held: ClassVar[bool] = False

    def __call__(self, values: Mapping[str, Any], earlier: Sequence[Array] = ()) -> Array:
        spectra = member_spectra(self.basis, earlier[self.source], *self.sizes)
        change = self.factor(values).reshape(*self.sizes, -1) - 1
        changed = spectra * jnp.repeat(change, spectra.shape[2] // change.shape[2], axis=2)
        return changed.reshape(-1, spectra.shape[2])


def member_spectra(basis: Any, features: Any, channels: int, subchannels: int) -> Any:
    """A term's spectra on (channel, subchannel, member)."""
    return features.reshape(channels, subchannels, -1) if basis is None else basis @ features.T


def _outer(coefficients: Array, factors: Array) -> Array:
    return (coefficients[:, None] * factors[:, None]).reshape(-1, coefficients.shape[1])


class Term(NamedTuple):
    """The sum over subchannels and members of `template` times a spectrum.

    With a `basis` (channel, subchannel, order), `formula` gives the members' coefficients as (member, order).
    Without one, it gives their spectra on the flattened subchannels, with any members last.
    `source` says what emits it, and `variable` names the Dataset's variable that is its template, if one is.
    """

    template: Floats
    basis: Floats | None
    formula: Formula | Scaled | Modulated
    source: Source = "other"
    variable: str | None = None


class Variation(NamedTuple):
    """How the template of the term at `source` changes with each entry, on the last axis, of a parameter."""

    source: int
    template: Floats


def keys_of(*parameters: Parameter) -> tuple[tuple[str, str], ...]:
    return tuple((parameter.name, parameter.key) for parameter in parameters)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _powers(x: Array, count: int) -> Array:
    # Each power is a product of repeated squares, which compiles to one short loop.
    powers = jnp.ones((x.size, count))
    for bit in range(max(count - 1, 1).bit_length()):
        powers = powers * jnp.where((np.arange(count) >> bit) & 1, x[:, None], 1.0)
        x = x * x
    return powers


@_powers.defjvp
def _powers_jvp(count: int, point: tuple[Array], tangent: tuple[Array]) -> tuple[Array, Array]:
    # As matrix products the slopes are found once, and transpose well. XLA would repeat the product rule.
    powers = _powers(point[0], count)
    return powers, jnp.einsum("ro,r->ro", powers @ np.diag(np.arange(1.0, count), 1), tangent[0])


def index_powers(constants: tuple[Array, Array, Array], beta: Array) -> Array:
    """The (region, order) coefficients of the basis that `power_law_basis` gives."""
    centre, half_width, orders = constants
    return _powers(jnp.ravel(beta - centre) / half_width, orders.size)


def power_law_basis(x: Floats, beta: Parameter) -> tuple[Floats, tuple[Any, ...]]:
    """A basis for x^-beta over the whole prior, and the constants that `index_powers` takes."""
    expansion = expand(x, *beta.support)
    orders = np.arange(expansion.coefficients.shape[-1])
    return expansion.coefficients, (np.float64(expansion.centre), np.float64(expansion.half_width), orders)


def _scaled_index_powers(constants: tuple[Array, Array, Array], beta: Array, factor: Array) -> Array:
    return _outer(index_powers(constants, beta), factor.ravel())


def regions_term(kernel: Floats, x: Floats, beta: Parameter, factor: Parameter | None = None) -> Term:
    """Each region's kernel times its own power law, and each entry of `factor` (Tutt et al. 2026, Eq. 7)."""
    basis, constants = power_law_basis(x, beta)
    if factor is None:
        return Term(kernel, basis, Formula(constants, index_powers, keys_of(beta)), "foreground")
    keys = (*keys_of(beta), ("factor", factor.key))
    return Term(kernel, basis, Formula(constants, _scaled_index_powers, keys), "foreground")


def _one(_: None) -> Array:
    return jnp.ones((1, 1))


def constant_term(template: Floats) -> Term:
    """A term that is its `template` whatever the parameters."""
    return Term(
        template,
        np.ones_like(template[:, 0]),
        Formula(None, _one, (), True),
        "fixed",
        "offset",
    )


def scaled_term(terms: Sequence[Term], variation: Variation, parameter: Parameter, stated: float) -> Term:
    """The change in one of `terms` as `parameter` leaves its `stated` value."""
    basis, template = terms[variation.source].basis, variation.template
    formula = Scaled(np.float64(stated), variation.source, parameter.key, basis is not None)
    return Term(template.reshape(*template.shape[:3], -1), basis, formula)


def modulated_term(terms: Sequence[Term], position: int, factor: Formula) -> Term:
    """The change in one of `terms` when it is multiplied by `factor`."""
    term = terms[position]
    formula = Modulated(term.basis, factor, position, (len(term.template), term.template.shape[2]))
    return term._replace(basis=None, formula=formula)


def spectrum_formula(
    spectrum: Spectrum, freq: Floats, registry: Registry, role: Role, owner: int | None
) -> Formula:
    """Declare the parameters of `spectrum`, and give it at the flattened `freq`."""
    parameters = spectrum.declare(registry, role, owner)
    constants = spectrum.prepare(freq.ravel(), {each.name: each.priors[0] for each in parameters})
    function = traced(spectrum, constants, parameters)
    spectrum.check_shape(getattr(function, "shape", (freq.size,)), freq)
    return Formula(
        constants, function, keys_of(*parameters), role != "inner", spectrum.differentiable, spectrum.costly
    )
