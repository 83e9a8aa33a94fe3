"""Several antennas in one study: the list that comes in, and each one's variables in a result."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError
from xr21cm.fitting.model import as_list
from xr21cm.io.sources import blaming

Antennas = Sequence[xr.Dataset]

_SKY = ("spectral_index", "sky_temperature", "reference_freq", "spectral_departure", "sky_mode_spectrum")


def antenna_list(data: Any) -> list[xr.Dataset]:
    """One antenna's Dataset or several, as a checked list."""
    antennas = as_list(data) if np.iterable(data) else []
    if not antennas or not all(isinstance(ds, xr.Dataset) for ds in antennas):
        raise InputError("Give one antenna's Dataset, or a list with one for each antenna.")
    bare = [k for k, ds in enumerate(antennas) if "antenna_temperature" not in ds]
    if bare and len(antennas) > 1:
        raise InputError(
            f"Entry {bare[0]} of the list has no spectra. Call .reach.simulate(), or pass data= to "
            "xr21cm.observe. Luminosity functions and optical depths have no null test: use xr21cm.fit."
        )
    return antennas


def blaming_antenna(name: int | str, count: int) -> contextlib.AbstractContextManager[None]:
    """Put the antenna's name or position in any InputError, if it is one of several."""
    place = name if isinstance(name, str) else f"antenna {name}"
    return blaming(place) if count > 1 else contextlib.nullcontext()


def check_one_sky(antennas: Antennas) -> None:
    """Refuse antennas whose maps differ, since their regions would be different parts of the sky."""
    mapped = [ds for ds in antennas if "spectral_index" in ds]
    for (one, other), name in itertools.product(itertools.pairwise(mapped), _SKY):
        if not np.array_equal(one.get(name, []), other.get(name, [])):
            raise InputError(f"The antennas differ in {name}. Give xr21cm.observe the same sky for each.")


def suffixes(count: int) -> list[str]:
    """What the names of each antenna's variables end in, as in a posterior."""
    return [""] if count == 1 else [f"_{k}" for k in range(count)]


def together(parts: Antennas) -> xr.Dataset:
    """One Dataset with each antenna's variables and channels under its position."""
    renamed = [
        ds.rename({name: f"{name}{suffix}" for name in {*ds.data_vars, "freq"} & set(ds.variables)})
        for ds, suffix in zip(parts, suffixes(len(parts)), strict=True)
    ]
    return xr.merge(renamed, compat="override", join="exact", combine_attrs="override")


def each_antenna(result: xr.Dataset) -> list[xr.Dataset]:
    """`result` for each of its antennas, with that one's variables under their plain names."""
    count = next(k for k in itertools.count() if f"freq_{k}" not in result.dims)
    views = []
    for k in range(count):
        names = map(str, {*result.variables, *result.dims})
        plain = {name: name.removesuffix(f"_{k}") for name in names if name.endswith(f"_{k}")}
        # A user's parameters may be named a and a_1.
        own = result.rename({old: new for old, new in plain.items() if new not in result.variables})
        views.append(own.isel(antenna=k, missing_dims="ignore"))
    return views or [result]
