"""Running a study, and writing its NetCDF files and figures."""

import inspect
import itertools
import re
import sys
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import xarray as xr

from xr21cm.cli.config import Table
from xr21cm.cli.remarks import CAPTIONS, parameter_table, prior_edges
from xr21cm.cli.report import Report, Section
from xr21cm.cli.study import Study, Window
from xr21cm.core.antennas import suffixes
from xr21cm.core.errors import whole_number
from xr21cm.fitting.fit import fit
from xr21cm.fitting.model import build_model
from xr21cm.fitting.options import ModelOptions, model_options
from xr21cm.forward.partition import kernel, partition_jointly
from xr21cm.io.files import write_netcdf
from xr21cm.io.sources import blaming
from xr21cm.plots.style import sky_source
from xr21cm.study.antennas import Antennas
from xr21cm.study.estimates import estimate
from xr21cm.study.jobs import Plan
from xr21cm.study.null import with_null_inputs
from xr21cm.study.running import FitBar
from xr21cm.study.sweeps import partitions, prepare, sweep

_STORE = "fits"
_LOG_SECONDS = 30
_COLUMNS = {
    "status": "status",
    "log_evidence": "ln Z",
    "log_bayes_detection": "detection ln B",
    "log_bayes_null": "null ln B",
    "log_bayes_null_error": "its error",
    "null_pass_rate": "null pass rate",
    "residual_quantile": "residual quantile",
    "z_score": "Z-score",
    "reason": "reason",
}


def _grid(study: Study) -> tuple[Table, list[tuple[str, int]]]:
    """The sweep's keywords with their defaults, and each scheme and number of regions."""
    keys = {name: each.default for name, each in inspect.signature(sweep).parameters.items()} | study.sweep
    first = study.windows[0].antennas[0]
    return keys, list(itertools.product(*partitions(first, keys["scheme"], keys["n"])))


def count_fits(study: Study) -> int:
    """The number of fits, after the checks that need no computing."""
    if not study.has_regions:
        return len(study.windows)
    with blaming("[fit]"):
        Plan(**study.fit)
    with blaming("[sweep]"):
        keys, models = _grid(study)
        pairs = 1 + whole_number("null_draws", 1 if keys["null_draws"] is None else keys["null_draws"])
        if keys["workers"] is not None:
            whole_number("workers", keys["workers"])
        for window in study.windows:
            with_null_inputs(window.antennas, keys["noise_level"])
    return 2 * pairs * len(models) * len(study.windows)


def check_models(study: Study) -> None:
    """Build one model of each window, which shows whether its data, effects and priors go together."""
    for window in study.windows:
        with blaming(window.name):
            if study.has_regions:
                keys, models = _grid(study)
                prepare(window.antennas, models[:1], keys["noise_level"], Plan(**study.fit))
            else:
                build_model(window.antennas, _options(study))


def _options(study: Study) -> ModelOptions:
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


def sweep_windows(study: Study, folder: Path, count: int, quiet: bool) -> xr.Dataset:
    """Every window's sweep, on (window, scheme, n), under one progress bar."""
    tables, store = [], folder / _STORE
    interval = 0.2 if sys.stderr.isatty() else _LOG_SECONDS
    with FitBar(total=count, disable=quiet, mininterval=interval, maxinterval=60) as bar:
        for window in study.windows:
            bar.set_description(window.name)
            with blaming(window.name):
                tables.append(sweep(window.antennas, store=store, progress=bar, **study.sweep, **study.fit))
    names = [window.name for window in study.windows]
    table = xr.concat(tables, "window", data_vars="all", join="outer").assign_coords(window=names)
    return table.assign_coords(antenna=study.antenna_names) if study.antenna_names[1:] else table


def _origin(study: Study, window: Window) -> str:
    sources = [ds.antenna_temperature.attrs.get("source") for ds in window.antennas]
    kinds = ["simulated" if source == "simulated" else "measured" for source in sources]
    if len(kinds) == 1:
        return f"The data are {kinds[0]}."
    listed = (f"{name} ({kind})" for name, kind in zip(study.antenna_names, kinds, strict=True))
    return f"These antennas are fitted jointly, and numbered from 0: {', '.join(listed)}."


def write(study: Study, table: xr.Dataset | None, folder: Path) -> Report:
    """Write the NetCDF files and the figures, and return what the report shows."""
    report, first = Report(validated=table is not None), study.windows[0].antennas
    overview = Section("Overview", "", folder, study.antenna_names)
    if source := sky_source(first[0]):
        overview.notes.append(f"Sky: {source}.")
    if table is not None:
        write_netcdf(table, folder / "table.nc")
        overview.add("summary", table.reach.plot_summary())
        overview.add("evidence", table.reach.plot_evidence())
        if "beta_mean" in table:
            caption = f"With {table.n.item(table.sizes['n'] // 2)} regions. {CAPTIONS['indices']}"
            overview.add("indices", table.reach.plot_indices(), caption)
    if "directivity" in first[0]:
        overview.add_each("beam", lambda antenna: first[antenna].reach.plot_beam())
    report.sections += [overview] if overview.figures else []
    for position, window in enumerate(study.windows):
        section = Section(window.name, window.slug, folder, study.antenna_names)
        section.notes.append(_origin(study, window))
        if table is None:
            posterior = _fit(study, window.antennas, section)
            own_names = getattr(_options(study).signal, "priors", ())
            free = [name for name in posterior.attrs["parameters"].split() if name in own_names]
            found = [estimate(posterior, name) for name in free]
            section.headline = ", ".join([*found, f"ln Z = {float(posterior.log_evidence):.2f}."])
            section.headline += "" if posterior.converged else " The fit did not converge."
            section.notes.append("A smooth foreground is fitted once, and not validated.")
            section.add_each("residuals", posterior.reach.plot_residuals)
            if posterior.attrs["signal"] != "none":
                section.add_each("signal", posterior.reach.plot_signal)
        else:
            ends = zip(suffixes(len(window.antennas)), window.antennas, strict=True)
            channels = {f"freq{end}": ds.freq.to_numpy() for end, ds in ends if f"freq{end}" in table.dims}
            own = table.isel(window=position).sel(channels)
            _swept_window(study, window, own, section)
        report.sections.append(section)
    return report


def _fit(study: Study, antennas: Antennas, section: Section) -> xr.Dataset:
    posterior = fit(antennas, progress=False, **study.fit)
    write_netcdf(posterior, section.folder / section.file_name("posterior.nc"))
    section.tables.append(("Parameters of the fit", parameter_table(posterior.reach.summary())))
    section.cautions += prior_edges(posterior)
    section.add_each("data", posterior.reach.plot_data)
    section.add("corner", posterior.reach.plot_corner())
    return posterior


def _models(table: xr.Dataset) -> pd.DataFrame:
    """A row for each model: those that passed first, and then by evidence."""
    rows = table[[name for name in _COLUMNS if name in table]].reset_coords(drop=True).to_dataframe()
    order = np.lexsort([-rows.log_evidence, rows.status == "failed", rows.status != "passed"])
    return rows.iloc[order].reset_index()


def _swept_window(study: Study, window: Window, table: xr.Dataset, section: Section) -> None:
    models = _models(table)
    best, passed = models.iloc[0], int((models.status == "passed").sum())
    section.tables.append(("Every model", models.rename(columns=_COLUMNS)))
    average_path = section.folder / section.file_name("average.nc")
    if passed:
        average = table.reach.average_models()
        write_netcdf(average, average_path)
        found = ", ".join(estimate(average, name) for name in average.attrs["parameters"].split())
        section.headline = f"{passed} of {len(models)} models pass. Averaged over them: {found}."
        section.add_each("signal", average.reach.plot_signal, CAPTIONS["average"])
    else:
        average_path.unlink(missing_ok=True)
        section.headline = f"None of the {len(models)} models passes validation, so no signal can be trusted."
    if best.status == "failed":
        section.headline += f" Every one has a failed fit: {best.reason}"
        return
    cell, name = table.sel(scheme=best.scheme, n=best.n), f"{best.scheme}, {best.n} regions"
    section.notes.append(
        f"{'Of those that pass' if passed else 'Of them all'}, {name} has the highest evidence. "
        f"It gives {cell.detection.item()} (ln B = {best.log_bayes_detection:.2f}), and is shown below."
    )
    section.add("validation", cell.reach.plot_validation(label=name))
    ends = zip(suffixes(len(window.antennas)), window.antennas, strict=True)
    known = [ds.assign(noise_level=table[f"noise_level{end}"].variable) for end, ds in ends]
    # Computed together, the antennas find their shared boundaries once.
    antennas = dask.compute(*map(kernel, partition_jointly(known, best.scheme, int(best.n))))
    _fit(study, antennas, section)
    ds = antennas[0]
    section.add("regions", ds.reach.plot_regions())
    section.add_each("kernel", lambda antenna: antennas[antenna].reach.plot_kernel())
    if "importance" in ds:
        section.add("importance", ds.reach.plot_importance())
        section.add("cdf", ds.reach.plot_cdf(None))
