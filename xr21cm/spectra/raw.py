"""Telling a radiometer's raw files from calibrated spectra."""

import re
from pathlib import Path

from xr21cm.core.errors import InputError

CALIBRATION_MODES = ("calibration_gain", "calibration_offset")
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
    if is_source_folder(path):
        return REACH
    if re.search(r"\.s\dp(\.gz)?$", path.name.lower()):
        return TOUCHSTONE
    return next((name for name, mark in _MARKS.items() if re.search(mark, head[:HEAD_BYTES])), None)


def is_source_folder(path: Path) -> bool:
    """Whether `path` is one of REACH's folders, which each hold one source's spectra."""
    return path.is_dir() and (any(path.glob("psd_*.txt")) or (path / "temperature.txt").exists())


def needs_calibrating(found: str) -> InputError:
    return InputError(
        f"{found}, which need calibrating first. Read them with xr21cm.receiver.read, and apply "
        ".reach.calibrate(xr21cm.receiver.solve(loads))."
    )
