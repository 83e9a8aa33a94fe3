"""Temperature and ionisation of the gas outside bubbles (Furlanetto 2006; Mirocha et al. 2015).

dx/dt = Gamma (1 - x) - C alpha(T) n_e x,    for hydrogen and for helium
dT/dt = -2 H T + Compton rate (T_cmb - T) + 2 (X-ray heat - line cooling) / (3 k particles)
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.interpolate import PchipInterpolator

from xr21cm.astro import cosmology, recombination, timeline
from xr21cm.astro.cosmology import BOLTZMANN, ELECTRONVOLT, HELIUM
from xr21cm.astro.ingredients import INGREDIENTS
from xr21cm.astro.physics import Physics
from xr21cm.astro.xrays import HYDROGEN_EDGE, Doses
from xr21cm.core.quantities import Floats

# The ionised fractions of hydrogen and helium at z = 60, with and without `Physics.dark_ages`.
_START_IONISED = {True: (2.469e-4, 0.0), False: (2.46e-4, 2.46e-4)}
_LINE_TEMPERATURE = 118_348.0  # K; Lyman-alpha cooling (Cen 1992)

# Furlanetto & Stoever 2010: against the ionised fraction, the shares of an electron's energy that go to
# heat at 200 eV and 3 keV, then to ionising hydrogen at the same two.
_DEPOSITION = np.array(
    [
        [1e-4, 0.1361, 0.1184, 0.3487, 0.3473],
        [2.14e-4, 0.1609, 0.1376, 0.3465, 0.3450],
        [4.68e-4, 0.1831, 0.1541, 0.3401, 0.3416],
        [1e-3, 0.2144, 0.1771, 0.3328, 0.3359],
        [4.677e-3, 0.3295, 0.2566, 0.2918, 0.3096],
        [0.02138, 0.5385, 0.4095, 0.2058, 0.2485],
        [0.1, 0.8050, 0.6719, 0.0875, 0.1379],
        [0.5, 0.9691, 0.9330, 0.0138, 0.0274],
        [0.999, 0.9993, 0.9974, 0.0001, 0.0004],
    ]
)


class State(NamedTuple):
    temperature: Array
    hydrogen: Array  # ionised fractions
    helium: Array


class Step(NamedTuple):
    """The background during each time step."""

    z: Floats
    expansion: Floats  # change in ln a
    column: Floats  # hydrogen density x duration
    compton: Floats  # Compton rate of a free electron x duration
    cmb: Floats


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tables:
    steps: Step
    deposition: Floats  # polynomials in the ionised fraction's fourth root, as (power, share)
    double_helium: bool
    start_ionised: tuple[float, float]
    dark_ages: bool = field(metadata={"static": True})


def tables(physics: Physics, steps: int) -> Tables:
    """The background in each step, and the constants of the gas."""
    nodes = timeline.nodes(steps)
    z = timeline.to_redshift((nodes[1:] + nodes[:-1]) / 2)
    duration = np.diff(nodes) / (cosmology.Universe().hubble if physics.dark_ages else cosmology.hubble)(z)
    cmb = cosmology.cmb_temperature(z)
    column, compton = cosmology.hydrogen_density(z) * duration, cosmology.COMPTON * cmb**4 * duration

    root = np.linspace(0.1, 1, 60)
    curve = PchipInterpolator(_DEPOSITION[:, 0] ** 0.25, _DEPOSITION[:, 1:])
    shares = curve(np.full_like(root, 0.1) if physics.frozen_deposition else root)
    deposition = np.polyfit(root, shares, 6, w=1 / root)
    background, start = Step(z, np.diff(nodes), column, compton, cmb), _START_IONISED[physics.dark_ages]
    return Tables(background, deposition, physics.double_helium, start, physics.dark_ages)


def _relax(value: Array, gain: Array, damping: Array) -> Array:
    """One step of dy = gain - damping y. The rational form of exp(-damping) is stable at any stiffness."""
    series = 1 + damping * (1 / 2 + damping / 6)
    return (value + gain * series) / (1 + damping * series)


def _cool(temperature: Array, strength: Array) -> Array:
    """Solve T = `temperature` - `strength` exp(-T_line / T).

    Newton's method in T_line / T approaches from the hot side, so it never cools too far.
    """
    ratio = _LINE_TEMPERATURE / temperature
    ratio = jnp.maximum(ratio, jnp.log(jnp.maximum(strength / temperature, 1e-30)))
    for _ in range(2):
        lost, left = strength * jnp.exp(-ratio), _LINE_TEMPERATURE / ratio
        ratio += (left + lost - temperature) / (left / ratio + lost)
    return _LINE_TEMPERATURE / ratio


class Forcing(NamedTuple):
    """What acts on the gas in each time step."""

    dose: Doses
    cooling: Array  # -dlnT/dlna, which is 2 if it is adiabatic
    heaters: Mapping[str, Any]  # by ingredient


def _advance(
    table: Tables, clumping: Array, step: Step, forcing: Forcing, start: State, middle: State
) -> State:
    """The state after one step, with the rates of the state in its `middle`."""
    dose = forcing.dose
    electrons = middle.hydrogen + HELIUM * middle.helium
    particles = 1 + HELIUM + electrons
    root = jnp.sqrt(jnp.sqrt(jnp.maximum(middle.hydrogen, 1e-4)))
    heat_soft, heat_hard, ion_soft, ion_hard = (jnp.polyval(p, root) for p in table.deposition.T)
    softness = jnp.clip(dose.soft / (dose.via_hydrogen + dose.via_helium + 1e-30), -1, 2)
    to_heat = heat_hard + softness * (heat_soft - heat_hard)
    to_ions = jnp.maximum(ion_hard + softness * (ion_soft - ion_hard), 0)
    log_temperature, collisions = jnp.log(middle.temperature), electrons * step.column

    neutral_ratio = (1 - middle.helium + 1e-4) / (1 - middle.hydrogen + 1e-4)
    from_helium = jnp.where(table.double_helium, 1, to_ions) * dose.via_helium * neutral_ratio
    ionising = dose.hydrogen + (to_ions * dose.via_hydrogen + from_helium) / HYDROGEN_EDGE
    if table.dark_ages:
        case_b = recombination.case_b(log_temperature)
    else:
        case_b = 2.6e-13 * jnp.exp(-0.85 * (log_temperature - np.log(1e4)))
    hydrogen = _relax(start.hydrogen, ionising, ionising + clumping * case_b * collisions)
    helium_rate = 9.94e-11 * jnp.exp(-0.6687 * log_temperature)
    helium = _relax(start.helium, dose.helium, dose.helium + helium_rate * collisions)

    neutral, neutral_helium = 1 - (start.hydrogen + hydrogen) / 2, 1 - (start.helium + helium) / 2
    kelvin_per_erg = 2 / (3 * BOLTZMANN * particles)
    heat = ELECTRONVOLT * to_heat * (neutral * dose.via_hydrogen + neutral_helium * dose.via_helium)
    compton = step.compton * electrons / particles
    # Freed electrons share the heat.
    dilution = (hydrogen - start.hydrogen + HELIUM * (helium - start.helium)) / particles
    gain = kelvin_per_erg * heat + compton * step.cmb
    damping = forcing.cooling * step.expansion + compton + dilution
    for name, heater in forcing.heaters.items():
        own_gain, own_damping = INGREDIENTS[name].heating(heater, middle.temperature)
        gain, damping = gain + own_gain, damping + own_damping
    temperature = _relax(start.temperature, gain, damping)
    cooling = kelvin_per_erg * 7.5e-19 * neutral * collisions / (1 + jnp.sqrt(middle.temperature / 1e5))
    return State(_cool(temperature, cooling), hydrogen, helium)


def evolve(table: Tables, first: State, forcing: Forcing, clumping: Array) -> State:
    """The state at each node, by a second-order predictor and corrector."""

    def step(start: State, inputs: tuple[Step, Forcing]) -> tuple[State, State]:
        predicted = _advance(table, clumping, *inputs, start, start)
        middle = jax.tree.map(lambda a, b: (a + b) / 2, start, predicted)
        return _advance(table, clumping, *inputs, start, middle), start

    last, history = jax.lax.scan(step, first, (table.steps, forcing))
    return jax.tree.map(jnp.append, history, last)
