"""How the data respond to each error in the budget: all that a fit needs in place of sky and beam."""

from functools import partial

import healpy
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xr21cm.core.constants import T_CMB
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.core.templates import Templates, quantity_of, template
from xr21cm.forward import ensemble, partition, stand_in, surroundings
from xr21cm.forward.budget import MODE_DIMS, Budget, budget_of, has_budget
from xr21cm.forward.response import (
    Grid,
    check_observation,
    lazy_array,
    region_response,
    sky_grid,
    sky_response,
    task,
)
from xr21cm.forward.sun import sun_temperature
from xr21cm.spectra import averaging, tracing
from xr21cm.uncertainty import instrument
from xr21cm.uncertainty.fields import CELL_NSIDE, PATCH_NSIDE

Labels = NDArray[np.int32]
# A mode's share of the responses at +1 and -1 deviation. The square of a normal has an rms of root 3.
_DIFFERENCES = {"": (0.5, -0.5), " squared": (0.75**0.5, 0.75**0.5)}
_LINEAR = ("ground",)


def parents(grid: Grid, nside: int) -> Labels:
    """The nested index, at `nside` or the sky's own if that is less, of the cell that holds each pixel."""
    pixels = np.arange(12 * grid.nside**2)
    nested = pixels if grid.nested else healpy.ring2nest(grid.nside, pixels)
    return (nested // (grid.nside // min(nside, grid.nside)) ** 2).astype(np.int32)


def _power_laws(temperature: Floats, index: Floats, labels: Labels, log_x: Floats) -> Floats:
    """The mean of x^-index over the emission of each label, to second order, as (*channel, label)."""
    weight = temperature - T_CMB + 1e-30
    total, first, second = (np.bincount(labels, weight * index**power) for power in range(3))
    mean, log_x = first / total, log_x[..., None]
    return np.exp((second / total - mean**2) * log_x**2 / 2 - mean * log_x)


def _as_data(ds: xr.Dataset, per_sample: xr.DataArray) -> xr.DataArray:
    return averaging.whole_channels(averaging.as_data(ds, per_sample)).drop_attrs(deep=False)


def _by_parent(ds: xr.Dataset, nside: int) -> tuple[xr.DataArray, xr.DataArray]:
    """Averaged like the data, the emission that comes from each `region` at `nside`, and the fixed offset."""
    grid, channels = sky_grid(ds), averaging.channel_freq(ds)
    labels, count = task(parents, grid, nside), 12 * min(nside, grid.nside) ** 2
    seen = surroundings.templates(ds, partial(region_response, labels=labels, count=count))
    log_x = np.log(channels.to_numpy() / float(ds.reference_freq))
    laws = task(_power_laws, ds.sky_temperature.data, ds.spectral_index.data, labels, log_x)
    spectra = xr.Variable((*channels.dims, "region"), lazy_array(laws, (*channels.shape, count)))
    emission = averaging.whole_channels(averaging.as_data(ds, seen["emission"]) * spectra)
    return emission.drop_attrs(deep=False), _as_data(ds, seen["offset"])


def moved_beams(ds: xr.Dataset, worlds: list[instrument.Errors]) -> xr.DataArray:
    """The directivity of `ds` under each world's errors, along `beam_mode`."""
    channels = averaging.channel_freq(ds)
    power = ds.directivity.transpose(*channels.dims, "theta", "phi")
    axes = channels.to_numpy().astype(float), power.theta.to_numpy(), power.phi.to_numpy()
    beams = lazy_array(
        task(partial(instrument.true_beams, worlds=worlds), power.data, *axes), (len(worlds), *power.shape)
    )
    return xr.DataArray(beams, {"theta": power.theta, "phi": power.phi}, ("beam_mode", *power.dims))


def _instrument_modes(ds: xr.Dataset, budget: Budget) -> tuple[list[str], list[xr.DataArray]]:
    """The names of the modes, and the change that each makes in each patch's emission and in the offset.

    An error has its first and second difference as modes. Each beam of an ensemble is a mode too.
    """
    members = ensemble.directivities(ds) if "beam_ensemble" in ds.variables else None
    ds = ds.drop_dims("beam_mode", errors="ignore")
    of_beam, around = instrument.beam_deviations(budget), instrument.surroundings_deviations(ds, budget)
    steps = [{name: sign * each} for name, each in (of_beam | around).items() for sign in (1, -1)]
    beams = moved_beams(ds, [{}, *steps[: 2 * len(of_beam)]])
    runs = [_by_parent(ds.assign(directivity=beams), PATCH_NSIDE)]
    runs += [
        _by_parent(instrument.with_surroundings(ds, each), PATCH_NSIDE) for each in steps[2 * len(of_beam) :]
    ]
    count = 0 if members is None else members.sizes["beam_mode"]
    if members is not None:
        runs.append(_by_parent(ds.assign(directivity=members), PATCH_NSIDE))
    modes = {}
    for position, name in enumerate(of_beam | around):
        for suffix, pair in list(_DIFFERENCES.items())[: 1 if name in _LINEAR else 2]:
            modes[name + suffix] = np.pad(pair, (2 * position, len(steps) + count - 2 * position - 2))
    for member in range(count):
        modes[f"ensemble {member}"] = np.eye(len(steps) + count)[len(steps) + member] / np.sqrt(count)
    table = np.reshape(list(modes.values()), (len(modes), len(steps) + count))
    mixing = xr.DataArray(np.column_stack([-table.sum(axis=1), table]), dims=("error_mode", "beam_mode"))
    stacks = (
        xr.concat(each, "beam_mode", coords="minimal", compat="override") for each in zip(*runs, strict=True)
    )
    return list(modes), [
        xr.dot(each.chunk(beam_mode=-1), mixing, dim="beam_mode", optimize=True) for each in stacks
    ]


def error_modes(ds: xr.Dataset) -> xr.Dataset:
    """Add the response of the data to the stated sky, and to each error in the budget. This is lazy.

    The model is `stated_emission` + `offset` + `sky_fraction` times the signal. `cell_kernel` splits the
    emission among the cells of a coarse grid. `mode_kernel` and `mode_offset` are the changes in the emission
    of each larger patch, and in the offset, for one deviation of each `error_mode` of the instrument.
    """
    check_observation(ds)
    stated: Templates = {}
    for name, each in surroundings.averaged(ds, surroundings.templates(ds, sky_response)).items():
        emitted = quantity_of(name, each) == "emission"
        stated |= template("stated_emission", each, each.attrs.get("slope_in")) if emitted else {name: each}
    kept = instrument.thinned(ds.directivity)
    narrow = stand_in.fewer_subchannels(ds)
    coarse = stand_in.fewer_times(instrument.any_ground(narrow.sel(theta=kept.theta, phi=kept.phi)))
    names, (slopes, offsets) = _instrument_modes(coarse, budget_of(ds))
    cells = _by_parent(coarse, CELL_NSIDE)[0]
    nside = healpy.npix2nside(cells.sizes["region"])
    colatitude, longitude = np.degrees(healpy.pix2ang(nside, np.arange(cells.sizes["region"]), nest=True))
    ds = ds.assign(stated).assign(
        cell_kernel=cells.astype(np.float32).rename(region="cell"),
        mode_kernel=slopes.astype(np.float32).rename(region="patch").transpose(..., "error_mode", "patch"),
        mode_offset=offsets.astype(np.float32),
        sun_kernel=_as_data(narrow, sun_temperature(narrow)).astype(np.float32),
    )
    frame = {"frame": sky_grid(ds).frame}
    return label(
        ds.assign_coords(
            error_mode=np.array(names, dtype=str),
            cell_colatitude=("cell", colatitude, frame),
            cell_longitude=("cell", longitude, frame),
        )
    )


def _region_sums(
    temperature: Floats, index: Floats, cells: Labels, regions: Labels, shape: tuple[int, int]
) -> Floats:
    pairs, emission = np.ravel_multi_index((cells, regions), shape), temperature - T_CMB + 1e-30
    return np.array(
        [np.bincount(pairs, each, np.prod(shape)).reshape(shape) for each in (emission, emission * index)]
    )


def with_region_errors(ds: xr.Dataset) -> xr.Dataset:
    """Add how a partition, if `ds` has one, divides each cell's emission, and each region's stated index."""
    if not (has_budget(ds) and "region_index" in ds and "region" in ds.dims):
        return ds
    grid = sky_grid(ds)
    shape = 12 * min(CELL_NSIDE, grid.nside) ** 2, ds.sizes["region"]
    if shape[1] != ds.region_index.attrs.get("regions", shape[1]):
        raise InputError("The region axis was cut, so part of the sky is missing. Partition again instead.")
    maps = (
        ds.sky_temperature.data,
        ds.spectral_index.data,
        task(parents, grid, CELL_NSIDE),
        ds.region_index.data,
    )
    emission, moment = lazy_array(task(partial(_region_sums, shape=shape), *maps), (2, *shape))
    index = moment.sum(axis=0) / np.maximum(emission.sum(axis=0), 1e-300)
    return label(
        ds.assign(region_emission=(("cell", "region"), emission), region_stated_index=("region", index))
    )


def kernel(ds: xr.Dataset) -> xr.Dataset:
    """Add all that a fit needs in place of the sky and the beam, which may then be dropped.

    After a partition that is `kernel(freq, lst, region)`, `sky_fraction`, `offset` and `index_range`
    (Tutt et al. 2026, Eq. 6). The model is the sum over regions of kernel (freq / reference_freq)^-beta, plus
    offset, plus sky_fraction times the signal.

    Under an error budget, which needs no partition, it is `stated_emission`, `sky_fraction` and `offset`, and
    the response to errors in each `cell` of the sky and each `error_mode` of the instrument. For over four
    million raw values those are left to the fit, or to another call once the data are integrated.
    """
    if not has_budget(ds):
        return partition.kernel(ds)
    ds = ds.drop_dims(MODE_DIMS, errors="ignore")
    check_observation(ds.drop_vars("kernel", errors="ignore"))
    ds = partition.kernel(ds) if "region_index" in ds else tracing.fingerprinted(ds)
    if "lst" in ds.dims and averaging.sample_weights(ds).size > averaging.LARGE:
        return ds
    return with_region_errors(error_modes(ds))
