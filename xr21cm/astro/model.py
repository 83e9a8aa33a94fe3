"""The whole model as pure JAX functions of fixed tables and scalar parameters. They need float64.

Stars give `Sources`, those drive the gas, and the gas gives the signal. Ingredients enter at each stage.
"""

from collections.abc import Container
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from xr21cm.astro import (
    brightness,
    bubbles,
    cosmology,
    gas,
    lyman_alpha,
    recombination,
    star_formation,
    starless,
    timeline,
    xrays,
)
from xr21cm.astro.ingredients import INGREDIENTS, switched_on
from xr21cm.astro.ingredients.base import Sources, Values
from xr21cm.astro.parameters import check_range, optional_values
from xr21cm.astro.physics import PHYSICS, Physics, as_physics
from xr21cm.core.errors import whole_number
from xr21cm.core.quantities import Floats

OWNER = "the astrophysical model"
_IONISED_BELOW = 5.0


class Medium(NamedTuple):
    """The tables that do not depend on the redshifts asked for."""

    stars: star_formation.Tables
    lyman_alpha: Floats
    xrays: xrays.Tables
    gas: gas.Tables
    bubbles: bubbles.Tables
    brightness: brightness.Tables
    ingredients: dict[str, Any]  # the tables of each that is switched on
    defaults: dict[str, float]  # the constants, and the ingredients' fiducial values


class DarkAges(NamedTuple):
    """Which of the redshifts asked for lie before the first stars, and how to reach them."""

    chosen: NDArray[np.bool_]
    matrix: Floats


class Tables(NamedTuple):
    medium: Medium
    at: bubbles.Sampling
    dark_ages: DarkAges | None


class Solution(NamedTuple):
    """One model on the nodes. Whatever a caller leaves unused is compiled away."""

    medium: Medium
    params: Values
    sources: Sources
    gas: gas.State
    early: recombination.History | None  # where an ingredient has changed it


def defaults(physics: Physics) -> dict[str, float]:
    """The values of everything that need not be given: the constants, and the ingredients' parameters."""
    return optional_values(physics.ingredients) | physics.constants


@lru_cache(maxsize=8)
def medium(physics: Physics, steps: int = timeline.STEPS) -> Medium:
    """The tables that `solve` takes."""
    whole_number("steps", steps, 48, 400)
    z = timeline.to_redshift(timeline.nodes(steps))
    evolves = any(each.alters_gas and each.alters_galaxies for each in switched_on(physics.ingredients))
    hubble = cosmology.Universe().hubble if physics.dark_ages else cosmology.hubble
    return Medium(
        star_formation.tables(steps, evolves),
        lyman_alpha.flux_matrices(steps).sum(axis=0),
        xrays.tables(steps, physics.double_helium, physics.transfer_step),
        gas.tables(physics, steps),
        bubbles.tables(steps, physics.stays_ionised),
        brightness.Tables(
            z, cosmology.hydrogen_density(z), hubble(z), physics.optically_thin, physics.dark_ages
        ),
        {name: INGREDIENTS[name].tables(steps) for name in physics.of_gas.ingredients},
        defaults(physics),
    )


def z_range(physics: Physics, varied: Container[str] = ()) -> tuple[tuple[float, float], str]:
    """The redshifts that the model covers when the constants in `varied` are, and its name in errors."""
    recombined = PHYSICS["calibrated"].start_temperature
    if not physics.dark_ages:
        return timeline.Z_RANGE, f"physics={physics.name!r}, which unlike 'calibrated' has no dark ages,"
    if physics.start_temperature != recombined or "start_temperature" in varied:
        return timeline.Z_RANGE, "a model with its own start_temperature"
    return (timeline.Z_RANGE[0], recombination.Z_RANGE[1]), OWNER


def signal_tables(z: Floats, physics: str | Physics | None = None, steps: int = timeline.STEPS) -> Tables:
    """The tables that `signal_temperature` and `histories` take, for the redshifts `z`."""
    physics, z = as_physics(physics), np.ravel(z)
    check_range("z", z, *z_range(physics))
    first = timeline.Z_RANGE[1]
    early = z > first * (1 + 1e-9)
    dark_ages = DarkAges(early, starless.sampling(np.maximum(z, first))) if early.any() else None
    return Tables(medium(physics, steps), bubbles.sampling(np.minimum(z, first), steps), dark_ages)


def solve(medium: Medium, given: Values) -> Solution:
    """The sources and the gas for one set of parameters."""
    params = {**medium.defaults, **given}
    active = [(name, INGREDIENTS[name], table) for name, table in medium.ingredients.items()]
    rate = star_formation.rate_density(medium.stars, params, medium.ingredients)
    yields = 1, params["lyman_photons"], params["f_esc"] * params["ionising_photons"], params["c_X"]
    sources = Sources(*(each * rate for each in yields))
    for _, each, table in active:
        sources = each.sources(table, sources, params)

    def cooling(z: Floats) -> list[Array]:
        rates = [each.cooling(z, params) for each in switched_on(medium.ingredients)]
        return [own for own in rates if own is not None]

    start = jnp.array([params["start_temperature"], *medium.gas.start_ionised])
    early = None
    if rates := cooling(recombination.REDSHIFTS):
        early, usual = (recombination.history(cosmology.Universe(), each) for each in (sum(rates), 0.0))
        changes = [
            (starless.START @ new) / (starless.START @ old) for new, old in zip(early, usual, strict=True)
        ]
        start = start * jnp.array([*changes, 1])
    steps = medium.gas.steps
    heaters = {name: each.heaters(table, sources, params) for name, each, table in active}
    forcing = gas.Forcing(
        xrays.doses(medium.xrays, sources.xrays, params["logN_HI"]),
        sum(cooling(steps.z), jnp.full(steps.z.shape, 2.0)),
        {name: own for name, own in heaters.items() if own is not None},
    )
    state = gas.evolve(medium.gas, gas.State(*start), forcing, params["bulk_clumping"])
    return Solution(medium, params, sources, state, early)


def _filling(solved: Solution, at: bubbles.Sampling) -> Array:
    return bubbles.filling(solved.medium.bubbles, at, solved.sources.ionising, solved.params["max_filling"])


def neutral_fraction(at: bubbles.Sampling, solved: Solution) -> Array:
    """The mean neutral fraction of hydrogen, (1 - Q) (1 - x), at the sampled redshifts."""
    return (1 - _filling(solved, at)) * (1 - at.matrix @ solved.gas.hydrogen)


def histories(tables: Tables, **params: Array) -> dict[str, Array]:
    """The signal and the histories behind it, by name."""
    solved = solve(tables.medium, params)
    medium, sources, state = solved.medium, solved.sources, solved.gas
    flux = jnp.maximum(medium.lyman_alpha @ sources.lyman, 0)
    background = jnp.asarray(cosmology.cmb_temperature(medium.brightness.z))
    for name, table in medium.ingredients.items():
        background = background + INGREDIENTS[name].radio_temperature(table, sources, solved.params)
    spin = brightness.spin_temperature(medium.brightness, state, flux, background)
    signal = brightness.brightness_temperature(medium.brightness, state, spin, background)
    positive = {
        "gas_temperature": state.temperature,
        "spin_temperature": spin,
        "background_temperature": background,
        "bulk_ionised_fraction": state.hydrogen,
        "lyman_alpha_flux": flux,
        "star_formation_rate_density": sources.stars,
    }
    # These span many decades. The floor is far below anything with an effect.
    found = {name: jnp.exp(tables.at.matrix @ jnp.log(values + 1e-100)) for name, values in positive.items()}
    filling = _filling(solved, tables.at)
    found |= {"filling_factor": filling, "signal_temperature": (1 - filling) * (tables.at.matrix @ signal)}
    if tables.dark_ages is not None:
        chosen, matrix = tables.dark_ages
        history = solved.early or recombination.history(cosmology.Universe())
        early = starless.histories(matrix, cosmology.Universe(), history, medium.brightness.optically_thin)
        early = {**early, "bulk_ionised_fraction": early["ionised_fraction"]}
        found = {name: jnp.where(chosen, early.get(name, 0.0), late) for name, late in found.items()}
    bulk = jnp.minimum(found["bulk_ionised_fraction"], 1)
    neutral = (1 - found["filling_factor"]) * (1 - bulk)
    return found | {
        "bulk_ionised_fraction": bulk,
        "ionised_fraction": 1 - neutral,
        "neutral_fraction": neutral,
    }


def signal_temperature(tables: Tables, **params: Array) -> Array:
    """The global 21-cm signal in K."""
    # Compiled code is kept one level down, so that this function pickles by name.
    return _signal_temperature(tables, params)


@jax.jit
def _signal_temperature(tables: Tables, params: Values) -> Array:
    return histories(tables, **params)["signal_temperature"]


class Depth(NamedTuple):
    """The redshifts over which the optical depth is summed, and its share of each if ionised."""

    at: bubbles.Sampling
    weight: Floats


class DepthTables(NamedTuple):
    medium: Medium
    depth: Depth


def _depth_to(z: Any) -> Any:
    """The optical depth to redshift `z`, with one free electron per hydrogen atom."""
    return cosmology.THOMSON * cosmology.LIGHT_SPEED * cosmology.hydrogen_column(z)


def depth_sampling(steps: int = timeline.STEPS) -> Depth:
    """What `optical_depth` takes."""
    edges = np.geomspace(1 + _IONISED_BELOW, 1 + timeline.Z_RANGE[1], 3 * steps + 1) - 1
    return Depth(bubbles.sampling((edges[1:] + edges[:-1]) / 2, steps), np.diff(_depth_to(edges)))


def optical_depth(depth: Depth, solved: Solution) -> Array:
    """tau = sigma_T c x the integral of n_e dt, to z = 60, with all the gas taken as ionised below z = 5."""
    hydrogen = _depth_to(_IONISED_BELOW) + depth.weight @ (1 - neutral_fraction(depth.at, solved))
    extra = (solved.params["late_helium_electrons"] - 1) * _depth_to(solved.params["late_helium_redshift"])
    return hydrogen + cosmology.HELIUM * (hydrogen + extra)


@lru_cache(maxsize=8)
def depth_tables(physics: str | Physics | None = None, steps: int = timeline.STEPS) -> DepthTables:
    """The tables that `thomson_depth` takes."""
    return DepthTables(medium(as_physics(physics), steps), depth_sampling(steps))


def thomson_depth(tables: DepthTables, **params: Array) -> Array:
    """`optical_depth` as a function of the parameters."""
    return optical_depth(tables.depth, solve(tables.medium, params))
