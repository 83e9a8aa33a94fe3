"""A whole world drawn from a budget: a true sky, beam, surroundings and receiver, with nothing linearised."""

from typing import NamedTuple

import dask.array
import healpy
import numpy as np
import xarray as xr

from xr21cm.core.constants import T_CMB
from xr21cm.core.quantities import Floats
from xr21cm.forward import ensemble
from xr21cm.forward.budget import Budget, log_freq, ripples
from xr21cm.forward.response import Grid, lazy_array, sky_grid, task
from xr21cm.forward.sun import sun_temperature
from xr21cm.sky.departure import Nodes, as_power_law, mode_maps, mode_spectra, with_departure
from xr21cm.spectra import averaging
from xr21cm.uncertainty import fields, instrument
from xr21cm.uncertainty.model import powers
from xr21cm.uncertainty.modes import moved_beams
from xr21cm.uncertainty.prior import ANTENNA, RIPPLE_SPREAD, Prior


class World(NamedTuple):
    """An observation of the truth. Its receiver reports `gain` times what that sees, plus `offset`."""

    observation: xr.Dataset
    gain: xr.DataArray
    offset: xr.DataArray
    sun: xr.DataArray  # K, averaged like the data
    truth: dict[str, xr.DataArray]


def _fields(grid: Grid, variances: Floats, wide: Floats, seed: int) -> Floats:
    """Fields with (scale, power of x) `variances` about the means `wide`, as (pixel, power of x)."""
    rng, spectra = np.random.default_rng(seed), [fields.angular_power(angle) for angle in fields.ANGLES]
    top = min(spectra[-1].size, 3 * grid.nside) - 1
    degree, order = healpy.Alm.getlm(top)
    power = np.array([np.pad(each, (0, top + 1))[degree] for each in spectra])
    maps = np.zeros((12 * grid.nside**2, max(wide.size, variances.shape[1])))
    for k, own in enumerate(variances[: len(spectra)].T):
        real, imaginary = rng.standard_normal((2, degree.size))
        modes = np.where(order == 0, real, (real + 1j * imaginary) / np.sqrt(2))
        field = healpy.alm2map(modes * np.sqrt(own @ power), grid.nside)
        maps[:, k] = healpy.reorder(field, r2n=True) if grid.nested else field
    maps[:, : wide.size] += wide
    return maps


def with_sky_errors(ds: xr.Dataset, errors: Floats | dask.array.Array) -> xr.Dataset:
    """`ds` with its sky's emission times exp(sum of a_k x^k), for (pixel, power of x) `errors` a."""
    freq = np.unique(averaging.channel_freq(ds).to_numpy()).astype(float)
    spectra = np.vstack([mode_spectra(ds, freq), powers(log_freq(freq), errors.shape[1]).T[1:]])
    brightness = (ds.sky_temperature.data - T_CMB) * np.exp(errors[:, 0]) + T_CMB
    brighter = as_power_law(ds).assign(sky_temperature=ds.sky_temperature.copy(data=brightness))
    maps = np.concatenate(
        [each for each in (mode_maps(ds), errors[:, 1:]) if each.size] or [errors[:, 1:]], axis=1
    )
    return with_departure(brighter, maps, spectra, Nodes(freq, np.zeros(freq.size, bool)))


def _true_beam(ds: xr.Dataset, errors: instrument.Errors, rng: np.random.Generator) -> xr.DataArray:
    if "beam_ensemble" in ds.variables:
        departures = ensemble.directivities(ds) - ds.directivity.variable
        z = xr.DataArray(rng.standard_normal(ds.sizes["beam_mode"]), dims="beam_mode")
        ds = ds.assign(directivity=ds.directivity + xr.dot(departures, z).variable / np.sqrt(z.size))
    return moved_beams(ds, [errors]).squeeze("beam_mode")


def _polynomial(ds: xr.Dataset, deviations: tuple[float, ...], rng: np.random.Generator) -> xr.DataArray:
    channels = averaging.channel_freq(ds)
    coefficients = deviations * rng.standard_normal(len(deviations))
    return xr.DataArray(
        powers(log_freq(channels.to_numpy()), len(deviations)) @ coefficients, dims=channels.dims
    )


def _receiver(ds: xr.Dataset, budget: Budget, rng: np.random.Generator) -> list[xr.DataArray]:
    if "calibration_mode" in ds.dims:
        z = xr.DataArray(rng.standard_normal(ds.sizes["calibration_mode"]), dims="calibration_mode")
        gain, offset = ((ds.get(f"calibration_{name}", 0) * z).sum(z.dims) for name in ("gain", "offset"))
        return [1 + gain, offset]
    gain, offset = _polynomial(ds, budget.gain, rng), _polynomial(ds, budget.offset, rng)
    modes = ripples(averaging.channel_freq(ds).to_numpy())
    size = budget.ripple * np.exp(RIPPLE_SPREAD * budget.spread * rng.standard_normal() / 2)
    return [np.exp(gain + modes @ rng.normal(0, size, modes.shape[-1])), offset]


def draw_world(ds: xr.Dataset, budget: Budget, sky: np.random.Generator, own: np.random.Generator) -> World:
    """A world about the stated one of `ds`. Antennas that share the generator `sky` share their sky."""
    prior = Prior(budget, np.empty((0, 0)), 0, np.empty((0, 0)), (("turn",),))
    strengths = np.linalg.cholesky(prior.strength_covariance) @ sky.standard_normal(len(prior.groups))
    of_fields, of_templates = prior.variances(strengths)
    wide = np.sqrt(of_templates[:-1]) * sky.standard_normal(len(budget.sky_wide))
    maps = task(_fields, sky_grid(ds), of_fields, wide, int(sky.integers(2**31)))
    sky_errors = lazy_array(maps, (ds.sizes["pixel"], max(wide.size, len(budget.sky))))
    scale = np.sqrt(of_templates[-1]) if ANTENNA in prior.groups else 1
    of_beam, around = (
        {name: scale * each * own.standard_normal() for name, each in deviations.items()}
        for deviations in (instrument.beam_deviations(budget), instrument.surroundings_deviations(ds, budget))
    )
    seen = with_sky_errors(instrument.any_ground(instrument.with_surroundings(ds, around)), sky_errors)
    sun = averaging.as_data(ds, sun_temperature(ds) * _polynomial(ds, budget.sun, own))
    errors = of_beam | around
    truth = {
        "true_sky_error": xr.DataArray(
            sky_errors,
            dims=("pixel", "true_sky_term"),
            attrs={"long_name": "injected error in ln of the sky, for each power of x", "units": "1"},
        ),
        "true_instrument_error": xr.DataArray(
            list(errors.values()),
            {"instrument_error": np.array(list(errors), dtype=str)},
            attrs={"long_name": "injected errors of the instrument, in the budget's units"},
        ),
    }
    true = seen.assign(directivity=_true_beam(ds, of_beam, own))
    gain, offset = _receiver(ds, budget, own)
    return World(true, gain, offset, sun, truth)
