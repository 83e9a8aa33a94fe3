"""The starless gas from z = 1700 on: a three-level atom with RECFAST's corrections (Seager et al. 1999).

    dx/dt = -C (alpha(T) n_H x^2 - beta (1 - x) exp(-E_21 / k T_cmb))
    dT/dt = -(2 + extra cooling) H T + Compton rate x / (1 + y + x) (T_cmb - T)

C is the chance that an excited atom reaches the ground state (Peebles 1968). Helium is neutral throughout.
Both equations are stiff. A third-order backward difference makes the first a quadratic and the second linear.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from xr21cm.astro import cosmology, timeline
from xr21cm.astro.cosmology import Universe
from xr21cm.core.quantities import Floats

Z_RANGE = (10.0, 1100.0)
_STEPS = 192
_FIRST, _LAST = timeline.to_time(np.array([1700.0, Z_RANGE[0]]))
_EARLY_PACE = 0.25  # the first step, as a share of the mean one
_LEVEL_2, _LYMAN_ALPHA = 39_450.2, 118_352.6  # K
_TWO_PHOTON_RATE, _WAVELENGTH = 8.2245809, 1215.67e-8
_THERMAL_STATES = 2.4147e15  # (2 pi m_e k / h^2)^1.5, per cm^3 at 1 K
# The height, centre and width in ln(1 + z) of two corrections to the escape of Lyman-alpha, as in CAMB.
_CORRECTIONS = ((-0.1395, 7.2813, 0.1639), (0.0730, 6.7667, 0.2786))

_SHARE = np.linspace(0, 1, _STEPS + 1)
NODES = _FIRST + (_LAST - _FIRST) * _SHARE * (_EARLY_PACE + (1 - _EARLY_PACE) * _SHARE)  # ln a
REDSHIFTS = timeline.to_redshift(NODES)
_PACE = (_LAST - _FIRST) * (_EARLY_PACE + 2 * (1 - _EARLY_PACE) * _SHARE) / _STEPS


class History(NamedTuple):
    """On `NODES`."""

    temperature: Array
    ionised: Array


def case_b(log_temperature: Array) -> Array:
    """The recombination coefficient in cm^3/s (Pequignot et al. 1991), times RECFAST's factor of 1.125."""
    scaled = log_temperature - np.log(1e4)
    return 1.125 * 4.309e-13 * jnp.exp(-0.6166 * scaled) / (1 + 0.6703 * jnp.exp(0.53 * scaled))


def _root(square: Array, linear: Array, constant: Array) -> Array:
    """The positive x with square x^2 + linear x = constant."""
    return 2 * constant / (linear + jnp.sqrt(linear**2 + 4 * square * constant))


def history(universe: Universe, cooling: ArrayLike = 0.0) -> History:
    """The temperature in K and the ionised fraction. `cooling` is any extra -dlnT/dlna, on `NODES`."""
    cmb: Floats = cosmology.cmb_temperature(REDSHIFTS)
    density, hubble = universe.hydrogen_density(REDSHIFTS), universe.hubble(REDSHIFTS)
    bound = _THERMAL_STATES * cmb**1.5 * np.exp(-_LEVEL_2 / cmb)
    excited, ionising = np.exp(-_LYMAN_ALPHA / cmb), case_b(jnp.log(cmb)) * bound
    correction = 1 + sum(
        height * np.exp(-(((NODES + at) / width) ** 2)) for height, at, width in _CORRECTIONS
    )
    trapping = correction * _WAVELENGTH**3 / (8 * np.pi) * density / hubble
    step = 6 / 11 * _PACE
    rows = (
        cmb,
        excited,
        ionising,
        trapping,
        density,
        step / hubble,
        step * (2 + jnp.asarray(cooling)),
        cosmology.COMPTON * cmb**4,
    )

    def advance(past: tuple[History, ...], row: tuple[Array, ...]) -> tuple[tuple[History, ...], History]:
        cmb, excited, ionising, trapping, density, duration, adiabatic, compton = row
        known = jax.tree.map(lambda a, b, c: (2 * a - 9 * b + 18 * c) / 11, *past)
        guess = jnp.clip(past[0].ionised + 3 * (past[2].ionised - past[1].ionised), 0, 1)
        coupling = duration * compton * guess / (1 + universe.helium + guess)
        temperature = (known.temperature + coupling * cmb) / (1 + adiabatic + coupling)
        trapped = trapping * (1 - guess)
        chance = duration * (1 + trapped * _TWO_PHOTON_RATE) / (1 + trapped * (_TWO_PHOTON_RATE + ionising))
        freed = chance * ionising * excited
        ionised = _root(chance * density * case_b(jnp.log(temperature)), 1 + freed, known.ionised + freed)
        return (*past[1:], History(temperature, ionised)), History(temperature, ionised)

    saha = bound[:3] * excited[:3] / density[:3]
    start = History(jnp.asarray(cmb[:3]), _root(jnp.ones(()), saha, saha))
    first = tuple(History(*pair) for pair in zip(*start, strict=True))
    _, later = jax.lax.scan(advance, first, tuple(jnp.asarray(row)[3:] for row in rows))
    return jax.tree.map(jnp.append, start, later)
