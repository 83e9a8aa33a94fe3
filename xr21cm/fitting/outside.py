"""A fit's likelihood and prior, for any outside sampler."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from jax.scipy.special import ndtri

from xr21cm.core.errors import InputError
from xr21cm.fitting.model import Model, model_for
from xr21cm.samplers.problem import Problem, log_prior


def _parameters(problem: Problem, z: Array) -> Array:
    return jnp.concatenate([each(z).ravel() for each in problem.transforms if each.start is not None])


def _log_likelihood(problem: Problem, theta: Array) -> Array:
    plain = tuple(
        each
        if each.start is None
        else replace(each, location=0 * each.location, scale=1.0, bounded=False, log=False)
        for each in problem.transforms
    )
    low, high = (_parameters(problem, jnp.full(theta.shape, end)) for end in (-np.inf, np.inf))
    # The power law's expansion holds only within the prior. The margin allows for rounding at its ends.
    inside = (theta >= low - 1e-12 * (abs(low) + 1e-3)) & (theta <= high + 1e-12 * abs(high))
    return jnp.where(inside.all(), replace(problem, transforms=plain).log_likelihood(theta), -jnp.inf)


def _batched(function: Callable[[Problem, Array], Array], result: str) -> Callable[[Problem, Array], Array]:
    return jax.jit(
        lambda problem, x: jnp.vectorize(lambda x: function(problem, x), signature=f"(d)->({result})")(x)
    )


_LOG_LIKELIHOOD = _batched(_log_likelihood, "")
_PRIOR_TRANSFORM = _batched(lambda problem, unit: _parameters(problem, ndtri(unit)), "d")
_FROM_NORMAL = _batched(_parameters, "d")
_LOG_DENSITY = _batched(lambda problem, z: problem.log_likelihood(z) + log_prior(z), "")


class OutsideProblem:
    """Functions of a vector in the order of `names`, or of a batch of them along leading axes.

    They give NumPy values for NumPy input. They can be differentiated and compiled where JAX is in float64.
    """

    def __init__(self, model: Model) -> None:
        self.names, self._problem = model.labels, model.problem

    def log_likelihood(self, theta: Any) -> Any:
        """The normalised log-likelihood of parameters in their own units. It is -inf outside the prior."""
        return self._call(_LOG_LIKELIHOOD, theta)

    def prior_transform(self, unit: Any) -> Any:
        """Parameters from a point of the unit cube."""
        return self._call(_PRIOR_TRANSFORM, unit)

    def log_density(self, z: Any) -> Any:
        """The log of prior times likelihood, in unbounded coordinates whose prior is a standard normal."""
        return self._call(_LOG_DENSITY, z)

    def from_normal(self, z: Any) -> Any:
        """Parameters from those unbounded coordinates."""
        return self._call(_FROM_NORMAL, z)

    def _call(self, function: Callable[[Problem, Array], Array], x: Any) -> Any:
        is_jax = isinstance(x, jax.Array)
        if is_jax and x.dtype != np.float64:
            raise InputError(
                "float32 cannot resolve the signal. Call jax.config.update('jax_enable_x64', True) first."
            )
        x = x if is_jax else np.asarray(x, dtype=np.float64)
        if x.shape[-1:] != (len(self.names),):
            raise InputError(
                f"Give {len(self.names)} values, for {', '.join(self.names)}; got the shape {x.shape}."
            )
        with jax.enable_x64(True):
            result = function(self._problem, x)
        return result if is_jax else np.array(result)[()]


def problem(data: xr.Dataset | Sequence[xr.Dataset], **model: Any) -> OutsideProblem:
    """The likelihood and prior that `fit` would use with these `model` keywords."""
    return OutsideProblem(model_for(data, model))
