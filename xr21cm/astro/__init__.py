"""A differentiable model of the global 21-cm signal and the galaxy UV luminosity function."""

from xr21cm.astro.external import wrap
from xr21cm.astro.ingredients import INGREDIENTS
from xr21cm.astro.labelled import (
    dark_ages,
    dark_ages_signal,
    global_signal,
    histories,
    optical_depth,
    signal,
    uvlf,
)
from xr21cm.astro.mocks import mock_optical_depth, mock_spectrum, mock_uvlf
from xr21cm.astro.observations import (
    neutral_fraction_data,
    optical_depth_data,
    radio_background_data,
    spectrum_data,
    uvlf_data,
    xray_background_data,
)
from xr21cm.astro.parameters import FIDUCIAL, PRIORS, draw, fiducial, priors
from xr21cm.astro.physics import PHYSICS, Physics
from xr21cm.astro.published import (
    bouwens2015,
    bouwens2021,
    donnan2024,
    neutral_fractions,
    planck2018,
    radio_background,
    xray_background,
)
from xr21cm.astro.uvlf_reading import read_uvlf

__all__ = [
    "FIDUCIAL",
    "INGREDIENTS",
    "PHYSICS",
    "PRIORS",
    "Physics",
    "bouwens2015",
    "bouwens2021",
    "dark_ages",
    "dark_ages_signal",
    "donnan2024",
    "draw",
    "fiducial",
    "global_signal",
    "histories",
    "mock_optical_depth",
    "mock_spectrum",
    "mock_uvlf",
    "neutral_fraction_data",
    "neutral_fractions",
    "optical_depth",
    "optical_depth_data",
    "planck2018",
    "priors",
    "radio_background",
    "radio_background_data",
    "read_uvlf",
    "signal",
    "spectrum_data",
    "uvlf",
    "uvlf_data",
    "wrap",
    "xray_background",
    "xray_background_data",
]
