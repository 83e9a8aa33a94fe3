"""A sampler's points as the posterior Dataset."""

import json
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from scipy.special import ndtr

from xr21cm.core.antennas import owned
from xr21cm.core.conventions import label
from xr21cm.core.quantities import Floats
from xr21cm.fitting.edges import pressed_edges
from xr21cm.fitting.model import Model
from xr21cm.models.priors import LogUniform, to_data
from xr21cm.samplers.compiling import compiled, in_batches
from xr21cm.samplers.problem import Problem
from xr21cm.samplers.result import Run
from xr21cm.samplers.target import Target
from xr21cm.samplers.weights import effective_size, remoteness, systematic_counts

DRAWS = 4095
MAX_POINTS = 20_000
_SHARED_DIMS = {"draw", "region", "amplitude_region", "bound", "pixel", "sky_mode", "sky_freq"}


@compiled
def _values(problem: Problem, z: Any) -> dict[str, Any]:
    return jax.vmap(problem.values)(z)


@compiled
def _derived(problem: Problem, points: Any) -> tuple[list[dict[str, Any]], Any]:
    """What each block keeps of every point, and the features of the first. A point is its weight, then z."""

    def one(z: Any) -> tuple[list[dict[str, Any]], Any]:
        values, features = problem.values(z), problem.features(z, problem.hold(z))
        blocks = zip(problem.blocks, features, problem.misfits(features), strict=True)
        return [block.derived(values, own, misfit) for block, own, misfit in blocks], features

    derived, features = jax.vmap(one)(points[:, 1:])
    derived = [
        {
            name: jnp.tensordot(points[None, :, 0], each, 1) if name.startswith("mean_") else each
            for name, each in own.items()
        }
        for own in derived
    ]
    return derived, jax.tree.map(lambda part: part[:1], features)


def _parameter_variables(model: Model, draws: dict[str, Floats]) -> dict[str, Any]:
    """One variable for each name. An antenna's own are on `antenna`, and NaN where it lacks them."""
    variables = {}
    antennas = len(model.antennas)
    for name in dict.fromkeys(each.name for each in model.parameters):
        own = [each for each in model.parameters if each.name == name]
        dims, attrs = [own[0].dim] if own[0].dim else [], {"units": own[0].units}
        if own[0].role == "outer" and isinstance(own[0].priors[0], LogUniform):
            attrs["scale"] = "log"
        if own[0].owner is None:
            variables[name] = xr.Variable(("draw", *dims), draws[name], attrs)
            continue
        stacked = np.full((DRAWS, antennas, max(len(each.priors) for each in own)), np.nan)
        for each in own:
            stacked[:, each.owner, : len(each.priors)] = draws[each.key].reshape(DRAWS, -1)
        variables[name] = xr.Variable(("draw", "antenna", *dims), stacked if dims else stacked[..., 0], attrs)
    return variables


def _points(model: Model, run: Run, values: dict[str, Floats], rng: np.random.Generator) -> xr.Dataset:
    columns = [values[each.key].reshape(len(run.z), -1) for each in model.parameters if each.free]
    points = xr.Dataset(
        {
            "point_values": (("point", "parameter"), np.hstack(columns)),
            "point_weight": ("point", run.weights / run.weights.sum()),
            "point_log_likelihood": ("point", run.log_likelihood),
        },
        coords={"parameter": model.labels},
    )
    if run.log_likelihood_birth is not None:
        return points.assign(point_log_likelihood_birth=("point", run.log_likelihood_birth))
    if len(run.z) <= MAX_POINTS:
        return points
    copies = systematic_counts(run.weights, MAX_POINTS, rng)
    return points.assign(point_weight=("point", copies / MAX_POINTS)).isel(point=copies > 0)


def _described(model: Model, derived: list[dict[str, Floats]], features: Any) -> xr.Dataset:
    """Every part's data. Where a part has an owner, its names end in that antenna's position."""
    parts, described = [], []
    own_truths = {f"true_{each.name}" for each in model.parameters if each.owner is not None}
    for part, draws, own in zip(model.parts, derived, features, strict=True):
        found = part.describe(draws, jax.tree.map(lambda x: x[0], own))
        described += found if isinstance(found, list) else [(part.owner, found)]
    for owner, unlabelled in described:
        ds = label(unlabelled)
        if owner is not None:
            shared = {
                name
                for name, each in ds.variables.items()
                if each.dims and set(each.dims) <= _SHARED_DIMS - {"draw"}
            }
            shared |= {
                name for name in ds.data_vars if str(name).startswith("true_") and not ds[name].dims
            } - own_truths
            names = (
                {*ds.variables, *ds.dims}
                - shared
                - _SHARED_DIMS
                - {"healpix", "reference_freq", "error_budget"}
            )
            ds = owned(ds, owner, names)
        parts.append(ds)
    if len(parts) == 1:
        return parts[0]
    merged = xr.merge(parts, compat="override", join="exact")
    # Data sets that were simulated with different values have no one truth.
    truths = [(name, each) for ds in parts for name, each in ds.items() if str(name).startswith("true_")]
    return merged.drop_vars(
        {name for name, each in truths if not each.variable.equals(merged[name].variable)}
    )


def _statistics(run: Run) -> dict[str, Any]:
    weights, log_likelihood = run.weights[run.weights > 0], run.log_likelihood[run.weights > 0]
    mean = np.average(log_likelihood, weights=weights)
    return {
        "log_evidence": run.log_evidence,
        "log_evidence_error": run.error,
        "kl_divergence": mean - run.log_evidence,
        "dimensionality": 2 * np.average((log_likelihood - mean) ** 2, weights=weights),
        "effective_sample_size": effective_size(weights),
        "converged": np.int8(not run.faults),
    }


def _provenance(model: Model, run: Run) -> dict[str, str]:
    priors = {
        each.key: list(map(to_data, each.priors)) if len(set(each.priors)) > 1 else to_data(each.priors[0])
        for each in model.parameters
    }
    return {
        **model.options.described(),
        "sampler": run.sampler,
        "parameters": " ".join(dict.fromkeys(each.name for each in model.parameters if each.free)),
        "priors": json.dumps(priors),
        "diagnostics": json.dumps({name: float(f"{value:.4g}") for name, value in run.diagnostics.items()}),
        "faults": "; ".join(run.faults),
    }


def _draws(problem: Problem, run: Run, rng: np.random.Generator) -> Any:
    """The positions of equal-weight points. Ordering by remoteness gives each tail just its share of them."""
    order = np.argsort(remoteness(ndtr(run.z[:, problem.outer]), run.weights))
    shares = np.cumsum(run.weights[order])
    return rng.permutation(order[np.searchsorted(shares, shares[-1] * (np.arange(DRAWS) + 0.5) / DRAWS)])


def _at_draws(target: Target, best: Floats, z: Floats, chosen: Any) -> tuple[list[dict[str, Floats]], Any]:
    """`_derived` for the `chosen` of `z`, each distinct one computed once, and the features of the `best`."""
    distinct, places, counts = np.unique(chosen, return_inverse=True, return_counts=True)
    points = np.tile(np.append(0, best), (target.batch * (1 + len(distinct) // target.batch), 1))
    points[1 : 1 + len(distinct)] = np.column_stack([counts / DRAWS, z[distinct]])
    derived, features = in_batches(partial(_derived.launch, target.problem), points, target.batch)
    return [
        {name: each.sum(0) if name.startswith("mean_") else each[1 + places] for name, each in own.items()}
        for own in derived
    ], features


def posterior_dataset(model: Model, target: Target, run: Run) -> xr.Dataset:
    """Equal-weight draws, the weighted points, the evidence, the best fit and the data."""
    problem, rng = model.problem, target.rng
    best, max_log_likelihood = target.maximum(run.z, run.log_likelihood)
    chosen = _draws(problem, run, rng)
    values = in_batches(partial(_values.launch, problem), np.vstack([run.z, best]), 4096)
    derived, features = _at_draws(target, best, run.z, chosen)
    draws = _parameter_variables(model, {key: each[chosen] for key, each in values.items()})
    points = _points(model, run, {key: each[:-1] for key, each in values.items()}, rng)
    found = {
        "best_fit": (
            "parameter",
            np.concatenate([values[each.key][-1].ravel() for each in model.parameters if each.free]),
        ),
        "log_likelihood": ("draw", run.log_likelihood[chosen]),
        "max_log_likelihood": max_log_likelihood,
        "likelihood_calls": np.int64(target.calls),
    }
    posterior = _described(model, derived, features).assign(draws | _statistics(run))
    posterior = posterior.assign(points.variables).assign(found)
    edges = pressed_edges(posterior, model.parameters, model.options.signal)
    posterior.attrs = _provenance(model, run) | edges
    return label(posterior.drop_encoding())
