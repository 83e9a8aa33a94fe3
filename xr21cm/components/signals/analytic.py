"""Analytic 21-cm signals."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import jax.numpy as jnp
from jax import Array

from xr21cm.models.priors import Jeffreys, Prior, Uniform, support
from xr21cm.models.spectral import Signal


def _gaussian(freq: Array, amplitude: Array, centre: Array, width: Array) -> Array:
    return -amplitude * jnp.exp(-0.5 * ((freq - centre) * (1 / width)) ** 2)


def _flattened_gaussian(
    freq: Array, amplitude: Array, centre: Array, fwhm: Array, flattening: Array
) -> Array:
    at_half_depth = jnp.log(-jnp.log1p(jnp.expm1(-flattening) / 2) / flattening)
    depth = flattening * jnp.exp((2 * (freq - centre) / fwhm) ** 2 * at_half_depth)
    return -amplitude * jnp.expm1(-depth) / jnp.expm1(-flattening)


_CENTRE = Uniform(50, 200)


@dataclass(frozen=True)
class _Trough(Signal):
    """A trough, whose centre may lie anywhere in the band. `paper` holds the narrower priors of that name."""

    paper: Mapping[str, Prior] = field(default_factory=dict)

    def default_priors(self, band: tuple[float, float], paper: bool) -> Mapping[str, Prior]:
        if paper or self.priors["centre"] != _CENTRE:
            return {**self.priors, **self.paper} if paper else self.priors
        return {**self.priors, "centre": Uniform(min(band[0], _CENTRE.low), max(band[1], _CENTRE.high))}

    def natural_edges(self, name: str) -> tuple[float, ...]:
        # Beyond these the trough is a Gaussian, or a box.
        return support(self.priors[name]) if name == "flattening" else ()


GAUSSIAN = _Trough(
    _gaussian,
    # Flat priors this wide would favour the deep, broad troughs that hide in the foreground.
    {"amplitude": Jeffreys(0, 2, 0.03), "centre": _CENTRE, "width": Jeffreys(2, 50, 0)},
    paper={"amplitude": Uniform(0, 0.25), "width": Uniform(10, 20)},
    name="gaussian",
    units={"amplitude": "K", "centre": "MHz", "width": "MHz"},
)
FLATTENED_GAUSSIAN = _Trough(
    _flattened_gaussian,
    {
        "amplitude": Uniform(0, 2),
        "centre": _CENTRE,
        "fwhm": Uniform(1, 60),
        "flattening": Uniform(0.01, 30),
    },
    paper={"fwhm": Uniform(1, 40)},
    name="flattened-gaussian",
    units={"amplitude": "K", "centre": "MHz", "fwhm": "MHz"},
)
SIGNALS: Mapping[str, Signal] = {signal.name: signal for signal in (GAUSSIAN, FLATTENED_GAUSSIAN)}


def Gaussian(amplitude: float, centre: float, width: float) -> Signal:
    """A Gaussian absorption trough: `amplitude` K deep at `centre` MHz, with a deviation of `width` MHz."""
    return GAUSSIAN(amplitude=amplitude, centre=centre, width=width)


def FlattenedGaussian(amplitude: float, centre: float, fwhm: float, flattening: float) -> Signal:
    """The trough of Bowman et al. 2018: `amplitude` K deep at `centre` MHz, `fwhm` MHz wide."""
    return FLATTENED_GAUSSIAN(amplitude=amplitude, centre=centre, fwhm=fwhm, flattening=flattening)
