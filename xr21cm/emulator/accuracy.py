"""How far an emulator is from the signals it stands in for."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from xr21cm.emulator import sets

_DESCRIPTIONS = {
    "error": ("rms error over redshift", "K"),
    "depth": ("depth of the trough", "K"),
    "mean_error": ("mean rms error", "K"),
    "percentile_95_error": ("95th percentile of the rms error", "K"),
    "worst_error": ("largest rms error", "K"),
    "depth_correlation": ("correlation of the error with the trough's depth", "1"),
}


def errors(emulator: Callable[..., xr.DataArray], signals: xr.Dataset) -> xr.Dataset:
    """Compare an emulator with true signals.

    Parameters
    ----------
    emulator
        Any emulator, or other model called like `global_signal`.
    signals
        Laid out as by `training_set`.

    Returns
    -------
    xarray.Dataset
        Each signal's rms `error` and trough `depth` in K, with `mean_error`, `percentile_95_error`,
        `worst_error`, and Pearson's `depth_correlation` between the two.
    """
    signals = sets.checked(signals)
    truth = signals.signal_temperature.values
    # The model is the emulator's to choose, so that it can be compared with another.
    params = signals[sets.parameter_names(signals)].drop_attrs()
    error = np.sqrt(np.mean((emulator(params, z=signals.z.values).values - truth) ** 2, axis=1))
    depth = -truth.min(axis=1).astype(float)
    varies = np.ptp(error) > 0 and np.ptp(depth) > 0
    found = xr.Dataset(
        {
            "error": ("model", error),
            "depth": ("model", depth),
            "mean_error": error.mean(),
            "percentile_95_error": np.percentile(error, 95),
            "worst_error": error.max(),
            "depth_correlation": np.corrcoef(error, depth)[0, 1] if varies else np.nan,
        }
    )
    for name, (text, units) in _DESCRIPTIONS.items():
        found[name].attrs.update(long_name=text, units=units)
    return found
