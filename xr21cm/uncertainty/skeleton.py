"""The few data from which the errors' effect on all the others follows.

A beam sees few angular modes, and each has a smooth spectrum, so the errors' covariance has a low rank.
A pivoted Cholesky factorisation picks data until what they leave unexplained of any other is far below its
noise. It runs through the data once, so its cost grows no faster than they do.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, lapack, solve_triangular

from xr21cm.core.quantities import Floats
from xr21cm.uncertainty.model import Antenna, Errors, powers
from xr21cm.uncertainty.prior import Prior

# The variance left unexplained in any datum, over that of its noise: less for few data, where rows are cheap.
_TOLERANCE, _FEW_DATA = 3e-3, 2000
_ROUNDING = 1e-13  # and over the errors' whole variance there
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Skeleton:
    """One antenna's chosen `rows`. An error's effect on the weighted data is `spread` times that on these."""

    rows: NDArray[np.int_]
    spread: Floats  # (datum, row)
    noise: Floats  # (row, row): the covariance of `reduced` for noise of unit variance
    log_volume: float  # ln det of `noise`

    def reduced(self, weighted: Floats) -> Floats:
        """The values at `rows` that best explain (datum, ...) `weighted` data."""
        return self.noise @ (self.spread.T @ weighted)


def _separable(variances: Floats, default: Floats) -> tuple[Floats, Floats]:
    """Factors for each scale and each power of x, whose product is no less than the fields' `variances`."""
    by_power = np.maximum(default.sum(axis=0), 1e-300)
    by_scale = (variances / by_power).max(axis=1)
    return by_scale, (variances / np.maximum(by_scale, 1e-300)[:, None]).max(axis=0)


def choose(
    antenna: Antenna, position: int, prior: Prior, errors: Errors, strengths: Floats, noise: float
) -> Skeleton:
    """The skeleton of the antenna at `position`, about `errors`, for `noise` K at weight 1."""
    own = replace(prior, sources=prior.sources[position : position + 1])
    of_fields, of_templates = prior.variances(strengths)
    templates = prior.errors(of_fields, np.sqrt(of_templates))
    by_scale, by_power = _separable(of_fields, own.field_variances)
    # In a shuffled order the first rows already span nearly everything.
    order = np.random.default_rng(0).permutation(np.flatnonzero(antenna.root))
    rows, lower, loadings = np.empty(0, int), np.empty((0, 0)), []
    chosen: list[Floats] = []
    for piece in np.array_split(order, -(-order.size // _ROWS_AT_ONCE)):
        slopes = antenna.slopes(errors, position, piece).times(antenna.root[piece])
        features = zip(by_scale, own.features(slopes.cells), strict=True)
        parts = [
            np.hstack([each * factor**0.5 for factor, each in features]),
            powers(slopes.x, by_power.size) * np.sqrt(by_power),
            np.hstack([slopes.wide * templates.wide, slopes.modes * templates.modes[position]]),
        ]
        chosen = chosen or [each[:0] for each in parts]
        known = solve_triangular(lower, _covariance(chosen, parts), lower=True, check_finite=False).T
        angular, spectral, plain = (np.einsum("ij,ij->i", each, each) for each in parts)
        whole = angular * spectral + plain
        allowed = _TOLERANCE * min(order.size / _FEW_DATA, 1) * noise**2 + _ROUNDING * whole
        wanting = np.flatnonzero(whole - np.einsum("ij,ij->i", known, known) > allowed)
        parts = [each[wanting] for each in parts]
        pivots, factor = _pivoted(
            _covariance(parts, parts) - known[wanting] @ known[wanting].T, allowed[wanting]
        )
        loading = np.pad(known, ((0, 0), (0, pivots.size)))
        loading[wanting, rows.size :] = factor
        lower = np.vstack([np.pad(lower, ((0, 0), (0, pivots.size))), loading[wanting[pivots]]])
        chosen = [np.vstack([old, new[pivots]]) for old, new in zip(chosen, parts, strict=True)]
        rows = np.append(rows, piece[wanting[pivots]])
        loadings.append((piece, loading))
    spread = np.zeros((antenna.root.size, rows.size))
    while loadings:
        piece, loading = loadings.pop()
        size = loading.shape[1]
        spread[piece, :size] = solve_triangular(
            lower[:size, :size], loading.T, "T", True, check_finite=False
        ).T
    normal = cho_factor(spread.T @ spread, lower=True)
    return Skeleton(rows, spread, cho_solve(normal, np.eye(rows.size)), -2 * np.log(np.diag(normal[0])).sum())


def _covariance(first: list[Floats], second: list[Floats]) -> Floats:
    angular, spectral, plain = (one @ other.T for one, other in zip(first, second, strict=True))
    return angular * spectral + plain


def _pivoted(covariance: Floats, allowed: Floats) -> tuple[NDArray[np.int_], Floats]:
    """The pivots, and the (row, pivot) Cholesky factor that leaves no row over its `allowed` variance."""
    if not allowed.size:
        return np.empty(0, int), np.empty((0, 0))
    scale = np.sqrt(allowed)
    packed, order, rank, _ = lapack.dpstrf(covariance / np.outer(scale, scale), tol=1.0, lower=True)
    factor = np.empty((scale.size, rank))
    factor[order - 1] = np.tril(packed[:, :rank])
    return order[:rank] - 1, factor * scale[:, None]
