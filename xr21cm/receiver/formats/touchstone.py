"""Touchstone files of one or two ports, through scikit-rf."""

import io
import os
import re
import warnings
from pathlib import Path

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError, import_extra
from xr21cm.core.quantities import Floats, frequencies
from xr21cm.io import sources
from xr21cm.io.files import PathLike, replacing
from xr21cm.receiver.noise_waves import Complexes

_OPTIONS = r"^[ \t]*#[ \t]*(?:[kmg]?hz|[syz]|db|ma|ri|r)\b.*$"


def read(path: PathLike) -> xr.Dataset:
    """The S-parameters in a file, at 50 ohms."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"A reflection must be a Touchstone file or a DataArray on freq; got {type(path).__name__}."
        )
    file = Path(path).expanduser()
    with sources.blaming(path):
        return parse(sources.read_bytes(file), file.name)


def parse(content: bytes, name: str) -> xr.Dataset:
    skrf = import_extra("skrf", "receiver")
    # Comments are often in a Windows code page. A FieldFox adds a frame, and a count of bytes.
    content = re.sub(
        rb"(?m)^(?:#\d+)?!.*|!.*|^(?:BEGIN|END)[ \t\r]*$", b"", re.sub(rb"\r\n?", b"\n", content)
    )
    text = sources.to_text(content)
    if not re.search(_OPTIONS, text, re.IGNORECASE | re.MULTILINE):
        raise InputError(
            "No line such as '# MHz S RI R 50' gives its units, so it is no Touchstone file. Add one."
        )
    # skrf.Network would try to unpickle the file; Touchstone only parses it.
    stream = io.StringIO(text)
    ports = re.search(r"\.s(\d+)p", name.lower())
    stream.name = f"sweep.s{ports[1] if ports else 1}p"
    with sources.decoding("Touchstone file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        file = skrf.io.Touchstone(stream)
        hertz, s = file.get_sparameter_arrays()
    if not hertz.size or (np.diff(hertz) <= 0).any() or not np.isfinite(s).all():
        raise InputError("Its rows are missing, out of order or not finite. Export it again.")
    if s.shape[1] > 2:
        raise InputError(f"It has {s.shape[1]} ports. Export one or two.")
    if not np.allclose(file.z0, 50):
        s = skrf.network.renormalize_s(s, file.z0, 50)
    return as_dataset(frequencies(np.round(hertz / 1e6, 12)), s)


def as_dataset(freq: Floats, s: Complexes) -> xr.Dataset:
    """Matrices on (freq, port, port) as `s11` and, for two ports, `s21`, `s12` and `s22`."""
    variables = {f"s{i + 1}{j + 1}": ("freq", s[:, i, j]) for i, j in np.ndindex(s.shape[1:])}
    return xr.Dataset(variables, {"freq": ("freq", freq, {"units": "MHz"})})


def write(path: Path, freq: Floats, s11: Complexes) -> None:
    """A one-port file."""
    with replacing(path) as draft:
        np.savetxt(draft, np.column_stack([freq, s11.real, s11.imag]), "%.15e", header="MHz S RI R 50")
