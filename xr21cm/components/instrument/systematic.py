"""A spectrum that arises after the beam, so that the ground does not dilute it. Each antenna has its own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from xr21cm.components.base import Component, Stage
from xr21cm.components.draft import Draft
from xr21cm.components.world import World
from xr21cm.models.priors import Normal, Uniform
from xr21cm.models.spectral import Signal
from xr21cm.models.terms import Term


@dataclass(frozen=True)
class Systematic(Component):
    spectrum: Signal
    name, stage = "systematic", Stage.RECEIVER

    def build(self, draft: Draft) -> None:
        draft.terms.append(Term(draft.shares, None, draft.formula(self.spectrum, "outer", shared=False)))

    def simulate(self, world: World) -> None:
        world.after_beam.append(world.spectrum(self.spectrum))


def _sinusoid(freq: Array, sine: Array, cosine: Array, period: Array) -> Array:
    # A phase counted from the middle of the band hardly depends on the period.
    phase = 2 * math.pi * (freq - (freq.min() + freq.max()) / 2) / period
    return sine * jnp.sin(phase) + cosine * jnp.cos(phase)


SINUSOID = Signal(
    _sinusoid,
    {"sine": Normal(0, 0.2), "cosine": Normal(0, 0.2), "period": Uniform(5, 30)},
    name="sinusoid",
    units={"sine": "K", "cosine": "K", "period": "MHz"},
)
SYSTEMATICS: Mapping[str, Signal] = {"sinusoid": SINUSOID}


def Sinusoid(sine: float, cosine: float, period: float) -> Signal:
    """A ripple of `period` MHz, with amplitudes in K and its phase counted from the middle of the band."""
    return SINUSOID(sine=sine, cosine=cosine, period=period)
