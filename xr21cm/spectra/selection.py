"""Cutting observations where plain xarray would go wrong."""

import datetime
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Instant, in_units, instant
from xr21cm.core.settings import number
from xr21cm.core.sites import locate
from xr21cm.spectra import averaging

Range = slice | tuple[Instant | None, Instant | None] | ArrayLike
End = TypeVar("End")


def select(
    ds: xr.Dataset,
    lst: Range | None = None,
    time: Range | None = None,
    freq: Range | None = None,
    *,
    sun: Range | None = None,
    moon: Range | None = None,
    galaxy: Range | None = None,
) -> xr.Dataset:
    """Keep what lies in the given ranges. Each is a (low, high) pair or a slice, with both ends included.

    Parameters
    ----------
    lst
        Hours. The range may cross 24 h, as in (23, 1).
    time
        UTC. A date alone means its midnight.
    freq
        MHz.
    sun, moon, galaxy
        The altitude in degrees of the Sun, the Moon or the Galactic centre. One number is the highest.
    """
    altitudes = {
        body: ends for body, ends in {"sun": sun, "moon": moon, "galaxy": galaxy}.items() if ends is not None
    }
    if lst is not None or time is not None or altitudes:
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
    for body, ends in altitudes.items():
        ds = _by_altitude(ds, body, ends)
    if freq is not None:
        bottom, top = _ends(freq, "freq", lambda end: float(in_units(end, "MHz", "freq")), (0.0, np.inf))
        ds = _keep(ds, "freq", "freq", lambda values: (values >= bottom) & (values <= top))
    return averaging.without_cut_samples(ds).drop_vars("importance", errors="ignore")


def _by_altitude(ds: xr.Dataset, body: str, given: Range) -> xr.Dataset:
    # Imported here, because fitting a ready kernel must not need ERFA.
    from xr21cm.core.ephemeris import altitude

    if not {"time", "latitude", "longitude"} <= set(ds.variables):
        raise InputError(
            f"Cutting on {body}= needs UTC times and a site. Select before binning, and give the site."
        )
    if isinstance(given, bool):
        raise InputError(
            f"{body} must be an altitude in degrees, such as 0 for below the horizon; got {given}."
        )
    ends = (None, given) if not isinstance(given, slice | tuple | list) and not np.ndim(given) else given
    low, high = _ends(ends, body, lambda end: number(end, body, "degree", -90, 90), (-90.0, 90.0))
    degrees = altitude(body, ds.time.to_numpy(), locate(ds))
    kept = (degrees >= low) & (degrees <= high)
    if not kept.any():
        raise InputError(
            f"No spectrum has the {body.title()} at {low:g} to {high:g} degrees. Its altitude runs from "
            f"{degrees.min():.1f} to {degrees.max():.1f}."
        )
    return ds.isel(lst=kept)


def _ends(
    given: Range, name: str, convert: Callable[[object], End], defaults: Iterable[End]
) -> tuple[End, End]:
    ends = (given.start, given.stop) if isinstance(given, slice) else given
    if isinstance(ends, str | datetime.date) or not isinstance(ends, Collection) or len(ends) != 2:
        raise InputError(f"{name} must be a (low, high) pair or a slice; got {given!r}.")
    low, high = (
        default if end is None else convert(end) for end, default in zip(ends, defaults, strict=True)
    )
    return low, high


def _keep(ds: xr.Dataset, name: str, dim: str, wanted: Callable[[np.ndarray], np.ndarray]) -> xr.Dataset:
    if name not in ds.variables:
        raise InputError(f"The Dataset has no {name} coordinate. Select before binning, and give the site.")
    values = ds[name].to_numpy()
    kept = wanted(values)
    if not kept.any():
        raise InputError(f"No {name} lies in that range. The Dataset spans {values.min()} to {values.max()}.")
    return ds.isel({dim: kept})
