"""Figures against frequency: the signal, the residuals and the validation panels."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from xr21cm.core.antennas import each_antenna
from xr21cm.core.errors import InputError
from xr21cm.fitting.goodness import kept_weights
from xr21cm.plots.style import (
    BLUE,
    COLOURS,
    RED,
    Others,
    Place,
    axis_label,
    draw_band,
    one_model,
    panels,
    plain,
    redshift_axis,
    require,
    signed,
    with_others,
)
from xr21cm.study.jobs import band, mean_residual
from xr21cm.study.residuals import THRESHOLD


def _one_spectrum(ds: xr.Dataset, antenna: int = 0) -> xr.Dataset:
    antennas = each_antenna(one_model(ds))
    if antenna not in range(len(antennas)):
        raise InputError(f"This fit has no antenna {antenna}. They count from 0.")
    return antennas[antenna]


def _with_signal(ds: xr.Dataset, antenna: int = 0) -> xr.Dataset:
    """One antenna's share of a posterior, or the band that one with no spectrum predicts."""
    if "f_star0" not in ds or any(str(name).startswith("signal_temperature") for name in ds):
        return _one_spectrum(ds, antenna)
    from xr21cm.study.prediction import predict

    predicted = predict(ds, freq=np.arange(40.0, 231)).signal_temperature
    return xr.Dataset({"signal_temperature": predicted, "signal_band": predicted})


def _draw_signals(
    ax: Axes, layers: list[tuple[str, xr.Dataset]], colours: Sequence[str] = COLOURS
) -> list[Line2D]:
    lines = []
    for k, (name, ds) in enumerate(layers):
        require(ds, ["signal_temperature"], "Fit with a signal.")
        quantiles = ds.signal_band if "signal_band" in ds else band(ds.signal_temperature)
        lines.append(draw_band(ax, quantiles, colours[k % len(colours)], name or "median, 68% and 95%"))
    ds = layers[0][1]
    if "true_signal_temperature" in ds:
        lines += ax.plot(ds.freq, ds.true_signal_temperature, "k--", lw=1, label="injected")
    ax.set_ylabel(axis_label(ds.signal_temperature, "signal"))
    return lines


def plot_signal(
    posterior: xr.Dataset,
    *,
    others: Others = None,
    label: str | None = None,
    antenna: int = 0,
    ax: Place = None,
) -> Figure:
    """The signal's median and its 68% and 95% intervals, with the injected one where it is known.

    `others` and `label` are as for `plot_corner`. `antenna` chooses whose channels to use in a joint fit.
    An astrophysical fit with no spectrum shows the signal that it predicts.
    """
    (own, _), *rest = with_others(posterior, others, label)
    layers = [(own, _with_signal(posterior, antenna)), *((name, _with_signal(ds)) for name, ds in rest)]
    figure, ((panel,),) = panels(1, 1, (6.0, 3.4), ax)
    panel.legend(handles=_draw_signals(panel, layers), frameon=False)
    panel.set_xlabel(axis_label(layers[0][1].freq))
    redshift_axis(panel)
    return signed(figure, *(ds for _, ds in layers))


def _draw_residuals(ax: Axes, ds: xr.Dataset, colour: str) -> str:
    """Draw them over the known noise, and return their weighted RMS as text."""
    if "residual" not in ds:
        require(ds, ["antenna_temperature", "model_temperature"], "Call .reach.fit() first.")
        ds = ds.assign(mean_residual(ds).variables)
    weight = ds.residual_weight.where(ds.residual_weight > 0)
    if level := float(ds.get("noise_level", 0)):
        noise = level / np.sqrt(weight)
        ax.fill_between(ds.freq, -noise, noise, color="0.87", lw=0, label="known noise")
    ax.axhline(0, color="0.5", lw=0.6)
    ax.plot(ds.freq, ds.residual, color=colour, lw=1, marker=".", ms=2, label="data minus best fit")
    ax.set(xlabel=axis_label(ds.freq), ylabel=axis_label(ds.residual), xmargin=0, ymargin=0.15)
    rms = float(np.sqrt((weight * ds.residual**2).sum() / weight.sum()))
    return plain(f"RMS {rms:.3g} {ds.residual.attrs.get('units', '')}")


def plot_residuals(posterior: xr.Dataset, antenna: int = 0, *, ax: Place = None) -> Figure:
    """The data minus the best fit, averaged over time. Resolved data also get an image of every spectrum."""
    ds = _one_spectrum(posterior, antenna)
    resolved = "model_temperature" in ds and "lst" in ds.model_temperature.dims
    figure, axes = panels(1 + resolved, 1, (6.0, 2.9), ax, sharex=True)
    axes[-1, 0].set_title(_draw_residuals(axes[-1, 0], ds, BLUE), fontsize=10)
    axes[-1, 0].legend(frameon=False, ncols=2, fontsize=8, loc="upper right", borderaxespad=0)
    if resolved:
        residual = (ds.antenna_temperature - ds.model_temperature).transpose("lst", "freq")
        residual = residual.where(kept_weights(ds) > 0)
        limit = float(np.nanquantile(abs(residual), 0.99))
        rows = np.arange(ds.sizes["lst"])
        style = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "shading": "nearest", "rasterized": True}
        mesh = axes[0, 0].pcolormesh(ds.freq, rows, residual, **style)
        shown = rows[:: -(-rows.size // 6)]
        axes[0, 0].set_yticks(shown, [f"{hour:.2f}" for hour in ds.lst.to_numpy()[shown]])
        axes[0, 0].set_ylabel(axis_label(ds.lst, "LST"))
        figure.colorbar(mesh, label=axis_label(ds.antenna_temperature, "residual"))
    return signed(figure, posterior)


def plot_data(ds: xr.Dataset, antenna: int = 0, *, ax: Place = None) -> Figure:
    """The spectrum, averaged over time, and a posterior's best fit to it.

    If a signal was fitted, a second panel shows it with the residuals added: the data less all else.
    """
    own = _one_spectrum(ds, antenna)
    require(own, ["antenna_temperature"], "Give spectra, or a posterior from .reach.fit().")
    weight = kept_weights(own)
    times = [dim for dim in own.antenna_temperature.dims if dim != "freq"]

    def mean(name: str) -> xr.DataArray:
        total = weight.sum(times)
        return ((own[name].where(weight > 0) * weight).sum(times) / total.where(total > 0)).compute()

    with_signal = "model_temperature" in own and "signal_temperature" in own
    figure, axes = panels(1 + with_signal, 1, (6.0, 2.7), ax, sharex=True)
    top, bottom, data = axes[0, 0], axes[-1, 0], mean("antenna_temperature")
    top.plot(own.freq, data, "k.", ms=3, label="data")
    if "model_temperature" in own:
        top.plot(own.freq, mean("model_temperature"), color=RED, lw=1, label="best fit")
    scale = "log" if 0 < 10 * data.min() < data.max() else "linear"
    top.set(ylabel=axis_label(own.antenna_temperature), yscale=scale, xmargin=0)
    top.legend(frameon=False)
    if with_signal:
        lines = _draw_signals(bottom, [("", own)])
        left = lines[0].get_ydata() + data - mean("model_temperature")
        lines += bottom.plot(own.freq, left, "k.", ms=3, label="median plus residuals")
        bottom.legend(handles=lines, frameon=False, fontsize=8)
    bottom.set_xlabel(axis_label(own.freq))
    redshift_axis(top)
    return signed(figure, ds)


def plot_validation(
    result: xr.Dataset, *, others: Others = None, label: str | None = None, ax: Place = None
) -> Figure:
    """The signal found in the data and in null data, and the residuals: blue if a test passes, else red.

    Give the result of `validate`, or one model of a sweep. Each of `others` adds a column, and so does each
    antenna of a joint fit. Its columns share their Bayes factors and their quantile.
    """
    layers = []
    for name, model in with_others(result, others, label):
        antennas = each_antenna(one_model(model))
        layers += [(f"antenna {k}\n" if antennas[1:] else "", name, ds) for k, ds in enumerate(antennas)]
    for *_, ds in layers:
        require(ds, ["status", "null_signal_band", "residual"], "Call .reach.validate(), and see its reason.")
    figure, axes = panels(3, len(layers), (5.6 if len(layers) == 1 else 3.7, 2.1), ax, sharex=True)
    for (top, middle, bottom), (antenna, name, ds) in zip(axes.T, layers, strict=True):
        status, null, quantile = ds.status.item(), float(ds.log_bayes_null), float(ds.residual_quantile)
        _draw_signals(top, [(name, ds)], [BLUE if status == "passed" else RED])
        score = f", Z = {float(ds.z_score):.2f}" if "z_score" in ds else ""
        heading = antenna + (f"{name}: {status}" if name else status)
        top.set_title(f"{heading}\ndata: ln B = {float(ds.log_bayes_detection):.2f}{score}", fontsize=10)
        draw_band(middle, ds.null_signal_band, BLUE if null < 0 else RED, "null")
        middle.set_ylabel(top.get_ylabel())
        middle.set_title(f"null data: ln B = {null:.2f} ± {float(ds.log_bayes_null_error):.2f}", fontsize=10)
        redshift_axis(top)
        rms = _draw_residuals(bottom, ds, BLUE if quantile >= THRESHOLD else RED)
        bottom.set_title(f"{rms}, {'joint ' if antenna else ''}quantile {quantile:.2g}", fontsize=10)
    return signed(figure, *(ds for *_, ds in layers))
