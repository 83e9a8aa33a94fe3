"""The spin and brightness temperatures of the neutral gas (Field 1958; Furlanetto, Oh & Briggs 2006).

    1 / T_S = (x_R / T_R + (x_alpha + x_c) / T) / (x_R + x_alpha + x_c)
    signal = (T_S - T_R) (1 - exp(-tau)) / (1 + z)

T_R is the background at 21 cm. x_alpha and x_c are inversely proportional to it. With `Physics.dark_ages`,
x_R = (1 - exp(-tau)) / tau allows for its absorption within the line (Venumadhav et al. 2018); else it is 1.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy.interpolate import CubicSpline

from xr21cm.astro import cosmology
from xr21cm.astro.gas import State
from xr21cm.core.quantities import Floats

_EINSTEIN_A = 2.85e-15
_T_STAR = 0.068
LINE_STRENGTH = 3 * cosmology.PLANCK * cosmology.LIGHT_SPEED**3 * _EINSTEIN_A
LINE_STRENGTH /= 32 * np.pi * cosmology.BOLTZMANN * (1e6 * cosmology.LINE_FREQ) ** 2

# Spin-exchange rates against temperature in K. With atoms in 1e-12 cm^3/s (Zygelman 2005), and with
# electrons in 1e-9 cm^3/s (Furlanetto & Furlanetto 2007).
_WITH_ATOMS = {
    1: 0.138, 2: 0.143, 4: 0.271, 6: 0.66, 8: 1.47, 10: 2.88, 15: 9.1, 20: 17.8, 25: 27.3, 30: 36.7,
    40: 53.8, 50: 68.6, 60: 81.4, 70: 92.5, 80: 102, 90: 111, 100: 119, 200: 175, 300: 209, 500: 256,
    700: 291, 1000: 331, 2000: 427, 3000: 497, 5000: 603, 7000: 687, 10000: 787,
}  # fmt: skip
_WITH_ELECTRONS = {
    1: 0.239, 2: 0.337, 5: 0.53, 10: 0.746, 20: 1.05, 50: 1.63, 100: 2.26, 200: 3.11, 500: 4.59,
    1000: 5.92, 2000: 7.15, 3000: 7.71, 5000: 8.17, 7000: 8.32, 10000: 8.37,
}  # fmt: skip
_LOG_T_MAX = math.log(1e4)
# The line-centre suppression of Furlanetto & Pritchard 2006 is the integral of exp(-t - 2 a t^(1/3)) dt.
_SUPPRESSION_SERIES = np.array([(-2) ** n * math.gamma(1 + n / 3) / math.factorial(n) for n in range(15)])


class Tables(NamedTuple):
    """The background at each node."""

    z: Floats
    density: Floats
    hubble: Floats
    optically_thin: bool
    dark_ages: bool


def _smooth_rates(rates: dict[int, float], unit: float) -> Floats:
    """ln of the rate as polynomials in the scaled ln T, so that no corner marks the gradients.

    The first follows straight lines between the entries, as ARES does. The second follows their curve.
    """
    scaled, temperatures, values = np.linspace(-1, 1, 400), list(rates), list(rates.values())
    log_temperature = (scaled + 1) * _LOG_T_MAX / 2
    straight = np.log(np.interp(np.exp(log_temperature), temperatures, values))
    curved = CubicSpline(np.log(temperatures), np.log(values))(log_temperature)
    return np.polyfit(scaled, np.log(unit) + np.transpose([straight, curved]), 14).T


_LOG_RATES = _smooth_rates(_WITH_ATOMS, 1e-12), _smooth_rates(_WITH_ELECTRONS, 1e-9)


def _suppression(a: Array) -> Array:
    """S_alpha. Beyond a = 1, in gas below 0.5 K, the series gives way to a form that is good to 3%."""

    def inverse(a: Array | float) -> Array | float:
        return 4 / 3 * a**3 + 14 * a / (a + 2.95)

    return jnp.polyval(_SUPPRESSION_SERIES[::-1], jnp.minimum(a, 1)) * inverse(1) / inverse(jnp.maximum(a, 1))


def _depth(table: Tables, gas: State, spin: Array) -> Array:
    """tau = 3 h c^3 A_10 n_HI / (32 pi k nu^2 T_S H)."""
    return (1 - gas.hydrogen) / spin * (LINE_STRENGTH * table.density / table.hubble)


def spin_temperature(table: Tables, gas: State, lyman_alpha: ArrayLike, background: ArrayLike) -> Array:
    """The spin temperature in K at each node, under a `background` in K."""
    temperature, neutral = gas.temperature, jnp.maximum(1 - gas.hydrogen, 1e-30)
    scaled = jnp.clip(2 * jnp.log(temperature) / _LOG_T_MAX - 1, -1, 1)
    atoms, electrons = (
        jnp.exp(jnp.polyval(jnp.where(table.dark_ages, p[1], p[0]), scaled)) for p in _LOG_RATES
    )
    rate = neutral * atoms + (gas.hydrogen + cosmology.HELIUM * gas.helium) * electrons
    collisional = _T_STAR / _EINSTEIN_A * table.density * rate

    gunn_peterson = 1.5 * 1215e-8**3 * 5e7 * table.density / table.hubble * neutral
    a = 0.717 * jnp.exp(jnp.log(1e-6 * gunn_peterson * (1 + 0.4 / temperature) / temperature**2) / 3)
    radiative = 1.8045e11 * 2.7255 * _suppression(a) * lyman_alpha
    coupling = (collisional + radiative) / background
    depth = _depth(table, gas, (1 + coupling) / (1 / background + coupling / temperature))
    # The coupling is divided by x_R, whose inverse is near this, and exact at both extremes.
    coupling = coupling * jnp.where(table.dark_ages, depth + 1 / (1 + depth * (1 / 2 + depth / 6)), 1)
    return (1 + coupling) / (1 / background + coupling / temperature)


def brightness_temperature(table: Tables, gas: State, spin: Array, background: ArrayLike) -> Array:
    """The signal in K at each node, from gas with no bubbles in it."""
    depth = _depth(table, gas, spin)
    absorbed = jnp.where(table.optically_thin, depth, -jnp.expm1(-depth))
    return (spin - background) * absorbed / (1 + table.z)
