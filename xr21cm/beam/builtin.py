"""Beams that need no file."""

from importlib.resources import files

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.beam.grid import from_grid
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import frequencies
from xr21cm.core.settings import number


def log_spiral() -> xr.Dataset:
    """A 6 m conical log-spiral over perfect ground, from 50 to 200 MHz in steps of 1 MHz.

    This is our own method-of-moments model of such an antenna, not the beam of REACH.
    `examples/make_log_spiral.py` rebuilds it from `xr21cm/beam/data/log_spiral.nec`.
    """
    with (files("xr21cm.beam") / "data" / "log_spiral.npz").open("rb") as stream:
        stored = dict(np.load(stream))
    orders = stored["orders"][:, None]
    waves = np.where(orders == 0, 1, 2) * np.exp(1j * orders * np.radians(stored["phi"]))
    power = np.maximum((stored["harmonics"] @ waves).real, 0)
    beam = from_grid(power, freq=stored["freq"], theta=stored["theta"], phi=stored["phi"])
    beam.directivity.attrs["source"] = "model conical log-spiral"
    return beam


def gaussian(
    fwhm: float = 70.0,
    *,
    reference_freq: float = 100.0,
    chromaticity: float = 0.5,
    freq: ArrayLike = range(50, 201),
) -> xr.Dataset:
    """A round Gaussian beam about the zenith, with no power below the horizon.

    Its full width at half maximum is `fwhm` (freq / reference_freq)^-chromaticity degrees, with
    frequencies in MHz. A chromaticity of 0 gives an achromatic beam and 1 a diffraction-limited one.
    """
    freq = frequencies(freq)
    fwhm, reference_freq = number(fwhm, "fwhm", "degree"), number(reference_freq, "reference_freq", "MHz", 0)
    widths = fwhm * (freq / reference_freq) ** -chromaticity
    if not (np.isfinite(widths).all() and widths.min() >= 2):
        raise InputError(f"The beam's narrowest width is {widths.min():.3g} degrees. It must be at least 2.")
    theta = np.linspace(0, 90, 361)
    power = np.exp2(-((2 * theta / widths[:, None]) ** 2))
    phi = np.arange(0, 360, 90)
    beam = from_grid(np.repeat(power[..., None], phi.size, axis=-1), freq=freq, theta=theta, phi=phi)
    beam.directivity.attrs["source"] = "Gaussian"
    return beam
