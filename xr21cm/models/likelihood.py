"""The likelihood of one antenna's spectra, as matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.core.quantities import Floats
from xr21cm.models.noise import Noise
from xr21cm.models.terms import Formula, Modulated, Scaled, Term, member_spectra
from xr21cm.samplers.problem import Block, Values, static

_VALUES_PER_QR = 2**22


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Response:
    """The linear map from one term's features to the rows of the residuals.

    `matrix` is a (feature, row) matrix, or else a term's template, which fills only the leading rows.
    """

    matrix: Any
    basis: Any = None

    def __call__(self, features: Array, rows: int) -> Array:
        if self.matrix.ndim == 2:
            return features.ravel() @ self.matrix
        channels, _, subchannels, members = self.matrix.shape
        spectra = member_spectra(self.basis, features, channels, subchannels)
        if subchannels * members == 1:
            model = self.matrix[:, :, 0, 0] * spectra[:, :, 0]
        else:
            model = jnp.einsum("ctsm,csm->ct", self.matrix, spectra)
        return jnp.pad(model.ravel(), (0, rows - model.size))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Spectra:
    """A `Block` for spectra: weighted data minus the sum of the terms, under a noise model."""

    target: Any
    formulas: tuple[Formula | Scaled | Modulated, ...]
    responses: tuple[Response, ...]
    noise: Noise
    signal: int | None = static(default=None)  # the position of the signal among the terms

    def hold(self, values: Values) -> tuple[Array | None, ...]:
        return tuple(formula(values) if formula.held else None for formula in self.formulas)

    def features(self, values: Values, held: tuple[Array | None, ...]) -> tuple[Array, ...]:
        features: list[Array] = []
        for formula, known in zip(self.formulas, held, strict=True):
            features.append(formula(values, features) if known is None else known)
        return tuple(features)

    def misfit(self, features: tuple[Array, ...]) -> Array:
        pairs = zip(self.responses, features, strict=True)
        return self.target - sum(response(own, self.target.size) for response, own in pairs)

    def log_likelihood(self, values: Values, misfit: Array) -> Array:
        return self.noise.log_likelihood(values, misfit)

    def weights(self, values: Values, misfit: Array) -> Array:
        return self.noise.weights(values, misfit)

    def derived(self, values: Values, features: tuple[Array, ...], misfit: Array) -> dict[str, Array]:
        kept = self.noise.derived(values, misfit)
        return kept if self.signal is None else {**kept, "signal_temperature": features[self.signal]}


def spectra_block(
    data: Floats, weight: Floats, terms: Sequence[Term], noise: Noise, compress: bool = True
) -> Spectra:
    """The likelihood of (channel, time) `data`, from which any fixed emission is already removed.

    Flagged values have weight 0. They stay as rows of zeros, so that other flags need no compiling.
    """
    root = np.sqrt(weight)
    formulas = tuple(term.formula for term in terms)
    signal = next((k for k, term in enumerate(terms) if term.source == "signal"), None)
    if compress and noise.compressible and data.shape[1] > 1:
        target, responses = _compressed(data, root, terms)
        return Spectra(target, formulas, responses, noise, signal)
    templates = [weighted(term.template, root) for term in terms]
    responses = tuple(
        Response(_design(template, term.basis).T.copy())
        if term.basis is not None and data.shape[1] == 1
        else Response(template, term.basis)
        for term, template in zip(terms, templates, strict=True)
    )
    return Spectra(weighted(data, root).ravel(), formulas, responses, noise, signal)


def weighted(values: Floats, root: Floats) -> Floats:
    """`values` times the (channel, time) root of the weights. What is flagged becomes 0, even if NaN."""
    root = root.reshape(root.shape + (1,) * (values.ndim - 2))
    return np.where(root > 0, values, 0) * root


def _design(template: Floats, basis: Floats) -> Floats:
    """The (row, feature) matrix of a term with a basis."""
    design = template.swapaxes(2, 3) @ basis[:, None]
    return design.reshape(template.shape[0] * template.shape[1], template.shape[3] * basis.shape[2])


def _compressed(data: Floats, root: Floats, terms: Sequence[Term]) -> tuple[Floats, tuple[Response, ...]]:
    """Rotate the rows so that their number no longer depends on the times. The sum of squares is kept.

    A QR factorisation in each channel puts the free spectra in its first rows. The other rows hold only terms
    with a basis, and a second factorisation merges those across channels.
    """
    order = sorted(range(len(terms)), key=lambda k: terms[k].basis is not None)
    parts = [terms[k].template for k in order] + [data[:, :, None, None]]
    widths = [part.shape[2] * part.shape[3] for part in parts]
    leading = sum(width for k, width in zip(order, widths, strict=False) if terms[k].basis is None)
    step = max(_VALUES_PER_QR // (data.shape[1] * sum(widths)), 1)
    kept = []
    merged: Any = np.empty(0)
    for start in range(0, len(data), step):
        chunk = slice(start, start + step)
        columns = np.concatenate([part[chunk].reshape(*data[chunk].shape, -1) for part in parts], axis=-1)
        triangles = np.linalg.qr(weighted(columns, root[chunk]), mode="r")
        pieces = np.split(triangles, np.cumsum(widths)[:-1], axis=-1)
        pieces = [
            piece.reshape(*piece.shape[:2], *part.shape[2:])
            for piece, part in zip(pieces, parts, strict=True)
        ]
        kept.append([piece[:, :leading] for piece in pieces])
        designs = [
            _design(piece[:, leading:], basis[chunk])
            for k, piece in zip(order, pieces, strict=False)
            if (basis := terms[k].basis) is not None
        ]
        rest = np.hstack([*designs, pieces[-1][:, leading:].reshape(-1, 1)])
        merged = np.linalg.qr(np.vstack([merged.reshape(-1, rest.shape[1]), rest]), mode="r")
    *templates, target = (np.concatenate(pieces) for pieces in zip(*kept, strict=True))
    responses, column = {}, 0
    for k, template in zip(order, templates, strict=True):
        basis = terms[k].basis
        if basis is None:
            responses[k] = Response(template)
        else:
            design = _design(template, basis)
            responses[k] = Response(
                np.vstack([design, merged[:, column : column + design.shape[1]]]).T.copy()
            )
            column += design.shape[1]
    return np.concatenate([target.ravel(), merged[:, -1]]), tuple(responses[k] for k in range(len(terms)))


class PlainModel:
    """The likelihood of (channel, time) `data` with nothing integrated out."""

    def __init__(self, data: Floats, weight: Floats, terms: Sequence[Term], noise: Noise) -> None:
        self.terms = terms
        self.block: Block = spectra_block(data, weight, terms, noise)

    def spectra(self, features: Sequence[Any], level: float) -> Floats:
        return model_spectra(self.terms, features)


def model_spectra(terms: Sequence[Term], features: Sequence[Any]) -> Floats:
    """The sum of the terms on (channel, time), from their computed features."""
    total: Any = 0.0
    for term, own in zip(terms, map(np.asarray, features), strict=True):
        channels, _, subchannels, _ = term.template.shape
        spectra = member_spectra(term.basis, own, channels, subchannels)
        total = total + np.einsum("ctsm,csm->ct", term.template, spectra)
    return total
