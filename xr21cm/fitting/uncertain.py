"""Antennas under one uncertain sky, as one part of a fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from xr21cm.components.draft import Draft, Draws
from xr21cm.core.quantities import Floats
from xr21cm.fitting.antenna import Antenna
from xr21cm.models.likelihood import Spectra, model_spectra, spectra_block, weighted
from xr21cm.models.noise import GaussianNoise, PointwiseNoise, normal_density
from xr21cm.models.parameters import Parameter, Registry
from xr21cm.models.priors import Distribution, Normal, support
from xr21cm.models.terms import Term, constant_term
from xr21cm.uncertainty import arrays, collapse, likelihood, results
from xr21cm.uncertainty.estimates import Estimates
from xr21cm.uncertainty.linearise import Linearised, linearise
from xr21cm.uncertainty.robust import robustly
from xr21cm.uncertainty.sampling import integration_points
from xr21cm.uncertainty.shares import error_shares
from xr21cm.uncertainty.strengths import NoisePrior

_QUIET, _LOUD = 1.0, 1000.0  # K, as a root sum of squares over channels
_SHARE_DRAWS = 32
_FAINTEST_PART = 1e-9  # of a channel's templates, relative to its strongest


def _cdf(prior: Distribution, values: Floats) -> Floats:
    position = prior.shape.position(values)
    return position.clip(0, 1) if prior.shape.bounded else special.ndtr(position)


def _noise_prior(parameter: Parameter) -> NoisePrior:
    prior = parameter.priors[0]
    low, high = 2 * np.log(np.maximum(support(prior, deviations=5), 1e-9))

    def log_density(log_variance: Floats) -> Floats:
        assert isinstance(prior, Distribution)
        ends = np.exp((log_variance.clip(low + 1e-5, high - 1e-5) + np.array([[-1e-5], [1e-5]])) / 2)
        return np.log(np.maximum(np.diff(_cdf(prior, ends), axis=0)[0] / 2e-5, 1e-300))

    return NoisePrior(low, high, log_density)


def _terms(draft: Draft) -> list[Term]:
    draft.sample_linear_parts()
    return draft.terms or [constant_term(0 * draft.shares)]


def _basis(terms: Sequence[Term], draft: Draft, root: Floats) -> Floats:
    """An orthonormal (channel, time, part) basis of the weighted templates, and of a sky-wide signal's."""
    templates = [
        weighted(each, root) for each in (draft.measurement.sky_fraction, *(t.template for t in terms))
    ]
    columns = np.concatenate(
        [each.reshape(*root.shape, -1) / (abs(each).max() or 1) for each in templates], axis=-1
    )
    left, values, _ = np.linalg.svd(columns, full_matrices=False)
    kept = values > _FAINTEST_PART * values[:, :1]
    return (left * kept[:, None])[..., : kept.sum(axis=1).max()]


class UncertainAntennas:
    """Their joint likelihood with every error integrated out, and what is needed to describe the result.

    The errors are fitted once, with room for a smooth signal and whatever the model's terms are, so a fit
    with a signal and one without share their approximations. `about` fits them again with terms taken out.
    """

    owner = None

    def __init__(self, antennas: Sequence[Antenna], registry: Registry) -> None:
        self.antennas, self.drafts = antennas, [each.draft for each in antennas]
        self.datasets = [each.measurement.ds for each in self.drafts]
        self.stated, self.prior = arrays.arrays(
            self.datasets, [each.measurement.weight for each in self.drafts]
        )
        self.terms = [_terms(each) for each in self.drafts]
        self.has_terms = any(each.terms for each in self.drafts)
        self.levels = [registry.parameters[each.noise.key] for each in self.drafts]  # type: ignore[attr-defined]
        # A sampler needs something to sample.
        idle = not any(each.free for each in registry.parameters.values())
        self.spare = registry.declare("error_scale", Normal(0.0, 1.0), "noise") if idle else None
        self._fit([np.zeros(each.data.size) for each in self.stated])

    def spectra(self, features: Any) -> list[Floats]:
        """What the terms add to each antenna's (datum,) data at a block's `features`."""
        return [
            np.where(draft.measurement.weight > 0, model_spectra(terms, own) - draft.data, 0).ravel()
            for draft, terms, own in zip(self.drafts, self.terms, features, strict=True)
        ]

    def about(self, features: Any) -> bool:
        """Fit the errors again, and say whether that fit is kept."""
        before = self.fit
        taken = self.spectra(features)
        no_signal = [
            [0 * each if k == block.signal else each for k, each in enumerate(own)]
            for block, own in zip(self.block.spectra, features, strict=True)
        ]
        signals = [whole - rest for whole, rest in zip(taken, self.spectra(no_signal), strict=True)]
        self._fit(taken, self.fit, signals if any(each.any() for each in signals) else [])
        return self.fit is not before

    def _fit(
        self, taken: list[Floats], start: Linearised | None = None, signals: Sequence[Floats] = ()
    ) -> None:
        laws, log_factor = [each.noise for each in self.drafts], 0.0
        antennas = [replace(each, data=each.data - own) for each, own in zip(self.stated, taken, strict=True)]
        pointwise = [each for each in laws if isinstance(each, PointwiseNoise)]
        if pointwise:
            ranges = [each.log_range if each.rfi_key else None for each in pointwise]
            heavy = pointwise[0].density is not normal_density
            fit, residuals, log_factor = robustly(antennas, self.prior, ranges, heavy)
        else:
            fit, residuals = (
                linearise(antennas, self.prior, list(map(_noise_prior, self.levels)), start),
                [],
            )
        if start and not (start.settled or fit.settled):
            # More steps of a fit that never settles would count as evidence for the terms.
            return
        self.fit, self.taken = fit, taken
        self.points = integration_points(self.fit, signals)
        roots = [each.root.reshape(-1, each.times) for each in self.fit.antennas]
        bases = map(_basis, self.terms, self.drafts, roots)
        self.overlaps = list(map(collapse.overlap, bases, self.fit.skeletons))
        left, expected = collapse.without_room(self.fit)
        self.collapsed = collapsed = collapse.collapse(self.fit, self.overlaps, self.points, left, expected)
        # About the bumps the likelihood's features are small, and so is what `mixture` leaves out.
        centres = [
            own.project(self.has_terms * (rest[:, 0] - each.root * (each.data - model)))
            for own, rest, each, model in zip(
                self.overlaps, left, self.fit.antennas, self.fit.models, strict=True
            )
        ]
        weights = self.points.with_room if self.has_terms else special.softmax(collapsed.constant[:, 0])
        mixture = likelihood.mixture(
            replace(collapsed, constant=collapsed.constant + log_factor),
            self.points.served if self.has_terms else weights,
            np.concatenate(centres),
            self._norm(roots),
        )
        kernels = self._kernels(weights)
        self.block = likelihood.Marginal(
            tuple(map(self._spectra_block, range(len(roots)), roots, centres)),
            kernels=tuple(kernels.values()),
            keys=tuple(kernels),
            pointwise=tuple(zip(pointwise, residuals, strict=True)),
            **mixture,
        )

    def _norm(self, roots: Sequence[Floats]) -> float:
        """A typical size of t. Terms that the sampler solves for, such as a gain, are far above a signal."""
        loud = any(not term.formula.held for draft in self.drafts for term in draft.terms)
        per_channel = np.mean(np.concatenate([(each**2).sum(axis=1) for each in roots]))
        return (_LOUD if loud else _QUIET) * float(np.sqrt(per_channel))

    def _spectra_block(self, position: int, root: Floats, centre: Floats) -> Spectra:
        """One antenna's terms in its `basis`, where they have unit weight."""
        draft, own = self.drafts[position], self.overlaps[position]
        known = weighted(draft.data + self.taken[position].reshape(root.shape), root)
        target = (own.project(known.ravel()) + centre).reshape(len(root), -1)
        terms = [
            each._replace(template=np.einsum("ctp,ctsm->cpsm", own.basis, weighted(each.template, root)))
            for each in self.terms[position]
        ]
        return spectra_block(target, np.ones(target.shape), terms, GaussianNoise(0.0, 0.0), compress=False)

    def _kernels(self, weights: Floats) -> dict[tuple[str, bool], likelihood.Smoothed]:
        """The parameters that the points integrate over, and that the posterior is to have draws of."""
        points, kernels = self.points.points, {}
        for draft, level, values in zip(self.drafts, self.levels, points.T[-len(self.levels) :], strict=True):
            if isinstance(prior := level.priors[0], Distribution) and isinstance(draft.noise, GaussianNoise):
                cdf: Callable[[Floats], Floats] = partial(lambda prior, log: _cdf(prior, np.exp(log)), prior)
                kernels[level.key, True] = likelihood.smoothed(values / 2, weights, cdf)
        if self.spare:
            kernels[self.spare.key, False] = likelihood.smoothed(
                results.scale(self.fit, points), weights, special.ndtr
            )
        return kernels

    def misfits(self, posterior: xr.Dataset) -> Iterator[str]:
        for each in self.antennas:
            yield from each.misfits(posterior)

    def describe(self, draws: Draws, best_features: Any) -> list[tuple[int | None, xr.Dataset]]:
        """Each antenna's share of the posterior, and then that of the sky, each with its owner."""
        shares, spectra = draws["mean_share"][: len(self.points.points)], self.spectra(best_features)
        terms = [each - own for each, own in zip(spectra, self.taken, strict=True)]
        found = Estimates(self.fit, shares @ self.points.points / shares.sum(), terms)
        excess = (draws["chi_squared"] - draws["chi_squared"].min()) / len(self.antennas)
        described: list[tuple[int | None, xr.Dataset]] = []
        for k, (residual, pinned, modes) in enumerate(
            zip(found.residuals(), found.pinned(), found.modes(), strict=True)
        ):
            fitted, measurement = self.fit.antennas[k], self.drafts[k].measurement
            # A draw of the errors fits worse than their mean by one variance for each that the data pin.
            variance = measurement.noise_level**2 or found.variances[k]
            own = {"square_residual": residual @ residual + (pinned + excess) * variance}
            own |= {name.split()[0]: each for name, each in draws.items() if name.endswith(f" {k}")}
            used = fitted.root > 0
            model = np.where(
                used, fitted.data - residual / np.where(used, fitted.root, 1), self.fit.models[k]
            )
            ds = self.antennas[k].labelled(own, (model + self.taken[k]).reshape(measurement.data.shape))
            described.append((self.antennas[k].owner, ds.assign(results.instrument(measurement.ds, *modes))))
        # Where the data say little of a strength, the sky's errors are those of its mean variance.
        broad = Estimates(self.fit, np.log(shares @ np.exp(self.points.points)), terms)
        count = len(draws["chi_squared"])
        sky = results.sky(self.datasets, broad, shares, self.points.points, count)
        if "signal_temperature 0" in draws:
            signals = [self._weighted_signals(k, draws) for k in range(len(self.antennas))]
            sky = sky.assign(error_shares(found, signals))
        return [*described, (None, sky)]

    def _weighted_signals(self, position: int, draws: Draws) -> Floats:
        """What a few draws of the signal add to one antenna's weighted data, as (datum, draw)."""
        measurement, fitted = self.drafts[position].measurement, self.fit.antennas[position]
        spectra = draws[f"signal_temperature {position}"][:_SHARE_DRAWS].reshape(-1, *measurement.freq.shape)
        template = weighted(measurement.sky_fraction, fitted.root.reshape(-1, fitted.times))
        return np.einsum("ctsm,dcs->ctd", template, spectra).reshape(fitted.root.size, -1)
