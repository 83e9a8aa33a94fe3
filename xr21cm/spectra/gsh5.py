"""The EDGES collaboration's GSH5 files, version 2.

They are read as plain HDF5. pygsdata unpickles the flags, which would run whatever a file held.
"""

import io
from collections.abc import Sequence

import erfa
import h5py
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xr21cm.core.errors import InputError, choose
from xr21cm.core.geometry import sidereal_time
from xr21cm.core.quantities import Floats, Times
from xr21cm.core.sites import Site
from xr21cm.io import sources
from xr21cm.spectra import spans
from xr21cm.spectra.times import to_utc

_AXES = ("load", "pol", "time", "freq")
_CLOCKS = ("times", "time_ranges", "lsts", "lst_ranges")
_WGS84 = 1
_CYCLE = 13.0  # seconds at weight 1: what EDGES spends on one sample, and pygsdata's default for it
_SIDEREAL_HOUR = 3590.1704  # seconds
_SLACK = 2 / 3600  # hours: how far sidereal times may differ through UT1 and leap seconds


def recognises(content: bytes) -> bool:
    """Whether an HDF5 file is laid out as GSH5."""
    with sources.decoding("HDF5 file"), h5py.File(io.BytesIO(content)) as file:
        return "metadata/freqs" in file or "freq_array" in file


def parse(content: bytes, load: str | None, polarisation: str | None) -> xr.Dataset:
    """One load and polarisation, with its spans of time, and all flag layers combined."""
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

        def selected(node: h5py.Dataset, axes: Sequence[str] = _AXES) -> xr.Variable:
            return xr.Variable(axes, _array(node)).isel(chosen, missing_dims="ignore")

        temperature = selected(file["data/data"])
        flag = xr.zeros_like(temperature, dtype=bool)
        for name in file["data/flags"].attrs.get("names", []):
            layer = file[f"data/flags/{name}/data"]
            flag = flag | selected(layer["flags"], _names(layer["axes"])).astype(bool)
        longitude, latitude, height = erfa.gc2gd(_WGS84, _array(meta["telescope/location"]))
        site = Site(np.degrees(latitude), np.degrees(longitude), height)
        samples, seconds = selected(file["data/nsamples"]), xr.Variable((), _CYCLE)
        if "effective_integration_time" in meta:
            stated = meta["effective_integration_time"]
            seconds = selected(stated, _AXES[: stated.ndim]).squeeze()
        clocks = {name: _array(meta[name])[:, chosen["load"]] for name in _CLOCKS if name in meta}
        return xr.Dataset(
            {"antenna_temperature": temperature, "weight": samples * (seconds / _CYCLE), "flag": flag},
            coords={
                "freq": ("freq", _array(meta["freqs"]), {"units": meta["freqs"].attrs["unit"]}),
                **{name: ("time", values) for name, values in _times(clocks, site, samples, seconds).items()},
                **site._asdict(),
            },
        )


def _elapsed(hours: Floats) -> NDArray[np.timedelta64]:
    """How long so many sidereal hours last."""
    return np.round(hours * _SIDEREAL_HOUR * 1e3).astype("timedelta64[ms]")


def _times(
    clocks: dict[str, Floats], site: Site, samples: xr.Variable, seconds: xr.Variable
) -> dict[str, Times]:
    """Each spectrum's UTC time and bounds, such that their sidereal times are those that the file states.

    The mean date of several nights can fall at any LST, so it only chooses the day.
    """
    stamps = to_utc(clocks["times"], "jd")
    own = sidereal_time(stamps, site)
    shift = (clocks.get("lsts", own) - own + 12) % 24 - 12
    times = stamps + _elapsed(np.where(abs(shift) > _SLACK, shift, 0))
    if not {"lsts", "lst_ranges", "time_ranges"} <= clocks.keys():
        return {"time": times}
    low, high = clocks["lst_ranges"].T
    first, last = to_utc(clocks["time_ranges"], "jd").T
    lasted, width = (last - first) / _elapsed(np.array(1.0)), (high - low) % 24
    whole_day = (abs(width - 12) > 12 - 1e-6) & (abs((clocks["lsts"] - low) % 24 - 12) < 11)
    start = times - _elapsed((clocks["lsts"] - low + _SLACK) % 24 - _SLACK)
    end = start + _elapsed(np.where(whole_day, 24, width))
    # Averaged across 0 h, LSTs are given as if they ran the long way round. One night's dates put that right.
    around = ~whole_day & (lasted < width - 0.1) & (lasted > 0)
    times, start, end = (np.where(around, *pair) for pair in ((stamps, times), (first, start), (last, end)))
    # Several nights' dates cannot. Nor is one sample's range that of a lone average of many.
    unknown = (width > 23) & ~whole_day & (lasted > 24 + _SLACK)
    if spans.are_sparse(times):
        unknown |= (lasted * 3600 < 1.1 * seconds.to_numpy()) & (samples.max("freq").to_numpy() > 1)
    start, end = (np.where(unknown, np.datetime64("NaT"), each) for each in (start, end))
    return {"time": times, "time_start": np.minimum(start, times), "time_end": np.maximum(end, times)}


def _array(node: h5py.Dataset) -> np.ndarray:
    sources.check_size(node.nbytes)
    if node.external or node.is_virtual:
        raise InputError(f"{node.name} points into other files. Write it again with pygsdata.")
    try:
        return np.asarray(node[()])
    except OSError as error:
        raise InputError(f"{node.name} is damaged ({error}). Copy the file again.") from error


def _names(node: h5py.Dataset | h5py.Group) -> list[str]:
    """A tuple of strings as hickle stores it: in one array, or as a group with an array for each."""
    items = _array(node) if isinstance(node, h5py.Dataset) else [_array(node[key]) for key in sorted(node)]
    return [b"".join(np.ravel(item).tolist()).decode() for item in items]


def _position(kind: str, name: str | None, stored: np.ndarray, default: str = "") -> int:
    names = {item.decode().lower(): k for k, item in enumerate(stored)}
    if name is None and len(names) > 1 and default not in names:
        raise sources.MissingOption(f"It holds several. Pass {kind}= one of: {', '.join(names)}.")
    return names.get(default, 0) if name is None else choose(kind, name, names)
