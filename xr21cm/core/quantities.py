"""Numbers, dates and durations as users give them, converted once at the boundary."""

import datetime
import re

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from xr21cm.core.errors import InputError
from xr21cm.core.units import factor

Floats = NDArray[np.float64]
Times = NDArray[np.datetime64]
# As users give them. Text, NumPy's scalars and astropy's Time and Quantity are all ArrayLike.
Instant = datetime.date | ArrayLike
Duration = datetime.timedelta | ArrayLike
MAX_CHANNELS = 65_536
FREQ_RANGE = (0.1, 9_999.0)


def in_units(value: object, unit: str, name: str) -> Floats:
    """`value` as floats in `unit`. Quantities and labelled arrays are converted; masks become NaN."""
    given = value.attrs.get("units") if isinstance(value, xr.DataArray) else getattr(value, "unit", None)
    try:
        plain = value.to_numpy() if isinstance(value, xr.DataArray) else getattr(value, "value", value)
        numbers = np.ma.filled(np.ma.asarray(plain, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numeric, in {unit}; got {value!r}.") from error
    scale = 1.0 if given is None else factor(given, unit, name)
    return numbers if scale == 1 else np.asarray(numbers * scale)


def frequencies(value: object, name: str = "freq") -> Floats:
    """Distinct frequencies in MHz, in the order given."""
    freq = np.atleast_1d(in_units(value, "MHz", name))
    if freq.ndim != 1 or not 0 < freq.size <= MAX_CHANNELS:
        raise InputError(f"{name} must list 1 to {MAX_CHANNELS} frequencies; its shape is {freq.shape}.")
    if not np.all((freq >= FREQ_RANGE[0]) & (freq <= FREQ_RANGE[1])):
        raise InputError(
            f"{name} spans {freq.min():g} to {freq.max():g}, outside {FREQ_RANGE[0]:g} to "
            f"{FREQ_RANGE[1]:g} MHz. Give it in MHz, or attach its unit."
        )
    if np.unique(freq).size < freq.size:
        raise InputError(f"{name} lists a frequency twice. Remove the repeat.")
    return freq


def instant(value: object, name: str) -> np.datetime64:
    """A UTC time from text, a datetime or an astropy Time. Text with no zone is UTC."""
    if hasattr(value, "utc"):
        value = value.utc.datetime64
    if isinstance(value, str):
        value = value.strip()
        day_or_month = re.match(r"(\d\d?)[-/. ](\d\d?)[-/. ](\d+)", value)
        if day_or_month:
            first, second, year = day_or_month.groups()
            if len(year) < 4 or (int(first) != int(second) and max(int(first), int(second)) <= 12):
                raise InputError(f"{name}={value!r} is ambiguous in day and month. Write it as YYYY-MM-DD.")
    try:
        if not isinstance(value, str | datetime.date | np.datetime64):
            raise TypeError("not text or a date")
        if isinstance(value, str) and not re.search(r"\d{4}", value):
            raise ValueError("no year")
        stamp = pd.Timestamp(value)
        return (stamp.tz_convert(None) if stamp.tz else stamp).as_unit("ns").to_datetime64()
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name}={value!r} is not a date. Write it like '2019-01-01 00:00' (UTC)."
        ) from error


def time_span(value: object, name: str) -> np.timedelta64:
    """A positive duration from text such as '4h', '1.5 hours' or '04:00:00', a timedelta or a Quantity."""
    remedy = "Write it with a unit, like '4h', '5min' or '30s'."
    given = value
    if hasattr(value, "unit") and not isinstance(value, datetime.timedelta):
        value = pd.Timedelta(seconds=float(in_units(value, "s", name)))
    if isinstance(value, str):
        # pandas drops commas, so that "1,5h" would be 15 hours.
        value = re.sub(r"(?<=\d),(?=\d\d?(?!\d))", ".", value.strip().lower())
        value = re.sub(r"(?<![a-z])d(?![a-z])", "D", value).replace("mins", "min").replace("hrs", "h")
        if re.search(r"\d,\d", value) or not re.search(r"[a-zD]|:.*:", value):
            raise InputError(f"{name}={given!r} is ambiguous. {remedy}")
        value = value.upper() if value.startswith("p") else value
    elif not isinstance(value, datetime.timedelta | np.timedelta64):
        raise InputError(f"{name}={given!r} has no unit. {remedy}")
    try:
        span = pd.Timedelta(value)
    except ValueError as error:
        raise InputError(f"{name}={given!r} is not a duration. {remedy}") from error
    if not span > pd.Timedelta(0):
        raise InputError(f"{name}={given!r} must be longer than zero.")
    return span.as_unit("ns").to_timedelta64()
