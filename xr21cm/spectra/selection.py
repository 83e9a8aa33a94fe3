"""Cutting observations where plain xarray would go wrong."""

import datetime
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import in_units, instant
from xr21cm.spectra import averaging


def select(ds: xr.Dataset, lst: Any = None, time: Any = None, freq: Any = None) -> xr.Dataset:
    """Keep what lies in the given ranges. Each is a (low, high) pair or a slice, with both ends included.

    Parameters
    ----------
    lst
        Hours. The range may cross 24 h, as in (23, 1).
    time
        UTC. A date alone means its midnight.
    freq
        MHz.
    """
    if lst is not None or time is not None:
        averaged = "antenna_temperature" in ds and "lst" not in ds.antenna_temperature.dims
        if averaged or "lst" not in ds.dims:
            raise InputError(
                "The data are already averaged over lst. Select times before you simulate or integrate."
            )
    if lst is not None:
        low, high = _ends(lst, "lst", lambda end: float(in_units(end, "h", "lst")), (0.0, 24.0))
        span = 24 if high - low >= 24 else (high - low) % 24
        ds = _keep(ds, "lst", "lst", lambda values: (values - low) % 24 <= span)
    if time is not None:
        everything = np.array(["1900", "2200"], "datetime64[ns]")
        start, stop = _ends(time, "time", lambda end: instant(end, "time"), everything)
        ds = _keep(ds, "time", "lst", lambda values: (values >= start) & (values <= stop))
    if freq is not None:
        bottom, top = _ends(freq, "freq", lambda end: float(in_units(end, "MHz", "freq")), (0.0, np.inf))
        ds = _keep(ds, "freq", "freq", lambda values: (values >= bottom) & (values <= top))
    return averaging.without_cut_samples(ds).drop_vars("importance", errors="ignore")


def _ends(given: Any, name: str, convert: Callable[[Any], Any], defaults: Any) -> tuple[Any, Any]:
    ends = (given.start, given.stop) if isinstance(given, slice) else given
    if isinstance(ends, str | datetime.date) or not isinstance(ends, Collection) or len(ends) != 2:
        raise InputError(f"{name} must be a (low, high) pair or a slice; got {given!r}.")
    low, high = (
        default if end is None else convert(end) for end, default in zip(ends, defaults, strict=True)
    )
    return low, high


def _keep(ds: xr.Dataset, name: str, dim: str, wanted: Callable[[Any], Any]) -> xr.Dataset:
    if name not in ds.variables:
        raise InputError(f"The Dataset has no {name} coordinate. Select before binning, and give the site.")
    values = ds[name].to_numpy()
    kept = wanted(values)
    if not kept.any():
        raise InputError(f"No {name} lies in that range. The Dataset spans {values.min()} to {values.max()}.")
    return ds.isel({dim: kept})
