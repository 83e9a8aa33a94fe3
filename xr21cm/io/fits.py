"""FITS files, and the HEALPix maps in them."""

import io
import re
from collections.abc import Mapping
from typing import NamedTuple

import healpy
import numpy as np
from astropy.io import fits

from xr21cm.core import units
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import FREQ_RANGE, Floats
from xr21cm.io import headings, sources

MAX_NSIDE = 2048
_BLOCK = 2880
_PADDING = b"\0\r\n\t \x1a"
_FREQ = "freq(s|uency|uencies)?|nu"


class Column(NamedTuple):
    """One map as the file holds it, with NaN in its blank pixels. What the file leaves out is empty."""

    name: str
    values: Floats
    unit: str
    order: str
    frame: str
    freq: float | None
    header: Mapping[str, object]


def open_whole(content: bytes) -> fits.HDUList:
    """The HDUs of a FITS file that has all its data, and passes any checksums that it carries."""
    # Editors and transfers in text mode add a line end.
    whole = len(content) - len(content) % _BLOCK
    content = content if content[whole:].strip(_PADDING) or content[whole:][:1] == b"\0" else content[:whole]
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
        if content[end:].strip(_PADDING):
            raise InputError(f"The header at byte {end} is damaged or cut short. Copy the file again.")
    return hdus


def healpix_columns(content: bytes) -> list[Column]:
    """The maps of a HEALPix FITS file: its tables' columns, and the rows of its (freq, pixel) images."""
    hdus, found = open_whole(content), []
    with sources.decoding("HEALPix table"):
        for hdu in hdus:
            header = hdus[0].header.copy()
            header.update(hdu.header)
            if isinstance(hdu, fits.BinTableHDU) and _holds_pixels(hdu, header):
                found += _table_maps(hdu, header)
            elif hdu.is_image and hdu.size and _is_pixel_count(hdu.shape[-1]) and not _is_projected(header):
                found += _image_maps(hdu, header, hdus)
        if len({one.name for one in found}) < len(found):
            return [
                one._replace(name=f"{one.header.get('EXTNAME', '')}_{one.name}".lstrip("_")) for one in found
            ]
        if found:
            return found
        if any(hdu.is_image and len(hdu.shape) > 1 for hdu in hdus):
            raise InputError(
                "It is a projected image, not a HEALPix map. Regrid it with reproject_to_healpix."
            )
    raise InputError("It has no HEALPix table, or is cut short. Write it with healpy.write_map.")


def _is_pixel_count(count: int) -> bool:
    return count > 0 and bool(healpy.isnpixok(count))


def _is_projected(header: fits.Header) -> bool:
    return "-" in str(header.get("CTYPE1", ""))


def _holds_pixels(table: fits.BinTableHDU, header: fits.Header) -> bool:
    if headings.matching(table.columns.names, _FREQ) and len(table.columns) == 1:
        return False
    if (kind := str(header.get("PIXTYPE", "HEALPIX")).strip()).upper() != "HEALPIX":
        raise InputError(f"Its PIXTYPE is {kind!r}. Regrid it to HEALPix.")
    return "NSIDE" in table.header or _is_pixel_count(len(table.data) * table.columns[0].format.repeat)


def _table_maps(table: fits.BinTableHDU, header: fits.Header) -> list[Column]:
    nside = int(header.get("NSIDE", 0))
    if nside > MAX_NSIDE:
        raise InputError(f"NSIDE is {nside}, above the limit of {MAX_NSIDE}. Degrade it with healpy.")
    sources.check_size(8 * 12 * nside**2 * len(table.columns))
    columns = [column for column in table.columns if column.format.format != "A"]
    pixels: slice | np.ndarray = slice(None)
    count = 12 * nside**2
    explicit = str(header.get("INDXSCHM", "")).strip().upper() == "EXPLICIT"
    if explicit or str(header.get("OBJECT")).strip() == "PARTIAL" or columns[0].name.upper() == "PIXEL":
        pixels = np.ravel(table.data[columns.pop(0).name]).astype(np.int64)
        count = count or pixels.size
        if pixels.min() < 0 or pixels.max() >= count or np.unique(pixels).size < pixels.size:
            raise InputError(f"Its pixel numbers repeat, or are not from 0 to {count - 1}. Check NSIDE.")
    elif nside and 0 < header.get("FIRSTPIX", 0) <= header.get("LASTPIX", 0) < count:
        pixels = slice(header["FIRSTPIX"], header["LASTPIX"] + 1)
    found = []
    for column in columns:
        stored = np.ravel(table.data[column.name])
        values = np.full(count or stored.size, np.nan)
        if values[pixels].size != stored.size:
            raise InputError(
                f"NSIDE is {nside}, but {column.name} has {stored.size} values. Correct the header."
            )
        null = np.nan if column.null is None else column.null * (column.bscale or 1) + (column.bzero or 0)
        values[pixels] = np.where(stored == null, np.nan, stored)
        name = (
            str(column.name) if len(columns) > 1 or "EXTNAME" not in header else _longer_name(column, header)
        )
        found.append(_column(name, values, column.unit, header, headings.stated_frequency(name)))
    return found


def _longer_name(column: fits.Column, header: fits.Header) -> str:
    """A lone column's name, or its extension's where that alone states a frequency."""
    names = str(column.name), str(header["EXTNAME"])
    return next(filter(headings.stated_frequency, names), names[0])


def _image_maps(image: fits.ImageHDU, header: fits.Header, hdus: fits.HDUList) -> list[Column]:
    sources.check_size(8 * np.prod(image.shape))
    if sum(size > 1 for size in image.shape) > 2:
        raise InputError(f"Its image has the shape {image.shape}. Write one on (freq, pixel).")
    rows = np.array(image.data, dtype=float).reshape(-1, image.shape[-1])
    freq = _row_frequencies(header, hdus, len(rows))
    return [_column(f"{image.name}{k}", row, None, header, freq[k]) for k, row in enumerate(rows)]


def _row_frequencies(header: fits.Header, hdus: fits.HDUList, count: int) -> list[float | None]:
    """From a linear FREQ axis, whose unit is Hz unless stated, or from an extension that lists them."""
    for axis in range(2, header["NAXIS"] + 1):
        if str(header.get(f"CTYPE{axis}", "")).strip().upper() in ("FREQ", "FREQUENCY"):
            offset = np.arange(count) + 1 - header.get(f"CRPIX{axis}", 1)
            step = header.get(
                f"CD{axis}_{axis}", header.get(f"CDELT{axis}", 1) * header.get(f"PC{axis}_{axis}", 1)
            )
            scale = units.factor(header.get(f"CUNIT{axis}") or "Hz", "MHz", "The FREQ axis")
            return list((header[f"CRVAL{axis}"] + offset * step) * scale)
    for hdu in hdus[1:]:
        if isinstance(hdu, fits.BinTableHDU) and (found := headings.matching(hdu.columns.names, _FREQ)):
            column = hdu.columns[found[0]]
            values, unit = np.ravel(hdu.data[column.name]), column.unit or headings.split(column.name)[1]
            if values.size == count and unit:
                return list(values * units.factor(unit, "MHz", column.name))
    return [None] * count


def _column(name: str, values: Floats, unit: str | None, header: fits.Header, freq: float | None) -> Column:
    marked = np.isclose(values, float(header.get("BAD_DATA", np.nan)), rtol=1e-6, atol=0)
    values[healpy.mask_bad(values) | ~np.isfinite(values) | marked] = np.nan
    return Column(
        name=name,
        values=values,
        unit=str(unit or header.get("BUNIT", header.get("UNITS", ""))).strip(),
        order=str(header.get("ORDERING", "")).strip(),
        frame=str(header.get("COORDSYS", header.get("SKYCOORD", ""))).strip(),
        freq=freq or _frequency(header),
        header=header,
    )


def _frequency(header: fits.Header) -> float | None:
    key = next((key for key in ("FREQ", "FREQUENC", "RESTFREQ", "RESTFRQ") if key in header), None)
    if key is None:
        return None
    value = header[key]
    unit = re.search(r"\b[kmg]?hz\b", f"{header.get('FREQUNIT', '')} {header.comments[key]}".lower())
    if stated := headings.stated_frequency(f"{value} {unit[0] if unit else ''}"):
        return stated
    # Small bare numbers are MHz in some surveys and GHz in others; large ones can only be Hz.
    return value / 1e6 if isinstance(value, int | float) and value >= FREQ_RANGE[0] * 1e6 else None
