"""The terms of everything that an antenna sees through its beam."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from xr21cm.components.measurement import Measurement
from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.fitting.options import ModelOptions
from xr21cm.models import foregrounds
from xr21cm.models.parameters import Parameter, Registry
from xr21cm.models.point_sources import POINT_SOURCES
from xr21cm.models.priors import Normal, Uniform
from xr21cm.models.terms import Term, regions_term, spectrum_formula

SCALE_PRIOR = Normal(1.0, 0.1)
ZERO_LEVEL_AT_408 = 2.0  # K: the deviation of the prior on a base map's offset


class Sky(NamedTuple):
    """Terms, each with the name of the variable that is its template, and the emission with no parameter."""

    terms: list[Term]
    names: list[str]
    fixed: Floats


def members(ds: xr.Dataset, name: str) -> list[str]:
    """The dimensions of a template that count its members."""
    return [dim for dim in ("region", "amplitude_region") if name in ds and dim in ds[name].dims]


def _check_kernel(ds: xr.Dataset) -> None:
    if "kernel" not in ds or "region" not in ds.kernel.dims or "reference_freq" not in ds.variables:
        raise InputError(
            "The regions foreground needs kernel(freq, region) and reference_freq. Call "
            ".reach.partition(...).reach.kernel(), or name a smooth foreground such as 'edges-linear'."
        )
    for dim in ("region", "amplitude_region"):
        if ds.kernel.attrs.get(f"{dim}s", ds.kernel.sizes.get(dim)) != ds.kernel.sizes.get(dim):
            raise InputError(
                f"The {dim} axis was cut, so part of the sky is missing. Partition again instead."
            )
    needs = ds.kernel.attrs.get("needs", "").split()
    if missing := [name for name in needs if name not in ds.variables]:
        raise InputError(
            f"The kernel of this beam and its surroundings needs {' and '.join(missing)}. Keep them."
        )
    if "lst" in ds.antenna_temperature.dims and "lst" not in ds.kernel.dims:
        raise InputError("The data are resolved in lst, but the kernel is not. Call .reach.kernel() again.")
    for name in ("kernel", *(name for name in needs if "kernel" in name or "sky_fraction" in name)):
        if ("subchannel" in ds.dims) != ("subchannel" in ds[name].dims):
            raise InputError(f"The data are binned in freq, but {name} is not. Call .reach.kernel() again.")


def _regions(measurement: Measurement, registry: Registry, prior: Uniform) -> Sky:
    ds = measurement.ds
    _check_kernel(ds)
    beta = registry.declare("beta", [prior] * ds.sizes["region"], "inner", dim="region")
    x = measurement.freq / float(ds.reference_freq)
    factors: dict[str, Parameter | None] = {"kernel": None}
    if "amplitude_region" in ds.kernel.dims:
        priors = [SCALE_PRIOR] * ds.sizes["amplitude_region"]
        factors = {"kernel": registry.declare("scale", priors, "inner", dim="amplitude_region")}
        if "uniform_kernel" in ds:
            zero_level = Normal(0.0, ZERO_LEVEL_AT_408 * (float(ds.reference_freq) / 408) ** -2.5)
            factors["uniform_kernel"] = registry.declare("sky_offset", zero_level, "inner", units="K")
    terms = [
        regions_term(measurement.template(ds[name], *members(ds, name)), x, beta, factor)
        for name, factor in factors.items()
    ]
    return Sky(terms, list(factors), measurement.per_datum("offset", T_CMB))


def _smooth(measurement: Measurement, options: ModelOptions, registry: Registry, owner: int | None) -> Sky:
    name = str(options.foreground)
    template, x = measurement.sky_fraction, measurement.freq / foregrounds.CENTRE
    term, floor = foregrounds.FOREGROUNDS[name](
        template, x, foregrounds.check_terms(name, options.terms), registry, owner
    )
    open_sky = template.sum(axis=(2, 3))
    ground = measurement.per_datum("offset", 0.0) - T_CMB * open_sky if "offset" in measurement.ds else 0.0
    return Sky([term], ["sky_fraction"], floor * open_sky + ground)


def build_sky(
    measurement: Measurement, options: ModelOptions, registry: Registry, index: Uniform, owner: int | None
) -> Sky:
    """The foreground, the point sources and, last, the signal."""
    sky = Sky([], [], np.zeros_like(measurement.data))
    if options.foreground == "regions":
        sky = _regions(measurement, registry, index)
    elif options.foreground is not None:
        sky = _smooth(measurement, options, registry, owner)
    formulas = []
    if options.point_sources:
        formulas.append(spectrum_formula(POINT_SOURCES, measurement.freq, registry, "inner"))
    if options.signal is not None:
        formulas.append(spectrum_formula(options.signal, measurement.freq, registry))
    sky.terms.extend(Term(measurement.sky_fraction, None, formula) for formula in formulas)
    sky.names.extend(["sky_fraction"] * len(formulas))
    return sky
