"""Regions of the sky, each with its own spectral index (Tutt et al. 2026, Eqs. 5 to 7).

With x = freq / reference_freq, index regions j and amplitude regions i,

    T = offset + sum over j of (sum over i of scale_i kernel_ji + sky_offset uniform_kernel_j) x^-beta_j
"""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from xr21cm.components.base import Component, Stage
from xr21cm.components.draft import Draft, members
from xr21cm.components.measurement import Measurement
from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError
from xr21cm.models.parameters import Parameter
from xr21cm.models.priors import Normal, Uniform
from xr21cm.models.terms import regions_term

INDEX_PRIOR = (2.458, 3.146)  # Table 2
INDEX_MARGIN = 0.15  # for the errors of a map's own indices
SCALE_PRIOR = Normal(1.0, 0.1)
ZERO_LEVEL_AT_408 = 2.0  # K: the deviation of the prior on a base map's offset


class Regions(Component):
    name, stage = "regions", Stage.FOREGROUND

    def check(self, measurements: Sequence[Measurement]) -> None:
        for name, step in (("region_bounds", "partition"), ("amplitude_bounds", "partition_amplitude")):
            bounds = [
                np.asarray(each.ds.get(name, [])) for each in measurements if "region_bounds" in each.ds
            ]
            if any(
                each.shape != bounds[0].shape or not np.allclose(each, bounds[0], rtol=0, atol=1e-9)
                for each in bounds
            ):
                raise InputError(
                    "The antennas share one sky, so they need the same regions. Partition one, and pass its "
                    f"boundaries to the others with .reach.{step}(edges=first.{name})."
                )

    def build(self, draft: Draft) -> None:
        measurement, registry, ds = draft.measurement, draft.registry, draft.measurement.ds
        _check_kernel(ds)
        beta = registry.declare("beta", [_index_prior(draft)] * ds.sizes["region"], "inner", dim="region")
        factors: dict[str, Parameter | None] = {"kernel": None}
        if "amplitude_region" in ds.kernel.dims:
            priors = [SCALE_PRIOR] * ds.sizes["amplitude_region"]
            factors = {"kernel": registry.declare("scale", priors, "inner", dim="amplitude_region")}
            if "uniform_kernel" in ds:
                zero_level = Normal(0.0, ZERO_LEVEL_AT_408 * (float(ds.reference_freq) / 408) ** -2.5)
                factors["uniform_kernel"] = registry.declare("sky_offset", zero_level, "inner", units="K")
        x = measurement.freq / float(ds.reference_freq)
        for name, factor in factors.items():
            kernel = measurement.template(ds[name], *members(draft, name))
            draft.terms.append(regions_term(kernel, x, beta, factor)._replace(variable=name))
        draft.fixed = draft.fixed + measurement.per_datum("offset", T_CMB)


def _index_prior(draft: Draft) -> Uniform:
    """Table 2's prior on the spectral index, widened to cover every sky's own span."""
    spans = [each.ds.index_range.to_numpy() for each in draft.antennas if "index_range" in each.ds.variables]
    ends, margin = np.concatenate([INDEX_PRIOR, *spans]), 0 if draft.registry.paper else INDEX_MARGIN
    return Uniform(float(ends.min()) - margin, float(ends.max()) + margin)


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
