"""The operator as Dask tasks over an observation Dataset."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array
import healpy
import numpy as np
import xarray as xr

from xr21cm.beam.grid import check_angles, check_power
from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError, choose
from xr21cm.core.geometry import to_local
from xr21cm.core.quantities import Floats
from xr21cm.core.sites import FRAMES, locate
from xr21cm.forward import ionosphere, operator
from xr21cm.forward.sky_maps import PixelSpectra, SkyMaps, by_region, pixel_spectra, whole_sky
from xr21cm.sky.departure import as_power_law
from xr21cm.spectra import averaging, tracing

_PIXELS_PER_TASK = 300_000
_MAX_TASKS = 256
_NEEDED = {
    "sky_temperature": {"pixel"},
    "spectral_index": {"pixel"},
    "directivity": {"freq", "subchannel", "theta", "phi"},
    "healpix": set(),
    "reference_freq": set(),
    "latitude": set(),
    "longitude": set(),
}


class Grid(NamedTuple):
    nside: int
    nested: bool
    frame: str


class Seen(NamedTuple):
    """A beam's response on raw samples and channels."""

    emission: xr.DataArray  # of the maps, without the CMB
    sky_fraction: xr.DataArray  # the response to a uniform sky of 1 K
    open_fraction: xr.DataArray  # the share of the beam above the skyline


def task(function: Callable[..., Any], *args: Any) -> Any:
    """A Dask task. Dask arrays among the arguments arrive whole."""
    # Left to Dask, each array would be fused into a private copy of its graph, and computed again.
    whole = (
        each.rechunk(-1).to_delayed(optimize_graph=False).item()
        if isinstance(each, dask.array.Array)
        else each
        for each in args
    )
    return dask.delayed(function, pure=False)(*whole)


def lazy_array(result: Any, shape: tuple[int, ...], dtype: type = np.float64) -> dask.array.Array:
    return dask.array.from_delayed(result, shape, meta=np.empty((0,) * len(shape), dtype))


def sky_grid(sky: xr.Dataset) -> Grid:
    """The HEALPix grid, once it is known to be whole."""
    try:
        mapping = sky.healpix.attrs
        grid = Grid(
            2 ** int(mapping["refinement_level"]),
            choose("indexing scheme", mapping["indexing_scheme"], {"ring": False, "nested": True}),
            choose("frame", sky.pixel.attrs["frame"], FRAMES),
        )
    except (KeyError, AttributeError) as error:
        raise InputError(
            f"The sky does not state its HEALPix ordering and frame ({error}). Build it with xr21cm.sky. "
            "xr.where drops the frame: use the .where method, or set sky.pixel.attrs['frame'] again."
        ) from error
    if not np.array_equal(sky.pixel, np.arange(12 * grid.nside**2)):
        raise InputError(
            f"The pixel axis is not the {12 * grid.nside**2} pixels of nside {grid.nside} in order. "
            "Do not cut or sort it: the beam sees the whole sky."
        )
    return grid


def check_observation(ds: xr.Dataset) -> None:
    """Refuse a Dataset that lacks a part of an observation, or that plain xarray has distorted."""
    missing = [name for name in _NEEDED if name not in ds.variables]
    if missing:
        raise InputError(f"This step needs {', '.join(missing)}. Start from xr21cm.observe(sky, beam, ...).")
    for name, dims in _NEEDED.items():
        if extra := set(ds[name].dims) - dims:
            raise InputError(
                f"{name} has gained the dimensions {extra}. Join observations with xr21cm.concat."
            )
    for name, unit in (("sky_temperature", "K"), ("freq", "MHz"), ("theta", "degree"), ("phi", "degree")):
        if ds[name].attrs.get("units", unit) != unit:
            raise InputError(f"{name} has the unit {ds[name].attrs['units']!r}. Convert it to {unit}.")
    tracing.check_tracers(ds)
    sky_grid(ds)
    check_angles(np.atleast_1d(ds.theta), np.atleast_1d(ds.phi))


def _directions(nside: int, nested: bool) -> list[Floats]:
    return [
        np.array(healpy.pix2vec(nside, block, nested))
        for block in operator.in_blocks(np.arange(12 * nside**2))
    ]


def _checked_antenna(directivity: Floats, *rest: Any) -> operator.Antenna:
    check_power(directivity)
    return operator.make_antenna(directivity, *rest)


def isotropic_beam(ds: xr.Dataset) -> xr.DataArray:
    """An even directivity on the channels of `ds`, on a grid that can hold what the ionosphere does."""
    channels = averaging.channel_freq(ds)
    theta = np.linspace(0, 180, 361 if ionosphere.has_ionosphere(ds) else 2)
    power = np.ones((*channels.shape, theta.size, 1))
    return xr.DataArray(power, {"theta": theta, "phi": [0.0]}, (*channels.dims, "theta", "phi"))


def _channels(ds: xr.Dataset, directivity: xr.DataArray) -> xr.Variable:
    """The frequency of each of the patterns in `directivity`, which may hold several beams."""
    channels = averaging.channel_freq(ds).variable
    beams = {"beam_mode": directivity.sizes["beam_mode"]} if "beam_mode" in directivity.dims else {}
    return channels.set_dims({**beams, **channels.sizes})


def _antenna_arguments(ds: xr.Dataset, directivity: xr.DataArray) -> tuple[Any, ...]:
    horizon = (ds.azimuth.to_numpy(), ds.horizon_altitude.data) if "horizon_altitude" in ds else None
    ground = "seen" if "ground_temperature" in ds else "removed" if "ground_removed" in ds else None
    power = directivity.transpose(*_channels(ds, directivity).dims, "theta", "phi").data
    return power, directivity.theta.to_numpy(), directivity.phi.to_numpy(), horizon, ground


def check_ground(ds: xr.Dataset) -> None:
    """Refuse at once a beam that sees a ground of which nothing was said."""
    directivity, theta, phi, horizon, ground = _antenna_arguments(ds, ds.directivity)
    if ground or dask.is_dask_collection(directivity):
        return
    if horizon is not None or directivity[..., theta > 90, :].any():
        probe = _directions(128, nested=False)
        # A tilt keeps the probe's rings off the horizon.
        tilt = to_local(np.array(["2000-01-01"], "datetime64[ns]"), locate("reach"), "galactic")
        ones = [np.ones((block.shape[1], 1)) for block in probe]
        operator.respond(tilt, _checked_antenna(directivity, theta, phi, horizon, ground), probe, ones)


def _respond(
    rotations: Floats,
    settings: Floats | None,
    antenna: operator.Antenna,
    directions: Any,
    maps: SkyMaps,
    *,
    freq: Floats,
) -> Floats:
    distortions = None if settings is None else ionosphere.distortions(antenna, freq, settings[..., 0])
    return maps.summed(operator.respond(rotations, antenna, directions, maps.blocks, distortions))


def _shares(rotations: Floats, weights: Floats, antenna: Any, directions: Any, maps: SkyMaps) -> Floats:
    spectra = np.column_stack([maps.spectra, np.full(len(maps.spectra), T_CMB)])
    shares = operator.contributions(rotations, weights[..., 0], antenna, directions, maps.blocks, spectra)
    return shares[None, :, None]


def _inputs(ds: xr.Dataset, directivity: xr.DataArray) -> tuple[dask.array.Array, Any, Any]:
    """Rotations in chunks of time, and the tasks that give the antenna and the pixel directions."""
    grid = sky_grid(ds)
    rotations = to_local(averaging.sample_times(ds), locate(ds), grid.frame)
    times_per_task = max(_PIXELS_PER_TASK // ds.sizes["pixel"], -(-len(rotations) // _MAX_TASKS))
    return (
        dask.array.from_array(rotations, chunks=(min(times_per_task, 128), 3, 3)),
        task(_checked_antenna, *_antenna_arguments(ds, directivity)),
        task(_directions, grid.nside, grid.nested),
    )


def _per_sample(ds: xr.Dataset, directivity: xr.DataArray, maps: Any, count: int) -> Seen:
    rotations, antenna, directions = _inputs(ds, directivity)
    channels, settings = _channels(ds, directivity), None
    if ionosphere.has_ionosphere(ds):
        settings = dask.array.from_array(ionosphere.conditions(ds)[..., None], (rotations.chunks[0], -1, -1))
    result = rotations.map_blocks(
        partial(_respond, freq=channels.to_numpy().ravel().astype(float)),
        settings,
        antenna,
        directions,
        maps,
        chunks=(rotations.chunks[0], (channels.size,), (count + 2,)),
        meta=np.empty((0, 0, 0)),
    )
    both = xr.DataArray(
        result.reshape(-1, *channels.shape, count + 2), dims=("sample", *channels.dims, "region")
    )
    return Seen(both.isel(region=slice(count)), both.isel(region=count), both.isel(region=count + 1))


def _sky_maps(ds: xr.Dataset, build: Callable[..., SkyMaps] = whole_sky, *regions: Any) -> Any:
    """The task that gives the sky of `ds` on its raw channels, in the operator's form."""
    arrays = pixel_spectra(ds, averaging.channel_freq(ds).to_numpy().ravel())
    return task(build, task(PixelSpectra, *arrays), *regions)


def sky_response(ds: xr.Dataset, directivity: xr.DataArray) -> Seen:
    """The response to the full-resolution sky. `ds` must have passed `check_observation`."""
    seen = _per_sample(ds, directivity, _sky_maps(ds), 1)
    return seen._replace(emission=seen.emission.isel(region=0))


def region_response(
    ds: xr.Dataset, directivity: xr.DataArray, labels: Any, count: int, within: Any = None, parts: int = 0
) -> Seen:
    """As `sky_response`, without the power law, for each of `count` regions given by pixel `labels`.

    With labels `within` for `parts` amplitude regions, it gives every pair and then each region's mask.
    """
    maps = _sky_maps(ds, by_region, labels, count, within, parts)
    return _per_sample(ds, directivity, maps, count * (parts + 1))


def pixel_shares(ds: xr.Dataset, *, with_sky: bool, with_beam: bool) -> dask.array.Array:
    """Each pixel's share of what is seen, summed over samples and channels with the data's weights."""
    check_observation(ds)
    if not with_beam:
        ds = ds.drop_vars("ground_temperature", errors="ignore").assign(ground_removed=1)
    rotations, antenna, directions = _inputs(ds, ds.directivity if with_beam else isotropic_beam(ds))
    if not with_sky:
        ds = as_power_law(ds).assign(
            sky_temperature=xr.ones_like(ds.sky_temperature) + T_CMB,
            spectral_index=xr.zeros_like(ds.spectral_index),
        )
    channels = averaging.channel_freq(ds)
    weights = averaging.sample_weights(ds).transpose("sample", *channels.dims).data
    weights = dask.array.asarray(weights.reshape(-1, channels.size, 1)).rechunk((rotations.chunks[0], -1, -1))
    shares = rotations.map_blocks(
        _shares,
        weights,
        antenna,
        directions,
        _sky_maps(ds),
        chunks=(1, ds.sizes["pixel"], 1),
        meta=np.empty((0, 0, 0)),
    )
    return shares.sum(axis=(0, 2), split_every=4)
