"""Bayesian model averaging over the validated partitions."""

from collections.abc import Hashable

import numpy as np
import xarray as xr
from scipy import special

from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.samplers.weights import systematic_counts

MODEL_DIMS = ("scheme", "n")


def one_window(table: xr.Dataset) -> xr.Dataset:
    """The table on (scheme, n), once it is known to be a sweep of one data set."""
    if "status" not in table or not set(MODEL_DIMS) <= set(table.coords):
        raise InputError("This needs the table of .reach.sweep().")
    if extra := set(map(str, table.status.dims)) - set(MODEL_DIMS):
        raise InputError(
            f"Evidences of different data do not compare. Select one entry of {', '.join(sorted(extra))}."
        )
    return table.expand_dims([dim for dim in MODEL_DIMS if dim not in table.dims])


def model_weights(table: xr.Dataset) -> xr.DataArray:
    """Each model's share of the evidence of those that passed validation."""
    table = one_window(table)
    passed = (table.status == "passed").transpose(*MODEL_DIMS)
    if not passed.any():
        statuses, counts = np.unique(table.status.astype(str), return_counts=True)
        tally = ", ".join(f"{count} {status}" for status, count in zip(statuses, counts, strict=True))
        raise InputError(
            f"No model passed validation ({tally}), so there is no signal to trust. "
            "Try more regions, other schemes or another window."
        )
    weights = special.softmax(np.where(passed, table.log_evidence.transpose(*MODEL_DIMS), -np.inf))
    return xr.DataArray(weights, passed.coords, MODEL_DIMS, attrs={"long_name": "model weight", "units": "1"})


def average_models(table: xr.Dataset, seed: int = 0) -> xr.Dataset:
    """The signal's posterior, averaged over the models that passed validation and weighted by evidence.

    Returns
    -------
    Dataset
        Equal-weight draws of the signal's parameters, `signal_temperature(curve, freq)`,
        `model_weight(scheme, n)`, and the `log_evidence` of the mixture.

    Raises
    ------
    InputError
        If no model passed.
    """
    weights, table = model_weights(table), one_window(table)
    rng = np.random.default_rng(seed)
    names = [name for name, each in table.data_vars.items() if {"draw", "curve"} & set(each.dims)]
    result = table[names]
    mixed: dict[Hashable, xr.Variable] = {}
    for dim in ("draw", "curve"):
        count = table.sizes[dim]
        chosen = rng.permutation(
            np.repeat(np.arange(weights.size), systematic_counts(weights.values.ravel(), count, rng))
        )
        positions = (*np.unravel_index(chosen, weights.shape), np.arange(count))
        picks = {name: xr.Variable(dim, at) for name, at in zip((*MODEL_DIMS, dim), positions, strict=True)}
        mixed |= {name: table[name].variable.isel(picks) for name in names if dim in table[name].dims}
    evidences = table.log_evidence.transpose(*MODEL_DIMS).to_numpy()[weights.to_numpy() > 0]
    truths = {
        name: each.variable.isel(dict.fromkeys(MODEL_DIMS, 0), missing_dims="ignore")
        for name, each in table.data_vars.items()
        if str(name).startswith("true_")
    }
    passed = int((table.status == "passed").sum())
    return label(
        result.assign(mixed | truths).assign(
            model_weight=weights, log_evidence=special.logsumexp(evidences) - np.log(passed)
        )
    )
