"""Dark-matter haloes: how many, how fast they grow, and which can cool. No parameter enters."""

import numpy as np
from numpy.polynomial import Polynomial
from scipy.integrate import cumulative_trapezoid

from xr21cm.astro import cosmology
from xr21cm.core.quantities import Floats

LOG_MASS_RANGE = (np.log(10**4.2), np.log(1e16))
# ln sigma against ln M at z = 0: a fit, good to 0.1%, to CAMB's spectrum with a power-law tail.
_LOG_SIGMA = Polynomial(
    [1.368215, -1.191337, -0.387892, -0.236835, -0.060837, -0.005734, -0.005951],
    domain=np.log([1e5, 1e15]),
)
_UNDERFLOW = 1e-300


def _peak_height(log_mass: Floats, z: Floats) -> Floats:
    """0.707 (delta_c / sigma)^2, on (z, mass)."""
    return 0.707 * (1.686 / np.outer(cosmology.growth(z)[0], np.exp(_LOG_SIGMA(log_mass)))) ** 2


def mass_function(log_mass: Floats, z: Floats) -> Floats:
    """dn/dlnM in Mpc^-3 on (z, mass) (Sheth & Tormen 1999).

    dn/dlnM = (rho_m / M) |dln sigma/dlnM| 0.3222 sqrt(2 v / pi) (1 + v^-0.3) exp(-v / 2)
    v = 0.707 (delta_c / (D sigma))^2
    """
    v = _peak_height(log_mass, z)
    multiplicity = 0.3222 * np.sqrt(2 * v / np.pi) * (1 + v**-0.3) * np.exp(-v / 2)
    return cosmology.MATTER_DENSITY * np.exp(-log_mass) * -_LOG_SIGMA.deriv()(log_mass) * multiplicity


def log_mass_inflow(log_mass: Floats, z: Floats) -> Floats:
    """ln of Mdot dn/dlnM in Msun/yr/Mpc^3, on (z, mass), for finely spaced ascending masses.

    A halo grows so that the number of heavier ones stays fixed (Furlanetto et al. 2017):
    Mdot dn/dlnM = M dn(>M)/dt.
    """
    v = _peak_height(log_mass, z)
    change = mass_function(log_mass, z) * (v - 1 + 0.6 / (1 + v**0.3))
    heavier = -cumulative_trapezoid(change[:, ::-1], log_mass[::-1], initial=0)[:, ::-1]
    rate = cosmology.hubble(z) * cosmology.YEAR * cosmology.growth(z)[1]
    return log_mass + np.log(np.maximum(rate[:, None] * heavier, _UNDERFLOW))


def fine_masses() -> Floats:
    """ln M, finely enough spaced for `log_mass_inflow`."""
    return np.linspace(*LOG_MASS_RANGE, 5441)


def log_virial_mass(temperature: Floats | float, z: Floats, molecular_weight: float = 0.61) -> Floats:
    """ln of the halo mass with that virial temperature (Barkana & Loeb 2001; Bryan & Norman 1998)."""
    matter = cosmology.OMEGA_MATTER * (1 + z) ** 3
    matter = matter / (matter + 1 - cosmology.OMEGA_MATTER)
    overdensity = 1 + (82 * (matter - 1) - 39 * (matter - 1) ** 2) / (18 * np.pi**2)
    scaled = temperature / 1.98e4 * 0.6 / molecular_weight * 10 / (1 + z)
    return np.log(
        1e8 / cosmology.LITTLE_H * scaled**1.5 / np.sqrt(cosmology.OMEGA_MATTER * overdensity / matter)
    )


def log_cooling_mass(z: Floats) -> Floats:
    """ln of the lightest halo that makes enough H2 to cool (Tegmark et al. 1997)."""
    low, high = np.full_like(z, 0.1), np.full_like(z, 10.0)  # kK
    for _ in range(50):
        t = (low + high) / 2
        needed = 1.6e-4 * ((1 + z) / 20) ** -1.5 * np.exp(0.512 / t) / (1 + 10 * t**3.5 / (60 + t**4))
        enough = 3.5e-4 * t**1.52 > needed
        low, high = np.where(enough, low, t), np.where(enough, t, high)
    return log_virial_mass(1e3 * high, z, molecular_weight=0.6)
