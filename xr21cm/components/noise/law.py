"""Independent noise of any density."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array

from xr21cm.components.draft import Draft
from xr21cm.components.noise.gaussian import Law, NoiseModel
from xr21cm.components.world import World
from xr21cm.core.errors import InputError
from xr21cm.models.noise import PointwiseNoise
from xr21cm.models.parameters import Parameter
from xr21cm.models.parametric import Parametric
from xr21cm.models.terms import keys_of
from xr21cm.models.traced import traced

Density = Callable[..., tuple[Array, Array]]
_EDGES = 0.01 * np.sinh(np.linspace(-19, 19, 20_001))  # of standard residuals, fine near 0 and out to 1e6


@dataclass(frozen=True)
class _WithStandIn:
    """A log density, and the inverse variance of the Gaussian that falls as far from the residual 0."""

    log_density: Callable[..., Array]

    def __call__(self, residual: Array, **shape: Array) -> tuple[Array, Array]:
        at, away = jax.vmap(lambda each: self.log_density(each, **shape)), jnp.hypot(residual, 0.5)
        fall = at(jnp.zeros(1)) - at(jnp.where(residual < 0, -away, away))
        return at(residual), jnp.clip(jnp.nan_to_num(2 * fall / away**2), 1e-12, 10)


@dataclass(frozen=True)
class NoiseLaw(Parametric, NoiseModel):
    """A law for `noise_model=`, from its density alone. Draws and tail probabilities follow from that.

    `function(residual, **parameters)` gives, in JAX, the normalised log density of a residual in units of
    noise / sqrt(weight). The other arguments are those of `Signal`.
    """

    kind: ClassVar[str] = "noise law"

    def distribution(self, values: Mapping[str, float]) -> Law:
        from scipy import stats

        with jax.enable_x64(True):
            middles = (_EDGES[1:] + _EDGES[:-1]) / 2
            density = np.exp(jax.vmap(lambda each: self.function(each, **values))(middles))
        if not abs((total := density @ np.diff(_EDGES)) - 1) < 0.01:
            raise InputError(
                f"The {self.name} noise law integrates to {total:.3g} at {values}. Normalise it to 1."
            )
        return stats.rv_histogram((density, _EDGES), density=True)

    def density(self, parameters: list[Parameter]) -> Density:
        """The function that `PointwiseNoise` takes."""
        density = _WithStandIn(traced(self, np.float64(0), parameters))
        self.distribution({each.name: float(each.middle) for each in parameters})
        return density

    def build(self, draft: Draft) -> None:
        key, shape = self.declare_level(draft), self.declare(draft.registry, "noise", draft.owner)
        draft.noise = PointwiseNoise(
            np.sqrt(draft.measurement.weight).ravel(), key, self.density(shape), keys_of(*shape)
        )

    def law(self, ds: xr.Dataset, stated: Mapping[str, Any]) -> Law | None:
        simulated = {
            name: float(truth)
            for name in self.priors
            if (truth := ds.get(f"true_{name}")) is not None and truth.attrs.get("noise_model") == self.name
        }
        values = {**self.priors, **simulated} | {
            k: v for k, v in stated.items() if isinstance(v, int | float)
        }
        known = {name: each for name in self.priors if isinstance(each := values[name], int | float)}
        return self.distribution(known) if len(known) == len(self.priors) else None

    def simulate(self, world: World) -> None:
        world.record(self(**self.known_values()), noise_model=self.name)
        super().simulate(world)
