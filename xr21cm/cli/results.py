"""Checking a study, and running its fits."""

import inspect
import itertools
import re
import sys
from pathlib import Path

import numpy as np
import xarray as xr

from xr21cm.cli.study import Study
from xr21cm.core.errors import whole_number
from xr21cm.fitting.fit import fit
from xr21cm.fitting.model import build_model
from xr21cm.fitting.options import ModelOptions, model_options
from xr21cm.forward.budget import has_budget
from xr21cm.io.sources import blaming
from xr21cm.study.jobs import Plan
from xr21cm.study.null import with_null_inputs
from xr21cm.study.running import FitBar
from xr21cm.study.sweeps import partitions, prepare, sweep
from xr21cm.study.validation import validate

_STORE = "fits"
_LOG_SECONDS = 30


def _grid(study: Study) -> list[tuple[str, int]]:
    """Each scheme and number of regions of a sweep."""
    keys = {name: each.default for name, each in inspect.signature(sweep).parameters.items()} | study.keywords
    return list(itertools.product(*partitions(study.windows[0].antennas[0], keys["scheme"], keys["n"])))


def count_fits(study: Study) -> int:
    """The number of fits, after the checks that need no computing. Null worlds are part of a fit."""
    if study.method == "fit":
        return len(study.windows)
    with blaming("[fit]"):
        options = Plan(**study.fit).options
    with blaming(f"[{study.method}]"):
        models, count = len(_grid(study)) if study.method == "sweep" else 1, 0
        draws = whole_number("null_draws", study.keywords.get("null_draws", 1))
        whole_number("workers", study.keywords.get("workers", 1))
        for window in study.windows:
            antennas = with_null_inputs(options.stated(window.antennas), study.keywords.get("noise_level"))
            count += 2 if has_budget(antennas[0]) else 2 + 2 * draws
    return count * models


def check_models(study: Study) -> None:
    """Build one model of each window, which shows whether its data, effects and priors go together."""
    for window in study.windows:
        with blaming(window.name):
            if study.method == "sweep":
                prepare(
                    window.antennas, _grid(study)[:1], study.keywords.get("noise_level"), Plan(**study.fit)
                )
            else:
                build_model(window.antennas, model_of(study))


def model_of(study: Study) -> ModelOptions:
    return model_options(**{k: v for k, v in study.fit.items() if k not in inspect.signature(fit).parameters})


def _is_result(study: Study, path: Path) -> bool:
    """Whether `path` is a NetCDF file of ours, with the name and the windows that this study gives it."""
    names = [f"{window.slug}_{kind}.nc" for window in study.windows for kind in ("average", "posterior")]
    if path.name not in [*names, "table.nc"]:
        return False
    try:
        with xr.open_dataset(path, engine="netcdf4") as ds:
            same = np.array_equal(ds.get("window", []), [window.name for window in study.windows])
            return "xr21cm_format" in ds.attrs and (same or path.name in names)
    except OSError:
        return False


def are_unmarked_results(study: Study, paths: list[Path]) -> bool:
    """Whether `paths` are what this study left when release 0.1.0, which made no mark, was cut short."""
    shown = {path.name: path for path in paths if not path.name.startswith(".")}
    store, figures = shown.pop(_STORE, None), shown.pop("figures", None)
    if store is None or not store.is_dir() or (figures and not shown):
        return False
    stored = all(re.fullmatch(r"[0-9a-f]{32}\.nc|\..*", path.name) for path in store.iterdir())
    return stored and all(_is_result(study, path) for path in shown.values())


def run_windows(study: Study, folder: Path, count: int, quiet: bool) -> list[xr.Dataset]:
    """Every window's fit, validation or sweep, under one progress bar."""
    results, interval = [], 0.2 if sys.stderr.isatty() else _LOG_SECONDS
    with FitBar(total=count, disable=quiet, mininterval=interval, maxinterval=60) as bar:
        for window in study.windows:
            bar.set_description(window.name)
            with blaming(window.name):
                if study.method == "fit":
                    results.append(fit(window.antennas, progress=False, **study.fit))
                    bar.update()
                else:
                    step, keywords = (
                        sweep if study.method == "sweep" else validate,
                        study.keywords | study.fit,
                    )
                    results.append(step(window.antennas, store=folder / _STORE, progress=bar, **keywords))
    return results
