"""The times of an observation: a stretch of UTC, one pass through a range of LST, or a season of nights."""

from typing import cast

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError
from xr21cm.core.geometry import sidereal_time
from xr21cm.core.quantities import Times, in_units, instant, time_span
from xr21cm.core.sites import Site
from xr21cm.spectra.selection import Range, select

MAX_TIMES = 500_000
DEFAULT_START = "2026-01-01"  # for a range of LST alone, where the date matters only through precession


def sample_times(
    site: Site, start: object, duration: object, cadence: object, lst: object = None, sun: object = None
) -> Times:
    """Every `cadence` from `start` for `duration`, at the given `lst` and altitude of the `sun`.

    With no duration, they are the first pass through the range of `lst`.
    """
    step = time_span(cadence, "cadence")
    if duration is None and lst is not None:
        if sun is not None:
            raise InputError("sun= chooses among the nights of a season. Give start and duration too.")
        return _regular(
            *_one_pass(site, instant(DEFAULT_START if start is None else start, "start"), lst), step
        )
    if start is None or duration is None:
        raise InputError(
            "Give start and duration, as in start='2019-01-01', duration='4h', a range of lst, or data "
            "with times."
        )
    times = _regular(instant(start, "start"), time_span(duration, "duration"), step)
    if lst is None and sun is None:
        return times
    season = xr.Dataset(coords={"lst": sidereal_time(times, site), "time": ("lst", times), **site.coords()})
    return select(season, lst=cast(Range, lst), sun=cast(Range, sun)).time.to_numpy()


def _regular(start: np.datetime64, duration: np.timedelta64, step: np.timedelta64) -> Times:
    if (count := -(-duration // step)) > MAX_TIMES:
        raise InputError(
            f"That is {count:,} samples, above the limit of {MAX_TIMES:,}. Lengthen the cadence."
        )
    return start + step * np.arange(count)


def _one_pass(site: Site, after: np.datetime64, lst: object) -> tuple[np.datetime64, np.timedelta64]:
    """When the range of `lst` next begins, and how long it lasts."""
    ends = in_units((lst.start, lst.stop) if isinstance(lst, slice) else lst, "hour", "lst")
    if ends.shape != (2,) or not (np.abs(ends) <= 48).all() or ends[0] == ends[1]:
        raise InputError(f"lst must be two different hours, as in (23, 1); got {lst!r}.")
    hour = np.timedelta64(round(site.sidereal_day * 1e9 / 24), "ns")
    start = after + hour * ((ends[0] - sidereal_time(np.array([after]), site)[0]) % 24)
    # The day's length is not quite even. The margin keeps rounding from putting the start before the range.
    start += hour * ((ends[0] + 1e-6 - sidereal_time(np.array([start]), site)[0] + 12) % 24 - 12)
    return start, hour * ((ends[1] - ends[0]) % 24 or 24)
