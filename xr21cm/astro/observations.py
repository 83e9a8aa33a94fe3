"""Data for joint fits: luminosity functions, the CMB optical depth, and spectra with no foreground."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.astro import batches
from xr21cm.astro.labelled import DEPTH_ATTRIBUTES, UVLF_ATTRIBUTES
from xr21cm.astro.luminosity import MAGNITUDE_RANGE, Z_RANGE
from xr21cm.astro.parameters import check_range
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import in_units
from xr21cm.io import headings, sources, tables
from xr21cm.io.files import PathLike

PLANCK_DEPTH = (0.054, 0.007)
_COLUMNS = {
    "magnitude": r"m(uv|ab|1500|1600)?(ab)?|(abs(olute)?)?mag(nitude)?(uv)?",
    "phi": r"phi|φ|uvlf|lf|numberdensity",
    "error": r"(sigma|err(or)?|d|e|\u03c3)(phi|φ)?|(phi|φ)(sigma|err(or)?|sd)|uncertainty",
    "z": r"z|redshift",
}


def _with_error(name: str, dims: tuple[str, ...], values: Any, error: Any, attrs: Any) -> dict[str, Any]:
    error_attrs = {**attrs, "long_name": f"error of the {attrs['long_name']}"}
    return {name: (dims, values, attrs), f"{name}_error": (dims, error, error_attrs)}


def uvlf_data(magnitude: Any, phi: Any, error: Any, z: Any) -> xr.Dataset:
    """A measured luminosity function.

    Parameters
    ----------
    magnitude
        The absolute AB magnitude of each point.
    phi, error
        Its number density and Gaussian error, in Mpc^-3 mag^-1.
    z
        One redshift, or one for each point.

    Returns
    -------
    xarray.Dataset
        `luminosity_function` and its `_error` along `galaxy_bin`, with the coordinates `magnitude` and `z`.
    """
    unit = UVLF_ATTRIBUTES["units"]
    given = {"magnitude": (magnitude, "mag"), "phi": (phi, unit), "error": (error, unit), "z": (z, "1")}
    arrays = {name: np.atleast_1d(in_units(value, units, name)) for name, (value, units) in given.items()}
    shape = arrays["magnitude"].shape
    if (
        len(shape) > 1
        or not shape[0]
        or arrays["phi"].shape != shape
        or {arrays["error"].shape, arrays["z"].shape} - {shape, (1,)}
    ):
        found = ", ".join(f"{name} {values.shape}" for name, values in arrays.items())
        raise InputError(f"The shapes are {found}. Give one value of each for every point.")
    magnitude, phi, error, z = (np.broadcast_to(values, shape).copy() for values in arrays.values())
    check_range("The absolute magnitude", magnitude, MAGNITUDE_RANGE, "the luminosity function")
    check_range("z", z, Z_RANGE, "the luminosity function")
    if not np.all((error > 0) & np.isfinite(error) & np.isfinite(phi)):
        raise InputError("Every point needs a finite phi and a positive error. Leave upper limits out.")
    if np.all(phi < -error):
        raise InputError("Every phi is negative, as a logarithm would be. Give phi itself, in Mpc^-3 mag^-1.")
    variables = _with_error("luminosity_function", ("galaxy_bin",), phi, error, UVLF_ATTRIBUTES)
    coords = {
        name: batches.coordinate(name, xr.DataArray(values, dims="galaxy_bin"))
        for name, values in (("magnitude", magnitude), ("z", z))
    }
    return label(xr.Dataset(variables, coords))


def _uvlf_arguments(ds: xr.Dataset) -> dict[str, Any]:
    """What `ds` has of the arguments of `uvlf_data`. A grid of redshift and magnitude becomes a list."""
    names = {"magnitude": "magnitude", "phi": "luminosity_function", "error": "luminosity_function_error"}
    if not set(names.values()) <= set(ds.variables):
        raise InputError(
            f"A luminosity function needs {', '.join(names.values())}. Build it with astro.uvlf_data."
        )
    names |= {"z": "z"} if "z" in ds.variables else {}
    arrays = xr.broadcast(*(ds[name] for name in names.values()))
    return {
        role: xr.DataArray(each.values.ravel(), attrs=each.attrs)
        for role, each in zip(names, arrays, strict=True)
    }


def checked_uvlf(ds: xr.Dataset) -> xr.Dataset:
    """The luminosity function in `ds`, checked and laid out as by `uvlf_data`."""
    if "z" not in ds.variables:
        raise InputError("The luminosity function has no z. Assign its redshift as a coordinate.")
    return uvlf_data(**_uvlf_arguments(ds))


def bouwens2015() -> xr.Dataset:
    """The ten z = 5.9 points of Bouwens et al. 2015 (ApJ 803, 34, Table 5), laid out as by `uvlf_data`."""
    magnitude = [-22.52, -22.02, -21.52, -21.02, -20.52, -20.02, -19.52, -18.77, -17.77, -16.77]
    phi = np.array([2, 15, 53, 176, 320, 698, 1246, 1900, 6680, 13640]) / 1e6
    error = np.array([2, 6, 12, 25, 41, 84, 137, 320, 1380, 4200]) / 1e6
    return uvlf_data(magnitude, phi, error, 5.9).assign_attrs(source="Bouwens et al. 2015, Table 5")


def read_uvlf(path: PathLike, z: float | None = None) -> xr.Dataset:
    """Read a luminosity function from delimited text, or from a NetCDF file laid out as by `uvlf_data`.

    Parameters
    ----------
    path
        A table with headings such as `M_UV`, `phi`, `sigma_phi` and optionally `z`, in any order, or
        those first three columns with no header. phi is in Mpc^-3 mag^-1.
    z
        The redshift, if the file has none.
    """
    with sources.blaming(path):
        content = sources.read_bytes(Path(path).expanduser())
        found = (
            _uvlf_arguments(sources.read_netcdf(content))
            if content.startswith((b"CDF\x01", b"CDF\x02", b"\x89HDF"))
            else _from_text(content)
        )
        if ("z" in found) == (z is not None):
            raise InputError("The redshift must come from either a column `z` or the argument z=. Give one.")
        return uvlf_data(**{"z": z, **found}).assign_attrs(source=Path(path).name)


def _from_text(content: bytes) -> dict[str, Any]:
    needed = list(_COLUMNS)[:3]
    text = sources.to_text(content)
    # A header that names only the magnitude must not be skipped as a title: its phi may be a logarithm.
    table = tables.parse(text, lambda cells: bool(headings.matching(cells, _COLUMNS["magnitude"])), needed)
    names = table.headings if table else []
    places = {
        role: k
        for role, pattern in _COLUMNS.items()
        if (k := headings.find(names, pattern, role)) is not None
    }
    if table is None or not set(needed) <= set(places):
        raise InputError(
            f"It has the headings {names}. Name the columns M_UV, phi and sigma_phi, with phi linear."
        )
    for role in ("phi", "error"):
        unit = "".join(filter(str.isalnum, headings.split(names[places[role]])[1]))
        if unit.replace("cmpc", "mpc").removeprefix("1") not in (
            "",
            "mpc3mag1",
            "mag1mpc3",
            "mpc3mag",
            "magmpc3",
        ):
            raise InputError(f"{names[places[role]]!r} has another unit. Convert it to Mpc^-3 mag^-1.")
    return dict(zip(places, table.numbers(list(places.values())), strict=True))


def optical_depth_data(value: Any, error: Any) -> xr.Dataset:
    """A measured CMB optical depth and its Gaussian error, as `optical_depth` and `optical_depth_error`."""
    value, error = in_units(value, "1", "The optical depth"), in_units(error, "1", "Its error")
    if value.ndim or error.ndim or not (-error < value < 1 and 0 < error < np.inf):
        raise InputError(
            f"Give one optical depth below 1 and one positive error, such as {PLANCK_DEPTH}; got {value} "
            f"and {error}."
        )
    return label(xr.Dataset(_with_error("optical_depth", (), value, error, DEPTH_ATTRIBUTES)))


def planck2018() -> xr.Dataset:
    """The optical depth of Planck Collaboration 2020 (A&A 641, A6), laid out as by `optical_depth_data`."""
    return optical_depth_data(*PLANCK_DEPTH).assign_attrs(source="Planck 2018")


def spectrum_data(temperature: Any, noise: Any, *, z: Any = None, freq: Any = None) -> xr.Dataset:
    """A spectrum that holds the signal and noise of a known level, and no foreground.

    Parameters
    ----------
    temperature
        K in each channel. NaN flags it.
    noise
        The deviation in K: one for all channels, or one for each.
    z, freq
        The channels' redshifts, or their frequencies in MHz, in any order.

    Returns
    -------
    xarray.Dataset
        `antenna_temperature` along ascending `freq`, `noise_level`, and `weight` if the noise varies.
    """
    if z is None and freq is None:
        raise InputError("The spectrum needs its channels. Give z= or freq=.")
    axis = batches.spectral_axis(z, freq, np.zeros(0), batches.ANY_REDSHIFT, "a spectrum")
    values, levels = np.atleast_1d(in_units(temperature, "K", "temperature")), in_units(noise, "K", "noise")
    if values.shape != (axis.z.size,):
        raise InputError(f"There are {axis.z.size} channels, but temperature has the shape {values.shape}.")
    if levels.shape not in ((), values.shape) or not np.all((levels > 0) & np.isfinite(levels)):
        raise InputError(f"noise must be positive, in K: one number or {values.size}; got {noise!r}.")
    variables = {
        "antenna_temperature": ("freq", values, {"foreground": "none"}),
        "noise_level": np.median(levels),
        **({"weight": ("freq", (np.median(levels) / levels) ** 2)} if levels.ndim else {}),
    }
    coords = {name: ("freq", axis[name].values.ravel(), axis[name].attrs) for name in ("freq", "z")}
    return label(xr.Dataset(variables, coords).sortby("freq"))
