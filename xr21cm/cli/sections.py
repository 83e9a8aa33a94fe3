"""A study's NetCDF files and figures, and the report's section on each window."""

from pathlib import Path

import dask
import numpy as np
import pandas as pd
import xarray as xr

from xr21cm.cli import verdicts
from xr21cm.cli.remarks import CAPTIONS, parameter_table, prior_edges
from xr21cm.cli.report import Report, Section
from xr21cm.cli.results import model_of
from xr21cm.cli.study import Study, Window
from xr21cm.core.antennas import suffixes
from xr21cm.core.conventions import label
from xr21cm.fitting.fit import fit
from xr21cm.forward.partition import kernel, partition_jointly
from xr21cm.io.files import write_netcdf
from xr21cm.plots.style import sky_source
from xr21cm.study.estimates import estimate

_COLUMNS = {
    "status": "status",
    "log_evidence": "ln Z",
    "log_bayes_detection": "detection ln B",
    "log_bayes_null": "null ln B",
    "log_bayes_null_error": "its error",
    "false_alarm_chance": "false-alarm chance",
    "null_pass_rate": "null pass rate",
    "residual_quantile": "residual quantile",
    "z_score": "Z-score",
    "reason": "reason",
}


def _origin(study: Study, window: Window) -> str:
    sources = [ds.antenna_temperature.attrs.get("source") for ds in window.antennas]
    kinds = ["simulated" if source == "simulated" else "measured" for source in sources]
    if len(kinds) == 1:
        return f"The data are {kinds[0]}."
    listed = (f"{name} ({kind})" for name, kind in zip(study.antenna_names, kinds, strict=True))
    return f"These antennas are fitted jointly, and numbered from 0: {', '.join(listed)}."


def write(study: Study, results: list[xr.Dataset], folder: Path) -> Report:
    """Write the NetCDF files and the figures of each window's result, and return what the report shows."""
    report, first = Report(study.method), study.windows[0].antennas
    overview = Section("Overview", "", folder, study.antenna_names)
    if source := sky_source(first[0]):
        overview.notes.append(f"Sky: {source}.")
    if study.method == "sweep":
        _sweeps(study, results, overview)
    if "directivity" in first[0]:
        overview.add_each("beam", lambda antenna: first[antenna].reach.plot_beam())
    describe = {"fit": _fitted_window, "validate": _validated_window, "sweep": _swept_window}[study.method]
    for window, result in zip(study.windows, results, strict=True):
        section = Section(window.name, window.slug, folder, study.antenna_names)
        section.notes.append(_origin(study, window))
        describe(study, window, result, section)
        report.sections.append(section)
    report.sections += [overview] if overview.figures else []
    return report


def _sweeps(study: Study, tables: list[xr.Dataset], overview: Section) -> None:
    names = [window.name for window in study.windows]
    table = xr.concat(tables, "window", data_vars="all", join="outer").assign_coords(window=names)
    table = label(table.assign_coords(antenna=study.antenna_names) if study.antenna_names[1:] else table)
    write_netcdf(table, overview.folder / "table.nc")
    overview.add("summary", table.reach.plot_summary())
    overview.add("evidence", table.reach.plot_evidence())
    if "beta_mean" in table:
        caption = f"With {table.n.item(table.sizes['n'] // 2)} regions. {CAPTIONS['indices']}"
        overview.add("indices", table.reach.plot_indices(), caption)


def _posterior(posterior: xr.Dataset, section: Section) -> None:
    write_netcdf(posterior, section.folder / section.file_name("posterior.nc"))
    section.tables.append(("Parameters of the fit", parameter_table(posterior.reach.summary())))
    section.cautions += prior_edges(posterior)
    section.add_each("data", posterior.reach.plot_data)
    section.add("corner", posterior.reach.plot_corner())
    if "sky_error" in posterior:
        section.add("sky_error", posterior.reach.plot_sky_error())


def _signal_estimates(study: Study, posterior: xr.Dataset) -> str:
    return verdicts.estimates(posterior, list(getattr(model_of(study).signal, "priors", ())))


def _fitted_window(study: Study, window: Window, posterior: xr.Dataset, section: Section) -> None:
    found = [_signal_estimates(study, posterior), f"ln Z = {float(posterior.log_evidence):.2f}."]
    section.headline = ", ".join(filter(None, found))
    section.headline += "" if posterior.converged else " The fit did not converge."
    section.findings = {
        "Chance of a false alarm": "Not measured. A smooth foreground is fitted once, and not validated.",
        "What limits the result": "Whatever of the sky and the instrument this foreground cannot describe "
        "is not counted, and could pass for a signal.",
    }
    if posterior.attrs["signal"] != "none":
        section.add_each("signal", posterior.reach.plot_signal)
    section.add_each("residuals", posterior.reach.plot_residuals)
    _posterior(posterior, section)


def _validated_window(study: Study, window: Window, result: xr.Dataset, section: Section) -> None:
    section.headline = verdicts.verdict(result)
    if result.status == "failed":
        return
    section.findings = verdicts.findings(result, result)
    if found := _signal_estimates(study, result):
        section.findings["The signal" if verdicts.is_detection(result) else "If there is a signal"] = (
            f"{found}."
        )
    checks = {text: [result[name].item()] for name, text in _COLUMNS.items() if name in result}
    section.tables.append(("The checks", pd.DataFrame(checks)))
    section.add_each("signal", result.reach.plot_signal)
    section.add("false_alarms", result.reach.plot_false_alarms())
    section.add("validation", result.reach.plot_validation())
    _posterior(result, section)


def _models(table: xr.Dataset) -> pd.DataFrame:
    """A row for each model: those that passed first, and then by evidence."""
    rows = table[[name for name in _COLUMNS if name in table]].reset_coords(drop=True).to_dataframe()
    order = np.lexsort([-rows.log_evidence, rows.status == "failed", rows.status != "passed"])
    return rows.iloc[order].reset_index()


def _swept_window(study: Study, window: Window, table: xr.Dataset, section: Section) -> None:
    models = _models(table)
    best, passed = models.iloc[0], int((models.status == "passed").sum())
    cell, name = table.sel(scheme=best.scheme, n=best.n), f"{best.scheme}, {best.n} regions"
    section.tables.append(("Every model", models.rename(columns=_COLUMNS)))
    average_path = section.folder / section.file_name("average.nc")
    if passed:
        average = table.reach.average_models()
        write_netcdf(average, average_path)
        found = ", ".join(estimate(average, name) for name in average.attrs["parameters"].split())
        section.headline = f"{verdicts.verdict(cell)} {passed} of {len(models)} models pass."
        section.headline += f" Averaged over them: {found}."
        section.add_each("signal", average.reach.plot_signal, CAPTIONS["average"])
    else:
        average_path.unlink(missing_ok=True)
        section.headline = f"None of the {len(models)} models passes validation, so no signal can be trusted."
    if best.status == "failed":
        section.headline += f" Every one has a failed fit: {best.reason}"
        return
    section.notes.append(
        f"{'Of those that pass' if passed else 'Of them all'}, {name} has the highest evidence. "
        f"It gives {cell.detection.item()} (ln B = {best.log_bayes_detection:.2f}), and is shown below."
    )
    section.add("validation", cell.reach.plot_validation(label=name))
    ends = zip(suffixes(len(window.antennas)), window.antennas, strict=True)
    known = [ds.assign(noise_level=table[f"noise_level{end}"].variable) for end, ds in ends]
    # Computed together, the antennas find their shared boundaries once. Dask's optimiser would
    # fuse away a variable that another is made from.
    antennas = dask.compute(
        *map(kernel, partition_jointly(known, best.scheme, int(best.n))), optimize_graph=False
    )
    posterior = fit(antennas, progress=False, **study.fit)
    section.findings = verdicts.findings(cell, posterior)
    _posterior(posterior, section)
    ds = antennas[0]
    section.add("regions", ds.reach.plot_regions())
    section.add_each("kernel", lambda antenna: antennas[antenna].reach.plot_kernel())
    if "importance" in ds:
        section.add("importance", ds.reach.plot_importance())
        section.add("cdf", ds.reach.plot_cdf(None))
