"""A typical world under the budget, and how far a model with no signal could explain the signal away.

A fit learns the noise and each error's strength h. So the null model is not held to the true covariance C*.
For data with the signal s, it takes the C(h) that maximises its prior times the expected likelihood,

    E ln L = -(tr C^-1 (C* + s s') + ln det C) / 2
"""

from collections.abc import Iterator

import numpy as np
from scipy import optimize, stats
from scipy.linalg import cho_solve

from xr21cm.core.quantities import Floats
from xr21cm.planning.response import Response
from xr21cm.uncertainty.strengths import cholesky, whitened

_WORLDS, _FEW_ROWS = (256, 64), 100  # with so few rows or fewer, and with more
_AT_ONCE = 16
_SHIFTS = np.linspace(-2, 6, 5)  # of every strength, among which the typical one is interpolated


def _positive(covariances: Floats) -> Floats:
    """Without the negative variances that rounding leaves, where errors are 1e7 times the noise."""
    variances, directions = np.linalg.eigh(covariances)
    return directions * variances.clip(0)[..., None, :] @ directions.mT


class TypicalWorld:
    """The world whose strengths, all equal, give `signal` its median signal-to-noise ratio.

    The noise's variance is `scale` times that of the `response`. `powers` holds the signal's chi-squared in
    worlds with strengths from their prior, over that in this one.
    """

    def __init__(self, response: Response, scale: float, signal: Floats) -> None:
        self.response, self.scale, self.signal = response, scale, signal
        errors, along = response.errors, response.rotated.along @ signal

        outside = np.sum((response.rotated.outside @ signal) ** 2) / scale

        def log_powers(strengths: Floats) -> Floats:
            lowers = self._factors(np.exp(strengths @ errors.groups.T))
            return np.log([np.sum(whitened(lower, along) ** 2) + 1e-300 for lower in lowers])

        count, self.shift, self.powers = len(errors.strength_root), 0.0, np.ones(1)
        if count:
            drawn = stats.qmc.MultivariateNormalQMC(np.zeros(count), cov_root=errors.strength_root.T, rng=0)
            logs = log_powers(drawn.random(_WORLDS[along.size > _FEW_ROWS]))
            shifted = log_powers(np.outer(_SHIFTS, np.ones(count)))
            self.shift = float(np.interp(-np.median(logs), -shifted, _SHIFTS))
            self.powers = (np.exp(logs) + outside) / (np.exp(np.median(logs)) + outside)
        self.factors = np.exp(self.shift * errors.groups.sum(axis=1))  # on each part's covariance
        self.lower = next(self._factors(self.factors[None]))

    def _factors(self, factors: Floats) -> Iterator[Floats]:
        """The Cholesky factor of C at each of the (world, part) `factors`. Several share a pass."""
        for start in range(0, len(factors), _AT_ONCE):
            for errors in np.tensordot(
                factors[start : start + _AT_ONCE], self.response.rotated.covariances, 1
            ):
                np.einsum("ii->i", errors)[:] += self.scale
                yield cholesky(errors)

    def precision(self) -> Floats:
        """T' C*^-1 T on the channels, where T is the response to the signal."""
        _, _, along, outside = self.response.rotated
        white = whitened(self.lower, along)
        return white.T @ white + outside.T @ outside / self.scale

    def filters(self, spectra: Floats) -> Floats:
        """C*^-1 T times (channel, spectrum) `spectra`: each one's matched filter, on (datum, spectrum)."""
        directions, _, along, outside = self.response.rotated
        weighted = (
            directions @ cho_solve((self.lower, True), along @ spectra) + outside @ spectra / self.scale
        )
        return weighted / np.sqrt(self.response.variance)[:, None]

    def explained(self, noise_is_known: bool) -> float:
        """What the null model gains in ln Z by learning the strengths, and the noise unless that is known."""
        directions, covariances, along, outside = self.response.rotated
        errors, size = self.response.errors, len(self.lower)
        # Whitened, C* is the identity, and the changes in it are well conditioned.
        whitener = whitened(self.lower, np.eye(size))
        parts = np.tensordot(errors.groups.T * self.factors, covariances, 1)
        parts = whitener @ np.vstack([parts, self.scale * np.eye(size)[None]]) @ whitener.T
        parts = _positive(parts)
        unlearnt = _positive(np.eye(size) - parts.sum(axis=0))
        inside, left = whitener @ (along @ self.signal), np.sum((outside @ self.signal) ** 2) / self.scale
        freedom, root = len(directions) - size, errors.strength_root

        def solved(x: Floats) -> tuple[Floats, Floats, float]:
            """The factors, C^-1 and ln det C, for strengths in deviations and then ln of the noise's."""
            factors = np.exp(np.append(root @ x[:-1], x[-1]))
            lower = cholesky(unlearnt + np.tensordot(factors, parts, 1))
            return factors, cho_solve((lower, True), np.eye(size)), 2 * np.log(np.diag(lower)).sum()

        def cost(x: Floats) -> tuple[float, Floats]:
            factors, inverse, volume = solved(x)
            pull, rest = inverse @ inside, (freedom + left) / factors[-1]
            slopes = factors * np.tensordot(parts, inverse - inverse @ inverse - np.outer(pull, pull), 2)
            value = np.trace(inverse) + inside @ pull + volume + rest + freedom * x[-1] + x[:-1] @ x[:-1]
            return value / 2, np.append(slopes[:-1] @ root + 2 * x[:-1], slopes[-1] + freedom - rest) / 2

        start = np.zeros(len(root) + 1)
        bounds = [(-1, 5)] * len(root) + [(0, 0 if noise_is_known else 40)]
        best = optimize.minimize(cost, start, jac=True, bounds=bounds, options={"ftol": 1e-5, "gtol": 0.03})
        return cost(start)[0] - best.fun
