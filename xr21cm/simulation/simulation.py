"""Simulated spectra (Tutt et al. 2026, Eq. 4)."""

import secrets
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError, check_seed
from xr21cm.core.quantities import in_units
from xr21cm.core.settings import is_off, number
from xr21cm.forward import surroundings
from xr21cm.forward.response import check_observation, sky_response
from xr21cm.forward.shares import channel_shares
from xr21cm.models import noise_laws
from xr21cm.models.signals import SIGNALS, SYSTEMATICS
from xr21cm.models.spectral import Signal
from xr21cm.simulation import injections
from xr21cm.spectra import averaging, binning, tracing

# Each effect has a stream of its own, so that adding one leaves the noise and the others as they were.
_MAP, _BEAM, _RFI = 1, 2, 3


def foreground(ds: xr.Dataset, beam_error: xr.DataArray | None = None) -> tuple[xr.DataArray, xr.DataArray]:
    """The full-resolution sky through the beam, and the response to a uniform sky, binned like `ds`."""
    check_observation(ds)
    found = surroundings.templates(ds, sky_response, with_modes=beam_error is not None)
    emission, sky_fraction, offset = (
        found[name] if beam_error is None else found[name] + xr.dot(found[f"{name}_per_mode"], beam_error)
        for name in ("emission", "sky_fraction", "offset")
    )
    total = averaging.as_data(ds, emission + offset)
    return averaging.whole_channels(total), averaging.as_data(ds, sky_fraction)


def simulate(
    ds: xr.Dataset,
    signal: Any = None,
    noise: Any = 0,
    seed: int | None = None,
    resolved: bool = False,
    *,
    noise_model: str = "gaussian",
    noise_shape: float | None = None,
    receiver_temperature: float | None = None,
    rfi: Any = None,
    systematic: Any = None,
    point_sources: Any = None,
    map_error: Any = None,
    beam_error: Any = None,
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
    noise_model
        "gaussian"; "radiometric", for which `noise` is the deviation at a system temperature of 1000 K;
        "student-t", for which it is the scale; or "generalised-normal".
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
    """
    if resolved and "lst" not in ds.dims:
        raise InputError("resolved=True needs the lst dimension. Simulate before you integrate.")
    check_observation(ds)
    ds = _keeping_flags(ds, resolved)
    seed = secrets.randbits(31) if seed is None else seed
    check_seed(seed)
    truth: dict[str, Any] = {}
    actual = ds
    if not is_off(map_error):
        sky, truth = injections.true_sky(ds, map_error, np.random.default_rng([seed, _MAP]))
        actual = ds.assign(sky_temperature=sky)
    if not is_off(beam_error):
        rng = np.random.default_rng([seed, _BEAM])
        truth["true_beam_error"] = injections.beam_coefficients(ds, beam_error, rng)
    clean, sky_fraction = foreground(actual, truth.get("true_beam_error"))
    if "lst" in ds.dims and not resolved:
        clean, sky_fraction = clean.mean("lst"), sky_fraction.mean("lst")
    channels = averaging.channel_freq(ds)

    def through(template: xr.DataArray, source: Signal) -> tuple[xr.DataArray, xr.DataArray]:
        spectrum = channels.copy(data=source.temperature(channels.to_numpy())).drop_attrs(deep=False)
        if not np.isfinite(spectrum).all():
            raise InputError(f"The {source.name} signal is NaN or infinite at {source.values}. Change those.")
        truth.update(_truth(source))
        return averaging.whole_channels(template * spectrum), spectrum

    if not is_off(point_sources):
        clean = clean + through(sky_fraction, injections.point_source_spectrum(point_sources))[0]
    if systematic is not None:
        shares = channel_shares(ds)
        shares = shares if resolved or "lst" not in shares.dims else shares.mean("lst")
        clean = clean + through(shares, injections.valued_signal("systematic", systematic, SYSTEMATICS))[0]
    data = clean
    if signal is not None:
        signal = injections.valued_signal("signal", signal, SIGNALS)
        seen, spectrum = through(sky_fraction, signal)
        mean = spectrum.mean("subchannel") if "subchannel" in spectrum.dims else spectrum
        data, truth["true_signal_temperature"] = clean + seen, mean.assign_attrs(signal=signal.name)
    ds, data = _with_noise(ds, data, noise, seed, noise_model, noise_shape, receiver_temperature)
    if not is_off(rfi):
        truth["true_rfi_temperature"] = injections.spikes(rfi, data, np.random.default_rng([seed, _RFI]))
        data = data + truth["true_rfi_temperature"]
    data = data.drop_attrs(deep=False).assign_attrs(seed=seed, source="simulated")
    ds = ds.assign(antenna_temperature=data, foreground_temperature=clean, **truth)
    return label(tracing.traced(ds if resolved else averaging.mark_averaged(ds)))


def _with_noise(
    ds: xr.Dataset, data: xr.DataArray, noise: Any, seed: int, name: str, shape: Any, receiver: Any
) -> tuple[xr.Dataset, xr.DataArray]:
    """`ds` with the record of the noise, and `data` with a draw of it."""
    name, ds = noise_laws.noise_model_name(name), _with_level(ds, data, noise)
    if (shape is None) == (name in noise_laws.SHAPED):
        raise InputError("Give noise_shape with 'student-t' or 'generalised-normal' noise, and only then.")
    if shape is not None:
        shape = number(shape, "noise_shape", low=0.1, high=1e6)
        ds["true_noise_shape"] = (), shape, {"long_name": "injected noise_shape", "noise_model": name}
    deviation = ds.noise_level.item()
    if name == "radiometric" or receiver is not None:
        ds["receiver_temperature"] = receiver = noise_laws.check_receiver(receiver or 0, name)
        deviation = deviation * noise_laws.radiometric_factor(data, receiver)
    if not ds.noise_level:
        return ds, data
    weight = averaging.data_weights(ds)
    draws = noise_laws.draw_noise(np.random.default_rng(seed), name, shape, data.shape)
    return ds, data + deviation * xr.DataArray(draws, dims=data.dims) / np.sqrt(weight.where(weight > 0))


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


def _truth(signal: Signal) -> dict[str, Any]:
    return {
        f"true_{name}": ((), value, {"long_name": f"injected {name}", "units": signal.units.get(name, "1")})
        for name, value in signal.values.items()
    }
