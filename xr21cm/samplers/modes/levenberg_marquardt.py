"""Least squares along thin, curved valleys, for many starting points at once.

A step s solves (J^T J + B + damping) s = -J^T r for the weighted residuals r (Levenberg 1944; Marquardt
1963), where B is the upward part of the residuals' own curvature. The noise is refitted between steps.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import block_diag, cho_solve

from xr21cm.samplers.compiling import after, compiled
from xr21cm.samplers.problem import Problem, Tensor

_CORRECTIONS = 5
_LONGEST_STEP = 1.5  # in z, beyond which a bounded parameter is flat against its wall
_NOISE_STEPS = 2.0 * 2.5 ** -np.arange(12)


class LeastSquares(NamedTuple):
    """Where a descent stands, and the weighted problem at its last linearisation."""

    z: Tensor  # (dimension,); in a batch, each field has a first axis for the start
    log_likelihood: Tensor
    jacobian: Tensor  # (row, parameter), without the noise parameters
    weights: Tensor
    floor: Tensor  # the weighted residuals that the last step expected to leave
    root: Tensor  # triangular, of the precision matrix of the Gaussian that fits here
    damping: Tensor
    gain: Tensor  # a running mean of the fall in cost that steps promise
    calls: Tensor


def _settle_noise(
    problem: Problem, z: Tensor, misfits: tuple[Array, ...], pull: Tensor
) -> tuple[Tensor, Array, Array]:
    """Move each noise parameter to its best value on a grid of steps. Returns z, ln L and their widths."""

    def improve(number: Array, carried: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        position = z.size - problem.noise + number
        steps = np.concatenate([[0.0], _NOISE_STEPS, -_NOISE_STEPS])
        trials = carried[0] + steps[:, None] * (jnp.arange(z.size) == position)
        values = jax.vmap(problem.log_likelihood, (0, None))(trials, misfits)
        scores = values - 0.5 * pull * trials[:, position] ** 2
        best = jnp.argmax(scores)
        bend = 2 * scores[0] - scores[1:].reshape(2, -1).sum(0)
        width = jnp.where(bend < 2, _NOISE_STEPS / jnp.sqrt(jnp.maximum(bend, 0.5)), 0).max()
        return trials[best], values[best], carried[2].at[number].set(jnp.clip(width, _NOISE_STEPS[-1], 1))

    if not problem.noise:
        return z, problem.log_likelihood(z, misfits), jnp.zeros(0)
    return jax.lax.fori_loop(0, problem.noise, improve, (z, jnp.zeros(()), jnp.zeros(problem.noise)))


def _bending(problem: Problem, z: Tensor, multipliers: Tensor) -> Array:
    """B: the upward curvature that residuals which cannot be removed add to the cost, along each parameter.

    It outweighs the Jacobian's own in the softer directions of resolved or badly fitted data. The sums of the
    Hessian's rows stand for its diagonal, and are the whole of it where each region has one parameter.
    """
    held, inner = problem.hold(z), z[: problem.inner]

    def pulled(values: Array) -> Tensor:
        return multipliers @ jnp.concatenate(problem.misfits(problem.features(z, held, values)))

    sums = jax.jvp(jax.grad(pulled), (inner,), (jnp.ones_like(inner),))[1] if problem.inner else inner
    return jnp.pad(jnp.nan_to_num(sums).clip(0), (0, problem.outer.stop - problem.inner))


def _step(
    problem: Problem, state: LeastSquares, anchor: Tensor, pull: Tensor, reweight: Tensor
) -> LeastSquares:
    """One Levenberg-Marquardt step, bent back onto the valley floor by chord iterations."""
    free = problem.dimension - problem.noise
    x, anchor = state.z[:free], anchor[:free]

    def residuals(x: Tensor) -> tuple[Array, tuple[Array, ...]]:
        misfits = problem.residuals(jnp.concatenate([x, state.z[free:]]))
        return jnp.concatenate(misfits), misfits

    jacobian, misfits = jax.jacfwd(residuals, has_aux=True)(x)
    z, log_likelihood, noise_widths = _settle_noise(problem, state.z, misfits, pull)
    weights = problem.weights(z, tuple(reweight * each for each in misfits))
    jacobian, here = jnp.nan_to_num(jacobian * weights[:, None]), jnp.concatenate(misfits) * weights

    def cost(rows: Array, x: Tensor) -> Array:
        return rows @ rows + pull * ((x - anchor) ** 2).sum()

    start_cost = cost(here, x)
    stiffness = pull + state.damping * start_cost
    bending = _bending(problem, z, weights * state.floor)
    factor = jnp.linalg.qr(
        jnp.vstack([jacobian, jnp.diag(after(log_likelihood, stiffness + bending) ** 0.5)]), mode="r"
    )
    straight = -cho_solve((factor, False), here @ jacobian + pull * (x - anchor))
    straight *= jnp.minimum(1, _LONGEST_STEP / jnp.abs(straight).max(initial=0))
    expected = here + jacobian @ straight

    def correct(_: Array, carried: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        step, best, best_cost = carried
        rows = residuals(x + step)[0] * weights
        new_cost = cost(rows, x + step)
        turn = cho_solve((factor, False), (rows - expected) @ jacobian + stiffness * (step - straight))
        return step - turn, jnp.where(new_cost < best_cost, step, best), jnp.fmin(new_cost, best_cost)

    _, step, end_cost = jax.lax.fori_loop(0, _CORRECTIONS, correct, (straight, 0 * x, start_cost))
    promised = start_cost - cost(expected, x + straight) - bending @ straight**2
    quality = (start_cost - end_cost) / promised
    change = jnp.where((quality > 0.5) | (promised < 1e-5), 0.2, jnp.where(quality > 0.15, 1.0, 6.0))
    noise_gain = (((z - state.z)[free:] / noise_widths) ** 2).sum()
    return LeastSquares(
        jnp.asarray(z).at[:free].add(step),
        log_likelihood,
        jacobian,
        weights,
        jnp.nan_to_num(expected),
        block_diag(factor, jnp.diag(1 / noise_widths)),
        jnp.clip(state.damping * change, 1e-12, 1e6),
        jnp.minimum(state.gain, 1) / 2 + jnp.nan_to_num(promised + noise_gain),
        state.calls + 1 + _CORRECTIONS,
    )


@compiled
def least_squares(
    problem: Problem,
    starts: Tensor,
    anchors: Tensor,
    pulls: Tensor,
    reweight: Tensor,
    until: tuple[float, int],
) -> LeastSquares:
    """Minimise the weighted squares plus pull |z - anchor|^2 from each start, `until` (gain, steps).

    Where `reweight` is False, no residual is weighted down for being large.
    """
    rows = jnp.zeros(sum(misfit.size for misfit in jax.eval_shape(problem.residuals, starts[0])))
    jacobian = jnp.zeros((rows.size, problem.dimension - problem.noise))
    zero, root = jnp.zeros(()), jnp.eye(problem.dimension)
    blank = LeastSquares(zero, zero, jacobian, rows, rows, root, zero + 1e-3, zero + 1, zero)
    first = jax.vmap(lambda z: blank._replace(z=z))(starts)

    def unfinished(carried: tuple[Array, LeastSquares]) -> Array:
        return (carried[0] < until[1]) & (carried[1].gain > until[0]).any()

    def advance(carried: tuple[Array, LeastSquares]) -> tuple[Array, LeastSquares]:
        return carried[0] + 1, jax.vmap(partial(_step, problem))(carried[1], anchors, pulls, reweight)

    return jax.lax.while_loop(unfinished, advance, (jnp.zeros((), int), first))[1]
