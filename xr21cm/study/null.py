"""Data for the null test: the same observation with fresh noise and no signal."""

from typing import Any

import numpy as np
import xarray as xr

from xr21cm.components.noise.law import NoiseLaw
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import in_units
from xr21cm.fitting.options import ModelOptions
from xr21cm.forward.budget import has_budget
from xr21cm.models.priors import prior_choice
from xr21cm.spectra import averaging
from xr21cm.study.antennas import Antennas, blaming_antenna

# Keeps null noise apart from that of `simulate` with the same seed. Further antennas take the next streams.
_NULL_STREAM = 21


def with_null_inputs(antennas: Antennas, noise_level: Any = None) -> list[xr.Dataset]:
    """Each antenna with the `noise_level` and `foreground_temperature` for its null data. This is lazy."""
    count = len(antennas)
    listed = np.iterable(noise_level) and not isinstance(noise_level, str)
    levels = list(noise_level) if listed else [noise_level] * count
    if len(levels) != count:
        raise InputError(
            f"Give one noise level, or one for each antenna; got {len(levels)} for {count}. "
            "Levels that differ from channel to channel belong in weight."
        )
    ready = []
    for position, (ds, level) in enumerate(zip(antennas, levels, strict=True)):
        with blaming_antenna(position, count):
            ready.append(_with_null_inputs(ds, level))
    return ready


def _with_null_inputs(ds: xr.Dataset, noise_level: Any) -> xr.Dataset:
    if "antenna_temperature" not in ds:
        raise InputError("There are no data. Call .reach.simulate(), or pass data= to xr21cm.observe.")
    level = in_units(ds.get("noise_level", 0) if noise_level is None else noise_level, "K", "noise_level")
    if level.ndim or not 0 < level < np.inf:
        raise InputError(
            "Validation needs one noise level above zero that is known apart from the fit. "
            "Give noise_level= in K at weight 1, or simulate with noise."
        )
    if "foreground_temperature" not in ds and not has_budget(ds):
        if "directivity" not in ds or "sky_temperature" not in ds:
            raise InputError(
                "The null test needs foreground_temperature, or the sky and the beam to make it. "
                "Start from xr21cm.observe(sky, beam, data=...)."
            )
        from xr21cm.simulation.simulation import stated_foreground

        ds = ds.assign(foreground_temperature=stated_foreground(ds))
    return label(ds.assign(noise_level=level))


def null_data(
    ds: xr.Dataset, options: ModelOptions, seed: int, draw: int, antenna: int = 0, typical: bool = False
) -> xr.Dataset:
    """`ds` with its data replaced by the foreground and one draw of noise, under the same flags and weights.

    `ds` is computed, and its model is averaged like its data. `options` is the model under test.
    Each `antenna` has noise of its own. `typical` noise has the right size and no luck: it alternates in sign
    from channel to channel, so it neither mimics nor hides anything smooth.
    """
    data = ds.antenna_temperature.transpose("freq", ...)
    if set(ds.foreground_temperature.dims) != set(data.dims):
        raise InputError(
            f"foreground_temperature is on {ds.foreground_temperature.dims}, but the data are on "
            f"{data.dims}. Drop it, so that it is made again from the sky and the beam."
        )
    clean = ds.foreground_temperature.transpose(*data.dims)
    if not np.isfinite(clean.where(averaging.data_weights(ds) > 0, 0)).all():
        raise InputError("foreground_temperature is NaN where the data are not flagged. Check its freq axis.")
    rng = np.random.default_rng([seed, _NULL_STREAM + antenna, draw])
    noisy = options.noise.noisy(ds, clean, rng, prior_choice(options.priors).named).transpose(*data.dims)
    if typical:
        noisy = clean + _alternating(ds, options, clean, noisy)
    truths = [name for name in ds.data_vars if str(name).startswith("true_")]
    return ds.drop_vars(truths).assign(antenna_temperature=data.copy(data=noisy.to_numpy()))


def _alternating(
    ds: xr.Dataset, options: ModelOptions, clean: xr.DataArray, noisy: xr.DataArray
) -> xr.DataArray:
    """Noise that is equal and opposite in each pair of unflagged channels. Heavy tails keep their sizes."""
    weight = averaging.data_weights(ds).transpose(*clean.dims)
    deviation = float(ds.noise_level) * options.noise.factor(ds, clean) / np.sqrt(weight.where(weight > 0))
    drawn = ((noisy - clean) / deviation).to_numpy().T
    used = np.isfinite(drawn)
    sizes = np.abs(drawn[used][::2]) if isinstance(options.noise, NoiseLaw) else np.ones(-(-used.sum() // 2))
    pattern = np.zeros(used.shape)
    pattern[used] = np.outer(sizes, [1, -1]).ravel()[: used.sum()]
    return clean.copy(data=pattern.T) * deviation
