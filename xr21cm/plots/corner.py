"""The corner plot."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter

from xr21cm.core.errors import InputError, unknown
from xr21cm.core.quantities import Floats
from xr21cm.plots.style import COLOURS, axis_label, signed, with_others
from xr21cm.study.estimates import on_own_scale

MAX_PANELS = 24
_BINS = 40
_LABEL_WIDTH = 14
_MASSES = (0.95, 0.68)


class _Column(NamedTuple):
    variable: str
    draws: Floats
    truth: float | None
    label: str


def _columns(ds: xr.Dataset) -> dict[str, _Column]:
    """Every free number, by a name such as "centre" or "beta_3"."""
    names = [name for name in ds.attrs.get("parameters", "").split() if name in ds]
    if not names or "draw" not in ds.dims:
        raise InputError("This plot needs a posterior, with its attributes. Call .reach.fit() first.")
    if "status" in ds and ds.status.ndim:
        raise InputError("This is a table of models. Select one, or call .reach.average_models().")
    columns = {}
    for name in names:
        scaled, truth = on_own_scale(ds, name)
        draws = scaled.transpose(..., "draw").to_numpy()
        for position in np.ndindex(draws.shape[:-1]):
            if np.isfinite(draws[position]).all():
                entry = "".join(f"_{k}" for k in position)
                label = axis_label(scaled, f"{scaled.name}{entry}")
                columns[name + entry] = _Column(name, draws[position], None if entry else truth, label)
    if not columns:
        raise InputError("This model has no draws, because its fit failed. See its reason.")
    return columns


def _chosen(columns: dict[str, _Column], parameters: str | Sequence[str] | None) -> list[str]:
    if parameters is None:
        scalars = [key for key, each in columns.items() if key == each.variable]
        return scalars if len(scalars) > 1 else list(columns)[:MAX_PANELS]
    chosen = []
    for wanted in [parameters] if isinstance(parameters, str) else parameters:
        matches = [key for key, each in columns.items() if wanted in (key, each.variable, "all")]
        if not matches:
            raise unknown("parameter", wanted, columns)
        chosen += matches
    if not 0 < len(chosen) <= MAX_PANELS:
        raise InputError(f"A corner plot shows 1 to {MAX_PANELS} parameters, not {len(chosen)}. Name fewer.")
    return list(dict.fromkeys(chosen))


def _density(*draws: Floats) -> tuple[Floats, list[Floats]]:
    """A smoothed histogram and its grid. Mirroring at the ends keeps a prior's edge sharp."""
    counts, edges = np.histogramdd(np.column_stack(draws), _BINS)
    density = np.pad(gaussian_filter(counts, 1.5 + 0.3 * len(draws), mode="reflect"), 1, mode="edge")
    return density, [np.r_[each[0], (each[:-1] + each[1:]) / 2, each[-1]] for each in edges]


def _draw(ax: Any, x: Floats, y: Floats | None, colour: str) -> None:
    if y is None:
        density, (grid,) = _density(x)
        ax.plot(grid, density / density.max(), color=colour)
        return
    density, grids = _density(x, y)
    inner = density[1:-1, 1:-1].ravel()
    levels = np.quantile(inner, 1 - np.array(_MASSES), weights=inner, method="inverted_cdf")
    levels = levels * [1 - 1e-9, 1]
    shades = [to_rgba(colour, 0.3), to_rgba(colour, 0.7)]
    ax.contourf(*grids, density.T, [*levels, 2 * density.max()], colors=shades)


def plot_corner(
    posterior: xr.Dataset,
    parameters: str | Sequence[str] | None = None,
    *,
    others: Any = None,
    label: str | None = None,
) -> Figure:
    """The marginal posteriors, with 68% and 95% contours, and the truth where it is known.

    Parameters
    ----------
    parameters
        Names such as "centre", "beta" or "beta_3", or "all". The default leaves out those with an entry
        for each region.
    others
        Posteriors to overlay: a list, or a mapping from their labels.
    label
        This posterior's entry in the legend.
    """
    layers = with_others(posterior, others, label)
    columns = [_columns(ds) for _, ds in layers]
    merged = {key: value for own in columns for key, value in own.items()}
    keys = _chosen(merged, parameters)
    truths = {
        k: each.truth for own in columns for k, each in own.items() if k in keys and each.truth is not None
    }
    side = max(1.1 + len(keys) * (1.5 if len(keys) < 7 else 1.0), 4)
    figure = plt.figure(figsize=(side, side))
    margins = {"left": 1 / side, "bottom": 1 / side, "right": 1 - 0.15 / side, "top": 1 - 0.35 / side}
    grid = figure.add_gridspec(len(keys), len(keys), wspace=0.06, hspace=0.06, **margins)
    limits = {}
    for key in keys:
        values = np.concatenate([own[key].draws for own in columns if key in own])
        values = np.append(values, truths.get(key, values[0]))
        limits[key] = np.array([values.min(), values.max()]) + np.array([-0.03, 0.03]) * (np.ptp(values) or 1)
    for row, column in zip(*np.tril_indices(len(keys)), strict=True):
        ax, x, y = figure.add_subplot(grid[int(row), int(column)]), keys[column], keys[row]
        for k, own in enumerate(columns):
            if x in own and y in own:
                _draw(ax, own[x].draws, None if x == y else own[y].draws, COLOURS[k % len(COLOURS)])
        if x in truths:
            ax.axvline(truths[x], color="k", ls="--", lw=0.9)
        if y in truths and x != y:
            ax.axhline(truths[y], color="k", ls="--", lw=0.9)
        ax.set(xlim=limits[x], ylim=(0, 1.08) if x == y else limits[y])
        _label_axis(ax.xaxis, merged[x].label if row == len(keys) - 1 else None)
        _label_axis(ax.yaxis, merged[y].label if column == 0 and row else None)
    figure.align_labels()
    entries = [
        (Line2D([], [], color=COLOURS[k % len(COLOURS)]), name) for k, (name, _) in enumerate(layers) if name
    ]
    entries += [(Line2D([], [], color="k", ls="--", lw=0.9), "truth")] if truths else []
    if entries:
        corner = margins["right"], margins["top"]
        figure.legend(*zip(*entries, strict=True), loc="upper right", bbox_to_anchor=corner, frameon=False)
    return signed(figure, *(ds for _, ds in layers))


def _label_axis(axis: Any, name: str | None) -> None:
    if name is None:
        # Ticks are most of the cost of drawing a panel.
        axis.set_ticks([])
        return
    axis.set_major_locator(MaxNLocator(4, prune="upper"))
    axis.get_major_formatter().set_useOffset(False)
    axis.set_tick_params(labelsize=8, labelrotation=45)
    axis.set_label_text(name.replace(" [", "\n[") if len(name) > _LABEL_WIDTH else name, fontsize=9)
