"""Spectra from files."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError
from xr21cm.core.sites import Site
from xr21cm.io import sources
from xr21cm.spectra import raw, text
from xr21cm.spectra.labelled import from_xarray


def read(
    path: sources.Paths,
    *,
    site: Any = None,
    columns: text.Columns = None,
    load: str | None = None,
    polarisation: str | None = None,
) -> xr.Dataset:
    """Spectra from delimited text, GSH5 or NetCDF files, as `from_xarray` gives them.

    Parameters
    ----------
    path
        A file, a pattern such as "night*.csv", or a list of them. Several files are joined in time.
    site
        As for `xr21cm.observe`; it replaces the files' own.
    columns
        For text. Either headings by role, as in {"antenna_temperature": "T_cal [K]"}, or a heading for
        each column of a file that has none, as in ["freq [Hz]", "temperature", "weight"].
    load, polarisation
        Which to take from a GSH5 file or a table that has several. The default load is "ant".
    """
    if isinstance(columns, str):
        raise InputError(f"columns must be a list of headings, or headings by role; got {columns!r}.")
    parts = []
    for one in sources.expand(path):
        with sources.blaming(one):
            content = b"" if raw.is_source_folder(one) else sources.read_bytes(one)
            if kind := raw.raw_format(one, content):
                raise raw.needs_calibrating(f"It holds raw data ({kind})")
            parts.append((one, from_xarray(_parse(content, columns, load, polarisation), site)))
    return parts[0][1] if len(parts) == 1 else _join(parts)


def _parse(content: bytes, columns: text.Columns, load: str | None, polarisation: str | None) -> xr.Dataset:
    if content.startswith(sources.HDF5):
        from xr21cm.spectra import gsh5

        if gsh5.recognises(content):
            _refuse("GSH5", columns=columns)
            return gsh5.parse(content, load, polarisation)
    if content.startswith((sources.HDF5, *sources.NETCDF3)):
        _refuse("NetCDF", columns=columns, load=load, polarisation=polarisation)
        return sources.read_netcdf(content)
    return text.parse(sources.to_text(content), columns, {"load": load, "polarisation": polarisation})


def _refuse(kind: str, **options: object) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(
            f"{given[0]}= does not apply to a {kind} file. Leave it out, or open the file with xarray and "
            "pass what you want of it to spectra.from_xarray."
        )


def _join(parts: list[tuple[Path, xr.Dataset]]) -> xr.Dataset:
    first_path, first = parts[0]
    joinable = []
    for path, ds in parts:
        if "lst" not in ds.antenna_temperature.dims or "sample" in ds.dims:
            raise InputError(
                f"{path}: It has no times, or is an average, so it cannot be joined. Read it alone."
            )
        for name in (
            "freq",
            "time",
            "time_start",
            "lst",
            "noise_level",
            *Site._fields,
            *raw.CALIBRATION_MODES,
        ):
            one, other = first.variables.get(name), ds.variables.get(name)
            same = (one is None) == (other is None)
            if (
                one is not None
                and other is not None
                and name in ("freq", *Site._fields, *raw.CALIBRATION_MODES)
            ):
                same = one.shape == other.shape and np.allclose(one, other, rtol=2e-7, atol=0)
            if not same:
                raise InputError(f"{first_path} and {path} differ in {name}. Read them apart.")
        part = ds[["antenna_temperature", "weight"]].assign_coords(freq=first.freq.variable)
        if "noise_level" in ds and ds.noise_level > 0 and first.noise_level > 0:
            part["weight"] = part.weight * float(first.noise_level / ds.noise_level) ** 2
        joinable.append(part)
    joined = xr.concat(
        joinable, "lst", data_vars="minimal", coords="minimal", compat="override", join="exact"
    )
    with sources.blaming(f"{first_path} to {parts[-1][0]}"):
        return from_xarray(
            joined.assign(
                {name: first[name].variable for name in {"noise_level", *raw.CALIBRATION_MODES} & set(first)}
            )
        )
