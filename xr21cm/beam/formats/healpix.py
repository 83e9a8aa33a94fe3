"""HEALPix FITS tables with the zenith at the pole, and a column for each frequency."""

import re
from collections.abc import Iterator

import numpy as np

from xr21cm.beam.formats.pattern import File, Pattern, from_decibels, from_healpix, from_linear
from xr21cm.core.errors import InputError, choose
from xr21cm.io import fits, sources

NAME = "HEALPix FITS"
_IS_FIELD = {**dict.fromkeys(["", "1", "linear", "power", "sr-1", "1/sr"], False), "v": True, "v/m": True}
_LOCAL_FRAMES = {"", "unknown", "none", "local", "antenna", "topocentric"}
_FEED = re.compile(r"(.*[_ ])?(xx?|yy?|ew|ns|ne|nw|ee|nn|rr|ll|[lr]h?cp)([_ ].*)?")
_NUMBER = re.compile(r"(?:(?<=[_ ])f?|^f)?(\d+(?:\.\d+)?) ?([kmg]?hz)?(?![a-z\d])")
_LEAST_NUMBER = 10  # smaller ones count the columns


def recognises(head: str) -> bool:
    return head.startswith("simple  =")


def patterns(file: File) -> Iterator[Pattern]:
    columns = _one_feed(file, fits.healpix_columns(file.content))
    if (frame := columns[0].frame).lower() not in _LOCAL_FRAMES:
        raise InputError(
            f"Its COORDSYS is {frame!r}, but a beam has the zenith at the pole and east at longitude 0. "
            "Rotate it, or remove the keyword if it is so already."
        )
    if len({(column.order, column.frame, column.values.size) for column in columns}) > 1:
        raise InputError("Its maps differ in NSIDE, ORDERING or COORDSYS. Write them on one grid.")
    nested = choose("ORDERING", columns[0].order, {"ring": False, "nested": True, "nest": True})
    for column in columns:
        unit, known = column.unit.lower(), ~np.isnan(column.values)
        if not known.any():
            raise InputError(f"Column {column.name!r} is all blank. Write the file again.")
        if unit.startswith("db"):
            column.values[known] = from_decibels(column.values[known])
        elif unit in _IS_FIELD:
            column.values[known] = from_linear(column.values[known], _IS_FIELD[unit])
        else:
            raise InputError(
                f"Column {column.name!r} is in {column.unit!r}. A beam is in dB, V/m or no unit."
            )
    theta, phi, power = from_healpix(np.array([column.values for column in columns]), nested)
    numbers = [_named(column)[1] for column in columns]
    if min(number or 0 for number in numbers) < _LEAST_NUMBER and all(
        n is None or n.is_integer() for n in numbers
    ):
        numbers = [None] * len(columns)
    for column, one, number in zip(columns, power, numbers, strict=True):
        yield Pattern(column.freq, theta, phi, one, "power", counted=True, number=number)


def _named(column: fits.Column) -> tuple[str, float | None]:
    """The feed and the number in a name such as 'EW_40'."""
    numbers = _NUMBER.findall(name := column.name.lower())
    return _NUMBER.sub("", name).strip("_- "), float(numbers[-1][0]) if numbers else None


def _one_feed(file: File, columns: list[fits.Column]) -> list[fits.Column]:
    feeds: dict[str, list[fits.Column]] = {}
    for column in columns:
        feeds.setdefault(_named(column)[0], []).append(column)
    short = {match[2]: own for name, own in feeds.items() if (match := _FEED.fullmatch(name))}
    marks = [mark for column in columns if (mark := column.freq or _named(column)[1])]
    if len(feeds) == 1 or not (len(short) > 1 or len(set(marks)) < len(marks)):
        return file.component({"total": columns, **feeds, **short})
    if file.polarisation is None:
        raise sources.MissingOption(f"It holds several feeds. Pass polarisation= one of: {', '.join(feeds)}.")
    return file.component(feeds | (short if len(short) == len(feeds) else {}))
