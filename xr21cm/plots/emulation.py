"""The figures of an emulator's validation (Dorigo Jones et al. 2023, Figs. 2, 4 and 5)."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from xr21cm.core.errors import InputError, choose
from xr21cm.plots.style import (
    BLUE,
    COLOURS,
    RED,
    TRUTH,
    Place,
    axis_label,
    panels,
    plain,
    require,
    shared_legend,
)
from xr21cm.study.estimates import on_own_scale

_REMEDY = "Call xr21cm.validate_emulator first."
_BIASES = ("emulation_bias", "corrected_bias", "true_bias")


def _levels(table: xr.Dataset) -> list[tuple[str, xr.Dataset]]:
    if "noise_level" not in table.dims:
        return [("", table)]
    return [(f"{1e3 * level:g} mK", table.sel(noise_level=level)) for level in table.noise_level.to_numpy()]


def plot_bias(table: xr.Dataset, *, ax: Place = None) -> Figure:
    """Each parameter's emulation bias, before and after correction, and its true bias, by noise level."""
    require(table, ["emulation_bias"], _REMEDY)
    names = [name for name in _BIASES if name in table and table[name].notnull().any()]
    levels, places = _levels(table), np.arange(table.sizes["parameter"])
    figure, axes = panels(len(names), 1, (max(6.4, 0.95 * places.size), 2.1), ax, sharex=True)
    for panel, name in zip(axes[:, 0], names, strict=True):
        for k, (level, own) in enumerate(levels):
            shifted = places + 0.7 * ((k + 0.5) / len(levels) - 0.5)
            style = {"fmt": "o", "ms": 4, "color": COLOURS[k % len(COLOURS)], "label": level}
            panel.errorbar(shifted, own[name], own[f"{name}_error"], **style)
        panel.axhline(1, **TRUTH)
        panel.set(ylabel=name.replace("_", " "), ylim=(0, None))
    axes[-1, 0].set_xticks(places, [plain(name) for name in table.parameter.to_numpy()])
    if len(levels) > 1:
        shared_legend(figure, axes[-1, 0], axes[0, 0].get_legend_handles_labels()[0], len(levels))
    return figure


def plot_consistency(table: xr.Dataset, fit: str = "full", *, ax: Place = None) -> Figure:
    """The marginal posteriors of one `fit` at each noise level. They should close in on the truth."""
    require(table, ["emulation_bias", "fit"], _REMEDY)
    chosen = table.sel(fit=choose("fit", fit, {name: name for name in table.fit.to_numpy().tolist()}))
    levels = _levels(chosen)
    names = [name for name in table.attrs["parameters"].split() if levels[0][1][name].ndim == 1]
    columns = min(len(names), 4)
    figure, axes = panels(-(-len(names) // columns), columns, (2.4, 2.1), ax)
    for panel, name in zip(axes.flat, names, strict=False):
        draws, truth = on_own_scale(chosen, name)
        edges = np.histogram_bin_edges(np.quantile(draws, [0.002, 0.998]), 30)
        for k, (level, own) in enumerate(levels):
            counts = np.histogram(on_own_scale(own, name)[0], edges)[0]
            panel.stairs(
                counts / max(counts.max(), 1), edges, color=COLOURS[k % len(COLOURS)], label=level, lw=1.2
            )
        if truth is not None:
            panel.axvline(truth, **TRUTH, label="truth")
        panel.set(xlabel=axis_label(draws, str(draws.name)), yticks=[])
    for panel in axes.flat[len(names) :]:
        panel.set_visible(False)
    shared_legend(figure, axes[-1, 0], axes[0, 0].get_legend_handles_labels()[0], 6)
    return figure


def plot_emulator(
    signals: xr.Dataset, emulator: Callable[..., xr.DataArray], count: int = 200, *, ax: Place = None
) -> Figure:
    """The first `count` signals of a training set, their emulations, and the differences."""
    require(signals, ["signal_temperature", "z"], "Make signals with emulator.training_set or read_set.")
    if not callable(emulator):
        raise InputError("Give the emulator itself, as from emulator.load().")
    few = signals.isel(model=slice(count)).compute()
    truth = 1e3 * few.signal_temperature.transpose("z", "model").to_numpy()
    emulated = 1e3 * emulator(few, z=few.z.to_numpy()).transpose("z", "model").to_numpy()
    figure, ((top,), (bottom,)) = panels(2, 1, (6.0, 2.6), ax, sharex=True)
    lines = [top.plot(few.z, truth, "k", lw=0.6)[0], top.plot(few.z, emulated, "--", color=RED, lw=0.6)[0]]
    top.legend(lines, ["model", "emulator"], frameon=False)
    bottom.plot(few.z, emulated - truth, color=BLUE, lw=0.5, alpha=0.5)
    mean = np.sqrt(((emulated - truth) ** 2).mean(axis=0)).mean()
    bottom.legend(
        [bottom.axhline(mean, color=RED, ls=":")], [f"mean rms error, {mean:.2g} mK"], frameon=False
    )
    top.set(ylabel="signal [mK]", xmargin=0)
    bottom.set(xlabel="redshift", ylabel="emulator minus model [mK]", xmargin=0)
    return figure
