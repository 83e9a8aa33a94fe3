"""Published measurements, each with its credit."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from xr21cm.astro import observations
from xr21cm.core.constants import T_CMB
from xr21cm.core.quantities import Floats

PLANCK_DEPTH = (0.054, 0.007)

# fmt: off
# By the mean redshift: the magnitude, then phi and its error in 1e-6 Mpc^-3 mag^-1.
_BOUWENS_2021 = {
    3.8: [
        (-22.69, 5, 4), (-22.19, 15, 9), (-21.69, 144, 22), (-21.19, 344, 38), (-20.69, 698, 68),
        (-20.19, 1624, 131), (-19.69, 2276, 199), (-19.19, 3056, 388), (-18.69, 4371, 689),
        (-17.94, 10160, 920), (-16.94, 27420, 3440), (-15.94, 28820, 8740),
    ],
    4.9: [
        (-23.11, 1, 1), (-22.61, 4, 2), (-22.11, 28, 7), (-21.61, 92, 13), (-21.11, 262, 24),
        (-20.61, 584, 44), (-20.11, 879, 67), (-19.61, 1594, 156), (-19.11, 2159, 346),
        (-18.36, 4620, 520), (-17.36, 8780, 1540), (-16.36, 25120, 7340),
    ],
    5.9: [
        (-22.52, 2, 2), (-22.02, 14, 5), (-21.52, 51, 11), (-21.02, 169, 24), (-20.52, 317, 41),
        (-20.02, 724, 87), (-19.52, 1147, 157), (-18.77, 2820, 440), (-17.77, 8360, 1660),
        (-16.77, 17100, 5260),
    ],
    6.8: [
        (-22.19, 1, 2), (-21.69, 41, 11), (-21.19, 47, 15), (-20.69, 198, 36), (-20.19, 283, 66),
        (-19.69, 589, 126), (-19.19, 1172, 336), (-18.69, 1433, 419), (-17.94, 5760, 1440),
        (-16.94, 8320, 2900),
    ],
    7.9: [
        (-21.85, 3, 2), (-21.35, 12, 4), (-20.85, 41, 11), (-20.1, 120, 40), (-19.35, 657, 233),
        (-18.6, 1100, 340), (-17.6, 3020, 1140),
    ],
    8.9: [
        (-21.92, 1, 1), (-21.12, 7, 3), (-20.32, 26, 9), (-19.12, 187, 150), (-17.92, 923, 501),
    ],
    10.2: [
        (-21.25, 1, 1), (-20.25, 10, 5), (-19.25, 34, 22), (-18.25, 190, 120), (-17.25, 630, 520),
    ],
}
# The same, with the errors above and below.
_DONNAN_2024 = {
    9.0: [
        (-20.75, 12, 8, 5), (-20.25, 32, 13, 10), (-19.75, 144, 30, 28), (-19.25, 235, 60, 49),
        (-18.55, 486, 157, 139), (-18.05, 1110, 310, 310), (-17.55, 1776, 578, 510),
    ],
    10.0: [
        (-20.75, 4, 10, 4), (-20.25, 27, 13, 10), (-19.75, 92, 25, 20), (-19.25, 177, 53, 45),
        (-18.55, 321, 127, 111), (-18.05, 686, 245, 223), (-17.55, 1278, 486, 432),
    ],
    11.0: [
        (-21.25, 7, 9, 5), (-20.75, 14, 11, 7), (-20.25, 38, 16, 13), (-19.75, 100, 37, 30),
        (-19.25, 144, 81, 63), (-18.75, 234, 118, 96), (-18.25, 641, 361, 281),
    ],
    12.5: [
        (-21.25, 3, 4, 2), (-20.75, 4, 5, 3), (-20.25, 16, 9, 6), (-19.75, 34, 23, 15),
        (-19.25, 43, 35, 22), (-18.75, 80, 51, 36), (-18.25, 217, 153, 104),
    ],
    14.5: [
        (-20.25, 3, 6, 2),
    ],
}
# fmt: on


def _columns(by_redshift: Mapping[float, Sequence[tuple[float, ...]]]) -> Floats:
    return np.array([(z, *row) for z, rows in by_redshift.items() for row in rows]).T


def bouwens2015() -> xr.Dataset:
    """The ten z = 5.9 points of Bouwens et al. 2015 (ApJ 803, 34, Table 5), laid out as by `uvlf_data`."""
    magnitude = [-22.52, -22.02, -21.52, -21.02, -20.52, -20.02, -19.52, -18.77, -17.77, -16.77]
    phi = np.array([2, 15, 53, 176, 320, 698, 1246, 1900, 6680, 13640]) / 1e6
    error = np.array([2, 6, 12, 25, 41, 84, 137, 320, 1380, 4200]) / 1e6
    return observations.uvlf_data(magnitude, phi, error, 5.9).assign_attrs(
        source="Bouwens et al. 2015, Table 5"
    )


def bouwens2021(floor: float = 0.2) -> xr.Dataset:
    """The 61 HST points of Bouwens et al. 2021 (arXiv:2102.07775), at their mean redshifts of 3.8 to 10.2.

    The errors are as published. A fit raises them to `floor` times phi, for cosmic variance. That default
    and the bins' widths, are GALLUMI's.
    """
    z, magnitude, phi, error = _columns(_BOUWENS_2021)
    data = observations.uvlf_data(
        magnitude, phi / 1e6, error / 1e6, z, width=np.where(z < 8.5, 0.5, 0.8), floor=floor
    )
    return data.assign_attrs(source="Bouwens et al. 2021, arXiv:2102.07775")


def donnan2024(floor: float = 0.2) -> xr.Dataset:
    """The 29 JWST points of Donnan et al. 2024 (arXiv:2403.03171), at z = 9 to 14.5, in bins of 0.5 mag.

    The errors are as published. A fit raises them to `floor` times phi, for cosmic variance.
    """
    z, magnitude, phi, above, below = _columns(_DONNAN_2024)
    data = observations.uvlf_data(
        magnitude, phi / 1e6, above / 1e6, z, error_below=below / 1e6, width=0.5, floor=floor
    )
    return data.assign_attrs(source="Donnan et al. 2024, arXiv:2403.03171")


def planck2018() -> xr.Dataset:
    """The optical depth of Planck Collaboration 2020 (A&A 641, A6), laid out as by `optical_depth_data`."""
    return observations.optical_depth_data(*PLANCK_DEPTH).assign_attrs(source="Planck 2018")


def neutral_fractions() -> xr.Dataset:
    """Six neutral fractions at z = 5.6 to 7.6, laid out as by `neutral_fraction_data`.

    Two upper limits from dark pixels (McGreer et al. 2015, MNRAS 447, 499), two quasars' damping wings
    (Davies et al. 2018, ApJ 864, 142), and the Lyman-alpha of galaxies at z = 7 (Mason et al. 2018, ApJ
    856, 2) and z = 7.6 (Bolan et al. 2022, MNRAS 517, 3263).
    """
    z, fraction, above, below = np.transpose(
        [
            (5.6, 0.04, 0.05, 0.05),
            (5.9, 0.06, 0.05, 0.05),
            (7.0, 0.59, 0.11, 0.15),
            (7.09, 0.48, 0.26, 0.26),
            (7.54, 0.60, 0.20, 0.23),
            (7.6, 0.83, 0.08, 0.11),
        ]
    )
    data = observations.neutral_fraction_data(fraction, above, z, error_below=below, upper_limit=z < 6)
    return data.assign_attrs(
        source="McGreer et al. 2015; Mason et al. 2018; Davies et al. 2018; Bolan et al. 2022"
    )


def xray_background() -> xr.Dataset:
    """The unresolved background at 1-2 and 2-8 keV (Hickox & Markevitch 2006), as upper limits."""
    data = observations.xray_background_data([1.04e-12, 3.4e-12], [0.14e-12, 1.7e-12], [1, 2], [2, 8])
    return data.assign_attrs(source="Hickox & Markevitch 2006")


def radio_background() -> xr.Dataset:
    """The LWA's extragalactic background at 40 to 80 MHz (Dowell & Taylor 2018, Table 2), as upper limits."""
    above_cmb = np.array([5792, 3443, 2363, 1505, 1188]) - T_CMB
    data = observations.radio_background_data(above_cmb, [963, 526, 365, 208, 112], [40, 50, 60, 70, 80])
    return data.assign_attrs(source="Dowell & Taylor 2018, Table 2")
