"""Student's t and the generalised normal (Scheutwinkel et al., arXiv:2204.04491).

Each density gives, at standard residuals, its logarithm and the inverse variance of a Gaussian stand-in.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from xr21cm.components.noise.gaussian import Law, inside
from xr21cm.components.noise.law import Density, NoiseLaw
from xr21cm.models.parameters import Parameter
from xr21cm.models.priors import LogUniform, support


def _student(residual: Array, noise_shape: Array) -> tuple[Array, Array]:
    square, freedom = residual**2, noise_shape
    peak = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - 0.5 * jnp.log(math.pi * freedom)
    return peak - (freedom + 1) / 2 * jnp.log1p(square / freedom), (freedom + 1) / (freedom + square)


def _generalised(residual: Array, noise_shape: Array) -> tuple[Array, Array]:
    square, power = residual**2, noise_shape
    log_width = (gammaln(1 / power) - gammaln(3 / power)) / 2
    # The floor keeps the slope finite at the cusp.
    fall = jnp.exp(power * (0.5 * jnp.log(square + 1e-60) - log_width))
    # Reweighting by the true slope is singular at the cusp, and overshoots for powers above 2.
    stand_in = (0.2 + 0.8 * square) ** (jnp.minimum(power, 2) / 2 - 1)
    return -math.log(2) - log_width - gammaln(1 + 1 / power) - fall, stand_in


@dataclass(frozen=True)
class _HeavyTails(NoiseLaw):
    """Its `function` gives the stand-in too."""

    def distribution(self, values: Mapping[str, float]) -> Law:
        from scipy import stats

        shape = values["noise_shape"]
        if self.name == STUDENT.name:
            return stats.t(shape)
        return stats.gennorm(shape, scale=math.exp((math.lgamma(1 / shape) - math.lgamma(3 / shape)) / 2))

    def density(self, parameters: list[Parameter]) -> Density:
        inside(parameters[0])
        return cast(Density, self.function)

    def natural_edges(self, name: str) -> tuple[float, ...]:
        # Tails lighter than these do no harm.
        return support(self.priors[name])[1:]


STUDENT = _HeavyTails(_student, {"noise_shape": LogUniform(1, 100)}, "student-t")
GENERALISED = _HeavyTails(_generalised, {"noise_shape": LogUniform(0.5, 4)}, "generalised-normal")
