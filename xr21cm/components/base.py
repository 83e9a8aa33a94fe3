"""The one protocol of everything that enters a model."""

from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from typing import TYPE_CHECKING, ClassVar, Self

import xarray as xr

if TYPE_CHECKING:
    from xr21cm.components.draft import Draft, Draws
    from xr21cm.components.measurement import Measurement
    from xr21cm.components.world import World
    from xr21cm.models.parameters import Registry
    from xr21cm.models.priors import Prior
    from xr21cm.samplers.problem import Block


class Stage(IntEnum):
    """When a component acts. It sees what earlier stages added, so its place in a list does not matter."""

    FOREGROUND = auto()
    SPECTRAL_SHAPE = auto()
    SOURCES = auto()
    SIGNAL = auto()
    GAIN = auto()
    GROUND = auto()
    RECEIVER = auto()
    NOISE = auto()
    INTERFERENCE = auto()
    MARGINAL = auto()


class Component:
    """A part of a model. A subclass sets `name` and `stage`, and overrides the methods that apply to it."""

    name: str
    stage: ClassVar[Stage]

    def check(self, measurements: "Sequence[Measurement]") -> None:
        """Refuse a fit to antennas of which none can have this component."""

    def build(self, draft: "Draft") -> None:
        """Declare its parameters, and add its terms or its noise to one antenna's model."""

    def other_data(self, registry: "Registry") -> "Block | None":
        """The likelihood of data that are no antenna's spectra."""
        return None

    def simulate(self, world: "World") -> None:
        """Add itself, at its values, to a simulation."""

    def describe(self, draft: "Draft", draws: "Draws") -> dict[str, xr.DataArray]:
        """Its variables of the posterior, from what the likelihood derived at each draw."""
        return {}

    def without_signal(self, priors: "Mapping[str, Prior]") -> Self:
        """Itself in the same model without the signal, whose parameters had these `priors`."""
        return self


def in_order(components: Sequence[Component]) -> list[Component]:
    return sorted(components, key=lambda each: (each.stage, each.name))
