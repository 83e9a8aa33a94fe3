"""The background universe: Planck 2018's best fit, in cgs units, with masses in Msun."""

from typing import Any, NamedTuple

import numpy as np

from xr21cm.astro.quadrature import gauss
from xr21cm.core.quantities import Floats

LIGHT_SPEED = 2.99792458e10
BOLTZMANN = 1.380649e-16
PLANCK = 6.62607015e-27
ELECTRONVOLT = 1.602176634e-12
THOMSON = 6.6524587e-25
HYDROGEN_MASS = 1.6735e-24
COMPTON = 4.91466e-22  # 8 sigma_T a_rad / (3 m_e c): times T_cmb^4, the rate at which an electron cools
MPC = 3.0856776e24
YEAR = 3.15576e7
LINE_FREQ = 1420.4057  # MHz

LITTLE_H = 0.6732
OMEGA_MATTER = 0.3158
OMEGA_BARYON = 0.022377 / LITTLE_H**2
OMEGA_CDM = 0.12010 / LITTLE_H**2
OMEGA_RADIATION = 9e-5
HELIUM_MASS_FRACTION = 0.245398
HELIUM = HELIUM_MASS_FRACTION / (4 * (1 - HELIUM_MASS_FRACTION))  # nuclei per hydrogen nucleus
MATTER_DENSITY = 3.971e10  # Msun / Mpc^3
HYDROGEN_DENSITY = 1.895e-7  # today
NUCLEI_PER_MSUN = 9.697e56


class Universe(NamedTuple):
    """A flat cosmology with three massless neutrinos. Its values may be traced by JAX."""

    H0: Any = 100 * LITTLE_H  # km/s/Mpc
    Omega_m: Any = OMEGA_MATTER
    Omega_b: Any = OMEGA_BARYON
    Y_He: Any = HELIUM_MASS_FRACTION

    @property
    def helium(self) -> Any:
        """Helium nuclei per hydrogen nucleus."""
        return self.Y_He / (4 * (1 - self.Y_He))

    def hubble(self, z: Floats) -> Any:
        """The expansion rate in 1/s, with radiation."""
        radiation = 4.184e-5 * (100 / self.H0) ** 2
        square = radiation * ((1 + z) ** 4 - 1) + self.Omega_m * ((1 + z) ** 3 - 1) + 1
        return self.H0 * 1e5 / MPC * square**0.5

    def hydrogen_density(self, z: Floats) -> Any:
        """Hydrogen nuclei per proper cm^3."""
        return 1.87834e-33 * self.H0**2 * self.Omega_b * (1 - self.Y_He) / HYDROGEN_MASS * (1 + z) ** 3


def hubble(z: Floats) -> Floats:
    """The expansion rate in 1/s, without radiation, which adds under 1% below z = 60."""
    return LITTLE_H * 1e7 / MPC * (OMEGA_MATTER * (1 + z) ** 3 + 1 - OMEGA_MATTER) ** 0.5


def hydrogen_density(z: Floats) -> Floats:
    """Hydrogen nuclei per proper cm^3."""
    return HYDROGEN_DENSITY * (1 + z) ** 3


def cmb_temperature(z: Floats) -> Floats:
    """The CMB temperature in K."""
    return 2.7255 * (1 + z)


def hydrogen_column(z: Floats) -> Floats:
    """The integral of the hydrogen density over time, from `z` to today, in s/cm^3."""
    today = hubble(np.zeros(()))
    return 2 * HYDROGEN_DENSITY * (hubble(z) - today) / (3 * OMEGA_MATTER * today**2)


def growth(z: Floats) -> tuple[Floats, Floats]:
    """The linear growth factor D, which is 1 today, and dlnD/dlna (Heath 1977)."""

    def expansion(a: Floats) -> Floats:
        return np.sqrt(OMEGA_RADIATION / a**4 + OMEGA_MATTER / a**3 + 1 - OMEGA_MATTER - OMEGA_RADIATION)

    def integral(a: Floats) -> Floats:
        earlier, weight = gauss(0.0, a, 64)
        return np.sum(weight / (earlier * expansion(earlier)) ** 3, axis=-1)

    a, today = 1 / (1 + z), np.ones(())
    rate, area = expansion(a), integral(a)
    slope = -(2 * OMEGA_RADIATION / a**4 + 1.5 * OMEGA_MATTER / a**3) / rate**2
    return rate * area / integral(today), slope + 1 / (a**2 * rate**3 * area)
