"""A posterior Dataset in other tools' forms."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from xr21cm.core.conventions import VERSION
from xr21cm.core.errors import InputError
from xr21cm.io.files import PathLike, replacing

if TYPE_CHECKING:
    import anesthetic

_TEX = {
    "beta": r"\beta",
    "amplitude": r"A",
    "centre": r"\nu_0",
    "width": r"\sigma_\nu",
    "fwhm": r"w",
    "flattening": r"\tau",
    "noise": r"\sigma_\mathrm{n}",
    "coefficient": r"a",
}
_POLYCHORD_ZERO = -1e30


def parameter_names(posterior: xr.Dataset) -> list[str]:
    """The names of the free parameters' variables."""
    if "point_values" not in posterior or "parameters" not in posterior.attrs:
        raise InputError(
            "This needs a whole posterior from .reach.fit() or .reach.validate(), with its attributes. "
            "For a sweep or an average of models, use xarray, as in ds.amplitude.mean('draw')."
        )
    if posterior.point_values.ndim != 2:
        raise InputError(
            "point_values has gained a dimension, as it does from a plain where or concat. Use a whole "
            "posterior, or work on its draws with xarray."
        )
    return str(posterior.attrs["parameters"]).split()


def _variable_of(posterior: xr.Dataset, column: str) -> str:
    fitting = [
        name
        for name in parameter_names(posterior)
        if re.fullmatch(rf"{re.escape(name)}(_antenna\d+)?(_\d+)?", column)
    ]
    return max(fitting, key=len)


def tex_labels(posterior: xr.Dataset) -> dict[str, str]:
    """Each column's label in TeX, with its unit and without dollar signs."""

    def upright(text: str) -> str:
        return r"\mathrm{" + re.sub(r"[^A-Za-z0-9/.+-]+", r"\\,", text) + "}"

    parameter_names(posterior)
    labels = {}
    for column in map(str, posterior.parameter.to_numpy()):
        name = _variable_of(posterior, column)
        entry, unit = (
            ",".join(re.findall(r"\d+", column[len(name) :])),
            posterior[name].attrs.get("units", "1"),
        )
        symbol = _TEX.get(name, upright(name))
        labels[column] = (f"{{{symbol}}}_{{{entry}}}" if entry else symbol) + (
            "" if unit == "1" else rf"\ [{upright(unit)}]"
        )
    return labels


def summary(posterior: xr.Dataset) -> pd.DataFrame:
    """Each free parameter's mean, deviation, quantiles, best fit and unit, and its truth if known."""
    parameter_names(posterior)
    names = [_variable_of(posterior, str(column)) for column in posterior.parameter.to_numpy()]
    values, weights = (
        posterior.point_values.transpose("point", ...).to_numpy(),
        posterior.point_weight.to_numpy(),
    )
    mean = np.average(values, axis=0, weights=weights)
    quantiles = np.quantile(values, [0.025, 0.5, 0.975], axis=0, weights=weights, method="inverted_cdf")
    table = pd.DataFrame(
        {
            "mean": mean,
            "sd": np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights)),
            **dict(zip(["2.5%", "50%", "97.5%"], quantiles, strict=True)),
            "best_fit": posterior.best_fit.to_numpy(),
            "units": [posterior[name].attrs.get("units", "1") for name in names],
        },
        index=posterior.indexes["parameter"],
    )
    truths = {name: float(posterior[f"true_{name}"]) for name in table.index if f"true_{name}" in posterior}
    return table.assign(truth=pd.Series(truths)) if truths else table


def to_anesthetic(posterior: xr.Dataset) -> "anesthetic.Samples":
    """`NestedSamples` for a plain nested run, and otherwise weighted `Samples` with the true likelihood."""
    import anesthetic

    labels = {column: f"${tex}$" for column, tex in tex_labels(posterior).items()}
    common: dict[str, Any] = {
        "data": posterior.point_values.transpose("point", ...).to_numpy(),
        "columns": list(labels),
        "labels": labels,
        "logL": posterior.point_log_likelihood.to_numpy(),
    }
    if "point_log_likelihood_birth" in posterior:
        return anesthetic.NestedSamples(**common, logL_birth=posterior.point_log_likelihood_birth.to_numpy())
    return anesthetic.Samples(**common, weights=posterior.point_weight.to_numpy())


def to_polychord(posterior: xr.Dataset, root: PathLike) -> None:
    """Write a plain nested run as PolyChord does, for anesthetic and GetDist.

    `root`_dead-birth.txt has the columns (parameters, ln L, ln L at birth), and `root`.txt has
    (weight, -ln L, parameters). `root`.paramnames and `root`.properties.ini describe them.
    """
    labels = tex_labels(posterior)
    if "point_log_likelihood_birth" not in posterior:
        raise InputError(
            "PolyChord's format holds plain nested runs. Fit with sampler=xr21cm.Nested(guided=False)."
        )
    levels = np.maximum(
        [posterior.point_log_likelihood, posterior.point_log_likelihood_birth], _POLYCHORD_ZERO
    )
    values = posterior.point_values.transpose("point", ...)
    tables = {"_dead-birth.txt": [values, *levels], ".txt": [posterior.point_weight, -levels[0], values]}
    texts = {
        ".paramnames": "".join(f"{column} {tex}\n" for column, tex in labels.items()),
        ".properties.ini": "sampler=nested\n",
    }
    with ExitStack() as files:
        drafts = {end: files.enter_context(replacing(f"{Path(root)}{end}")) for end in [*tables, *texts]}
        for end, columns in tables.items():
            np.savetxt(drafts[end], np.column_stack(columns), fmt="%.17g")
        for end, text in texts.items():
            drafts[end].write_text(text, encoding="utf-8")


def to_arviz(posterior: xr.Dataset) -> xr.DataTree:
    """ArviZ's layout: one chain of equal-weight draws, with the weighted points in a group of their own."""

    def chain(ds: xr.Dataset) -> xr.Dataset:
        return ds.assign_coords(draw=np.arange(ds.sizes["draw"])).expand_dims(chain=[0])

    def starting(*stems: str) -> xr.Dataset:
        return plain[[name for name in posterior.data_vars if str(name).startswith(stems)]]

    plain = posterior.reset_coords(drop=True)
    groups = {
        "posterior": chain(plain[parameter_names(posterior)]),
        "sample_stats": chain(plain[["log_likelihood"]].rename(log_likelihood="total_log_likelihood")),
        "observed_data": starting("antenna_temperature", "luminosity_function", "optical_depth"),
        "weighted_points": starting("point_", "log_evidence"),
    }
    attrs = {
        "inference_library": "xr21cm",
        "inference_library_version": VERSION,
        "sample_dims": ["chain", "draw"],
    }
    return xr.DataTree.from_dict(
        {name: ds.drop_attrs(deep=False).assign_attrs(attrs) for name, ds in groups.items()}
    )
