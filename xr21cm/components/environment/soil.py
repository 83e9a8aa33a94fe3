"""Soil of unknown temperature and reflectivity: a share J of the beam sees (1 - R) T_soil + R <T_sky>."""

from collections.abc import Sequence

import numpy as np

from xr21cm.components.base import Component, Stage
from xr21cm.components.draft import Draft
from xr21cm.components.measurement import Measurement
from xr21cm.core.errors import InputError
from xr21cm.forward.budget import has_budget
from xr21cm.models.priors import Uniform
from xr21cm.models.terms import Variation, scaled_term

TEMPERATURE_SPAN = 100.0  # K either side of the stated one


class Soil(Component):
    """For fits. A simulation takes the soil from its observation."""

    name, stage = "soil", Stage.GROUND

    def check(self, measurements: Sequence[Measurement]) -> None:
        if not any("ground_temperature" in each.ds.variables for each in measurements):
            raise InputError(
                "soil=True needs a ground. Give xr21cm.observe ground= in K, and keep its variable."
            )

    def build(self, draft: Draft) -> None:
        measurement, ds, declare = draft.measurement, draft.measurement.ds, draft.registry.declare
        if "ground_temperature" not in ds.variables:
            return
        draft.free_fixed_emission()
        stated, reflected = float(ds.ground_temperature), float(ds.get("ground_reflectivity", 0))
        prior = Uniform(max(stated - TEMPERATURE_SPAN, 0), stated + TEMPERATURE_SPAN)
        temperature = declare("soil_temperature", prior, "inner", units="K", owner=draft.owner).within(
            0, np.inf
        )
        if "ground_fraction" in ds:
            share = measurement.per_datum("ground_fraction", 0.0)
        else:
            share = 1 - measurement.sky_fraction.sum(axis=(2, 3))
        share = (share[:, :, None, None] * draft.shares)[..., None]
        terms, first = draft.terms, len(draft.terms)
        # What the soil reflects, it does not emit.
        emitting = [
            Variation(k, (1 - reflected) * share) for k, term in enumerate(terms) if term.source == "fixed"
        ]
        terms += [scaled_term(terms, each, temperature, stated) for each in emitting]
        if "ground_reflectivity" in ds.variables:
            reflectivity = declare("soil_reflectivity", Uniform(0, 1), "inner", owner=draft.owner).within(
                0, 1
            )
            variations = draft.variations("reflectivity") + [
                Variation(k, -share) for k in range(first, len(terms))
            ]
            if has_budget(ds):
                # The sky is then part of the fixed emission, and as bright as the data say.
                slope, sky = (
                    measurement.template(ds[f"stated_emission{end}"]) for end in ("_per_reflectivity", "")
                )
                seen = np.nan_to_num(measurement.data - measurement.per_datum("offset", 0))
                slope = slope * (seen / np.maximum(sky.sum(axis=(2, 3)), 1e-300))[..., None, None]
                variations += [Variation(each.source, slope[..., None]) for each in emitting]
            terms += [scaled_term(terms, each, reflectivity, reflected) for each in variations]
