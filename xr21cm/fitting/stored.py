"""A finished posterior, read back as a model and a sampler's run."""

import ast
import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from xr21cm.core.errors import InputError
from xr21cm.core.migrations import migrated
from xr21cm.fitting.astrophysics import stored_model
from xr21cm.fitting.export import parameter_names
from xr21cm.fitting.model import Model, model_for
from xr21cm.fitting.options import ModelOptions
from xr21cm.models.priors import from_data, prior_choice
from xr21cm.samplers.result import Run

_WALL = 1e-15  # keeps a point that rounded onto a prior's edge at a finite z


def stored_priors(posterior: xr.Dataset) -> dict[str, Any]:
    """By each parameter's key: one prior, or a list of them."""
    return {
        key: list(map(from_data, own)) if isinstance(own, list) else from_data(own)
        for key, own in json.loads(migrated(posterior).attrs["priors"]).items()
    }


def _keyword(text: str) -> Any:
    try:
        return None if text == "none" else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def keywords_like(posterior: xr.Dataset, given: Mapping[str, Any]) -> dict[str, Any]:
    """The model keywords that gave `posterior`, apart from those `given`."""
    parameter_names(posterior)
    names = [each.name for each in fields(ModelOptions) if each.name != "priors"]
    keywords = {name: _keyword(posterior.attrs[name]) for name in names if name in posterior.attrs}
    by_name: dict[str, list[Any]] = {}
    for key, prior in stored_priors(posterior).items():
        by_name.setdefault(key.partition("@")[0], []).append(prior)
    # Antennas' priors differ only where each has its own default.
    priors = {name: own[0] for name, own in by_name.items() if all(each == own[0] for each in own)}
    priors = {name: np.array(own) if isinstance(own, list) else own for name, own in priors.items()}
    keywords |= stored_model(posterior, given)
    return {**keywords, **given, "priors": {**priors, **prior_choice(given.get("priors")).named}}


def model_like(posterior: xr.Dataset, data: Any, keywords: Mapping[str, Any]) -> tuple[Model, Run]:
    """The model of `data`, and the points of `posterior` in its coordinates. Their priors must agree."""
    model, stored = model_for(data, keywords), stored_priors(posterior)
    if unshared := set(model.labels) ^ set(posterior.parameter.to_numpy().tolist()):
        raise InputError(
            f"Only one of the two models has {', '.join(sorted(unshared))} free. Give the data that were "
            "fitted, and fix with priors= any parameter that the emulator was trained without."
        )
    shapes = []
    for each in filter(lambda each: each.free, model.parameters):
        own = stored[each.key]
        if list(each.priors) != (own if isinstance(own, list) else [own] * len(each.priors)):
            raise InputError(f"The prior of {each.name} differs from the fit's. Reweighting needs the same.")
        shapes += [prior.shape for prior in each.priors if not isinstance(prior, int | float)]
    bounded = np.array([shape.bounded for shape in shapes])
    values = posterior.point_values.sel(parameter=model.labels).transpose("point", ...).to_numpy()
    unit = np.column_stack([shape.position(own) for shape, own in zip(shapes, values.T, strict=True)])
    run = Run(
        posterior.attrs["sampler"],
        np.where(bounded, ndtri(unit.clip(_WALL, 1 - _WALL)), unit),
        posterior.point_log_likelihood.to_numpy(),
        posterior.point_weight.to_numpy(),
        float(posterior.log_evidence),
        float(posterior.log_evidence_error),
        json.loads(posterior.attrs["diagnostics"]),
        tuple(filter(None, [posterior.attrs["faults"]])),
    )
    return model, run
