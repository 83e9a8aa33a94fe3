"""One column of a HEALPix FITS file as a checked map, by what its header and the user say of it."""

import re
from typing import Any

import astropy.units as u
import healpy
import numpy as np

from xr21cm.core import units
from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import frequencies
from xr21cm.core.sites import FRAMES
from xr21cm.io import fits, headings, sources
from xr21cm.sky.maps import ORDERS, check_order
from xr21cm.sky.regridding import Map

MAX_BLANK_SHARE = 0.5
MAX_NEGATIVE_SHARE = 0.1
_TEMPERATURE = re.compile(r"(.+?)[ _,(]*(|rj|b|tb|antenna|cmb|thermodynamic)\)?")


def _checked(found: fits.Column, frame: str, order: str, fill: bool, kind: str = "blank") -> Map:
    blank = np.isnan(found.values)
    if blank.mean() > MAX_BLANK_SHARE:
        raise InputError(f"{blank.mean():.0%} of it is blank, which is too much to fill. Use an all-sky map.")
    if blank.any() and not fill:
        raise sources.MissingOption(
            f"It has {blank.sum()} {kind} pixels. Pass fill=True to interpolate them."
        )
    nside = healpy.npix2nside(blank.size)
    if not healpy.isnsideok(nside, nest=True):
        raise InputError(f"Its nside is {nside}. Regrid it to a power of two.")
    order, frame = choose("order", order, ORDERS), choose("frame", frame, FRAMES)
    equinox = str(found.header.get("EQUINOX", found.header.get("EPOCH", 2000))).strip()
    system = str(found.header.get("RADESYS", found.header.get("RADECSYS", "ICRS"))).strip().upper()
    if frame != "galactic" and not (re.fullmatch(r"J?2000(\.0*)?", equinox) and system in ("ICRS", "FK5")):
        stated = f"equinox {equinox}" if system in ("ICRS", "FK5") else system
        raise InputError(f"Its coordinates are for {stated}. Rotate the map to J2000 or Galactic.")
    check_order(np.abs(np.where(blank, np.nanmedian(found.values), found.values)), order)
    return Map(healpy.reorder(found.values, n2r=True) if order == "nested" else found.values, frame)


def emission_map(
    found: fits.Column, name: str, needed: list[str], fill: bool, **given: Any
) -> tuple[Map, float]:
    """The map in K without the CMB, and its frequency. `name` is its file's, if it has one to itself."""
    named, unit = headings.stated_frequency(name), found.unit or _unit_in_name(found.name)
    if given["freq"] is None and named and found.freq and abs(named / found.freq - 1) > 0.02:
        raise sources.MissingOption(
            f"Its name says {named:g} MHz, and its header {found.freq:g}. Pass freq=."
        )
    stated = {
        "freq": found.freq or named,
        "frame": found.frame or None,
        "order": found.order or None,
        "unit": None if unit.lower() in ("", "unknown", "none") else unit,
    }
    known: dict[str, Any] = {
        name: stated.get(name) if value is None else value for name, value in given.items()
    }
    if missing := [f"{name}=" for name, value in known.items() if value is None] + needed:
        raise sources.MissingOption(f"The file does not say all that a sky needs. Pass {', '.join(missing)}.")
    if not isinstance(known["includes_cmb"], bool | np.bool_):
        raise InputError(f"includes_cmb must be True or False; got {known['includes_cmb']!r}.")
    (freq,) = frequencies(known["freq"])
    emission = found.values * _kelvin_per(str(known["unit"]), freq) - T_CMB * known["includes_cmb"]
    # Surveys mark what they did not see with zero or one negative number. Other negative values are noise.
    negative, lowest = emission < 0, np.nanmin(np.append(found.values, 0))
    marked = (found.values == lowest) | (found.values == 0)
    if (negative & ~marked).mean() > MAX_NEGATIVE_SHARE:
        raise InputError(f"{negative.sum()} pixels have negative emission. Check unit and includes_cmb.")
    sources_alone = marked.mean() > MAX_BLANK_SHARE and not negative.any() and np.unique(emission).size < 256
    lost = negative | (marked & ~sources_alone)
    kind = "blank, zero or negative" if lost.any() else "blank"
    found = found._replace(values=np.where(lost, np.nan, emission))
    return _checked(found, known["frame"], known["order"], fill, kind), freq


def _unit_in_name(name: str) -> str:
    unit = headings.split(name)[1]
    return unit if unit in units.SPELLINGS["K"] else ""


def _kelvin_per(unit: str, freq: float) -> float:
    """Rayleigh-Jeans brightness temperature for one `unit`."""
    match = _TEMPERATURE.fullmatch(unit.strip().lower())
    if match and match[1] in units.SPELLINGS["K"]:
        if match[2] not in ("cmb", "thermodynamic"):
            return units.SPELLINGS["K"][match[1]]
        thermodynamic = u.thermodynamic_temperature(freq * u.MHz, T_CMB * u.K)
        intensity = (units.SPELLINGS["K"][match[1]] * u.K).to(u.Jy / u.sr, thermodynamic)
    else:
        parsed = u.Unit(re.sub("(?i)jy", "Jy", unit).replace("SR", "sr"), parse_strict="silent")
        if not parsed.is_equivalent(u.Jy / u.sr):
            raise InputError(f"Its unit {unit!r} is no temperature or intensity. Pass unit=, such as 'K'.")
        intensity = 1 * parsed
    return float(intensity.to_value(u.K, u.brightness_temperature(freq * u.MHz)))


def shape_map(found: fits.Column, frame: str | None, order: str | None, fill: bool) -> Map:
    """A map of the index or the curvature."""
    frame, order = found.frame or frame, found.order or order
    if not (frame and order):
        raise sources.MissingOption("It does not state its COORDSYS and ORDERING. Pass frame= and order=.")
    return _checked(found, frame, order, fill)
