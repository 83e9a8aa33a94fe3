"""The keywords that choose a model."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.components.model_signals import NAMES, model_signal, refuse_function
from xr21cm.core.errors import InputError, choose, unknown
from xr21cm.models.foregrounds import FOREGROUNDS
from xr21cm.models.noise_laws import check_receiver, noise_model_name
from xr21cm.models.point_sources import POINT_SOURCES
from xr21cm.models.priors import prior_choice
from xr21cm.models.signals import SIGNALS, SYSTEMATICS
from xr21cm.models.spectral import Signal


@dataclass(frozen=True)
class ModelOptions:
    """Checked model keywords. `xr21cm.fit` describes them."""

    signal: Signal | None
    foreground: str | None = "regions"
    terms: int | None = None
    systematic: Signal | None = None
    noise_model: str = "gaussian"
    receiver_temperature: float | None = None
    rfi: bool = False
    soil: bool = False
    point_sources: bool = False
    beam_modes: int | None = None
    priors: Any = None
    physics: Any = None

    def receiver(self, ds: xr.Dataset) -> float:
        """The receiver's temperature in K: the keyword, or else the Dataset's, or else 0."""
        given = self.receiver_temperature
        return float(ds.get("receiver_temperature", 0.0) if given is None else given)

    def described(self) -> dict[str, str]:
        """Each choice but the priors, as text for a file's attributes."""
        chosen = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "priors"}
        return {
            name: "none" if value is None else str(getattr(value, "name", value))
            for name, value in chosen.items()
        }


def _absent(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() == "none")


def _spectrum(kind: str, value: Any, known: Mapping[str, Any]) -> Signal | None:
    refuse_function(kind, value)
    return None if _absent(value) else value if isinstance(value, Signal) else choose(kind, value, known)


def _signal(value: Any, physics: Any) -> Signal | None:
    signal = model_signal(value, physics) or _spectrum("signal", value, {**SIGNALS, **dict.fromkeys(NAMES)})
    if physics is not None:
        from xr21cm.astro.physics import PHYSICS, as_physics

        wanted, own = as_physics(physics), getattr(signal, "physics", None)
        if PHYSICS.get(str(getattr(own, "name", own)).lower(), wanted).name != wanted.name:
            raise InputError(
                f"The signal has other constants than physics={wanted.name!r}. Leave physics out."
            )
    return signal


def model_options(
    signal: Any = "gaussian", foreground: Any = "regions", systematic: Any = None, **rest: Any
) -> ModelOptions:
    """Check a user's model keywords, and look up the parts that are given by name."""
    names = [each.name for each in fields(ModelOptions)]
    for name in rest.keys() - set(names):
        raise unknown("keyword", name, [*names, "sampler", "precision", "seed", "progress"])
    kinds = {name: name for name in ("regions", *FOREGROUNDS)}
    rest["noise_model"] = noise_model_name(rest.get("noise_model", "gaussian"))
    options = ModelOptions(
        _signal(signal, rest.get("physics")),
        None if _absent(foreground) else choose("foreground", foreground, kinds),
        systematic=_spectrum("systematic", systematic, SYSTEMATICS),
        **rest,
    )
    if options.terms is not None and options.foreground not in FOREGROUNDS:
        raise InputError(
            "terms counts the terms of a smooth foreground. Set regions with .reach.partition(n=)."
        )
    prior_choice(options.priors)
    _check_effects(options)
    return options


def _check_effects(options: ModelOptions) -> None:
    for name in ("rfi", "soil", "point_sources"):
        if not isinstance(getattr(options, name), bool | np.bool_):
            raise InputError(f"{name} must be True or False. Set its parameters with priors=.")
    if options.receiver_temperature is not None:
        check_receiver(options.receiver_temperature, options.noise_model)
    count = options.beam_modes
    if count is not None and not (isinstance(count, int | np.integer) and count >= 0):
        raise InputError(f"beam_modes must be a whole number, or None for all; got {count!r}.")
    if options.soil and options.foreground != "regions":
        raise InputError("soil=True needs foreground='regions', which gives the sky that the soil reflects.")
    spectra = options.signal, options.systematic, POINT_SOURCES if options.point_sources else None
    names = [name for each in spectra if each is not None for name in each.priors]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"Two parts of the model have a parameter named {repeated[0]}. Rename your own.")
