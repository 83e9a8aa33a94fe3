"""The beam's error, along the modes of its ensemble: the data are the model + H z, with z standard normal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.components.base import Component, Stage
from xr21cm.components.draft import Draft
from xr21cm.components.measurement import Measurement
from xr21cm.components.world import World
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, in_units
from xr21cm.models.beam_marginal import BeamModel
from xr21cm.models.noise import GaussianNoise
from xr21cm.models.priors import Normal
from xr21cm.models.terms import Variation, scaled_term

MAX_SAMPLED_MODES = 32
_TYPICAL_INDEX = 2.55
_STREAM = 2


@dataclass(frozen=True)
class BeamModes(Component):
    """A fit allows for the `count` strongest modes, or all. A simulation takes `values`, or draws them."""

    count: int | None = None
    values: Any = True
    name, stage = "beam-modes", Stage.MARGINAL

    def check(self, measurements: Sequence[Measurement]) -> None:
        if self.count and not any("kernel_per_mode" in each.ds for each in measurements):
            raise InputError("beam_modes needs an ensemble. Give xr21cm.observe beam_ensemble=.")

    def build(self, draft: Draft) -> None:
        if "kernel_per_mode" not in draft.measurement.ds:
            return
        draft.free_fixed_emission()
        if not (variations := _strongest(draft, self.count)):
            return
        draft.sample_linear_parts()
        if isinstance(draft.noise, GaussianNoise):
            weight, middle = draft.measurement.weight, draft.registry.middle()
            draft.assembled = BeamModel(draft.data, weight, draft.terms, variations, draft.noise, middle)
            return
        count = variations[0].template.shape[-1]
        if count > MAX_SAMPLED_MODES:
            raise InputError(
                f"With RFI or heavy tails the beam's modes are sampled, and {count} are too many. Give "
                f"beam_modes={MAX_SAMPLED_MODES} or fewer, or flag the data and fit with Gaussian noise."
            )
        priors = [Normal(0.0, 1.0)] * count
        z = draft.registry.declare("beam_coefficient", priors, "inner", dim="mode", owner=draft.owner)
        draft.terms += [scaled_term(draft.terms, each, z, 0.0) for each in variations]

    def simulate(self, world: World) -> None:
        if "beam_ensemble" not in world.stated.variables:
            raise InputError("beam_error needs the beam's modes. Give xr21cm.observe beam_ensemble=.")
        count, drawn = world.stated.sizes["beam_mode"], isinstance(self.values, bool | np.bool_)
        z = world.rng(_STREAM).standard_normal(count) if drawn else in_units(self.values, "1", "beam_error")
        if z.shape != (count,) or not np.isfinite(z).all():
            raise InputError(f"beam_error must be True, or {count} coefficients: one for each beam.")
        attrs = {"long_name": "injected beam modes", "units": "1"}
        world.truth["true_beam_error"] = world.beam_error = xr.DataArray(z, dims="beam_mode", attrs=attrs)


def _strongest(draft: Draft, count: int | None) -> list[Variation]:
    """The response to the `count` combinations of modes that change the data most, strongest first."""
    ds = draft.measurement.ds
    if "beam_mode" not in ds.kernel_per_mode.dims or ds.sizes["beam_mode"] != ds.kernel.attrs.get(
        "beam_modes", ds.sizes["beam_mode"]
    ):
        raise InputError("The beam_mode axis was cut. Keep it whole, and fit with beam_modes= instead.")
    variations = draft.variations("mode", "beam_mode")
    slope = next(
        (each.template for each in variations if draft.terms[each.source].variable == "kernel"), None
    )
    if slope is None:
        return []
    rotation = _principal_axes(draft.measurement, slope)[:, :count]
    return [Variation(source, template @ rotation) for source, template in variations]


def _principal_axes(measurement: Measurement, slope: Floats) -> Floats:
    spectrum = (measurement.freq / float(measurement.ds.reference_freq)) ** -_TYPICAL_INDEX
    used = measurement.weight > 0
    each = (
        slope[used] * (np.sqrt(measurement.weight)[..., None] * spectrum[:, None])[used][..., None, None]
    ).sum(1)
    whole, apart = each.sum(axis=1), each.reshape(-1, slope.shape[-1])
    # Regions differ in index, so a tenth of what cancels between them may still show.
    power, axes = np.linalg.eigh(whole.T @ whole + 0.01 * apart.T @ apart)
    return axes[:, power > 1e-15 * power[-1]][:, ::-1]
