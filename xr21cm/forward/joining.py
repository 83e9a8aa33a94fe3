"""Joining observations where plain xarray would go wrong."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError
from xr21cm.core.migrations import migrated
from xr21cm.core.templates import without_templates
from xr21cm.forward.budget import MODE_DIMS, budget_of, has_budget
from xr21cm.forward.ionosphere import under_one_ionosphere
from xr21cm.spectra import averaging, tracing


def concat(observations: Sequence[xr.Dataset]) -> xr.Dataset:
    """Join observations along `lst`, in time order. They must share sky, beam, site and channels.

    Regions and kernels depend on the times, so they are dropped: partition the result. Where noise levels
    differ, the weights are rescaled to the first one's.
    """
    if not observations:
        raise InputError("There is nothing to join: the list is empty.")
    parts = [_joinable(ds) for ds in observations]
    times = np.concatenate([ds.time.to_numpy() for ds in parts])
    if np.unique(times).size < times.size:
        raise InputError(
            "The observations overlap in time, so some data would count twice. Remove the repeat."
        )
    parts = under_one_ionosphere(_on_one_noise_level(parts))
    first = parts[0]
    if len({budget_of(ds) for ds in parts if has_budget(ds)}) > 1:
        raise InputError(
            "The observations differ in their uncertainty. Give xr21cm.observe the same for each."
        )
    for position, other in enumerate(parts[1:], start=1):
        for name in sorted(map(str, set(first.variables) | set(other.variables))):
            if not _agree(first.variables.get(name), other.variables.get(name)):
                raise InputError(
                    f"Observations 0 and {position} differ in {name}. Join only observations that share it; "
                    "xr21cm.fit([...]) fits different ones together."
                )
    joined = xr.concat(parts, "lst", data_vars="minimal", coords="minimal", compat="override", join="exact")
    return tracing.traced(joined.isel(lst=np.argsort(times)))


def _joinable(ds: xr.Dataset) -> xr.Dataset:
    if "time" not in ds.variables or "averaged_times" in ds.variables or "sample" in ds.dims:
        raise InputError(
            "Only observations with their own times can be joined. Join before you average or bin, "
            "or fit averaged ones together with xr21cm.fit([...])."
        )
    ds = without_templates(migrated(ds)).drop_dims(["region", *MODE_DIMS], errors="ignore")
    ds = ds.drop_vars(["importance", "region_index", "index_range", *tracing.FINGERPRINTS], errors="ignore")
    return tracing.untraced(ds)


def _on_one_noise_level(parts: list[xr.Dataset]) -> list[xr.Dataset]:
    levels = [float(ds.noise_level) if "noise_level" in ds else 0.0 for ds in parts]
    rescale = min(levels) > 0 and len(set(levels)) > 1
    if not (rescale or any("weight" in ds for ds in parts)):
        return parts
    weights = [averaging.data_weights(ds).broadcast_like(ds.lst).transpose("freq", "lst") for ds in parts]
    if not rescale:
        return [ds.assign(weight=weight) for ds, weight in zip(parts, weights, strict=True)]
    return [
        ds.assign(weight=weight * (levels[0] / level) ** 2, noise_level=parts[0].noise_level.variable)
        for ds, weight, level in zip(parts, weights, levels, strict=True)
    ]


def _agree(one: xr.Variable | None, other: xr.Variable | None) -> bool:
    if one is None or other is None:
        return False
    if "lst" in one.dims and "lst" in other.dims:
        return True
    same_grid = all(one.attrs.get(key) == other.attrs.get(key) for key in ("indexing_scheme", "frame"))
    return same_grid and one.equals(other)
