"""Which astrophysical model a fit takes where its keywords do not say: its signal's, or its mock data's."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import xarray as xr

from xr21cm.components.signals.physical import is_ours, own_signal
from xr21cm.core.errors import InputError, MisfitWarning

if TYPE_CHECKING:
    from xr21cm.astro.physics import Physics

# The variables that mark a Dataset as astrophysical data.
DATA = ("luminosity_function", "optical_depth", "neutral_fraction", "xray_background", "radio_background")


def _made_with(ds: xr.Dataset) -> "Physics | None":
    """The physics of mock or simulated data, where they have any."""
    from xr21cm.astro.physics import Physics, described_in

    injected = ds.get("true_signal_temperature", ds).attrs
    own = described_in(injected if "signal" in injected else ds.attrs)
    return own if isinstance(own, Physics) else None


def _all_of(*models: "Physics") -> tuple[str, ...]:
    return tuple(name for each in models for name in each.ingredients)


def _of_mocks(gas: Sequence["Physics"], galaxies: Sequence["Physics"]) -> "Physics":
    """The one model behind mock signals and histories, and mock luminosity functions."""
    from xr21cm.astro import luminosity

    first = (gas or galaxies)[0]
    own = {name: getattr(galaxies[0], name) for name in ("uvlf_factor", "uv_luminosity") if galaxies}
    merged = replace(first, ingredients=_all_of(*gas, *galaxies), **own)
    odd = [each for each in gas if replace(each, ingredients=merged.ingredients).of_gas != merged.of_gas]
    for name in set(luminosity.CONSTANTS) - {"max_efficiency"}:
        odd += [each for each in galaxies if getattr(each, name) != getattr(merged, name)]
    if odd:
        raise InputError(
            f"The data were made with two models, '{first}' and '{odd[0]}'. Make them with one, or say which "
            "to fit with physics=."
        )
    return merged


def _beside_signal(made: "Physics", own: "Physics", has_gas: bool, told: bool) -> "Physics":
    """The model of mock data, if the signal is of the same. `told` is whether ingredients were given."""
    from xr21cm.astro.physics import DEFAULT, PHYSICS

    same_constants = replace(made, ingredients=own.ingredients).of_gas == own.of_gas
    lacking = set() if told else set(made.of_gas.ingredients) - set(own.ingredients)
    if not lacking and (same_constants if has_gas else made.baryon_fraction == own.baryon_fraction):
        return _of_mocks([own], [made])
    message = f"The data were made with '{made}', but the signal is of '{own}'. "
    message += f"If that is meant, give physics='{own}'."
    if made != PHYSICS[DEFAULT] or own != PHYSICS.get(own.name):
        raise InputError(message)
    # Nobody chose the mock's model, and the signal's was chosen by name.
    warnings.warn(message, MisfitWarning, stacklevel=2)
    return own


def implied_model(datasets: Sequence[xr.Dataset], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """`physics` and `ingredients` for a fit of `datasets` with these `keywords`, if it needs them.

    Mock data bring their own. Measured luminosity functions add dust and scatter, except to "ares". They add
    evolution too, unless a mock or a ready-made signal has settled how the gas evolves.
    """
    given, stated, ingredients = map(keywords.get, ("signal", "physics", "ingredients"))
    own = getattr(own_signal(given), "physics", None)
    if not (is_ours(given) or own or any(name in ds for ds in datasets for name in DATA)):
        if stated is not None or ingredients:
            raise InputError(
                "Nothing in this fit has physics or ingredients. Give signal='astro', or leave them out."
            )
        return {}
    if isinstance(own, str) and stated in (None, own):
        return {}
    from xr21cm.astro.physics import Physics, as_physics

    made = [(ds, _made_with(ds)) for ds in datasets]
    gas = [each for ds, each in made if each and {"antenna_temperature", *DATA[1:]} & set(ds)]
    galaxies = [each for ds, each in made if each and DATA[0] in ds]
    if stated is not None:
        physics = as_physics(stated)
        if physics.ingredients or ingredients is not None:
            return {}
        inherited = [own] if isinstance(own, Physics) else gas
        physics = replace(physics, ingredients=_all_of(*inherited, *galaxies))
    elif gas or galaxies:
        physics = _of_mocks(gas, galaxies)
        physics = _beside_signal(physics, own, bool(gas), ingredients is not None) if own else physics
    else:
        physics = as_physics(own)
    if ingredients is None:
        ingredients = physics.ingredients
        if any(DATA[0] in ds for ds in datasets) and not galaxies and physics.name != "ares":
            settled = gas or own or str(given).strip().lower() == "emulator"
            ingredients += ("dust", "scatter") if settled else ("dust", "scatter", "evolution")
    return {"physics": physics, "ingredients": ingredients}


def stored_model(posterior: xr.Dataset, given: Mapping[str, Any]) -> dict[str, Any]:
    """The `physics` and `ingredients` that gave `posterior`, for a fit like it with the `given` keywords."""
    if posterior.attrs.get("physics", "none") == "none" and "f_star0" not in posterior:
        return {}
    from xr21cm.astro.physics import Physics, described_in

    stored, signal = described_in(posterior.attrs), own_signal(given.get("signal"))
    if not isinstance(stored, Physics):
        return {}
    own = getattr(signal, "physics", None)
    if isinstance(own, Physics) and own.of_gas != stored.of_gas:
        of_galaxies = [name for name in stored.ingredients if name not in stored.of_gas.ingredients]
        return {"physics": own, "ingredients": [*own.ingredients, *of_galaxies]}
    if signal and own is None and not any(name in posterior for name in DATA):
        return {"physics": None}
    return {"physics": stored, "ingredients": stored.ingredients}
