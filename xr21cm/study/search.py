"""A search for the region boundaries with the lowest null-test Bayes factor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.components.measurement import measure
from xr21cm.core.constants import T_CMB
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError, whole_number
from xr21cm.core.quantities import Floats
from xr21cm.core.threads import one_blas_thread
from xr21cm.forward.budget import with_budget
from xr21cm.forward.partition import MAX_REGIONS, kernel, kernels, partition
from xr21cm.forward.response import check_observation
from xr21cm.io.files import PathLike
from xr21cm.study.running import run_jobs
from xr21cm.study.sweeps import check_regions, for_workers, partitions, unpartitioned
from xr21cm.study.validation import bayes_factors, plan_for, without_maps

_SUBDIVISIONS = 4
_MOVES = 400
_NEWTON_STEPS = 4


class _Misfit:
    """The chi-squared that a partition leaves in noise-free data, which a false signal would feed on."""

    def __init__(self, ds: xr.Dataset, cuts: Floats) -> None:
        data = measure(without_maps(kernel(partition(ds, edges=cuts))))
        slices = data.ds.kernel.sum({"amplitude_region"} & set(data.ds.kernel.dims), skipna=False)
        seen = data.weight > 0
        root = np.sqrt(data.weight[seen]) / data.noise_level
        template = data.template(slices, "region")[seen] * root[:, None, None]
        self.summed = np.concatenate([np.zeros_like(template[..., :1]), template.cumsum(axis=-1)], axis=-1)
        self.target = (data.per_datum("foreground_temperature", 0) - data.per_datum("offset", T_CMB))[
            seen
        ] * root
        self.log_x = np.log(data.freq / float(ds.reference_freq))[np.nonzero(seen)[0], :, None]
        self.cuts = cuts

    def __call__(self, positions: np.ndarray) -> float:
        response, edges = np.diff(self.summed[..., positions]), self.cuts[positions]
        middle, width = (edges[:-1] + edges[1:]) / 2, np.diff(edges)
        beta = middle
        for _ in range(_NEWTON_STEPS):
            parts = response * np.exp(-self.log_x * beta)
            # Each index is held loosely to its own region.
            misfit = np.append(self.target - parts.sum(axis=(1, 2)), (middle - beta) / width)
            slopes = np.vstack([-(parts * self.log_x).sum(axis=1), np.diag(1 / width)])
            step = np.linalg.lstsq(slopes, misfit)[0]
            beta = np.clip(beta + step, self.cuts[0], self.cuts[-1])
        return float(np.sum((misfit - slopes @ step) ** 2))

    def improved(self, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The boundaries after random moves of one at a time, each kept if it lowers the misfit."""
        best = self(positions)
        for _ in range(_MOVES if positions.size > 2 else 0):
            trial = positions.copy()
            trial[rng.integers(1, trial.size - 1)] += int(np.clip(4 * rng.standard_cauchy(), -1e3, 1e3))
            trial = np.unique(trial.clip(0, self.cuts.size - 1))
            if trial.size == positions.size and (value := self(trial)) < best:
                positions, best = trial, value
        return positions


def search_partition(
    ds: xr.Dataset,
    n: int,
    scheme: Any = ("beam-recursive", "beam-hierarchical", "linear"),
    *,
    search_draws: int = 3,
    test_draws: int = 8,
    noise_level: Any = None,
    store: PathLike | None = None,
    workers: int | None = None,
    progress: Any = None,
    **fit: Any,
) -> xr.Dataset:
    """Choose the boundaries of `n` regions that minimise the null-test Bayes factor.

    Each scheme's boundaries are moved so as to lower the misfit of the noise-free foreground. The moved and
    unmoved partitions then take the null test on the same draws of noise, and the lowest mean wins. It is
    judged beside the best unmoved one on fresh draws. The measured spectra play no part, and nor does any
    error budget: the stated sky and beam are taken as exact.

    Parameters
    ----------
    scheme
        The schemes to start from.
    search_draws, test_draws
        Draws of noise to choose with, and to judge with.
    noise_level, store, workers, progress, **fit
        As for `validate`.

    Returns
    -------
    Dataset
        `region_bounds`, for `.reach.partition(edges=)`. On `partition` ("searched", "baseline"):
        `log_bayes_null`, its `_error` and `null_pass_rate` over the fresh draws. `search_log_bayes_null`
        holds what each candidate scored.
    """
    plan = plan_for(search_partition, fit)
    check_regions(plan)
    check_observation(ds)
    schemes, (count, *others) = partitions(ds, scheme, n)
    if others:
        raise InputError("n must be one number of regions. Search once for each.")
    seen = whole_number("search_draws", search_draws)
    unseen = range(seen, seen + whole_number("test_draws", test_draws, least=2))
    with one_blas_thread():
        (ds,) = unpartitioned([with_budget(ds, None)], noise_level)
        models = _candidates(ds, schemes, count, np.random.default_rng(plan.seed))
    plan.check(models[:1])
    tokens = [plan.token([model]) for model in models]

    def null_test(chosen: Sequence[int], draws: range) -> Floats:
        jobs = [job for k in chosen for job in plan.nulls([models[k]], tokens[k], draws)]
        results = run_jobs(jobs, store, workers, progress)
        if failed := next((each for each in results if "failed" in each.attrs), None):
            raise InputError(f"A fit of the search failed: {failed.attrs['faults']}")
        return bayes_factors(results)[0].reshape(len(chosen), len(draws))

    scores = null_test(range(len(models)), range(seen)).mean(axis=1)
    finalists = [int(scores.argmin()), int(scores[: len(schemes)].argmin())]
    fresh = null_test(finalists, unseen)
    names = [*schemes, *(f"{name}, moved" for name in schemes)]
    unit = {"units": "1"}
    result = xr.Dataset(
        {
            "region_bounds": models[finalists[0]].region_bounds.reset_coords(drop=True),
            "origin": ("partition", [names[k] for k in finalists]),
            "log_bayes_null": ("partition", fresh.mean(axis=1), unit),
            "log_bayes_null_error": ("partition", fresh.std(axis=1, ddof=1) / np.sqrt(len(unseen)), unit),
            "log_bayes_null_draws": (("partition", "null_draw"), fresh, unit),
            "null_pass_rate": ("partition", (fresh < 0).mean(axis=1), unit),
            "search_log_bayes_null": ("candidate", scores, unit),
        },
        {"partition": ["searched", "baseline"], "candidate": names, "null_draw": list(unseen)},
    )
    return label(result)


def _candidates(ds: xr.Dataset, schemes: list[str], count: int, rng: np.random.Generator) -> list[xr.Dataset]:
    """The kernel of each scheme, and then of each with its boundaries moved."""
    starts = for_workers(kernels([ds], [(name, count) for name in schemes])[0])
    bounds = [each.region_bounds.to_numpy() for each in starts]
    coarse = np.unique(bounds)
    parts = np.clip(MAX_REGIONS // (coarse.size - 1), 1, _SUBDIVISIONS)
    steps = np.arange(parts * (coarse.size - 1) + 1) / parts
    cuts = np.unique(np.interp(steps, np.arange(coarse.size), coarse))
    misfit = _Misfit(ds, cuts)
    moved = [cuts[misfit.improved(np.searchsorted(cuts, np.unique(each)), rng)] for each in bounds]
    return starts + for_workers([kernel(partition(ds, edges=edges)) for edges in moved])
