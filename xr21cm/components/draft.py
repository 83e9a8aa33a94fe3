"""One antenna's model, as its components put it together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from xr21cm.components.measurement import Measurement
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.forward.shares import channel_shares
from xr21cm.models.likelihood import PlainModel
from xr21cm.models.linear_marginal import LinearModel, LinearPart
from xr21cm.models.noise import GaussianNoise, Noise
from xr21cm.models.parameters import Registry, Role
from xr21cm.models.spectral import Spectrum
from xr21cm.models.terms import (
    Formula,
    Source,
    Term,
    Variation,
    constant_term,
    modulated_term,
    spectrum_formula,
)
from xr21cm.samplers.problem import Block

Draws = Mapping[str, Floats]  # what a likelihood derived at each draw of the posterior
MAX_SAMPLED_COEFFICIENTS = 120
_ROUNDING = 1e-12


class Assembled(Protocol):
    """An antenna's finished likelihood."""

    block: Block

    def spectra(self, features: Any, level: float) -> Floats:
        """The model on (channel, time) at a block's `features`, with what was integrated out at its best."""


@dataclass
class Draft:
    """The data are `fixed` + the sum of `terms` + any `linear` parts + `noise`.

    `antennas` are the measurements of the whole fit, and `owner` is this one's position among several. A
    component that integrates something out sets `assembled`.
    """

    measurement: Measurement
    antennas: Sequence[Measurement]
    registry: Registry
    owner: int | None
    terms: list[Term] = field(default_factory=list)
    linear: list[LinearPart] = field(default_factory=list)
    fixed: Floats = field(init=False)  # K on (channel, time)
    noise: Noise = field(init=False)
    assembled: Assembled | None = None

    def __post_init__(self) -> None:
        self.fixed = np.zeros_like(self.measurement.data)

    @property
    def data(self) -> Floats:
        """What is left for the terms to describe."""
        return self.measurement.data - self.fixed

    @property
    def shares(self) -> Floats:
        """The template of a spectrum that arises after the beam: each subchannel's share of its datum."""
        return self.measurement.template(channel_shares(self.measurement.ds))

    def formula(self, spectrum: Spectrum, role: Role, *, shared: bool) -> Formula:
        """Declare the parameters of `spectrum`, for all antennas if `shared`, and give its formula."""
        return spectrum_formula(
            spectrum, self.measurement.freq, self.registry, role, None if shared else self.owner
        )

    def add_sky_wide(self, formula: Formula, source: Source, basis: Floats | None = None) -> None:
        """Add a spectrum that is the same all over the sky."""
        self.terms.append(Term(self.measurement.sky_fraction, basis, formula, source, "sky_fraction"))

    def free_fixed_emission(self) -> None:
        """Make the fixed emission a term, so that it can vary like the others."""
        if not any(term.source == "fixed" for term in self.terms):
            self.terms.append(constant_term(self.fixed[:, :, None, None] * self.shares))
            self.fixed = np.zeros_like(self.fixed)

    def multiply(self, factor: Formula, sources: Sequence[Source]) -> None:
        """Multiply the terms from these `sources` by a `factor` on (subchannel[, region])."""
        self.sample_linear_parts()
        chosen = [k for k, term in enumerate(self.terms) if term.source in sources]
        self.terms += [modulated_term(self.terms, k, factor) for k in chosen]

    def variations(self, cause: str, *dims: str) -> list[Variation]:
        """How each term's template changes with a `cause`, which has entries along `dims`."""
        found = []
        for position, term in enumerate(self.terms):
            if term.variable:
                ds = self.measurement.ds
                slope = self.measurement.template(
                    ds[f"{term.variable}_per_{cause}"], *members(self, term.variable), *dims
                )
                slope = (slope * self.shares if term.source == "fixed" else slope).reshape(
                    *term.template.shape, -1
                )
                if np.nanmax(np.abs(slope)) > _ROUNDING:
                    found.append(Variation(position, slope))
        return found

    def sample_linear_parts(self) -> None:
        """Give their coefficients to the sampler, where they have no closed integral."""
        for part in self.linear:
            if part.size > MAX_SAMPLED_COEFFICIENTS:
                raise InputError(
                    f"With RFI, heavy tails, a gain or beam modes the foreground's {part.size} coefficients "
                    f"are sampled, and the limit is {MAX_SAMPLED_COEFFICIENTS}. Bin the times, or flag first."
                )
            self.terms.append(part.sampled(self.registry, self.owner))
        self.linear = []

    def assemble(self) -> Assembled:
        """The likelihood of all that was added."""
        if self.assembled:
            return self.assembled
        if not isinstance(self.noise, GaussianNoise):
            self.sample_linear_parts()
        terms = self.terms or [constant_term(0 * self.shares)]
        if self.linear:
            return LinearModel(self.data, self.measurement.weight, terms, self.linear, self.noise)
        return PlainModel(self.data, self.measurement.weight, terms, self.noise)

    def reweight(self, factor: Floats) -> None:
        """Multiply each datum's weight."""
        self.measurement = replace(self.measurement, weight=self.measurement.weight * factor)


def members(draft: Draft, name: str) -> list[str]:
    """The dimensions of a template that count its members."""
    ds = draft.measurement.ds
    return [dim for dim in ("region", "amplitude_region") if name in ds and dim in ds[name].dims]
