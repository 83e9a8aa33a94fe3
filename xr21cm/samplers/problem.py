"""What a sampler knows: a prior, a likelihood, and the residuals behind it.

Samplers work on `z`, whose prior is a standard normal. Its entries come in three runs: the inner parameters,
which are cheap to change and may be pinned very tightly, then the outer ones, then those of the noise.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

Values = Mapping[str, Array]
Tensor: TypeAlias = NDArray[Any] | Array  # on the host or on the device


def static(**options: Any) -> Any:
    """A dataclass field that is part of the compiled program, not an argument to it."""
    return field(metadata={"static": True}, **options)


class Block(Protocol):
    """One independent data set's likelihood, as a JAX tree, in stages that a sampler can reuse."""

    def hold(self, values: Values) -> Any:
        """The costly quantities that depend on no inner parameter."""

    def features(self, values: Values, held: Any) -> Any:
        """The tree of arrays in which the model is linear."""

    def misfit(self, features: Any) -> Array:
        """The residuals, affine in the features. A likelihood without residuals gives an empty array."""

    def log_likelihood(self, values: Values, misfit: Array) -> Array:
        """The exact, normalised log-likelihood."""

    def weights(self, values: Values, misfit: Array) -> Array:
        """Per residual, the 1/sigma of the Gaussian that best stands in for the likelihood here."""

    def derived(self, values: Values, features: Any, misfit: Array) -> dict[str, Array]:
        """Quantities that the posterior keeps for each draw."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Transform:
    """One named parameter from its run of `z`. With no `start` it is fixed at `location`."""

    location: Any
    scale: Any
    name: str = static()
    start: int | None = static()
    bounded: bool = static(default=False)
    log: bool = static(default=False)
    shift: Any = 0.0  # taken from the exponential

    def __call__(self, z: Tensor, first: int = 0) -> Array:
        if self.start is None:
            return jnp.asarray(self.location)
        start = self.start - first
        own = z[start : start + self.location.size].reshape(self.location.shape)
        # erf compiles in half the time of ndtr, whose extra precision in the far tail is of no use here.
        value = self.location + self.scale * (
            0.5 + 0.5 * jax.lax.erf(own * 0.5**0.5) if self.bounded else own
        )
        return jnp.exp(value) - self.shift if self.log else value


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """A prior and the product of its blocks' likelihoods. Data are leaves, so new data need no compiling."""

    transforms: tuple[Transform, ...]
    blocks: tuple[Block, ...]
    dimension: int = static()
    inner: int = static(default=0)
    noise: int = static(default=0)
    differentiable: bool = static(default=True)
    costly: bool = static(default=False)  # whether the outer parameters run a physical model
    held: Any = None  # what `hold` gives, where the outer parameters stay put

    @property
    def outer(self) -> slice:
        """The entries of `z` that are neither inner nor of the noise."""
        return slice(self.inner, self.dimension - self.noise)

    def values(self, z: Tensor, inner: Tensor | None = None) -> dict[str, Array]:
        """The parameters at `z`. Passing `inner` apart keeps derivatives off the other parameters."""
        return {
            transform.name: transform(z if inner is None or (transform.start or 0) >= self.inner else inner)
            for transform in self.transforms
        }

    def bounded(self) -> NDArray[np.bool_]:
        """Which entries of `z` stand for parameters with bounded priors."""
        free = [each for each in self.transforms if each.start is not None]
        return np.repeat([each.bounded for each in free], [each.location.size for each in free])

    def hold(self, z: Tensor) -> tuple[Any, ...]:
        values = self.values(z)
        return self.held or tuple(block.hold(values) for block in self.blocks)

    def features(self, z: Tensor, held: tuple[Any, ...], inner: Tensor | None = None) -> tuple[Any, ...]:
        values = self.values(z, inner)
        return tuple(block.features(values, own) for block, own in zip(self.blocks, held, strict=True))

    def misfits(self, features: tuple[Any, ...]) -> tuple[Array, ...]:
        return tuple(block.misfit(own) for block, own in zip(self.blocks, features, strict=True))

    def residuals(self, z: Tensor, held: tuple[Any, ...] | None = None) -> tuple[Array, ...]:
        return self.misfits(self.features(z, self.hold(z) if held is None else held))

    def weights(self, z: Tensor, misfits: tuple[Array, ...]) -> Array:
        values = self.values(z)
        pairs = zip(self.blocks, misfits, strict=True)
        return jnp.concatenate(
            [jnp.broadcast_to(block.weights(values, own), own.shape) for block, own in pairs]
        )

    def log_likelihood(self, z: Tensor, misfits: tuple[Array, ...] | None = None) -> Array:
        """The log-likelihood at `z`. A model that gives NaN there is ruled out."""
        values = self.values(z)
        pairs = zip(self.blocks, self.residuals(z) if misfits is None else misfits, strict=True)
        total = sum(block.log_likelihood(values, own) for block, own in pairs)
        return jnp.where(jnp.isnan(total), -jnp.inf, total)


def log_prior(z: Tensor) -> Any:
    """The standard normal density along the last axis, for NumPy or JAX arrays."""
    return -0.5 * (z * z).sum(-1) - 0.9189385332046727 * z.shape[-1]
