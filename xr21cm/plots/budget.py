"""Figures of a fit under an error budget: the sky's errors, and the null worlds."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from xr21cm.core.errors import InputError
from xr21cm.forward.budget import PIVOT
from xr21cm.forward.response import sky_grid
from xr21cm.plots.inputs import draw_map
from xr21cm.plots.style import RED, Place, log_bayes_scale, one_model, panels, require, signed
from xr21cm.uncertainty.fields import CELL_NSIDE
from xr21cm.uncertainty.modes import parents


def plot_sky_error(posterior: xr.Dataset, *, ax: Place = None) -> Figure:
    """How far the fitted sky is from the stated one in brightness and index, below the truth if known."""
    require(posterior, ["sky_error", "sky_temperature"], "Fit an observation that has an error budget.")
    cells = parents(sky_grid(posterior), CELL_NSIDE)
    rows = {"fitted": posterior.sky_error.transpose("cell", ...).to_numpy()[cells]}
    if "true_sky_error" in posterior:
        rows = {"true": posterior.true_sky_error.transpose("pixel", ...).to_numpy(), **rows}
    figure, axes = panels(len(rows), 2, (3.9, 2.4), ax)
    # The spectrum is the stated one times exp(a_0 + a_1 ln(freq / PIVOT) + ...), and falls as freq^-index.
    errors = np.array([np.pad(each, ((0, 0), (0, 1)))[:, :2] * [1, -1] for each in rows.values()])
    labels = f"ln of brightness at {PIVOT:g} MHz", "spectral index"
    for column, maps, label in zip(axes.T, errors.transpose(2, 0, 1), labels, strict=True):
        limit = np.quantile(abs(maps), 0.995) or 1
        for panel, values, name in zip(column, maps, rows, strict=True):
            style = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
            image = draw_map(panel, posterior, values, f"{name} minus stated", **style)
        figure.colorbar(image, ax=column, location="bottom", shrink=0.8, label=label)
    return signed(figure, posterior)


def plot_false_alarms(result: xr.Dataset, *, ax: Place = None) -> Figure:
    """The share of the null data that reach each ln B, beside the ln B of the data themselves."""
    require(one_model(result), ["log_bayes_null_draws"], "Call .reach.validate() first.")
    nulls, found = result.log_bayes_null_draws.dropna("null_draw"), float(result.log_bayes_detection)
    if not nulls.size or np.isnan(found):
        raise InputError("This model has no Bayes factors, because a fit failed. See its reason.")
    figure, ((panel,),) = panels(1, 1, (5.4, 3.0), ax)
    panel.ecdf(nulls, complementary=True, color="0.3", label=f"{nulls.size} with no signal")
    panel.axvline(found, color=RED, label=f"the data, ln B = {found:.1f}")
    panel.set(xlabel="ln B for a signal", ylabel="share that reach it", yscale="log")
    panel.set_ylim(0.5 / nulls.size, 1.1)
    log_bayes_scale(panel, "x")
    panel.legend(frameon=False)
    return signed(figure, result)
