"""The 21-cm signal of gas that no star has touched, in any flat cosmology, as pure JAX functions."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.astro import brightness, cosmology, gas, quadrature, recombination, timeline
from xr21cm.astro.cosmology import Universe
from xr21cm.astro.ingredients.base import Parameter
from xr21cm.core.quantities import Floats
from xr21cm.models.priors import Uniform

PARAMETERS = {
    "H0": Parameter(Uniform(55.0, 85.0), Universe().H0, (40.0, 100.0), "km s-1 Mpc-1"),
    "Omega_m": Parameter(Uniform(0.2, 0.45), Universe().Omega_m, (0.1, 1.0)),
    "Omega_b": Parameter(Uniform(0.03, 0.07), Universe().Omega_b, (0.01, 0.1)),
    "Y_He": Parameter(Uniform(0.15, 0.35), Universe().Y_He, (0.0, 0.5)),
}


def sampling(z: Floats) -> Floats:
    """The (redshift, node) matrix that interpolates from `recombination.NODES` to `z`."""
    return quadrature.interpolation_matrix(recombination.NODES, timeline.to_time(z))


def histories(
    matrix: Floats, universe: Universe, history: recombination.History, optically_thin: bool = False
) -> Mapping[str, Array]:
    """The signal and the state of the gas, at the redshifts of a `sampling`."""
    z = recombination.REDSHIFTS
    table = brightness.Tables(z, universe.hydrogen_density(z), universe.hubble(z), optically_thin, True)
    state, cmb = gas.State(*history, jnp.zeros(())), cosmology.cmb_temperature(z)
    spin = brightness.spin_temperature(table, state, 0.0, cmb)
    positive = {
        "gas_temperature": history.temperature,
        "spin_temperature": spin,
        "background_temperature": jnp.asarray(cmb),
        "ionised_fraction": history.ionised,
    }
    return {
        "signal_temperature": jnp.dot(matrix, brightness.brightness_temperature(table, state, spin, cmb)),
        **{name: jnp.exp(matrix @ jnp.log(values)) for name, values in positive.items()},
    }


def in_universe(matrix: Floats, **params: Array) -> Mapping[str, Array]:
    """`histories` for the cosmological `PARAMETERS`."""
    universe = Universe(**params)
    return histories(matrix, universe, recombination.history(universe))


def signal_temperature(matrix: Floats, **params: Array) -> Array:
    """The signal in K for the cosmological `PARAMETERS`."""
    return in_universe(matrix, **params)["signal_temperature"]


START = sampling(np.array(timeline.Z_RANGE[1:]))[0]  # to the redshift at which stars begin
