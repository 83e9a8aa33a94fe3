"""The residual criterion (Tutt et al. 2026, Eq. 22)."""

import numpy as np
import xarray as xr
from scipy import special

from xr21cm.components.catalogue import noise_model
from xr21cm.components.noise.gaussian import NoiseModel
from xr21cm.components.noise.law import NoiseLaw
from xr21cm.core.antennas import each_antenna
from xr21cm.spectra import averaging

THRESHOLD = 0.01


def residual_quantile(posterior: xr.Dataset, noise: NoiseModel | None = None) -> float:
    """The chance that noise alone is less likely than the posterior's median residuals.

    Both are judged at the known `noise_level`: at the fitted one, any model would pass. For Gaussian noise
    this is the upper tail of chi-squared, with one degree of freedom for each datum that is not flagged, by
    its weight or as RFI. Heavy-tailed residuals are first mapped to Gaussian ones. Several antennas pool
    their chi-squared, each at its own level, and their degrees of freedom. Give `noise` for a user's own law.
    """
    antennas = each_antenna(posterior)
    noise = noise or noise_model(posterior.attrs.get("noise_model", "gaussian"))
    if isinstance(noise, NoiseLaw):
        # A typical draw fits worse than the best one by the number of parameters that the data pin.
        pinned = 2 * float(posterior.max_log_likelihood - posterior.log_likelihood.median())
        chi_squared = sum(_gaussian_equivalent(ds, noise) for ds in antennas) + pinned
    else:
        draws = sum(ds.square_residual.to_numpy() / float(ds.noise_level) ** 2 for ds in antennas)
        chi_squared = float(np.median(draws))
    freedom = sum(float(ds.data_count - ds.get("flag_probability", xr.DataArray(0)).sum()) for ds in antennas)
    return float(special.chdtrc(freedom, chi_squared))


def _gaussian_equivalent(posterior: xr.Dataset, noise: NoiseLaw) -> float:
    """The chi-squared of Gaussian residuals that are as far into their tails as the best fit's."""
    fitted = {name: float(posterior[name].median()) for name in noise.priors}
    # Weak spikes can pass as tails, so a fit's flags hold only together with its own shape.
    law = ("flag_probability" not in posterior and noise.law(posterior, {})) or noise.distribution(fitted)
    residual = (posterior.antenna_temperature - posterior.model_temperature) / posterior.noise_level
    residual = residual * np.sqrt(averaging.data_weights(posterior))
    tail = np.minimum(law.sf(residual.to_numpy()), law.cdf(residual.to_numpy()))
    squares = residual.copy(data=special.ndtri(np.maximum(tail, 1e-300)) ** 2)
    return float(((1 - posterior.get("flag_probability", 0)) * squares).sum())
