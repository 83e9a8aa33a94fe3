"""Hamiltonian moves along the posterior's curved sheet. They use no chart, so they can test one.

A point moves on the graph of its weighted residuals by the RATTLE integrator, with a check that each step
can be undone (Lelievre, Rousset and Stoltz 2019). A step that fails, or that rises above an energy drawn at
the start, is replaced by a reversal, which leaves the posterior exactly invariant.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from xr21cm.samplers.compiling import compiled, either
from xr21cm.samplers.problem import Problem, log_prior
from xr21cm.samplers.proposal.chart import Projection, make_projection

_CHORD_STEPS = 10
CALLS_PER_STEP = 2 * _CHORD_STEPS + 2
_TOLERANCE = 0.02  # in deviations of the noise


class _Place(NamedTuple):
    z: Array
    rows: Array
    jacobian: Array  # of the rows, in coordinates scaled by the posterior's spread
    inverse: Array  # of 1 + jacobian jacobian^T
    force: Array
    potential: Array
    log_likelihood: Array


def _rows(problem: Problem, projection: Projection, z: Array) -> Array:
    return projection(problem.features(z, problem.hold(z)))


def _place(problem: Problem, projection: Projection, spread: Array, power: Array, z: Array) -> _Place:
    rows, tangents = jax.vmap(
        lambda along: jax.jvp(lambda z: _rows(problem, projection, z), (z,), (along,)), 1, (None, 1)
    )(spread)
    log_likelihood, gradient = jax.value_and_grad(problem.log_likelihood)(z)
    identity = jnp.eye(rows.size)
    lower = jnp.linalg.cholesky(identity + tangents @ tangents.T, symmetrize_input=False)
    root = solve_triangular(lower, identity, lower=True)
    potential = jnp.log(jnp.diag(lower)).sum() - power * log_likelihood - log_prior(z)
    return _Place(
        z,
        rows,
        tangents,
        root.T @ root,
        jnp.nan_to_num(power * gradient - z) @ spread,
        potential,
        log_likelihood,
    )


def _kick(place: _Place, velocity: tuple[Array, Array], impulse: Array) -> tuple[Array, Array]:
    """The part of the pushed velocity that is tangent to the graph."""
    along = velocity[0] + impulse * place.force
    normal = place.inverse @ (place.jacobian @ along - velocity[1])
    return along - normal @ place.jacobian, velocity[1] + normal


def _drift(
    problem: Problem, projection: Projection, spread: Array, place: _Place, step: tuple[Array, Array]
) -> tuple[Array, Array]:
    """A tangent `step`, returned to the graph along the normals at `place`, and how far it still misses."""

    def correct(_: Array, carried: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        shift = step[0] - carried[0] @ place.jacobian
        miss = _rows(problem, projection, place.z + spread @ shift) - place.rows - step[1] - carried[0]
        return carried[0] + place.inverse @ miss, shift, miss

    _, shift, miss = jax.lax.fori_loop(0, _CHORD_STEPS, correct, (0 * step[1], *step))
    return shift, jnp.abs(miss).max(initial=0)


class _Flight(NamedTuple):
    place: _Place
    velocity: tuple[Array, Array]  # along the parameters and along the rows
    ceiling: Array  # of the energy
    accepted: Array


def _advance(
    problem: Problem,
    projection: Projection,
    spread: Array,
    power: Array,
    z: Array,
    size: Array,
    number: Array,
    flight: _Flight,
) -> _Flight:
    """One step. Step 0 only finds the place of `z`, so that the program holds one copy of that work."""
    first, (place, velocity, ceiling, accepted) = number == 0, flight
    along, across = _kick(place, velocity, size / 2)
    shift, miss = _drift(problem, projection, spread, place, (size * along, size * across))
    new = _place(problem, projection, spread, power, jnp.where(first, z, place.z + spread @ shift))
    chord = either(first, velocity, (shift / size, (new.rows - place.rows) / size))
    along, across = _kick(new, chord, jnp.zeros(()))
    back, back_miss = _drift(problem, projection, spread, new, (-size * along, -size * across))
    final = _kick(new, chord, jnp.where(first, 0, size / 2))
    energy = new.potential + (final[0] @ final[0] + final[1] @ final[1]) / 2
    reversible = jnp.stack([miss, back_miss, jnp.abs(back + shift).max()]).max() < _TOLERANCE
    moved = reversible & (energy < ceiling) & ~first
    place, velocity = either(moved | first, (new, final), (place, (-velocity[0], -velocity[1])))
    return _Flight(place, velocity, jnp.where(first, ceiling + energy, ceiling), accepted + moved)


@compiled
def constrained_hmc(
    problem: Problem,
    rows: Any,
    spread: Any,
    power: Any,
    points: Any,
    noise: Any,
    slack: Any,
    sizes: Any,
    steps: Any,
) -> tuple[Any, Any, Any]:
    """Move each of the `points` by `steps` steps of its own size. Returns z, ln L and the steps accepted.

    The likelihood is raised to `power`. `spread` is a root of the posterior's covariance. `noise` is standard
    normal, with an entry for each parameter and row, and `slack` is standard exponential. The outer
    parameters of a costly problem must not move.
    """
    projection = make_projection(problem, rows * jnp.sqrt(power))

    def chain(z: Array, noise: Array, slack: Array, size: Array) -> tuple[Array, Array, Array]:
        setting = problem.holding(z) if problem.costly else problem, projection, spread, power
        square = jnp.zeros((len(rows),) * 2)
        blank = _Place(z, square.sum(0), jnp.zeros((len(rows), z.size)), square, 0 * z, slack, slack)
        start = _Flight(blank, (noise[: z.size], noise[z.size :]), slack, jnp.zeros((), int))
        end = jax.lax.fori_loop(0, steps + 1, partial(_advance, *setting, z, size), start)
        return end.place.z, end.place.log_likelihood, end.accepted

    return jax.vmap(chain)(points, noise, slack, sizes)
