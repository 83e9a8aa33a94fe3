"""Figures of an astrophysical posterior: its histories and luminosity functions, against their data."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xr21cm import astro
from xr21cm.astro import measurements
from xr21cm.core.errors import unknown
from xr21cm.plots.style import (
    BLUE,
    COLOURS,
    Others,
    Place,
    axis_label,
    draw_band,
    panels,
    require,
    with_others,
)
from xr21cm.study.prediction import parameter_draws, predict, quantiles

_LINEAR = ("signal_temperature", "filling_factor", "ionised_fraction", "neutral_fraction")


def _draw_points(ax: Axes, x: xr.DataArray, ds: xr.Dataset, name: str, arrow: float | None = None) -> None:
    """The data, with the errors that a fit gives them. Limits are arrows, `arrow` or half as long."""
    value, _, _, upper, lower, _ = map(np.ravel, measurements.published(ds, name)[0])  # type: ignore[arg-type]
    fitted = measurements.likelihood(ds, name)
    precisions = np.array([fitted.precision_below, fitted.precision_above])
    errors = np.where(upper | lower, arrow or abs(value) / 2, 1 / np.where(precisions, precisions, 1))
    ax.errorbar(x, value, errors, fmt="ko", ms=3, lw=0.8, uplims=upper, lolims=lower, label="data")


def plot_history(
    posterior: xr.Dataset,
    name: str = "signal_temperature",
    *,
    others: Others = None,
    label: str | None = None,
    ax: Place = None,
) -> Figure:
    """The predicted band of the signal, or of any variable of `astro.histories`, against redshift.

    Give an astrophysical posterior, or what `predict` made of one. `others` and `label` are as for
    `plot_corner`.
    """
    layers = [
        (own, ds if "level" in ds.dims and name in ds else predict(ds))
        for own, ds in with_others(posterior, others, label)
    ]
    histories = [str(each) for each, values in layers[0][1].items() if values.ndim == 2]
    if name not in histories:
        raise unknown("history", name, histories)
    figure, ((panel,),) = panels(1, 1, (6.0, 3.4), ax)
    for k, (own, bands) in enumerate(layers):
        draw_band(panel, bands[name], COLOURS[k % len(COLOURS)], own or "median, 68% and 95%", along="z")
    panel.set(
        xlabel="redshift", ylabel=axis_label(bands[name]), yscale="linear" if name in _LINEAR else "log"
    )
    if name == "neutral_fraction":
        panel.set(xlim=(5, 15), ylim=(-0.03, 1.03))
        if "neutral_z" in posterior.coords:
            _draw_points(panel, posterior.neutral_z, posterior, name, arrow=0.03)
    panel.legend(frameon=False)
    return figure


def plot_neutral_fraction(
    posterior: xr.Dataset, *, others: Others = None, label: str | None = None, ax: Place = None
) -> Figure:
    """The predicted neutral fraction against redshift, with any that were fitted. As for `plot_history`."""
    return plot_history(posterior, "neutral_fraction", others=others, label=label, ax=ax)


def plot_uvlf(posterior: xr.Dataset, *, ax: Place = None) -> Figure:
    """The fitted luminosity functions over their data, with a panel for each redshift.

    The error bars are those of the fit, with any floor. Data with no model are drawn alone.
    """
    name = "luminosity_function"
    require(posterior, [name, f"{name}_error", "magnitude"], "Fit a luminosity function.")
    z = posterior.galaxy_z if "galaxy_z" in posterior.coords else posterior.z
    redshifts = np.unique(z)
    columns = min(redshifts.size, 4)
    figure, axes = panels(-(-redshifts.size // columns), columns, (2.3, 2.0), ax, sharex=True, sharey=True)
    magnitudes = np.linspace(
        float(posterior.magnitude.min()) - 0.5, float(posterior.magnitude.max()) + 0.5, 32
    )
    if fitted := "draw" in posterior.dims:
        bands = quantiles(astro.uvlf(parameter_draws(posterior, 256), magnitudes, redshifts))
    data = posterior[
        [each for each in posterior if str(each).startswith(name) and posterior[each].dims == z.dims]
    ]
    seen = data[name].where(data[name] > 0)
    for panel, redshift in zip(axes.flat, redshifts, strict=False):
        if fitted:
            draw_band(panel, bands.sel(z=redshift), BLUE, "model", along="magnitude")
        own = data.isel(galaxy_bin=(z == redshift).values)
        _draw_points(panel, own.magnitude, own, name)
        panel.set(yscale="log", ylim=(float(seen.min()) / 5, float(seen.max()) * 5))
        panel.text(0.05, 0.88, f"z = {redshift:g}", transform=panel.transAxes)
    for panel in axes.flat[redshifts.size :]:
        panel.set_axis_off()
    for panel in axes.flat[max(redshifts.size - columns, 0) : redshifts.size]:
        panel.set_xlabel("UV magnitude")
        panel.tick_params(labelbottom=True)
    for panel in axes[:, 0]:
        panel.set_ylabel(axis_label(data[name], "phi"))
    return figure
