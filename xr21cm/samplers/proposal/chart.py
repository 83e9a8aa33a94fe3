"""Charts: coordinates in which a thin, curved posterior is straight.

A chart rotates the inner parameters so that the stiffest come first, and solves for those by Gauss-Newton
steps, given all the others. Its coordinates for them count deviations from that solution. The map is
triangular, so its Jacobian is exact whether or not the steps converge. With c the solution
and L L^T = 1 + J^T J there, they are w = L^T (stiff - c), so ln |dw / dz| = sum ln diag L.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from numpy.typing import NDArray

from xr21cm.samplers.compiling import compiled
from xr21cm.samplers.problem import Problem, Tensor
from xr21cm.samplers.proposal.straightening import Straightening, unbent

MAX_STEPS = 4
_REACH = 6.0  # deviations from a chart's solution, beyond which a point is off the chart


class Chart(NamedTuple):
    anchor: Tensor  # (inner,) a point on the sheet
    basis: Tensor  # (inner, inner) directions in columns, stiffest first
    guess: (
        Tensor  # (solved, 1 + dimension): the first estimate, linear in the coordinates that are not solved
    )
    active: Tensor  # (MAX_STEPS + 1, solved): the directions that each step solves for
    steps: Tensor
    # A costly model's parameters are straightened, and the origin follows what they do to the rows.
    outer: Straightening | None
    shear: Tensor | None  # (inner, row)


def unsolved(problem: Problem, rows: int, firm: int = 0) -> Chart:
    """A chart that takes no steps, with room to solve for `firm` directions. Few sizes occur."""
    inner = problem.inner
    solved = min(inner, max(10, 4 * -(-firm // 4))) if rows else 0
    guess, active = np.zeros((solved, problem.dimension + 1)), np.zeros((MAX_STEPS + 1, solved), bool)
    costly = (unbent(problem), np.zeros((inner, rows))) if problem.costly else (None, None)
    return Chart(np.zeros(inner), np.eye(inner), guess, active, np.array(0), *costly)


class Projection(NamedTuple):
    """The few combinations of weighted residuals that change fastest, as a map of the features."""

    offset: Tensor
    slopes: Any  # a tree like the features, each with a first axis for the row

    def __call__(self, features: Any) -> Tensor:
        pairs = zip(jax.tree.leaves(self.slopes), jax.tree.leaves(features), strict=True)
        return self.offset + sum(own.ravel() @ slope.reshape(len(slope), -1).T for slope, own in pairs)


def make_projection(problem: Problem, rows: Tensor) -> Projection:
    """The Projection that gives `rows` @ residuals without forming the residuals."""
    shapes = jax.eval_shape(lambda z: problem.features(z, problem.hold(z)), jnp.zeros(problem.dimension))

    def project(features: Any) -> tuple[Tensor, Tensor]:
        return (rows @ jnp.concatenate(problem.misfits(features)),) * 2

    slopes, offset = jax.jacrev(project, has_aux=True)(jax.tree.map(jnp.zeros_like, shapes))
    return Projection(offset, slopes)


class Coordinates(NamedTuple):
    z: Tensor
    w: Tensor  # the chart's coordinates
    log_stretch: Tensor  # ln |dw / dz|


def straightened(chart: Chart, z: Tensor) -> Coordinates:
    """The coordinates of (..., dimension) points before any inner parameter is solved for."""
    xp, inner = z.__array_namespace__(), len(chart.anchor)
    if chart.outer is None:
        return Coordinates(z, z, xp.zeros(z.shape[:-1]))
    w, log_stretch = chart.outer.to_w(z[..., inner:])
    return Coordinates(z, xp.concatenate([z[..., :inner], w], axis=-1), log_stretch)


def reached(chart: Chart, at: Coordinates) -> NDArray[np.bool_]:
    """Which of the points lie on the chart."""
    xp = at.w.__array_namespace__()
    near = (xp.abs(at.w[:, : len(chart.guess)]) < _REACH) | ~chart.active[0]
    return near.all(axis=1) & xp.isfinite(at.log_stretch)


def transform(
    problem: Problem, projection: Projection, chart: Chart, point: Tensor, held: Any, to_z: bool
) -> Coordinates:
    """Both coordinates of a `point`, whose inner entries are given as w if `to_z`. The rest are z."""
    inner, solved, straight = problem.inner, len(chart.guess), straightened(chart, point)
    if not solved:
        return straight
    origin = chart.anchor
    if chart.shear is not None:
        origin -= chart.shear @ projection(problem.features(point, held, chart.anchor))
    given = jnp.where(to_z, point[:inner], (point[:inner] - origin) @ chart.basis)
    stiff, directions = chart.active[0], chart.basis[:, :solved]
    soft = jnp.concatenate([jnp.where(stiff, 0, given[:solved]), given[solved:], straight.w[inner:]])
    base = origin + chart.basis @ soft[:inner]

    def rows_at(position: Tensor) -> tuple[Tensor, Tensor]:
        return (projection(problem.features(point, held, base + directions @ position)),) * 2

    def step(number: Tensor, carried: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        position, deviations, log_stretch = carried
        active, released = chart.active[number], chart.active[number] & ~chart.active[number + 1]
        jacobian, rows = jax.jacrev(rows_at, has_aux=True)(position)
        jacobian = jnp.where(active, jacobian, 0)
        gram = jacobian.T @ jacobian
        lower = jnp.linalg.cholesky(gram + jnp.diag(1 + 1e-13 * jnp.diag(gram)), symmetrize_input=False)
        gradient = rows @ jacobian + jnp.where(active, base @ directions + position, 0)
        downhill = -solve_triangular(lower, gradient, lower=True)
        deviation = jnp.where(to_z, given[:solved], (given[:solved] - position) @ lower - downhill)
        deviation = jnp.where(released, deviation, 0)
        position += solve_triangular(lower, downhill + deviation, lower=True, trans=1)
        return (
            position,
            deviations + deviation,
            log_stretch + jnp.where(released, jnp.log(jnp.diag(lower)), 0).sum(),
        )

    first = jnp.where(stiff, chart.guess[:, 0] + chart.guess[:, 1:] @ soft, 0)
    position, deviations, log_stretch = jax.lax.fori_loop(
        0, chart.steps, step, (first, 0 * first, straight.log_stretch)
    )
    z = jnp.where(to_z, jnp.concatenate([base + directions @ position, point[inner:]]), point)
    return Coordinates(z, soft.at[:solved].add(deviations), log_stretch)


def visit(
    problem: Problem, projection: Projection, chart: Chart, point: Tensor, to_z: bool
) -> tuple[Coordinates, Tensor]:
    """`transform`, with the log-likelihood."""
    outside: Tensor | bool = False
    if chart.outer is not None:
        z, outside = chart.outer.to_z(point[problem.inner :])
        point = jnp.where(to_z, jnp.append(point[: problem.inner], z), point)
    held = problem.hold(point)
    at = transform(problem, projection, chart, point, held, to_z)
    # An infinite density of the proposal leaves a point beyond a wall no weight.
    at = at._replace(log_stretch=jnp.where(to_z & outside, jnp.inf, at.log_stretch))
    return at, problem.log_likelihood(at.z, problem.residuals(at.z, held))


@compiled
def traverse(
    problem: Problem, rows: Tensor, chart: Chart, to_z: bool, points: Tensor
) -> tuple[Coordinates, Tensor]:
    """`visit` for a batch of points."""
    projection = make_projection(problem, rows)
    return jax.vmap(lambda point: visit(problem, projection, chart, point, to_z))(points)
