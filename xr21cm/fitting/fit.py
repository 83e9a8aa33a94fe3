"""The fit: Datasets in, a posterior Dataset out."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr

from xr21cm.core.errors import ConvergenceWarning, MisfitWarning, check_seed
from xr21cm.core.threads import one_blas_thread
from xr21cm.fitting.marginal import has_beam_modes, sample_marginal
from xr21cm.fitting.model import Model, model_for
from xr21cm.fitting.posterior import posterior_dataset
from xr21cm.fitting.progress import reporter
from xr21cm.fitting.relinearising import has_uncertain_sky, sample_uncertain
from xr21cm.samplers.driver import check_sampler, sample
from xr21cm.samplers.result import Run
from xr21cm.samplers.settings import Nested
from xr21cm.samplers.target import Target


def fit(
    data: xr.Dataset | Sequence[xr.Dataset],
    *,
    sampler: str | Nested = "auto",
    precision: float = 0.03,
    seed: int = 0,
    progress: bool | None = None,
    **model: Any,
) -> xr.Dataset:
    """Fit one Dataset, or several together, and return the posterior with its evidence.

    Parameters
    ----------
    data
        Spectra with an error budget or a kernel, and the other data of `astro`, in any combination. Several
        antennas share the sky and the signal. For spectra from `astro.spectrum_data` or
        `astro.mock_spectrum` the defaults are foreground=None and noise_model="known".
    signal : default "gaussian", or "astro" with any data from `astro`
        "gaussian", "flattened-gaussian", "astro", "emulator", "dark-ages", an emulator, a model from
        `astro.wrap`, a `Signal`, or None for foregrounds alone.
    physics
        The constants of "astro" and of the other astrophysical data. The default is the signal's own, or else
        those that mock data were made with, or else "calibrated". Any that is a number can have a prior.
    ingredients
        As for `astro.global_signal`. The default is those of the signal or of mock data. Measured luminosity
        functions add "dust", "scatter" and "evolution", except to physics="ares". [] is none.
    foreground : default "regions"
        "regions" is the stated sky: with the errors of its budget integrated out, or else with an index for
        each region of its kernel. "edges-linear", "edges-physical", "edges-polynomial", "linlog" and
        "log-polynomial" are for beam-corrected spectra, and None is for spectra with no foreground.
        Your own is a `Foreground` or a `LinearForeground`.
    terms : default 5
        The number of terms of a polynomial foreground.
    systematic : default None
        "sinusoid" or a `Signal`, added to the spectrum of each antenna.
    noise_model : default "gaussian"
        "gaussian", "known" (fixed at `noise_level`), "radiometric", "student-t", "generalised-normal", or
        a `NoiseLaw`.
    receiver_temperature
        K, added to the data for radiometric noise. The default is the Dataset's, or else 0.
    rfi : default False
        Whether any datum may be corrupt. The posterior then has `flag_probability`.
    soil : default False
        Whether to fit the ground's temperature, and its reflectivity if `observe` was given one.
    point_sources : default False
        Whether to fit a spectrum of unresolved sources that the sky map lacks.
    beam_modes
        How many modes of a `beam_ensemble` to allow for, strongest first. The default is all.
    components
        Further parts of the model, in any order: "curvature", {"name": "curvature", "by_region": True}, or
        your own `Foreground`, `LinearForeground`, `Gain` or `Likelihood`.
    priors
        By parameter name: `Uniform`, `LogUniform`, `Normal`, a (low, high) pair, or a number to fix it.
        "paper" gives Table 2 of Tutt et al. 2026, and ["paper", {...}] changes some of those.
    sampler
        "auto", "importance", "nested", or a `Nested` with settings.
    precision
        The wanted error on ln Z.
    seed
        The same seed gives the same result on one machine.
    progress
        Whether to show progress. By default it shows in a terminal, for fits that take a while.

    Warns
    -----
    ConvergenceWarning
        If a check failed. `converged` is then 0, and the attribute `faults` says why.
    MisfitWarning
        If the residuals are not like the noise, the data are too few, or the posterior presses on the edge
        of a default prior. The attribute `prior_edges` then names the parameters.
    """
    check_sampler(sampler, precision)
    check_seed(seed)
    return fit_model(model_for(data, model), sampler, precision, seed, progress)[1]


def fit_model(
    built: Model, sampler: str | Nested, precision: float, seed: int, progress: bool | None
) -> tuple[Model, xr.Dataset]:
    """The model as sampling leaves it, and its posterior."""
    chosen = check_sampler(sampler, precision)
    with jax.enable_x64(True), one_blas_thread(), reporter(progress) as report:

        def run_on(target: Target) -> Run:
            return sample(target, chosen, precision, report)

        rng = np.random.default_rng(seed)
        if has_beam_modes(built) and (not isinstance(chosen, Nested) or chosen.guided):
            built, target, run = sample_marginal(built, rng, run_on)
        elif has_uncertain_sky(built):
            built, target, run = sample_uncertain(built, rng, run_on)
        else:
            target = Target(built.problem, rng)
            run = run_on(target)
        posterior = posterior_dataset(built, target, run).assign_attrs(seed=int(seed))
    if run.faults:
        message = f"The {run.sampler} sampler did not converge: {posterior.attrs['faults']}."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    for misfit in _misfits(built, posterior):
        warnings.warn(misfit, MisfitWarning, stacklevel=3)
    return built, posterior


def _misfits(model: Model, posterior: xr.Dataset) -> Iterator[str]:
    antennas = model.antennas
    counts = [np.count_nonzero(each.draft.measurement.weight) for each in antennas]
    if len(antennas) == len(model.parts) and sum(counts) < model.problem.dimension:
        yield (
            f"{sum(counts)} data cannot fix {model.problem.dimension} parameters, so the posterior is mostly "
            "the prior. Check the flags, and that freq lists every channel and not just the band's ends."
        )
    if edges := posterior.attrs["prior_edges"]:
        yield (
            f"The posterior presses on the default prior of {edges}, so the prior decides the answer. "
            "Widen it with priors=, or state it there if the limit is meant."
        )
    for part in model.parts:
        yield from part.misfits(posterior)
