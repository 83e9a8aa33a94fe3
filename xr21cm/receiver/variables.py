"""The variables of raw data, checked once, and complex numbers in a form that any NetCDF file holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, frequencies
from xr21cm.receiver.noise_waves import Complexes

_LONG_NAMES = {
    "switch_ratio": "(P_source - P_load) / (P_noise - P_load)",
    "s11": "reflection coefficient",
    "receiver_s11": "reflection coefficient of the receiver",
    "cable_gain": "available gain of the load's cable",
}
_KELVIN = {"temperature": "temperature of the load", "cable_temperature": "temperature of its cable"}


def labelled(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with the standard attributes, and those of raw data."""
    ds = label(ds)
    for names, unit in ((_LONG_NAMES, "1"), (_KELVIN, "K")):
        for name in names.keys() & ds.variables.keys():
            ds.variables[name].attrs = {"long_name": names[name], "units": unit}
    return ds


def require(ds: Any, names: Sequence[str], what: str, remedy: str) -> Floats:
    """Check that `ds` is a Dataset with these variables, and return its frequencies in MHz."""
    if not isinstance(ds, xr.Dataset):
        raise InputError(f"{what} must be a Dataset; got {type(ds).__name__}. {remedy}")
    if missing := [name for name in (*names, "freq") if name not in ds.variables]:
        raise InputError(f"There is no {' or '.join(missing)} in {what}. {remedy}")
    return frequencies(ds.freq)


def as_complex(values: xr.Variable) -> xr.Variable:
    """Complex numbers from themselves, from `as_parts`, or from the (r, i) records of a NetCDF file."""
    if values.dtype.names == ("r", "i"):
        records = values.to_numpy()
        return xr.Variable(values.dims, records["r"] + 1j * records["i"])
    if "part" in values.dims:
        return values.isel(part=0) + 1j * values.isel(part=1)
    return values


def as_parts(values: Complexes) -> xr.Variable:
    """A complex spectrum as real numbers on (freq, part), which plain `to_netcdf` can write."""
    return xr.Variable(("freq", "part"), np.stack([values.real, values.imag], axis=-1))


def on_dims(name: str, values: xr.Variable, sizes: dict[str, int]) -> np.ndarray:
    """`values` spread over `sizes`. A repeat along any other dimension, as concat makes, is dropped."""
    values = values.compute()
    for dim in set(values.dims) - sizes.keys():
        first = values.isel({dim: 0})
        if not values.broadcast_equals(first):
            raise InputError(f"{name} changes along {dim}, but may depend only on {' and '.join(sizes)}.")
        values = first
    return values.set_dims(sizes).to_numpy()


def reflection(ds: xr.Dataset, name: str, dims: Sequence[str] = ("freq",)) -> Complexes:
    """A reflection coefficient on `dims`, which is NaN where it is missing."""
    values = on_dims(name, as_complex(ds.variables[name]), {dim: ds.sizes[dim] for dim in dims})
    if values.dtype.kind != "c" and values.any():
        raise InputError(f"{name} is real, so its phase is lost. Give the complex reflection coefficient.")
    if (active := np.abs(values) >= 1).any():
        *source, channel = np.argwhere(active)[0]
        whose = f" of the load {str(ds[dims[0]].to_numpy()[source[0]])!r}" if source else ""
        raise InputError(
            f"|{name}|{whose} is {np.abs(values[(*source, channel)]):.4g} at {float(ds.freq[channel]):g} "
            "MHz, but must be under 1. Correct raw sweeps with receiver.correct_sweep, or keep to the band "
            "in which it was measured with .reach.select(freq=...)."
        )
    return values.astype(np.complex128)
