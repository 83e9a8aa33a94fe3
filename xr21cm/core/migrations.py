"""Datasets of earlier formats, brought to today's."""

import json
import re
from typing import Any

import xarray as xr

from xr21cm.core.templates import ROLES, template

FORMAT_VERSION = 2


def migrated(ds: xr.Dataset) -> xr.Dataset:
    """`ds` in today's format. One that states no format is taken to be in it."""
    if ds.attrs.get("xr21cm_format") != 1:
        return ds
    ds = ds.assign_attrs(xr21cm_format=FORMAT_VERSION)
    for name in map(str, ds.data_vars):
        # Format 1 told a slope only by its name.
        quantity, _, cause = name.partition("_per_")
        if cause and quantity in ROLES:
            ds = ds.assign(template(quantity, ds[name], cause))
    if "point_values" in ds and "priors" in ds.attrs:
        priors = json.loads(ds.attrs["priors"])
        ds.attrs["priors"] = json.dumps({key: _prior_from_text(text) for key, text in priors.items()})
    return ds


def _prior_from_text(text: str | list[str]) -> Any:
    """Format 1 held each prior's repr, as in "Uniform(low=0, high=np.float64(0.25))"."""
    if isinstance(text, list):
        return [_prior_from_text(each) for each in text]
    kind, _, arguments = text.partition("(")
    named = re.findall(r"(\w+)=(?:np\.\w+\()?([-+.\de]+)", arguments)
    return {"kind": kind, **{name: float(value) for name, value in named}} if named else float(text)
