"""Averages over LST and frequency that treat data and model alike."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import in_units, time_span
from xr21cm.spectra import averaging, tracing
from xr21cm.spectra.filling import check_unfilled
from xr21cm.spectra.raw import CALIBRATION_MODES
from xr21cm.spectra.steps import flag_steps

_SPECTRA = ("antenna_temperature", "foreground_temperature")
_UNWEIGHTED = ("directivity", "beam_fingerprint", "sample_weight")


def integrate(ds: xr.Dataset) -> xr.Dataset:
    """Average data and model over `lst` with the data's weights. `weight` becomes their sum.

    Where there is no beam or kernel to follow uneven flags, the steps that they would leave are taken out.
    """
    return label(tracing.traced(_integrated(_checked(ds))))


def _checked(ds: xr.Dataset) -> xr.Dataset:
    ds = label(tracing.untraced(ds))
    averaging.check_average(ds)
    check_unfilled(ds)
    return averaging.in_chunks(ds)


def _integrated(ds: xr.Dataset) -> xr.Dataset:
    if "lst" not in ds.dims:
        return ds
    result = _combine_times(ds, np.zeros(ds.sizes["lst"], dtype=int), np.zeros(1)).squeeze("lst", drop=True)
    result = result.drop_vars("sample_lst", errors="ignore")
    if "sample_time" in result.variables:
        result = averaging.mark_averaged(result)
        if "kernel" in result:
            result.kernel.attrs["averaged_times"] = result.averaged_times.item()
    return result


def bin(ds: xr.Dataset, lst: ArrayLike | None = None, freq: ArrayLike | None = None) -> xr.Dataset:
    """Average data and model in bins, with the data's weights. `weight` becomes their sum.

    Parameters
    ----------
    lst
        A width in hours, or text such as "20min". Edges are its multiples, and nights are combined.
    freq
        A width in MHz, from half a channel below the first. The model is still evaluated on the original
        channels, which move to the dimension `subchannel`.
    """
    if lst is None and freq is None:
        raise InputError("Give a bin width: lst= in hours, freq= in MHz, or both.")
    ds = _checked(ds)
    if lst is not None:
        hours = time_span(lst, "lst") / np.timedelta64(1, "h") if isinstance(lst, str) else lst
        ds = _bin_lst(ds, _width(hours, "h", "lst"))
    if freq is not None:
        ds = _bin_freq(ds, _width(freq, "MHz", "freq"))
    return label(tracing.traced(ds))


def _width(value: ArrayLike, unit: str, name: str) -> float:
    width = in_units(value, unit, name)
    if width.ndim or not 0 < width < np.inf:
        raise InputError(f"{name} must be one positive bin width in {unit}; got {value!r}.")
    return float(width)


def _is_averaged(ds: xr.Dataset) -> bool:
    return "antenna_temperature" in ds and "lst" not in ds.antenna_temperature.dims


def _bin_lst(ds: xr.Dataset, width: float) -> xr.Dataset:
    if "lst" not in ds.indexes or _is_averaged(ds):
        raise InputError("Binning in lst needs data with that coordinate. Give a site, or use resolved=True.")
    numbers, positions = np.unique(np.floor(ds.lst.to_numpy() % 24 / width + 1e-9), return_inverse=True)
    centres = (numbers * width + np.minimum((numbers + 1) * width, 24)) / 2
    # Bins run on from the widest gap, so that a night that crosses 24 h stays in order.
    first = np.round(np.diff(centres, prepend=centres[-1] - 24), 9).argmax()
    return _combine_times(ds, (positions - first) % centres.size, np.roll(centres, -first))


def _with_record(ds: xr.Dataset, weight: xr.DataArray) -> xr.Dataset:
    """`ds` with the raw times and their weights, if it has times."""
    if "time" not in ds.variables and "sample_time" not in ds.variables:
        return ds
    ds = averaging.without_cut_samples(ds)
    record = averaging.sample_weights(ds.assign(weight=weight))
    # Rounding a weight by 3e-8 moves a mean of many by microkelvins.
    recorded = ds.assign(sample_weight=record.astype(np.float32) if record.size > averaging.LARGE else record)
    if "sample_time" in ds.variables:
        return recorded
    times = [name for name in ("time", *averaging.BOUNDS) if name in ds.variables]
    return recorded.assign_coords({f"sample_{name}": ("sample", ds[name].to_numpy()) for name in times})


def _weighted(values: xr.DataArray, share: xr.DataArray, weight: xr.DataArray) -> xr.DataArray:
    """`values` times their shares. A flagged datum adds nothing, whatever it holds."""
    if values.dtype.kind not in "biufc":
        raise InputError(f"{values.name} holds {values.dtype}, which cannot be averaged. Drop it first.")
    counted = weight if values.name == "antenna_temperature" else share
    counted, share = (averaging.chunked_like(each, values) for each in (counted, share))
    return values.reset_coords(drop=True).where(counted > 0, 0) * share


def _finished(old: xr.Dataset, new: xr.Dataset, total: xr.DataArray) -> xr.Dataset:
    """`new` with the summed weights, its empty bins flagged, and the attributes of `old`."""
    if "antenna_temperature" in new:
        new["antenna_temperature"] = new.antenna_temperature.where(total > 0)
    if "antenna_temperature" in new or "weight" in old.variables:
        new["weight"] = total
    for name in set(old.data_vars) & set(new.data_vars):
        new[name].attrs = dict(old[name].attrs)
    return new.transpose("freq", "lst", ..., missing_dims="ignore")


def _combine_times(ds: xr.Dataset, positions: np.ndarray, centres: np.ndarray) -> xr.Dataset:
    weight = averaging.data_weights(ds)
    each = weight * xr.DataArray(np.ones(positions.size), dims="lst")
    ds = _with_record(ds, each)
    if "sample_time" in ds.variables:
        earlier = (
            ds.indexes["lst"].get_indexer(ds.sample_lst) if "sample_lst" in ds.variables else slice(None)
        )
        ds = ds.assign_coords(sample_lst=("sample", centres[positions[earlier]]))
    share = averaging.shares(each, "lst", positions, centres.size)
    result = ds.drop_dims("lst").assign_coords(lst=centres)
    for name, values in ds.data_vars.items():
        if "lst" in values.dims and name != "weight":
            mean = averaging.sum_bins(_weighted(values, share, each), "lst", positions, centres.size)
            if name in _SPECTRA and not averaging.has_model(ds):
                mean = mean - flag_steps(ds, values, each, positions)
            result[name] = mean
    already_summed = _is_averaged(ds) and "lst" not in weight.dims
    total = weight if already_summed else averaging.sum_bins(each, "lst", positions, centres.size)
    return _finished(ds, result, total)


def _split(values: xr.DataArray, members: np.ndarray) -> xr.DataArray:
    """`values` on the (freq, subchannel) grid of channel numbers `members`."""
    values = values.transpose("freq", ...)
    data = values.data[members.ravel()].reshape(*members.shape, *values.shape[1:])
    return xr.DataArray(data, dims=("freq", "subchannel", *values.dims[1:]), attrs=values.attrs)


def _bin_freq(ds: xr.Dataset, width: float) -> xr.Dataset:
    if "subchannel" in ds.dims:
        raise InputError("The channels are binned already. Bin the original ones once, to the final width.")
    ds = _integrated(ds) if _is_averaged(ds) else ds
    if not ds.indexes["freq"].is_monotonic_increasing:
        ds = ds.sortby("freq")
    ds = _with_record(ds, averaging.data_weights(ds))
    if "time" in ds.variables:
        if not ds.indexes["lst"].is_unique:
            raise InputError("Two samples have exactly the same lst. Bin in lst too, or remove the repeat.")
        ds = ds.assign_coords(sample_lst=("sample", ds.lst.to_numpy()))
    freq = ds.freq.to_numpy().astype(float)
    step = np.median(np.diff(freq)) if freq.size > 1 else width
    _, starts, counts = np.unique(
        np.floor((freq - freq[0] + step / 2) / width), return_index=True, return_counts=True
    )
    # Short bins are padded with their last channel, at no weight.
    offsets = np.arange(counts.max())
    members = starts[:, None] + np.minimum(offsets, counts[:, None] - 1)
    real = xr.DataArray(offsets < counts[:, None], dims=("freq", "subchannel"))
    split = ds.drop_dims("freq").assign(
        {name: _split(values, members) for name, values in ds.data_vars.items() if "freq" in values.dims}
    )
    weight = _split(averaging.data_weights(ds), members).where(real, 0)
    total = weight.sum("subchannel")
    share = (weight / total.where(total > 0)).fillna(real / real.sum("subchannel"))
    result = split.drop_dims("subchannel")
    for name, values in split.data_vars.items():
        if name in _UNWEIGHTED:
            result[name] = values.where(real, 0) if name == "sample_weight" else values
        elif name in CALIBRATION_MODES:
            # They have no times, and so are not spread over them before the sum.
            result[name] = xr.dot(values, share, dim="subchannel", optimize=True)
        elif "subchannel" in values.dims and name != "weight":
            scaled = _weighted(
                values, share if name != "true_signal_temperature" else real / real.sum("subchannel"), weight
            )
            result[name] = (
                scaled if values.attrs.get("role") == "factor" else averaging.whole_channels(scaled)
            )
    if "sky_fraction" not in result and ("kernel" in ds or "directivity" not in ds):
        result["sky_fraction"] = share
    result = _finished(ds, result, total).assign_coords(
        freq=np.add.reduceat(freq, starts) / counts, channel_freq=(("freq", "subchannel"), freq[members])
    )
    return result
