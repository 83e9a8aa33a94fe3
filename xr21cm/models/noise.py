"""Noise models: the likelihood of residuals that are already multiplied by the root of their weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from xr21cm.samplers.problem import Values, static

_OUTLIER = 3.0  # deviations, at which a flagged datum has half its pull


class Noise(Protocol):
    """A noise model, as a JAX tree."""

    # Whether only the sum of squares matters, so that the residuals may be rotated and compressed.
    compressible: ClassVar[bool]

    def log_likelihood(self, values: Values, misfit: Array) -> Array:
        """The normalised log-likelihood of the data in K."""

    def weights(self, values: Values, misfit: Array) -> Array:
        """The 1/sigma of the Gaussian that best stands in for it at these residuals."""

    def derived(self, values: Values, misfit: Array) -> dict[str, Array]:
        """What the posterior keeps for each draw. Of a name that starts with "mean_" it keeps the mean."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GaussianNoise:
    """Independent Gaussian noise of variance `noise`^2 / weight (Tutt et al. 2026, Eq. 9)."""

    count: Any  # of unflagged data
    log_weight: Any  # summed over them
    key: str = static(default="noise")
    compressible: ClassVar[bool] = True

    def log_likelihood(self, values: Values, misfit: Array) -> Array:
        variance = values[self.key] ** 2
        spread = self.count * jnp.log(2 * math.pi * variance) - self.log_weight
        return -0.5 * ((misfit * misfit).sum() / variance + spread)

    def weights(self, values: Values, misfit: Array) -> Array:
        return 1 / values[self.key]

    def derived(self, values: Values, misfit: Array) -> dict[str, Array]:
        return {"square_residual": (misfit * misfit).sum()}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MarginalNoise:
    """`GaussianNoise`, plus an error of known deviation along each of the leading rows."""

    white: GaussianNoise
    strengths: Any  # those deviations
    compressible: ClassVar[bool] = False

    def log_likelihood(self, values: Values, misfit: Array) -> Array:
        level, (along, left) = values[self.white.key], jnp.split(misfit, [self.strengths.size])
        growth = 1 + (self.strengths / level) ** 2
        return (
            self.white.log_likelihood(values, left)
            - 0.5 * ((along / level) ** 2 / growth + jnp.log(growth)).sum()
        )

    def weights(self, values: Values, misfit: Array) -> Array:
        return 1 / jnp.hypot(
            values[self.white.key], jnp.pad(self.strengths, (0, misfit.size - self.strengths.size))
        )

    def derived(self, values: Values, misfit: Array) -> dict[str, Array]:
        level = values[self.white.key]
        kept = (level * self.weights(values, misfit)) ** 2
        # The scatter of the errors about their best values adds one variance for each that the data pin.
        return {"square_residual": ((kept * misfit) ** 2 + (1 - kept) * level**2).sum()}


def normal_density(residual: Array) -> tuple[Array, Array]:
    """At standard residuals: ln of the density, and the inverse variance of a Gaussian stand-in."""
    return -0.5 * (residual**2 + math.log(2 * math.pi)), jnp.ones_like(residual)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PointwiseNoise:
    """Independent noise of any density, and optionally interference (Leeney et al., arXiv:2211.15448).

    A corrupt datum is uniform over a range. The sum over all sets of flags factorises, so it is exact.
    """

    root_weight: Any  # of each row, 0 where flagged
    key: str = static()
    density: Callable[..., tuple[Array, Array]] = static(default=normal_density)  # noqa: RUF009
    shape_keys: tuple[tuple[str, str], ...] = static(default=())  # its arguments' names, and their keys
    log_range: Any = 0.0  # of a corrupt datum in K
    rfi_key: str | None = static(default=None)
    compressible: ClassVar[bool] = False

    def _judge(self, values: Values, misfit: Array, level: Array) -> tuple[Array, Array, Array]:
        """Per datum: ln L, the chance that it is clean, and the inverse variance of its stand-in."""
        shape = {name: values[key] for name, key in self.shape_keys}
        clean, inverse_variance = self.density(misfit * (1 / level), **shape)
        clean = clean + jnp.log(jnp.where(self.root_weight > 0, self.root_weight, 1)) - jnp.log(level)
        if not self.rfi_key:
            return clean, jnp.ones_like(clean), inverse_variance
        clean = clean + jnp.log1p(-values[self.rfi_key])
        either = jnp.logaddexp(clean, jnp.log(values[self.rfi_key]) - self.log_range)
        return either, jnp.exp(clean - either), inverse_variance

    def log_likelihood(self, values: Values, misfit: Array) -> Array:
        return jnp.where(self.root_weight > 0, self._judge(values, misfit, values[self.key])[0], 0).sum()

    def weights(self, values: Values, misfit: Array) -> Array:
        # Far from a fit every datum is an outlier, so the scale follows the residuals down.
        typical = jnp.nanmedian(jnp.where(self.root_weight > 0, jnp.abs(misfit), jnp.nan))
        level = jnp.maximum(values[self.key], typical)
        _, clean, inverse_variance = self._judge(values, misfit, level)
        # A flagged datum keeps a slight pull, so that the search can win it back.
        pull = 1 / (1 + (misfit / (_OUTLIER * level)) ** 4)
        return jnp.sqrt(inverse_variance * jnp.maximum(clean, pull)) / level

    def derived(self, values: Values, misfit: Array) -> dict[str, Array]:
        clean = self._judge(values, misfit, values[self.key])[1]
        kept = {"square_residual": (clean * misfit * misfit).sum()}
        return {**kept, "mean_flag_probability": 1 - clean} if self.rfi_key else kept
