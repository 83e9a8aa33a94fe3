"""One fit as a task that can be sent to a worker, and the few numbers that are kept of it."""

import site
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle
import jax
import numpy as np
import xarray as xr

from xr21cm.components import catalogue
from xr21cm.core.antennas import each_antenna, together
from xr21cm.core.errors import ConvergenceWarning, InputError, MisfitWarning, whole_number
from xr21cm.core.threads import one_blas_thread
from xr21cm.fitting.astrophysics import implied_model
from xr21cm.fitting.fit import fit, fit_model
from xr21cm.fitting.goodness import is_correlated, kept_weights
from xr21cm.fitting.marginal import has_beam_modes
from xr21cm.fitting.model import build_model, model_for
from xr21cm.fitting.options import ModelOptions, model_options
from xr21cm.forward.budget import has_budget
from xr21cm.models.priors import prior_choice
from xr21cm.samplers.driver import check_sampler
from xr21cm.samplers.evidence.related import evidences
from xr21cm.samplers.problem import Problem
from xr21cm.samplers.target import Target
from xr21cm.spectra import averaging
from xr21cm.study.antennas import Antennas, blaming_antenna
from xr21cm.study.null import null_data
from xr21cm.study.residuals import residual_quantile
from xr21cm.study.store import fingerprint
from xr21cm.study.worlds import WORLDS, NullWorlds, null_worlds

PRECISION = 0.035  # for each fit, so that a Bayes factor is good to 0.05
CURVES = 256
_SHARED = 50  # the most draws of noise in one job
_EVIDENCE = ["log_evidence", "log_evidence_error"]
BAND_LEVELS = (0.02275, 0.15866, 0.5, 0.84134, 0.97725)


@dataclass(frozen=True)
class Job:
    """A fit of the data, or of one draw of null data. Calling it gives a Dataset, even if the fit fails."""

    key: str
    antennas: Antennas
    packed: bytes
    seed: int
    with_signal: bool
    null_draw: int | None
    whole: bool
    worlds: int = 0  # of the null test, which under an error budget is part of the fit of the data
    typical: bool = False  # whether null data have typical noise, and not a draw
    shared: range | None = None  # several draws, from `null_draw` on, that share their work

    @property
    def shape(self) -> tuple[int, bool]:
        """Jobs that share this share their compiled code."""
        return self.antennas[0].sizes.get("region", 0), self.with_signal

    def __call__(self) -> xr.Dataset:
        try:
            return self._fit() if self.shared is None else self._evidences(self.shared)
        except (Exception, SystemExit) as error:
            return self.failed(f"{type(error).__name__}: {error}")

    def failed(self, reason: str) -> xr.Dataset:
        """What stands in for its result."""
        missing = failure(reason)
        if self.shared is None:
            return missing
        return missing.assign(missing[_EVIDENCE].expand_dims(null_draw=len(self.shared)))

    def _evidences(self, draws: range) -> xr.Dataset:
        """ln Z of each draw. One that typical noise does not stand in for well gets a fit of its own."""
        sampling, model = cloudpickle.loads(self.packed)
        model |= implied_model(self.antennas, model)
        options, rng = model_options(**model), np.random.default_rng([self.seed, self.with_signal, draws[0]])
        keywords = model if self.with_signal else _without_signal(self.antennas, model)

        def problem(draw: int, typical: bool = False) -> Problem:
            return model_for(_nulls(self.antennas, options, self.seed, draw, typical), keywords).problem

        # Their mean is as precise as one fit.
        precision = sampling["precision"] * len(draws) ** 0.5
        with jax.enable_x64(True), one_blas_thread():
            found = evidences(Target(problem(0, True), rng), map(problem, draws), precision)
        faults = []
        for position in np.flatnonzero(np.isnan(found[:, 0])):
            own = replace(self, null_draw=draws[position])._fit()
            found[position] = own[_EVIDENCE].to_dataarray()
            faults += [own.attrs["faults"]] * (not own.converged)
        result = xr.Dataset(
            {name: ("null_draw", each) for name, each in zip(_EVIDENCE, found.T, strict=True)}
        )
        return result.assign(converged=np.int8(not faults)).assign_attrs(
            faults="; ".join(dict.fromkeys(faults))
        )

    def _fit(self) -> xr.Dataset:
        sampling, model = cloudpickle.loads(self.packed)
        model |= implied_model(self.antennas, model)
        options, antennas, seed = model_options(**model), self.antennas, self.seed
        if self.null_draw is not None:
            antennas = _nulls(antennas, options, seed, self.null_draw, self.typical)
        if self.null_draw is not None or not self.with_signal:
            role = [seed, int(self.with_signal), 0 if self.null_draw is None else self.null_draw + 1]
            seed = int(np.random.SeedSequence(role).generate_state(1)[0])
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            # The residual criterion reports a poor fit.
            warnings.simplefilter("ignore", MisfitWarning)
            keywords = model if self.with_signal else _without_signal(antennas, model)
            if self.worlds:
                built, posterior = fit_model(
                    model_for(antennas, keywords), seed=seed, progress=False, **sampling
                )
            else:
                posterior = fit(antennas, seed=seed, progress=False, **sampling, **keywords)
        kept = _digest(posterior, options, main=self.with_signal and self.null_draw is None)
        if self.worlds:
            kept = kept.assign(_null_test(null_worlds(built, self.worlds, seed), posterior).variables)
        if not self.whole:
            return kept
        extra = kept.drop_vars(list(posterior.variables), errors="ignore")
        return posterior.assign(extra.variables)


def _null_test(worlds: NullWorlds, posterior: xr.Dataset) -> xr.Dataset:
    bands = [
        band(ds.signal_temperature.isel(draw=slice(len(each))).copy(data=each)).to_dataset(
            name="null_signal_band"
        )
        for ds, each in zip(each_antenna(posterior.reset_coords(drop=True)), worlds.signals, strict=True)
    ]
    return together(bands).assign(
        log_bayes_null_draws=("null_draw", worlds.log_bayes),
        null_log_evidence=("null_fit", worlds.log_evidence),
        null_max_log_likelihood=("null_fit", worlds.max_log_likelihood),
    )


def _nulls(
    antennas: Antennas, options: ModelOptions, seed: int, draw: int, typical: bool = False
) -> list[xr.Dataset]:
    nulls = []
    for position, ds in enumerate(antennas):
        with blaming_antenna(position, len(antennas)):
            nulls.append(null_data(ds, options, seed, draw, position, typical))
    return nulls


def failure(reason: str) -> xr.Dataset:
    """What stands in for a fit that gave no result."""
    missing = dict.fromkeys([*_EVIDENCE, "max_log_likelihood"], np.nan)
    return xr.Dataset({**missing, "converged": np.int8(0)}, attrs={"faults": reason, "failed": 1})


def band(spectra: xr.DataArray) -> xr.DataArray:
    """The median and the ends of the 68% and 95% intervals in each channel."""
    quantiles = np.quantile(spectra.transpose(..., "freq"), BAND_LEVELS, axis=0)
    coords = {"level": list(BAND_LEVELS), "freq": spectra.freq.variable}
    return xr.DataArray(quantiles, coords, ("level", "freq"), attrs=spectra.attrs)


def mean_residual(posterior: xr.Dataset) -> xr.Dataset:
    """The best fit's `residual(freq)`, averaged over any times, and its `residual_weight`."""
    weight = kept_weights(posterior)
    residual = (posterior.antenna_temperature - posterior.model_temperature).where(weight > 0)
    times = [dim for dim in residual.dims if dim != "freq"]
    total = weight.sum(times)
    mean = (residual * weight).sum(times) / total.where(total > 0)
    return xr.Dataset(
        {
            "residual": ("freq", mean.to_numpy(), {"long_name": "residual", "units": "K"}),
            "residual_weight": ("freq", total.to_numpy(), {"units": "1"}),
        },
        {"freq": posterior.freq.variable},
    )


def _digest(posterior: xr.Dataset, options: ModelOptions, main: bool) -> xr.Dataset:
    quantile = residual_quantile(posterior, options.noise) if main else np.nan
    posterior = posterior.reset_coords(drop=True)
    kept = posterior[[*_EVIDENCE, "max_log_likelihood", "converged"]]
    if "beta" in posterior:
        kept = kept.assign(beta_mean=posterior.beta.mean("draw"), beta_sd=posterior.beta.std("draw"))
    kept = kept.assign(together([_spectra(ds, main) for ds in each_antenna(posterior)]).data_vars)
    if not main or options.signal is None:
        return kept
    free = [name for name in posterior.attrs["parameters"].split() if name in options.signal.priors]
    kept = kept.assign({name: posterior[name] for name in free}).assign(residual_quantile=quantile)
    kept["correlated"] = np.int8(any(map(is_correlated, each_antenna(posterior))))
    return kept.assign_attrs(parameters=" ".join(free), prior_edges=posterior.attrs["prior_edges"])


def _spectra(posterior: xr.Dataset, main: bool) -> xr.Dataset:
    """What is kept on one antenna's channels."""
    if "signal_temperature" not in posterior:
        return xr.Dataset()
    kept = xr.Dataset({"signal_band": band(posterior.signal_temperature)})
    if not main:
        return kept
    curves = posterior.signal_temperature.isel(draw=slice(CURVES)).rename(draw="curve")
    return kept.assign(mean_residual(posterior).variables).assign(signal_temperature=curves)


def _without_signal(antennas: Antennas, model: dict[str, Any]) -> dict[str, Any]:
    options = model_options(**model)
    own, (paper, named) = getattr(options.signal, "priors", {}), prior_choice(options.priors)
    others = {name: prior for name, prior in named.items() if name not in own}
    if extra := catalogue.components(options.components):
        priors = {
            each.name: each.priors[0]
            for each in build_model(antennas, options).parameters
            if each.name in own
        }
        extra = [each.without_signal(priors) for each in extra]
    model = {name: value for name, value in model.items() if name not in ("physics", "ingredients")}
    return {**model, "signal": None, "components": extra, "priors": ["paper", others] if paper else others}


@contextmanager
def _by_value(options: ModelOptions) -> Iterator[None]:
    """Pickle a user's own modules by value. A worker may lack them, or hold them with older globals."""
    objects = [getattr(each, "spectrum", each) for each in options.parts]
    code = [getattr(item, "func", item) for each in objects for item in (each, *vars(each).values())]
    installed = (sys.prefix, sys.base_prefix, site.getusersitepackages(), str(Path(__file__).parents[1]))
    modules = {
        module
        for each in code
        if (module := sys.modules.get(getattr(each, "__module__", "")))
        if not (getattr(module, "__file__", None) or sys.prefix).startswith(installed)
        if module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    }
    with ExitStack() as undo:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            undo.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


class Plan:
    """`fit`'s keywords, checked once, from which the jobs of a study are made."""

    def __init__(
        self, sampler: Any = "auto", precision: float = PRECISION, seed: int = 0, **model: Any
    ) -> None:
        check_sampler(sampler, precision)
        self.options = model_options(**model)
        if self.options.signal is None:
            raise InputError("Validation compares fits with and without a signal, so signal cannot be None.")
        self.signal = self.options.signal
        self.seed = whole_number("seed", seed, least=0)
        self._model, self._sampling = model, {"sampler": sampler, "precision": precision}
        with _by_value(self.options):
            self._packed = cloudpickle.dumps((self._sampling, model))
            # Signals are known by their spectra, which need no pickle to stay the same.
            self._parts = [
                cloudpickle.dumps(each) for each in self.options.parts if not hasattr(each, "spectrum")
            ]

    def check(self, antennas: Antennas) -> None:
        """Raise here what would otherwise fail in every fit."""
        build_model(antennas, model_options(**self._model | implied_model(antennas, self._model)))
        if any(map(has_budget, antennas)):
            return
        nulls = _nulls(antennas, self.options, self.seed, 0)
        build_model(nulls, model_options(**_without_signal(antennas, self._model)))

    def token(self, antennas: Antennas) -> str:
        """A name that differs for any other Datasets, order, model, sampler or seed."""
        chosen = [getattr(self.options, name) for name in ("signal", "systematic", "priors", "physics")]
        channels = [averaging.channel_freq(ds).to_numpy().astype(float) for ds in antennas]
        return " ".join(
            fingerprint([ds, chosen, self._parts, self._sampling, self.seed], freq)
            for ds, freq in zip(antennas, channels, strict=True)
        )

    def pair(self, antennas: Antennas, name: str, null_draw: int | None, whole: bool = False) -> list[Job]:
        """The fits with and without the signal. `name` must tell these data and this plan from any other."""
        return [
            Job(
                fingerprint([name, null_draw, with_signal, whole and with_signal]),
                antennas,
                self._packed,
                self.seed,
                with_signal,
                null_draw,
                whole and with_signal,
            )
            for with_signal in (True, False)
        ]

    def nulls(self, antennas: Antennas, name: str, draws: range) -> list[Job]:
        """Pairs of jobs that give the evidences of these `draws` of noise."""
        size = 1
        if len(draws) > 1 and self._sampling["sampler"] == "auto":
            model = model_for(antennas, self._model)
            size = 1 if model.problem.costly or has_beam_modes(model) else _SHARED
        runs = [draws[start : start + size] for start in range(0, len(draws), size)]
        return [
            replace(job, key=fingerprint([job.key, len(own)]), shared=own) if len(own) > 1 else job
            for own in runs
            for job in self.pair(antennas, name, own[0])
        ]

    def jobs(self, antennas: Antennas, name: str, null_draws: int | None, whole: bool = False) -> list[Job]:
        """The pair of fits to the data, then those to null data, if the first has no worlds."""
        count = None if null_draws is None else whole_number("null_draws", null_draws)
        main, plain = self.pair(antennas, name, None, whole)
        if any(map(has_budget, antennas)):
            return [replace(main, key=fingerprint([main.key, count]), worlds=count or WORLDS), plain]
        if count is None:
            return [
                main,
                plain,
                *(replace(job, typical=True) for job in self.pair(antennas, f"{name} typical", 0)),
            ]
        return [main, plain, *self.pair(antennas, name, 0), *self.nulls(antennas, name, range(1, count))]
