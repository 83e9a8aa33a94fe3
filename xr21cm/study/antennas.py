"""The list of antennas that comes into a study."""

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
