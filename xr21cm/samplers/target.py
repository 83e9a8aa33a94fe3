"""The lie of a posterior: its modes, its maximum, and the residuals that shape it."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.samplers.compiling import compiled, in_batches
from xr21cm.samplers.modes import scan
from xr21cm.samplers.modes.levenberg_marquardt import LeastSquares, least_squares
from xr21cm.samplers.problem import Problem, log_prior
from xr21cm.samplers.proposal.gaussian_mixture import Mixture

STARTS = 16  # in a batch
_JACOBIAN_VALUES = 2**25  # in a batch, which bounds its memory
_NEGLIGIBLE = 12.0  # nats below the best mode
_SAME_MODE = 0.2  # in z


class Modes(NamedTuple):
    z: Floats
    log_mass: Floats  # by Laplace's method, up to a constant; the largest comes first
    covariance: Floats  # of the best mode


_Found = list[tuple[float, Floats, Floats]]  # each mode's log mass, position and root of its precision


def _note(found: _Found, ends: LeastSquares) -> bool:
    """Add the modes that are new, keeping the heaviest first. Returns whether any of them matters."""
    news = False
    masses = ends.log_likelihood + log_prior(ends.z) - np.linalg.slogdet(np.nan_to_num(ends.root))[1]
    for mass, z, root in zip(masses, ends.z, ends.root, strict=True):
        known = any(np.abs(z - other[1]).max() < _SAME_MODE and mass < other[0] + 1 for other in found)
        if np.isfinite(mass) and not known:
            news |= not found or mass > found[0][0] - 4
            found.append((mass, z, root))
            found.sort(key=lambda mode: -mode[0])
    return news


@compiled
def _log_likelihoods(problem: Problem, z: Any) -> Any:
    return jax.vmap(problem.log_likelihood)(z)


class Target:
    """One problem, with the batch sizes that suit it and a count of its likelihood calls."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng, self.calls = problem, rng, 0
        self.modes: Modes | None = None
        self.outline: Mixture | None = None  # of the outer parameters, from a scan
        self._peak: tuple[Floats, tuple[Floats, float]] | None = None  # the last points, and their maximum

    @cached_property
    def row_count(self) -> int:
        misfits = _row_shapes(self.problem, np.zeros(self.problem.dimension))
        return sum(misfit.size for misfit in misfits)

    @property
    def searchable(self) -> bool:
        """Whether least squares can find the modes."""
        return self.row_count > 0 and self.problem.differentiable

    @property
    def walks(self) -> bool:
        """Whether the outer parameters move without gradients, which are too costly or do not exist."""
        return self.problem.costly or not self.row_count

    @property
    def batch(self) -> int:
        """Points in a compiled call: few enough for a CPU's cache, or enough to fill a GPU."""
        if jax.default_backend() == "cpu":
            return 128
        return int(np.clip(2**26 // max(self.row_count, self.problem.dimension**2 * 16), 128, 2048))

    def log_likelihoods(self, z: Floats, batch: int | None = None) -> Floats:
        """ln L at each point."""
        self.calls += len(z)
        return in_batches(partial(_log_likelihoods, self.problem), z, batch or self.batch)

    def least_squares(
        self,
        starts: Floats,
        pull: float,
        tolerance: float,
        steps: int,
        *,
        to_middle: bool,
        reweight: bool = True,
    ) -> LeastSquares:
        """Descend from `STARTS` points, with a `pull` to the middle of the prior or to each start."""
        return self.least_squares_to(starts, starts * (not to_middle), pull, tolerance, steps, reweight)

    def least_squares_to(
        self,
        starts: Floats,
        anchors: Floats,
        pull: float,
        tolerance: float,
        steps: int,
        reweight: bool = True,
    ) -> LeastSquares:
        """Descend from each start, with a `pull` to its own anchor."""
        size = min(STARTS, max(_JACOBIAN_VALUES // max(self.row_count * self.problem.dimension, 1), 1))

        def batch(pairs: Floats) -> LeastSquares:
            return least_squares(self.problem, pairs[:, 0], pairs[:, 1], pull, tolerance, steps, reweight)

        result = in_batches(batch, np.stack([starts, anchors], axis=1), size)
        self.calls += int(result.calls.sum())
        return result

    def slopes(self, points: Floats) -> LeastSquares:
        """The weighted Jacobians at `STARTS` points."""
        return self.least_squares(points, 1.0, 0.0, 1, to_middle=False)

    def find_modes(self, least_batches: int, most_batches: int) -> Modes:
        """Search from random starts until several batches in a row add no mode that matters, then scan."""
        found: _Found = []
        last_news, robust = 0, False
        for number in range(most_batches):
            starts = self.rng.standard_normal((STARTS, self.problem.dimension))
            starts[:, : self.problem.inner] *= self.rng.uniform(0.3, 1, (STARTS, 1))
            if not self.problem.differentiable:
                starts[:, self.problem.inner :] = 0
            if self._peak and not number:
                starts[0] = self._peak[1][0]
            if robust and number % 2:
                # Robust weights lead most starts into one valley, and plain least squares finds others.
                starts = self.least_squares(starts, 1.0, 0.02, 80, to_middle=True, reweight=False).z
            ends = self.least_squares(starts, 1.0, 0.02, 80, to_middle=True)
            robust = np.unique(ends.weights[0]).size > len(self.problem.blocks)
            if _note(found, ends):
                last_news = number
            if number + 1 >= max(least_batches, 2 * (last_news + 1)):
                break
        if not found:
            raise InputError(
                "The likelihood is NaN or zero everywhere that was tried. Check the model and priors."
            )
        if not self.walks and self.problem.inner + self.problem.noise < self.problem.dimension:
            self._scan(found, max(least_batches // 4, 1))
        masses, points, roots = map(np.array, zip(*found, strict=True))
        kept = masses > masses[0] - _NEGLIGIBLE
        spread = np.linalg.inv(roots[0])
        self.modes = Modes(points[kept], masses[kept], spread @ spread.T)
        return self.modes

    def _scan(self, found: _Found, least: int) -> None:
        """Add the modes that scans from the heaviest lead to, until that one stays the heaviest."""
        for number in range(least + 3):
            mass, best, _ = found[0]
            here = self.slopes(np.tile(best, (STARTS, 1)))
            starts, self.outline = scan.promising(
                self.problem, best, here.jacobian[0], here.weights[0], STARTS, self.batch, self.rng
            )
            self.calls += scan.CALLS
            _note(found, self.least_squares(starts, 1.0, 0.02, 80, to_middle=True))
            if number + 1 >= least and found[0][0] < mass + 1:
                break

    def rows(self, points: Floats) -> Floats:
        """The weighted combinations of residuals that change fastest around `points`, fastest first."""
        problem = self.problem
        if not self.row_count:
            return np.zeros((0, 0))
        slopes = self.slopes(points[self.rng.choice(len(points), STARTS)])
        stacked = np.hstack(list(slopes.jacobian)) / np.sqrt(STARTS)
        directions, stiffness, _ = np.linalg.svd(stacked, full_matrices=False)
        # Most problems of one shape get the same count, and so share their compiled code.
        usual = min(problem.dimension - problem.noise, 13) + 3
        count = max(usual, 8 * -(-int((stiffness > 10).sum()) // 8))
        rows = directions[:, :count].T * np.median(slopes.weights, axis=0)
        return np.pad(rows, ((0, count - len(rows)), (0, 0)))

    def maximum(self, z: Floats, log_likelihood: Floats) -> tuple[Floats, float]:
        """The highest likelihood within the prior, climbing from the best of `z` and from the modes."""
        if self._peak is None or self._peak[0] is not z:
            self._peak = z, self._climb(z, log_likelihood)
        return self._peak[1]

    def _climb(self, z: Floats, log_likelihood: Floats) -> tuple[Floats, float]:
        order = np.argsort(-log_likelihood)
        modes = z[:0] if self.modes is None else self.modes.z[: STARTS // 2]
        spaced = order[np.geomspace(1, max(len(z) / 4, 1), STARTS - len(modes)).astype(int) - 1]
        starts = np.concatenate([z[spaced], modes])
        best = z[order[0]], float(log_likelihood[order[0]])
        for pull in (3e-2, 1e-4) if self.searchable or self.problem.inner or self.problem.noise else ():
            ends = self.least_squares(starts, pull, 2e-3, 30, to_middle=False)
            starts, top = np.asarray(ends.z), np.argmax(ends.log_likelihood)
            if ends.log_likelihood[top] > best[1]:
                best = starts[top], float(ends.log_likelihood[top])
        return best if self.searchable else self._polish(*best)

    def _polish(self, z: Floats, log_likelihood: float) -> tuple[Floats, float]:
        from scipy.optimize import minimize

        evaluate = partial(jax.jit(Problem.log_likelihood), self.problem)
        simplex = z + 0.05 * np.eye(z.size + 1, z.size, -1)
        options = {"maxfev": 150 * z.size, "fatol": 1e-3, "xatol": np.inf, "initial_simplex": simplex}
        result = minimize(lambda z: -float(evaluate(z)), z, method="Nelder-Mead", options=options)
        self.calls += result.nfev
        return (result.x, -result.fun) if -result.fun > log_likelihood else (z, log_likelihood)


_row_shapes = jax.jit(Problem.residuals).eval_shape
