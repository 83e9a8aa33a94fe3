"""Templates, the variables that a model is linear in, and the attributes that say what each one is.

`role` is "factor" for one that multiplies a spectrum, and so keeps its subchannels, or "term" for one that is
added as it is. A slope also has `slope_of`, another template, and `slope_in`, what it changes with.
"""

import xarray as xr

Templates = dict[str, xr.DataArray]
ROLES = {
    **dict.fromkeys(["emission", "kernel", "uniform_kernel", "stated_emission", "sky_fraction"], "factor"),
    **dict.fromkeys(["offset", "ground_fraction", "sun_kernel"], "term"),
}


def template(quantity: str, values: xr.DataArray, cause: str | None = None) -> Templates:
    """`values` under the name and attributes of that `quantity`, or of its slope in a `cause`."""
    slope = {"slope_of": quantity, "slope_in": cause} if cause else {}
    values = values.drop_attrs(deep=False).assign_attrs(role=ROLES[quantity], **slope)
    return {f"{quantity}_per_{cause}" if cause else quantity: values}


def quantity_of(name: str, values: xr.DataArray) -> str:
    return values.attrs.get("slope_of", name)


def without_templates(ds: xr.Dataset, along: str | None = None) -> xr.Dataset:
    """`ds` without its templates, or without those `along` a dimension."""
    found = [name for name, each in ds.items() if name in ROLES or "slope_of" in each.attrs]
    return ds.drop_vars([name for name in found if along is None or along in ds[name].dims])
