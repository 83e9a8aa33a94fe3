"""The keywords that choose a model, which are short names for its components."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.components import catalogue
from xr21cm.components.base import Component, in_order
from xr21cm.components.foregrounds.uncertain import EXACT, UncertainSky
from xr21cm.components.instrument.beam_modes import BeamModes
from xr21cm.components.instrument.systematic import SYSTEMATICS, Systematic
from xr21cm.components.noise.gaussian import NoiseModel
from xr21cm.components.signals.analytic import SIGNALS
from xr21cm.components.signals.cosmic import Cosmic
from xr21cm.components.signals.physical import with_physics
from xr21cm.core.errors import InputError, unknown, whole_number
from xr21cm.forward.budget import has_budget, with_budget
from xr21cm.models.priors import prior_choice
from xr21cm.models.spectral import Signal

_SWITCHES = ("rfi", "soil", "point_sources")


@dataclass(frozen=True)
class ModelOptions:
    """Model keywords. `xr21cm.fit` describes them."""

    signal: Signal | None
    foreground: Any = "regions"
    terms: int | None = None
    systematic: Signal | None = None
    noise_model: Any = "gaussian"
    receiver_temperature: float | None = None
    rfi: bool = False
    soil: bool = False
    point_sources: bool = False
    beam_modes: int | None = None
    components: Any = None
    priors: Any = None
    physics: str | None = None  # with its ingredients

    @property
    def noise(self) -> NoiseModel:
        return catalogue.noise_model(self.noise_model, self.receiver_temperature)

    @cached_property
    def parts(self) -> list[Component]:
        """Every component of the model, in the order in which they act."""
        for name in _SWITCHES:
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False. Set its parameters with priors=.")
        parts = [*catalogue.foreground(self.foreground, self.terms), self.noise]
        parts += catalogue.components([name for name in _SWITCHES if getattr(self, name)])
        parts += catalogue.components(self.components)
        parts += [Cosmic(self.signal)] if self.signal else []
        parts += [Systematic(self.systematic)] if self.systematic else []
        count = None if self.beam_modes is None or self.beam_modes is True else self.beam_modes
        count = count and whole_number("beam_modes", count, least=0)
        if self.foreground != "regions" and (count or any(each.name == "soil" for each in parts)):
            raise InputError(
                "soil and beam_modes need foreground='regions', which gives the sky that they change."
            )
        parts += [BeamModes(count)] if self.foreground == "regions" and count != 0 else []
        return in_order(parts)

    @property
    def under_budget(self) -> list[Component]:
        """`parts` for observations with an error budget, which takes over the sky's and the beam's."""
        if self.beam_modes not in (None, True) or any(each.name == "curvature" for each in self.parts):
            raise InputError(
                "An error budget already allows for the sky's curvature and for every mode of the beam. "
                f"Leave curvature and beam_modes out, or fit an exact sky with {EXACT}."
            )
        rest = [each for each in self.parts if each.name not in ("regions", BeamModes.name)]
        return in_order([UncertainSky(), *rest])

    def stated(self, spectra: Sequence[xr.Dataset]) -> list[xr.Dataset]:
        """Antennas as this model reads them. A budget applies where the foreground is the stated sky."""
        if self.foreground != "regions":
            return [with_budget(ds, None) for ds in spectra]
        if len(set(map(has_budget, spectra))) > 1:
            raise InputError(
                "Only some of the antennas have an error budget, but they share one sky. Give xr21cm.observe "
                "uncertainty= for all of them, or None for all."
            )
        return list(spectra)

    def described(self) -> dict[str, str]:
        """Each choice but the priors, as text for a file's attributes."""
        chosen = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "priors"}
        chosen["components"] = [each.name for each in catalogue.components(self.components)] or None
        return {
            name: "none" if value is None else str(getattr(value, "name", value))
            for name, value in chosen.items()
        }


def model_options(
    signal: Any = "gaussian",
    systematic: Any = None,
    physics: Any = None,
    ingredients: Any = None,
    **rest: Any,
) -> ModelOptions:
    """Check a user's model keywords, and look up the parts that are given by name."""
    names = [each.name for each in fields(ModelOptions)]
    for name in rest.keys() - set(names):
        raise unknown("keyword", name, [*names, "ingredients", "sampler", "precision", "seed", "progress"])
    systematic = catalogue.spectrum("systematic", systematic, SYSTEMATICS)
    signal = catalogue.spectrum("signal", signal, SIGNALS, physics=physics, ingredients=ingredients)
    signal, physics = with_physics(signal, physics, ingredients, prior_choice(rest.get("priors")).named)
    options = ModelOptions(signal, systematic=systematic, physics=physics, **rest)
    if not isinstance(options.foreground, Component):
        named = catalogue.foreground(options.foreground, options.terms)
        options = replace(options, foreground=named[0].name if named else None)
    options = replace(options, noise_model=catalogue.noise_model(options.noise_model))
    catalogue.check_together(options.parts)
    return options
