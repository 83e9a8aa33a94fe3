"""Whether an emulator's posterior can be trusted (Dorigo Jones et al. 2023; Bevins et al. 2025)."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array

from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.fitting import export
from xr21cm.fitting.correction import correct, full_model
from xr21cm.fitting.fit import fit
from xr21cm.fitting.stored import keywords_like, model_like
from xr21cm.samplers.compiling import compiled, in_batches
from xr21cm.samplers.evidence import reweighting
from xr21cm.samplers.problem import Problem

FITS = ("emulator", "corrected", "full")
_SAMPLING = ("sampler", "precision", "seed", "progress")
_MEANINGS = {
    "emulation_bias": "distance of the emulator's mean from the full model's, in the latter's deviations",
    "corrected_bias": "emulation_bias after the correction",
    "true_bias": "distance of the full model's mean from the truth, in its deviations",
    "log_bayes_factor": "ln Z of the emulator minus that of the full model",
    "corrected_log_bayes_factor": "log_bayes_factor after the correction",
    "kl_divergence": "Kullback-Leibler divergence of the full posterior from the emulator's",
    "kl_bound": "half the squared error of the emulator in units of the noise, over the posterior",
    "deviation": "deviation of the full posterior",
    "distance": "rms distance of the full posterior from the truth",
    "reweighting_efficiency": "effective share of the reweighted points",
}


def _logged(posterior: xr.Dataset, column: str) -> bool:
    return column in posterior and posterior[column].attrs.get("scale") == "log"


def _moments(posterior: xr.Dataset, like: xr.Dataset) -> tuple[Floats, Floats, Floats, float]:
    """Each parameter's mean, deviation and truth, on the scales of `like`, and the independent points."""
    columns = like.parameter.to_numpy().tolist()
    logged = np.array([_logged(like, column) for column in columns])
    truth = [float(posterior.get(f"true_{column}", np.nan)) for column in columns]
    values = np.vstack([truth, posterior.point_values.sel(parameter=columns).transpose("point", ...)])
    values[:, logged] = np.log10(values[:, logged])
    weights = posterior.point_weight.to_numpy()
    mean = np.average(values[1:], axis=0, weights=weights)
    deviation = np.sqrt(np.average((values[1:] - mean) ** 2, axis=0, weights=weights))
    size = reweighting.independent_points(weights, json.loads(posterior.attrs["diagnostics"]))
    return mean, deviation, values[0], size


def _described(ds: xr.Dataset) -> xr.Dataset:
    ds = label(ds)
    for name, text in _MEANINGS.items():
        for own, meaning in (name, text), (f"{name}_error", f"Monte Carlo error of {name}"):
            if own in ds:
                ds[own].attrs = {"long_name": meaning}
    return ds


def bias(posterior: xr.Dataset, full: xr.Dataset) -> xr.Dataset:
    """Compare an emulator's posterior with the `full` model's, for the same data and priors.

    Returns
    -------
    xarray.Dataset
        `log_bayes_factor`, and along `parameter` the `emulation_bias` and `true_bias`, each with its Monte
        Carlo `_error`. Also the full posterior's `deviation` and rms `distance` from the truth. Log-uniform
        parameters count in log10, and what needs an unknown truth is NaN.
    """
    names = [set(export.parameter_names(each)) for each in (posterior, full)]
    if names[0] != names[1] or posterior.sizes["parameter"] != full.sizes["parameter"]:
        raise InputError("The two posteriors have different free parameters. Fit both with the same.")
    mean, deviation, truth, size = _moments(full, full)
    own_mean, own_deviation, _, own_size = _moments(posterior, full)
    shift, miss = np.abs(own_mean - mean) / deviation, np.abs(mean - truth) / deviation
    columns = {
        "emulation_bias": shift,
        "emulation_bias_error": np.sqrt(
            (own_deviation / deviation) ** 2 / own_size + (1 + shift**2 / 2) / size
        ),
        "true_bias": miss,
        "true_bias_error": np.sqrt((1 + miss**2 / 2) / size),
        "deviation": deviation,
        "distance": np.hypot(mean - truth, deviation),
    }
    variables = {
        **{name: ("parameter", values) for name, values in columns.items()},
        "log_bayes_factor": float(posterior.log_evidence - full.log_evidence),
        "log_bayes_factor_error": float(np.hypot(posterior.log_evidence_error, full.log_evidence_error)),
    }
    return _described(xr.Dataset(variables, {"parameter": full.parameter.to_numpy()}))


@compiled
def _residuals(problem: Problem, z: Array) -> tuple[Array, Array]:
    """ln L, and the residuals in units of the noise."""

    def one(z: Array) -> tuple[Array, Array]:
        misfits = problem.residuals(z)
        return problem.log_likelihood(z, misfits), jnp.concatenate(misfits) * problem.weights(z, misfits)

    return jax.vmap(one)(z)


def _divergence(
    full: xr.Dataset, data: Any, models: Sequence[dict[str, Any]], table: xr.Dataset
) -> dict[str, float]:
    """The KL divergence and its bound, from both `models` at points of the full posterior."""
    found = []
    with jax.enable_x64(True):
        for keywords in models:
            model, run = model_like(full, data, keywords_like(full, keywords))
            # One seed picks the same points for both.
            few = reweighting.thinned(run, reweighting.POINTS, np.random.default_rng(0))
            found.append(in_batches(partial(_residuals, model.problem), few.z, 128))
    (emulated, emulated_rows), (exact, exact_rows) = found
    weights, size = few.weights / few.weights.sum(), few.diagnostics["independent_points"]
    mean_gain = weights @ (exact - emulated)
    influence = exact - emulated - mean_gain
    back, _ = reweighting.reweighted(few, lambda _: np.asarray(emulated))
    if back is None:
        log_bayes, error = float(table.log_bayes_factor), float(table.log_bayes_factor_error)
    else:
        # Where the posteriors overlap, the same points give ln B too, and most of the error cancels.
        log_bayes, error = back.log_evidence - few.log_evidence, 0.0
        influence += back.weights / weights - 1
    return {
        "kl_divergence": mean_gain + log_bayes,
        "kl_divergence_error": np.sqrt(weights @ influence**2 / size + error**2),
        "kl_bound": weights @ ((exact_rows - emulated_rows) ** 2).sum(axis=1) / 2,
    }


def _one_level(data: Any, emulator: Any, model: Any, keywords: dict[str, Any]) -> xr.Dataset:
    sampling = {name: keywords[name] for name in _SAMPLING if name in keywords}
    shared = {name: value for name, value in keywords.items() if name not in _SAMPLING}
    seed = sampling.pop("seed", 0)
    emulated = fit(data, signal=emulator, seed=seed, **sampling, **shared)
    model = full_model(emulated) if model is None else model
    exact = {**shared, "signal": model}
    # With a seed in common, the fits would agree better than their Monte Carlo errors say.
    full = fit(data, seed=seed + 1, **sampling, **keywords_like(emulated, exact))
    corrected = correct(emulated, data, seed=seed + 2, progress=sampling.get("progress"), **exact)
    table, after = bias(emulated, full), bias(corrected, full)
    names = export.parameter_names(full)
    kept = [*names, "log_evidence", "log_evidence_error", "converged"]
    posteriors = xr.concat([each[kept] for each in (emulated, corrected, full)], "fit")
    found: dict[Any, Any] = {
        **{f"corrected_bias{end}": after[f"emulation_bias{end}"] for end in ("", "_error")},
        **{f"corrected_log_bayes_factor{end}": after[f"log_bayes_factor{end}"] for end in ("", "_error")},
        **_divergence(full, data, [{**shared, "signal": emulator}, exact], table),
        **{f"true_{name}": full[f"true_{name}"] for name in names if f"true_{name}" in full},
        "reweighting_efficiency": corrected.reweighting_efficiency,
        "correction": corrected.attrs["correction"],
    }
    table = table.assign(found).assign(posteriors.assign_coords(fit=list(FITS)).data_vars)
    return table.assign_attrs(
        parameters=" ".join(names), emulator=emulated.attrs["signal"], model=full.attrs["signal"]
    )


def validate_emulator(
    data: Any, emulator: Any = "emulator", model: Any = None, **keywords: Any
) -> xr.Dataset:
    """Fit with an emulator and with the full model, correct the former, and compare the three posteriors.

    Parameters
    ----------
    data
        As for `fit`, or a dict of such data by their noise level in K.
    emulator
        Any emulator. The default is the shipped one.
    model
        The full model. The default is ours, with the physics that the emulator was trained on.
    **keywords
        Those of `fit`, apart from `signal`.

    Returns
    -------
    xarray.Dataset
        What `.reach.bias` gives; `corrected_bias`, `corrected_log_bayes_factor` and `kl_divergence`, with
        their `_error`s; `kl_bound`; `reweighting_efficiency` and `correction`; and along `fit` each
        posterior's draws, `log_evidence` and `converged`. A dict adds the dimension `noise_level`.
    """
    if "signal" in keywords:
        raise InputError("There are two signals here. Give them as emulator= and model=.")
    if not isinstance(data, dict):
        return _described(_one_level(data, emulator, model, keywords))
    if not data or not all(isinstance(level, int | float) and level > 0 for level in data):
        raise InputError("The keys of data must be noise levels in K, as in {0.025: [spectrum, galaxies]}.")
    levels = sorted(data)
    tables = [_one_level(data[level], emulator, model, keywords) for level in levels]
    varying = [
        name for name in tables[0].data_vars if not str(name).startswith("true_") or "bias" in str(name)
    ]
    stacked = xr.concat(tables, "noise_level", data_vars=varying, compat="override", coords="minimal")
    return _described(stacked.assign_coords(noise_level=levels))
