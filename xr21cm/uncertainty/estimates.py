"""The errors themselves, at one point of the strengths and with a fit's own terms taken from the data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag, cho_solve

from xr21cm.core.quantities import Floats
from xr21cm.uncertainty import fields
from xr21cm.uncertainty.collapse import without_room
from xr21cm.uncertainty.linearise import Linearised
from xr21cm.uncertainty.model import Mask
from xr21cm.uncertainty.strengths import cholesky, whitened


class Estimates:
    """The Gaussian posterior of the errors, given each antenna's (datum,) `terms` in K."""

    def __init__(self, fit: Linearised, point: Floats, terms: Sequence[Floats]) -> None:
        self.fit, groups = fit, len(fit.prior.groups)
        self.strengths, self.variances = point[:groups], np.exp(point[groups:])
        left, expected = without_room(fit)
        self._left = [r[:, 0] - a.root * t for a, r, t in zip(fit.antennas, left, terms, strict=True)]
        self._inside = [own.reduced(each) for own, each in zip(fit.skeletons, self._left, strict=True)]
        self.lower = cholesky(fit.evidence.covariance(point))
        self.weighted = cho_solve((self.lower, True), np.concatenate(self._inside) + expected[:, 0])
        self._ends = np.cumsum([each.rows.size for each in fit.skeletons])[:-1]

    def residuals(self) -> list[Floats]:
        """Each antenna's weighted residuals about the mean errors."""
        pulls = zip(self.fit.skeletons, self.variances, np.split(self.weighted, self._ends), strict=True)
        return [
            left - own.spread @ (inside - variance * own.noise @ pull)
            for left, inside, (own, variance, pull) in zip(self._left, self._inside, pulls, strict=True)
        ]

    def pinned(self) -> list[float]:
        """How many of each antenna's degrees of freedom the errors take."""
        noise = block_diag(
            *(each.noise * v for each, v in zip(self.fit.skeletons, self.variances, strict=True))
        )
        taken = 1 - np.diag(cho_solve((self.lower, True), noise, check_finite=False))
        return [float(each.sum()) for each in np.split(taken, self._ends)]

    def modes(self) -> list[tuple[Floats, Floats]]:
        """The mean and deviation of each antenna's modes, in the budget's deviations."""
        prior, templates = self.fit.prior, self.fit.linear.templates
        variances = prior.variances(self.strengths)[1]
        known = (whitened(self.lower, templates * variances) ** 2).sum(axis=0)
        both = variances * (self.weighted @ templates), np.sqrt(np.maximum(variances - known, 0))
        means, deviations = (prior.errors(np.empty(0), each).modes for each in both)
        return list(zip(means, deviations, strict=True))

    def sky(self, harmonics: Floats, seen: Mask, regions: Floats) -> tuple[Floats, Floats, Floats]:
        """The error in ln of the sky in every cell, of which those `seen` are the fit's.

        Returns the mean on (cell, power of x), the covariance on (cell, power, power), and the covariance
        of the index's means under the (cell, region) weights `regions`, which are shares of each cell.
        """
        linear, prior = self.fit.linear, self.fit.prior
        shares = regions / np.maximum(regions.sum(axis=1, keepdims=True), 1e-300)
        means = regions / np.maximum(regions.sum(axis=0), 1e-300)
        whole = replace(prior, harmonics=harmonics, regions=shares)
        of_fields, of_templates = prior.variances(self.strengths)
        count = max(of_fields.shape[1], len(prior.budget.sky_wide))
        of_fields = np.pad(of_fields, ((0, 0), (0, count - of_fields.shape[1])))
        wide = np.pad(of_templates[: len(prior.budget.sky_wide)], (0, count - len(prior.budget.sky_wide)))
        fine = np.zeros((len(linear.cells), seen.size))
        fine[:, seen] = linear.cells * prior.cell_variance
        smooth = [
            own * (scale := fields.mode_deviations(angle)) @ harmonics[:, : scale.size].T
            for own, angle in zip(linear.features, fields.ANGLES[:2], strict=False)
        ]
        by_scale, mean, white = np.array([*smooth, fine, linear.features[-1] @ shares.T]), [], []
        for k in range(count):
            cross = (
                np.tensordot(of_fields[:, k], by_scale, 1)
                * linear.powers[:, min(k, len(prior.budget.sky) - 1), None]
            )
            cross += wide[k] * linear.templates[:, k, None]
            mean.append(self.weighted @ cross)
            white.append(whitened(self.lower, cross))
        in_cells = np.array(
            [np.ones(seen.size)] * 2 + [np.full(seen.size, prior.cell_variance), (shares**2).sum(axis=1)]
        )
        before = (in_cells.T @ of_fields + wide)[..., None] * np.eye(count)
        by_cell = np.stack([each.T for each in white], axis=1)
        index = min(1, count - 1)
        pairs = zip(of_fields[:, index], whole.features(means.T), strict=True)
        of_regions = sum(v * each @ each.T for v, each in pairs) + wide[index]
        seen_of_regions = white[index] @ means
        return (
            np.array(mean).T,
            before - by_cell @ by_cell.mT,
            of_regions - seen_of_regions.T @ seen_of_regions,
        )
