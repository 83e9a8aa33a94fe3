"""Hamiltonian moves along the posterior's curved sheet. They use no chart, so they can test one.

A point moves on the graph (x, r(x)) of the weighted residuals. Its potential is -ln p + ln det(1 + J J^T)/2,
whose second term undoes the graph's area. The integrator is RATTLE, with a check that each step can be undone
(Lelievre, Rousset and Stoltz 2019). A step that fails, or that rises above an energy drawn at the start, is
replaced by a reversal, which leaves the posterior exactly invariant.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from xr21cm.samplers.compiling import after, compiled, either
from xr21cm.samplers.mcmc.metropolis import Tuning
from xr21cm.samplers.problem import Problem, Tensor, log_prior
from xr21cm.samplers.proposal.chart import Projection, make_projection

_CHORD_STEPS = 8
_STEPS = 6  # in a move
CALLS_PER_MOVE = _STEPS * (2 * _CHORD_STEPS + 2) + 2
_ACCEPTANCE = 0.87
_LONGEST_STEP = 0.5
_TOLERANCE = 0.02  # in deviations of the noise


class _Place(NamedTuple):
    z: Array
    rows: Array
    jacobian: Array  # of the rows, in coordinates scaled by the posterior's spread
    inverse: Array  # of 1 + jacobian jacobian^T
    force: Array
    potential: Array
    log_likelihood: Array


class _Graph(NamedTuple):
    problem: Problem
    projection: Projection
    spread: Tensor

    def rows(self, z: Array, inner: Array | None = None) -> Array:
        return jnp.asarray(self.projection(self.problem.features(z, self.problem.hold(z), inner)))


def _place(graph: _Graph, z: Array) -> _Place:
    (inner, outer), rows = jnp.split(z, [graph.problem.inner]), graph.rows(z)
    # Each inner parameter moves few features, and each of the few outer ones moves many.
    backward = jax.jacrev(partial(graph.rows, z))(inner)
    forward = jax.jacfwd(lambda outer: graph.rows(jnp.append(inner, outer), inner))(outer)
    jacobian, count = jnp.hstack([backward, forward]) @ graph.spread, len(rows)
    log_likelihood, gradient = jax.value_and_grad(graph.problem.log_likelihood)(z)
    metric = after(gradient + log_likelihood, jnp.eye(count) + jacobian @ jacobian.T)
    lower = jnp.linalg.cholesky(metric, symmetrize_input=False)
    root = solve_triangular(lower, jnp.eye(count), lower=True)
    potential = jnp.log(jnp.diag(lower)).sum() - log_likelihood - log_prior(z)
    force = jnp.nan_to_num(gradient - z) @ graph.spread
    return _Place(z, rows, jacobian, root.T @ root, force, potential, log_likelihood)


def _kick(place: _Place, velocity: tuple[Array, Array], impulse: Array) -> tuple[Array, Array]:
    """The part of the pushed velocity that is tangent to the graph."""
    along = velocity[0] + impulse * place.force
    normal = place.inverse @ (place.jacobian @ along - velocity[1])
    return along - normal @ place.jacobian, velocity[1] + normal


def _drift(graph: _Graph, place: _Place, step: tuple[Array, Array], chords: Array) -> tuple[Array, Array]:
    """A tangent `step`, returned to the graph along the normals at `place`, and how far it still misses."""

    def correct(_: Array, carried: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        shift = step[0] - carried[0] @ place.jacobian
        miss = graph.rows(place.z + graph.spread @ shift) - place.rows - step[1] - carried[0]
        return carried[0] + place.inverse @ miss, shift, miss

    _, shift, miss = jax.lax.fori_loop(0, chords, correct, (0 * step[1], *step))
    return shift, jnp.abs(miss).max(initial=0)


class _Flight(NamedTuple):
    place: _Place
    velocity: tuple[Array, Array]  # along the parameters and along the rows
    ceiling: Array  # of the energy
    accepted: Array


def _advance(graph: _Graph, z: Array, size: Array, number: Array, flight: _Flight) -> _Flight:
    """One step. Step 0 only finds the place of `z`, so that the program holds one copy of that work."""
    first, (place, velocity, ceiling, accepted) = number == 0, flight
    chords = jnp.where(first, 0, _CHORD_STEPS)
    along, across = _kick(place, velocity, size / 2)
    shift, miss = _drift(graph, place, (size * along, size * across), chords)
    new = _place(graph, jnp.where(first, z, place.z + graph.spread @ shift))
    chord = either(first, velocity, (shift / size, (new.rows - place.rows) / size))
    along, across = _kick(new, chord, jnp.zeros(()))
    back, back_miss = _drift(graph, new, (-size * along, -size * across), chords)
    final = _kick(new, chord, jnp.where(first, 0, size / 2))
    energy = new.potential + (final[0] @ final[0] + final[1] @ final[1]) / 2
    reversible = jnp.stack([miss, back_miss, jnp.abs(back + shift).max()]).max() < _TOLERANCE
    moved = reversible & (energy < ceiling) & ~first
    place, velocity = either(moved | first, (new, final), (place, (-velocity[0], -velocity[1])))
    return _Flight(place, velocity, jnp.where(first, ceiling + energy, ceiling), accepted + moved)


@compiled
def constrained_hmc(
    problem: Problem, rows: Tensor, spread: Tensor, points: Tensor, tuning: Tuning, heat: float, seed: int
) -> tuple[Array, Array, Tuning]:
    """One move of each of the (chain, dimension) `points`. Returns z, ln L and the next move's step.

    `rows` (row, datum) pick the residuals to follow. `spread` (dimension, direction) is a root of the
    covariance of what moves, which in a costly problem must be the inner parameters alone. `heat` scales the
    kinetic energy.
    """
    projection, z = make_projection(problem, rows), jnp.asarray(points)
    count, directions = len(z), spread.shape[1]
    held = jax.vmap(problem.hold)(z) if problem.costly else None
    # The barrier keeps XLA from compiling the generator once for each use.
    noise = jax.lax.optimization_barrier(
        jax.random.normal(jax.random.key(seed), (count, 3 + directions + len(rows)))
    )
    uniform, velocity = 0.5 + 0.5 * jax.lax.erf(noise[:, :3].T * 0.5**0.5), heat**0.5 * noise[:, 3:]
    # Now and then a short step, for chains in a tight corner.
    sizes = tuning.size * (0.6 + 0.8 * uniform[0]) / jnp.where(uniform[1] < 0.1, 4, 1)

    def advance(number: Array, flights: _Flight) -> _Flight:
        def one(held: object, z: Array, size: Array, flight: _Flight) -> _Flight:
            return _advance(_Graph(replace(problem, held=held), projection, spread), z, size, number, flight)

        return jax.vmap(one)(held, z, sizes, flights)

    shapes = z.shape[1:], (len(rows),), (len(rows), directions), (len(rows),) * 2, (directions,), (), ()
    blank = _Place(*(jnp.zeros((count, *shape)) for shape in shapes))
    start = _Flight(
        blank, (velocity[:, :directions], velocity[:, directions:]), -jnp.log(uniform[2]), 0 * sizes
    )
    end = jax.lax.fori_loop(0, _STEPS + 1, advance, start)
    acceptance = end.accepted.mean() / _STEPS
    # Rejections grow about as the square of the step.
    factor = jnp.sqrt((1 - _ACCEPTANCE) / (1.02 - acceptance)).clip(0.4, 2)
    return (
        end.place.z,
        end.place.log_likelihood,
        Tuning(jnp.minimum(tuning.size * factor, _LONGEST_STEP), acceptance),
    )
