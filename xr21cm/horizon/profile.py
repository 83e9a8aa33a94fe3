"""Horizon profiles: the altitude of the skyline at each azimuth."""

import re
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.core import units
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import in_units
from xr21cm.io import headings, sources, tables
from xr21cm.io.files import PathLike

MAX_GAP = 120.0  # degrees
_PREFIX = "(horizon|hor|skyline|terrain|mask|true|apparent)?"
_SUFFIX = "s?(angles?)?(horizon|hor)?"
_COLUMNS = {
    "azimuth": rf"{_PREFIX}(az|azi|azim|azimuth|bearing){_SUFFIX}",
    "altitude": rf"{_PREFIX}(alt|altitude|el|elev|elevation|za|zenith(distance)?){_SUFFIX}"
    r"|(horizon|skyline)(angle|height)?",
}
_OTHER_AZIMUTH = (
    r"(?i)\b(from|0 ?(°|deg\w*)? ?(=|is|at)) ?(the |due )?(south|east|west|[sew])\b"
    r"|(anti|counter)-? ?clockwise|\b(south|east|west) ?= ?0\b"
)


def from_table(azimuth: ArrayLike, altitude: ArrayLike) -> xr.DataArray:
    """The profile `horizon_altitude(azimuth)` in degrees, with azimuth ascending in [0, 360).

    Parameters
    ----------
    azimuth
        Degrees from north through east, in any order, around the whole circle. 360 may repeat 0.
    altitude
        Degrees above the horizontal. Negative values are kept.
    """
    azimuth, altitude = in_units(azimuth, "degree", "azimuth"), in_units(altitude, "degree", "altitude")
    if azimuth.ndim != 1 or azimuth.shape != altitude.shape or not azimuth.size:
        raise InputError(
            f"azimuth and altitude have shapes {azimuth.shape} and {altitude.shape}. "
            "Give two lists of one length."
        )
    valid = (np.abs(azimuth) <= 720) & (np.abs(altitude) < 90)
    if not valid.all():
        k = valid.argmin()
        raise InputError(
            f"Point {k + 1} has azimuth {azimuth[k]:g} and altitude {altitude[k]:g}. Give both in degrees, "
            "with the altitude between -90 and 90."
        )
    folded, first, inverse = np.unique(
        np.round(azimuth % 360, 6) % 360, return_index=True, return_inverse=True
    )
    clash = np.abs(altitude - altitude[first][inverse]) > 1e-3
    if clash.any():
        raise InputError(f"Azimuth {folded[inverse[clash.argmax()]]:g} has two altitudes. Keep one of them.")
    gaps = np.diff(folded, append=folded[0] + 360)
    # A table that lost its end closes the circle with a step far longer than any other.
    if gaps.max() > MAX_GAP or gaps[-1] > 3.5 * gaps[:-1].max():
        raise InputError(
            f"The profile has a gap of {gaps.max():g} degrees after azimuth {folded[gaps.argmax()]:g}. "
            "It must go around the whole circle, in degrees; check that it is not cut short."
        )
    profile = xr.Dataset({"horizon_altitude": ("azimuth", altitude[first])}, coords={"azimuth": folded})
    return label(profile).horizon_altitude


def is_header(names: list[str]) -> bool:
    """Whether these are the headings of a horizon table."""
    return all(headings.matching(names, pattern) for pattern in _COLUMNS.values())


def read(path: PathLike) -> xr.DataArray:
    """The profile in a text table of azimuth and altitude, or in one of our NetCDF files.

    Angles are in degrees unless the headings say radians. A column of zenith angles may stand for altitude.
    Two columns with no header are taken as azimuth and altitude. See `from_table` for the conventions.
    """
    with sources.blaming(path):
        content = sources.read_bytes(Path(path).expanduser())
        if content.startswith((sources.HDF5, *sources.NETCDF3)):
            ds = sources.read_netcdf(content)
            if not {"azimuth", "horizon_altitude"} <= set(ds.variables):
                raise InputError("It has no horizon_altitude(azimuth). Give a file that holds a horizon.")
            return from_table(ds.azimuth, ds.horizon_altitude)
        text = sources.to_text(content)
        # Under a header that is not understood, the columns could be anything: zenith angles, radians.
        table = tables.parse(text, is_header, None if tables.has_header(text) else list(_COLUMNS))
        if table is None:
            raise InputError("No line names the columns. Head them 'azimuth' and 'altitude', in degrees.")
        return _from_text(table)


def _from_text(table: tables.Table) -> xr.DataArray:
    if other := re.search(_OTHER_AZIMUTH, table.notes):
        raise InputError(
            f"A title or comment says {other[0]!r}, but azimuth must run from north through east. "
            "Convert it, and remove the comment."
        )
    angles = []
    for role, pattern in _COLUMNS.items():
        found = headings.matching(table.headings, pattern)
        # A terrain model lists the ridge's elevation in metres beside its angle.
        found = [
            k for k in found if headings.split(table.headings[k])[1] in {"", *units.SPELLINGS["degree"]}
        ] or found
        if len(found) > 1:
            raise InputError(f"The columns {table.headings} hold more than one {role}. Keep one.")
        heading = table.headings[found[0]]
        name, unit = headings.split(heading)
        table.check_notes(found[0], r"(?i)\brad(ians?)?\b|\barcmin\w*" + r"|\bzenith\b" * ("z" not in name))
        values = table.numbers(found)[0] * units.factor(unit, "degree", repr(heading))
        angles.append(90 - values if role == "altitude" and re.search("za|zenith", name) else values)
    return from_table(*angles)
