"""Importance maps, partitions of the sky and their kernels."""

import numbers
from collections.abc import Sequence
from functools import partial

import dask
import numpy as np
import xarray as xr
from dask.delayed import Delayed
from numpy.typing import ArrayLike

from xr21cm.core.constants import T_CMB
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import Floats
from xr21cm.core.templates import Templates, quantity_of, template, without_templates
from xr21cm.forward import boundaries, surroundings
from xr21cm.forward.response import (
    Response,
    check_observation,
    lazy_array,
    pixel_shares,
    region_response,
    task,
)
from xr21cm.forward.sky_maps import Labels
from xr21cm.spectra import averaging, tracing

MAX_REGIONS = 256
WEIGHTINGS = {
    "horizon": {"with_sky": False, "with_beam": False},
    "sky": {"with_sky": True, "with_beam": False},
    "beam": {"with_sky": True, "with_beam": True},
}


def importance(ds: xr.Dataset, weighting: str = "beam") -> xr.Dataset:
    """Add `importance(pixel)`, each pixel's share of the observation (Tutt et al. 2026, Eqs. 16 to 18).

    `weighting` is "horizon" (visibility), "sky" (times brightness) or "beam" (times directivity).
    Times and channels count as much as their `weight`.
    """
    shares = pixel_shares(ds, **choose("weighting", weighting, WEIGHTINGS))
    return label(ds.assign(importance=("pixel", shares / shares.sum(), {"weighting": weighting.lower()})))


def index_cdf(ds: xr.Dataset) -> xr.DataArray:
    """The share of `importance` at or below each spectral index (Eq. 19). This computes."""
    if "importance" not in ds:
        raise InputError("The weighted CDF needs importance. Call .reach.importance() first.")
    cdf = boundaries.distribution(*dask.compute(ds.spectral_index.data, ds.importance.data))
    attrs = {"long_name": "cumulative importance", "units": "1"}
    return xr.DataArray(cdf.cumulative, {"spectral_index": cdf.values}, name="cdf", attrs=attrs)


def check_count(ds: xr.Dataset, n: object) -> int:
    """`n` as a number of regions that the sky of `ds` can fill."""
    if not isinstance(n, numbers.Integral) or isinstance(n, bool) or not 1 <= int(n) <= MAX_REGIONS:
        raise InputError(f"n must be a whole number of regions from 1 to {MAX_REGIONS}; got {n!r}.")
    index = ds.spectral_index.data
    # The first pixels nearly always settle it, which saves sorting a large map.
    if not dask.is_dask_collection(index) and np.unique(index[:4096]).size < int(n):
        boundaries.check_fillable(np.unique(index).size, int(n))
    return int(n)


def _labels(index: Floats, edges: Floats) -> Labels:
    return np.searchsorted(edges[1:-1], index).astype(np.int32)


def _with_regions(ds: xr.Dataset, edges: Floats | Delayed, count: int, scheme: str) -> xr.Dataset:
    """`ds` with new regions, from a task or an array that gives their boundaries."""
    labels = lazy_array(task(_labels, ds.spectral_index.data, edges), ds.pixel.shape, np.int32)
    ends = lazy_array(task(np.asarray, edges), (count + 1,))
    ds = ds.drop_dims("region", errors="ignore").assign_coords(region=np.arange(count))
    bounds = np.stack([ends[:-1], ends[1:]], axis=-1)
    attrs = {"scheme": scheme, "regions": count}
    return label(
        ds.assign(region_index=("pixel", labels, attrs), region_bounds=(("region", "bound"), bounds, attrs))
    )


def _weighted(antennas: Sequence[xr.Dataset], weighting: str | None) -> tuple[list[xr.Dataset], Delayed]:
    """Each antenna with the mean of their importances, and the task that gives its distribution."""
    if weighting:
        antennas = [importance(ds, weighting) for ds in antennas]
        mean = sum(ds.importance.data for ds in antennas) / len(antennas)
        weighted = [ds.assign(importance=ds.importance.copy(data=mean)) for ds in antennas]
    else:
        mean, weighted = None, [ds.drop_vars("importance", errors="ignore") for ds in antennas]
    return weighted, task(boundaries.distribution, antennas[0].spectral_index.data, mean)


def _own_edges(edges: ArrayLike, n: int | None) -> Floats:
    edges = np.asarray(edges, dtype=float)
    if edges.ndim == 2:
        edges = np.append(edges[:, 0], edges[-1, -1])
    if n is not None or edges.ndim != 1 or not (np.diff(edges) > 0).all():
        raise InputError("edges must be ascending boundaries, and n must then be left out.")
    return edges


def partition(
    ds: xr.Dataset, scheme: str = "beam-recursive", n: int | None = None, *, edges: ArrayLike | None = None
) -> xr.Dataset:
    """Split the sky by spectral index. Adds `region_index(pixel)` and `region_bounds(region, bound)`.

    Anything on an earlier `region` is dropped, and the weighting is computed afresh.

    Parameters
    ----------
    scheme
        "linear", "percentile", or "horizon", "sky" or "beam" followed by "-recursive" or "-hierarchical".
    n
        The number of regions.
    edges
        Your own ascending boundaries, both ends included, or another Dataset's `region_bounds`.
    """
    check_observation(ds)
    if edges is not None:
        edges = _own_edges(edges, n)
        return _with_regions(ds, edges, check_count(ds, edges.size - 1), "custom")
    return partition_jointly([ds], scheme, n)[0]


def partition_jointly(antennas: Sequence[xr.Dataset], scheme: str, n: int | None) -> list[xr.Dataset]:
    """Observations of one sky, each with the regions that their mean importance gives."""
    chosen, count = choose("scheme", scheme, boundaries.SCHEMES), check_count(antennas[0], n)
    weighted, cdf = _weighted(antennas, chosen.weighting)
    edges = task(boundaries.edges_of, chosen, cdf, count)
    return [_with_regions(ds, edges, count, scheme.strip().lower()) for ds in weighted]


def partition_amplitude(
    ds: xr.Dataset,
    scheme: str = "percentile",
    n: int | None = None,
    *,
    by: ArrayLike | None = None,
    edges: ArrayLike | None = None,
) -> xr.Dataset:
    """Split the sky again, into regions whose brightness a fit may scale (Tutt et al. 2026, Eq. 5).

    Adds `amplitude_index(pixel)` and `amplitude_bounds(amplitude_region, bound)`, and drops any kernel.

    Parameters
    ----------
    scheme, n, edges
        As for `partition`.
    by
        The map to split, such as one of fractional errors, in the order of the sky's pixels. The default is
        the base-10 logarithm of the sky's temperature.
    """
    check_observation(ds)
    if by is None:
        values = np.log10(np.maximum(ds.sky_temperature.data, T_CMB), dtype=float)
    else:
        values = np.asarray(by, dtype=float)
        if values.shape != ds.pixel.shape or not np.isfinite(values).all():
            raise InputError(f"by must hold one finite value for each of the {ds.sizes['pixel']} pixels.")
    # The same algorithms apply, with the chosen map in the place of the index.
    stand_in = ds.assign(spectral_index=("pixel", values))
    if edges is not None:
        edges = _own_edges(edges, n)
        split = _with_regions(stand_in, edges, check_count(stand_in, edges.size - 1), "custom")
    else:
        chosen, count = choose("scheme", scheme, boundaries.SCHEMES), check_count(stand_in, n)
        weights = importance(ds, chosen.weighting).importance.data if chosen.weighting else None
        edges = task(boundaries.edges_of, chosen, task(boundaries.distribution, values, weights), count)
        split = _with_regions(stand_in, edges, count, scheme.strip().lower())
    ds = without_templates(label(ds), along="region").drop_dims("amplitude_region", errors="ignore")
    attrs = {"long_name": "bounds of each amplitude region", "units": "1"}
    ds = ds.assign(
        amplitude_index=split.region_index.variable,
        amplitude_bounds=(("amplitude_region", "bound"), split.region_bounds.data, attrs),
    )
    return label(ds.assign_coords(amplitude_region=split.region.to_numpy()))


def _kernels_of(emission: xr.DataArray, count: int, parts: int) -> Templates:
    """An `emission` template as the kernel, and with amplitude regions also as `uniform_kernel`."""
    cause, emission = emission.attrs.get("slope_in"), emission.transpose(..., "region")
    if not parts:
        return template("kernel", emission, cause)
    pairs = emission.data[..., :-count].reshape(*emission.shape[:-1], count, parts)
    uniform = template("uniform_kernel", emission.isel(region=slice(-count, None)), cause)
    return template("kernel", xr.DataArray(pairs, dims=(*emission.dims, "amplitude_region")), cause) | uniform


def _with_kernel(ds: xr.Dataset, averaged: Templates) -> xr.Dataset:
    """`ds` with `averaged` templates as its kernel and the terms that go with it."""
    count, parts, index = ds.sizes["region"], ds.sizes.get("amplitude_region", 0), ds.spectral_index.data
    variables: Templates = {}
    for name, each in averaged.items():
        variables |= (
            _kernels_of(each, count, parts) if quantity_of(name, each) == "emission" else {name: each}
        )
    ds = ds.assign(variables).assign(index_range=("bound", np.stack([index.min(), index.max()])))
    ds.kernel.attrs = {"regions": count, "scheme": ds.region_index.attrs.get("scheme", "custom")}
    ds.kernel.attrs |= {
        f"{dim}s": ds.sizes[dim] for dim in ("amplitude_region", "beam_mode") if dim in ds.dims
    }
    if "ground_temperature" in ds or not surroundings.is_plain(ds):
        stated = ["ground_reflectivity"] if "ground_reflectivity" in ds else []
        ds.kernel.attrs["needs"] = " ".join([name for name in variables if name != "kernel"] + stated)
    if "sample_time" in ds.variables and "lst" not in ds.dims:
        ds.kernel.attrs["averaged_times"] = averaging.describe_times(ds.sample_time.to_numpy())
    return label(ds)


def kernel(ds: xr.Dataset) -> xr.Dataset:
    """Add `kernel(freq, lst, region)`, `sky_fraction`, `offset` and `index_range` (Eq. 6).

    The model is the sum over regions of kernel (freq / reference_freq)^-beta, plus offset, plus
    sky_fraction times the signal.
    """
    if "region_index" not in ds or "region" not in ds.dims:
        raise InputError("The kernel needs regions. Call .reach.partition(scheme=..., n=...) first.")
    count = ds.sizes["region"]
    if not np.array_equal(ds.region, np.arange(ds.region_index.attrs.get("regions", count))):
        raise InputError("The region axis was cut or reordered. Partition again before making the kernel.")
    check_observation(ds.drop_vars("kernel", errors="ignore"))
    ds = tracing.fingerprinted(ds)
    respond = partial(region_response, labels=ds.region_index.data, count=count)
    if parts := ds.sizes.get("amplitude_region", 0):
        if "amplitude_index" not in ds or not np.array_equal(
            ds.amplitude_region, np.arange(ds.amplitude_index.attrs.get("regions", parts))
        ):
            raise InputError(
                "The amplitude regions were cut or reordered. Call .reach.partition_amplitude()."
            )
        respond = partial(respond, within=ds.amplitude_index.data, parts=parts)
    return _with_kernel(ds, surroundings.averaged(ds, surroundings.templates(ds, respond, with_modes=True)))


def kernels(antennas: Sequence[xr.Dataset], partitions: Sequence[tuple[str, int]]) -> list[list[xr.Dataset]]:
    """For each observation of one sky, the regions and kernel of each (scheme, n), from one pass over it.

    All the boundaries together cut the index into slices, and each kernel sums some of those. The boundaries
    and the slices' kernel are computed here. An effect with templates of its own needs a pass for each.
    """
    for ds in antennas:
        check_observation(ds)
    chosen = [
        (choose("scheme", name, boundaries.SCHEMES), check_count(antennas[0], n)) for name, n in partitions
    ]
    cdfs = {weighting: _weighted(antennas, weighting)[1] for weighting in {s.weighting for s, _ in chosen}}
    all_edges = dask.compute(*(task(boundaries.edges_of, s, cdfs[s.weighting], n) for s, n in chosen))
    named = [(name, edges) for (name, _), edges in zip(partitions, all_edges, strict=True)]
    return [_kernels_at(ds, named) for ds in antennas]


def _kernels_at(ds: xr.Dataset, named: Sequence[tuple[str, Floats]]) -> list[xr.Dataset]:
    """`ds` with the regions and kernel of each scheme's computed boundaries."""
    if not surroundings.is_plain(ds):
        ds = ds.drop_vars("importance", errors="ignore")
        return [kernel(_with_regions(ds, edges, edges.size - 1, name)) for name, edges in named]
    ds = tracing.fingerprinted(ds)
    slices, sky_fraction = _slice_response(ds, np.unique(np.concatenate([edges for _, edges in named])))
    return [_from_slices(ds, slices, sky_fraction, edges, name) for name, edges in named]


def _slice_response(ds: xr.Dataset, cuts: Floats) -> tuple[xr.DataArray, xr.DataArray]:
    """The computed kernel of the slices between `cuts`, labelled by their middles, and the sky fraction."""
    cuts = np.resize(cuts, max(cuts.size, 2))
    response = region_response(ds, ds.directivity, task(_labels, ds.spectral_index.data, cuts), cuts.size - 1)
    slices, sky_fraction = dask.compute(averaging.as_data(ds, response.emission), response.sky_fraction)
    return slices.rename(region="slice").assign_coords(slice=(cuts[:-1] + cuts[1:]) / 2), sky_fraction


def _from_slices(
    ds: xr.Dataset, slices: xr.DataArray, sky_fraction: xr.DataArray, edges: Floats, scheme: str
) -> xr.Dataset:
    """`ds` with the regions and kernel of `edges`, which must be among the cuts of `_slice_response`."""
    count = edges.size - 1
    members = xr.DataArray(
        np.eye(count)[_labels(slices["slice"].to_numpy(), edges)], dims=("slice", "region")
    )
    ds = _with_regions(ds.drop_vars("importance", errors="ignore"), edges, count, scheme)
    fixed = surroundings.direct(ds, Response(slices, sky_fraction, sky_fraction))
    emission = xr.dot(fixed.pop("emission"), members, dim="slice", optimize=True)
    return _with_kernel(ds, {"emission": emission, **surroundings.averaged(ds, fixed)})
