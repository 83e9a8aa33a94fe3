"""`.reach.flag`: weight 0 for interference."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import Floats, frequencies, in_units
from xr21cm.core.settings import number
from xr21cm.spectra import interference
from xr21cm.spectra.averaging import check_weights
from xr21cm.spectra.outliers import MIN_POINTS, Mask

# MHz
BANDS: Mapping[str, tuple[float, float]] = {
    "fm": (87.5, 108.0),
    "airband": (108.0, 137.0),
    "orbcomm": (137.0, 138.0),
    "amateur": (144.0, 148.0),
}
# Spectra are searched in blocks, which bounds the memory.
_BLOCK_SPECTRA, _BLOCK_VALUES = 512, 2**21


def flag(ds: xr.Dataset, *, threshold: float | None = None, bands: Any = ()) -> xr.Dataset:
    """Set `weight` to 0 at spikes, persistent lines and broadband bursts. Dask arrays stay lazy.

    It searches `antenna_temperature`, or `switch_ratio` if there is none, and changes neither. The noise is
    measured from the data. Anything smooth in frequency and steady in time is kept, as a cosmic signal is.

    Parameters
    ----------
    threshold
        For spikes and lines, in deviations. By default it is 4, lowered as far as 2.8 where many spikes are
        faint, and raised where there are none, so that clean data lose nothing.
    bands
        Bands to flag whole: (low, high) pairs in MHz, or "fm", "airband", "orbcomm" and "amateur".
    """
    name = next((name for name in ("antenna_temperature", "switch_ratio") if name in ds), None)
    if name is None:
        raise InputError(
            "There is no antenna_temperature or switch_ratio to flag. Read or simulate data first."
        )
    data = ds.variables[name]
    if "freq" not in data.dims or "freq" not in ds.coords or data.ndim > 2:
        raise InputError(f"{name} is on {data.dims}, but must be on freq and at most one other dimension.")
    freq = frequencies(ds.freq)
    if freq.size < MIN_POINTS:
        raise InputError(f"Flagging needs at least {MIN_POINTS} channels; there are {freq.size}.")
    settings = {
        "freq": freq,
        "threshold": None if threshold is None else number(threshold, "threshold", low=2),
        "banned": _in_bands(freq, bands),
    }
    given = ds.variables.get("weight", xr.Variable((), 1.0))
    # The weights of an average may still say how each of its times counted.
    extra = [dim for dim in given.dims if dim not in data.dims]
    weight = given.sum(extra) if extra else given
    other = next((str(dim) for dim in data.dims if dim != "freq"), "lst")
    sizes = {"freq": freq.size, other: data.sizes.get(other, 1)}
    seconds = _seconds(ds, other, sizes[other])
    good = _search(data.set_dims(sizes).data, weight.set_dims(sizes).data, seconds, settings)
    kept = xr.Variable(tuple(sizes), good) if data.ndim == 2 else xr.Variable("freq", good[:, 0])
    flagged = xr.where(kept & (given > 0), given.astype(float, copy=False), 0.0).transpose(*data.dims, ...)
    return label(ds.assign(weight=(flagged.dims, flagged.data)))


def _in_bands(freq: Floats, bands: Any) -> Mask:
    several = isinstance(bands, Iterable) and not isinstance(bands, str)
    if not several or (
        len(bands := list(bands)) == 2 and all(np.ndim(b) == 0 and not isinstance(b, str) for b in bands)
    ):
        bands = [] if bands is None else [bands]
    inside = np.zeros(freq.size, dtype=bool)
    # A channel counts if any of it is in the band.
    half = np.median(np.diff(np.sort(freq))) / 2
    for band in bands:
        ends = choose("band", band, BANDS) if isinstance(band, str) else band
        if np.ndim(ends[0] if isinstance(ends, tuple | list) and ends else 0) or not isinstance(
            ends, Iterable
        ):
            raise InputError(f"A band must be a name or (low, high) in MHz; got {band!r}.")
        span = [float(in_units(end, "MHz", "A band's end")) for end in ends]
        if len(span) != 2 or not 0 <= span[0] <= span[1] or span[0] > 1e4:
            raise InputError(f"A band must be a name or (low, high) in MHz; got {band!r}.")
        inside |= (freq + half > span[0]) & (freq - half < span[1])
    return inside


def _seconds(ds: xr.Dataset, dim: str, count: int) -> Floats | None:
    """Each spectrum's place in time, or None if the spectra are not a series, as loads are not."""
    if dim not in ("lst", "time"):
        return None
    seconds = np.arange(count, dtype=float)
    if "time" in ds.variables and ds.time.shape == (count,) and ds.time.dtype.kind == "M":
        seconds = (ds.time.to_numpy() - ds.time.to_numpy()[0]) / np.timedelta64(1, "s")
    elif "lst" in ds.variables and ds.lst.shape == (count,):
        seconds = np.append(0, np.abs((np.diff(ds.lst.to_numpy()) + 12) % 24 - 12).cumsum()) * 3600
    return (
        seconds
        if np.unique(seconds).size == count and np.isfinite(seconds).all()
        else np.arange(float(count))
    )


def _search(data: Any, weight: Any, seconds: Floats | None, settings: dict[str, Any]) -> Any:
    """Whether each value on (freq, time) is good, as a NumPy or a Dask array."""
    count = data.shape[1]
    size = 1 if seconds is None else int(np.clip(_BLOCK_VALUES // len(data), 64, _BLOCK_SPECTRA))
    times = np.arange(float(count)) if seconds is None else seconds
    order = np.argsort(times)
    if shuffled := (np.diff(order) < 0).any():
        data, weight, times = data[:, order], weight[:, order], times[order]
    blocks = np.array_split(np.arange(count), -(-count // size))
    if isinstance(data, np.ndarray) and isinstance(weight, np.ndarray):
        cuts = [slice(block[0], block[-1] + 1) for block in blocks]
        good = np.concatenate([_good(data[:, k], weight[:, k], times[k], **settings) for k in cuts], axis=1)
    else:
        import dask.array as da

        chunks = (len(data), tuple(map(len, blocks)))
        arrays = [da.asarray(each).rechunk(chunks) for each in (data, weight)]
        good = da.map_blocks(
            _good, *arrays, da.from_array(times, chunks[1:]), meta=np.empty((0, 0), bool), **settings
        )
    return good[:, np.argsort(order)] if shuffled else good


def _good(
    data: Floats, weight: Floats, seconds: Floats, freq: Floats, threshold: float | None, banned: Mask
) -> Mask:
    weight = check_weights(np.nan_to_num(weight, posinf=np.inf))
    good = np.isfinite(data) & (weight > 0) & ~banned[:, None]
    order = np.argsort(freq) if (np.diff(freq) < 0).any() else slice(None)
    if good.any():
        values, weights = (
            np.ascontiguousarray(np.where(good, a, empty)[order].T, float)
            for a, empty in ((data, np.nan), (weight, 0))
        )
        good[order] &= ~interference.find(values, weights, freq[order], seconds, threshold).T
    return good
