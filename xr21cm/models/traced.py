"""A user's function as what it computes now, so that compiled code follows its globals and closures."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import jaxpr_as_fun

from xr21cm.core.errors import InputError
from xr21cm.models.parameters import Parameter
from xr21cm.models.parametric import Parametric


@dataclass(frozen=True)
class _Traced:
    """Equal to another only if both are the same program with the same constants."""

    digest: str
    shape: tuple[int, ...]  # of the result
    program: Callable[..., list[Array]] = field(compare=False)

    def __call__(self, first: Any, /, **parameters: Array) -> Array:
        return self.program(*jax.tree.leaves((first, parameters)))[0]


def traced(part: Parametric, first: Any, parameters: Sequence[Parameter]) -> Callable[..., Array]:
    """`part.function(first, **parameters)` as it stands. It is given no `first` argument if that is None."""
    if str(getattr(part.function, "__module__", "")).startswith("xr21cm."):
        return part.function

    # JAX remembers traces by function object, so this one must be new.
    @jax.jit
    def current(first: Any, values: dict[str, Array]) -> Array:
        return jnp.asarray(
            part.function(**values) if first is None else part.function(first, **values), float
        )

    names = [each.name for each in parameters]
    try:
        trace = current.trace(first, {each.name: each.middle for each in parameters})
    except (TypeError, AttributeError) as error:
        raise InputError(
            f"The {part.name} {part.kind} must be a function of {', '.join(names)} that uses jax.numpy, with "
            f"no if on a parameter. It raised: {str(error).splitlines()[0]}"
        ) from error
    # The lowered text holds every constant in full, and the jaxpr names any callback.
    text = trace.lower().as_text() + str(trace.jaxpr)
    return _Traced(hashlib.sha256(text.encode()).hexdigest(), trace.out_info.shape, jaxpr_as_fun(trace.jaxpr))
