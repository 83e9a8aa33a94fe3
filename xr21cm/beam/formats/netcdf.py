"""Our own NetCDF files: a beam, or an observation that holds one."""

from collections.abc import Iterator

import numpy as np

from xr21cm.beam.formats.pattern import File, Pattern, from_decibels
from xr21cm.beam.grid import check_power
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import frequencies, in_units
from xr21cm.io import sources

NAME = "NetCDF"


def recognises(head: str) -> bool:
    return head.startswith(("\x89hdf", "cdf\x01", "cdf\x02"))


def patterns(file: File) -> Iterator[Pattern]:
    file.component({"total": None})
    ds = sources.read_netcdf(file.content)
    axes = ("freq", "theta", "phi")
    if "directivity" not in ds or set(ds.directivity.dims) != set(axes) or not set(axes) <= set(ds.coords):
        raise InputError("It has no directivity(freq, theta, phi). Give a file that holds a beam.")
    stored = ds.directivity.transpose(*axes)
    in_decibels = str(stored.attrs.get("units")).lower().startswith("db")
    power = from_decibels(stored.to_numpy()) if in_decibels else in_units(stored, "1", "directivity")
    check_power(power)
    angles = np.meshgrid(*(in_units(ds[name], "degree", name) for name in axes[1:]), indexing="ij")
    theta, phi = (grid.ravel() for grid in angles)
    for freq, one in zip(frequencies(ds.freq), power, strict=True):
        yield Pattern(freq, theta, phi, one.ravel(), "directivity", counted=True)
