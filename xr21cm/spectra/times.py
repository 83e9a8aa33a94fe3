"""Time stamps as instruments and people write them."""

import re

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Times, instant

# Each scale's value at the start of 1970, and its step in seconds.
_SCALES = {"jd": (2440587.5, 86400), "mjd": (40587.0, 86400), "unix": (0.0, 1)}
_NAMES = {"juliandate": "jd", "unixtime": "unix"}
_PLAIN_TEXT = re.compile(r"\b(utc?|gmt|iso[t ]?(8601)?|(y+|m+|d+|h+|s+|dd+thh)+z?|z)\b|[\W_]")
_YEARS = np.array(["1900", "2200"], "datetime64[s]")


def to_utc(values: ArrayLike, unit: str = "") -> Times:
    """UTC from dates, text, or numbers whose `unit` is "jd", "mjd", "unix" or CF's "... since ...".

    The `unit` of text may give its zone and its layout, as "utc+2" and "dd/mm/yyyy" do.
    """
    values = np.asarray(values)
    if values.dtype.kind in "fiu":
        times = _from_numbers(values, unit)
    elif values.dtype.kind == "M":
        times = values
    else:
        times = np.array([_from_text(value, unit.lower()) for value in values.ravel().tolist()]).reshape(
            values.shape
        )
    coarse = times.astype("datetime64[s]")
    if not ((coarse >= _YEARS[0]) & (coarse < _YEARS[1])).all():
        raise InputError("time has missing values, or dates outside 1900 to 2200. Check it and its unit.")
    return times.astype("datetime64[ns]")


def _from_text(value: object, unit: str) -> np.datetime64:
    zone = re.search(r"(?:utc?|gmt) ?([-+]\d\d?)(?::?(\d\d))?", unit)
    if other := _PLAIN_TEXT.sub("", unit.replace(zone[0], "") if zone else unit):
        raise InputError(
            f"The times are stated as {other!r}. Convert them to UTC, or head them like 'time [UTC+2]'."
        )
    if isinstance(value, str):
        layout = re.search(r"(dd?|mm?)\W(dd?|mm?)\Wyyyy", unit)
        if layout and (date := re.match(r"(\d\d?)\W(\d\d?)\W(\d{4})(.*)", value.strip())):
            month, day = date.group(1, 2) if layout[1][0] == "m" else date.group(2, 1)
            value = f"{date[3]}-{month:0>2}-{day:0>2}{date[4]}"
        if zone and not re.search(r":\d\d(\.\d*)? ?(z|utc|[-+]\d\d:?\d*)$", value.strip().lower()):
            minutes = 60 * int(zone[1]) + int(zone[1][0] + (zone[2] or "0"))
            return _from_text(value, "") - np.timedelta64(minutes, "m")
    if isinstance(value, str) and re.fullmatch(r"\d{4}:\d{3}(:\d\d){3}", value.strip()):
        # EDGES counts days of the year.
        stamp = pd.to_datetime(value.strip(), format="%Y:%j:%H:%M:%S", errors="coerce")
        value = value if pd.isna(stamp) else stamp
    return instant(value, "time")


def _from_numbers(values: np.ndarray, unit: str) -> Times:
    if " since " in unit:
        try:
            return xr.decode_cf(xr.Dataset({"t": ("n", values.ravel(), {"units": unit})})).t.to_numpy()
        except ValueError as error:
            raise InputError(f"time has the unit {unit!r}, which is not CF's. Give UTC dates.") from error
    scale = _NAMES.get(unit.lower(), unit.lower())
    if scale not in _SCALES:
        raise InputError("time holds plain numbers. Give UTC dates, or the unit 'jd', 'mjd' or 'unix'.")
    if values.dtype == np.float32:
        raise InputError("time is in float32, whose steps are minutes or hours. Store it in float64.")
    zero, step = _SCALES[scale]
    # A Julian date in float64 is good to 40 microseconds.
    milliseconds = np.round(np.clip(values - zero, -1e11, 1e11) * step * 1e3).clip(-1e15, 1e15)
    return milliseconds.astype("timedelta64[ms]") + np.datetime64(0, "ms")
