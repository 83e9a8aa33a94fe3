"""The EDGES collaboration's GSH5 files, version 2.

They are read as plain HDF5. pygsdata unpickles the flags, which would run whatever a file held.
"""

import io
from typing import Any

import erfa
import h5py
import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError, choose
from xr21cm.io import sources

_AXES = ("load", "pol", "time", "freq")
_WGS84 = 1


def recognises(content: bytes) -> bool:
    """Whether an HDF5 file is laid out as GSH5."""
    with sources.decoding("HDF5 file"), h5py.File(io.BytesIO(content)) as file:
        return "metadata/freqs" in file or "freq_array" in file


def parse(content: bytes, load: str | None, polarisation: str | None) -> xr.Dataset:
    """One load and polarisation, with `nsamples` as the weight and all flag layers combined."""
    with sources.decoding("GSH5 file"), h5py.File(io.BytesIO(content)) as file:
        if not str(file.attrs.get("version", "1")).startswith("2."):
            raise InputError("Only version 2 of GSH5 is read. Write it again with pygsdata.")
        meta = file["metadata"]
        if meta.attrs["data_unit"] != "temperature":
            raise InputError(
                f"Its data unit is {meta.attrs['data_unit']!r}. Calibrate it to temperature first."
            )
        chosen = {
            "load": _position("load", load, _array(meta["loads"]), default="ant"),
            "pol": _position("polarisation", polarisation, _array(meta["telescope/pols"])),
        }

        def selected(node: Any, axes: Any = _AXES) -> xr.Variable:
            return xr.Variable(axes, _array(node)).isel(chosen, missing_dims="ignore")

        temperature = selected(file["data/data"])
        flag = xr.zeros_like(temperature, dtype=bool)
        for name in file["data/flags"].attrs.get("names", []):
            layer = file[f"data/flags/{name}/data"]
            flag = flag | selected(layer["flags"], _names(layer["axes"])).astype(bool)
        longitude, latitude, height = erfa.gc2gd(_WGS84, _array(meta["telescope/location"]))
        return xr.Dataset(
            {"antenna_temperature": temperature, "weight": selected(file["data/nsamples"]), "flag": flag},
            coords={
                "freq": ("freq", _array(meta["freqs"]), {"units": meta["freqs"].attrs["unit"]}),
                "time": ("time", _array(meta["times"])[:, chosen["load"]], {"units": "jd"}),
                "latitude": np.degrees(latitude),
                "longitude": np.degrees(longitude),
                "height": height,
            },
        )


def _array(node: Any) -> np.ndarray:
    sources.check_size(node.nbytes)
    if node.external or node.is_virtual:
        raise InputError(f"{node.name} points into other files. Write it again with pygsdata.")
    try:
        return np.asarray(node[()])
    except OSError as error:
        raise InputError(f"{node.name} is damaged ({error}). Copy the file again.") from error


def _names(node: Any) -> list[str]:
    """A tuple of strings as hickle stores it: in one array, or as a group with an array for each."""
    items = _array(node) if isinstance(node, h5py.Dataset) else [_array(node[key]) for key in sorted(node)]
    return [b"".join(np.ravel(item).tolist()).decode() for item in items]


def _position(kind: str, name: str | None, stored: np.ndarray, default: str = "") -> int:
    names = {item.decode().lower(): k for k, item in enumerate(stored)}
    if name is None and len(names) > 1 and default not in names:
        raise sources.MissingOption(f"It holds several. Pass {kind}= one of: {', '.join(names)}.")
    return names.get(default, 0) if name is None else choose(kind, name, names)
