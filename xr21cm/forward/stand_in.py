"""Averaged observations with fewer raw samples, for responses that may be out by a map's pixel noise.

The weights are carried to a few nodes by interpolation, so the pattern that flags leave is kept.
"""

import numpy as np
import xarray as xr
from numpy.polynomial import legendre
from scipy import sparse

from xr21cm.core.geometry import sidereal_time
from xr21cm.core.sites import locate
from xr21cm.spectra import averaging, spans

_TIMES_PER_DAY = 192


def fewer_subchannels(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with two of each bin's channels and one more for each MHz, and nothing on them but the beam."""
    if "subchannel" not in ds.dims or "sample_weight" not in ds.variables:
        return ds
    freq = averaging.channel_freq(ds).to_numpy()
    count = 2 + int(np.ceil(np.ptp(freq, axis=1).max()))
    if 2 * count > freq.shape[1]:
        return ds
    # Short bins are padded with their last channel.
    kept = np.round(np.outer(freq.argmax(axis=1), np.linspace(0, 1, count))).astype(int)
    middle, half = freq.mean(axis=1, keepdims=True), np.ptp(freq).clip(1e-9) / len(freq)
    powers = legendre.legvander((freq - middle) / half, count - 1)
    at_nodes = np.take_along_axis(powers, kept[..., None], axis=1)
    to_nodes = xr.DataArray(
        powers @ np.linalg.pinv(at_nodes, rcond=1e-12), dims=("freq", "subchannel", "node")
    )
    weight = xr.dot(ds.sample_weight.reset_coords(drop=True), to_nodes, dim="subchannel")
    power = ds.directivity.transpose("freq", "subchannel", ...)
    flat = power.data.reshape(-1, *power.shape[2:])[
        (kept + freq.shape[1] * np.arange(len(freq))[:, None]).ravel()
    ]
    return (
        ds.drop_dims("subchannel")
        .assign_coords(channel_freq=(("freq", "subchannel"), np.take_along_axis(freq, kept, axis=1)))
        .assign(
            sample_weight=weight.rename(node="subchannel"),
            directivity=(power.dims, flat.reshape(*kept.shape, *power.shape[2:])),
        )
    )


def fewer_times(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with its samples shared out, within their own bins, over even steps through one sidereal day."""
    if "sample_weight" not in ds.variables or "ionosphere_time" in ds.dims or "time" in ds.variables:
        return ds
    ds, site = averaging.without_cut_samples(ds), locate(ds)
    instants = spans.instants(ds)
    origin = np.sort(instants.times)[[instants.times.size // 2]]
    hours = (sidereal_time(instants.times, site) - sidereal_time(origin, site) + 12) % 24
    step, fraction = np.divmod(hours * _TIMES_PER_DAY / 24, 1)
    bins = ds.sample_lst.to_numpy()[instants.sample] if "sample_lst" in ds.variables else 0 * hours
    pairs = np.column_stack([np.tile(bins, 2), np.append(step, step + 1)])
    nodes, rows = np.unique(pairs, axis=0, return_inverse=True)
    if 2 * len(nodes) > hours.size:
        return ds
    linear = sparse.csr_array((np.append(1 - fraction, fraction), (rows, np.tile(np.arange(hours.size), 2))))
    weight = averaging.mixed(
        ds.sample_weight.reset_coords(drop=True), "sample", linear @ instants.averages.T, "sample"
    )
    seconds = (nodes[:, 1] / _TIMES_PER_DAY - 0.5) * site.sidereal_day
    coords = {"sample_time": ("sample", origin + (1e3 * seconds).astype("timedelta64[ms]"))}
    coords |= {"sample_lst": ("sample", nodes[:, 0])} if "sample_lst" in ds.variables else {}
    bare = ds.drop_dims("sample").drop_vars(["averaged_times", "antenna_temperature"], errors="ignore")
    return bare.assign_coords(coords).assign(sample_weight=weight)
