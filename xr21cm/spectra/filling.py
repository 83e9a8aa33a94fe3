"""How a fit knows that flagged values were filled in, as by `fillna`, `ffill` or `interpolate_na`.

Such a value equals its neighbour, or lies on the line between its two neighbours, to the last digit. Noisy
data do that only where they were rounded, and then their other small differences repeat too.
"""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats

_SAMPLE = 2**16  # values looked at along each axis, so that large data cost little
_SHORTEST = 8
_EXACT = 1e-14  # of the highest temperature
_FEWEST, _LEAST_SHARE = 5, 0.005
_STEP_RANGE = 16  # of the coarsest rounding over the finest: float32's grows with the temperature


def check_unfilled(ds: xr.Dataset) -> None:
    """Refuse computed spectra in which unflagged values were made up from their neighbours."""
    data, weight = ds.variables.get("antenna_temperature"), ds.variables.get("weight", xr.Variable((), 1))
    if data is None or data.chunks or weight.chunks or not set(weight.dims) <= set(data.dims):
        return
    if np.all(ds.variables.get("noise_level", 1) == 0):
        return  # a simulation with no noise may stand still from one time to the next
    for dim in data.dims:
        few = {other: slice(None, None, 1 + data.size // _SAMPLE) for other in data.dims if other != dim}
        values = data.isel(few).where(weight.isel(few, missing_dims="ignore") > 0).transpose(..., dim).data
        seen = values[np.isfinite(values)]
        # A mock signal with no foreground and no noise may well be flat.
        if values.shape[-1] < _SHORTEST or not seen.size or np.median(seen) <= T_CMB:
            continue
        departures = _departures(values, ds[dim].to_numpy())
        if any(_too_many_zeros(each, _EXACT * seen.max()) for each in departures):
            raise InputError(
                f"Many temperatures repeat or exactly interpolate their neighbours along {dim}, as after "
                "fillna, interpolate_na or coarse rounding, and would count as data. Go back, and leave them "
                "NaN or give them weight 0: fits, .reach.bin and .reach.integrate all allow for gaps."
            )


def _departures(values: Floats, positions: Floats) -> Iterator[Floats]:
    """Of each value from the last, and from the line between its neighbours, by index and by position."""
    steps, gaps = np.diff(values), np.diff(positions)
    yield steps
    yield np.diff(steps)
    if gaps.dtype.kind == "f" and gaps.all():
        yield np.diff(np.where(steps == 0, np.nan, steps) / gaps) * gaps[1:]


def _too_many_zeros(departures: Floats, exact: float) -> bool:
    sizes = np.sort(abs(departures[np.isfinite(departures)]))
    zeros = int(np.searchsorted(sizes, exact, side="right"))
    # Where most are zero, the data have no noise.
    if not max(_FEWEST, _LEAST_SHARE * sizes.size) <= zeros < sizes.size / 2:
        return False
    rest = sizes[zeros:]
    repeated = rest[1:][np.diff(rest) <= exact]
    # Rounding would give more repeats than zeros, and more values within a few of its steps.
    return not repeated.size or zeros > 2 * min(repeated.size, np.sum(rest < _STEP_RANGE * repeated[0]))
