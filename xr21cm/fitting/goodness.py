"""How well one antenna's spectra are fitted, with or without a known noise level."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from scipy import special

from xr21cm.core import antennas
from xr21cm.forward.budget import has_budget
from xr21cm.spectra import averaging

_UNLIKELY = 1e-4
# Real noise levels are seldom known, and real channels seldom independent, to better than these.
_MOST_CHI_SQUARED, _MOST_CORRELATION = 1.2, 0.5


def kept_weights(posterior: xr.Dataset) -> xr.DataArray:
    """The weights of the noise model, which are 0 also where the fit found RFI."""
    weight = posterior.noise_weight if "noise_weight" in posterior else averaging.data_weights(posterior)
    return weight * (posterior.get("flag_probability", xr.DataArray(0)).fillna(0) < 0.5)


def goodness_of_fit(ds: xr.Dataset, heavy_tailed: bool) -> dict[str, xr.Variable]:
    """The best fit's `residual_correlation` and, at a known noise level, its `reduced_chi_squared`."""
    weight = kept_weights(ds)
    residual = ((ds.antenna_temperature - ds.model_temperature) * np.sqrt(weight)).where(weight > 0)
    values = residual.sortby("freq").transpose("freq", ...).to_numpy()
    power = max(np.nansum(values**2), 1e-300)
    found = {
        "residual_correlation": (
            max(np.nansum(each[1:] * each[:-1]) for each in (values, values.T)) / power,
            "correlation of the best fit's residuals between neighbouring channels or times",
        )
    }
    if (level := float(ds.get("noise_level", 0))) and not heavy_tailed:
        found["reduced_chi_squared"] = (
            power / level**2 / max(np.isfinite(values).sum(), 1),
            "chi-squared of the best fit for each datum, at the known noise level",
        )
    return {
        name: xr.Variable((), value, {"long_name": text, "units": "1"})
        for name, (value, text) in found.items()
    }


def is_correlated(posterior: xr.Dataset, suffix: str = "") -> bool:
    """Whether an antenna's neighbouring residuals are too alike to be independent noise."""
    count, correlation = (float(posterior[name + suffix]) for name in ("data_count", "residual_correlation"))
    return bool(correlation > _MOST_CORRELATION and special.ndtr(-correlation * count**0.5) < _UNLIKELY)


def misfits(posterior: xr.Dataset, owner: int | None) -> Iterator[str]:
    """A message if the residuals of an antenna are not like its noise."""
    suffix = antennas.variable("", owner)
    count, correlation = (float(posterior[name + suffix]) for name in ("data_count", "residual_correlation"))
    chi_squared = float(posterior.get("reduced_chi_squared" + suffix, 0))
    remedy = "The model does not describe the data, so the errors mean little. " + (
        "Check noise_level and the flags, or add a systematic."
        if has_budget(posterior)
        else "Try more regions or terms."
    )
    if chi_squared > _MOST_CHI_SQUARED and special.chdtrc(count, count * chi_squared) < _UNLIKELY:
        yield f"The residuals are {chi_squared**0.5:.3g} times noise_level{suffix}. {remedy}"
    elif is_correlated(posterior, suffix):
        yield (
            f"residual_correlation{suffix} is {correlation:.2f}, where noise would give 0. {remedy} If the "
            "spectra were smoothed, go back and average them with .reach.bin."
        )
