"""A user's own likelihood of other data."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from xr21cm.components.base import Component, Stage
from xr21cm.core.errors import InputError, unknown
from xr21cm.models.parameters import Registry
from xr21cm.models.parametric import Parametric
from xr21cm.models.priors import Prior
from xr21cm.models.terms import Formula, keys_of
from xr21cm.models.traced import traced
from xr21cm.samplers.problem import Block, Values


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Factor:
    """A `Block` with no residuals."""

    formula: Formula

    def hold(self, values: Values) -> None:
        return None

    def features(self, values: Values, held: None) -> tuple[()]:
        return ()

    def misfit(self, features: tuple[()]) -> Array:
        return jnp.zeros(0)

    def log_likelihood(self, values: Values, misfit: Array) -> Array:
        return self.formula(values).sum()

    def weights(self, values: Values, misfit: Array) -> Array:
        return jnp.ones(())

    def derived(self, values: Values, features: tuple[()], misfit: Array) -> dict[str, Array]:
        return {"log_likelihood": self.log_likelihood(values, misfit)}


@dataclass(frozen=True)
class Likelihood(Parametric, Component):
    """A factor of the likelihood from other data, for `components=`.

    `function(**parameters)` gives its logarithm in JAX. Each argument is named after a parameter that the
    antennas share, or after a new one that has an entry in `priors`. The rest is as for `Signal`.
    """

    kind: ClassVar[str] = "likelihood"
    stage = Stage.MARGINAL
    nuisance: bool = False  # whether its parameters may all be its own

    def _names(self) -> list[str]:
        return [
            name
            for name, each in inspect.signature(self.function).parameters.items()
            if each.default is each.empty
        ]

    def other_data(self, registry: Registry) -> Block:
        shared = {each.name: each for each in registry.parameters.values() if each.owner is None}
        if not (self.nuisance or any(shared[name].free for name in self._names() if name in shared)):
            raise InputError(
                f"The {self.name} likelihood shares no free parameter with the model, so it would change "
                f"nothing. Name its arguments from: {', '.join(shared)}."
            )
        new = replace(self, priors={name: prior for name, prior in self.priors.items() if name not in shared})
        shared |= {each.name: each for each in new.declare(registry, "outer", None)}
        for name in set(self._names()) - shared.keys():
            raise unknown(f"argument of the {self.name} likelihood", name, shared)
        parameters = [shared[name] for name in self._names()]
        return _Factor(Formula(None, traced(self, None, parameters), keys_of(*parameters)))

    def without_signal(self, priors: Mapping[str, Prior]) -> Self:
        """The other data still constrain the signal's parameters, so ln B speaks of the spectra alone."""
        used = {name: priors[name] for name in self._names() if name in priors}
        return replace(self, priors={**self.priors, **used}, nuisance=True)
