"""Skies from HEALPix FITS files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import healpy
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import frequencies
from xr21cm.io import fits, headings, sources
from xr21cm.io.files import PathLike
from xr21cm.sky.cube import from_cube
from xr21cm.sky.maps import check_nside, from_index
from xr21cm.sky.regridding import filled, filled_together, regrid
from xr21cm.sky.survey import emission_map, shape_map

T = TypeVar("T")
Each: TypeAlias = T | Sequence[T] | None  # one value, or one for each map
Layer = tuple[Path, fits.Column]
_SHAPES = {"index": "(spectral|spec|sp)?(index|indx|ind)|beta|alpha", "curvature": "(spectral)?curv(ature)?"}
# Columns that a survey puts beside its brightness.
_AUXILIARY = re.compile(
    rf"(?i)(.*[_ ])?({'|'.join(_SHAPES.values())}|[quv]|err(or)?s?|sigma|std|rms|noise|var(iance)?"
    r"|cov|unc(ertainty)?|weights?|hits|n_?obs|mask|flags?)([_ ].*)?"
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
    """A sky from HEALPix files: two or more maps, a cube, or one map and an index. It has the first's frame.

    `includes_cmb`, `freq`, `frame`, `order`, `unit` and `column` each take one value, or a list with one for
    each map. They replace what the headers say.

    Parameters
    ----------
    path
        Files or a pattern. One file may be a cube: several columns or extensions, a (freq, pixel) image,
        or NetCDF.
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
    layers, tables = _layers(paths, column, 0 if index is not None else 1 if freq is None else np.size(freq))
    if len(layers) > 1 and index is not None:
        raise InputError("Give two or more maps, or one map and index=.")
    if len(layers) == 1 and degree is not None:
        raise InputError("degree needs maps at several frequencies. With one map, give index=.")
    given = dict(includes_cmb=includes_cmb, freq=freq, frame=frame, order=order, unit=unit)
    shapes = _shape_columns(index, paths[0], tables[paths[0]]) if len(layers) == 1 else {}
    needed = ["index= (such as 2.55) or further maps"] * (len(layers) == 1 and index is None and not shapes)
    maps, channels, file_each = [], [], len(layers) == len(tables)
    for k, (one, found) in enumerate(layers):
        with sources.blaming(one if file_each else f"{one}, {found.name}"):
            options = {name: _for_map(name, value, k, len(layers)) for name, value in given.items()}
            emission, channel = emission_map(found, one.name * file_each, needed, fill, **options)
        maps.append(emission)
        channels.append(channel)
    own = min(healpy.npix2nside(one.values.size) for one in maps)
    check_nside(own if nside is None else nside, own)
    grid = int(nside or own), maps[0].frame
    spectrum: dict[str, Any] = {"index": index}
    for name, (one, found) in shapes.items():
        with sources.blaming(one):
            values = filled(regrid(shape_map(found, options["frame"], options["order"], fill), *grid))
        # The sky fades with frequency, so the index's sign is only a convention.
        spectrum[name] = values * np.sign(np.median(values)) if name == "index" else values
    common: dict[str, Any] = {"frame": grid[1], "order": "ring", "includes_cmb": False}
    names = list(tables) if len(tables) < 4 else [paths[0], Path(f"{len(tables) - 1} more")]
    with sources.blaming(" and ".join(map(str, names))):
        cube = filled_together([regrid(one, *grid) for one in maps])
        if len(cube) > 1:
            sky = from_cube(cube, channels, degree=degree, **common)
        else:
            sky = from_index(cube[0], freq=channels[0], **spectrum, **common)
    sky.sky_temperature.attrs["source"] = " and ".join(one.name for one in names)
    return sky


def _layers(
    paths: list[Path], column: object, wanted: int
) -> tuple[list[Layer], dict[Path, list[fits.Column]]]:
    """The maps of brightness, and all of each file's columns. `wanted` counts the stated frequencies."""
    is_cube = len(paths) == 1 and wanted > 0
    paths = paths * len(column) if len(paths) == 1 and isinstance(column, list | tuple) else paths
    tables, layers = {path: _columns(path) for path in dict.fromkeys(paths)}, []
    for k, path in enumerate(paths):
        with sources.blaming(path):
            if (own := _for_map("column", column, k, len(paths))) is not None:
                names = {one.name.lower(): one for one in tables[path][::-1]}
                names |= {str(position): one for position, one in enumerate(tables[path])}
                layers.append((path, choose("column", own, names)))
                continue
            bright = [one for one in tables[path] if not _AUXILIARY.fullmatch(one.name)]
            # healpy calls any three maps T, Q and U.
            bright = tables[path] if is_cube and 1 < wanted == len(tables[path]) else bright
            if not bright:
                raise sources.MissingOption("None of its columns is named like a brightness. Pass column=.")
        distinct = len({one.freq for one in bright} - {None}) == len(bright)
        layers += [(path, one) for one in (bright if is_cube and (distinct or wanted > 1) else bright[:1])]
    return layers, tables


def _shape_columns(index: object, path: Path, columns: list[fits.Column]) -> dict[str, Layer]:
    """The maps of index and curvature: from the file that `index` names, or else beside the brightness."""
    if isinstance(index, str | os.PathLike):
        columns = _columns(path := Path(index).expanduser())
    elif index is not None:
        return {}
    names = [one.name for one in columns]
    found = {
        name: (path, columns[k])
        for name, pattern in _SHAPES.items()
        for k in headings.matching(names, pattern)[:1]
    }
    if index is None and "index" not in found:
        return {}
    return {"index": (path, columns[0])} | found


def _for_map(name: str, value: Any, position: int, count: int) -> Any:
    if not np.ndim(value):
        return value
    if len(value) != count:
        raise InputError(f"{name} has {len(value)} values for {count} maps. Give one for each.")
    return value[position]


def _columns(path: Path) -> list[fits.Column]:
    with sources.blaming(path):
        content = sources.read_bytes(path)
        sources.refuse_archive(content)
        if content.startswith((sources.HDF5, *sources.NETCDF3)):
            return _cube_columns(sources.read_netcdf(content))
        if not content.startswith(sources.FITS):
            raise InputError("It is neither FITS nor NetCDF. Pass arrays to sky.from_cube.")
        return fits.healpix_columns(content)


def _cube_columns(ds: xr.Dataset) -> list[fits.Column]:
    """The maps of a NetCDF file's variable on (freq, pixel), with what its attributes say of them."""
    if "reference_freq" in ds.variables:
        raise InputError("It holds a sky already. Open it with xarray.open_dataset.")
    axes = [str(name) for name in ds.coords if re.fullmatch("(?i)freq(s|uency)?|nu", str(name))]
    cubes = [each for each in ds.values() if each.ndim == 2 and set(axes) & set(each.dims)]
    cubes = [each for each in cubes if not _AUXILIARY.fullmatch(str(each.name))]
    if len(axes) != 1 or len(cubes) != 1 or not healpy.isnpixok(cubes[0].size // ds.sizes[axes[0]]):
        raise InputError("It needs one variable on (freq, HEALPix pixel). Pass others to sky.from_cube.")
    sets = [
        ds.attrs,
        *(each.attrs for each in cubes[0].coords.values() if each.name != axes[0]),
        cubes[0].attrs,
    ]
    stated = {str(key).lower(): str(value) for attrs in sets for key, value in attrs.items()}
    order, frame = (
        stated.get("indexing_scheme", stated.get("ordering")),
        stated.get("frame", stated.get("coordsys")),
    )
    unit, maps = (
        str(cubes[0].attrs.get("units", "")),
        cubes[0].transpose(axes[0], ...).to_numpy().astype(float),
    )
    header = {key.upper(): value for key, value in stated.items()}
    return [
        fits.Column(f"{freq:g} MHz", values, unit, order or "", frame or "", freq, header)
        for freq, values in zip(frequencies(ds[axes[0]]), maps, strict=True)
    ]
