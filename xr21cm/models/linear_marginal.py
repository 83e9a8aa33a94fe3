"""The likelihood with the coefficients of a linear foreground integrated out.

The weighted data are the other terms + H c + noise, where c is standard normal. With H = U S V', the
residuals along each column of U have the variance noise^2 + S^2, and the rest that of the noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.models.likelihood import Response, Spectra, model_spectra, spectra_block, weighted
from xr21cm.models.noise import GaussianNoise, MarginalNoise, Noise
from xr21cm.models.parameters import Registry
from xr21cm.models.priors import Normal
from xr21cm.models.terms import Formula, Term
from xr21cm.samplers.problem import Block

_MOST_DENSE_VALUES = 2**25


class LinearPart(NamedTuple):
    """A (channel, time, subchannel, mode) `design` in K, times coefficients of prior 0 +- `deviations`."""

    design: Floats
    deviations: Floats
    per_time: bool  # whether each time has coefficients of its own
    name: str = "coefficient"

    @property
    def size(self) -> int:
        return self.deviations.size * (self.design.shape[1] if self.per_time else 1)

    def sampled(self, registry: Registry, owner: int | None) -> Term:
        """This as a term whose coefficients are parameters, with those of each time together."""
        times = np.eye(self.design.shape[1]) if self.per_time else np.ones((self.design.shape[1], 1))
        template = (self.design[..., None, :] * times[:, None, :, None]).reshape(*self.design.shape[:3], -1)
        priors = [Normal(0.0, float(each)) for each in np.resize(self.deviations, self.size)]
        own = registry.declare(
            self.name, priors, "inner", dim=self.name.replace("coefficient", "term"), owner=owner
        )
        basis = np.ones((len(template), template.shape[2], 1))
        return Term(template, basis, Formula(None, _column, (("values", own.key),)), "sources")


def _column(_: None, values: Array) -> Array:
    return values[:, None]


def _rotated(directions: Any, rows: Any) -> Any:
    """(row, ...) `rows` along each group's (member, mode) `directions`, and then what is left of them."""
    xp = rows.__array_namespace__()
    grouped = rows.reshape(directions.shape[1], len(directions), -1).swapaxes(0, 1)
    along = directions.mT @ grouped
    return xp.concat([part.reshape(-1, *rows.shape[1:]) for part in (along, grouped - directions @ along)])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _RotatedSpectra(Spectra):
    directions: Any = None

    def misfit(self, features: tuple[Array, ...]) -> Array:
        return _rotated(jnp.asarray(self.directions), super().misfit(features))


class LinearModel:
    """The likelihood of (channel, time) `data`, with all of `parts` integrated out."""

    def __init__(
        self, data: Floats, weight: Floats, terms: Sequence[Term], parts: Sequence[LinearPart], noise: Noise
    ) -> None:
        assert isinstance(noise, GaussianNoise)
        if len({part.per_time for part in parts}) > 1 and data.shape[1] > 1:
            raise InputError(
                "Linear foregrounds must all have a basis on lst, or none. Give each the same form."
            )
        self.data, self.root, self.terms = data, np.sqrt(weight), terms
        self.design = np.concatenate([part.design.sum(axis=2) * part.deviations for part in parts], axis=-1)
        self.groups = data.shape[1] if parts[0].per_time else 1
        self.svd = np.linalg.svd(self._grouped(weighted(self.design, self.root)), full_matrices=False)
        plain = spectra_block(data, weight, terms, noise, compress=False)
        plain = replace(plain, noise=MarginalNoise(noise, self.svd.S.ravel()))
        self.block: Block = compressed(plain, self.svd.U) or _RotatedSpectra(
            **vars(plain), directions=self.svd.U
        )

    def _grouped(self, values: Floats) -> Floats:
        return values.reshape(-1, self.groups, values.shape[-1]).swapaxes(0, 1)

    def spectra(self, features: Sequence[Any], level: float) -> Floats:
        others, (directions, strengths, right) = model_spectra(self.terms, features), self.svd
        along = directions.mT @ self._grouped(weighted(self.data - others, self.root)[..., None])
        coefficients = right.mT @ (along * (strengths / (strengths**2 + level**2))[..., None])
        return others + (self._grouped(self.design) @ coefficients).swapaxes(0, 1).reshape(others.shape)


def compressed(plain: Spectra, directions: Floats) -> Spectra | None:
    """`plain`, rotated, with the rows that only noise fills cut to one for each feature, if that pays."""
    widths = [_width(response) for response in plain.responses]
    if plain.target.size * sum(widths) > _MOST_DENSE_VALUES or plain.target.size < 2 * sum(widths):
        return None
    rows = _rotated(directions, np.column_stack([*map(_dense, plain.responses), plain.target]))
    along, left = np.split(rows, [len(rows) - plain.target.size])
    *matrices, target = np.split(np.vstack([along, np.linalg.qr(left, mode="r")]).T, np.cumsum(widths))
    return replace(plain, target=target[0], responses=tuple(Response(each.copy()) for each in matrices))


def _width(response: Response) -> int:
    matrix, basis = response.matrix, response.basis
    if matrix.ndim == 2:
        return len(matrix)
    return matrix[:, 0].size if basis is None else matrix.shape[3] * basis.shape[2]


def _dense(response: Response) -> Floats:
    """The (row, feature) matrix of a response."""
    matrix, basis = response.matrix, response.basis
    if matrix.ndim == 2:
        return matrix.T
    if basis is None:
        return np.einsum("ctsm,cd->ctdsm", matrix, np.eye(len(matrix))).reshape(-1, _width(response))
    return np.einsum("ctsm,cso->ctmo", matrix, basis).reshape(-1, _width(response))
