"""Physical models as signals, from their names or from the objects that hold them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from xr21cm.components.base import Component
from xr21cm.core.errors import InputError
from xr21cm.models.spectral import Signal

NAMES = ("astro", "emulator", "dark-ages")


def refuse_function(kind: str, given: Any) -> None:
    """Refuse a bare function, which does not say what its parameters' priors are."""
    if isinstance(given, Component):
        raise InputError(f"{kind} must be a Signal. Give {given.name} in components=.")
    if callable(given) and not isinstance(given, Signal):
        raise InputError(
            f"{kind} is a bare function. Wrap your own as xr21cm.Signal(function, priors), with priors such "
            "as {'depth': (0, 1)}. Call a built-in one with its values, as in xr21cm.Gaussian(0.155, 85, 15)."
        )


def is_ours(given: object) -> bool:
    """Whether `given` names our model of the stars and gas, or its emulator."""
    return isinstance(given, str) and given.strip().lower() in NAMES[:2]


def own_signal(given: object) -> Signal | None:
    """The signal that `given` is, or that it holds as an emulator or a wrapped model does."""
    own = getattr(given, "signal", given)
    return own if isinstance(own, Signal) else None


def model_signal(given: Any, physics: Any = None, ingredients: Any = None) -> Signal | None:
    """The signal that one of `NAMES` stands for, or else `own_signal`."""
    name = given.strip().lower() if isinstance(given, str) else None
    if name not in NAMES:
        return own_signal(given)
    # Imported here, so that a fit that needs neither loads neither.
    from xr21cm import astro, emulator

    if name == "emulator":
        return emulator.load(physics=astro.physics.as_physics(physics, ingredients)).signal
    return astro.signal(physics, ingredients=ingredients) if name == "astro" else astro.dark_ages_signal()


def with_physics(
    signal: Signal | None, physics: Any, ingredients: Any, with_priors: Iterable[str]
) -> tuple[Signal | None, str | None]:
    """The signal to fit, and as text the physics that it shares with any other astrophysical data.

    Our full model gains a parameter for each of its constants that is named in `with_priors`.
    """
    own = getattr(signal, "physics", None)
    if (physics is None and ingredients is None and own is None) or (
        isinstance(own, str) and physics in (None, own) and not ingredients
    ):
        return signal, None
    from xr21cm.astro import model
    from xr21cm.astro.physics import SIGNAL_CONSTANTS, Physics, as_physics

    ours = own if isinstance(own, Physics) else None
    wanted = as_physics(ours if physics is None else physics, ingredients)
    if (ours.of_gas != wanted.of_gas) if ours else (own and physics is None):
        raise InputError(
            f"The signal is of '{own}', which has other constants or ingredients than '{wanted}'. Use "
            "signal='astro', or leave physics and ingredients out."
        )
    if signal and signal.function is model.signal_temperature:
        freed = {name: wanted.constants[name] for name in SIGNAL_CONSTANTS if name in with_priors}
        signal = replace(signal, priors={**signal.priors, **freed})
    return signal, str(wanted)


def valued_model_signal(
    given: Any, values: dict[str, float], physics: Any = None, ingredients: Any = None
) -> Signal | None:
    """`model_signal` at `values`. Our model's parameters are at their fiducial values unless given."""
    if (physics is not None or ingredients is not None) and not is_ours(given):
        raise InputError("physics and ingredients go with the name 'astro' or 'emulator'. Leave them out.")
    if (signal := model_signal(given, physics, ingredients)) is None or signal is given:
        return signal and signal(**values)
    from xr21cm.astro import FIDUCIAL

    fixed = {name for name, prior in signal.priors.items() if isinstance(prior, float)}
    return signal(
        **{name: value for name, value in FIDUCIAL.items() if name in signal.priors.keys() - fixed} | values
    )
