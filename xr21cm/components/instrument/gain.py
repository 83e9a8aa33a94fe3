"""A user's own gain, which multiplies all that comes through the beam."""

from dataclasses import dataclass
from typing import ClassVar

from xr21cm.components.base import Component, Stage
from xr21cm.components.draft import Draft
from xr21cm.components.world import World
from xr21cm.models.spectral import Spectrum


@dataclass(frozen=True)
class Gain(Spectrum, Component):
    """A factor on the sky, the ground and the signal, for `components=`. Each antenna has its own.

    Its arguments are those of `Signal`, with a `function` that gives 1 where the calibration is perfect.
    """

    kind: ClassVar[str] = "gain"
    quantity: ClassVar[str] = "factor"
    stage = Stage.GAIN

    def build(self, draft: Draft) -> None:
        draft.free_fixed_emission()
        draft.multiply(
            draft.formula(self, "inner", shared=False), ("foreground", "sources", "signal", "fixed")
        )

    def simulate(self, world: World) -> None:
        world.gain = world.gain * world.spectrum(self)
