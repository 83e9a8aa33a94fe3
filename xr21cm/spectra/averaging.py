"""The record of which samples an average covers, and with which weights.

Binned and integrated Datasets keep their raw times on `sample` and their raw channels on `subchannel`, so a
model made later is averaged exactly as the data were.
"""

import hashlib
from collections.abc import Callable

import numpy as np
import xarray as xr
from scipy import sparse

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, Times

BOUNDS = ("time_start", "time_end")
# Larger arrays are worked on in runs of channels, so that no step holds several copies of them.
LARGE = 2**22
_VALUES_PER_CHUNK = 2**19


def in_chunks(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with its large data as lazy runs of channels."""
    return ds.assign(
        {
            name: _viewed(values.variable.transpose("freq", "lst"))
            for name, values in ds.data_vars.items()
            if set(values.dims) == {"freq", "lst"} and values.size > LARGE and values.chunks is None
        }
    )


def _viewed(values: xr.Variable) -> xr.Variable:
    """Chunks that are views, where `chunk` would hash and copy the array."""
    import dask
    import dask.array

    step, whole = 2 ** (_VALUES_PER_CHUNK // values.sizes["lst"]).bit_length(), values.to_numpy()
    views = np.split(whole, range(step, len(whole), step))
    runs = [
        dask.array.from_delayed(dask.delayed(view, traverse=False), view.shape, view.dtype) for view in views
    ]
    return values.copy(deep=False, data=dask.array.concatenate(runs))


def channel_freq(ds: xr.Dataset) -> xr.DataArray:
    """The frequencies at which the model is evaluated, on (freq) or (freq, subchannel)."""
    if "freq" not in ds.dims or "freq" not in ds.coords:
        raise InputError(
            "The Dataset needs a freq dimension with its coordinate. Keep one channel as freq=[...]."
        )
    return (
        ds.channel_freq.transpose("freq", ...) if "channel_freq" in ds.variables else ds.freq
    ).reset_coords(drop=True)


def _sample_positions(ds: xr.Dataset) -> np.ndarray:
    """Each recorded sample's position along `lst`, or -1 if its bin has been cut away."""
    if "sample_lst" not in ds.variables:
        return np.zeros(ds.sizes["sample"], dtype=int)
    if "lst" not in ds.indexes or not ds.indexes["lst"].is_unique:
        raise InputError(
            "The LST bins were reduced, repeated or joined with plain xarray. Use .reach.bin again."
        )
    return ds.indexes["lst"].get_indexer(ds.sample_lst.to_numpy())


def without_cut_samples(ds: xr.Dataset) -> xr.Dataset:
    """`ds` without the recorded samples whose bins are gone."""
    return ds.isel(sample=_sample_positions(ds) >= 0) if "sample_lst" in ds.variables else ds


def sample_times(ds: xr.Dataset, name: str = "time") -> Times:
    """The UTC time, or one of the `BOUNDS`, of every sample that `ds` covers."""
    name = f"sample_{name}" if "sample_time" in ds.variables else name
    if name not in ds.variables or ds[name].ndim != 1 or not ds[name].size:
        raise InputError(
            "This step needs the observation's times. Keep one time as lst=[...], not as a scalar."
        )
    return without_cut_samples(ds)[name].to_numpy()


def seconds(times: Times) -> Times:
    """Times to the nearest second, which survives any NetCDF encoding."""
    return (times + np.timedelta64(500, "ms")).astype("datetime64[s]")


def describe_times(times: np.ndarray) -> str:
    """A summary that differs for any other set of times."""
    ordered = np.sort(np.ravel(times))
    if ordered.dtype.kind == "M":
        ordered = seconds(ordered)
    digest = hashlib.sha256(ordered.tobytes()).hexdigest()[:12]
    return (
        f"{ordered.size} times from {ordered[0]} to {ordered[-1]} ({digest})" if ordered.size else "no times"
    )


def mark_averaged(ds: xr.Dataset) -> xr.Dataset:
    """Record that the data are an average over all the times that `ds` has now."""
    times = describe_times(sample_times(ds))
    ds = ds.assign_coords(averaged_times=times)
    if "antenna_temperature" in ds:
        # The attribute follows the data into another Dataset; the coordinate survives arithmetic.
        ds["antenna_temperature"] = ds.antenna_temperature.assign_attrs(averaged_times=times)
    return ds


def check_average(ds: xr.Dataset) -> None:
    """Refuse data that were averaged over other times than the ones the model would cover."""
    records = set(np.ravel(ds.averaged_times).tolist()) if "averaged_times" in ds.variables else set()
    data = ds.get("antenna_temperature")
    if data is not None and "averaged_times" in data.attrs:
        records.add(data.attrs["averaged_times"])
    if not records:
        return
    if data is not None and "lst" in data.dims:
        raise InputError(
            "antenna_temperature is an average over time that has been copied along lst. "
            "Join observations with xr21cm.concat before averaging, or fit them with xr21cm.fit([...])."
        )
    times = ds.variables.get("sample_time", ds.variables.get("time"))
    if times is not None:
        present = describe_times(times.to_numpy())
    elif "lst" in ds.dims:
        present = "an lst axis with no times"
    else:
        # A kernel that was averaged with plain xarray has no times left to compare.
        present = (
            ds.kernel.attrs.get("averaged_times", "times that are not recorded") if "kernel" in ds else ""
        )
    if records != {present} and (present or len(records) > 1):
        raise InputError(
            f"antenna_temperature is an average over {' and '.join(sorted(records))}, but lst and the model "
            f"cover {present}. Select times before averaging, and average with .reach.integrate()."
        )


def has_model(ds: xr.Dataset) -> bool:
    """Whether `ds` has, or can make, a model that is averaged with the data's own weights."""
    return any(name in ds for name in ("kernel", "cell_kernel", "directivity"))


def data_weights(ds: xr.Dataset) -> xr.DataArray:
    """The weight of each value, which is 0 where it is flagged or not finite."""
    weight = ds.weight.fillna(0) if "weight" in ds.variables else xr.ones_like(ds.freq, dtype=float)
    if "antenna_temperature" in ds:
        weight = weight.where(np.isfinite(ds.antenna_temperature), 0)
    return weight.reset_coords(drop=True).drop_attrs(deep=False).astype(float)


def check_weights(weights: Floats) -> Floats:
    if not np.isfinite(weights).all() or weights.min() < 0:
        raise InputError("weight has negative or infinite values. It is an inverse variance; use 0 to flag.")
    return weights


def _along(
    function: Callable[[np.ndarray], np.ndarray], values: xr.DataArray, dim: str, new: str, size: int
) -> xr.DataArray:
    """Replace `dim` by `new`, with a function of arrays whose first axis it is. Lazy values stay lazy."""
    result = xr.apply_ufunc(
        lambda block: np.moveaxis(function(np.moveaxis(block, -1, 0)), 0, -1),
        values.drop_vars(dim, errors="ignore"),
        input_core_dims=[[dim]],
        output_core_dims=[["bin"]],
        dask="parallelized",
        output_dtypes=[np.result_type(values.dtype, float)],
        dask_gufunc_kwargs={"output_sizes": {"bin": size}, "allow_rechunk": True},
    )
    return result.rename(bin=new)


def mixed(values: xr.DataArray, dim: str, matrix: sparse.sparray, new: str) -> xr.DataArray:
    """A (`new`, `dim`) matrix times `values`."""
    runs = values.variable.chunksizes.get(dim, ())
    if len(runs) > 1 and matrix.shape[0] <= runs[0]:
        # Adding up the runs of `dim` one by one never holds them all.
        dense = xr.DataArray(matrix.toarray(), dims=("bin", dim))
        return xr.dot(values.drop_vars(dim, errors="ignore"), dense, dim=dim, optimize=True).rename(bin=new)

    def product(block: np.ndarray) -> np.ndarray:
        return (matrix @ block.reshape(len(block), -1)).reshape(matrix.shape[0], *block.shape[1:])

    return _along(product, values, dim, new, matrix.shape[0])


def members(positions: np.ndarray, count: int) -> sparse.csr_array:
    """The (bin, member) matrix that sums into `count` bins."""
    entries = np.ones(positions.size), (positions, np.arange(positions.size))
    return sparse.csr_array(entries, shape=(count, positions.size))


def sum_bins(values: xr.DataArray, dim: str, positions: np.ndarray, count: int) -> xr.DataArray:
    """Sum along `dim` into `count` bins on `lst`."""
    return mixed(values, dim, members(positions, count), "lst")


def _for_members(values: xr.DataArray, dim: str, positions: np.ndarray) -> xr.DataArray:
    """Each bin's value on `lst`, for each of its members along `dim`."""
    return _along(lambda block: block[positions], values, "lst", dim, positions.size)


def chunked_like(weight: xr.DataArray, values: xr.DataArray) -> xr.DataArray:
    """`weight` in the runs of channels of lazy `values`, which are larger and so should not be cut again."""
    runs = values.variable.chunksizes.get("freq", ())
    return (
        weight.copy(data=weight.variable.chunk({"freq": runs}).data)
        if (len(runs) > 1 or (runs and weight.chunks)) and "freq" in weight.dims
        else weight
    )


def shares(weight: xr.DataArray, dim: str, positions: np.ndarray, count: int) -> xr.DataArray:
    """Weights scaled to sum to 1 in each bin. A bin that is all flagged is averaged evenly."""
    weight = weight.drop_vars(dim, errors="ignore")
    total = sum_bins(whole_channels(weight), dim, positions, count)
    sizes = xr.DataArray(np.bincount(positions, minlength=count), dims="lst")
    empty = total == 0
    total = total + empty * sizes * weight.sizes.get("subchannel", 1)
    return (weight + _for_members(1.0 * empty, dim, positions)) / _for_members(total, dim, positions)


def sample_weights(ds: xr.Dataset) -> xr.DataArray:
    """The weight of every raw (sample, channel), following any later change to `weight`."""
    ds = in_chunks(without_cut_samples(ds))
    weight = ds.weight.fillna(0).reset_coords(drop=True) if "weight" in ds.variables else xr.DataArray(1.0)
    if "sample_weight" not in ds.variables:
        samples = xr.DataArray(np.ones(len(sample_times(ds))), dims="sample")
        if "lst" in weight.dims:
            weight = weight.drop_vars("lst").rename(lst="sample")
        return weight * samples * xr.ones_like(channel_freq(ds), dtype=float)
    positions = _sample_positions(ds)
    if "lst" in weight.dims:
        weight = _for_members(weight, "sample", positions)
    return weight * shares(
        ds.sample_weight.reset_coords(drop=True), "sample", positions, ds.sizes.get("lst", 1)
    )


def unevenly_flagged(ds: xr.Dataset) -> bool:
    """Whether some average has a sample that only part of its unflagged channels share."""
    ds = without_cut_samples(ds)
    used, positions = whole_channels(ds.sample_weight.reset_coords(drop=True)) > 0, _sample_positions(ds)
    in_bin = _for_members(sum_bins(used, "sample", positions, ds.sizes.get("lst", 1)), "sample", positions)
    return bool((~used & used.any("freq") & (in_bin > 0)).any())


def as_data(ds: xr.Dataset, per_sample: xr.DataArray) -> xr.DataArray:
    """Average a model on raw samples as the data were. Each subchannel keeps its share of its bin."""
    if "sample_weight" not in ds.variables:
        return per_sample.rename(sample="lst").transpose("freq", "lst", ...)
    check_average(ds)
    ds = without_cut_samples(ds)
    positions, count = _sample_positions(ds), ds.sizes.get("lst", 1)
    weight = chunked_like(ds.sample_weight.reset_coords(drop=True), per_sample)
    weighted = per_sample * shares(weight, "sample", positions, count)
    binned = sum_bins(weighted, "sample", positions, count).transpose("freq", "lst", ...)
    return binned if "lst" in ds.dims else binned.squeeze("lst")


def whole_channels(values: xr.DataArray) -> xr.DataArray:
    """Sum over subchannels, where there are any."""
    return values.sum("subchannel", skipna=False) if "subchannel" in values.dims else values
