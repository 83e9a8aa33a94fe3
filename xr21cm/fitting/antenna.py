"""The model of one antenna's spectra, assembled from its parts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.components.measurement import Measurement
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.fitting import variations
from xr21cm.fitting.goodness import goodness_of_fit, misfits
from xr21cm.fitting.noise import build_noise, reweighted
from xr21cm.fitting.options import ModelOptions
from xr21cm.fitting.sky_terms import build_sky
from xr21cm.forward.shares import channel_shares
from xr21cm.models.beam_marginal import BeamMarginal, BeamModel
from xr21cm.models.likelihood import Spectra, model_spectra, spectra_block
from xr21cm.models.noise import GaussianNoise
from xr21cm.models.noise_laws import SHAPED
from xr21cm.models.parameters import Registry
from xr21cm.models.priors import Uniform
from xr21cm.models.terms import Term, constant_term, spectrum_formula

INDEX_PRIOR = (2.458, 3.146)  # Tutt et al. 2026, Table 2
INDEX_MARGIN = 0.15  # for the errors of a map's own indices
# What a posterior carries over from its input.
_KEPT = {
    "antenna_temperature",
    "weight",
    "noise_level",
    "region_bounds",
    "index_range",
    "sky_temperature",
    "spectral_index",
    "region_index",
    "amplitude_bounds",
    "amplitude_index",
}


@dataclass(frozen=True)
class Antenna:
    """One antenna's part of a fit: its likelihood, and what is needed to describe the result."""

    measurement: Measurement
    block: Spectra | BeamMarginal
    terms: list[Term]
    fixed: Floats  # emission with no parameter, on (channel, time)
    owner: int | None
    options: ModelOptions
    beam: BeamModel | None = None  # where its modes are integrated out

    def describe(self, draws: Mapping[str, Floats], best_features: Any) -> xr.Dataset:
        """The data, the best model and the block's derived quantities, labelled."""
        measurement, terms = self.measurement, self.terms
        if self.beam:
            terms = self.beam.varied(self.beam.coefficients(best_features, float(np.median(draws["level"]))))
        kept = [
            name for name in map(str, measurement.ds.data_vars) if name in _KEPT or name.startswith("true_")
        ]
        ds = measurement.ds[kept].assign(
            model_temperature=measurement.labelled(self.fixed + model_spectra(terms, best_features)),
            square_residual=("draw", draws["square_residual"]),
            data_count=np.count_nonzero(measurement.weight),
        )
        if self.options.noise_model == "radiometric":
            ds["noise_weight"] = measurement.labelled(measurement.weight)
        if "mean_flag_probability" in draws:
            chance = draws["mean_flag_probability"].reshape(measurement.data.shape)
            ds["flag_probability"] = measurement.labelled(np.where(measurement.weight > 0, chance, np.nan))
        if "signal_temperature" in draws:
            spectra = draws["signal_temperature"].reshape(-1, *measurement.freq.shape).mean(axis=-1)
            ds["signal_temperature"] = ("draw", "freq"), spectra.astype(np.float32)
        return ds.assign(goodness_of_fit(ds, self.options.noise_model in SHAPED))

    def misfits(self, posterior: xr.Dataset) -> Iterator[str]:
        """What is wrong with this antenna's residuals."""
        suffix = "" if self.owner is None else f"_{self.owner}"
        return misfits(posterior, suffix)


def index_prior(measurements: list[Measurement], paper: bool) -> Uniform:
    """Table 2's prior on the spectral index, widened to cover every sky's own span."""
    spans = [each.ds.index_range.to_numpy() for each in measurements if "index_range" in each.ds.variables]
    ends = np.concatenate([INDEX_PRIOR, *spans])
    margin = 0 if paper else INDEX_MARGIN
    return Uniform(float(ends.min()) - margin, float(ends.max()) + margin)


def _has_beam_modes(ds: xr.Dataset, options: ModelOptions) -> bool:
    return "kernel_per_mode" in ds and options.foreground == "regions"


def check_effects(measurements: list[Measurement], options: ModelOptions) -> None:
    """Refuse an effect that was asked for, but that no antenna can have."""
    if options.beam_modes and not any(_has_beam_modes(each.ds, options) for each in measurements):
        raise InputError(
            "beam_modes needs the regions foreground and an ensemble. Give xr21cm.observe beam_ensemble=."
        )
    if options.soil and not any("ground_temperature" in each.ds.variables for each in measurements):
        raise InputError("soil=True needs a ground. Give xr21cm.observe ground= in K, and keep its variable.")


def build(
    measurement: Measurement, options: ModelOptions, registry: Registry, index: Uniform, owner: int | None
) -> Antenna:
    """Declare the parameters of one antenna's model, and build its likelihood."""
    measurement = reweighted(measurement, options)
    sky = build_sky(measurement, options, registry, index, owner)
    signal = None if options.signal is None else len(sky.terms) - 1
    with_modes = _has_beam_modes(measurement.ds, options) and options.beam_modes != 0
    if options.soil or with_modes:
        sky = variations.with_offset_term(sky)
    terms = sky.terms + (variations.soil_terms(measurement, sky, registry, owner) if options.soil else [])
    if options.systematic is not None:
        template = measurement.template(channel_shares(measurement.ds))
        formula = spectrum_formula(options.systematic, measurement.freq, registry, owner=owner)
        terms.append(Term(template, None, formula))
    terms = terms or [constant_term(sky.fixed)]
    noise, data = build_noise(measurement, options, registry, owner), measurement.data - sky.fixed
    count = None if options.beam_modes is True else options.beam_modes
    modes = variations.beam_variations(measurement, sky, count) if with_modes else []
    if modes and isinstance(noise, GaussianNoise):
        beam = BeamModel(data, measurement.weight, terms, modes, noise, signal)
        block = beam.about(_first_features(beam, registry), np.zeros(modes[0].template.shape[-1]))
        return Antenna(measurement, block, terms, sky.fixed, owner, options, beam)
    if modes:
        terms += variations.sampled_beam_terms(sky, modes, registry, owner)
    spectra = replace(spectra_block(data, measurement.weight, terms, noise), signal=signal)
    return Antenna(measurement, spectra, terms, sky.fixed, owner, options)


def _first_features(beam: BeamModel, registry: Registry) -> dict[int, Floats]:
    """The features of the terms that the modes change, in the middle of the prior."""
    values = {
        key: np.full(len(each.priors) if each.dim else (), np.mean(each.support))
        for key, each in registry.parameters.items()
    }
    return {source: np.asarray(beam.terms[source].formula(values)) for source, _ in beam.variations}
