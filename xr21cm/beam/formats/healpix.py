"""HEALPix FITS tables with the zenith at the pole, and a column for each frequency."""

from collections.abc import Iterator

import numpy as np

from xr21cm.beam.formats.pattern import File, Pattern, from_decibels, from_healpix, from_linear
from xr21cm.core.errors import InputError, choose
from xr21cm.io import fits

NAME = "HEALPix FITS"
_IS_FIELD = {**dict.fromkeys(["", "1", "linear", "power", "sr-1", "1/sr"], False), "v": True, "v/m": True}


def recognises(head: str) -> bool:
    return head.startswith("simple  =")


def patterns(file: File) -> Iterator[Pattern]:
    file.component({"total": None})
    columns = fits.healpix_columns(file.content)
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
    for column, one in zip(columns, power, strict=True):
        yield Pattern(column.freq, theta, phi, one, "power", counted=True)
