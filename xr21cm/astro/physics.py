"""The named sets of constants. Both run through the same code."""

import math
from dataclasses import dataclass

from xr21cm.astro.cosmology import OMEGA_BARYON, OMEGA_CDM, OMEGA_MATTER
from xr21cm.core.errors import choose


@dataclass(frozen=True)
class Physics:
    """Constants of the model. Vary one with `dataclasses.replace`.

    Parameters
    ----------
    name
        Stored with results.
    lyman_photons, ionising_photons
        Photons per baryon in stars, at 10.2 to 13.6 eV and at 13.6 to 24.6 eV.
    baryon_fraction
        Gas accreted per unit of halo mass.
    double_helium
        Whether helium's photoelectrons are counted once with hydrogen's and again on their own, the second
        time with all of their energy free to ionise hydrogen.
    transfer_step
        The step in ln(1 + z) of a trapezoid rule for X-ray transfer, whose excess of soft photons is
        imitated. 0 is exact.
    frozen_deposition
        Whether X-ray energy is shared out as at an ionised fraction of 1e-4, whatever the true one.
    bulk_clumping
        The clumping factor of the gas outside bubbles.
    start_temperature
        The gas temperature at z = 60, in K.
    optically_thin
        Whether the line's depth tau stands in for 1 - exp(-tau).
    max_filling
        The largest share of the volume that bubbles can fill.
    stays_ionised
        Whether gas that is once reionised stays so when its sources fade.
    late_helium_electrons, late_helium_redshift
        Free electrons per helium atom below that redshift, for the CMB optical depth.
    uvlf_factor
        Multiplies the luminosity function. A one-sided difference over 0.01 dex in mass gives 1.0116.
    """

    name: str
    lyman_photons: float
    ionising_photons: float
    baryon_fraction: float
    double_helium: bool
    transfer_step: float
    frozen_deposition: bool
    bulk_clumping: float
    start_temperature: float
    optically_thin: bool
    max_filling: float
    stays_ionised: bool
    late_helium_electrons: float
    late_helium_redshift: float
    uvlf_factor: float


PHYSICS = {
    "physical": Physics(
        name="physical",
        lyman_photons=11_600,
        ionising_photons=3_630,
        baryon_fraction=OMEGA_BARYON / OMEGA_MATTER,
        double_helium=False,
        transfer_step=0,
        frozen_deposition=False,
        bulk_clumping=1,
        start_temperature=70.2,
        optically_thin=False,
        max_filling=1,
        stays_ionised=False,
        late_helium_electrons=2,
        late_helium_redshift=3,
        uvlf_factor=1,
    ),
    # The yields and the starting temperature are effective values, not properties of real stars or gas.
    "ares": Physics(
        name="ares",
        lyman_photons=22_700,
        ionising_photons=10_900,
        baryon_fraction=OMEGA_BARYON / OMEGA_CDM,
        double_helium=True,
        transfer_step=math.log(61 / 6) / 1000,
        frozen_deposition=True,
        bulk_clumping=3,
        start_temperature=69.5,
        optically_thin=True,
        max_filling=0.999,
        stays_ionised=True,
        late_helium_electrons=3,
        late_helium_redshift=5,
        uvlf_factor=1.0116,
    ),
}


def as_physics(physics: str | Physics) -> Physics:
    """The constants that `physics` names."""
    return physics if isinstance(physics, Physics) else choose("physics", physics, PHYSICS)
