"""Components by name, and from what users give for them."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from xr21cm.components.base import Component, Stage
from xr21cm.components.foregrounds.own import Ground
from xr21cm.components.foregrounds.regions import Regions
from xr21cm.components.foregrounds.smooth import FORMS, Smooth
from xr21cm.components.noise.gaussian import KnownNoise, NoiseModel
from xr21cm.components.noise.heavy_tails import GENERALISED, STUDENT
from xr21cm.components.noise.radiometric import Radiometric
from xr21cm.components.signals.physical import NAMES, model_signal, refuse_function, valued_model_signal
from xr21cm.core.errors import InputError, choose, unknown
from xr21cm.core.settings import number
from xr21cm.models.parametric import Parametric
from xr21cm.models.spectral import Signal

# What `components=` takes by name. Each is imported on first use.
NAMED = {
    "curvature": "foregrounds.curvature:Curvature",
    "point-sources": "foregrounds.point_sources:point_sources",
    "rfi": "noise.interference:Interference",
    "soil": "environment.soil:Soil",
}
NOISE_MODELS = {each.name: each for each in (NoiseModel(), KnownNoise(), Radiometric(), STUDENT, GENERALISED)}


def _spelt(name: object) -> str:
    return str(name).strip().lower().replace("_", "-").replace(" ", "-").replace("ized", "ised")


def is_absent(value: object) -> bool:
    return value is None or (isinstance(value, str) and _spelt(value) == "none")


def components(given: Any) -> list[Component]:
    """From one or a list of: a component, a name, or a dict of `name` and the keywords of its class."""
    listed = given if isinstance(given, list | tuple) else [] if is_absent(given) else [given]
    return [each if isinstance(each, Component) else _named(each) for each in listed]


def _named(given: Any) -> Component:
    if not isinstance(given, str | Mapping):
        raise InputError(
            f"components takes names, and objects such as xr21cm.Gain(function, priors); got "
            f"{type(given).__name__}. Give a Signal as signal= or systematic=."
        )
    settings = dict(given) if isinstance(given, Mapping) else {"name": given}
    name = _spelt(settings.pop("name", None))
    make = pkgutil.resolve_name(f"xr21cm.components.{choose('component', name, NAMED)}")
    for key in settings.keys() - (known := inspect.signature(make).parameters.keys()):
        raise unknown(f"setting of {name}", key, known)
    return make(**settings)


def foreground(given: Any, terms: Any = None) -> list[Component]:
    """The components that `foreground=` and `terms=` stand for."""
    name = None if isinstance(given, Component) or is_absent(given) else given
    name = name and choose("foreground", name, {each: each for each in ("regions", *FORMS)})
    if name in FORMS:
        return [Smooth(str(name), 5 if terms is None else terms)]
    if terms is not None:
        raise InputError(
            "terms counts the terms of a smooth foreground. Set regions with .reach.partition(n=)."
        )
    if isinstance(given, Component):
        if given.stage != Stage.FOREGROUND:
            raise InputError(f"{given.name} is no foreground. Give it in components=.")
        return [Ground(), given]
    return [Regions()] if name else []


def noise_model(given: Any, receiver_temperature: Any = None) -> NoiseModel:
    """The component that `noise_model=` and `receiver_temperature=` stand for."""
    model = given if isinstance(given, NoiseModel) else choose("noise_model", _spelt(given), NOISE_MODELS)
    if receiver_temperature is None:
        return model
    if not isinstance(model, Radiometric):
        raise InputError(
            "receiver_temperature belongs to noise_model='radiometric'. Choose that, or omit it."
        )
    return Radiometric(number(receiver_temperature, "receiver_temperature", "K", low=0))


def spectrum(kind: str, given: Any, known: Mapping[str, Signal], **model: Any) -> Signal | None:
    """The signal or systematic to fit. `model` is the physics and ingredients of a named physical one."""
    if kind == "signal" and (physical := model_signal(given, **model)):
        return physical
    refuse_function(kind, given)
    if is_absent(given) or isinstance(given, Signal):
        return given if isinstance(given, Signal) else None
    return choose(kind, given, {**known, **dict.fromkeys(NAMES if kind == "signal" else ())})


def valued_spectrum(kind: str, given: Any, known: Mapping[str, Signal]) -> Signal:
    """The signal or systematic to simulate, from itself or from a dict of its `name` and its values."""
    if isinstance(given, Mapping):
        model = {key: given.get(key) for key in ("physics", "ingredients")}
        values = {key: number(value, key) for key, value in given.items() if key not in ("name", *model)}
        name = given.get("name", "astro" if "f_star0" in given else next(iter(known)))
        return valued_model_signal(name, values, **model) or choose(kind, name, known)(**values)
    given = valued_model_signal(given, {}) or given
    refuse_function(kind, given)
    if not isinstance(given, Signal):
        raise InputError(f"{kind} needs its values, as in xr21cm.Gaussian(0.155, 85, 15); got {given!r}.")
    return given


def check_together(parts: list[Component]) -> None:
    """Refuse components that would count something twice."""
    if sum(each.stage == Stage.NOISE for each in parts) > 1:
        raise InputError("A model has one noise law. Give it as noise_model=, and not in components=.")
    owners = [getattr(each, "spectrum", each) for each in parts if each.stage != Stage.MARGINAL]
    names = [name for each in owners if isinstance(each, Parametric) for name in each.priors]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"Two parts of the model have a parameter named {repeated[0]}. Rename your own.")
    plain = [each.name for each in parts if not isinstance(each, Parametric)]
    if repeated := sorted({name for name in plain if plain.count(name) > 1}):
        raise InputError(f"The model has {repeated[0]} twice. Remove one, or rename your own.")
