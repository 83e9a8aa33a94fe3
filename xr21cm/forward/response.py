"""The operator as Dask tasks over an observation Dataset."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array
import healpy
import numpy as np
import xarray as xr
from dask.delayed import Delayed

from xr21cm.beam.grid import check_angles, check_power
from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError, choose
from xr21cm.core.geometry import to_local
from xr21cm.core.quantities import Floats
from xr21cm.core.sites import FRAMES, locate
from xr21cm.forward import channel_basis, ionosphere, operator, sidereal
from xr21cm.forward.sky_maps import Labels, PixelSpectra, SkyMaps, by_region, pixel_spectra, whole_sky
from xr21cm.sky.departure import as_power_law
from xr21cm.spectra import averaging, spans, tracing

_PIXELS_PER_TASK = 300_000
_VALUES_PER_TASK, _MOST_HELD = 2**21, 2**26
_MAX_TASKS = 256
_MOST_SHARE_TIMES, _MOST_SHARE_CHANNELS = 192, 256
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


class Response(NamedTuple):
    """A beam's response on raw samples and channels."""

    emission: xr.DataArray  # of the maps, without the CMB
    sky_fraction: xr.DataArray  # the response to a uniform sky of 1 K
    open_fraction: xr.DataArray  # the share of the beam above the skyline


def task(function: Callable[..., object], *args: object) -> Delayed:
    """A Dask task. Dask arrays among the arguments arrive whole."""
    # Left to Dask, each array would be fused into a private copy of its graph, and computed again.
    whole = (
        each.rechunk(-1).to_delayed(optimize_graph=False).item()
        if isinstance(each, dask.array.Array)
        else each
        for each in args
    )
    return dask.delayed(function, pure=False)(*whole)


def lazy_array(result: Delayed, shape: tuple[int, ...], dtype: type = np.float64) -> dask.array.Array:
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


def _ground(ds: xr.Dataset) -> str | None:
    return "seen" if "ground_temperature" in ds else "removed" if "ground_removed" in ds else None


def _antenna_arguments(ds: xr.Dataset, directivity: xr.DataArray) -> tuple[Any, ...]:
    horizon = (ds.azimuth.to_numpy(), ds.horizon_altitude.data) if "horizon_altitude" in ds else None
    power = directivity.transpose(*_channels(ds, directivity).dims, "theta", "phi").data
    return power, directivity.theta.to_numpy(), directivity.phi.to_numpy(), horizon, _ground(ds)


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


def _sums(
    rotations: Floats,
    settings: Floats | None,
    antenna: operator.Antenna,
    directions: list[Floats],
    maps: SkyMaps,
    freq: Floats,
    _after: int,
) -> sidereal.Series | Floats:
    if settings is None:
        return sidereal.series(rotations, antenna, directions, maps.blocks)
    distortions = ionosphere.distortions(antenna, freq, settings)
    return operator.sums(rotations, antenna, directions, maps.blocks, distortions)


def _means(
    sums: sidereal.Series | Floats,
    band: np.ndarray,
    basis: channel_basis.Basis | None,
    maps: SkyMaps | None,
    ground: str | None,
    columns: int | slice,
) -> Floats:
    """Some `columns` of the (time, *channel, map) response in a `band`. The last two need no `maps`."""
    channels = band.ravel()

    def through(patterns: np.ndarray, reduce: Callable[[Floats], Floats]) -> Floats:
        own, first = slice(patterns.min(), patterns.max() + 1), 0 if maps else -3
        if isinstance(sums, sidereal.Series):
            return sums.starting_at(first).sums(own, reduce)
        return reduce(sums[:, own, first:])

    summed = maps._replace(spectra=maps.spectra[channels % len(maps.spectra)]).summed if maps else np.asarray
    if basis is None:
        found = through(channels, summed)
    else:
        mixing = basis.mixing[:, channels]
        used = mixing[mixing.indices.min() : mixing.indices.max() + 1].toarray()
        found = summed(used.T @ through(mixing.indices, np.asarray))
    return operator.normalised(ground, found).reshape(len(found), *band.shape, -1)[..., columns].copy()


def _shares(
    rotations: Floats, weights: Floats, antenna: operator.Antenna, directions: list[Floats], maps: SkyMaps
) -> Floats:
    spectra = np.column_stack([maps.spectra, np.full(len(maps.spectra), T_CMB)])
    shares = operator.contributions(rotations, weights[..., 0], antenna, directions, maps.blocks, spectra)
    return shares[None, :, None]


def _runs(times: int, total: int, pixels: int, values: int = 1) -> list[int]:
    """The lengths of the tasks that go through `times` of a `total` one by one, each giving `values`."""
    step = max(
        min(_PIXELS_PER_TASK // pixels, 2 * _VALUES_PER_TASK // values, 128), -(-total // _MAX_TASKS), 1
    )
    return [min(step, times - start) for start in range(0, times, step)]


def _antenna(ds: xr.Dataset, directivity: xr.DataArray) -> tuple[Delayed, Delayed | None]:
    """The tasks that give the antenna, and the basis of its patterns if it has very many channels."""
    power, *rest = _antenna_arguments(ds, directivity)
    if averaging.channel_freq(ds).size < channel_basis.FEWEST_CHANNELS or ionosphere.has_ionosphere(ds):
        return task(_checked_antenna, power, *rest), None
    power = power.reshape(-1, *power.shape[-2:])
    runs = (power[start : start + channel_basis.RUN] for start in range(0, len(power), channel_basis.RUN))
    basis = task(channel_basis.joined, *(task(channel_basis.factorise, run) for run in runs))
    return task(operator.make_antenna, basis.patterns, *rest), basis


def _sums_in_runs(
    ds: xr.Dataset, instants: spans.Instants, antenna: Delayed, maps: Delayed, freq: Floats, values: int
) -> dask.array.Array:
    """The tasks that give the operator's sums, of so many `values` at each time, as chunks along time."""
    grid, total = sky_grid(ds), instants.times.size
    rotations, directions = to_local(instants.times, locate(ds), grid.frame), task(_directions, *grid[:2])
    settings = ionosphere.conditions(ds)[instants.sample] if ionosphere.has_ionosphere(ds) else None
    # A series holds some thousand times at once, where runs of times are made and used one by one.
    by_series = settings is None and min(total, 2048) * values < _MOST_HELD
    lengths = []
    for era in sidereal.eras(rotations) if by_series else [total]:
        periodic = by_series and era >= sidereal.FEWEST_TIMES
        lengths += [era] if periodic else _runs(era, total, ds.sizes["pixel"], values)
    # Runs wait for the weights that will average them, or Dask would make and hold them all first.
    weight = ds.variables.get("sample_weight")
    waits = weight is not None and weight.chunks and weight.size < averaging.LARGE < total * values
    shared = (
        antenna,
        directions,
        maps,
        freq,
        task(np.size, weight.data) if weight is not None and waits else 0,
    )
    chunks = []
    for end, length in zip(np.cumsum(lengths), lengths, strict=True):
        run = slice(end - length, end)
        own = None if settings is None else settings[run]
        chunks.append(lazy_array(task(_sums, rotations[run], own, *shared), (length,)))
    return dask.array.concatenate(chunks)


def _per_sample(
    ds: xr.Dataset, directivity: xr.DataArray, maps: Delayed, count: int | None = None
) -> Response:
    """Tasks for runs of times give the operator's sums, and tasks for bands of channels make them means."""
    instants, channels, columns = spans.instants(ds), _channels(ds, directivity), (count or 1) + 2
    antenna, basis = _antenna(ds, directivity)
    patterns = channels.size if basis is None else channel_basis.FEWEST_CHANNELS
    freq = channels.to_numpy().ravel().astype(float)
    sums = _sums_in_runs(ds, instants, antenna, maps, freq, patterns * columns)
    width = 2 ** (_VALUES_PER_TASK * len(channels) // (channels.size * len(sums) * columns)).bit_length()
    numbers = np.arange(channels.size).reshape(channels.shape)
    bands = dask.array.from_array(numbers, (width, *channels.shape[1:]))

    def means(of: Delayed | None, wanted: int | slice, **more: int) -> xr.DataArray:
        # As a blockwise layer this fuses with the average that follows, so that it is never held whole.
        dims = "sample", *channels.dims, *more
        function = partial(_means, ground=_ground(ds), columns=wanted)
        indexed = sums, dims[:1], bands, channels.dims, basis, None, of, None
        meta = np.empty((0,) * len(dims))
        values = dask.array.blockwise(function, dims, *indexed, new_axes=more, align_arrays=False, meta=meta)
        found = xr.DataArray(values, dims=dims)
        if len(sums) == instants.averages.shape[0]:
            return found
        return averaging.mixed(found, "sample", instants.averages, "sample").transpose(*dims)

    emission = means(maps, 0) if count is None else means(maps, slice(count), region=count)
    if _ground(ds) == "seen" or ionosphere.has_ionosphere(ds):
        return Response(emission, means(None, -2), means(None, -1))
    whole = xr.ones_like(emission.isel(region=0, missing_dims="ignore"))
    return Response(emission, whole, whole)


def _sky_maps(ds: xr.Dataset, build: Callable[..., SkyMaps] = whole_sky, *regions: object) -> Delayed:
    """The task that gives the sky of `ds` on its raw channels, in the operator's form."""
    arrays = pixel_spectra(ds, averaging.channel_freq(ds).to_numpy().ravel())
    return task(build, task(PixelSpectra, *arrays), *regions)


def sky_response(ds: xr.Dataset, directivity: xr.DataArray) -> Response:
    """The response to the full-resolution sky. `ds` must have passed `check_observation`."""
    return _per_sample(ds, directivity, _sky_maps(ds))


def region_response(
    ds: xr.Dataset,
    directivity: xr.DataArray,
    labels: Labels | Delayed,
    count: int,
    within: Labels | None = None,
    parts: int = 0,
) -> Response:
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
    if not with_sky:
        ds = as_power_law(ds).assign(
            sky_temperature=xr.ones_like(ds.sky_temperature) + T_CMB,
            spectral_index=xr.zeros_like(ds.spectral_index),
        )
    grid, instants, channels = sky_grid(ds), spans.instants(ds), averaging.channel_freq(ds)
    # Neighbours in sidereal time or in frequency see nearly the same pixels, so one stands for each group.
    rotations, positions = sidereal.gathered(
        to_local(instants.times, locate(ds), grid.frame), _MOST_SHARE_TIMES
    )
    groups = averaging.members(positions, len(rotations)) @ instants.averages.T
    weights = averaging.mixed(averaging.sample_weights(ds), "sample", groups, "sample")
    weights = weights.transpose("sample", *channels.dims).data.reshape(len(rotations), -1)
    step = -(-channels.size // _MOST_SHARE_CHANNELS)
    weights = (
        np.pad(weights, ((0, 0), (0, -channels.size % step))).reshape(len(rotations), -1, step).sum(axis=-1)
    )
    kept = np.minimum(np.arange(weights.shape[1]) * step + step // 2, channels.size - 1)
    power = _antenna_arguments(ds, ds.directivity)[0]
    ds = ds.drop_dims(["freq", "subchannel"], errors="ignore").assign(
        freq=channels.to_numpy().ravel()[kept],
        directivity=(
            ("freq", "theta", "phi"),
            power.reshape(-1, *power.shape[-2:])[kept if step > 1 else slice(None)],
        ),
    )
    chunks = tuple(_runs(len(rotations), len(rotations), ds.sizes["pixel"])), -1, -1
    shares = dask.array.from_array(rotations, chunks).map_blocks(
        _shares,
        dask.array.asarray(weights[..., None]).rechunk(chunks),
        task(_checked_antenna, *_antenna_arguments(ds, ds.directivity if with_beam else isotropic_beam(ds))),
        task(_directions, grid.nside, grid.nested),
        _sky_maps(ds),
        chunks=(1, ds.sizes["pixel"], 1),
        meta=np.empty((0, 0, 0)),
    )
    return shares.sum(axis=(0, 2), split_every=4)
