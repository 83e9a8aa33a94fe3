"""The one conversion of units, for quantities, attributes and headings alike."""

from collections.abc import Mapping
from math import pi

from xr21cm.core.errors import InputError

_DEGREES = {
    **dict.fromkeys(["degree", "degrees", "deg", "deg.", "°", "degrees_north", "degrees_east"], 1.0),
    **dict.fromkeys(["rad", "radian", "radians"], 180 / pi),
}
# How people write units, in lower case: nobody here means millihertz or megakelvin.
SPELLINGS: Mapping[str, Mapping[str, float]] = {
    "MHz": {"mhz": 1.0, "hz": 1e-6, "khz": 1e-3, "ghz": 1e3, "megahertz": 1.0, "hertz": 1e-6, "s-1": 1e-6},
    "K": {"k": 1.0, "kelvin": 1.0, "mk": 1e-3, "millikelvin": 1e-3, "uk": 1e-6, "µk": 1e-6},
    "V": {"v": 1.0, "mv": 1e-3, "uv": 1e-6, "nv": 1e-9, "kv": 1e3},
    "s": dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    "1": {"1": 1.0, "linear": 1.0},
    "degree": _DEGREES,
    "hour": {
        **dict.fromkeys(["hour", "hours", "h", "hr", "hrs", "hourangle"], 1.0),
        **{unit: scale / 15 for unit, scale in _DEGREES.items()},
    },
}


def factor(unit: object, to: str, what: str) -> float:
    """One `unit`, as text or astropy's, in the unit `to`. Empty text means `to` itself."""
    known = {"": 1.0, **SPELLINGS.get(to, {})}
    if isinstance(unit, str) and (unit == to or unit.strip().lower() in known):
        return known.get(unit.strip().lower(), 1.0)
    import astropy.units

    try:
        return float(astropy.units.Unit(unit).to(to))
    except ValueError as error:
        raise InputError(f"{what} has the unit '{unit}', which is not convertible to {to}.") from error
