"""Figures of what goes into a fit: the beam, the sky, its weightings, regions and kernels."""

from collections.abc import Sequence
from typing import Any

import dask
import healpy
import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, LogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, frequencies
from xr21cm.forward import boundaries
from xr21cm.forward.partition import WEIGHTINGS, importance
from xr21cm.forward.response import sky_grid
from xr21cm.plots.style import (
    COLOURS,
    Place,
    axis_label,
    panels,
    plain,
    require,
    signed,
    vacated,
)
from xr21cm.spectra import averaging, binning

_MAP_WIDTH = 640
_MAP_SIZE = (3.9, 2.7)
_CDF_POINTS = 512


def _polar(ax: Axes) -> Axes:
    if ax.name == "polar":
        return ax
    figure, place = vacated(ax)
    return figure.add_subplot(place, projection="polar")


def plot_beam(ds: xr.Dataset, freq: ArrayLike | None = None, *, ax: Place = None) -> Figure:
    """The directivity above the horizon, in the channels nearest `freq`, or at the ends and middle."""
    require(ds, ["directivity"], "Give a beam or an observation.")
    beam = ds.directivity.isel(subchannel=0, missing_dims="ignore")
    beam = beam if "freq" in beam.dims else beam.expand_dims("freq")
    band = float(beam.freq.min()), float(beam.freq.max())
    wanted = np.linspace(*band, 3) if freq is None else frequencies(freq)
    if wanted.min() < band[0] or wanted.max() > band[1]:
        raise InputError(f"The beam spans {band[0]:g} to {band[1]:g} MHz. Choose freq inside that.")
    beam = beam.sel(freq=wanted, method="nearest").drop_duplicates("freq").sel(theta=slice(0, 90)).compute()
    figure, axes = panels(1, beam.sizes["freq"], (3.2, 3.1), ax, subplot_kw={"projection": "polar"})
    axes = np.array([_polar(panel) for panel in axes[0]])
    first = float(beam.phi[0])
    phi = np.linspace(first, first + 360, 121)
    for panel, pattern in zip(axes, beam.transpose("freq", "theta", "phi"), strict=True):
        values = [np.interp(phi, beam.phi, ring, period=360) for ring in pattern.to_numpy()]
        mesh = panel.pcolormesh(
            np.radians(phi), beam.theta, values, vmin=0, vmax=float(beam.max()), cmap="magma", rasterized=True
        )
        panel.set_xticks(np.radians([0, 90, 180, 270]), list("ENWS"))
        panel.set_yticks([30, 60], ["30°", "60°"], color="0.8")
        panel.set(ylim=(0, 90), title=plain(f"{float(pattern.freq):g} {beam.freq.attrs.get('units', 'MHz')}"))
        panel.grid(alpha=0.3)
    figure.colorbar(mesh, ax=axes, label=axis_label(beam), shrink=0.8)
    return signed(figure, ds.drop_vars("sky_temperature", errors="ignore"))


def draw_map(ax: Axes, ds: xr.Dataset, values: ArrayLike, title: str, **style: Any) -> AxesImage:
    grid = sky_grid(ds)
    projected = healpy.projector.MollweideProj(xsize=_MAP_WIDTH).projmap(
        np.asarray(values, dtype=float), lambda *xyz: healpy.vec2pix(grid.nside, *xyz, nest=grid.nested)
    )
    ax.set_axis_off()
    ax.set_title(f"{title} ({grid.frame})", fontsize=10)
    return ax.imshow(np.ma.masked_invalid(projected), origin="lower", interpolation="nearest", **style)


def plot_sky(ds: xr.Dataset, *, ax: Place = None) -> Figure:
    """The temperature and index maps, with their errors if they come from `sky_map`."""
    require(ds, ["sky_temperature", "spectral_index"], "Give a sky or an observation.")
    if ds.sky_temperature.ndim != 1:
        raise InputError("The sky has several frequencies. Select one.")
    frequency = ds.reference_freq if "reference_freq" in ds.variables else ds.freq
    at = f"{float(frequency):g} {frequency.attrs.get('units', 'MHz')}"
    titles = {
        "sky_temperature": f"temperature at {at}",
        "spectral_index": "spectral index",
        "sky_temperature_error": "error of the temperature",
        "spectral_index_error": "error of the index",
    }
    names = [name for name in titles if name in ds]
    figure, axes = panels(len(names) // 2, 2, (3.9, 3.2), ax)
    for panel, name in zip(axes.flat, names, strict=False):
        values = ds[name].to_numpy()
        norm = LogNorm() if name != "spectral_index" and values.min() > 0 else None
        cmap = "magma" if "temperature" in name else "viridis"
        image = draw_map(panel, ds, values, plain(titles[name]), norm=norm, cmap=cmap)
        unit = ds[name].attrs.get("units", "1")
        figure.colorbar(image, location="bottom", shrink=0.8, label="" if unit == "1" else plain(unit))
    return signed(figure, ds)


def _importances(ds: xr.Dataset, weightings: str | Sequence[str] | None) -> dict[str, Floats]:
    if weightings is None and "importance" in ds:
        return {ds.importance.attrs.get("weighting", "given"): ds.importance.to_numpy()}
    names = [weightings] if isinstance(weightings, str) else weightings or WEIGHTINGS
    return dask.compute({name: importance(ds, name).importance.data for name in names})[0]


def plot_importance(
    ds: xr.Dataset, weightings: str | Sequence[str] | None = None, *, ax: Place = None
) -> Figure:
    """Maps of each pixel's share of the observation: the Dataset's `importance`, or else all three kinds."""
    maps = _importances(ds, weightings)
    figure, axes = panels(1, len(maps), _MAP_SIZE, ax)
    cmap = colormaps["magma"].with_extremes(under="0.85")
    for panel, (name, values) in zip(axes[0], maps.items(), strict=True):
        relative = np.maximum(values / values.max(), 1e-30)
        image = draw_map(panel, ds, relative, plain(f"{name} weighting"), norm=LogNorm(1e-4, 1), cmap=cmap)
    label = "importance, relative to its peak"
    figure.colorbar(image, ax=axes, location="bottom", shrink=0.6, aspect=35, extend="min", label=label)
    return signed(figure, ds)


def plot_cdf(
    ds: xr.Dataset, weightings: str | Sequence[str] | None = tuple(WEIGHTINGS), *, ax: Place = None
) -> Figure:
    """The cumulative distribution of the spectral index under each weighting, and any region boundaries."""
    maps = {"no": None, **_importances(ds, weightings)}
    index = ds.spectral_index.to_numpy()
    grid = np.linspace(index.min(), index.max(), _CDF_POINTS)
    figure, ((panel,),) = panels(1, 1, (5.4, 3.4), ax)
    for (name, weights), colour in zip(maps.items(), ("0.5", *COLOURS), strict=False):
        cdf = boundaries.distribution(index, weights)
        panel.plot(grid, cdf.below(grid), color=colour, label=plain(f"{name} weighting"))
    if "region_bounds" in ds:
        panel.vlines(
            np.unique(ds.region_bounds), 0, 1, color="0.8", lw=0.7, zorder=0, label="region boundaries"
        )
    panel.set(xlabel=axis_label(ds.spectral_index), ylabel="cumulative share", ylim=(0, 1.01))
    panel.legend(frameon=False)
    return signed(figure, ds)


def _region_colours(count: int) -> ScalarMappable:
    return ScalarMappable(
        BoundaryNorm(np.arange(count + 1) - 0.5, count), colormaps["turbo"].resampled(count)
    )


def plot_regions(ds: xr.Dataset, *, ax: Place = None) -> Figure:
    """The map of the regions, with the spectral indices that bound them."""
    require(ds, ["region_index", "region_bounds"], "Call .reach.partition() first.")
    regions, bounds = dask.compute(ds.region_index.data, ds.region_bounds.data)
    colours = _region_colours(len(bounds))
    figure, ((panel,),) = panels(1, 1, (6.0, 4.2), ax)
    title = plain(f"{ds.region_index.attrs.get('scheme', 'custom')}, {len(bounds)} regions")
    image = draw_map(panel, ds, regions, title, norm=colours.norm, cmap=colours.cmap)
    bar = figure.colorbar(image, location="bottom", shrink=0.9, aspect=35, label="spectral index")
    shown = slice(None, None, -(-len(bounds) // 10))
    edges = np.append(bounds[:, 0], bounds[-1, 1])
    bar.set_ticks(list(np.arange(edges.size)[shown] - 0.5), labels=[f"{edge:.3f}" for edge in edges[shown]])
    bar.ax.tick_params(labelsize=8)
    bar.minorticks_off()
    return signed(figure, ds)


def plot_kernel(ds: xr.Dataset, *, ax: Place = None) -> Figure:
    """Each region's chromatic response, averaged over time."""
    require(ds, ["kernel"], "Call .reach.kernel() first.")
    kernel = averaging.whole_channels(binning.integrate(ds).kernel).transpose("freq", "region", ...)
    values = kernel.to_numpy().reshape(*kernel.shape[:2], -1).sum(axis=-1)
    colours = _region_colours(values.shape[1])
    figure, ((panel,),) = panels(1, 1, (6.0, 3.4), ax)
    for region, response in enumerate(values.T):
        panel.plot(kernel.freq, np.where(response > 0, response, np.nan), color=colours.cmap(region))
    panel.set(xlabel=axis_label(ds.freq), ylabel=axis_label(ds.kernel, "kernel"), yscale="log")
    panel.set_title(plain(ds.kernel.attrs.get("scheme", "")), fontsize=10)
    figure.colorbar(colours, ax=panel, label="region", ticks=MaxNLocator(integer=True)).minorticks_off()
    return signed(figure, ds)
