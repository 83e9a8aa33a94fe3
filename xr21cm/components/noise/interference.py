"""Interference in any datum, with a probability p (Leeney et al., arXiv:2211.15448).

L = product over data of (1 - p) L_clean + p / range.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.components.base import Component, Stage
from xr21cm.components.draft import Draft, Draws
from xr21cm.components.noise.gaussian import inside
from xr21cm.components.world import World
from xr21cm.core.settings import number, with_defaults
from xr21cm.models.noise import GaussianNoise, PointwiseNoise
from xr21cm.models.priors import LogUniform

PRIOR = LogUniform(1e-3, 0.5)
DEFAULTS = {"fraction": 0.1, "low": 1.0, "high": 100.0}
_STREAM = 3


@dataclass(frozen=True)
class Interference(Component):
    """A simulation has log-uniform spikes. `given` is their fraction, or a dict of any of `DEFAULTS`."""

    given: Any = True
    name, stage = "rfi", Stage.INTERFERENCE

    def build(self, draft: Draft) -> None:
        noise, weight = draft.noise, draft.measurement.weight
        if isinstance(noise, GaussianNoise):
            noise = PointwiseNoise(np.sqrt(weight).ravel(), noise.key)
        assert isinstance(noise, PointwiseNoise)
        chance = draft.registry.declare(
            "rfi_fraction", PRIOR, "noise", owner=draft.owner, natural_edges=(PRIOR.low,)
        )
        data = draft.measurement.data[weight > 0]
        span = max(np.abs(data).max(), np.ptp(data), 1e-300)
        draft.noise = replace(noise, log_range=np.log(span), rfi_key=inside(chance, most=1))

    def simulate(self, world: World) -> None:
        chosen, rng = with_defaults("rfi", self.given, DEFAULTS), world.rng(_STREAM)
        fraction = number(chosen["fraction"], "The RFI fraction", low=0, high=1)
        low = number(chosen["low"], "low", "K", low=1e-9)
        high = number(chosen["high"], "high", "K", low=low)

        def corrupt(data: xr.DataArray) -> xr.DataArray:
            values, count = np.zeros(data.size), round(fraction * data.size)
            values[rng.choice(data.size, count, replace=False)] = low * (high / low) ** rng.random(count)
            attrs = {"long_name": "injected interference", "units": "K"}
            spikes = xr.DataArray(values.reshape(data.shape), dims=data.dims, attrs=attrs)
            world.truth["true_rfi_temperature"] = spikes
            return data + spikes

        world.corruptions.append(corrupt)

    def describe(self, draft: Draft, draws: Draws) -> dict[str, xr.DataArray]:
        weight = draft.measurement.weight
        chance = np.where(weight > 0, draws["mean_flag_probability"].reshape(weight.shape), np.nan)
        return {"flag_probability": draft.measurement.labelled(chance)}
