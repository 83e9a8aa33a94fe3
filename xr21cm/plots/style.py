"""What every figure shares: labels from the data, and text that stays text."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from xr21cm.core.errors import InputError

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F3C8D", "#555555")
BLUE, RED = COLOURS[:2]
TRUTH: Mapping[str, Any] = {"color": "k", "ls": "--", "lw": 0.9}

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


def sky_source(ds: xr.Dataset) -> str:
    source = ds.sky_temperature.attrs.get("source") if "sky_temperature" in ds else None
    return str(source or ds.attrs.get("sky_source", ""))


def panels(rows: int, columns: int, size: tuple[float, float], **options: Any) -> tuple[Figure, np.ndarray]:
    """A figure with a two-dimensional array of panels, each of `size` inches."""
    inches = size[0] * columns + 0.6, size[1] * rows + 0.6
    return plt.subplots(rows, columns, figsize=inches, squeeze=False, layout="constrained", **options)


def signed(figure: Figure, *datasets: xr.Dataset) -> Figure:
    """The figure with the origin of its sky, so that a synthetic one is never taken for real."""
    if sources := list(dict.fromkeys(filter(None, map(sky_source, datasets)))):
        figure.suptitle(plain(f"Sky: {'; '.join(sources)}"), x=0.99, ha="right", fontsize=8, color="0.35")
    return figure


def with_others(ds: xr.Dataset, others: Others, label: str | None) -> list[tuple[str, xr.Dataset]]:
    """`ds` and the Datasets to draw with it, each with its label."""
    if isinstance(others, xr.Dataset):
        others = [others]
    named = others.items() if isinstance(others, Mapping) else enumerate(others or [], start=2)
    rest = [(plain(name), each) for name, each in named]
    return [(plain(label or ("1" if rest else "")), ds), *rest]
