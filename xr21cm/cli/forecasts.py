"""A study's forecasts, their files, and what the report says of them."""

import inspect
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from tqdm import tqdm

from xr21cm.cli.config import Table
from xr21cm.cli.report import Report, Section
from xr21cm.cli.study import Study, Window
from xr21cm.cli.verdicts import largest_shares, source_name
from xr21cm.components import catalogue
from xr21cm.components.signals.analytic import SIGNALS
from xr21cm.core.errors import InputError
from xr21cm.io.files import write_netcdf
from xr21cm.io.sources import blaming
from xr21cm.models.priors import prior_choice
from xr21cm.planning.advice import limits
from xr21cm.planning.forecast import DECISIVE, forecast
from xr21cm.plots.planning import case_name
from xr21cm.plots.style import sky_source


def request(study: Study) -> Table:
    """The keywords of [forecast]. Its signal's priors default to those of [fit]."""
    keywords = dict(study.forecast)
    with blaming("[forecast]"):
        if "signal" not in keywords:
            raise InputError(
                'Give signal, as in { model = "gaussian", amplitude = 0.155, centre = 85, width = 15 }.'
            )
        own = catalogue.valued_spectrum("signal", _first_signal(keywords), SIGNALS).priors
    paper, named = prior_choice(study.fit.get("priors"))
    priors = {name: prior for name, prior in named.items() if name in own}
    return {"priors": ["paper", priors] if paper else priors, "log_bayes": DECISIVE} | keywords


def _first_signal(keywords: Table) -> object:
    signal = keywords["signal"]
    return signal[0] if signal and isinstance(signal, list) else signal


def _known_noise(window: Window) -> float:
    levels = {float(ds.get("noise_level", 0)) for ds in window.antennas}
    if len(levels) > 1 or not max(levels):
        raise InputError("[forecast]: Give noise in K or hours, since the data state no one noise level.")
    return levels.pop()


def _call(function: Callable[..., xr.Dataset], window: Window, keywords: Table) -> xr.Dataset:
    known = inspect.signature(function).parameters
    return function(window.antennas, **{name: each for name, each in keywords.items() if name in known})


def _chosen(table: xr.Dataset, exposure: str, wanted: float) -> xr.Dataset:
    """The best window and band, at the least effort that gives a detection, or else at the most."""
    table = table.isel(signal=0, missing_dims="ignore")
    if exposure in table.dims:
        table = table.sortby(exposure, ascending=exposure == "hours")
        enough = (table.log_bayes_detection >= wanted).any(set(table.log_bayes_detection.dims) - {exposure})
        table = table.isel({exposure: np.argmax(enough.to_numpy()) if enough.any() else -1})
    found = table.log_bayes_detection
    return table.isel(
        dict(zip(found.dims, np.unravel_index(found.to_numpy().argmax(), found.shape), strict=True))
    )


def _remedies(found: xr.Dataset, wanted: float) -> str:
    factors = found.tolerance.to_series().dropna().sort_values(ascending=False)
    if factors.empty:
        return f"No one improvement gives ln B = {wanted:g}, even an exact sky and instrument."
    listed = (f"{source_name(name)} {1 / factor:.3g} times smaller" for name, factor in factors.items())
    return f"Any one of these gives ln B = {wanted:g}: {'; '.join(listed)}."


def _describe(window: Window, keywords: Table, section: Section) -> xr.Dataset:
    if not {"noise", "hours"} & keywords.keys():
        keywords = keywords | {"noise": _known_noise(window)}
    table, wanted = _call(forecast, window, keywords), keywords["log_bayes"]
    exposure = "hours" if "hours" in table.coords else "noise"
    cell, cuts = _chosen(table, exposure, wanted), [name for name in ("window", "band") if name in table.dims]
    one = {"signal": _first_signal(keywords), exposure: cell[exposure].item()}
    found = _call(limits, window, keywords | one)
    write_netcdf(found, section.folder / section.file_name("limits.nc"))

    log_bayes, scatter = float(cell.log_bayes_detection), float(cell.log_bayes_scatter)
    outcome = "The signal would be detected" if log_bayes >= wanted else "The signal would not be detected"
    section.headline = (
        f"{outcome} with {case_name(cell, [exposure, *cuts])}: ln B = {log_bayes:.1f} +/- {scatter:.1f}."
    )
    units = catalogue.valued_spectrum("signal", one["signal"], SIGNALS).units
    errors = (
        f"{name} +/- {sd:.2g} {units.get(name, '')}".strip()
        for name, sd in cell.deviation.to_series().items()
    )
    shares = found.error_share.isel(parameter=0).drop_sel(source="all")
    whole = "Over all the times and channels, the" if cuts else "The"
    section.findings = {
        "Chance of a detection": f"{cell.detection_chance.item():.0%} of draws give ln B over {DECISIVE:g}.",
        "Expected errors": f"{', '.join(errors)}.",
        "What limits the result": f"{whole} variance of {shares.parameter.item()} comes from "
        f"{largest_shares(shares)}.",
    }
    if log_bayes < wanted and found.log_bayes_detection < wanted:
        section.findings["What it would take"] = _remedies(found, wanted)
    if any(ds.attrs.get("uncertainty") == "none" for ds in window.antennas):
        section.cautions.append("The sky and the instrument are taken to be exact, as no real ones are.")
    if "signal" in table.dims:
        section.notes.append("The signals are numbered from 0, and the summary is of the first.")
    section.tables += [("Every case", _cases(table)), ("Every source of error", _sources(found, shares))]
    section.add("forecast", table.reach.plot_forecast())
    section.add("limits", found.reach.plot_limits())
    return table


def _cases(table: xr.Dataset) -> pd.DataFrame:
    deviations = table.deviation.to_dataset("parameter")
    names = {"log_bayes_detection": "ln B", "log_bayes_scatter": "its scatter", "detection_chance": "chance"}
    rows = (
        table[list(names)].rename(names).assign({f"sd of {name}": each for name, each in deviations.items()})
    )
    rows = rows if rows.dims else rows.expand_dims(list(rows.coords))
    return rows.to_dataframe().reset_index().sort_values("ln B", ascending=False)


def _sources(found: xr.Dataset, shares: xr.DataArray) -> pd.DataFrame:
    columns = {"share": shares, "ln B if exact": found.log_bayes_if_exact, "tolerance": found.tolerance}
    return pd.DataFrame({name: each.to_series() for name, each in columns.items()}).reset_index()


def write(study: Study, keywords: Table, folder: Path, quiet: bool) -> Report:
    """Forecast each window, write the NetCDF files and the figures, and return what the report shows."""
    report = Report("forecast")
    for window in tqdm(study.windows, unit="window", disable=quiet or None, leave=False):
        section = Section(window.name, window.slug, folder, study.antenna_names)
        section.notes.append(f"Sky: {sky_source(window.antennas[0]) or 'unnamed'}.")
        with blaming(window.name):
            table = _describe(window, keywords, section)
        write_netcdf(table, folder / section.file_name("forecast.nc"))
        report.sections.append(section)
    return report
