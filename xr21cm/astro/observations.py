"""Data for joint fits: galaxies, reionisation, backgrounds, and spectra with no foreground."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.astro import batches, measurements, timeline
from xr21cm.astro.labelled import DEPTH_ATTRIBUTES, NEUTRAL_ATTRIBUTES, UVLF_ATTRIBUTES
from xr21cm.astro.luminosity import MAGNITUDE_RANGE, WIDTH_RANGE, Z_RANGE
from xr21cm.astro.measurements import Published
from xr21cm.astro.parameters import check_range
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import FREQ_RANGE, Floats, in_units

# Ceilings on phi at magnitude -20: fifty times the most that has been seen, and more than there are haloes.
MOST_SEEN, _MOST_POSSIBLE = 0.1, 1.0
_XRAY_ATTRIBUTES = {"long_name": "X-ray background", "units": "erg s-1 cm-2 degree-2"}
_RADIO_ATTRIBUTES = {"long_name": "radio background above the CMB", "units": "K"}
# The long name, unit and range of what places a point.
_COORDINATES = {
    "magnitude": ("absolute magnitude", "mag", MAGNITUDE_RANGE),
    "magnitude_width": ("width of the bin", "mag", WIDTH_RANGE),
    "z": ("redshift", "1", Z_RANGE),
    "neutral_z": ("redshift", "1", timeline.Z_RANGE),
    "xray_low": ("lowest energy of the band", "keV", (0.5, 30.0)),
    "xray_high": ("highest energy of the band", "keV", (0.5, 100.0)),
    "radio_freq": ("frequency", "MHz", FREQ_RANGE),
}


def _points(
    name: str, dim: str, given: Published, attrs: Mapping[str, str], **places: ArrayLike
) -> xr.Dataset:
    """The `given` points along `dim`, with the coordinates `places`."""
    ds = measurements.variables(name, (dim,), given, attrs)
    for place, stated in places.items():
        long_name, unit, limits = _COORDINATES[place]
        (values,) = measurements.one_each(ds[name].shape, **{place: (stated, unit)})
        check_range(f"The {long_name}", values, limits, f"the {attrs['long_name']}")
        ds.coords[place] = (dim, values, {"long_name": long_name, "units": unit})
    return label(ds)


def check_density(magnitude: Floats, phi: Floats, ceiling: float) -> None:
    """Refuse a phi that can only be in other units. `ceiling` is at magnitude -20, and doubles with each."""
    if (high := phi > ceiling * 2 ** np.clip(magnitude + 20, -5, 20)).any():
        raise InputError(
            f"phi is {phi[high][0]:g} at magnitude {magnitude[high][0]:g}, far more than there are. "
            "It may be in units such as 1e-6. Give phi and its errors in Mpc^-3 mag^-1."
        )


def uvlf_data(
    magnitude: ArrayLike,
    phi: ArrayLike,
    error: ArrayLike,
    z: ArrayLike,
    *,
    error_below: ArrayLike | None = None,
    upper_limit: ArrayLike = False,
    lower_limit: ArrayLike = False,
    width: ArrayLike = 0.0,
    floor: ArrayLike = 0.0,
) -> xr.Dataset:
    """A measured luminosity function. Arguments after `phi` are one value for all points, or one for each.

    Parameters
    ----------
    magnitude, z
        The absolute AB magnitude and redshift of each point.
    phi, error
        Its number density and Gaussian error, in Mpc^-3 mag^-1.
    error_below
        The error below phi, if `error` is only that above.
    upper_limit, lower_limit
        Which points are limits. An upper limit whose error is 0 or NaN is taken as one deviation above zero.
    width
        Of the bin in magnitude, over which the model is averaged.
    floor
        A fit raises each error to this share of phi, for cosmic variance.

    Returns
    -------
    xarray.Dataset
        `luminosity_function` and its mean `_error` along `galaxy_bin`, with the coordinates `magnitude` and
        `z`. Where any point needs them, also its `_asymmetry`, `_limit` and `_floor`, and `magnitude_width`.
    """
    if np.size(magnitude) != np.size(phi):
        raise InputError(
            f"There are {np.size(magnitude)} magnitudes and {np.size(phi)} of phi. Give one of each."
        )
    given = Published(phi, error, error_below, upper_limit, lower_limit, floor)
    ds = _points(
        "luminosity_function",
        "galaxy_bin",
        given,
        UVLF_ATTRIBUTES,
        magnitude=magnitude,
        z=z,
        magnitude_width=width,
    )
    if np.all(ds.luminosity_function < -ds.luminosity_function_error):
        raise InputError("Every phi is negative, as a logarithm would be. Give phi itself, in Mpc^-3 mag^-1.")
    check_density(
        ds.magnitude.values, (ds.luminosity_function - ds.luminosity_function_error).values, _MOST_POSSIBLE
    )
    return ds.reset_coords("magnitude_width", drop=not ds.magnitude_width.any())


def optical_depth_data(
    value: ArrayLike, error: ArrayLike, *, error_below: ArrayLike | None = None
) -> xr.Dataset:
    """A measured CMB optical depth and its errors, as `optical_depth` and `optical_depth_error`."""
    return _depth(Published(value, error, error_below))


def _depth(given: Published) -> xr.Dataset:
    ds = measurements.variables("optical_depth", (), given, DEPTH_ATTRIBUTES)
    if not -ds.optical_depth_error < ds.optical_depth < 1:
        raise InputError(
            f"Give an optical depth between 0 and 1, such as 0.054; got {ds.optical_depth.item():g}."
        )
    return label(ds)


def neutral_fraction_data(
    fraction: ArrayLike,
    error: ArrayLike,
    z: ArrayLike,
    *,
    error_below: ArrayLike | None = None,
    upper_limit: ArrayLike = False,
    lower_limit: ArrayLike = False,
) -> xr.Dataset:
    """Mean neutral fractions, as `neutral_fraction` along `neutral_bin`, at the redshifts `neutral_z`.

    The arguments are as for `uvlf_data`. A lower limit with no error is taken as one deviation below 1.
    """
    return _neutral(Published(fraction, error, error_below, upper_limit, lower_limit), z)


def _neutral(given: Published, z: ArrayLike) -> xr.Dataset:
    ds = _points("neutral_fraction", "neutral_bin", given, NEUTRAL_ATTRIBUTES, neutral_z=z)
    if (abs(ds.neutral_fraction - 0.5) > 0.5 + 5 * ds.neutral_fraction_error.clip(max=0.2)).any():
        raise InputError("A neutral fraction lies between 0 and 1. Give it as a share, and not in per cent.")
    return ds


def xray_background_data(
    intensity: ArrayLike, error: ArrayLike, low: ArrayLike, high: ArrayLike
) -> xr.Dataset:
    """Upper limits on the X-ray background, in erg/s/cm^2 per square degree, from `low` to `high` keV."""
    return _xrays(Published(intensity, error, upper_limit=True), low, high)


def _xrays(given: Published, low: ArrayLike, high: ArrayLike) -> xr.Dataset:
    ds = _points("xray_background", "xray_band", given, _XRAY_ATTRIBUTES, xray_low=low, xray_high=high)
    if not (ds.xray_low < ds.xray_high).all():
        raise InputError("Each band needs low < high. Swap them.")
    return ds


def radio_background_data(temperature: ArrayLike, error: ArrayLike, freq: ArrayLike) -> xr.Dataset:
    """Upper limits on the radio background, in K above the CMB, at frequencies in MHz."""
    return _radio(Published(temperature, error, upper_limit=True), freq)


def _radio(given: Published, freq: ArrayLike) -> xr.Dataset:
    return _points("radio_background", "radio_channel", given, _RADIO_ATTRIBUTES, radio_freq=freq)


def _require(ds: xr.Dataset, name: str, *others: str) -> None:
    if missing := [each for each in (name, f"{name}_error", *others) if each not in ds.variables]:
        maker = "uvlf" if name == "luminosity_function" else name
        raise InputError(f"The Dataset has no {', '.join(missing)}. Build it with astro.{maker}_data.")


def uvlf_arguments(ds: xr.Dataset) -> dict[str, Any]:
    """What `ds` has of the arguments of `uvlf_data`."""
    _require(ds, "luminosity_function", "magnitude")
    ds = ds.assign(width=ds.get("magnitude_width", xr.DataArray(0.0)).fillna(0))
    names = [name for name in ("magnitude", "z", "width") if name in ds.variables]
    given, places = measurements.published(ds, "luminosity_function", *names)
    return dict(zip(["phi", *given._fields[1:], *names], [*given, *places], strict=True))


_CHECKS: Mapping[str, tuple[Callable[..., xr.Dataset], tuple[str, ...]]] = {
    "optical_depth": (_depth, ()),
    "neutral_fraction": (_neutral, ("neutral_z",)),
    "xray_background": (_xrays, ("xray_low", "xray_high")),
    "radio_background": (_radio, ("radio_freq",)),
}


def checked(ds: xr.Dataset, name: str) -> xr.Dataset:
    """The data called `name` in `ds`, checked again and laid out as by the function that makes them."""
    if name == "luminosity_function":
        _require(ds, name, "z")
        return uvlf_data(**uvlf_arguments(ds))
    check, coordinates = _CHECKS[name]
    _require(ds, name, *coordinates)
    given, places = measurements.published(ds, name, *coordinates)
    return check(given, *places)


def spectrum_data(
    temperature: ArrayLike, noise: ArrayLike, *, z: ArrayLike | None = None, freq: ArrayLike | None = None
) -> xr.Dataset:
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
