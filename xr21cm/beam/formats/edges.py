"""The EDGES collaboration's text layout: gain in dB, with a row for each azimuth.

Its azimuth runs clockwise from the dipole's axis, as both of the collaboration's pipelines read it.
"""

import re
from collections.abc import Iterator
from functools import lru_cache, reduce

import numpy as np

from xr21cm.beam.formats.pattern import File, Pattern, from_decibels
from xr21cm.core import units
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.io import sources, tables

NAME = "EDGES text"
_TITLE = re.compile(r"#\s*frequency\s+(\d+\.?\d*)\s*([kmg]?hz).*?amp in db.*\n#(.*)", re.IGNORECASE)
_CELL = 9  # characters
# The ways to spell a number, with zeros for its digits, each as one word.
_POSITIVE = np.frombuffer(b"   0.000  00.000", np.uint64)
_NEGATIVE = np.frombuffer(b"  -0.000 -00.000-000.000", np.uint64)
# The frequency, elevations, azimuths, and the power from the last elevation to the first.
Block = tuple[float, Floats, Floats, Floats]


def recognises(head: str) -> bool:
    return bool(re.search(r"^#\s*frequency\s+\d.*\n#.*\naz", head, re.MULTILINE))


def patterns(file: File) -> Iterator[Pattern]:
    file.component({"total": None})
    try:
        blocks = list(_fixed_width(file.content))
    except ValueError:
        blocks = list(_free_form(file.content))
    for freq, elevation, azimuth, power in blocks:
        yield Pattern(freq, *_directions(elevation.tobytes(), azimuth.tobytes()), power.ravel(), "gain")


@lru_cache(maxsize=1)
def _directions(elevation: bytes, azimuth: bytes) -> tuple[Floats, Floats]:
    phi, theta = np.meshgrid(-np.frombuffer(azimuth), 90 - np.frombuffer(elevation)[::-1])
    return theta.ravel(), phi.ravel()


def _title(header: str, line: int) -> tuple[float, Floats]:
    """A block's frequency, and the elevation of each column."""
    title = _TITLE.search(header)
    if title is None:
        raise InputError(
            f"The header above line {line} is damaged. It needs '#FREQUENCY 50 MHz amp in dB' and then a "
            "line of elevations."
        )
    elevation = tables.block(title[3], line - 1, len(title[3].split()))[:, 0]
    return float(title[1]) * units.factor(title[2], "MHz", "The frequency"), elevation


def _free_form(content: bytes) -> Iterator[Block]:
    for header, body, line in tables.sections(sources.to_text(content), "#"):
        freq, elevation = _title(header, line)
        values = tables.block(body.lower().replace("az", " "), line, elevation.size + 1)
        yield freq, elevation, values[0], from_decibels(values[:0:-1])


def _fixed_width(content: bytes) -> Iterator[Block]:
    """The same as `_free_form` for a file that is spaced as EDGES writes it, or else a ValueError."""
    start = 0
    while start < len(content):
        top = content.index(b"\n", content.index(b"\n", start) + 1) + 1
        freq, elevation = _title(content[start:top].decode(), 0)
        start = following if (following := content.find(b"#", top)) > 0 else len(content)
        length = content.index(b"\n", top) + 1 - top
        rows = np.frombuffer(content, np.uint8, start - top, top).reshape(-1, length)
        end = len(content[top : top + length].rstrip())
        left = end - _CELL * elevation.size
        if (
            min(left - 2, len(rows)) < 1
            or not (rows[:, end:] == rows[0, end:]).all()
            or (rows[:, left:end:_CELL] != ord(" ")).any()
        ):
            raise ValueError("not fixed width")
        cells = np.ndarray((elevation.size, len(rows)), np.uint64, content, top + left + 1, (_CELL, length))
        yield freq, elevation, _azimuths(rows[:, :left].tobytes(), left), from_decibels(_numbers(cells[::-1]))


@lru_cache(maxsize=1)
def _azimuths(labels: bytes, width: int) -> Floats:
    return np.array([float(labels[k : k + width].removeprefix(b"az")) for k in range(0, len(labels), width)])


def _numbers(cells: np.ndarray) -> Floats:
    """The values of 8-byte words that are spelled like " -12.345"."""
    characters = cells.flatten().view(np.uint8)
    digits = characters - np.uint8(ord("0"))
    digits *= (digits < 10).view(np.uint8)
    spelling = (characters - digits).view(np.uint64)
    negative = reduce(np.logical_or, (spelling == word for word in _NEGATIVE))
    if not reduce(np.logical_or, (spelling == word for word in _POSITIVE), negative).all():
        raise ValueError("not a plain number")
    # Multiplying a word by (factor, 1) leaves factor * first half + second half in its upper half. This
    # joins digits into pairs, pairs into the whole part and the decimals, and those into thousandths.
    for size, factor in ((2, 10), (4, 100), (8, 1000)):
        words = digits.view(f"<u{size}")
        words *= (factor << 4 * size) + 1
        words >>= 4 * size
    return (words.astype(np.int32) * (1 - 2 * negative.view(np.int8))) / 1000
