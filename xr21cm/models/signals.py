"""Analytic 21-cm signals and the sinusoidal systematic."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from xr21cm.models.priors import Jeffreys, Normal, Prior, Uniform, support
from xr21cm.models.spectral import Signal

if TYPE_CHECKING:
    from jax import Array


def _gaussian(freq: "Array", amplitude: Any, centre: Any, width: Any) -> "Array":
    import jax.numpy as jnp

    return -amplitude * jnp.exp(-0.5 * ((freq - centre) * (1 / width)) ** 2)


def _flattened_gaussian(freq: "Array", amplitude: Any, centre: Any, fwhm: Any, flattening: Any) -> "Array":
    import jax.numpy as jnp

    at_half_depth = jnp.log(-jnp.log1p(jnp.expm1(-flattening) / 2) / flattening)
    depth = flattening * jnp.exp((2 * (freq - centre) / fwhm) ** 2 * at_half_depth)
    return -amplitude * jnp.expm1(-depth) / jnp.expm1(-flattening)


def _sinusoid(freq: "Array", sine: Any, cosine: Any, period: Any) -> "Array":
    import jax.numpy as jnp

    # A phase counted from the middle of the band hardly depends on the period.
    phase = 2 * math.pi * (freq - (freq.min() + freq.max()) / 2) / period
    return sine * jnp.sin(phase) + cosine * jnp.cos(phase)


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
SINUSOID = Signal(
    _sinusoid,
    {"sine": Normal(0, 0.2), "cosine": Normal(0, 0.2), "period": Uniform(5, 30)},
    name="sinusoid",
    units={"sine": "K", "cosine": "K", "period": "MHz"},
)
SIGNALS: Mapping[str, Signal] = {signal.name: signal for signal in (GAUSSIAN, FLATTENED_GAUSSIAN)}
SYSTEMATICS: Mapping[str, Signal] = {"sinusoid": SINUSOID}


def Gaussian(amplitude: float, centre: float, width: float) -> Signal:
    """A Gaussian absorption trough: `amplitude` K deep at `centre` MHz, with a deviation of `width` MHz."""
    return GAUSSIAN(amplitude=amplitude, centre=centre, width=width)


def FlattenedGaussian(amplitude: float, centre: float, fwhm: float, flattening: float) -> Signal:
    """The trough of Bowman et al. 2018: `amplitude` K deep at `centre` MHz, `fwhm` MHz wide."""
    return FLATTENED_GAUSSIAN(amplitude=amplitude, centre=centre, fwhm=fwhm, flattening=flattening)


def Sinusoid(sine: float, cosine: float, period: float) -> Signal:
    """A ripple of `period` MHz, with amplitudes in K and its phase counted from the middle of the band."""
    return SINUSOID(sine=sine, cosine=cosine, period=period)
