"""The names, units and constants that every Dataset shares."""

from collections.abc import Mapping

import xarray as xr

from xr21cm.core import cf
from xr21cm.core.migrations import FORMAT_VERSION, migrated
from xr21cm.core.templates import ROLES

_ROLE_KEYS = ("role", "slope_of", "slope_in")
VERSION = "0.2.0"

_KELVIN = {
    "antenna_temperature": "antenna temperature",
    "calibration_offset": "change in offset for one deviation of each calibration error",
    "cell_kernel": "emission from each cell of the stated sky",
    "mode_kernel": "change in each patch's emission for one deviation of each mode",
    "mode_offset": "change in the fixed emission for one deviation of each mode",
    "region_emission": "emission of each region's pixels in each cell, at the reference frequency",
    "stated_emission": "emission of the stated sky",
    "sun_kernel": "antenna temperature of the quiet Sun",
    "foreground_temperature": "antenna temperature without signal or noise",
    "ground_temperature": "ground temperature",
    "receiver_temperature": "receiver temperature",
    "kernel": "response to each region at the reference frequency",
    "model_temperature": "best-fitting antenna temperature",
    "noise_level": "known noise at weight 1",
    "offset": "fixed emission",
    "signal_temperature": "21-cm signal",
    "sky_temperature": "sky temperature at the reference frequency",
    "true_signal_temperature": "injected 21-cm signal",
}
_DIMENSIONLESS = {
    "directivity": "directivity",
    "amplitude_index": "amplitude region of each pixel",
    "calibration_gain": "change in gain for one deviation of each calibration error",
    "flag_probability": "probability that the datum is corrupt",
    "ground_fraction": "share of the beam on the ground",
    "ground_reflectivity": "power reflectivity of the ground",
    "noise_weight": "relative inverse variance under the noise model",
    "uniform_kernel": "share of the beam on each region",
    "importance": "share of the observation",
    "index_range": "span of the spectral index map",
    "region_bounds": "spectral index bounds",
    "region_stated_index": "mean stated spectral index of each region",
    "sample_weight": "weight of each averaged sample",
    "sky_fraction": "share of the beam on open sky",
    "spectral_index": "spectral index",
    "spectral_departure": "amplitude of each mode in the logarithm of the sky over its power law",
    "sky_mode_spectrum": "spectrum of each mode of the departure from a power law",
    "sky_break": "1 where the sky's spectra may have a kink",
    "on_moon": "1 if the latitude and longitude are selenographic",
    "weight": "relative inverse variance",
    "converged": "1 if every check of the sampler passed",
    "data_count": "number of unflagged data",
    "dimensionality": "Bayesian model dimensionality",
    "effective_sample_size": "effective number of weighted points",
    "kl_divergence": "Kullback-Leibler divergence of the posterior from the prior",
    "likelihood_calls": "evaluations of the model",
    "log_evidence": "natural logarithm of the evidence",
    "log_evidence_error": "standard error of log_evidence",
    "log_likelihood": "natural logarithm of the likelihood",
    "max_log_likelihood": "highest log-likelihood within the prior",
    "point_weight": "posterior weight",
}
ATTRIBUTES: Mapping[str, Mapping[str, str]] = {
    **{name: {"long_name": text, "units": "K"} for name, text in _KELVIN.items()},
    **{name: {"long_name": text, "units": "1"} for name, text in _DIMENSIONLESS.items()},
    "freq": {"long_name": "frequency", "standard_name": "radiation_frequency", "units": "MHz"},
    "channel_freq": {"long_name": "frequency of each binned channel", "units": "MHz"},
    "sky_freq": {"long_name": "frequency at which the sky's spectra are tabulated", "units": "MHz"},
    "reference_freq": {"long_name": "reference frequency", "units": "MHz"},
    # Plain "hours" would be decoded as a time span by some xarray versions.
    "lst": {"long_name": "local apparent sidereal time", "units": "hour"},
    "time": {"long_name": "UTC", "standard_name": "time"},
    "time_start": {"long_name": "UTC at the start of the span that the spectrum averages"},
    "time_end": {"long_name": "UTC at the end of the span that the spectrum averages"},
    "pixel": {"long_name": "HEALPix index", "standard_name": "healpix_index"},
    "theta": {"long_name": "zenith angle", "units": "degree"},
    "phi": {"long_name": "angle from east toward north", "units": "degree"},
    "azimuth": {"long_name": "angle from north toward east", "units": "degree"},
    "cell_colatitude": {"long_name": "colatitude of each cell, in the sky's frame", "units": "degree"},
    "cell_longitude": {"long_name": "longitude of each cell, in the sky's frame", "units": "degree"},
    "error_mode": {"long_name": "mode of the instrument's error"},
    "error_group": {"long_name": "errors that share a strength"},
    "horizon_altitude": {"long_name": "altitude of the horizon", "units": "degree"},
    "latitude": {"standard_name": "latitude", "units": "degrees_north"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east"},
    "height": {"standard_name": "height_above_reference_ellipsoid", "units": "m"},
    "square_residual": {"long_name": "weighted sum of squared residuals", "units": "K2"},
    "region": {"long_name": "spectral index region"},
    "region_index": {"long_name": "region of each pixel"},
}


def label(ds: xr.Dataset) -> xr.Dataset:
    """Return `ds` with the standard attributes on every known variable, and the format version."""
    ds = migrated(ds).copy()
    for name, variable in ds.variables.items():
        if standard := ATTRIBUTES.get(str(name)):
            # Arithmetic passes attributes on, and cf-xarray finds variables by this one.
            variable.attrs.pop("standard_name", None)
            variable.attrs.update(standard)
            variable.attrs = {key: each for key, each in variable.attrs.items() if key not in _ROLE_KEYS}
        if name in ROLES:
            variable.attrs["role"] = ROLES[str(name)]
        elif of := variable.attrs.get("slope_of"):
            variable.attrs["long_name"] = f"change in {of} per unit of {variable.attrs['slope_in']}"
            variable.attrs["units"] = ATTRIBUTES[of]["units"]
        if "pixel" in variable.dims and name != "pixel":
            variable.attrs["grid_mapping"] = "healpix"
        if variable.dtype.kind == "M":
            variable.attrs["units_metadata"] = "leap_seconds: none"
        variable.attrs.setdefault("long_name", str(name).replace("_", " "))
    ds.attrs = {"title": "Global 21-cm data", "history": "Made with xr21cm", **ds.attrs}
    versions = {"Conventions": "CF-1.13", "xr21cm_format": FORMAT_VERSION, "xr21cm_version": VERSION}
    return cf.conforming(ds.assign_attrs(versions))
