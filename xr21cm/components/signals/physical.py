"""Physical models as signals, from their names or from the objects that hold them."""

from typing import Any

from xr21cm.components.base import Component
from xr21cm.core.errors import InputError
from xr21cm.models.spectral import Signal

NAMES = ("astro", "emulator")


def refuse_function(kind: str, given: Any) -> None:
    """Refuse a bare function, which does not say what its parameters' priors are."""
    if isinstance(given, Component):
        raise InputError(f"{kind} must be a Signal. Give {given.name} in components=.")
    if callable(given) and not isinstance(given, Signal):
        raise InputError(
            f"{kind} is a bare function. Wrap your own as xr21cm.Signal(function, priors), with priors such "
            "as {'depth': (0, 1)}. Call a built-in one with its values, as in xr21cm.Gaussian(0.155, 85, 15)."
        )


def model_signal(given: Any, physics: Any = None) -> Signal | None:
    """The signal of "astro", "emulator", an emulator or a wrapped model. Anything else gives None."""
    name = given.strip().lower() if isinstance(given, str) else None
    # Imported here, so that a fit that needs neither loads neither.
    if name == "astro":
        from xr21cm import astro

        return astro.signal(physics or "physical")
    if name == "emulator":
        from xr21cm import emulator

        return emulator.load(physics=physics).signal
    own = getattr(given, "signal", None)
    return own if isinstance(own, Signal) else None


def valued_model_signal(given: Any, values: dict[str, float], physics: Any = None) -> Signal | None:
    """`model_signal` at `values`. The paper's parameters are at their fiducial values unless given."""
    if (signal := model_signal(given, physics)) is None:
        return None
    from xr21cm.astro import FIDUCIAL

    return signal(**{**{name: FIDUCIAL[name] for name in signal.priors if name in FIDUCIAL}, **values})
