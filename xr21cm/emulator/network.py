"""Dense networks as pure functions. Each layer is one matrix, whose last row is its bias."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.core.quantities import Floats

ACTIVATIONS: Mapping[str, Callable[[Array], Array]] = {
    "linear": lambda x: x,
    "tanh": jnp.tanh,
    "silu": lambda x: x / 2 * (1 + jnp.tanh(x / 2)),  # faster than through the exponential
    "relu": jax.nn.relu,
    "sigmoid": jax.nn.sigmoid,
    "softplus": jax.nn.softplus,
    "elu": jax.nn.elu,
    "selu": jax.nn.selu,
}
# Lets the network resolve the lowest per cent of a range, where a factor such as f_esc acts as its logarithm.
_LOG_OFFSET = 0.003
# By default a GPU rounds float32 factors to 10 bits, which would cost up to 1 mK.
_product = partial(jnp.matmul, precision="highest")


class Scaling(NamedTuple):
    """How one parameter maps to the unit interval, and which input it is."""

    low: float
    span: float
    logged: bool
    floor: float  # stands in for smaller values under the logarithm
    position: Floats  # one-hot


class Tables(NamedTuple):
    """A network, and its way to chosen redshifts."""

    scalings: dict[str, Scaling]
    layers: list[Floats]
    output: Any  # see WholeSpectrum and ByRedshift
    baseline: Floats


def to_unit(scaling: Scaling, value: Any, xp: Any = jnp) -> Any:
    """`value` as a share of its trained range. `xp` is NumPy or jax.numpy."""
    logarithm = xp.log10(xp.maximum(xp.where(scaling.logged, value, 1), scaling.floor))
    return (xp.where(scaling.logged, logarithm, value) - scaling.low) / scaling.span


def features(unit: Array) -> Array:
    """The inputs of our own networks, from parameters in the unit interval."""
    return jnp.concatenate([3.5 * (unit - 0.5), 1 + jnp.log(unit + _LOG_OFFSET)], axis=-1)


def forward(layers: Sequence[Array | Floats], activations: Sequence[str], x: Array) -> Array:
    """Run the network."""
    for layer, activation in zip(layers, activations, strict=True):
        x = ACTIVATIONS[activation](_product(x, layer[:-1]) + layer[-1])
    return x


def initial_layers(sizes: Sequence[int], rng: np.random.Generator) -> list[Any]:
    """Random layers between the given widths. The last starts at zero."""
    layers = [rng.normal(0, np.sqrt(1.5 / m), (m + 1, n)).astype(np.float32) for m, n in pairwise(sizes)]
    return [*layers[:-1], 0 * layers[-1]]


def _inputs(tables: Tables, params: Mapping[str, Array]) -> Array:
    return jnp.asarray(sum(to_unit(s, params[name]) * s.position for name, s in tables.scalings.items()))


# These two compare by value, so that compiled code is reused after reloading and across Dask tasks.
@dataclass(frozen=True)
class WholeSpectrum:
    """A network that gives all redshifts at once. `output` is its last layer."""

    activations: tuple[str, ...]

    def __call__(self, tables: Tables, /, **params: Array) -> Array:
        x = features(_inputs(tables, params)).astype(tables.output.dtype)
        return _product(forward(tables.layers, self.activations, x), tables.output) + tables.baseline


@dataclass(frozen=True)
class ByRedshift:
    """A network that runs once per redshift. `output` is (that last input, the scale of the result)."""

    activations: tuple[str, ...]

    def __call__(self, tables: Tables, /, **params: Array) -> Array:
        redshift, scale = tables.output
        first, *rest = tables.layers
        x = _product(_inputs(tables, params).astype(first.dtype), first[:-2])
        x = x + redshift[:, None] * first[-2] + first[-1]
        hidden = ACTIVATIONS[self.activations[0]](x)
        return forward(rest, self.activations[1:], hidden)[:, 0] * scale + tables.baseline
