"""Figures of a receiver's solution, its loads, and a waterfall with its flags."""

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.plots.style import BLUE, RED, Place, axis_label, panels, plain, require, shared_legend
from xr21cm.receiver.noise_waves import TEMPERATURES
from xr21cm.spectra import averaging

_PIXELS = 800
_SOLVE = "Make it with xr21cm.receiver.solve."


def plot_solution(solution: xr.Dataset, *, ax: Place = None) -> Figure:
    """The receiver's five temperatures, each with a band of one standard error."""
    require(solution, list(TEMPERATURES), _SOLVE)
    figure, axes = panels(len(TEMPERATURES), 1, (5.4, 1.15), ax, sharex=True)
    for panel, name in zip(axes[:, 0], TEMPERATURES, strict=True):
        value, error = solution[name], solution[f"{name}_error"]
        panel.fill_between(solution.freq, value - error, value + error, color=BLUE, alpha=0.25, lw=0)
        panel.plot(solution.freq, value, color=BLUE)
        panel.set(ylabel=rf"$T_\mathrm{{{name[2:]}}}$ [K]", xmargin=0)
    axes[-1, 0].set_xlabel(axis_label(solution.freq))
    return figure


def plot_closure(solution: xr.Dataset, *, ax: Place = None) -> Figure:
    """Each load's calibrated less its known temperature: in the solution, and when it is left out.

    The band is the deviation that the stated errors predict for a load that is left out.
    """
    require(solution, ["residual", "closure", "closure_error"], _SOLVE)
    count = solution.sizes["load"]
    columns = min(count, 2) if count < 7 else 3
    figure, axes = panels(-(-count // columns), columns, (2.8, 1.5), ax, sharex=True)
    for k, panel in enumerate(axes.flat[:count]):
        load = solution.isel(load=k)
        load = load[["residual", "closure", "closure_error"]].where(load.weight > 0)
        error = load.closure_error
        handles = [
            panel.plot(
                load.freq, load.residual, color=BLUE, lw=0.4, label="in the solution", rasterized=True
            )[0],
            panel.plot(
                load.freq, load.closure, color=RED, lw=0.4, alpha=0.7, label="left out", rasterized=True
            )[0],
            panel.fill_between(
                load.freq, -error, error, color="0.85", lw=0, label="expected", rasterized=True
            ),
        ]
        panel.set_title(plain(solution["load"].to_numpy()[k]), fontsize="small")
        panel.set_xmargin(0)
    for panel in axes.flat[count:]:
        panel.set_visible(False)
    for panel in axes[:, 0]:
        panel.set_ylabel("error [K]")
    for panel in axes.flat[count - columns : count]:
        panel.set_xlabel(axis_label(solution.freq))
        panel.tick_params(labelbottom=True)
    shared_legend(figure, axes[-1, 0], handles, 3)
    return figure


def plot_waterfall(ds: xr.Dataset, *, ax: Place = None) -> Figure:
    """The spectra against frequency and time, with their flags in red. One spectrum is drawn as a line."""
    name = (
        "switch_ratio" if "antenna_temperature" not in ds and "switch_ratio" in ds else "antenna_temperature"
    )
    require(ds, [name], "Read or simulate data first.")
    if set(ds[name].dims) - {"freq", "lst"}:
        raise InputError(f"{name} is on {ds[name].dims}. Select one, so that freq and lst are left.")
    ds = ds.sortby("freq") if not ds.indexes["freq"].is_monotonic_increasing else ds
    weight = averaging.data_weights(ds.assign(antenna_temperature=ds[name]))
    good = (weight > 0).any([dim for dim in weight.dims if dim not in ds[name].dims])
    figure, ((panel,),) = panels(1, 1, (6.4, 3.4), ax)
    panel.set_xlabel(axis_label(ds.freq))
    if ds[name].sizes.get("lst", 1) == 1:
        values, kept = ds[name].to_numpy().ravel(), good.to_numpy().ravel()
        panel.plot(ds.freq[~kept], values[~kept], ".", color=RED, ms=2, label="flagged", rasterized=True)
        panel.plot(ds.freq, np.where(kept, values, np.nan), color=BLUE, lw=0.6, label="kept")
        panel.set(
            ylabel=axis_label(ds[name]), xmargin=0, yscale="log" if (values[kept] > 0).all() else "linear"
        )
        panel.legend(frameon=False)
        return figure
    # Averaged down to the screen's pixels, each of which is as red as it is flagged.
    steps = {dim: -(-size // _PIXELS) for dim, size in ds[name].sizes.items()}
    both = xr.Dataset({"kept": ds[name].variable.where(good.variable), "flagged": 1.0 - good.variable})
    small = both.assign_coords(freq=ds.freq.data).coarsen(steps, boundary="pad").mean().compute()
    kept, flagged = (small[part].transpose("lst", "freq").to_numpy() for part in ("kept", "flagged"))
    rows = (np.arange(len(kept)) + 0.5) * steps["lst"] - 0.5
    mesh = panel.pcolormesh(
        small.freq, rows, kept, norm=_norm(kept), cmap=colormaps["cividis"], rasterized=True
    )
    red = ListedColormap([(RED, share) for share in np.linspace(0, 1, 32) ** 0.5])
    panel.pcolormesh(small.freq, rows, flagged, cmap=red, vmin=0, vmax=1, rasterized=True)
    # Spectra are evenly spaced, so that the gaps between nights take no room.
    ticks = np.unique(np.linspace(0, ds.sizes["lst"] - 1, 6).round().astype(int))
    if "time" in ds.variables:
        panel.set_yticks(ticks, ds.time[ticks].dt.strftime("%m-%d %H:%M").to_numpy())
    elif "lst" in ds.coords:
        panel.set_yticks(ticks, [f"{hour:.1f}" for hour in ds.lst.to_numpy()[ticks]])
    panel.set_ylabel("UTC" if "time" in ds.variables else "LST [h]" if "lst" in ds.coords else "spectrum")
    panel.set_title(f"{np.nanmean(flagged):.1%} flagged", loc="right", fontsize="small", color=RED)
    panel.figure.colorbar(mesh, ax=panel, label=axis_label(ds[name]))
    return figure


def _norm(values: Floats) -> Normalize:
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [0.1, 99.9]) if finite.size else (0, 1)
    return LogNorm(low, high) if low > 0 else Normalize(low, high)
