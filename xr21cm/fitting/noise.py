"""The noise model of one antenna: its priors, its weights and its likelihood."""

from dataclasses import replace

import numpy as np

from xr21cm.components.measurement import Measurement
from xr21cm.core.errors import InputError
from xr21cm.fitting.options import ModelOptions
from xr21cm.models import noise as densities
from xr21cm.models.noise import GaussianNoise, Noise, PointwiseNoise
from xr21cm.models.noise_laws import radiometric_factor
from xr21cm.models.parameters import Registry
from xr21cm.models.priors import LogUniform, Prior

# Tutt et al. 2026, Table 2, which is for noise of 25 mK.
NOISE_PRIOR = (1e-4, 0.1)
PAPER_NOISE = 0.025
WIDE_NOISE_PRIOR = (1e-5, 1e4)
SMOOTH_NOISE_CEILING = 10.0  # K
RFI_PRIOR = LogUniform(1e-3, 0.5)
_SHAPES = {
    "student-t": (densities.student_density, LogUniform(1, 100)),
    "generalised-normal": (densities.generalised_density, LogUniform(0.5, 4)),
}


def reweighted(measurement: Measurement, options: ModelOptions) -> Measurement:
    """`measurement` with the weights of the noise model.

    Radiometric noise follows the data, which differ from any good model by parts in 1e5. So its pattern is
    fixed, and resolved spectra can still be compressed.
    """
    if options.noise_model != "radiometric":
        return measurement
    used = measurement.weight > 0
    factor = np.where(used, radiometric_factor(measurement.data, options.receiver(measurement.ds)), 1)
    if factor.min() <= 0:
        raise InputError(
            "Radiometric noise needs a system temperature above zero for every datum. Fit the spectra with "
            "their foreground still in them, or give receiver_temperature."
        )
    return replace(measurement, weight=measurement.weight / factor**2)


def noise_prior(measurement: Measurement, options: ModelOptions, paper: bool) -> Prior:
    """The prior on the noise at weight 1, stretched to suit other levels and weights."""
    low, high = NOISE_PRIOR
    level = measurement.noise_level
    typical = float(np.sqrt(np.median(measurement.weight[measurement.weight > 0])))
    if options.noise_model == "known":
        if not level:
            raise InputError(
                "noise_model='known' needs the errors. Assign noise_level=1 and weight=1/sigma**2, in K."
            )
        return level
    if not paper:
        low, high = WIDE_NOISE_PRIOR
        return LogUniform(
            min(low * min(typical, 1), level / 10 or low), max(high * max(typical, 1), 10 * level)
        )
    if level:
        low, high = min(low, level / 10), high * max(1, level / PAPER_NOISE)
    else:
        low, high = low * min(typical, 1), high * max(typical, 1)
    return LogUniform(
        low, high if options.foreground == "regions" else high * SMOOTH_NOISE_CEILING / NOISE_PRIOR[1]
    )


def build_noise(
    measurement: Measurement, options: ModelOptions, registry: Registry, owner: int | None
) -> Noise:
    """Declare the parameters of the noise, and give its likelihood."""

    def declare(name: str, prior: Prior, most: float = np.inf, units: str = "1") -> str:
        edges = {"rfi_fraction": (RFI_PRIOR.low,), "noise_shape": (100, 4)}.get(name, ())
        parameter = registry.declare(name, prior, "noise", units=units, owner=owner, natural_edges=edges)
        parameter.within(0, most)
        if parameter.priors[0] in (0, most):
            raise InputError(f"The likelihood has no meaning with {name} fixed at that end. Move it inside.")
        return parameter.key

    level = declare("noise", noise_prior(measurement, options, registry.paper), units="K")
    used = measurement.weight > 0
    if options.noise_model not in _SHAPES and not options.rfi:
        return GaussianNoise(np.float64(used.sum()), np.log(measurement.weight[used]).sum(), level)
    density, shape_prior = _SHAPES.get(options.noise_model, (densities.normal_density, None))
    data = measurement.data[used]
    return PointwiseNoise(
        np.sqrt(measurement.weight).ravel(),
        np.log(max(np.abs(data).max(), np.ptp(data), 1e-300)),
        density,
        level,
        declare("noise_shape", shape_prior) if shape_prior else None,
        declare("rfi_fraction", RFI_PRIOR, most=1) if options.rfi else None,
    )
