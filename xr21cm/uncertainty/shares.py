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
from xr21cm.uncertainty.prior import ROOM, Linear, Prior

# The source that a mode belongs to, by the start of its name. Any other is the ionosphere's.
_SOURCES = {
    "pointing": ("turn", "tilt"),
    "beam": ("size", "beam_width", "ensemble", "products"),
    "calibration": ("gain", "offset", "ripple", "calibration"),
    "ground": ("ground", "reflectivity"),
    "horizon": ("horizon",),
    "sun": ("sun",),
}


def template_sources(prior: Prior) -> list[str]:
    """The source of each sky-wide term, and then of each antenna's modes."""
    return ["sky"] * len(prior.budget.sky_wide) + [
        next((name for name, starts in _SOURCES.items() if mode.startswith(starts)), "ionosphere")
        for own in prior.sources
        for mode in own
    ]


def source_variances(linear: Linear, strengths: Floats, weights: Floats) -> dict[str, Floats]:
    """q' C_g q for each source g of errors, where the estimates q have (row, estimate) `weights`."""
    prior, variances = linear.prior, defaultdict[str, Floats](lambda: np.zeros(weights.shape[1]))
    of_fields, of_templates = prior.variances(strengths)
    for scale, power in prior.field_groups:
        pulls = (weights.T * linear.powers[:, power]) @ linear.features[scale]
        variances["sky"] += of_fields[scale, power] * (pulls**2).sum(axis=1)
    parts = of_templates[:, None] * (linear.templates.T @ weights) ** 2
    for source, group, part in zip(template_sources(prior), prior.template_groups, parts, strict=True):
        if group not in ROOM:
            variances[source] += part
    return dict(variances)


def error_shares(found: Estimates, signals: Sequence[Floats]) -> dict[str, xr.DataArray]:
    """`error_share` and `error_inflation`, averaged over each antenna's weighted (datum, draw) `signals`."""
    fit, noise = found.fit, np.zeros(signals[0].shape[1])
    inside = [own.reduced(each) for own, each in zip(fit.skeletons, signals, strict=True)]
    weights = cho_solve((found.lower, True), np.vstack(inside))
    by_antenna = np.split(weights, np.cumsum([len(each) for each in inside])[:-1])
    for k, (own, weight, variance) in enumerate(zip(fit.skeletons, by_antenna, found.variances, strict=True)):
        # What the skeleton leaves of a signal meets noise alone.
        noise += ((signals[k] - own.spread @ inside[k]) ** 2).sum(axis=0) / variance
        noise += variance * (weight * (own.noise @ weight)).sum(axis=0)
    variances = {"noise": noise} | source_variances(fit.linear, found.strengths, weights)
    total = np.sum(list(variances.values()), axis=0)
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
