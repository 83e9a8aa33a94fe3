"""Raw spectra and calibration loads from files."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError, unknown
from xr21cm.core.settings import number
from xr21cm.core.sites import locate
from xr21cm.io import sources
from xr21cm.io.files import PathLike
from xr21cm.receiver.formats import acq, edges, reach, touchstone
from xr21cm.receiver.losses import check_gain
from xr21cm.receiver.networks import available_gain, opened, sweep
from xr21cm.receiver.resampling import resample
from xr21cm.receiver.variables import as_complex, labelled, require
from xr21cm.spectra import raw
from xr21cm.spectra.selection import select

ANTENNA_FOLDERS = ("ant", "antenna")
_LOAD_KEYS = ("spectrum", "s11", "temperature", "cable", "cable_temperature")


def read(path: sources.Paths, *, s11: Any = None, freq: Any = None, site: Any = None) -> xr.Dataset:
    """Raw spectra as `switch_ratio(freq[, lst])`, or a Touchstone file's S-parameters.

    Parameters
    ----------
    path
        An EDGES .acq file or averaged spectrum, REACH's folder for one source, a Touchstone file, or NetCDF.
        A pattern or a list joins several in time; .acq files stay lazy.
    s11
        The source's reflection, as a Touchstone file or a DataArray. It is interpolated to the channels.
    freq
        The band to keep, as (low, high) in MHz.
    site
        As for `xr21cm.observe`. With it the spectra can be cut by the Sun's altitude.
    """
    parts = []
    for one in sources.expand(path):
        with sources.blaming(one):
            parts.append((one, _read_one(one, s11, freq)))
    ds = parts[0][1] if len(parts) == 1 else _join(parts)
    if "time" in ds.variables and not ds.time.ndim and "switch_ratio" in ds:
        ds = _along_lst(ds)
    if site is not None:
        ds = ds.assign_coords(locate(site).coords())
        if "time" in ds.variables:
            from xr21cm.core.geometry import sidereal_time

            ds = ds.assign_coords(lst=sidereal_time(ds.time.to_numpy(), locate(site)))
    return labelled(ds)


def _read_one(path: Path, s11: Any, band: Any) -> xr.Dataset:
    if path.is_dir():
        if not raw.is_source_folder(path):
            raise InputError("It has no psd_source.txt. For a folder of loads, use receiver.read_loads.")
        ds, s11 = reach.read(path), reach.sweep_file(path) if s11 is None else s11
    else:
        ds = _parse(path, s11)
    if band is not None:
        ds = select(ds, freq=band)
    if s11 is not None:
        ds["s11"] = resample(sweep(s11), ds.freq.to_numpy()).variable
    return ds


def _parse(path: Path, s11: Any) -> xr.Dataset:
    if path.suffix.lower() == ".acq" and path.is_file() and path.stat().st_size:
        return acq.read(path)
    content = sources.read_bytes(path)
    if content.startswith((sources.HDF5, *sources.NETCDF3)):
        ds = sources.read_netcdf(content)
        return ds.assign({name: as_complex(ds.variables[name]) for name in ds.data_vars})
    kind = raw.raw_format(path, content)
    if kind == raw.ACQ:
        return acq.read(path)
    if kind == raw.TOUCHSTONE:
        return touchstone.parse(content, path.name)
    if kind == raw.EDGES:
        return edges.parse(content)
    if kind == raw.REACH:
        raise InputError("It is one of the three spectra of a source. Give the folder that holds them.")
    raise InputError(
        "It is no .acq file, EDGES averaged spectrum, Touchstone file or NetCDF. For calibrated spectra, use "
        "spectra.read."
    )


def _along_lst(ds: xr.Dataset) -> xr.Dataset:
    time = ("lst", [ds.time.to_numpy()])
    return ds.assign(switch_ratio=ds.switch_ratio.variable.set_dims(["freq", "lst"])).assign_coords(time=time)


def _same_channels(parts: list[tuple[Any, xr.Dataset]]) -> list[xr.Dataset]:
    name, first = parts[0]
    for other, ds in parts:
        if ds.freq.shape != first.freq.shape or not np.allclose(ds.freq, first.freq, rtol=1e-7):
            spans = [f"{d.freq.size} from {d.freq.min():g} to {d.freq.max():g} MHz" for d in (first, ds)]
            raise InputError(
                f"{name} and {other} differ in their channels: {spans[0]}, and {spans[1]}. One is cut short, "
                "or from another set-up."
            )
    return [ds.assign_coords(freq=first.freq.variable) for _, ds in parts]


def _join(parts: list[tuple[Path, xr.Dataset]]) -> xr.Dataset:
    first = parts[0][1]
    timed = []
    for (path, _), ds in zip(parts, _same_channels(parts), strict=True):
        if "time" not in ds.variables or "switch_ratio" not in ds:
            raise InputError(f"{path}: It has no times, so it cannot be joined. Read it alone.")
        if not ds.variables.get("s11", xr.Variable((), 0)).equals(
            first.variables.get("s11", xr.Variable((), 0))
        ):
            raise InputError(f"{parts[0][0]} and {path} differ in s11. Read them apart, or give one as s11=.")
        ds = ds if ds.time.ndim else _along_lst(ds)
        if any("weight" in other for _, other in parts):
            ds["weight"] = ds.get("weight", 1.0) * xr.ones_like(ds.switch_ratio)
        timed.append(ds.drop_vars("temperature", errors="ignore"))
    joined = xr.concat(timed, "lst", data_vars="minimal", coords="minimal", compat="override", join="exact")
    times = joined.time.to_numpy()
    if np.unique(times).size < times.size:
        raise InputError("Two spectra have the same time, so they would count twice. Leave the copy out.")
    return joined.sortby("time") if (times[1:] < times[:-1]).any() else joined


def read_loads(loads: PathLike | Mapping[str, Any], receiver_s11: Any, *, freq: Any = None) -> xr.Dataset:
    """The calibration loads, as `solve` takes them.

    Parameters
    ----------
    loads
        REACH's folder, with a folder for each load; one named "ant" is passed over. Or by name, each load's
        folder or a dict of its `spectrum` (as for `read`; times are averaged), `s11` and `temperature` in K.
        A load behind a cable adds `cable`, a gain or a two-port, and `cable_temperature`.
    receiver_s11
        The receiver's reflection, as a Touchstone file or a DataArray.
    freq
        The band to keep, as (low, high) in MHz.
    """
    if not isinstance(loads, Mapping):
        loads = _folders(loads)
    if not loads:
        raise InputError(
            "There are no loads. Each needs a folder with psd_source.txt, or an entry in the dict."
        )
    parts = []
    for name, given in loads.items():
        with sources.blaming(f"The load {name!r}"):
            parts.append((name, _load(given if isinstance(given, Mapping) else {"spectrum": given}, freq)))
    ds = xr.concat(_same_channels(parts), "load", data_vars="all").assign_coords(load=list(loads))
    if (ds.cable_gain == 1).all():
        ds = ds.drop_vars(["cable_gain", "cable_temperature"])
    ds["receiver_s11"] = resample(sweep(receiver_s11, "receiver_s11"), ds.freq.to_numpy()).variable
    return labelled(ds)


def _folders(folder: Any) -> dict[str, Path]:
    if not (isinstance(folder, str | os.PathLike) and Path(folder).expanduser().is_dir()):
        raise InputError(f"loads must be a folder with a folder for each load, or a dict; got {folder!r}.")
    inside = sorted(path for path in Path(folder).expanduser().iterdir() if path.is_dir())
    return {p.name: p for p in inside if raw.is_source_folder(p) and p.name.lower() not in ANTENNA_FOLDERS}


def _load(given: Mapping[str, Any], band: Any) -> xr.Dataset:
    for key in given.keys() - set(_LOAD_KEYS):
        raise unknown("key", key, _LOAD_KEYS)
    if "spectrum" not in given:
        raise InputError("It needs a spectrum: the path of its file or folder.")
    ds = read(given["spectrum"], s11=given.get("s11"), freq=band)
    if "temperature" in given:
        ds["temperature"] = number(given["temperature"], "temperature", "K")
    freq = require(
        ds, ["switch_ratio", "s11", "temperature"], "its files", "Add the file, or give it in a dict."
    )
    used = np.isfinite(ds.switch_ratio) * ds.get("weight", 1.0)
    ratio, weight = ds.switch_ratio.where(used > 0, 0) * used, used
    if "lst" in ds.dims:
        ratio, weight = ratio.sum("lst"), weight.sum("lst")
    if ("cable" in given) != ("cable_temperature" in given):
        raise InputError("cable and cable_temperature go together. Give both.")
    cable = opened(given.get("cable", 1.0))
    variables = {
        "switch_ratio": (ratio / weight.where(weight > 0)).variable,
        "weight": weight.variable,
        "s11": ds.s11.variable,
        "temperature": ds.temperature.variable,
        "cable_gain": (
            "freq",
            check_gain(
                available_gain(cable, ds.s11) if isinstance(cable, xr.Dataset) else cable, freq, "cable"
            ),
        ),
        "cable_temperature": number(
            given.get("cable_temperature", np.float64(ds.temperature)), "cable_temperature", "K"
        ),
    }
    return xr.Dataset(variables, {"freq": freq}).compute()


def write_loads(loads: xr.Dataset, folder: PathLike) -> None:
    """Write loads in REACH's layout, for `read_loads`. The receiver's reflection is receiver.s1p."""
    freq = require(loads, ["switch_ratio", "s11", "temperature", "receiver_s11"], "the loads", "Add it.")
    if "cable_gain" in loads or loads.temperature.dims != ("load",):
        raise InputError(
            "That layout holds one temperature for each load, and no cables. Use xr21cm.write_netcdf."
        )
    for name in loads["load"].to_numpy().tolist():
        if Path(str(name)).name != str(name) or str(name) in ("", ".."):
            raise InputError(f"The load {name!r} cannot name a folder. Rename it.")
        load, place = loads.sel(load=name), Path(folder, str(name))
        ratio = load.switch_ratio.where(load.get("weight", 1) > 0).to_numpy()
        reach.write(place, freq, ratio, float(load.temperature), 0.0)
        touchstone.write(place / f"{name}.s1p", freq, sweep(load.s11).to_numpy())
    touchstone.write(Path(folder, "receiver.s1p"), freq, sweep(loads.receiver_s11).to_numpy())
