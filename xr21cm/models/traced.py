"""A user's function as what it computes now, so that compiled code follows its globals and closures."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import jaxpr_as_fun


@dataclass(frozen=True)
class _Traced:
    """Equal to another only if both are the same program with the same constants."""

    digest: str
    program: Callable[..., list[Array]] = field(compare=False)

    def __call__(self, *args: Any, **parameters: Any) -> Array:
        return self.program(*jax.tree.leaves((args, parameters)))[0]


def traced(function: Callable[..., Array], *args: Any, names: Any) -> Callable[..., Array]:
    """`function(*args, **parameters)` as it stands, for such `args` and scalars of these `names`."""
    if str(getattr(function, "__module__", "")).startswith("xr21cm."):
        return function
    # JAX remembers traces by function object, so this one must be new.
    current = jax.jit(lambda args, parameters: jnp.asarray(function(*args, **parameters), float))
    trace = current.trace(args, dict.fromkeys(names, jax.ShapeDtypeStruct((), float)))
    # The lowered text holds every constant in full, and the jaxpr names any callback.
    text = trace.lower().as_text() + str(trace.jaxpr)
    return _Traced(hashlib.sha256(text.encode()).hexdigest(), jaxpr_as_fun(trace.jaxpr))
