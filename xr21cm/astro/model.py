"""The whole model as pure JAX functions of fixed tables and scalar parameters. They need float64."""

from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.astro import brightness, bubbles, cosmology, gas, lyman_alpha, star_formation, timeline, xrays
from xr21cm.astro.parameters import check_range
from xr21cm.astro.physics import Physics, as_physics
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats

OWNER = "the astrophysical model"
_IONISED_BELOW = 5.0


class Medium(NamedTuple):
    """The tables that do not depend on the redshifts asked for."""

    stars: star_formation.Tables
    lyman_alpha: Any
    xrays: xrays.Tables
    gas: gas.Tables
    bubbles: bubbles.Tables
    brightness: brightness.Tables


class Tables(NamedTuple):
    medium: Medium
    at: bubbles.Sampling


class DepthTables(NamedTuple):
    history: Tables
    weight: Any
    late: Any


@lru_cache(maxsize=8)
def _medium(physics: Physics, steps: int) -> Medium:
    return Medium(
        star_formation.tables(physics, steps),
        lyman_alpha.flux_matrix(physics, steps),
        xrays.tables(physics, steps),
        gas.tables(physics, steps),
        bubbles.tables(physics, steps),
        brightness.tables(physics, steps),
    )


def signal_tables(z: Floats, physics: str | Physics = "physical", steps: int = timeline.STEPS) -> Tables:
    """The tables that `signal_temperature` and `histories` take, for the redshifts `z`."""
    check_range("z", z, timeline.Z_RANGE, OWNER)
    if not isinstance(steps, int) or not 48 <= steps <= 400:
        raise InputError(f"steps must be a whole number from 48 to 400; got {steps!r}.")
    return Tables(_medium(as_physics(physics), steps), bubbles.sampling(np.ravel(z), steps))


def _solve(tables: Tables, params: star_formation.Parameters) -> tuple[dict[str, Array], Array]:
    """The histories on the nodes, and the filling factor at the sampled redshifts."""
    medium = tables.medium
    rate = star_formation.rate_density(medium.stars, params)
    flux = jnp.maximum(medium.lyman_alpha @ rate, 0)
    state = gas.evolve(medium.gas, xrays.doses(medium.xrays, rate, params["c_X"], params["logN_HI"]))
    spin = brightness.spin_temperature(medium.brightness, state, flux)
    on_nodes = {
        "signal_temperature": brightness.brightness_temperature(medium.brightness, state, spin),
        "gas_temperature": state.temperature,
        "spin_temperature": spin,
        "bulk_ionised_fraction": state.hydrogen,
        "lyman_alpha_flux": flux,
        "star_formation_rate_density": rate,
    }
    return on_nodes, bubbles.filling(medium.bubbles, tables.at, rate, params["f_esc"])


def signal_temperature(tables: Tables, **params: Array) -> Array:
    """The global 21-cm signal in K."""
    # Compiled code is kept one level down, so that this function pickles by name.
    return _signal_temperature(tables, params)


@jax.jit
def _signal_temperature(tables: Tables, params: star_formation.Parameters) -> Array:
    on_nodes, filling = _solve(tables, params)
    return (1 - filling) * (tables.at.matrix @ on_nodes["signal_temperature"])


def histories(tables: Tables, **params: Array) -> dict[str, Array]:
    """The signal and the histories behind it, by name."""
    on_nodes, filling = _solve(tables, params)
    signal = (1 - filling) * (tables.at.matrix @ on_nodes.pop("signal_temperature"))
    # These are positive and span many decades. The floor is far below anything with an effect.
    found = {name: jnp.exp(tables.at.matrix @ jnp.log(values + 1e-100)) for name, values in on_nodes.items()}
    bulk = jnp.minimum(found["bulk_ionised_fraction"], 1)
    return found | {
        "signal_temperature": signal,
        "bulk_ionised_fraction": bulk,
        "filling_factor": filling,
        "ionised_fraction": filling + (1 - filling) * bulk,
    }


@lru_cache(maxsize=8)
def depth_tables(physics: str | Physics = "physical", steps: int = timeline.STEPS) -> DepthTables:
    """The tables that `thomson_depth` takes."""
    physics = as_physics(physics)
    edges = np.geomspace(1 + _IONISED_BELOW, 1 + timeline.Z_RANGE[1], 3 * steps + 1) - 1

    def depth(z: Floats | float) -> Floats:
        """To redshift `z`, with one free electron per hydrogen atom."""
        return cosmology.THOMSON * cosmology.LIGHT_SPEED * cosmology.hydrogen_column(np.asarray(z))

    extra = cosmology.HELIUM * (physics.late_helium_electrons - 1) * depth(physics.late_helium_redshift)
    electrons = 1 + cosmology.HELIUM
    history = signal_tables((edges[1:] + edges[:-1]) / 2, physics, steps)
    return DepthTables(history, electrons * np.diff(depth(edges)), electrons * depth(_IONISED_BELOW) + extra)


def thomson_depth(tables: DepthTables, **params: Array) -> Array:
    """The CMB optical depth to z = 60, with all the gas taken as ionised below z = 5."""
    on_nodes, filling = _solve(tables.history, params)
    bulk = tables.history.at.matrix @ on_nodes["bulk_ionised_fraction"]
    return tables.late + tables.weight @ (filling + (1 - filling) * bulk)
