"""Beams from solvers' files."""

import re
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.beam.folding import SYMMETRIES, Layout, lay_out
from xr21cm.beam.formats import beamfits, cst_source, cst_text, edges, feko, healpix, hfss, nec, netcdf
from xr21cm.beam.formats.pattern import File, Pattern
from xr21cm.beam.grid import MAX_VALUES, from_grid, solid_angles
from xr21cm.beam.tilting import tilted, upright_turn
from xr21cm.core import units
from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import Floats, frequencies
from xr21cm.core.settings import number
from xr21cm.io import headings, sources

FORMATS = (netcdf, beamfits, healpix, feko, cst_source, nec, edges, cst_text, hfss)


def read(
    path: sources.Paths,
    *,
    freq: ArrayLike | None = None,
    freq_unit: str | None = None,
    polarisation: str | None = None,
    symmetry: str = "none",
    rotation: float = 0.0,
    request: str | None = None,
) -> xr.Dataset:
    """A beam from FEKO, CST, HFSS, EDGES, NEC2, beamfits, HEALPix FITS or NetCDF files, gzipped or not.

    The solver's global z axis is the zenith and its x axis is east, and a file's own axes are used.
    Each channel is scaled to integrate to 4 pi. `file_mean(freq)` keeps the file's own mean over the
    sphere, which for a gain is the efficiency.

    Parameters
    ----------
    path
        A file, a pattern such as "farfield*.txt", or a list of them.
    freq
        MHz for each pattern in order, where neither the files nor their names state it.
    freq_unit
        The unit of a bare number, as in CST's "farfield (f=50) [1].txt" or a column named "EW_50".
    polarisation
        The default is "total", or the x feed of a beamfits file. Others are "theta", "phi", "left",
        "right", "yy" or a feed's name, as the file allows.
    symmetry
        What completes a part of the circle: the mirror plane "xz" or "yz", both of them ("quadrant"),
        "half-turn" or "axial".
    rotation
        Degrees by which the antenna is turned on the ground, from east toward north.
    request
        Which far field of a FEKO file, as "configuration/request".
    """
    symmetry = choose("symmetry", symmetry, {name: name for name in SYMMETRIES})
    turn = number(rotation, "rotation", "degree")
    found: list[tuple[Path, Pattern]] = []
    kinds: dict[str, None] = {}
    for one in sources.expand(path):
        with sources.blaming(one):
            name, patterns = _read_file(one, polarisation and str(polarisation).lower(), request)
        found += [(one, pattern) for pattern in patterns]
        kinds[f"{name}, {patterns[0].quantity}"] = None
    channels: dict[float, list[tuple[Path, Pattern]]] = {}
    for value, entry in zip(_frequencies(found, freq, freq_unit), found, strict=True):
        channels.setdefault(round(value, 9), []).append(entry)
    beam = _assemble(dict(sorted(channels.items())), symmetry, turn)
    beam.directivity.attrs["source"] = f"{found[0][0].name} ({'; '.join(kinds)})"
    return beam


def _read_file(path: Path, polarisation: str | None, request: str | None) -> tuple[str, list[Pattern]]:
    """The name of a file's format, and its patterns."""
    content = sources.read_bytes(path)
    sources.refuse_archive(content)
    reader = format_of(content)
    if reader is None:
        raise InputError(
            "It is cut short, or in none of the beam formats: "
            f"{', '.join(known.NAME for known in FORMATS)}. For arrays, use beam.from_grid."
        )
    if request is not None and reader is not feko:
        raise InputError(f"It is {reader.NAME}, and only FEKO's files have requests. Leave request out.")
    patterns = list(reader.patterns(File(path, content, polarisation, request)))
    if not patterns:
        raise InputError("It holds no pattern. Copy or export it again.")
    return reader.NAME, patterns


def format_of(content: bytes) -> ModuleType | None:
    """The reader that recognises a file by its start."""
    head = content[: 2**16].removeprefix(b"\xef\xbb\xbf").decode("latin-1").lower()
    head = head.replace("\r\n", "\n").replace("\r", "\n")
    return next((reader for reader in FORMATS if reader.recognises(head)), None)


def _frequencies(
    found: Sequence[tuple[Path, Pattern]], freq: ArrayLike | None, unit: str | None
) -> list[float]:
    scale = units.factor(unit or "", "MHz", "freq_unit")
    if unit and (freq is not None or not any(one.number or "(f=" in path.name for path, one in found)):
        raise InputError("freq_unit is only for bare numbers in the files or their names. Leave it out.")
    if freq is None:
        return [_own_frequency(path, one, unit, scale) for path, one in found]
    given = frequencies(freq).tolist()
    if len(given) != len(found):
        raise InputError(f"freq has {len(given)} values, but the files hold {len(found)} patterns.")
    for value, (path, pattern) in zip(given, found, strict=True):
        if pattern.freq is not None and not np.isclose(value, pattern.freq, rtol=1e-4):
            raise InputError(f"{path}: It states {pattern.freq:g} MHz, not {value:g}. Leave freq out.")
    return given


def _own_frequency(path: Path, pattern: Pattern, unit: str | None, scale: float) -> float:
    name = re.sub(r"(\(f=[\d.]+)\)", lambda match: f"{match[1]}{unit or ''})", path.name)
    bare = pattern.number and pattern.number * scale
    if stated := pattern.freq or bare or headings.stated_frequency(name):
        return float(stated)
    hint = ", or freq_unit= for the number in its name" if "(f=" in path.name else ""
    raise sources.MissingOption(f"{path}: It does not state its frequency. Pass freq= in MHz{hint}.")


def _assemble(channels: dict[float, list[tuple[Path, Pattern]]], symmetry: str, turn: float) -> xr.Dataset:
    """The beam from the patterns at each frequency, which may each hold a part of the sphere."""
    grid: Layout | None = None
    directions: list[Floats] = [np.empty(0)] * 2
    for k, (freq, entries) in enumerate(channels.items()):
        paths, parts = zip(*entries, strict=True)
        with sources.blaming(f"{' and '.join(map(str, dict.fromkeys(paths)))}, at {freq:g} MHz"):
            *angles, samples = (
                np.concatenate([getattr(part, name) for part in parts])
                if parts[1:]
                else getattr(parts[0], name)
                for name in ("theta", "phi", "power")
            )
            if not all(
                new is old or np.array_equal(new, old) for new, old in zip(angles, directions, strict=True)
            ):
                layout, directions = lay_out(angles[0], angles[1], symmetry, parts[0].counted), angles
            if grid is None:
                grid = layout
                if len(channels) * grid.theta.size * grid.phi.size > MAX_VALUES:
                    raise InputError(f"The beam has over {MAX_VALUES:,} values. Export a coarser grid.")
                power = np.empty((len(channels), grid.theta.size, grid.phi.size))
            if not (np.array_equal(layout.theta, grid.theta) and np.array_equal(layout.phi, grid.phi)):
                raise InputError(
                    f"Its grid of {layout.theta.size} by {layout.phi.size} differs from the first "
                    "frequency's. Check that it is not cut short, and export all on one grid."
                )
            power[k] = layout.arrange(samples)
    mean = np.tensordot(power, solid_angles(layout.theta, layout.phi), 2) / (4 * np.pi)
    with sources.blaming(paths[0]):
        axes, phi = np.array([part.axes for entries in channels.values() for _, part in entries]), layout.phi
        if np.ptp(axes, axis=0).max() > 1e-6:
            raise InputError("The patterns are stated in different axes. Export all in one set.")
        if (own_turn := upright_turn(axes[0])) is None:
            power, phi = tilted(power, layout.theta, phi, axes[0])
        beam = from_grid(power, freq=list(channels), theta=layout.theta, phi=phi + turn + (own_turn or 0))
    attrs = {"long_name": f"mean over the sphere of the file's {parts[0].quantity}"}
    return beam.assign(file_mean=("freq", mean, attrs))
