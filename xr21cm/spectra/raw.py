"""Telling a radiometer's raw files from calibrated spectra."""

import re
from pathlib import Path

TOUCHSTONE, ACQ, REACH, EDGES = "Touchstone", "EDGES acq", "REACH powers", "EDGES averaged spectrum"
_MARKS = {
    ACQ: rb"(?m)^# swpos \d",
    REACH: rb"\A\W*Timestamp:.*\s+# *Frequencies:",
    EDGES: rb"\A(?:\xef\xbb\xbf)?\s*\S+(?:[ \t]+\S+){3}[ \t]+// \S*acq",
    TOUCHSTONE: rb"(?im)^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*[kmg]?hz[ \t]+[syz][ \t]+(?:db|ma|ri)\b",
}
HEAD_BYTES = 2**14


def raw_format(path: Path, head: bytes) -> str | None:
    """The format of raw data that a file starts like, if any."""
    if re.search(r"\.s\dp(\.gz)?$", path.name.lower()):
        return TOUCHSTONE
    return next((name for name, mark in _MARKS.items() if re.search(mark, head[:HEAD_BYTES])), None)
