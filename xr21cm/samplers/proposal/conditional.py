"""The density on one chart: q(w) = q_outer(x) q_inner(y - B f(x)).

The outer and noise parameters x have curved ridges and several modes, so they get many thin Gaussians. A
chart leaves the inner coordinates y near one Gaussian, about a regression on features f: x itself, and the
share of each of those Gaussians in q_outer(x). Sizes below are in that order, (inner,) and then (outer,).
"""

from typing import NamedTuple

import numpy as np

from xr21cm.core.quantities import Floats
from xr21cm.samplers.problem import Tensor
from xr21cm.samplers.proposal import gaussian_mixture
from xr21cm.samplers.proposal.gaussian_mixture import Mixture
from xr21cm.samplers.weights import effective_size, log_sum, moments, resampled


class Conditional(NamedTuple):
    inner: Mixture
    outer: Mixture
    centre: Tensor  # (outer,)
    scale: Tensor  # (outer,)
    slopes: Tensor  # (outer + component, inner): B

    def features(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """f(x), which is bounded so that far tails are not thrown off, and ln q_outer(x)."""
        xp, logs = x.__array_namespace__(), self.outer.log_components(x)
        total, linear = log_sum(logs), xp.clip((x - self.centre) / self.scale, -3, 3)
        return xp.concatenate([linear, xp.exp(logs - total[..., None])], axis=-1), total

    def log_density(self, w: Tensor) -> Tensor:
        split = self.slopes.shape[1]
        features, total = self.features(w[..., split:])
        return total + self.inner.log_density(w[..., :split] - features @ self.slopes)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Tensor]:
        """(count, dimension) draws, and their log density."""
        y, x = rng.permutation(self.inner.draw(rng, count)), self.outer.draw(rng, count)
        features, total = self.features(x)
        return np.hstack([y + features @ self.slopes, x]), total + self.inner.log_density(y)

    def padded(self, inner: int, outer: int) -> "Conditional":
        """The same density with so many components, so that densities share compiled code."""
        slopes = np.pad(self.slopes, ((0, outer - len(self.outer.means)), (0, 0)))
        return self._replace(inner=self.inner.padded(inner), outer=self.outer.padded(outer), slopes=slopes)


def fit(
    w: Floats, weights: Floats, outer: Mixture, peaks: Floats, guess: Floats, rng: np.random.Generator
) -> Conditional:
    """The regression and the inner mixture, for weighted points of a chart.

    Each of the `peaks` seeds a component, and `guess` holds rough variances of the inner coordinates.
    """
    split, size = len(guess), effective_size(weights)
    (mean, covariance), weights = moments(w, weights), weights * size / weights.sum()
    plain = Conditional(outer, outer, mean[split:], np.diag(covariance)[split:] ** 0.5 + 1e-12, np.zeros(0))
    features = plain.features(w[:, split:])[0]
    gram = features.T * weights @ features
    inverse = np.linalg.inv(gram + 3 * np.eye(len(gram)))
    slopes = inverse @ (features.T * weights @ (w - mean)[:, :split])
    # Each coordinate keeps what it explains beyond chance (James and Stein 1961).
    chance = 1.3 * np.trace(inverse @ gram) * np.diag(covariance)[:split]
    slopes *= np.clip(1 - chance / ((slopes * (gram @ slopes)).sum(axis=0) + 1e-300), 0, 1)
    y = w[:, :split] - features @ slopes
    count = int(np.clip(size / (30 * split + 1), 1, 4 if split else 1))
    seeds = np.vstack(
        [peaks[:, :split] - plain.features(peaks[:, split:])[0] @ slopes, resampled(y, weights, count, rng)]
    )
    inner = gaussian_mixture.fit(y, weights, seeds, 8 if len(seeds) > 1 else 1, guess)
    return plain._replace(inner=gaussian_mixture.defended(inner), slopes=slopes)
