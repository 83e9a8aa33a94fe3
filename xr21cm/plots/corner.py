"""The corner plot."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import combinations, cycle
from typing import NamedTuple

import numpy as np
import xarray as xr
from anesthetic.plot import AxesDataFrame, kde_contour_plot_2d, kde_plot_1d, make_2d_axes
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import blended_transform_factory

from xr21cm.core.errors import InputError, unknown
from xr21cm.core.quantities import Floats
from xr21cm.plots.style import (
    COLOURS,
    OURS,
    TRUTH,
    Others,
    axis_label,
    given_axes,
    one_model,
    signed,
    vacated,
    with_others,
)
from xr21cm.study.estimates import on_own_scale

MAX_PANELS = 24
_KERNELS = 2048  # of each contour's density estimate, whose cost goes as their number
_LABEL_WIDTH = 14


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
    columns = {}
    for name in names:
        scaled, truth = on_own_scale(ds, name)
        draws = scaled.transpose(..., "draw").to_numpy()
        for position in np.ndindex(draws.shape[:-1]):
            if np.isfinite(draws[position]).all():
                entry = "".join(f"_{k}" for k in position)
                label = axis_label(scaled, f"{scaled.name}{entry}")
                label = label.replace(" [", "\n[") if len(label) > _LABEL_WIDTH else label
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


@contextmanager
def _own_random_numbers() -> Iterator[None]:
    """anesthetic draws from NumPy's global stream. The figure must repeat, and leave that as it was."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(0)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


def _draw(axes: AxesDataFrame, columns: dict[str, _Column], colour: str) -> None:
    draws = {key: columns[key].draws for key in axes.index if key in columns}
    # anesthetic's own compression can round a weight below zero, which SciPy refuses.
    for key, values in draws.items():
        kde_plot_1d(axes.loc[key, key].twin, values, color=colour, ncompress=False)
    for x, y in combinations(draws, 2):
        kept = slice(None, None, -(-draws[x].size // _KERNELS))
        style = {"color": colour, "alpha": 0.75, "ncompress": False}
        kde_contour_plot_2d(axes.loc[y, x], draws[x][kept], draws[y][kept], **style)


def _grid(labels: dict[str, str], ax: Axes | None) -> tuple[Figure, AxesDataFrame]:
    make = partial(make_2d_axes, list(labels), labels, upper=False, ticks="outer")
    if ax is not None:
        figure, (first, *rest) = given_axes(ax)
        if rest:
            raise InputError("A corner plot takes the place of one Axes. Give ax as one.")
        parent, place = vacated(first)
        return figure, make(fig=parent, subplot_spec=place)[1]
    side = max(1.1 + len(labels) * (1.5 if len(labels) < 7 else 1.0), 4)
    margins = {"left": 1 / side, "bottom": 1 / side, "right": 1 - 0.15 / side, "top": 1 - 0.35 / side}
    figure, axes = make(gridspec_kw=margins, figsize=(side, side))
    figure.set_gid(OURS)
    return figure, axes


def plot_corner(
    posterior: xr.Dataset,
    parameters: str | Sequence[str] | None = None,
    *,
    others: Others = None,
    label: str | None = None,
    ax: Axes | None = None,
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
    ax
        A subplot whose place the corner takes.
    """
    layers = with_others(posterior, others, label)
    columns = [_columns(one_model(ds)) for _, ds in layers]
    merged = {key: value for own in columns for key, value in own.items()}
    keys = _chosen(merged, parameters)
    truths = {
        k: each.truth for own in columns for k, each in own.items() if k in keys and each.truth is not None
    }
    figure, axes = _grid({key: merged[key].label for key in keys}, ax)
    with _own_random_numbers():
        for own, colour in zip(columns, cycle(COLOURS)):
            _draw(axes, own, colour)
    axes.axlines(truths, **TRUTH)
    entries = [(Line2D([], [], color=c), name) for (name, _), c in zip(layers, cycle(COLOURS)) if name]
    entries += [(Line2D([], [], **TRUTH), "truth")] if truths else []
    if entries:
        first, last = axes.iloc[0, 0], axes.iloc[-1, -1]
        corner = blended_transform_factory(last.transAxes, first.transAxes)
        place = {"loc": "upper right", "bbox_to_anchor": (1, 1), "bbox_transform": corner}
        first.figure.legend(*zip(*entries, strict=True), frameon=False, **place)
    return signed(figure, *(ds for _, ds in layers))
