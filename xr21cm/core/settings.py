"""An effect's settings from plain values, as a script or a study file gives them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from xr21cm.core.errors import InputError, unknown
from xr21cm.core.quantities import in_units


def is_off(given: object) -> bool:
    return given is None or (isinstance(given, bool | np.bool_) and not given)


def with_defaults(effect: str, given: object, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The `defaults` for True, those updated for a mapping, or else with `given` as the first of them."""
    if isinstance(given, bool | np.bool_):
        return dict(defaults)
    if not isinstance(given, Mapping):
        given = {next(iter(defaults)): given}
    for name in given.keys() - defaults.keys():
        raise unknown(f"setting of {effect}", name, defaults)
    return {**defaults, **given}


def number(value: object, name: str, unit: str = "", low: float = -np.inf, high: float = np.inf) -> float:
    """`value` as one finite number from `low` to `high`."""
    found = in_units(value, unit, name)
    if found.ndim or not (np.isfinite(found) and low <= found <= high):
        raise InputError(f"{name} must be one number from {low:g} to {high:g}; got {value!r}.")
    return float(found)
