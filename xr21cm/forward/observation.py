"""The observation Dataset: a sky, a beam, a site and times."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm import spectra
from xr21cm.beam.grid import at_frequencies
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.geometry import sidereal_time
from xr21cm.core.quantities import Duration, Instant, frequencies, in_units, time_span
from xr21cm.core.settings import is_off, number, with_defaults
from xr21cm.core.sites import LunarSite, Site, SiteLike, locate
from xr21cm.forward.budget import Given, as_budget, with_budget
from xr21cm.forward.ensemble import ensemble_variable
from xr21cm.forward.ionosphere import conditions, ionosphere_variables
from xr21cm.forward.partition import partition_amplitude
from xr21cm.forward.response import check_ground, check_observation, sky_grid
from xr21cm.forward.schedule import sample_times
from xr21cm.horizon import from_table
from xr21cm.horizon import read as read_horizon
from xr21cm.io.files import PathLike
from xr21cm.sky.departure import SKY_VARIABLES, mode_spectra
from xr21cm.spectra import averaging, spans, tracing
from xr21cm.spectra.raw import CALIBRATION_MODES


def observe(
    sky: xr.Dataset,
    beam: xr.Dataset,
    site: "SiteLike | None" = None,
    start: Instant | None = None,
    duration: Duration | None = None,
    cadence: Duration = "5min",
    freq: ArrayLike | None = None,
    horizon: ArrayLike | PathLike | None = None,
    ground: ArrayLike | None = None,
    data: xr.Dataset | xr.DataArray | None = None,
    reflectivity: float | None = None,
    ionosphere: bool | Mapping[str, ArrayLike] | None = None,
    beam_ensemble: Sequence[xr.Dataset | PathLike] | None = None,
    amplitude_regions: int | Mapping[str, ArrayLike] | None = None,
    span: Duration | None = None,
    uncertainty: Given | Literal["auto"] = "auto",
    lst: tuple[float, float] | None = None,
    sun: float | tuple[float, float] | None = None,
) -> xr.Dataset:
    """Put a beam under a sky. Nothing is computed yet.

    Parameters
    ----------
    sky, beam
        From `xr21cm.sky` and `xr21cm.beam`.
    site
        "reach", "edges", an EarthLocation, or (latitude, longitude, height) in degrees and metres.
        On the Moon: "lusee-night", ("moon", latitude, longitude) or lunarsky's MoonLocation.
    start, duration, cadence
        Samples are at start + k cadence (UTC), with the end left out. Spans need a unit, as in "4h".
    lst, sun
        Keep the samples in this range of hours, and with the Sun below this altitude in degrees, as
        `.reach.select` does. With no `duration`, the samples are the first pass through `lst`.
    freq
        Channels in MHz, inside the beam's band. The default is the beam's own.
    horizon
        An altitude in degrees, an (azimuth, altitude) pair of arrays, a profile from `xr21cm.horizon`,
        or the path of a file that `horizon.read` takes.
    ground
        What the beam sees below the horizon: a temperature in K, or "removed" for data already corrected
        for it. Required if over 1e-6 of the beam falls there.
    data
        Measured spectra, which bring their own channels, times and site. A single spectrum with no times
        is taken as the even average over `start`, `duration` and `cadence`.
    reflectivity
        The share of the power that the ground reflects, from 0 to 1. It needs a `ground` temperature.
    ionosphere
        True, or a dict of any of `d_density` and `f_density` (per cubic metre), `collision_freq` (MHz) and
        `electron_temperature` (K). Each is one value, one per sample, or one for each entry of `time`.
    beam_ensemble
        A list of beams or their files: equally likely versions of `beam`, on its grid.
    amplitude_regions
        Their number, or a dict of the keywords of `.reach.partition_amplitude`.
    span
        Each spectrum is the even average over this long, as in "2h", centred on its time; 0 is a snapshot.
        The default is the data's own `time_start` to `time_end`, or else a snapshot. Data that state no
        span and lie over an hour apart need it.
    uncertainty
        How wrong the sky and the instrument may be: True for the default budget, a factor on its deviations,
        a dict of the entries to change, or None if both are exact. With `data` the default is True, and
        without it None. The entries are `sky`, `sky_wide`, `scales`, `spread`, `gain`, `offset`, `ripple`,
        `sun`, `turn`, `tilt`, `size`, `beam_width`, `ground`, `reflectivity`, `horizon` and `ionosphere`.
    """
    if not (isinstance(sky, xr.Dataset) and "sky_temperature" in sky and "spectral_index" in sky):
        raise InputError("The first argument must be a sky from xr21cm.sky.")
    if not (isinstance(beam, xr.Dataset) and "directivity" in beam):
        raise InputError("The second argument must be a beam from xr21cm.beam.")
    sky_grid(sky)
    implied = isinstance(uncertainty, str) and uncertainty == "auto"
    budget = as_budget(data is not None if implied else uncertainty)
    if data is None:
        ds = xr.Dataset(coords={"freq": np.sort(frequencies(beam.freq if freq is None else freq))})
    elif freq is not None:
        raise InputError("The data bring their own channels. Leave freq out, and cut with .reach.select.")
    else:
        ds = _measured(data, site)
    if site is None and "latitude" not in ds.variables:
        raise InputError(
            "Give the site: 'reach', 'edges', an EarthLocation or (latitude, longitude, height)."
        )
    place = locate(ds if site is None else site)
    ds = _with_times(
        ds.assign_coords(place.coords()), place, cadence, start=start, duration=duration, lst=lst, sun=sun
    )
    ds = _with_spans(ds, span)
    ds["directivity"] = at_frequencies(beam, ds.freq.to_numpy()).reset_coords(drop=True)
    mode_spectra(sky, ds.freq.to_numpy())
    maps = sky[[name for name in SKY_VARIABLES if name in sky]]
    ds = ds.merge(maps, compat="override", combine_attrs="override")
    ds = ds.assign(_surroundings(horizon, ground))
    if reflectivity is not None:
        if "ground_temperature" not in ds:
            raise InputError("A ground that reflects also emits. Give ground= a temperature in K.")
        ds["ground_reflectivity"] = number(reflectivity, "reflectivity", low=0, high=1)
    if not is_off(ionosphere):
        if isinstance(place, LunarSite):
            raise InputError("The Moon has no ionosphere in this model. Leave ionosphere out.")
        ds = ds.merge(ionosphere_variables(ionosphere, ds.time.to_numpy()), combine_attrs="override")
        conditions(ds)
    if beam_ensemble is not None:
        ds["beam_ensemble"] = ensemble_variable(beam_ensemble, ds)
    check_observation(ds)
    check_ground(ds)
    if not is_off(amplitude_regions):
        defaults = {"n": None, "scheme": "percentile", "by": None, "edges": None}
        ds = partition_amplitude(ds, **with_defaults("amplitude_regions", amplitude_regions, defaults))
    if budget is None and not implied:
        ds.attrs["uncertainty"] = "none"
    return label(tracing.traced(with_budget(ds, budget, implied)))


def _measured(data: xr.Dataset | xr.DataArray, site: "SiteLike | None") -> xr.Dataset:
    measured = spectra.from_xarray(data, site=site)
    if "sample_weight" in measured.variables or "channel_freq" in measured.variables:
        raise InputError(
            "These data were binned or integrated. Give observe the raw spectra, and average after."
        )
    names = "antenna_temperature", "weight", "noise_level", "receiver_temperature", *CALIBRATION_MODES
    kept = [name for name in names if name in measured.variables]
    return measured[kept].drop_vars(["healpix", "reference_freq"], errors="ignore")


def _with_times(ds: xr.Dataset, site: Site, cadence: object, **schedule: object) -> xr.Dataset:
    if "lst" in ds.dims:
        if "time" not in ds.variables:
            raise InputError("The data have LSTs but no UTC times. Add a time(lst) coordinate.")
        if given := " and ".join(name for name, value in schedule.items() if value is not None):
            raise InputError(
                f"The data bring their own times. Leave {given} out, and cut with .reach.select."
            )
        times = ds.time.to_numpy()
    else:
        times = sample_times(site, cadence=cadence, **schedule)
    ds = ds.assign_coords(lst=sidereal_time(times, site), time=("lst", times))
    if "antenna_temperature" in ds and "lst" not in ds.antenna_temperature.dims:
        averaging.check_average(ds)
        return averaging.mark_averaged(ds)
    return ds


def _with_spans(ds: xr.Dataset, span: Duration | None) -> xr.Dataset:
    if span is not None:
        snapshot = isinstance(span, int | float) and span == 0
        ds = spans.centred(ds, np.timedelta64(0, "ns") if snapshot else time_span(span, "span"))
    elif "antenna_temperature" in ds and "lst" in ds.antenna_temperature.dims:
        spans.check_known(ds)
    spans.instants(ds)
    return ds


def _surroundings(horizon: ArrayLike | PathLike | None, ground: ArrayLike | None) -> dict[str, ArrayLike]:
    variables: dict[str, ArrayLike] = {}
    if isinstance(horizon, str | os.PathLike):
        horizon = read_horizon(horizon)
    if isinstance(horizon, xr.DataArray) and "azimuth" in horizon.coords:
        horizon = horizon.azimuth, horizon
    if isinstance(horizon, tuple | list) and len(horizon) == 2 and np.ndim(horizon[0]) == 1:
        variables["horizon_altitude"] = from_table(*horizon)
    elif horizon is not None:
        altitude = in_units(horizon, "degree", "horizon")
        if altitude.ndim:
            raise InputError("horizon must be one altitude, (azimuth, altitude), a profile or a path.")
        variables["horizon_altitude"] = from_table(np.arange(0.0, 360, 10), np.full(36, altitude))
    if isinstance(ground, str) and ground.lower() == "removed":
        variables["ground_removed"] = np.int8(1)
    elif ground is not None:
        temperature = np.array(np.nan) if isinstance(ground, str | bool) else in_units(ground, "K", "ground")
        if temperature.ndim or not 0 <= temperature < np.inf:
            raise InputError(f"ground must be one temperature in K, or 'removed'; got {ground!r}.")
        variables["ground_temperature"] = temperature
    return variables
