"""What the CF conventions ask of a file, beyond the names and units of its variables."""

import xarray as xr


def conforming(ds: xr.Dataset) -> xr.Dataset:
    """`ds`, set to be written as CF asks. It reads back the same.

    By default xarray gives a dimension's coordinate a fill value, and writes its labels as strings that
    readers take for numbers. A coordinate that is out of order, as `lst` is past 24 h, cannot be mended, so
    then `Conventions` is dropped.
    """
    ds = ds.copy()
    for name, index in ds.indexes.items():
        if index.inferred_type == "string":
            ds.variables[name].encoding = {"dtype": "S1"}
        elif not (index.is_unique and (index.is_monotonic_increasing or index.is_monotonic_decreasing)):
            ds.attrs.pop("Conventions", None)
        if index.dtype.kind == "f":
            ds.variables[name].encoding = {"_FillValue": None}
    return ds
