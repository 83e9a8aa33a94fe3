"""Figures of a forecast, and of what limits it."""

from itertools import cycle

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from xr21cm.core.errors import choose
from xr21cm.planning.forecast import DECISIVE
from xr21cm.plots.style import (
    BLUE,
    COLOURS,
    TRUTH,
    Place,
    axis_label,
    log_bayes_scale,
    panels,
    plain,
    require,
    shared_legend,
)

_EXPOSURES = ("noise", "hours")
_MOST_LABELS = 24


def case_name(cell: xr.Dataset, dims: list[str]) -> str:
    """Where `cell` lies along those of a forecast's dimensions, in words."""
    forms = {
        "noise": "{:g} K of noise",
        "hours": "{:g} h on the sky",
        "signal": "signal {}",
        "window": "LST {}",
    }
    return ", ".join(forms.get(dim, "{}").format(cell[dim].item()) for dim in dims)


def _one_parameter(ds: xr.Dataset, parameter: str | None) -> xr.Dataset:
    names = ds.parameter.to_numpy().tolist()
    return ds.sel(
        parameter=choose("parameter", parameter or names[0], {each.lower(): each for each in names})
    )


def plot_forecast(table: xr.Dataset, parameter: str | None = None, *, ax: Place = None) -> Figure:
    """The expected ln B with its scatter, and the deviation of `parameter`: by default the first.

    The table's longest dimension runs along the axis, and the others give a line each.
    """
    require(table, ["log_bayes_scatter", "deviation"], "Call .reach.forecast() first.")
    table = _one_parameter(table, parameter)
    if not table.log_bayes_detection.dims:
        table = table.expand_dims(next(name for name in _EXPOSURES if name in table.coords))
    dims = list(map(str, table.log_bayes_detection.dims))
    along = max(dims, key=lambda dim: (table.sizes[dim], dim in _EXPOSURES))
    others, numeric = [dim for dim in dims if dim != along], along in _EXPOSURES
    table = table.sortby(along) if numeric else table
    x = table[along].to_numpy() if numeric else np.arange(table.sizes[along])
    figure, ((top,), (bottom,)) = panels(2, 1, (6.0, 2.6), ax, sharex=True)
    lines = []
    for place, colour in zip(np.ndindex(*(table.sizes[dim] for dim in others)), cycle(COLOURS)):
        own, style = table.isel(dict(zip(others, place, strict=True))), {"color": colour, "ms": 4, "lw": 1}
        label = plain(case_name(own, others) or "median and scatter")
        lines.append(
            top.errorbar(x, own.log_bayes_detection, own.log_bayes_scatter, fmt="o-", label=label, **style)
        )
        bottom.plot(x, own.deviation, "o-", **style)
    lines.append(top.axhline(DECISIVE, **TRUTH, label="decisive"))
    top.set_ylabel("ln B for a signal")
    log_bayes_scale(top, "y")
    bottom.set(ylabel=plain(f"deviation of {table.parameter.item()}"), yscale="log")
    bottom.set_xlabel(axis_label(table[along], along))
    for panel in (top, bottom) if numeric else ():
        panel.set_xscale("log")
    if not numeric:
        shown = slice(None, None, -(-x.size // _MOST_LABELS))
        bottom.set_xticks(x[shown], map(plain, table[along].to_numpy()[shown]), rotation=45, ha="right")
    shared_legend(figure, bottom, lines, 3)
    return figure


def plot_limits(limits: xr.Dataset, parameter: str | None = None, *, ax: Place = None) -> Figure:
    """Each source's share of the variance of `parameter`, and the ln B if that source alone were exact."""
    require(limits, ["error_share", "log_bayes_if_exact"], "Call .reach.limits() first.")
    limits = _one_parameter(limits, parameter).drop_sel(source="all").sortby("error_share")
    figure, ((left, right),) = panels(1, 2, (3.3, 0.3 * limits.sizes["source"] + 0.4), ax, sharey=True)
    names = list(map(plain, limits.source.to_numpy()))
    left.barh(names, 100 * limits.error_share, color=BLUE)
    left.set(xlabel=plain(f"share of the variance of {limits.parameter.item()} [%]"), xlim=(0, 100))
    right.plot(limits.log_bayes_if_exact, names, "o", color=BLUE)
    right.axvline(float(limits.log_bayes_detection), **TRUTH, label="as it is")
    right.set_xlabel("ln B without that error")
    log_bayes_scale(right, "x")
    right.legend(frameon=False)
    return figure
