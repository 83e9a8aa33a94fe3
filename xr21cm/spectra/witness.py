"""How a fit knows that the temperatures alone were smoothed or shifted, which no tracer follows.

A witness holds the second differences of a short run of the data along one axis. If their change since is
exactly a mixture of their own neighbours, the data were filtered. No signal, gain or new data give that.
"""

import numpy as np
import xarray as xr

from xr21cm.core.quantities import Floats

_LENGTH = 64
_REACHES = (1, 2, 4, 8, 12)


def bends(series: xr.Variable) -> xr.Variable:
    """The second differences of a `series`, with NaN at its ends."""
    (dim,) = series.dims
    inner = xr.Variable(series.dims, np.arange(series.size) % max(series.size - 1, 1) > 0)
    return (series.roll({dim: 1}) - 2 * series + series.roll({dim: -1})).where(inner)


def excerpt(series: xr.Variable) -> xr.Variable:
    """The `bends` of a run in the middle. So little cannot give away data that are dropped or blinded.

    The rest is 0, since `dropna` would take a NaN for a flag.
    """
    inside = abs(np.arange(series.size) - series.size // 2) <= _LENGTH // 2
    return bends(series).where(xr.Variable(series.dims, inside)).fillna(0)


def was_filtered(then: Floats, now: Floats) -> bool:
    """Whether `now` is `then` with a good share of each value moved to its neighbours."""
    then = np.where(then == 0, np.nan, then)
    change = now - then
    if not np.nansum(abs(change)):
        return False
    from scipy.optimize import nnls

    for reach in _REACHES:
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(then, reach, constant_values=np.nan), 2 * reach + 1
        )
        steps = np.delete(windows - then[:, None], reach, axis=1)
        rows = np.isfinite(steps.sum(axis=1) + change)
        if rows.sum() > 2 * reach + 1 and change[rows].any():
            shares, misfit = nnls(steps[rows], change[rows], maxiter=100 * reach)
            if misfit < 1e-6 * np.linalg.norm(change[rows]) and shares.sum() > 0.1:
                return True
    return False
