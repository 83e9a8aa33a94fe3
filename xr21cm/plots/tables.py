"""Figures of a sweep. A table that was joined over windows gets panels for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.colors import LinearSegmentedColormap, Normalize, TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from xr21cm.core.errors import InputError
from xr21cm.plots.style import COLOURS, Place, panels, plain, require, shared_legend, signed
from xr21cm.study.mixture import MODEL_DIMS, one_window

_MARKS = {"flagged": "x", "undecided": "$?$", "failed": "$!$"}
# Darker is stronger. No value is white, which is left for a failed fit.
_SHADES = LinearSegmentedColormap.from_list("detection", ["0.85", "0.1"])


def _windows(table: xr.Dataset) -> list[tuple[str, xr.Dataset]]:
    require(table, ["status"], "Call .reach.sweep() first.")
    extra = [dim for dim in table.status.dims if dim not in MODEL_DIMS]
    if not extra:
        return [("", table)]
    dim = extra[0]
    return [(plain(name), table.isel({dim: k})) for k, name in enumerate(table[dim].to_numpy())]


def plot_evidence(table: xr.Dataset, depth: float = 40, *, ax: Place = None) -> Figure:
    """ln Z and the highest ln L against the number of regions, down to `depth` below every scheme's best."""
    windows = [(name, one_window(ds).sortby("n")) for name, ds in _windows(table)]
    figure, axes = panels(2, len(windows), (5.6 if len(windows) == 1 else 3.8, 2.8), ax, sharex=True)
    rows = {"log_evidence": "ln Z", "max_log_likelihood": "highest ln L"}
    for column, (title, ds) in zip(axes.T, windows, strict=True):
        for panel, (name, text) in zip(column, rows.items(), strict=True):
            values = ds[name].transpose(*MODEL_DIMS)
            for k, line in enumerate(values):
                scheme = str(line.scheme.item())
                dashes = "--" if scheme.endswith("hierarchical") else "-"
                panel.plot(ds.n, line, dashes, marker="o", ms=3, color=COLOURS[k % 8], label=plain(scheme))
            peaks = values.max("n")
            if (floor := float(peaks.min()) - depth) > float(values.min()):
                panel.set_ylim(floor, float(peaks.max()) + 0.05 * (float(peaks.max()) - floor))
            panel.set_ylabel(text)
        column[0].set_title(title, fontsize=10)
        column[1].set_xlabel("number of regions")
        column[1].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    columns = 3 if len(windows) == 1 else 4
    shared_legend(figure, axes[-1, 0], list(axes[0, 0].lines), columns)
    return signed(figure, table)


def plot_indices(
    result: xr.Dataset, n: int | None = None, scheme: str | Sequence[str] | None = None, *, ax: Place = None
) -> Figure:
    """Each region's fitted index, from all four fits, over the range of the sky map's indices there.

    Give the result of `validate`, or a sweep with the `n` and the schemes to show. The defaults are the
    middle `n`, and "linear" and "beam-recursive" if the sweep has them.
    """
    require(result, ["beta_mean", "region_bounds"], "Validate or sweep an observation that has regions.")
    rows: list[xr.Dataset] = [result]
    try:
        if "n" in result.dims:
            rows = [result.isel(n=result.sizes["n"] // 2) if n is None else result.sel(n=n)]
        if "scheme" in result.dims:
            present = result.scheme.to_numpy().tolist()
            usual = [name for name in ("linear", "beam-recursive") if name in present] or present[:2]
            rows = [rows[0].sel(scheme=name) for name in np.atleast_1d(usual if scheme is None else scheme)]
    except KeyError as error:
        raise InputError(f"The sweep has no model with n={n} and scheme={scheme}.") from error
    columns = len(_windows(rows[0]))
    figure, axes = panels(len(rows), columns, (5.8 if columns == 1 else 4.0, 2.8), ax)
    for line, row in zip(axes, rows, strict=True):
        for panel, (window, ds) in zip(line, _windows(row), strict=True):
            ds = ds.isel(region=ds.region_bounds.notnull().all("bound").to_numpy())
            low, high = ds.region_bounds.transpose("bound", "region").to_numpy()
            entries = [panel.bar(ds.region, high - low, 0.9, low, color="0.85", label="range in the sky map")]
            for k, name in enumerate(ds.fit.to_numpy()):
                fit, places = ds.isel(fit=k), ds.region + (k - 1.5) * 0.18
                style = {"fmt": "o", "ms": 2.5, "lw": 1, "color": COLOURS[k], "label": name}
                entries.append(panel.errorbar(places, fit.beta_mean, fit.beta_sd, **style))
            model = plain(ds.scheme.item()) if "scheme" in ds.coords else ""
            panel.set_title(", ".join(filter(None, [window, model])), fontsize=10)
            panel.set(xlabel="region", ylabel="spectral index")
            panel.use_sticky_edges = False
            panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    shared_legend(figure, axes[-1, 0], entries, 3 if columns == 1 else 5)
    return signed(figure, result)


def plot_summary(table: xr.Dataset, *, ax: Place = None) -> Figure:
    """Every model's detection Bayes factor, with its Z-score inside and a mark unless it passed."""
    windows = [(name, one_window(ds).transpose(*MODEL_DIMS, ...)) for name, ds in _windows(table)]
    schemes, counts = windows[0][1].scheme.to_numpy(), windows[0][1].n.to_numpy()
    size = max(0.42 * counts.size, 2.0) + 3.6, max(0.36 * schemes.size + 0.6, 2.6 / len(windows))
    figure, axes = panels(len(windows), 1, size, ax, sharex=True)
    factors = table.log_bayes_detection.fillna(0).to_numpy()
    shades = Normalize(min(factors.min(), 0), max(np.quantile(factors, 0.9), 5))
    y, x = np.indices((schemes.size, counts.size))
    for (panel,), (name, ds) in zip(axes, windows, strict=True):
        outer = panel.pcolormesh(
            np.arange(counts.size + 1) - 0.5,
            np.arange(schemes.size + 1) - 0.5,
            ds.log_bayes_detection,
            norm=shades,
            cmap=_SHADES,
            edgecolors="0.6",
            lw=0.4,
        )
        colours: dict[str, Any] = {"color": "w"}
        if "z_score" in ds:
            colours = {"c": np.ravel(ds.z_score), "cmap": "coolwarm", "norm": TwoSlopeNorm(1, 0, 3)}
        inner = panel.scatter(x, y, 190, marker="s", lw=0.4, edgecolors="w", **colours)
        for status, marker in _MARKS.items():
            marked = (ds.status == status).to_numpy()
            panel.scatter(x[marked], y[marked], 70, "k", marker=marker, lw=1.2 if marker == "x" else 0.3)
        panel.set_yticks(np.arange(schemes.size), map(plain, schemes))
        panel.set_xticks(np.arange(counts.size), counts)
        panel.set_ylim(schemes.size - 0.5, -0.5)
        panel.set_title(name, fontsize=10)
    axes[-1, 0].set_xlabel("number of regions")
    bar: dict[str, Any] = {"ax": axes, "extend": "max", "aspect": 15 * len(windows), "pad": 0.02}
    if "z_score" in table:
        figure.colorbar(inner, label="Z-score (inner square)", ticks=[0, 0.5, 1, 2, 3], **bar)
    figure.colorbar(outer, label="detection ln B (outer square)", **bar)
    marks = [Line2D([], [], ls="", color="k", marker=mark, label=status) for status, mark in _MARKS.items()]
    marks.append(Line2D([], [], ls="", label="no mark: passed"))
    shared_legend(figure, axes[-1, 0], marks, 4)
    return signed(figure, table)
