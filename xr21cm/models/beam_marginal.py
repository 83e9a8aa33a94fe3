"""The likelihood with the beam's modes integrated out.

The data are the model plus H z, where z is standard normal and H depends on the sky's parameters. With H
frozen at one point, and the best z there folded into the model, the likelihood is a plain Gaussian that costs
a hundredth as much. Its residuals guide the samplers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import solve_triangular

from xr21cm.core.quantities import Floats
from xr21cm.models.likelihood import Spectra, model_spectra, spectra_block, weighted
from xr21cm.models.linear_marginal import compressed
from xr21cm.models.noise import GaussianNoise, MarginalNoise
from xr21cm.models.terms import Term, Variation, member_spectra
from xr21cm.samplers.problem import Block, Values, static


@jax.custom_jvp
def _whitener(precision: Array) -> Array:
    """The inverse of the lower Cholesky factor.

    LAPACK gets one matrix at a time. A batched call waits for XLA's other threads, so two at once deadlock.
    """
    identity = np.eye(len(precision))
    return sequential_vmap(lambda each: solve_triangular(jnp.linalg.cholesky(each), identity, lower=True))(
        precision
    )


@_whitener.defjvp
def _whitener_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    whitener = _whitener(*primals)
    change = whitener @ tangents[0] @ whitener.T
    return whitener, (jnp.diag(jnp.diag(change)) / 2 - jnp.tril(change)) @ whitener


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Modes:
    """H, from the weighted (channel, subchannel, member, time, mode) templates of some terms."""

    templates: tuple[Any, ...]
    bases: tuple[Any, ...]
    sources: tuple[int, ...] = static()

    def __call__(self, features: Any) -> Any:
        total: Any = 0
        for template, basis, source in zip(self.templates, self.bases, self.sources, strict=True):
            channels, subchannels, _, times, count = template.shape
            spectra = member_spectra(basis, features[source], channels, subchannels).reshape(channels, 1, -1)
            total = total + spectra @ template.reshape(channels, -1, times * count)
        return total.reshape(-1, count)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BeamMarginal:
    """A `Block` whose residuals are those along the frozen modes, and then what is left of each datum."""

    spectra: Spectra
    noise: MarginalNoise  # with the singular values of the frozen H
    modes: Modes
    directions: Any  # (row, mode): the left singular vectors of the frozen H
    folded: Any  # the z that the terms of `spectra` include
    frozen_shift: Any  # the frozen H times that z
    exact: bool = static(default=True)

    def frozen(self) -> Block:
        """The likelihood with H frozen."""
        spectra, shift, directions = jax.device_get((self.spectra, self.frozen_shift, self.directions))
        plain = replace(spectra, target=spectra.target + shift, noise=self.noise)
        return jax.device_put(compressed(plain, directions[None])) or replace(self, exact=False)

    def hold(self, values: Values) -> Any:
        return self.spectra.hold(values)

    def features(self, values: Values, held: Any) -> tuple[Array, ...]:
        return self.spectra.features(values, held)

    def misfit(self, features: tuple[Array, ...]) -> Array:
        rows = self.spectra.misfit(features) + self.frozen_shift
        along = rows @ self.directions
        return jnp.concatenate([along, rows - self.directions @ along])

    def weights(self, values: Values, misfit: Array) -> Array:
        return self.noise.weights(values, misfit)

    def log_likelihood(self, values: Values, misfit: Array) -> Array:
        if self.exact:
            left, z, whitener = self._solved(values, self.features(values, self.hold(values)))
            return (
                self.noise.white.log_likelihood(values, left)
                - 0.5 * z @ z
                + jnp.log(jnp.diag(whitener)).sum()
            )
        return self.noise.log_likelihood(values, misfit)

    def _solved(self, values: Values, features: tuple[Array, ...]) -> tuple[Array, Array, Array]:
        """The residuals at the best z, that z, and the whitener of its precision."""
        modes, variance = self.modes(features), values[self.noise.white.key] ** 2
        rows = self.spectra.misfit(features) + modes @ self.folded
        whitener = _whitener(jnp.eye(self.folded.size) + modes.T @ modes / variance)
        z = (whitener @ (rows @ modes / variance)) @ whitener
        return rows - modes @ z, z, whitener

    def derived(self, values: Values, features: tuple[Array, ...], misfit: Array) -> dict[str, Array]:
        left, z, whitener = self._solved(values, features)
        level = values[self.noise.white.key]
        # The scatter of z about its best value adds one variance for each mode that the data pin.
        pinned = z.size - (whitener**2).sum()
        kept = self.spectra.derived(values, features, misfit)
        return {**kept, "square_residual": left @ left + pinned * level**2}


class BeamModel:
    """Makes the `BeamMarginal` of (channel, time) `data` about any point, and first about `values`."""

    def __init__(
        self,
        data: Floats,
        weight: Floats,
        terms: Sequence[Term],
        variations: Sequence[Variation],
        noise: GaussianNoise,
        values: Values,
    ) -> None:
        self.data, self.weight, self.terms, self.variations = data, weight, terms, variations
        self.noise, self.modes = noise, _modes(terms, variations, weight)
        plain = self._spectra(terms)
        features = plain.features(values, tuple(None for _ in terms))
        self.block: Block = self.about(features, np.zeros(variations[0].template.shape[-1]))

    def spectra(self, features: Sequence[Any], level: float) -> Floats:
        return model_spectra(self.varied(self.coefficients(features, level)), features)

    def varied(self, z: Floats) -> list[Term]:
        """The terms for the beam with these mode coefficients."""
        terms = list(self.terms)
        for source, template in self.variations:
            terms[source] = terms[source]._replace(template=terms[source].template + template @ z)
        return terms

    def coefficients(self, features: Sequence[Any], level: float) -> Floats:
        """The most probable z, given the terms' features and the noise."""
        left, strengths, right = np.linalg.svd(self.modes(features), full_matrices=False)
        rows = np.asarray(self._spectra(self.terms).misfit(tuple(features)))
        return (rows @ left * strengths / (strengths**2 + level**2)) @ right

    def about(self, features: Any, z: Floats) -> BeamMarginal:
        frozen = self.modes(features)
        directions, strengths, _ = np.linalg.svd(frozen, full_matrices=False)
        spectra = self._spectra(self.varied(z))
        return BeamMarginal(
            spectra, MarginalNoise(self.noise, strengths), self.modes, directions, z, frozen @ z
        )

    def _spectra(self, terms: Sequence[Term]) -> Spectra:
        return spectra_block(self.data, self.weight, terms, self.noise, compress=False)


def _modes(terms: Sequence[Term], variations: Sequence[Variation], weight: Floats) -> Modes:
    # Members come before times, so that each channel is one matrix product.
    templates = tuple(
        np.ascontiguousarray(np.moveaxis(weighted(each.template, np.sqrt(weight)), 1, 3))
        for each in variations
    )
    sources = tuple(each.source for each in variations)
    return Modes(templates, tuple(terms[source].basis for source in sources), sources)
