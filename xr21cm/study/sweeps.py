"""Validation over schemes and region counts (Tutt et al. 2026, section 6)."""

import itertools
from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
import xarray as xr

from xr21cm.components.measurement import measure
from xr21cm.core.antennas import together
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError, choose
from xr21cm.core.threads import one_blas_thread
from xr21cm.forward.boundaries import SCHEMES
from xr21cm.forward.partition import check_count, kernels
from xr21cm.forward.response import check_observation
from xr21cm.io.files import PathLike
from xr21cm.study.antennas import Antennas, antenna_list, blaming_antenna, check_one_sky
from xr21cm.study.jobs import Plan
from xr21cm.study.null import with_null_inputs
from xr21cm.study.running import run_jobs
from xr21cm.study.validation import plan_for, verdict, warn_of_faults, without_maps
from xr21cm.uncertainty.modes import with_region_errors


def sweep(
    data: xr.Dataset | Sequence[xr.Dataset],
    scheme: Any = tuple(SCHEMES),
    n: Any = range(6, 17),
    store: PathLike | None = None,
    *,
    noise_level: Any = None,
    null_draws: int | None = None,
    workers: int | None = None,
    progress: Any = None,
    **fit: Any,
) -> xr.Dataset:
    """Validate every partition, with one pass over the sky for all their kernels.

    Parameters
    ----------
    data
        One antenna's observation, or a list of several of one sky, to fit jointly. They share each
        partition, which is drawn from the mean of their importances.
    scheme, n
        One or a list of each. The defaults are all eight schemes, and 6 to 16 regions.
    store
        A folder that keeps each finished fit, so that a rerun picks up from there. Fits are named after
        their inputs, so any number of studies can share it.
    noise_level, null_draws, workers, progress, **fit
        As for `validate`.

    Returns
    -------
    Dataset
        On (scheme, n): what `validate` adds, `log_evidence`, `max_log_likelihood` and the signal's draws.
        A model with a failed fit has the status "failed". Join windows with `xr.concat(tables, "window")`.
    """
    plan = plan_for(sweep, fit)
    check_regions(plan)
    antennas = antenna_list(data)
    for position, ds in enumerate(antennas):
        with blaming_antenna(position, len(antennas)):
            check_observation(ds)
    schemes, counts = partitions(antennas[0], scheme, n)
    pairs = list(itertools.product(schemes, counts))
    antennas, models = prepare(antennas, pairs, noise_level, plan)
    token = plan.token(antennas)
    jobs = [
        plan.jobs(model, f"{token} {pair}", null_draws) for model, pair in zip(models, pairs, strict=True)
    ]
    results = iter(run_jobs([job for own in jobs for job in own], store, workers, progress))
    cells = [
        verdict([next(results) for _ in own], model, plan.signal)
        for own, model in zip(jobs, models, strict=True)
    ]
    table = _table(cells, schemes, counts).assign(_known(antennas).data_vars)
    table.attrs = {
        **plan.options.described(),
        "parameters": next(filter(None, (cell.attrs.get("parameters") for cell in cells)), ""),
        "seed": plan.seed,
        "sky_source": antennas[0].sky_temperature.attrs.get("source", ""),
    }
    warn_of_faults(table)
    return label(table.drop_encoding())


def _known(antennas: Antennas) -> xr.Dataset:
    """The noise levels and any truths. An injected value that all antennas share keeps its plain name."""
    parts = []
    for ds in antennas:
        names = [name for name in map(str, ds.data_vars) if name.startswith("true_") or name == "noise_level"]
        parts.append(ds[[name for name in names if set(ds[name].dims) <= {"freq"}]].reset_coords(drop=True))
    shared = {
        name: each
        for name, each in parts[0].data_vars.items()
        if name != "noise_level" and not each.dims
        if all(name in ds and each.equals(ds[name]) for ds in parts)
    }
    return together([ds.drop_vars(shared) for ds in parts]).assign(shared)


def prepare(
    antennas: Antennas, pairs: list[tuple[str, int]], noise_level: Any, plan: Plan
) -> tuple[list[xr.Dataset], list[Antennas]]:
    """The computed observations, and what a worker needs of them for each scheme and number of regions."""
    with one_blas_thread():
        computed = unpartitioned(antennas, noise_level)
        check_one_sky(computed)
        models: list[Antennas] = list(zip(*map(for_workers, kernels(computed, pairs)), strict=True))
    plan.check(models[0])
    return computed, models


def check_regions(plan: Plan) -> None:
    if plan.options.foreground != "regions":
        raise InputError("Only foreground='regions' has partitions to compare. Use .reach.validate().")


def partitions(ds: xr.Dataset, scheme: Any, n: Any) -> tuple[list[str], list[int]]:
    """Checked lists of schemes and region counts, without repeats."""
    names = {name: name for name in SCHEMES}
    schemes = [choose("scheme", each, names) for each in _listed(scheme)]
    counts = [check_count(ds, each) for each in _listed(n)]
    if not (schemes and counts):
        raise InputError("Give at least one scheme and one number of regions.")
    return list(dict.fromkeys(schemes)), list(dict.fromkeys(counts))


def _listed(value: Any) -> list[Any]:
    value = value.to_numpy() if isinstance(value, xr.DataArray) else value
    return list(value) if np.iterable(value) and not isinstance(value, str) else [value]


def unpartitioned(antennas: Antennas, noise_level: Any) -> list[xr.Dataset]:
    """The computed observations, with what the null test needs and without any earlier regions.

    Each is averaged like its data, so that no kernel is ever held for every time unless the fit needs that.
    """
    earlier = ["region_index", "importance"]
    bare = [ds.drop_dims("region", errors="ignore").drop_vars(earlier, errors="ignore") for ds in antennas]
    computed = []
    for ds, ready in zip(bare, with_null_inputs(bare, noise_level), strict=True):
        averaged = measure(ready).ds
        upstream = ds.drop_dims("lst", errors="ignore").drop_vars(list(averaged.variables), errors="ignore")
        computed.append(averaged.merge(upstream.compute(), combine_attrs="override"))
    return computed


def for_workers(models: list[xr.Dataset]) -> list[xr.Dataset]:
    """Computed kernels with their data, without sky or beam."""
    small = dask.compute(
        *(without_maps(with_region_errors(ds)).drop_dims(["theta", "phi"]) for ds in models),
        optimize_graph=False,
    )
    return [measure(ds).ds for ds in small]


def _table(cells: list[xr.Dataset], schemes: list[str], counts: list[int]) -> xr.Dataset:
    """Cells on (scheme, n). What a cell lacks, such as regions past its own count, is NaN."""
    joined = xr.concat(
        cells, "model", data_vars="all", coords="minimal", compat="override", join="outer"
    ).drop_attrs(deep=False)
    positions = np.arange(len(cells)).reshape(len(schemes), len(counts))
    table = joined.isel(model=xr.DataArray(positions, dims=("scheme", "n")))
    return table.assign_coords(scheme=schemes, n=("n", counts, {"long_name": "number of regions"}))
