"""What an astrophysical posterior predicts, whatever data were fitted."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm import astro
from xr21cm.astro.parameters import LIMITS
from xr21cm.astro.physics import Physics, described_in, from_text
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError, whole_number
from xr21cm.study.jobs import BAND_LEVELS

DRAWS = 1024
_REDSHIFTS = np.round(np.geomspace(6, 41, 256) - 1, 6)


def parameter_draws(posterior: xr.Dataset, count: int = DRAWS) -> xr.Dataset:
    """The first `count` draws of the model's parameters, with its physics as their attribute."""
    physics, (kind, _, trained_on) = (
        described_in(posterior.attrs),
        posterior.attrs.get("signal", "").partition("-"),
    )
    ours = kind in ("astro", "none") or (kind == "emulator" and from_text(trained_on))
    if not (ours and isinstance(physics, Physics) and "f_star0" in posterior and "draw" in posterior.dims):
        raise InputError(
            "This is not a posterior of our astrophysical model. Fit with signal='astro' or 'emulator'."
        )
    draws = posterior[[name for name in LIMITS if name in posterior]].reset_coords(drop=True)
    return (
        draws.isel(draw=slice(whole_number("draws", count))).drop_attrs().assign_attrs(physics=str(physics))
    )


def quantiles(values: xr.DataArray) -> xr.DataArray:
    """The median and the ends of the 68% and 95% intervals over `draw`, along `level`."""
    return values.quantile(BAND_LEVELS, "draw", skipna=False, keep_attrs=True).rename(quantile="level")


def predict(
    posterior: xr.Dataset, z: ArrayLike | None = None, *, freq: ArrayLike | None = None, draws: int = DRAWS
) -> xr.Dataset:
    """The bands of the 21-cm signal and of every history that an astrophysical posterior allows.

    Parameters that the data did not constrain keep their priors, which then set the width of a band. For the
    curves themselves, pass the posterior to `astro.histories`.

    Parameters
    ----------
    z, freq
        Redshifts, or frequencies in MHz. By default z = 5 to 40.
    draws
        How many of the posterior's draws to use.

    Returns
    -------
    xarray.Dataset
        The variables of `astro.histories`, `optical_depth`, and the `trough_temperature` and `trough_freq` of
        the lowest point. Each is along `level`: the median and the ends of the 68% and 95% intervals.
    """
    params = parameter_draws(posterior, draws)
    found = astro.histories(params, _REDSHIFTS if z is None and freq is None else z, freq=freq)
    signal = found.signal_temperature
    if axis := [dim for dim in signal.dims if dim != "draw"]:
        lowest = signal.isel(signal.argmin(axis))
        found["trough_temperature"] = ("draw", lowest.values, {"long_name": "lowest signal", "units": "K"})
        found["trough_freq"] = ("draw", lowest.freq.values, {"long_name": "its frequency", "units": "MHz"})
    found["optical_depth"] = astro.optical_depth(params)
    bands = xr.Dataset({name: quantiles(each) for name, each in found.items()}, found.coords, found.attrs)
    bands.level.attrs = {"long_name": "share of the posterior below", "units": "1"}
    return label(bands)
