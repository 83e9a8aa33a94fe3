"""The error budget: how far the true sky and instrument may be from the stated ones."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError, unknown
from xr21cm.core.quantities import Floats, in_units
from xr21cm.core.settings import is_off

BUDGET = "error_budget"  # its coordinate. Readers would take one named "uncertainty" for the noise
PIVOT = 100.0  # MHz, at which x = ln(freq / PIVOT) is 0
MAX_TERMS = 8
MODE_DIMS = ("cell", "patch", "error_mode")  # of the response to the errors
Given = bool | float | Mapping[str, object] | None
_UNITS = {"turn": "degree", "tilt": "degree", "horizon": "degree", "offset": "K", "ground": "K"}
_RIPPLE_PERIODS = (80.0, 100.0, 133.0, 200.0)  # MHz
_SHARED = ("sky", "sky_wide", "scales", "spread")
_UNSCALED = ("scales", "spread")


@dataclass(frozen=True)
class Budget:
    """Prior deviations. A tuple has one for each power of x = ln(freq / 100 MHz), from x^0.

    docs/uncertainty.md gives the source of each default.
    """

    # Random fields in ln of the sky's emission: brightness, index, curvature and the next terms.
    sky: tuple[float, ...] = (0.12, 0.06, 0.025, 0.005, 0.001)
    # The same over the whole sky. The last terms hold the mean of the fields' second order.
    sky_wide: tuple[float, ...] = (0.3, 0.2, 0.15, 0.03, 0.005, 0.0003)
    # The shares of a field's variance that are correlated over 30, 8 and 1.5 degrees.
    scales: tuple[float, ...] = (0.6, 0.3, 0.1)
    # The deviation of ln of each of the sky's variances. The antenna's variances have half of it.
    spread: float = 2.0
    gain: tuple[float, ...] = (0.01, 0.003, 0.001)
    offset: tuple[float, ...] = (0.1, 0.03, 0.01)  # K
    ripple: float = 3e-5  # rms, in the gain, from reflections in a metre or so of cable
    sun: tuple[float, ...] = (1.5, 0.7, 0.5, 0.2)  # in units of the quiet Sun, which the stated sky lacks
    turn: float = 1.0  # degrees, about the vertical
    tilt: float = 0.3  # degrees, toward the east and toward the north
    size: float = 0.003  # the beam at freq is the stated one at freq exp(size)
    beam_width: float = 0.01  # the beam is multiplied by exp(-beam_width sin^2 theta)
    ground: float = 10.0  # K
    reflectivity: float = 0.1  # in its logarithm
    horizon: float = 0.3  # degrees, in the mean altitude and in each of its two dipoles
    ionosphere: float = 0.3  # in ln of each layer's density, and of the electron temperature

    def changed(self, entries: Mapping[str, object]) -> "Budget":
        """This budget with other `entries`, once they are checked."""
        checked: dict[str, Any] = {name: _entry(name, value) for name, value in entries.items()}
        return replace(self, **checked)

    def scaled(self, factor: float) -> "Budget":
        """This budget with every deviation multiplied by `factor`."""
        entries = {name: value for name, value in asdict(self).items() if name not in _UNSCALED}
        return self.changed({name: factor * np.array(each) for name, each in entries.items()})


def log_freq(freq: Floats) -> Floats:
    """x, for `freq` in MHz."""
    return np.log(freq / PIVOT)


def ripples(freq: Floats) -> Floats:
    """The modes of a slow ripple of unit rms, along a new last axis."""
    phase = 2 * np.pi * freq[..., None] / np.array(_RIPPLE_PERIODS)
    return np.concatenate([np.sin(phase), np.cos(phase)], axis=-1) / np.sqrt(len(_RIPPLE_PERIODS))


def _entry(name: str, given: object) -> float | tuple[float, ...]:
    default = getattr(Budget, name)
    values = in_units(given, _UNITS.get(name, "1"), f"The uncertainty's {name}")
    several = isinstance(default, tuple)
    if not (np.isfinite(values) & (values >= 0)).all() or values.ndim > several or values.size > MAX_TERMS:
        kind = f"up to {MAX_TERMS} deviations, one for each power of x," if several else "one deviation,"
        raise InputError(f"The uncertainty's {name} must be {kind} zero or more; got {given!r}.")
    if name == "scales" and (values.size != len(default) or abs(values.sum() - 1) > 1e-6):
        raise InputError(f"The uncertainty's scales must be three shares that sum to 1; got {given!r}.")
    if several and not values.ndim:
        return tuple((values * np.array(default) / default[0]).tolist())
    return tuple(values.tolist() or [0.0]) if several else float(values)


def as_budget(given: Given | str, base: Budget | None = None) -> Budget | None:
    """None for no errors; `base` for True; `base` times a number; or `base` with a dict's entries.

    One number for an entry that has several sets the first, and the others in proportion.
    """
    base = base or Budget()
    if is_off(given):
        return None
    if isinstance(given, bool | np.bool_):
        return base
    if isinstance(given, Mapping):
        names = [each.name for each in fields(Budget)]
        for name in given.keys() - set(names):
            raise unknown("entry of the uncertainty", name, names)
        return base.changed(given)
    if not isinstance(given, int | float | np.number) or not 0 <= given < np.inf:
        raise InputError(
            "The uncertainty must be True for the default budget, a factor on it, a dict of its entries, "
            f"or None for an exact sky and instrument; got {given!r}."
        )
    return base.scaled(float(given))


def with_budget(ds: xr.Dataset, budget: Budget | None, implied: bool = False) -> xr.Dataset:
    """`ds` with `budget` as the attributes of the coordinate `error_budget`, which no arithmetic changes.

    The coordinate is 0 if the budget was only `implied` by measured data, and 1 if it was asked for.
    """
    ds = ds.drop_vars(BUDGET, errors="ignore")
    if budget is None:
        return ds
    entries = {name: np.array(value) if np.ndim(value) else value for name, value in asdict(budget).items()}
    attrs = {"long_name": "error budget, in the attributes", **entries}
    return ds.assign_coords({BUDGET: ((), np.int8(not implied), attrs)})


def has_budget(ds: xr.Dataset) -> bool:
    return BUDGET in ds.variables


def budget_of(ds: xr.Dataset) -> Budget:
    """The budget that `ds` holds."""
    attrs = ds[BUDGET].attrs
    if missing := [each.name for each in fields(Budget) if each.name not in attrs]:
        raise InputError(f"The uncertainty has lost its entry {missing[0]}. Call xr21cm.observe again.")
    # NetCDF reads an array of one back as a number.
    shaped = {
        each.name: np.atleast_1d(attrs[each.name]) if isinstance(each.default, tuple) else attrs[each.name]
        for each in fields(Budget)
    }
    return Budget().changed(shaped)


def check_one_sky(budgets: list[Budget]) -> None:
    """Refuse antennas that disagree on how well their common sky is known."""
    for name in _SHARED:
        if len({getattr(each, name) for each in budgets}) > 1:
            raise InputError(f"The antennas share one sky, so their uncertainty needs the same {name}.")
