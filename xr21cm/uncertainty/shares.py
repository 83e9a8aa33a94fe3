"""What limits a result: each source's share of the variance of the signal's depth.

For data d = a s + errors, with the covariance C = sum of C_g, the best estimate of a is q . d, where
q = C^-1 s / (s' C^-1 s). Source g adds q' C_g q to its variance. The share is also d ln var(a) / d ln C_g.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy.linalg import cho_solve

from xr21cm.core.quantities import Floats
from xr21cm.uncertainty.estimates import Estimates
from xr21cm.uncertainty.prior import ROOM

# The source that a mode belongs to, by the start of its name. Any other is the ionosphere's.
_SOURCES = {
    "pointing": ("turn", "tilt"),
    "beam": ("size", "beam_width", "ensemble", "products"),
    "calibration": ("gain", "offset", "ripple", "calibration"),
    "ground": ("ground", "reflectivity"),
    "horizon": ("horizon",),
    "sun": ("sun",),
}


def source_of(mode: str) -> str:
    return next((name for name, starts in _SOURCES.items() if mode.startswith(starts)), "ionosphere")


def error_shares(found: Estimates, signals: Sequence[Floats]) -> dict[str, xr.DataArray]:
    """`error_share` and `error_inflation`, averaged over each antenna's weighted (datum, draw) `signals`."""
    fit, variances = found.fit, defaultdict[str, Floats](lambda: np.zeros(signals[0].shape[1]))
    inside = [own.reduced(each) for own, each in zip(fit.skeletons, signals, strict=True)]
    weights = cho_solve((found.lower, True), np.vstack(inside))
    total = (weights * np.vstack(inside)).sum(axis=0)
    by_antenna = np.split(weights, np.cumsum([len(each) for each in inside])[:-1])
    for k, (own, weight, variance) in enumerate(zip(fit.skeletons, by_antenna, found.variances, strict=True)):
        # What the skeleton leaves of a signal meets noise alone.
        outside = ((signals[k] - own.spread @ inside[k]) ** 2).sum(axis=0) / variance
        variances["noise"] += outside + variance * (weight * (own.noise @ weight)).sum(axis=0)
        total += outside
    of_templates = fit.prior.variances(found.strengths)[1][:, None] * (fit.linear.templates.T @ weights) ** 2
    modes = [mode for own in fit.prior.sources for mode in own]
    for mode, variance in zip(modes, of_templates[len(fit.prior.budget.sky_wide) :], strict=True):
        if mode not in ROOM:
            variances[source_of(mode)] += variance
    variances["sky"] = np.maximum(total - sum(variances.values()), 0)
    shares = np.array(list(variances.values())) / np.maximum(total, 1e-300)
    exact = sum(
        (each**2).sum(axis=0) / variance for each, variance in zip(signals, found.variances, strict=True)
    )
    return {
        "error_share": xr.DataArray(
            shares.sum(axis=1) / max(shares.sum(), 1e-300),
            {"error_source": list(variances)},
            attrs={"long_name": "share of the variance of the signal's depth", "units": "1"},
        ),
        "error_inflation": xr.DataArray(
            np.median(np.sqrt(exact / np.maximum(total, 1e-300))),
            attrs={"long_name": "deviation of the signal's depth over that from noise alone", "units": "1"},
        ),
    }
