"""Terms for what is uncertain about an antenna: its soil and its beam.

The templates are linear in the soil's reflectivity and in each mode of the beam, and a Dataset holds their
slopes as `<template>_per_reflectivity` and `<template>_per_mode`.
"""

import numpy as np

from xr21cm.components.measurement import Measurement
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.fitting.sky_terms import Sky, members
from xr21cm.models.parameters import Registry
from xr21cm.models.priors import Normal, Uniform
from xr21cm.models.terms import Term, Variation, constant_term, scaled_term

SOIL_TEMPERATURE_SPAN = 100.0  # K either side of the stated one
MAX_SAMPLED_MODES = 32
_TYPICAL_INDEX = 2.55
_ROUNDING = 1e-12


def with_offset_term(sky: Sky) -> Sky:
    """`sky` with its fixed emission as the last term, so that it can vary like the others."""
    term = constant_term(sky.fixed)
    return Sky([*sky.terms, term], [*sky.names, "offset"], np.zeros_like(sky.fixed))


def _variations(measurement: Measurement, sky: Sky, cause: str, *dims: str) -> list[Variation]:
    found = []
    for source, (term, name) in enumerate(zip(sky.terms, sky.names, strict=True)):
        slope = measurement.template(
            measurement.ds[f"{name}_per_{cause}"], *members(measurement.ds, name), *dims
        )
        slope = slope[:, :, : term.template.shape[2]].reshape(*term.template.shape, -1)
        if np.nanmax(np.abs(slope)) > _ROUNDING:
            found.append(Variation(source, slope))
    return found


def soil_terms(measurement: Measurement, sky: Sky, registry: Registry, owner: int | None) -> list[Term]:
    """The terms that follow `sky`'s, to move the soil from its stated temperature and reflectivity."""
    ds = measurement.ds
    if "ground_temperature" not in ds.variables:
        return []
    stated = float(ds.ground_temperature)
    prior = Uniform(max(stated - SOIL_TEMPERATURE_SPAN, 0), stated + SOIL_TEMPERATURE_SPAN)
    temperature = registry.declare("soil_temperature", prior, "inner", units="K", owner=owner).within(
        0, np.inf
    )
    if "ground_fraction" in ds:
        share = measurement.per_datum("ground_fraction", 0.0)
    else:
        share = 1 - measurement.sky_fraction.sum(axis=(2, 3))
    first, offset = len(sky.terms), sky.names.index("offset")
    emitting = Variation(offset, share[:, :, None, None, None])
    terms = [scaled_term(sky.terms, emitting, temperature, stated)]
    if "ground_reflectivity" not in ds.variables:
        return terms
    reflectivity = registry.declare("soil_reflectivity", Uniform(0, 1), "inner", owner=owner).within(0, 1)
    stated = float(ds.ground_reflectivity)
    # What the soil reflects, it does not emit.
    terms[0] = terms[0]._replace(template=(1 - stated) * terms[0].template)
    variations = [*_variations(measurement, sky, "reflectivity"), Variation(first, -emitting.template)]
    return terms + [scaled_term([*sky.terms, *terms], each, reflectivity, stated) for each in variations]


def beam_variations(measurement: Measurement, sky: Sky, count: int | None) -> list[Variation]:
    """The response to the `count` combinations of modes that change the data most, strongest first."""
    ds = measurement.ds
    if "beam_mode" not in ds.kernel_per_mode.dims or ds.sizes["beam_mode"] != ds.kernel.attrs.get(
        "beam_modes", ds.sizes["beam_mode"]
    ):
        raise InputError("The beam_mode axis was cut. Keep it whole, and fit with beam_modes= instead.")
    variations = _variations(measurement, sky, "mode", "beam_mode")
    if not variations or variations[0].source:
        return []
    rotation = _principal_axes(measurement, variations[0].template)[:, :count]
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


def sampled_beam_terms(
    sky: Sky, variations: list[Variation], registry: Registry, owner: int | None
) -> list[Term]:
    """The beam's modes as parameters, for noise under which they have no closed integral."""
    count = variations[0].template.shape[-1]
    if count > MAX_SAMPLED_MODES:
        raise InputError(
            f"With RFI or heavy tails the beam's modes are sampled, and {count} are too many. Give "
            f"beam_modes={MAX_SAMPLED_MODES} or fewer, or flag the data first and fit with Gaussian noise."
        )
    priors = [Normal(0.0, 1.0)] * count
    coefficient = registry.declare("beam_coefficient", priors, "inner", dim="mode", owner=owner)
    return [scaled_term(sky.terms, each, coefficient, 0.0) for each in variations]
