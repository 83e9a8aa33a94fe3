"""What every figure shares: labels from the data, and text that stays text."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.gridspec import SubplotSpec
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator
from numpy.typing import ArrayLike

from xr21cm.astro.cosmology import LINE_FREQ
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F3C8D", "#555555")
BLUE, RED = COLOURS[:2]
TRUTH: Mapping[str, Any] = {"color": "k", "ls": "--", "lw": 0.9}
OURS = "xr21cm"  # the id of a figure that we made, and so may title and lay out

Place = Axes | Sequence[Axes] | np.ndarray | None
Others = xr.Dataset | Sequence[xr.Dataset] | Mapping[str, xr.Dataset] | None


def plain(text: object) -> str:
    """`text` as matplotlib must be given it so as not to read it as mathematics."""
    return str(text).replace("$", r"\$")


def axis_label(values: xr.DataArray, name: str | None = None) -> str:
    """The variable's name, or `name`, with the variable's unit."""
    text, unit = name or values.attrs.get("long_name", values.name), values.attrs.get("units", "1")
    return plain(text if unit == "1" else f"{text} [{unit}]")


def require(ds: xr.Dataset, names: Sequence[str], remedy: str) -> None:
    if missing := [name for name in names if name not in ds.variables]:
        raise InputError(f"This plot needs {', '.join(missing)}. {remedy}")


def one_model(ds: xr.Dataset) -> xr.Dataset:
    if "status" in ds and ds.status.ndim:
        raise InputError("This is a table of models. Select one with sel, or call .reach.average_models().")
    return ds


def sky_source(ds: xr.Dataset) -> str:
    source = ds.sky_temperature.attrs.get("source") if "sky_temperature" in ds else None
    return str(source or ds.attrs.get("sky_source", ""))


def given_axes(ax: Place) -> tuple[Figure, list[Axes]]:
    """The user's axes, and the figure that holds them."""
    given = list(np.ravel(np.array(ax, dtype=object)))
    if not (given and all(isinstance(each, Axes) for each in given)):
        raise InputError(f"ax must be a matplotlib Axes, or one for each panel; got {ax!r}.")
    return given[0].get_figure(root=True), given


def vacated(ax: Axes) -> tuple[Figure | SubFigure, SubplotSpec]:
    """Remove `ax`, and return its figure and its place in the grid."""
    figure, place = ax.figure, ax.get_subplotspec()
    if place is None:
        raise InputError("This plot fills the place of ax in its grid, so make ax with plt.subplots.")
    ax.remove()
    return figure, place


def panels(
    rows: int, columns: int, size: tuple[float, float], ax: Place = None, **options: Any
) -> tuple[Figure, np.ndarray]:
    """A figure and its two-dimensional array of panels: new ones of `size` inches, or else those of `ax`.

    One Axes is divided if there are more panels.
    """
    if ax is None:
        inches = size[0] * columns + 0.6, size[1] * rows + 0.6
        figure = plt.figure(figsize=inches, layout="constrained")
        figure.set_gid(OURS)
        return figure, figure.subplots(rows, columns, squeeze=False, **options)
    figure, given = given_axes(ax)
    if len(given) == rows * columns:
        return figure, np.reshape(np.array(given, dtype=object), (rows, columns))
    if len(given) > 1:
        raise InputError(
            f"This plot has {rows} x {columns} panels, and ax has {len(given)}. Give one, or all."
        )
    return figure, vacated(given[0])[1].subgridspec(rows, columns).subplots(squeeze=False, **options)


def draw_band(ax: Axes, quantiles: xr.DataArray, colour: str, label: str, along: str = "freq") -> Line2D:
    """The median, which is returned, and the 68% and 95% intervals of five `quantiles` along `level`."""
    lowest, low, median, high, highest = quantiles.transpose("level", ...).to_numpy()
    ax.fill_between(quantiles[along], lowest, highest, color=colour, alpha=0.18, lw=0)
    ax.fill_between(quantiles[along], low, high, color=colour, alpha=0.35, lw=0)
    ax.set_xmargin(0)
    return ax.plot(quantiles[along], median, color=colour, label=label)[0]


def shared_legend(figure: Figure, ax: Axes, handles: Sequence[Artist], columns: int) -> None:
    """A legend for all the panels: below them, or below `ax` where the figure is the user's."""
    if figure.get_gid() == OURS:
        figure.legend(handles=handles, loc="outside lower center", ncols=columns, frameon=False)
    else:
        below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 5}
        ax.legend(handles=handles, ncols=columns, frameon=False, fontsize="x-small", **below)


def redshift_axis(ax: Axes) -> None:
    """Label the top of an axis of frequency in MHz with the line's redshift, z = 1420.4 MHz / freq - 1."""

    def redshift(freq: ArrayLike) -> Floats:
        return LINE_FREQ / np.maximum(freq, 1e-3) - 1

    top = ax.secondary_xaxis(
        "top", functions=(redshift, lambda z: LINE_FREQ / np.maximum(np.add(z, 1), 1e-3))
    )
    low, high = sorted(ax.get_xlim())
    # Round redshifts nearest to even steps in frequency, so that their labels never crowd.
    wanted = redshift(np.linspace(max(low, high / 100), high, 13)[1::2])
    digits = np.ceil(-np.log10(np.gradient(-wanted))).astype(int).tolist()
    ticks = np.unique(list(map(round, wanted.tolist(), digits)))
    top.set_xticks(ticks, [f"{z:g}" for z in ticks])
    top.set_xlabel("redshift")


def log_bayes_scale(ax: Axes, which: Literal["x", "y"]) -> None:
    """Make an axis of ln B linear near zero and logarithmic beyond, with plain numbers."""
    axis, set_scale = (ax.xaxis, ax.set_xscale) if which == "x" else (ax.yaxis, ax.set_yscale)
    set_scale("symlog", linthresh=3, linscale=1)
    steps = np.array([1, 3, *10 ** np.arange(1, 10)])
    axis.set_major_locator(FixedLocator([*-steps[::-1], 0, *steps]))
    axis.set_major_formatter("{x:.4g}")
    ax.update_datalim([(-1, -1), (3, 3)], updatex=which == "x", updatey=which == "y")
    ax.autoscale(axis=which)


def signed(figure: Figure, *datasets: xr.Dataset) -> Figure:
    """The figure. If it is ours and its sky is synthetic it says so, lest that be taken for real."""
    if figure.get_gid() == OURS and any(sky_source(ds).startswith("synthetic sky") for ds in datasets):
        figure.suptitle("synthetic sky", x=0.99, ha="right", fontsize=8, color="0.35")
    return figure


def with_others(ds: xr.Dataset, others: Others, label: str | None) -> list[tuple[str, xr.Dataset]]:
    """`ds` and the Datasets to draw with it, each with its label."""
    several = [others] if isinstance(others, xr.Dataset) else others or []
    named = several.items() if isinstance(several, Mapping) else enumerate(several, start=2)
    rest = [(plain(name), each) for name, each in named]
    return [(plain(label or ("1" if rest else "")), ds), *rest]
