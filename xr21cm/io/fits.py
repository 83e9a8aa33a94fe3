"""FITS files, and the HEALPix maps in them."""

import io
import re
from typing import Any, NamedTuple

import healpy
import numpy as np
from astropy.io import fits

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import FREQ_RANGE, Floats
from xr21cm.io import headings, sources

MAX_NSIDE = 2048


class Column(NamedTuple):
    """One map as the file holds it, with NaN in its blank pixels. What the file leaves out is empty."""

    name: str
    values: Floats
    unit: str
    order: str
    frame: str
    freq: float | None


def open_whole(content: bytes) -> Any:
    """The HDUs of a FITS file that has all its data, and passes any checksums that it carries."""
    with sources.decoding("FITS file"):
        hdus = fits.open(io.BytesIO(content), lazy_load_hdus=False)
        for number, hdu in enumerate(hdus):
            start = hdu.fileinfo()["datLoc"]
            if start + hdu.size > len(content):
                raise InputError(
                    f"It ends at byte {len(content)}, inside HDU {number}, which runs to byte "
                    f"{start + hdu.size}. Copy it again."
                )
            if hdu.verify_datasum() == 0:
                raise InputError(f"HDU {number}, from byte {start}, fails its checksum. Copy it again.")
        end = start + hdu.fileinfo()["datSpan"]
        if content[end:].strip(b"\0"):
            raise InputError(f"The header at byte {end} is damaged or cut short. Copy the file again.")
    return hdus


def healpix_columns(content: bytes) -> list[Column]:
    """The maps in the first table of a HEALPix FITS file."""
    hdus = open_whole(content)
    with sources.decoding("HEALPix table"):
        table = next((hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU)), None)
        if table is None:
            raise InputError("It has no HEALPix table, or is cut short. Write it with healpy.write_map.")
        header = hdus[0].header.copy()
        header.update(table.header)
        nside = int(header.get("NSIDE", 0))
        if nside > MAX_NSIDE:
            raise InputError(f"NSIDE is {nside}, above the limit of {MAX_NSIDE}. Degrade it with healpy.")
        sources.check_size(8 * 12 * nside**2 * len(table.columns))
        if str(header.get("EQUINOX", header.get("EPOCH", ""))).lstrip("B").startswith("1950"):
            raise InputError("Its coordinates are for equinox 1950. Rotate the map to J2000 or Galactic.")
        maps = np.atleast_2d(healpy.read_map(table, field=None, nest=None, dtype=np.float64))
        maps[healpy.mask_bad(maps) | ~np.isfinite(maps) | (maps == header.get("BAD_DATA", np.nan))] = np.nan
        return [
            Column(
                name=str(column.name),
                values=values,
                unit=str(column.unit or header.get("BUNIT", "")).strip(),
                order=str(header.get("ORDERING", "")).strip(),
                frame=str(header.get("COORDSYS", header.get("SKYCOORD", ""))).strip(),
                freq=headings.stated_frequency(str(column.name)) or _frequency(header),
            )
            # A partial map's first column is its pixel index.
            for column, values in zip(list(table.columns)[-len(maps) :], maps, strict=True)
        ]


def _frequency(header: Any) -> float | None:
    key = next((key for key in ("FREQ", "FREQUENC", "RESTFREQ", "RESTFRQ") if key in header), None)
    if key is None:
        return None
    value = header[key]
    unit = re.search(r"\b[kmg]?hz\b", f"{header.get('FREQUNIT', '')} {header.comments[key]}".lower())
    if stated := headings.stated_frequency(f"{value} {unit[0] if unit else ''}"):
        return stated
    # Small bare numbers are MHz in some surveys and GHz in others; large ones can only be Hz.
    return value / 1e6 if isinstance(value, int | float) and value >= FREQ_RANGE[0] * 1e6 else None
