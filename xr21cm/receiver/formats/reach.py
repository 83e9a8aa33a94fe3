"""REACH's folder for one source: three spectra of power, a Touchstone file and a temperature."""

import re
from pathlib import Path

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, frequencies
from xr21cm.io import sources
from xr21cm.io.files import replacing
from xr21cm.spectra.times import to_utc

POSITIONS = ("source", "load", "noise")
# The spectrometer lists all its channels, but keeps the powers of those from here up.
_FIRST_KEPT = 50.0  # MHz


def read(folder: Path) -> xr.Dataset:
    """`switch_ratio(freq)`, with the source's `temperature` and the `time` of its spectrum."""
    (stamp, freq, source), *others = (_spectrum(folder / f"psd_{position}.txt") for position in POSITIONS)
    if any(not np.array_equal(freq, other[1]) for other in others):
        raise InputError("Its three spectra have different channels. Check that they were taken together.")
    load, noise = (other[2] for other in others)
    if np.median(noise - load) <= 0:
        raise InputError(
            "psd_noise.txt holds no more power than psd_load.txt. Check that they are not swapped."
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = (source - load) / (noise - load)
    ds = xr.Dataset({"switch_ratio": ("freq", ratio)}, {"freq": freq, "time": to_utc(stamp, "unix")})
    if (file := folder / "temperature.txt").exists():
        with sources.blaming(file.name):
            ds["temperature"] = _numbers(sources.to_text(sources.read_bytes(file)), 1)[0]
    return ds


def sweep_file(folder: Path) -> Path:
    """The folder's one Touchstone file."""
    found = [path for path in folder.iterdir() if path.suffix.lower() == ".s1p" and path.name[0] != "."]
    if len(found) != 1:
        raise InputError(f"It has {len(found)} .s1p files, but needs one: the source's reflection.")
    return found[0]


def _spectrum(path: Path) -> tuple[float, Floats, Floats]:
    with sources.blaming(path.name):
        text = sources.to_text(sources.read_bytes(path))
        lines = re.fullmatch(r"\s*# *Timestamp:(.*)\n\s*# *Frequencies:(.*)\n\s*(\S.*)\s*", text)
        if not lines:
            raise InputError("It needs a line each of timestamp, frequencies and powers. Copy it again.")
        freq, power = _numbers(lines[2]), _numbers(lines[3])
        freq = freq[freq >= _FIRST_KEPT] if power.size != freq.size else freq
        if power.size != freq.size:
            raise InputError(
                f"It has {power.size} powers for {freq.size} channels, so it is cut short. Copy it again."
            )
        # A cut inside the last number takes its exponent or its leading digits' places.
        if power.size > 1 and 0 < power[-1] < power[-2] / 8:
            raise InputError(f"Its last power, {power[-1]:g}, looks cut short. Copy it again.")
        return _numbers(lines[1], 1)[0], frequencies(freq[freq > 0]), power[freq > 0]


def _numbers(line: str, count: int | None = None) -> Floats:
    try:
        values = np.array(line.split(","), dtype=float)
    except ValueError as error:
        raise InputError(f"It is damaged or cut short ({str(error)[:80]}). Copy it again.") from error
    if count not in (None, values.size):
        raise InputError(f"{line.strip()[:40]!r} should be one number, with a decimal point. Correct it.")
    return values


def write(folder: Path, freq: Floats, ratio: Floats, temperature: float, stamp: float) -> None:
    """A source's spectra and temperature, with powers in units of the noise source's excess."""
    files = {"temperature.txt": f"{temperature!r}\n"}
    for position, power in zip(
        POSITIONS, (ratio + 1, np.ones_like(ratio), np.full_like(ratio, 2)), strict=True
    ):
        rows = (",".join(map(repr, values.tolist())) for values in (freq, power))
        files[f"psd_{position}.txt"] = "# Timestamp: {}\n# Frequencies: {}\n{}\n".format(stamp, *rows)
    for name, text in files.items():
        with replacing(folder / name) as draft:
            draft.write_text(text)
