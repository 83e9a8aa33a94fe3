"""The prior on the errors: which of them share a strength, and their covariance among the data.

    C = sum over scales s of (A R_s A') * (sum over k of v_sk x^k x'^k) + templates

A is the emission from each cell, R_s a scale's correlation, and * the elementwise product. Each variance is
the budget's times exp(strength), and the strengths are jointly normal.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from xr21cm.core.quantities import Floats
from xr21cm.forward.budget import Budget
from xr21cm.uncertainty import fields
from xr21cm.uncertainty.model import Errors, Slopes, powers

TERMS = ("brightness", "index", "curvature", *(f"x^{k} term" for k in range(3, 8)))
FIXED, HIGH_ORDERS, ANTENNA, REGIONS = "fixed", "sky-wide high orders", "antenna", "regions' index"
RIPPLE, PRODUCTS = "ripple", "products"
ROOM = ("narrow signals", "wide signals")
REGION_INDEX = 0.03  # the prior deviation of a region's own error in the index
_OWN_SCALES = 4  # fields of this order and above have one strength for all their scales
RIPPLE_SPREAD = 1.5  # over the budget's: receivers differ more than sky maps do
_ROOM_SPREAD = 3.0
# Correlations between the strengths of any two of the sky's groups, and those added by a like scale or order.
_ANY, _ALIKE = 0.25, 0.15


def group_of(source: str) -> str:
    """The group whose strength a mode shares."""
    kind = source.split()[0]
    if kind in ("gain", "offset"):
        return FIXED
    if source in ROOM:
        return source
    return kind if kind in ("ensemble", "calibration", "sun", RIPPLE, PRODUCTS) else ANTENNA


@dataclass(frozen=True)
class Prior:
    """The errors' prior, on the cells that some antenna sees."""

    budget: Budget
    harmonics: Floats  # (cell, mode)
    cell_variance: float
    regions: Floats  # (cell, region): each region's share of a cell's emission
    sources: tuple[tuple[str, ...], ...]  # for each antenna, the name of each mode

    @cached_property
    def field_variances(self) -> Floats:
        """The budget's variances on (scale, power of x). The last scale is that of the regions."""
        variances = np.outer([*self.budget.scales, 0], np.square(self.budget.sky))
        variances[-1, 1:2] = REGION_INDEX**2 * bool(self.regions.size)
        return variances

    @cached_property
    def field_groups(self) -> dict[tuple[int, int], str]:
        """The group of each (scale, power of x) that has any variance."""
        names = [f" at {angle:g} degrees" for angle in fields.ANGLES]
        return {
            (scale, k): REGIONS if scale == len(names) else TERMS[k] + names[scale] * (k < _OWN_SCALES)
            for scale, k in np.argwhere(self.field_variances).tolist()
        }

    @cached_property
    def template_groups(self) -> list[str]:
        """The group of each sky-wide term, and then of each antenna's modes."""
        wide = [FIXED if k < _OWN_SCALES else HIGH_ORDERS for k in range(len(self.budget.sky_wide))]
        return wide + [group_of(source) for own in self.sources for source in own]

    @cached_property
    def template_variances(self) -> Floats:
        return np.concatenate([np.square(self.budget.sky_wide), *(np.ones(len(own)) for own in self.sources)])

    @cached_property
    def groups(self) -> list[str]:
        """The groups whose strengths are learnt. The room for a signal comes last."""
        names = dict.fromkeys([*self.field_groups.values(), *self.template_groups])
        spread = [name for name in names if name not in (FIXED, *ROOM)] if self.budget.spread else []
        return spread + [name for name in ROOM if name in names]

    @cached_property
    def strength_covariance(self) -> Floats:
        of_sky = np.isin(self.groups, [*self.field_groups.values(), HIGH_ORDERS])
        places = {name: place for place, name in self.field_groups.items() if place[1] < _OWN_SCALES}
        place = np.reshape(
            [places.get(name, (-1 - k, -1 - k)) for k, name in enumerate(self.groups)], (-1, 2)
        )
        correlation = np.outer(of_sky, of_sky) * (_ANY + _ALIKE * (place[:, None] == place).sum(axis=-1))
        np.fill_diagonal(correlation, 1)
        wide = np.isin(self.groups, [RIPPLE, PRODUCTS])
        spread = self.budget.spread * np.where(wide, RIPPLE_SPREAD, 1 / (2 - of_sky))
        spread[np.isin(self.groups, ROOM)] = _ROOM_SPREAD
        return correlation * np.outer(spread, spread)

    def variances(self, strengths: Floats) -> tuple[Floats, Floats]:
        """Those of the fields on (scale, power of x), and of the templates."""
        factors = dict(zip(self.groups, np.exp(strengths), strict=True))
        of_fields = self.field_variances.copy()
        for place, name in self.field_groups.items():
            of_fields[place] *= factors.get(name, 1)
        return of_fields, self.template_variances * [factors.get(name, 1) for name in self.template_groups]

    def none(self) -> Errors:
        """No error at all."""
        of_fields = np.zeros((len(self.budget.sky), len(self.harmonics)))
        return self.errors(of_fields, np.zeros(self.template_variances.size))

    def errors(self, of_fields: Floats, of_templates: Floats) -> Errors:
        ends = np.cumsum([len(self.budget.sky_wide), *map(len, self.sources)])
        wide, *modes = np.split(of_templates, ends[:-1])
        return Errors(of_fields, wide, tuple(modes))

    def without_room(self, errors: Errors) -> Errors:
        kept = ~np.isin(self.template_groups, ROOM)
        return self.errors(errors.fields, np.concatenate([errors.wide, *errors.modes]) * kept)

    def draw(self, strengths: Floats, rng: np.random.Generator) -> Errors:
        of_fields, of_templates = self.variances(strengths)
        sizes = [each.shape[1] for each in self.features(np.empty((0, len(self.harmonics))))]
        coefficients = [
            np.sqrt(own)[:, None] * rng.standard_normal((own.size, size))
            for own, size in zip(of_fields, sizes, strict=True)
        ]
        return self.errors(
            self.on_cells(coefficients), np.sqrt(of_templates) * rng.standard_normal(of_templates.size)
        )

    def features(self, cells: Floats) -> list[Floats]:
        """For each scale, the F for which F F' = A R A', where A is (datum, cell) `cells`."""
        seen = cells @ self.harmonics
        broad, middle = (fields.mode_deviations(angle) for angle in fields.ANGLES[:2])
        return [
            seen[:, : broad.size] * broad,
            seen * middle,
            cells * self.cell_variance**0.5,
            cells @ self.regions,
        ]

    def on_cells(self, coefficients: Sequence[Floats]) -> Floats:
        """The (..., cell) field whose `features` have these (..., feature) coefficients at each scale."""
        broad, middle, fine, regional = coefficients
        smooth = middle * fields.mode_deviations(fields.ANGLES[1])
        smooth[..., : broad.shape[-1]] += broad * fields.mode_deviations(fields.ANGLES[0])
        return smooth @ self.harmonics.T + fine * self.cell_variance**0.5 + regional @ self.regions.T


class Linear:
    """Some data of every antenna, linear in the errors about one point."""

    def __init__(self, prior: Prior, slopes: Sequence[Slopes]) -> None:
        self.prior = prior
        self.cells = np.vstack([each.cells for each in slopes])
        self.features = prior.features(self.cells)
        self.powers = powers(np.concatenate([each.x for each in slopes]), len(prior.budget.sky))
        wide = np.vstack([each.wide for each in slopes])
        self.templates = np.hstack([wide, block_diag(*(each.modes for each in slopes))])

    def change(self, errors: Errors) -> Floats:
        """J times `errors`, where J is the derivative of these data."""
        from_fields = (self.cells @ errors.fields.T * self.powers).sum(axis=1)
        return from_fields + self.templates @ np.concatenate([errors.wide, *errors.modes])

    def covariances(self, out: Floats) -> None:
        """Add to each group's matrix in `out` its covariance at strength 0. The last is the fixed one."""
        prior, positions = self.prior, {name: k for k, name in enumerate(self.prior.groups)}
        for scale, feature in enumerate(self.features):
            if prior.field_variances[scale].any():
                gram = feature @ feature.T
                for k in np.flatnonzero(prior.field_variances[scale]).tolist():
                    spectrum = self.powers[:, k] * prior.field_variances[scale, k] ** 0.5
                    out[positions.get(prior.field_groups[scale, k], -1)] += gram * np.outer(
                        spectrum, spectrum
                    )
        for name in dict.fromkeys(prior.template_groups):
            own = self.group_templates([name])
            out[positions.get(name, -1)] += own @ own.T

    def group_templates(self, names: Sequence[str]) -> Floats:
        """The templates of these groups, each times its deviation at strength 0."""
        own = np.isin(self.prior.template_groups, names)
        return self.templates[:, own] * np.sqrt(self.prior.template_variances[own])

    def errors(self, strengths: Floats, weighted: Floats) -> Errors:
        """The prior covariance of the errors, times J', times `weighted`: their mean, for C^-1 data."""
        of_fields, of_templates = self.prior.variances(strengths)
        spectra = self.powers.T * weighted
        pulls = [own[:, None] * (spectra @ each) for own, each in zip(of_fields, self.features, strict=True)]
        return self.prior.errors(self.prior.on_cells(pulls), of_templates * (weighted @ self.templates))
