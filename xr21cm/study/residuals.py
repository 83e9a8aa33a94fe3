"""The residual criterion (Tutt et al. 2026, Eq. 22)."""

import numpy as np
import xarray as xr
from scipy import special

from xr21cm.models.noise_laws import SHAPED, unit_distribution
from xr21cm.spectra import averaging
from xr21cm.study.antennas import each_antenna

THRESHOLD = 0.01


def residual_quantile(posterior: xr.Dataset) -> float:
    """The chance that noise alone is less likely than the posterior's median residuals.

    Both are judged at the known `noise_level`: at the fitted one, any model would pass. For Gaussian noise
    this is the upper tail of chi-squared, with one degree of freedom for each datum that is not flagged, by
    its weight or as RFI. Heavy-tailed residuals are first mapped to Gaussian ones. Several antennas pool
    their chi-squared, each at its own level, and their degrees of freedom.
    """
    antennas = each_antenna(posterior)
    if posterior.attrs.get("noise_model") in SHAPED:
        # A typical draw fits worse than the best one by the number of parameters that the data pin.
        pinned = 2 * float(posterior.max_log_likelihood - posterior.log_likelihood.median())
        chi_squared = sum(map(_gaussian_equivalent, antennas)) + pinned
    else:
        draws = sum(ds.square_residual.to_numpy() / float(ds.noise_level) ** 2 for ds in antennas)
        chi_squared = float(np.median(draws))
    freedom = sum(float(ds.data_count - ds.get("flag_probability", xr.DataArray(0)).sum()) for ds in antennas)
    return float(special.chdtrc(freedom, chi_squared))


def simulated_shape(ds: xr.Dataset, noise_model: str) -> float:
    """The shape that noise of this model was simulated with, or else 0."""
    matches = "true_noise_shape" in ds and ds.true_noise_shape.attrs.get("noise_model") == noise_model
    return float(ds.true_noise_shape) if matches else 0.0


def _gaussian_equivalent(posterior: xr.Dataset) -> float:
    """The chi-squared of Gaussian residuals that are as far into their tails as the best fit's."""
    name = posterior.attrs["noise_model"]
    # Weak spikes can pass as tails, so a fit's flags hold only together with its own shape.
    known = 0 if "flag_probability" in posterior else simulated_shape(posterior, name)
    noise = unit_distribution(name, known or float(posterior.noise_shape.median()))
    residual = abs(posterior.antenna_temperature - posterior.model_temperature) / posterior.noise_level
    residual = residual * np.sqrt(averaging.data_weights(posterior))
    squares = residual.copy(data=special.ndtri(np.maximum(noise.sf(residual), 1e-300)) ** 2)
    clean = 1 - posterior.get("flag_probability", 0)
    return float((clean * squares).sum())
