"""Simulated spectra (Tutt et al. 2026, Eq. 4)."""

import secrets
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.components import catalogue
from xr21cm.components.base import Component, in_order
from xr21cm.components.foregrounds.map_error import MapError
from xr21cm.components.foregrounds.point_sources import point_sources as unresolved_sources
from xr21cm.components.foregrounds.uncertain import UncertainSky
from xr21cm.components.instrument.beam_modes import BeamModes
from xr21cm.components.instrument.systematic import SYSTEMATICS, Systematic
from xr21cm.components.noise.gaussian import NoiseModel
from xr21cm.components.noise.heavy_tails import GENERALISED, STUDENT
from xr21cm.components.noise.interference import Interference
from xr21cm.components.signals.analytic import SIGNALS
from xr21cm.components.signals.cosmic import Cosmic
from xr21cm.components.world import World
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError, check_seed
from xr21cm.core.quantities import in_units
from xr21cm.core.settings import is_off, number
from xr21cm.forward import surroundings
from xr21cm.forward.budget import BUDGET, Budget, Given, budget_of, has_budget, with_budget
from xr21cm.forward.response import check_observation, sky_response
from xr21cm.forward.shares import channel_shares
from xr21cm.spectra import averaging, binning, tracing


def stated_foreground(ds: xr.Dataset) -> xr.DataArray:
    """The full-resolution sky and the ground through the beam, binned like `ds`."""
    check_observation(ds)
    return _spectra(World(ds, ds, sky_response, 0), resolved=True)[0]


def _spectra(world: World, resolved: bool) -> tuple[xr.DataArray, xr.DataArray]:
    """The noise-free data of a world, without its signal and with it."""
    ds, error = world.actual, world.beam_error
    found = surroundings.templates(ds, world.respond, with_modes=error is not None)
    emission, sky_fraction, offset = (
        found[name] if error is None else found[name] + xr.dot(found[f"{name}_per_mode"], error)
        for name in ("emission", "sky_fraction", "offset")
    )
    sky_fraction = averaging.as_data(ds, sky_fraction) * world.gain
    clean = sum(world.nearby, averaging.as_data(ds, emission + offset)) * world.gain
    clean = sum((sky_fraction * each for each in world.sky_wide), clean)
    clean = sum((channel_shares(ds) * each for each in world.after_beam), clean)
    both = clean, clean if world.signal is None else clean + sky_fraction * world.signal
    times = [] if resolved or "lst" not in ds.dims else ["lst"]
    clean, data = (averaging.whole_channels(each).mean(times, skipna=False) for each in both)
    return clean, data


def simulate(
    ds: xr.Dataset,
    signal: Any = None,
    noise: Any = 0,
    seed: int | None = None,
    resolved: bool = False,
    *,
    world: Given = None,
    noise_model: Any = "gaussian",
    noise_shape: float | None = None,
    receiver_temperature: float | None = None,
    rfi: Any = None,
    systematic: Any = None,
    point_sources: Any = None,
    map_error: Any = None,
    beam_error: Any = None,
    foreground: Any = None,
    components: Any = None,
) -> xr.Dataset:
    """Add `antenna_temperature`, `foreground_temperature`, `noise_level` and the injected truth.

    `foreground_temperature` holds everything but the signal, the noise and any RFI.

    Parameters
    ----------
    signal, systematic
        With their values set, as in `xr21cm.Gaussian(0.155, 85, 15)`, or a dict of `name` and the values.
    noise
        The deviation in K of each value returned, at weight 1. An array gives each its own, by `weight`.
    seed
        For all that is random. By default a fresh one is drawn, and stored as an attribute of the data.
    resolved
        Whether to give one spectrum per `lst` instead of their average.
    world
        Draws the true sky, beam, surroundings and receiver from the observation's error budget, or from the
        default one, and gives the result that budget. It is True, a factor on every deviation, or a dict of
        entries to change. Antennas with the same `sky_seed` in that dict get the same sky.
    noise_model
        "gaussian"; "radiometric", for which `noise` is the deviation at a system temperature of 1000 K;
        "student-t", for which it is the scale; "generalised-normal"; or a `NoiseLaw` with its values.
    noise_shape
        The degrees of freedom of Student's t, or the power of the generalised normal.
    receiver_temperature
        K, added to the antenna's for radiometric noise.
    rfi
        The fraction of values with a spike, or a dict of `fraction`, and `low` and `high` in K (1 and 100).
    point_sources
        True, their temperature at 150 MHz, or a dict of `temperature`, `index` and `curvature`.
    map_error
        How far the true sky is from the map: an rms fraction, one fraction per pixel, or a dict of
        `fraction`, the `angle` in degrees on which it varies, and an `offset` in K.
    beam_error
        True draws the beam from the modes of its ensemble. A list gives their coefficients.
    foreground
        Your own `Foreground` or `LinearForeground`, with its values, in the place of the sky.
    components
        Further parts with their values, as in `{"name": "curvature", "value": -0.05}` or `gain(slope=0.01)`.
    """
    if resolved and "lst" not in ds.dims:
        raise InputError("resolved=True needs the lst dimension. Simulate before you integrate.")
    check_observation(ds)
    ds = _keeping_flags(_with_budget(ds, drawn=not is_off(world)), resolved)
    seed = secrets.randbits(31) if seed is None else seed
    effects = (
        (world, UncertainSky),
        (map_error, MapError),
        (point_sources, unresolved_sources),
        (rfi, Interference),
    )
    parts: list[Component] = [make(given) for given, make in effects if not is_off(given)]
    parts += [] if is_off(beam_error) else [BeamModes(values=beam_error)]
    parts += [] if signal is None else [Cosmic(catalogue.valued_spectrum("signal", signal, SIGNALS))]
    if systematic is not None:
        parts.append(Systematic(catalogue.valued_spectrum("systematic", systematic, SYSTEMATICS)))
    if not isinstance(foreground, Component | None):
        raise InputError("foreground must be your own Foreground or LinearForeground, with its values.")
    parts += [*catalogue.foreground(foreground), *catalogue.components(components)]
    parts.append(_noise_model(noise_model, noise_shape, receiver_temperature))
    catalogue.check_together(parts)
    made = World(ds, ds, sky_response, check_seed(seed))
    for each in in_order(parts):
        each.simulate(made)
    clean, data = _spectra(made, resolved)
    made.stated = _with_level(ds, data, noise)
    for corrupt in made.corruptions:
        data = corrupt(data)
    data = data.drop_attrs(deep=False).assign_attrs(seed=seed, source="simulated")
    ds = made.stated.assign(antenna_temperature=data, foreground_temperature=clean, **made.truth)
    return label(tracing.traced(ds if resolved else averaging.mark_averaged(ds)))


def _with_budget(ds: xr.Dataset, drawn: bool) -> xr.Dataset:
    """A world that is `drawn` is uncertain. The stated one is exact, unless a budget was asked for."""
    if drawn:
        return with_budget(ds, budget_of(ds) if has_budget(ds) else Budget())
    return ds if ds.coords.get(BUDGET, 1) else with_budget(ds, None)


def _noise_model(given: Any, shape: Any, receiver_temperature: Any) -> NoiseModel:
    model = catalogue.noise_model(given, receiver_temperature)
    shaped = next((each for each in (STUDENT, GENERALISED) if each is model), None)
    if (shape is None) != (shaped is None):
        raise InputError("Give noise_shape with 'student-t' or 'generalised-normal' noise, and only then.")
    return shaped(noise_shape=number(shape, "noise_shape", low=0.1, high=1e6)) if shaped else model


def _with_level(ds: xr.Dataset, data: xr.DataArray, noise: Any) -> xr.Dataset:
    """`ds` with `noise_level`, and with the weights that an array of deviations implies."""
    if isinstance(noise, xr.DataArray):
        noise = noise.transpose("freq", ..., missing_dims="ignore")
    levels = in_units(noise, "K", "noise")
    if not levels.ndim and 0 <= levels < np.inf:
        return ds.assign(noise_level=levels)
    if levels.shape not in (data.shape, data.shape[:1]) or not (np.isfinite(levels) & (levels > 0)).all():
        raise InputError(
            f"noise must be one deviation in K, zero or more, or positive ones of shape {data.shape}."
        )
    level = np.median(levels)
    weight = xr.DataArray((level / levels) ** 2, dims=data.dims[: levels.ndim])
    return ds.assign(noise_level=level, weight=weight.where(averaging.data_weights(ds) > 0, 0))


def _keeping_flags(ds: xr.Dataset, resolved: bool) -> xr.Dataset:
    """`ds` without earlier data, but with their weights on the dimensions of the new ones."""
    if "weight" in ds.variables:
        ds = ds.assign(weight=averaging.data_weights(ds))
    earlier = ["antenna_temperature", "foreground_temperature", "averaged_times", "receiver_temperature"]
    ds = ds.drop_vars([name for name in ds.variables if name in earlier or str(name).startswith("true_")])
    uneven = "sample_weight" in ds.variables or ("weight" in ds.variables and "lst" in ds.weight.dims)
    if resolved or not uneven or "lst" not in ds.dims:
        return ds
    integrated = binning.integrate(ds)
    if "weight" in ds.variables:
        integrated["weight"] = integrated.weight / ds.sizes["lst"]
    return integrated
