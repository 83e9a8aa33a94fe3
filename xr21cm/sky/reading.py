"""Skies from HEALPix FITS files."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import astropy.units as u
import healpy
import numpy as np
import xarray as xr

from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError, choose
from xr21cm.core.geometry import to_equatorial
from xr21cm.core.quantities import Floats, frequencies
from xr21cm.core.sites import FRAMES
from xr21cm.io import fits, headings, sources
from xr21cm.sky.maps import ORDERS, check_order, from_index, from_maps

MAX_BLANK_SHARE = 0.5
_TEMPERATURE = re.compile(r"(.+?)[ _,(]*(|rj|b|tb|antenna|cmb|thermodynamic)\)?")


class _Map(NamedTuple):
    values: Floats  # RING, with NaN where blank
    frame: str


def read(
    path: sources.Paths,
    *,
    includes_cmb: Any = None,
    index: Any = None,
    freq: Any = None,
    frame: Any = None,
    order: Any = None,
    unit: Any = None,
    column: Any = None,
    nside: int | None = None,
    fill: bool = False,
) -> xr.Dataset:
    """A sky from two HEALPix FITS maps, or from one and a spectral index, in the first map's frame.

    `includes_cmb`, `freq`, `frame`, `order`, `unit` and `column` each take one value, or a list with one for
    each map. They replace what the headers say.

    Parameters
    ----------
    path
        One file, or two at different frequencies. The sky is referred to the first.
    includes_cmb
        Whether the map holds the CMB's 2.725 K. No header states this, so it is required.
    index
        With one map: a positive number, or the path of an index map of either sign.
    freq
        MHz.
    frame, order
        As for `from_maps`.
    unit
        Such as "K", "mK", "K_CMB" or "MJy/sr".
    column
        The map's name or position in the table. The default is the first.
    nside
        The resolution to average down to. The default is that of the coarsest map.
    fill
        Whether to interpolate over blank pixels, which are otherwise refused.
    """
    paths = sources.expand(path)
    if len(paths) > 2 or (len(paths) == 2 and index is not None):
        raise InputError("Give two maps, or one map and index=.")
    given = dict(includes_cmb=includes_cmb, freq=freq, frame=frame, order=order, unit=unit, column=column)
    maps, channels = [], []
    for k, one in enumerate(paths):
        with sources.blaming(one):
            options = {name: _for_map(name, value, k, len(paths)) for name, value in given.items()}
            needed = ["index= (such as 2.55) or a second map"] * (len(paths) == 1 and index is None)
            emission, channel = _emission(one, needed, fill, **options)
        maps.append(emission)
        channels.append(channel)
    if isinstance(index, str | os.PathLike):
        with sources.blaming(index):
            maps.append(_index_map(Path(index).expanduser(), frame, order, fill))
    own = min(healpy.npix2nside(one.values.size) for one in maps[: len(paths)])
    if nside is not None and nside not in [2**k for k in range(int(own).bit_length())]:
        raise InputError(f"nside must be a power of two up to the maps' own {own}; got {nside!r}.")
    first, *others = (_regrid(one, int(nside or own), maps[0].frame) for one in maps)
    common: dict[str, Any] = {"frame": maps[0].frame, "order": "ring", "includes_cmb": False}
    with sources.blaming(" and ".join(map(str, paths))):
        if len(paths) == 2:
            sky = from_maps(*_filled_pair(first, others[0]), freq=channels, **common)
        else:
            sky = from_index(
                _filled(first), _filled(others[0]) if others else index, freq=channels[0], **common
            )
    sky.sky_temperature.attrs["source"] = " and ".join(one.name for one in paths)
    return sky


def _for_map(name: str, value: Any, position: int, count: int) -> Any:
    if not np.ndim(value):
        return value
    if len(value) != count:
        raise InputError(f"{name} has {len(value)} values for {count} maps. Give one for each.")
    return value[position]


def _column(path: Path, column: Any) -> fits.Column:
    content = sources.read_bytes(path)
    sources.refuse_archive(content)
    if not content.startswith(sources.FITS):
        raise InputError("It is not FITS. Pass arrays to sky.from_maps, and open NetCDF with xarray.")
    found = fits.healpix_columns(content)
    names = {one.name.lower(): one for one in found} | {str(k): one for k, one in enumerate(found)}
    return choose("column", 0 if column is None else column, names)


def _checked(found: fits.Column, frame: str, order: str, fill: bool) -> _Map:
    blank = np.isnan(found.values)
    if blank.mean() > MAX_BLANK_SHARE:
        raise InputError(f"{blank.mean():.0%} of it is blank, which is too much to fill. Use an all-sky map.")
    if blank.any() and not fill:
        raise sources.MissingOption(f"It has {blank.sum()} blank pixels. Pass fill=True to interpolate them.")
    nside = healpy.npix2nside(blank.size)
    if not healpy.isnsideok(nside, nest=True):
        raise InputError(f"Its nside is {nside}. Regrid it to a power of two.")
    order = choose("order", order, ORDERS)
    check_order(np.abs(np.where(blank, np.nanmedian(found.values), found.values)), order)
    values = healpy.reorder(found.values, n2r=True) if order == "nested" else found.values
    return _Map(values, choose("frame", frame, FRAMES))


def _emission(path: Path, needed: list[str], fill: bool, column: Any, **given: Any) -> tuple[_Map, float]:
    """The map in K without the CMB, and its frequency."""
    found = _column(path, column)
    stated = {
        "freq": found.freq or headings.stated_frequency(path.name),
        "frame": found.frame or None,
        "order": found.order or None,
        "unit": None if found.unit.lower() in ("", "unknown", "none") else found.unit,
    }
    known: dict[str, Any] = {
        name: stated.get(name) if value is None else value for name, value in given.items()
    }
    if missing := [f"{name}=" for name, value in known.items() if value is None] + needed:
        raise sources.MissingOption(f"The file does not say all that a sky needs. Pass {', '.join(missing)}.")
    if not isinstance(known["includes_cmb"], bool | np.bool_):
        raise InputError(f"includes_cmb must be True or False; got {known['includes_cmb']!r}.")
    (freq,) = frequencies(known["freq"])
    values, frame = _checked(found, known["frame"], known["order"], fill)
    emission = values * _kelvin_per(str(known["unit"]), freq) - T_CMB * known["includes_cmb"]
    if np.nanmin(emission) < 0:
        raise InputError(
            f"{(emission < 0).sum()} pixels have negative emission. Check unit and includes_cmb."
        )
    return _Map(emission, frame), freq


def _kelvin_per(unit: str, freq: float) -> float:
    """Rayleigh-Jeans brightness temperature for one `unit`."""
    match = _TEMPERATURE.fullmatch(unit.strip().lower())
    if match and match[1] in headings.KELVIN:
        if match[2] not in ("cmb", "thermodynamic"):
            return headings.KELVIN[match[1]]
        thermodynamic = u.thermodynamic_temperature(freq * u.MHz, T_CMB * u.K)
        intensity = (headings.KELVIN[match[1]] * u.K).to(u.Jy / u.sr, thermodynamic)
    else:
        parsed = u.Unit(re.sub("(?i)jy", "Jy", unit).replace("SR", "sr"), parse_strict="silent")
        if not parsed.is_equivalent(u.Jy / u.sr):
            raise InputError(f"Its unit {unit!r} is no temperature or intensity. Pass unit=, such as 'K'.")
        intensity = 1 * parsed
    return float(intensity.to_value(u.K, u.brightness_temperature(freq * u.MHz)))


def _index_map(path: Path, frame: Any, order: Any, fill: bool) -> _Map:
    found = _column(path, None)
    frame, order = (
        found.frame or _for_map("frame", frame, 0, 1),
        found.order or _for_map("order", order, 0, 1),
    )
    if not (frame and order):
        raise sources.MissingOption("It does not state its COORDSYS and ORDERING. Pass frame= and order=.")
    # The sky fades with frequency, so the sign is only a convention.
    signed = found._replace(values=found.values * np.sign(np.nanmedian(found.values)))
    return _checked(signed, frame, order, fill)


def _resized(values: Floats, nside: int) -> Floats:
    """A RING map at `nside`. A coarser pixel is blank only if all its parts are."""
    resized = healpy.ud_grade(np.nan_to_num(values, nan=healpy.UNSEEN), nside)
    return np.where(healpy.mask_bad(resized), np.nan, resized)


def _regrid(one: _Map, nside: int, frame: str) -> Floats:
    if one.frame == frame:
        return one.values if one.values.size == 12 * nside**2 else _resized(one.values, nside)
    # Rotating on a finer grid and averaging after keeps most of the resolution.
    fine = min(2 * nside, fits.MAX_NSIDE)
    rotation = to_equatorial(one.frame).T @ to_equatorial(frame)
    directions = rotation @ np.array(healpy.pix2vec(fine, np.arange(12 * fine**2)))
    source = _resized(one.values, min(fine, healpy.npix2nside(one.values.size)))
    return _resized(healpy.get_interp_val(source, *healpy.vec2ang(directions.T)), nside)


def _filled(values: Floats) -> Floats:
    """With each blank pixel interpolated from the finest coarser map that covers it."""
    blank = np.flatnonzero(np.isnan(values))
    if blank.size == values.size:
        raise InputError("The maps have no part of the sky in common. Use all-sky maps.")
    nside, filled = healpy.npix2nside(values.size), values.copy()
    if blank.size and nside == 1:
        filled[blank] = np.nanmean(values)
    elif blank.size:
        filled[blank] = healpy.get_interp_val(
            _filled(_resized(values, nside // 2)), *healpy.pix2ang(nside, blank)
        )
    return filled


def _filled_pair(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Where one map is blank it follows the other, so that the index there stays smooth."""
    if not (np.isnan(first).any() or np.isnan(second).any()):
        return first, second
    ratio = _filled(np.where(second > 0, first, np.nan) / np.where(second > 0, second, np.nan))
    first = _filled(np.where(np.isnan(first), second * ratio, first))
    return first, np.where(np.isnan(second), first / ratio, second)
