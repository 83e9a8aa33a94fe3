"""Spectral curvature: the sky's emission is multiplied by exp(curvature ln^2(freq / reference_freq))."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array

from xr21cm.components.base import Component, Stage
from xr21cm.components.draft import Draft
from xr21cm.components.world import World
from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import in_units
from xr21cm.models.priors import Normal
from xr21cm.models.terms import Formula, keys_of

PRIOR = Normal(0.0, 0.1)


def _factor(log_x: Array, curvature: Array) -> Array:
    return jnp.exp(log_x[:, None] ** 2 * curvature)


@dataclass(frozen=True)
class Curvature(Component):
    """One curvature for the sky, or one for each region if `by_region`. A simulation takes their `value`."""

    value: Any = None
    by_region: bool = False
    name, stage = "curvature", Stage.SPECTRAL_SHAPE

    def build(self, draft: Draft) -> None:
        ds = draft.measurement.ds
        if not any(term.variable == "kernel" for term in draft.terms):
            raise InputError("Curvature needs foreground='regions'. A smooth foreground has terms for it.")
        priors, dim = ([PRIOR] * ds.sizes["region"], "region") if self.by_region else ([PRIOR], None)
        keys = keys_of(draft.registry.declare("curvature", priors, "inner", dim=dim))
        log_x = np.log(draft.measurement.freq.ravel() / float(ds.reference_freq))
        draft.multiply(Formula(log_x, _factor, keys), ["foreground"])

    def simulate(self, world: World) -> None:
        values, respond = in_units(self.value, "1", "curvature"), world.respond
        if values.shape not in ((), (world.stated.sizes.get("region"),)) or not np.isfinite(values).all():
            raise InputError(
                "Give the curvature a value: one number, or after a partition one for each region."
            )
        log_x = np.log(world.channels / float(world.stated.reference_freq))
        world.truth["true_curvature"] = ("region",) * values.ndim, values, {"units": "1"}

        def curved(ds: xr.Dataset, directivity: xr.DataArray) -> Any:
            regions = range(values.size) if values.ndim else ()
            skies = [ds.sky_temperature.where(ds.region_index == k, T_CMB) for k in regions] or [
                ds.sky_temperature
            ]
            seen = [respond(ds.assign(sky_temperature=each), directivity) for each in skies]
            parts = (
                each.emission * np.exp(value * log_x**2)
                for each, value in zip(seen, values.flat, strict=True)
            )
            return seen[0]._replace(emission=sum(parts, xr.DataArray(0.0)))

        world.respond = curved
