"""The posterior as the samplers see it: its modes, its maximum, and the residuals that shape it."""

from functools import cached_property, partial
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.samplers.compiling import compiled, in_batches
from xr21cm.samplers.modes.levenberg_marquardt import LeastSquares, least_squares
from xr21cm.samplers.modes.scan import prepare_scan, scan
from xr21cm.samplers.problem import Problem, Tensor, log_prior
from xr21cm.samplers.proposal.gaussian_mixture import Mixture

STARTS = 16  # in a batch
_JACOBIAN_VALUES = 2**25  # in a batch, which bounds its memory
_NEGLIGIBLE = 12.0  # nats below the best mode
MATTERS = 6.5  # nats below the best mode, or 0.15% of its mass
_SAME_MODE = 0.2  # in z


class Modes(NamedTuple):
    z: Floats  # (mode, dimension)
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
            news |= not found or mass > found[0][0] - MATTERS
            found.append((mass, z, root))
            found.sort(key=lambda mode: -mode[0])
    return news


def require_finite(log_likelihood: Floats) -> None:
    if not np.isfinite(log_likelihood).any():
        raise InputError(
            "The likelihood is NaN or zero everywhere that was tried. Check the model and priors."
        )


@compiled
def _log_likelihoods(problem: Problem, z: Floats) -> jax.Array:
    return jax.vmap(problem.log_likelihood)(z)


class Target:
    """One problem, with the batch sizes that suit it and a count of its likelihood calls."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng, self.calls = problem, rng, 0
        self.firm = 12.0  # a chart solves for directions pinned this many times tighter than their prior
        self.modes: Modes | None = None
        self.tails: Mixture | None = None  # of the outer parameters, from a scan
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
    def gradient_free(self) -> bool:
        """Whether the outer parameters move without gradients, which are too costly or do not exist."""
        return self.problem.costly or not self.row_count

    @property
    def batch(self) -> int:
        """Independent points in a compiled call: few enough for a CPU's cache, or enough to fill a GPU."""
        if jax.default_backend() == "cpu":
            return 128
        return int(np.clip(2**26 // max(self.row_count, self.problem.dimension**2 * 16), 128, 2048))

    @property
    def _descents(self) -> int:
        return min(STARTS, max(_JACOBIAN_VALUES // max(self.row_count * self.problem.dimension, 1), 1))

    @property
    def _scanned(self) -> int:
        """The number of parameters whose prior is scanned."""
        return 0 if self.gradient_free else self.problem.outer.stop - self.problem.inner

    def prepare_search(self) -> None:
        """Start compiling what `find_modes` runs."""
        z = np.zeros((self._descents, self.problem.dimension))
        least_squares.prepare(self.problem, z, z, z[:, 0], z[:, 0] > 0, (0.0, 0))
        if self._scanned:
            prepare_scan(self.problem, self.row_count, self.batch)

    def seed(self) -> int:
        """A seed for a compiled program's random numbers."""
        return int(self.rng.integers(2**62))

    def log_likelihoods(self, z: Floats, batch: int | None = None) -> Floats:
        """ln L at each point."""
        self.calls += len(z)
        return in_batches(partial(_log_likelihoods.launch, self.problem), z, batch or self.batch)

    def least_squares(
        self,
        starts: Floats,
        pull: float,
        tolerance: float,
        steps: int,
        *,
        to_middle: bool = False,
        anchors: Floats | None = None,
        held: Floats | None = None,
    ) -> LeastSquares:
        """Descend from each start, with a `pull` to the prior's middle, to its anchor, or else to itself.

        `held` gives each start's pull to itself in a first descent, whose end then stands for the start.
        """
        size = self._descents
        descend, goals = partial(least_squares.launch, self.problem), 0 * starts if to_middle else anchors

        def batch(own: NDArray[np.intp]) -> LeastSquares:
            z: Tensor = starts[own]
            if held is not None:
                # Robust weights lead most starts into one valley, and plain least squares finds others.
                z = descend(z, z, held[own], (own % 2 == 0) | (not to_middle), (15 * tolerance, 8)).z
            return descend(
                z, z if goals is None else goals[own], np.full(size, pull), own >= 0, (tolerance, steps)
            )

        result = in_batches(batch, np.arange(len(starts)), size)
        self.calls += int(result.calls.sum()) * (1 if held is None else 2)
        return result

    def slopes(self, points: Floats) -> LeastSquares:
        """The weighted Jacobians at `points`."""
        return self.least_squares(points, 1.0, 0.0, 1)

    def find_modes(self, least_batches: int, most_batches: int) -> Modes:
        """Descend from batches of random starts, and then scan the outer parameters.

        Free descents nearly all slide into one basin while the noise is large. So each is first held near its
        start. The more distinct ends there are, the more starts it takes to have seen them all.
        """
        problem, found, last_news, number = self.problem, _Found(), 0, 0
        wanted = least_batches
        while number < min(wanted, most_batches):
            count = min(max(wanted - number, 2), 4)
            starts = self.rng.standard_normal((count * STARTS, problem.dimension))
            starts[:, problem.inner :] *= problem.differentiable
            held = 30 ** self.rng.random(len(starts))
            if self._peak and not number:
                starts[0], held[0] = self._peak[1][0], 1e4
            if _note(found, self.least_squares(starts, 1.0, 0.02, 80, to_middle=True, held=held)):
                last_news = number
            number += count
            heights = 1 + (np.diff([mode[0] for mode in found]) < -1).sum()
            wanted = max(least_batches, 2 * heights, 2 * last_news + 2)
        require_finite(np.array([mode[0] for mode in found]))
        if self._scanned:
            self._scan(found, max(least_batches // 8, 1 if self._scanned < 5 else 2))
        masses, points, roots = map(np.array, zip(*found, strict=True))
        kept, spread = masses > masses[0] - _NEGLIGIBLE, np.linalg.inv(roots[0])
        self.modes = Modes(points[kept], masses[kept], spread @ spread.T)
        return self.modes

    def _scan(self, found: _Found, least: int) -> None:
        """Add the modes that scans lead to, until `least` in a row add none that matters."""
        quiet = 0
        for _ in range(4 * least + 2):
            modes = np.array([mode[1] for mode in found])
            peaks, self.tails, calls = scan(self.problem, modes, self.slopes(modes[:1]), self.batch, self.rng)
            self.calls += calls
            ends = self.least_squares(peaks[:STARTS], 1.0, 0.02, 80, to_middle=True)
            quiet = 0 if _note(found, ends) else quiet + 1
            if quiet >= least:
                break

    def followed_rows(self, stiff: int = 0) -> int:
        """How many `rows` to keep. Most problems of one shape get the same count, and so share their code."""
        return min(self.problem.outer.stop + 3, max(16, 8 * -(-stiff // 8))) if self.row_count else 0

    def rows(self, points: Floats) -> Floats:
        """The weighted combinations of residuals that change fastest around `points`, fastest first."""
        if not self.row_count:
            return np.zeros((0, 0))
        slopes = self.slopes(points[self.rng.choice(len(points), STARTS)])
        stacked = np.hstack(list(slopes.jacobian)) / np.sqrt(STARTS)
        directions, stiffness, _ = np.linalg.svd(stacked, full_matrices=False)
        count = self.followed_rows(int((stiffness > 10).sum()))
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
        if self.searchable or self.problem.inner or self.problem.noise:
            ends = self.least_squares(starts, 1e-4, 2e-3, 30, held=np.full(STARTS, 3e-2))
            if ends.log_likelihood[top := np.argmax(ends.log_likelihood)] > best[1]:
                best = np.asarray(ends.z[top]), float(ends.log_likelihood[top])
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
