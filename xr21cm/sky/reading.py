"""Skies from HEALPix FITS files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import astropy.units as u
import healpy
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import frequencies
from xr21cm.core.sites import FRAMES
from xr21cm.io import fits, headings, sources
from xr21cm.io.files import PathLike
from xr21cm.sky.cube import from_cube
from xr21cm.sky.maps import ORDERS, check_order, from_index
from xr21cm.sky.regridding import Map, filled, filled_together, regrid

T = TypeVar("T")
Each = T | Sequence[T] | None  # one value, or one for each map
MAX_BLANK_SHARE = 0.5
MAX_NEGATIVE_SHARE = 0.1
_TEMPERATURE = re.compile(r"(.+?)[ _,(]*(|rj|b|tb|antenna|cmb|thermodynamic)\)?")
_INDEX = "(spectral|spec|sp)?(index|indx|ind)|beta|alpha"
_CURVATURE = "(spectral)?curv(ature)?"
# Columns that a survey puts beside its brightness.
_AUXILIARY = re.compile(
    rf"(?i)(.*[_ ])?({_INDEX}|{_CURVATURE}|[quv]|err(or)?s?|sigma|std|rms|noise|var(iance)?|cov"
    r"|unc(ertainty)?|weights?|hits|n_?obs|mask|flags?)([_ ].*)?"
)


def read(
    path: sources.Paths,
    *,
    includes_cmb: Each[bool] = None,
    index: ArrayLike | PathLike | None = None,
    freq: ArrayLike | None = None,
    frame: Each[str] = None,
    order: Each[str] = None,
    unit: Each[str] = None,
    column: Each[str | int] = None,
    nside: int | None = None,
    fill: bool = False,
    degree: int | None = None,
) -> xr.Dataset:
    """A sky from HEALPix FITS: two or more maps, a cube, or one map and an index. It has the first's frame.

    `includes_cmb`, `freq`, `frame`, `order`, `unit` and `column` each take one value, or a list with one for
    each map. They replace what the headers say.

    Parameters
    ----------
    path
        Files or a pattern. One file may be a cube: several columns or extensions, or a (freq, pixel) image.
    includes_cmb
        Whether the map holds the CMB's 2.725 K. No header states this, so it is required.
    index
        With one map: a positive number, or the path of an index map of either sign. The default is the
        file's own INDEX column.
    freq
        MHz.
    frame, order
        As for `from_maps`.
    unit
        Such as "K", "mK", "K_CMB" or "MJy/sr".
    column
        The map's name or position in the table. The default is the first that is no error, weight or mask.
    nside
        The resolution to average down to. The default is that of the coarsest map.
    fill
        Whether to interpolate over blank, zero and negative pixels, which are otherwise refused.
    degree
        As for `from_cube`, which says how the maps are joined.
    """
    paths = sources.expand(path)
    if np.ndim(column) and len(paths) == 1:
        paths *= np.size(column)
    layers, tables = [], {}
    for k, one in enumerate(paths):
        with sources.blaming(one):
            tables[one] = tables.get(one) or _columns(one)
            cube_size = max(np.size(freq), 1) if len(paths) == 1 and index is None else 0
            layers += [
                (one, each)
                for each in _chosen(tables[one], _for_map("column", column, k, len(paths)), cube_size)
            ]
    if len(layers) > 1 and index is not None:
        raise InputError("Give two or more maps, or one map and index=.")
    if len(layers) == 1 and degree is not None:
        raise InputError("degree needs maps at several frequencies. With one map, give index=.")
    index_path, own_index = paths[0], None
    if isinstance(index, str | os.PathLike):
        index_path = Path(index).expanduser()
        with sources.blaming(index_path):
            own_index = _named(columns := _columns(index_path), _INDEX) or columns[0]
    elif index is None and len(layers) == 1:
        own_index = _named(tables[paths[0]], _INDEX)
    given = dict(includes_cmb=includes_cmb, freq=freq, frame=frame, order=order, unit=unit)
    needed = ["index= (such as 2.55) or a second map"] * (
        len(layers) == 1 and index is None and not own_index
    )
    maps, channels = [], []
    for k, (one, found) in enumerate(layers):
        with sources.blaming(one if len(layers) == len(tables) else f"{one}, {found.name}"):
            options = {name: _for_map(name, value, k, len(layers)) for name, value in given.items()}
            name = one.name if len(layers) == len(tables) else ""
            emission, channel = _emission(found, name, needed, fill, **options)
        maps.append(emission)
        channels.append(channel)
    own = min(healpy.npix2nside(one.values.size) for one in maps)
    if nside is not None and nside not in [2**k for k in range(int(own).bit_length())]:
        raise InputError(f"nside must be a power of two up to the maps' own {own}; got {nside!r}.")
    grid = int(nside or own), maps[0].frame
    common: dict[str, Any] = {"frame": grid[1], "order": "ring", "includes_cmb": False}
    if own_index:
        with sources.blaming(index_path):
            fallback = _for_map("frame", frame, 0, 1), _for_map("order", order, 0, 1)
            index = filled(regrid(_shape_map(own_index, *fallback, fill), *grid))
            # The sky fades with frequency, so the sign is only a convention.
            index = index * np.sign(np.median(index))
            if index_path == paths[0] and (curvature := _named(tables[index_path], _CURVATURE)):
                common["curvature"] = filled(regrid(_shape_map(curvature, *fallback, fill), *grid))
    names = list(tables) if len(tables) < 4 else [paths[0], Path(f"{len(tables) - 1} more")]
    with sources.blaming(" and ".join(map(str, names))):
        cube = filled_together([regrid(one, *grid) for one in maps])
        if len(cube) > 1:
            sky = from_cube(cube, channels, degree=degree, **common)
        else:
            sky = from_index(cube[0], index, freq=channels[0], **common)
    sky.sky_temperature.attrs["source"] = " and ".join(one.name for one in names)
    return sky


def _for_map(name: str, value: Any, position: int, count: int) -> Any:
    if not np.ndim(value):
        return value
    if len(value) != count:
        raise InputError(f"{name} has {len(value)} values for {count} maps. Give one for each.")
    return value[position]


def _columns(path: Path) -> list[fits.Column]:
    content = sources.read_bytes(path)
    sources.refuse_archive(content)
    if not content.startswith(sources.FITS):
        raise InputError("It is not FITS. Pass arrays to sky.from_cube, and open NetCDF with xarray.")
    return fits.healpix_columns(content)


def _named(columns: list[fits.Column], pattern: str) -> fits.Column | None:
    return next((columns[k] for k in headings.matching([one.name for one in columns], pattern)), None)


def _chosen(columns: list[fits.Column], column: str | int | None, cube_size: int) -> list[fits.Column]:
    """The map asked for, or else the first. A cube is read whole, if `cube_size` frequencies are not 0."""
    if column is not None:
        names = {one.name.lower(): one for one in columns[::-1]} | {
            str(k): one for k, one in enumerate(columns)
        }
        return [choose("column", column, names)]
    bright = [one for one in columns if not _AUXILIARY.fullmatch(one.name)]
    if not bright:
        names = ", ".join(one.name for one in columns)
        raise sources.MissingOption(
            f"None of its columns ({names}) is named like a brightness. Pass column=."
        )
    distinct = len({one.freq for one in bright} - {None}) == len(bright)
    return bright if cube_size > 1 or (cube_size and distinct) else bright[:1]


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


def _emission(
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
    return unit if unit in headings.KELVIN else ""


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


def _shape_map(found: fits.Column, frame: str | None, order: str | None, fill: bool) -> Map:
    """A map of the index or the curvature."""
    frame, order = found.frame or frame, found.order or order
    if not (frame and order):
        raise sources.MissingOption("It does not state its COORDSYS and ORDERING. Pass frame= and order=.")
    return _checked(found, frame, order, fill)
