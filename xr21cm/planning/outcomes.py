"""The fits that an experiment would give, for many draws of its errors and noise at once.

Under a precision P, data with the true signal t and a standard normal draw e give any spectrum s

    chi^2(s) - chi^2(t) = (t - s)' P (t - s) + 2 (t - s)' P^(1/2) e

Each draw also has its own strengths of the errors, which are taken to scale P as they scale t' P t.
One set of spectra s, weighted by importance, serves the evidence and the posterior of every draw.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import special, stats

from xr21cm.core.errors import InputError, unknown
from xr21cm.core.quantities import Floats
from xr21cm.models.parameters import Registry
from xr21cm.models.priors import Distribution, prior_choice
from xr21cm.models.spectral import Signal
from xr21cm.models.terms import Formula, spectrum_formula
from xr21cm.planning.typical import TypicalWorld
from xr21cm.samplers.compiling import compiled, in_batches

DRAWS = 128
_FROM_PRIOR, _CENTRES, _EACH, _BATCH = 4096, 16, 128, 512
_ENOUGH, _MOST_ROUNDS = 400, 12
_STEP = 1e-4  # in z
_WIDENING = 2.0  # of a variance: the draws' posteriors scatter by as much as each is wide


class Outcomes(NamedTuple):
    log_bayes: Floats  # (draw,)
    deviations: Floats  # (draw, parameter)
    effective_points: float


@compiled
def _spectra(formula: Formula, fixed: dict[str, Any], values: dict[str, Any]) -> Any:
    return jax.vmap(lambda own: formula(fixed | own))(values)


class Family:
    """The signals that a fit would allow, as a function of z, whose prior is a standard normal."""

    def __init__(self, signal: Signal, freq: Floats, priors: Any) -> None:
        paper, named = prior_choice(priors)
        registry = Registry(named, paper, (freq.min(), freq.max()))
        with jax.enable_x64(True):
            self.formula = spectrum_formula(signal, freq, registry, "outer", None)
        for name in named.keys() - registry.parameters.keys():
            raise unknown("parameter of the signal", name, registry.parameters)
        priors = {name: each.priors[0] for name, each in registry.parameters.items()}
        self.shapes = {name: each.shape for name, each in priors.items() if isinstance(each, Distribution)}
        self.fixed = {name: np.float64(each) for name, each in priors.items() if name not in self.shapes}
        if not self.shapes:
            raise InputError("A forecast needs a signal with a free parameter. Give one a range in priors=.")
        self.prior_points = stats.qmc.MultivariateNormalQMC(np.zeros(len(self.shapes)), rng=0).random(
            _FROM_PRIOR
        )
        self.prior_spectra = self.spectra(self.prior_points)

    def values(self, z: Floats) -> Floats:
        """The (point, parameter) values."""
        pairs = zip(self.shapes.values(), z.T, strict=True)
        return np.column_stack(
            [shape.value(special.ndtr(own) if shape.bounded else own) for shape, own in pairs]
        )

    def position(self, signal: Signal) -> Floats:
        """The z of a signal's values."""
        values, z = signal.known_values(), []
        for name, shape in self.shapes.items():
            with np.errstate(all="ignore"):
                own = shape.position(values[name])
            if shape.bounded and not -1e-9 <= own <= 1 + 1e-9:
                raise InputError(
                    f"{name} = {values[name]:g} lies outside its prior. Widen that with priors=."
                )
            z.append(special.ndtri(np.clip(own, 1e-3, 1 - 1e-3)) if shape.bounded else own)
        return np.array(z)

    def spectra(self, z: Floats) -> Floats:
        def batch(values: Floats) -> Floats:
            return _spectra(self.formula, self.fixed, dict(zip(self.shapes, values.T, strict=True)))

        with jax.enable_x64(True):
            return in_batches(batch, self.values(z), _BATCH)

    def slopes(self, z: Floats) -> Floats:
        """The derivatives of the spectra, on (point, parameter, channel)."""
        steps = _STEP * np.eye(z.shape[1])
        ends = self.spectra((z[:, None] + np.vstack([steps, -steps])).reshape(-1, z.shape[1]))
        above, below = np.split(ends.reshape(len(z), 2 * z.shape[1], -1), 2, axis=1)
        return np.nan_to_num(above - below) / (2 * _STEP)


def _log_proposal(z: Floats, centres: Floats, whiteners: Floats) -> Floats:
    """ln of the sum of normal components' densities over the prior's, each times its number of points."""
    white = z @ whiteners - centres[:, None] @ whiteners
    log_volumes = np.log(np.einsum("kii->ki", whiteners)).sum(axis=1, keepdims=True)
    logs = log_volumes + ((z**2).sum(axis=1) - np.einsum("knd,knd->kn", white, white)) / 2
    top = logs.max(axis=0)
    return np.log(_EACH * np.exp(logs - top).sum(axis=0)) + top


def _cost(chi_squared: float, explained: float) -> Callable[[Floats], Floats]:
    """-ln L for a rise in chi-squared from the truth's, where a fit can learn its variances.

    That has the tails of Student's t, whose freedom follows from what is `explained` of one `chi_squared`.
    """

    def cost(rise: Any, log_freedom: Any) -> Any:
        return (
            np.minimum(rise, 0) + np.exp(log_freedom) * np.log1p(np.maximum(rise, 0) * np.exp(-log_freedom))
        ) / 2

    grid = np.linspace(-2, 25, 500)
    return partial(cost, log_freedom=np.interp(chi_squared / 2 - explained, cost(chi_squared, grid), grid))


def outcomes(family: Family, world: TypicalWorld, position: Floats, noise_is_known: bool) -> Outcomes:
    """The fits of `DRAWS` data sets of a `world`, whose signal is at z = `position`."""
    rng, (strengths, directions) = np.random.default_rng(0), np.linalg.eigh(world.precision())
    root = directions * np.sqrt(strengths.clip(0))
    z, white, true = family.prior_points, family.prior_spectra @ root, world.signal @ root
    cost = _cost(true @ true, world.explained(noise_is_known))
    log_count, dimension = np.full(len(z), np.log(len(z))), z.shape[1]
    centres, whiteners = np.empty((0, dimension)), np.empty((0, dimension, dimension))
    for number in range(_MOST_ROUNDS + 1):
        # The posteriors of all the draws together follow the root of the noise-free likelihood.
        misfit = np.nan_to_num(((white - true) ** 2).sum(axis=1), nan=np.inf)
        weights = special.softmax(-cost(misfit / _WIDENING) - log_count)
        if (enough := 1 / (weights @ weights)) >= _ENOUGH * (1 if number else 2) or number == _MOST_ROUNDS:
            break
        new = z[rng.choice(len(z), _CENTRES, p=weights)]
        new[: _CENTRES // 2 if number == 0 else 1] = position
        slopes = family.slopes(new) @ root
        widths = np.resize([1, 1 / np.quantile(world.powers, 0.9), 1, 4], _CENTRES)[:, None, None] * _WIDENING
        lower = np.linalg.cholesky(slopes @ slopes.mT / widths + 2 * np.eye(dimension))
        offsets = np.linalg.solve(lower.mT, rng.standard_normal((_CENTRES, dimension, _EACH))).mT
        points = (new[:, None] + offsets).reshape(-1, dimension)
        centres, whiteners = np.vstack([centres, new]), np.vstack([whiteners, lower])
        earlier = np.logaddexp(log_count, _log_proposal(z, new, lower))
        log_count = np.append(
            earlier, np.logaddexp(np.log(_FROM_PRIOR), _log_proposal(points, centres, whiteners))
        )
        z, white = np.vstack([z, points]), np.vstack([white, family.spectra(points) @ root])
    kept = weights > 1e-12
    noise = np.random.default_rng(1).standard_normal((DRAWS // 2, true.size))
    powers = np.tile(np.quantile(world.powers, (np.arange(len(noise)) + 0.5) / len(noise)), 2)[:, None]
    noise, apart = np.vstack([noise, -noise]) * np.sqrt(powers), true - np.vstack([0 * true, white[kept]])
    costs = cost(powers * (apart**2).sum(axis=1) + 2 * noise @ apart.T)
    logs = costs[:, :1] - costs[:, 1:] - log_count[kept]
    posteriors, values = special.softmax(logs, axis=1), family.values(z[kept])
    values = values - weights[kept] @ values
    variances = posteriors @ values**2 - (posteriors @ values) ** 2
    return Outcomes(special.logsumexp(logs, axis=1), np.sqrt(variances.clip(0)), float(enough))
