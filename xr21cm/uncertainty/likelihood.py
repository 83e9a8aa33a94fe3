"""The collapsed likelihood as a sampler's block: a sum over the strengths' points, by one matrix product.

Each point's ln L is linear in a few features of the spectrum. Points differ in precision along few
directions, so only those have all their products among the features.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.core.quantities import Floats
from xr21cm.models.likelihood import Spectra
from xr21cm.models.noise import Noise
from xr21cm.samplers.problem import Values, static
from xr21cm.uncertainty.collapse import Collapsed
from xr21cm.uncertainty.sampling import KEPT

_VARYING = 24  # the directions in which the points' precisions differ freely come in runs of this many
_LEFT_OUT = 0.02  # the summed square of the relative differences in all the others
_PADDING = 64  # so that fits of one shape share their compiled code
_FARTHEST = 60  # the norm that no spectrum passes, over a typical one
_SMOOTHING = 0.6  # of a deviation


class Smoothed(NamedTuple):
    """A parameter that takes one value at each point, smoothed so that a sampler can draw it."""

    centres: Any  # (point,)
    width: Any
    log_scale: Any  # (point,): makes each point's kernel integrate to 1 over the prior


def smoothed(values: Floats, weights: Floats, prior_cdf: Callable[[Floats], Floats]) -> Smoothed:
    """Kernels that keep the mean and the variance of the weighted `values`, and so leave the evidence."""
    mean = weights @ values
    width = _SMOOTHING * max(float(np.sqrt(weights @ (values - mean) ** 2)), 1e-4)
    centres = mean + (values - mean) * np.sqrt(1 - _SMOOTHING**2)
    edges = np.linspace(-6, 6, 241)
    mass = np.diff(prior_cdf(centres[:, None] + width * edges)) @ np.exp(-((edges[1:] + edges[:-1]) ** 2) / 8)
    spare = (0, KEPT - values.size)
    return Smoothed(
        np.pad(centres, spare), np.float64(width), np.pad(-np.log(np.maximum(mass, 1e-300)), spare)
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Marginal:
    """A `Block` for every antenna under one sky. The misfit of each of its `spectra` is centre - t."""

    spectra: tuple[Spectra, ...]
    directions: Any  # (t, a)
    whitening: Any  # (a, a)
    best: Any  # (a + t,): the misfit at the centre
    rest_scale: Any  # (t,)
    maps: (
        Any  # (a, 2 a + varying): from whitened a, for each antenna's own square, the whole, and the varying
    )
    owners: tuple[Any, Any]  # (a, antenna) and (t, antenna)
    coefficients: Any  # (feature, point)
    kernels: tuple[Smoothed, ...]
    pointwise: tuple[tuple[Noise, Any], ...]  # any noise laws, each with its antenna's residuals
    keys: tuple[tuple[str, bool], ...] = static()  # each kernel's parameter, and whether in its logarithm

    def hold(self, values: Values) -> tuple[Any, ...]:
        return tuple(each.hold(values) for each in self.spectra)

    def features(self, values: Values, held: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(each.features(values, own) for each, own in zip(self.spectra, held, strict=True))

    def departure(self, features: tuple[Any, ...]) -> Array:
        """t less the centre."""
        return -jnp.concatenate([each.misfit(own) for each, own in zip(self.spectra, features, strict=True)])

    def misfit(self, features: tuple[Any, ...]) -> Array:
        t = self.departure(features)
        along = t @ self.directions
        return self.best - jnp.concatenate(
            [along @ self.whitening, (t - self.directions @ along) * self.rest_scale]
        )

    def weights(self, values: Values, misfit: Array) -> Array:
        return jnp.ones(())

    def by_point(self, values: Values, misfit: Array) -> Array:
        count = len(self.whitening)
        white, rest = self.best[:count] - misfit[:count], misfit[count:]
        own, whole, varying = jnp.split(white @ self.maps, [count, 2 * count])
        first, second = np.triu_indices(varying.size)
        squares = [own**2 @ self.owners[0], (whole @ whole)[None], rest**2 @ self.owners[1], jnp.ones(1)]
        total = jnp.concatenate([white, varying[first] * varying[second], *squares]) @ self.coefficients
        for (key, log), kernel in zip(self.keys, self.kernels, strict=True):
            value = jnp.log(values[key]) if log else values[key]
            total += kernel.log_scale - 0.5 * ((value - kernel.centres) / kernel.width) ** 2
        return total

    def log_likelihood(self, values: Values, misfit: Array) -> Array:
        of_laws = sum(law.log_likelihood(values, residuals) for law, residuals in self.pointwise)
        return jax.nn.logsumexp(self.by_point(values, misfit)) + of_laws

    def derived(self, values: Values, features: tuple[Any, ...], misfit: Array) -> dict[str, Array]:
        """Each name that ends in an antenna's position is that antenna's."""
        kept = {"chi_squared": misfit @ misfit, "mean_share": jax.nn.softmax(self.by_point(values, misfit))}
        for position, (each, own) in enumerate(zip(self.spectra, features, strict=True)):
            if each.signal is not None:
                kept[f"signal_temperature {position}"] = own[each.signal]
        for position, (law, residuals) in enumerate(self.pointwise):
            kept |= {f"{name} {position}": each for name, each in law.derived(values, residuals).items()}
        return kept


def _root(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T


def mixture(collapsed: Collapsed, weights: Floats, centre: Floats, norm: float) -> dict[str, Any]:
    """A `Marginal`'s arrays, for one data set whose points have these `weights`, about t = `centre`.

    `norm` is how far in t, typically, a spectrum that the prior allows lies from there.
    """
    size, used = collapsed.directions.shape
    count = min(size, -(-used // _PADDING) * _PADDING)
    spare = (0, count - used)
    directions, precision = (
        np.pad(collapsed.directions, ((0, 0), spare)),
        np.pad(collapsed.precision, ((0, 0), spare, spare)),
    )
    along = centre @ directions
    slope = np.pad(collapsed.slope[..., 0], ((0, 0), spare)) - precision @ along
    left = collapsed.left[:, 0] - (centre - directions @ along)
    typical, mean = weights @ collapsed.variances, np.tensordot(weights, precision, 1)
    owners = (directions**2).T @ collapsed.owners
    own = mean * (owners @ owners.T > 0.5)
    scaling = typical / collapsed.variances - 1
    values, vectors = np.linalg.eigh(mean)
    values = np.maximum(values, 0)
    whitening, inverse = (vectors * (values + (_FARTHEST * norm) ** -2) ** power for power in (0.5, -0.5))
    reach, measure = (vectors * (values + norm**-2) ** power for power in (-0.5, 0.5))
    change = reach.T @ (precision - mean - own * (scaling @ owners.T)[..., None]) @ reach
    sizes, axes = np.linalg.eigh(np.tensordot(weights, change @ change, 1))
    axes = axes[:, -_VARYING * (np.count_nonzero(np.cumsum(sizes) > _LEFT_OUT) // _VARYING + 1) :]
    first, second = np.triu_indices(axes.shape[1])
    products = (axes.T @ change @ axes)[:, first, second] * np.where(first == second, -0.5, -1)
    constant = (
        collapsed.log_likelihoods(centre[None])[:, 0, 0]
        + (left**2 @ collapsed.owners / collapsed.variances).sum(1) / 2
    )
    columns = [slope @ inverse, products, -scaling / 2, np.full((len(slope), 1), -0.5), -(1 + scaling) / 2]
    coefficients = np.pad(np.hstack(columns), ((0, KEPT - len(slope)), (0, 1)))
    coefficients[:, -1] = np.pad(constant, (0, KEPT - len(slope)), constant_values=-1e30)
    rest_scale = collapsed.owners @ typical**-0.5
    return {
        "directions": directions,
        "whitening": whitening,
        "best": np.concatenate([weights @ slope @ inverse, left * rest_scale]),
        "rest_scale": rest_scale,
        "maps": inverse.T @ np.hstack([_root(own), vectors * np.sqrt(values), measure @ axes]),
        "owners": (owners, collapsed.owners),
        "coefficients": coefficients.T.copy(),
    }
