"""Finding and opening users' files, within stated limits."""

import glob
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from xr21cm.core.errors import InputError
from xr21cm.core.migrations import FORMAT_VERSION
from xr21cm.io.files import PathLike

Paths = PathLike | Iterable[PathLike]
MAX_BYTES = 4 * 2**30
# Solvers' text shrinks 4 to 10 times under gzip, and a bomb about 1000 times.
MAX_GZIP_RATIO = 200
_ANY_RATIO_BYTES = 64 * 2**20
FITS, HDF5, NETCDF3 = b"SIMPLE  =", b"\x89HDF", (b"CDF\x01", b"CDF\x02")
_ARCHIVES = (b"PK\x03\x04", b"PK\x05\x06", b"\x93NUMPY")


class MissingOption(InputError):
    """The file does not say something that an argument must."""


def expand(paths: Paths) -> list[Path]:
    """The files that `paths` name. A pattern's matches are ordered by the numbers in their names."""
    found: list[Path] = []
    for entry in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(entry).expanduser()
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))), key=_by_number)
        if not matches:
            raise InputError(f"{path}: there is no such file. Check the path.")
        found += matches
    if not found:
        raise InputError("The list of files is empty. Give at least one path.")
    return found


def _by_number(path: Path) -> list[float | str]:
    parts = re.split(r"(\d+(?:\.\d+)?)", str(path))
    return [float(part) if k % 2 else part for k, part in enumerate(parts)]


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Put `place`, a file or a part of one, at the head of any InputError."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from error.__cause__


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Report a library's failure on a binary file, whose type depends on where the damage lies."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except Exception as error:
        raise InputError(
            f"The {kind} is damaged or cut short ({type(error).__name__}: {error}). Copy or write it again."
        ) from error


def check_size(size: float) -> None:
    """Refuse content of more than `MAX_BYTES`."""
    if size > MAX_BYTES:
        raise InputError(f"It holds more than the limit of {MAX_BYTES / 2**30:g} GiB. Split it into parts.")


def read_bytes(path: Path) -> bytes:
    """The content of a file, unpacked if its name ends in .gz."""
    try:
        check_size(path.stat().st_size)
        with path.open("rb") as raw:
            content = _unpack(raw) if path.suffix.lower() == ".gz" else raw.read(path.stat().st_size)
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}. Check the path.") from error
    if not content:
        raise InputError("The file is empty. Copy or write it again.")
    return content


def refuse_archive(content: bytes) -> None:
    """Refuse NumPy and zip files, which state no units or axes."""
    if content.startswith(_ARCHIVES):
        raise InputError(
            "It is a NumPy file or a zip archive. Unpack an archive of files first. Load arrays with "
            "numpy.load, and pass them to beam.from_grid or sky.from_maps."
        )


def _unpack(raw: io.BufferedReader) -> bytes:
    content = io.BytesIO()
    try:
        with gzip.open(raw) as stream:
            while content.write(stream.read(2**22)):
                check_size(content.tell())
                if content.tell() > _ANY_RATIO_BYTES + MAX_GZIP_RATIO * raw.tell():
                    raise InputError(
                        f"It unpacks to more than the limit of {MAX_GZIP_RATIO} times its size. "
                        "If it is sound, unpack it first."
                    )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The gzip stream fails by byte {raw.tell()}: {error}. Copy it again.") from error
    return content.getvalue()


def to_text(content: bytes) -> str:
    """UTF-8 text with plain line ends, whose last number is whole."""
    refuse_archive(content)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(
            f"Byte {error.start} is not UTF-8 text. Save it as UTF-8, or unpack it if it is compressed."
        ) from error
    if (byte := content.find(b"\0")) >= 0:
        raise InputError(f"Byte {byte} is zero, so it is damaged or not UTF-8 text. Copy or save it again.")
    _check_last_number(text)
    return text


def _check_last_number(text: str) -> None:
    """A cut inside the last number leaves a valid row, but one less precise than the rows above it."""
    rows = text[-(2**18) :].split("\n")[-7:]
    if len(rows) < 7 or not re.search(r"[\d.]$", rows[-1][-1:]):
        return
    cells = [re.split(r"[\s,;]", row[-40:].rstrip())[-1] for row in rows]
    *above, last = [len(cell.partition(".")[2]) for cell in cells]
    if len(set(above)) == 1 and last < above[0]:
        line = text.count("\n") + 1
        raise InputError(
            f"Line {line} stops at {cells[-1]!r}, so the file looks cut short. "
            "Copy it again; if it is whole, end it with a new line."
        )


def read_netcdf(content: bytes) -> xr.Dataset:
    """A NetCDF file's Dataset, in memory."""
    # The netCDF library reads the lost end of a classic file as zeros; SciPy refuses it.
    engine = "scipy" if content.startswith(NETCDF3) else "netcdf4"
    with decoding("NetCDF file"), xr.open_dataset(content, engine=engine, create_default_indexes=False) as ds:
        check_size(ds.nbytes)
        if ds.attrs.get("xr21cm_format", 0) > FORMAT_VERSION:
            raise InputError(f"It has the later file format {ds.attrs['xr21cm_format']}. Upgrade xr21cm.")
        variables = ds.load().drop_encoding().variables
        return xr.Dataset(variables, attrs=ds.attrs).set_coords(list(ds.coords))
