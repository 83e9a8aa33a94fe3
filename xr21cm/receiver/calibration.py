"""`.reach.calibrate`: switch ratios to antenna temperatures, with their weights and error modes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, time_span
from xr21cm.core.settings import number
from xr21cm.receiver import losses as lossy
from xr21cm.receiver import priors
from xr21cm.receiver.noise_waves import Response, polynomials, ratio_variance, response
from xr21cm.receiver.resampling import resample
from xr21cm.receiver.variables import as_complex, as_parts, labelled, reflection, require
from xr21cm.spectra.averaging import check_weights

# A weight of 1 is this system temperature, as in the radiometric noise model.
REFERENCE_TEMPERATURE = 1000.0
_LEAST_MODE = 3e-4  # K rms under a typical sky
_LOSS_SHAPE = np.array([1, 0.3, 0.1])


def calibrate(
    raw: xr.Dataset,
    solution: xr.Dataset,
    *,
    losses: Mapping[str, Any] | None = None,
    integration_time: Any = None,
    antenna_s11_error: float = 1e-3,
    loss_error: float = 0.1,
) -> xr.Dataset:
    """Add `antenna_temperature`, its radiometer `weight`, and the calibration's error modes. Dask stays lazy.

    Each mode changes the temperature T by `calibration_gain` x T + `calibration_offset`, times a standard
    normal number. `observe(data=...)` puts them in the error budget.

    Parameters
    ----------
    raw
        `switch_ratio(freq[, lst])` and the antenna's complex `s11(freq)`. Any `weight` multiplies the new
        one.
    solution
        From `receiver.solve`. Its band must cover the channels.
    losses
        A (gain, temperature in K) for each part from the sky inward, as in {"balun": (0.99, 295)}. A gain is
        a number, an array on `freq`, or a two-port: an .s2p file, or from `receiver.coax`.
    integration_time
        The time in each of the three switch positions, such as "13s". With it the radiometer equation gives
        `noise_level`, for channels that are independent.
    antenna_s11_error
        The error of the antenna's own reflection, unless the loads showed a larger one.
    loss_error
        The share by which each loss may be wrong.
    """
    freq = require(
        raw, ["switch_ratio", "s11"], "the raw data", "Read them with receiver.read(path, s11=...)."
    )
    needed = "coefficient", "coefficient_modes", "band", "receiver_s11", "learnt_error"
    require(solution, needed, "the solution", "Make it with receiver.solve(loads).")
    ratio = raw.variables["switch_ratio"]
    if "freq" not in ratio.dims or set(ratio.dims) - {"freq", "lst", "time"} or ratio.ndim > 2:
        raise InputError(
            f"switch_ratio is on {ratio.dims}, but must be on freq, or freq and lst. Select one."
        )
    if "subchannel" in raw.dims:
        raise InputError("These channels were binned. Calibrate first, and bin after.")
    s11 = reflection(raw, "s11")
    if np.isnan(s11).all():
        raise InputError(
            "s11 has no values on the channels of switch_ratio. Give it to receiver.read as s11=."
        )
    measured = xr.DataArray(np.nan_to_num(s11), {"freq": freq}, "freq", name="s11")
    receiver = xr.DataArray(as_complex(solution.variables["receiver_s11"]), {"freq": solution.freq.values})
    receiver_s11 = resample(receiver.rename("the solution"), freq).to_numpy()
    basis = polynomials(freq, solution.band.to_numpy(), solution.sizes["term"])
    now = response(solution.coefficient.to_numpy() @ basis.T, measured.to_numpy(), receiver_s11)
    parts = lossy.check_losses(losses, raw, measured)
    passed, emission = lossy.total(parts, freq.size)

    def channels(values: Floats) -> xr.Variable:
        return xr.Variable("freq", values)

    gain = np.where(np.isnan(s11) | (now.gain <= 0), np.nan, now.gain / passed)
    temperature = ratio * channels(gain)
    temperature += (channels(now.offset) - emission) / channels(passed)
    weight = _weights(raw, now, gain)
    modes = _receiver_modes(
        solution, now, basis, number(antenna_s11_error, "antenna_s11_error", low=0, high=0.1)
    )
    # The receiver sees passed x T + emission.
    emitted = emission.mean("lst") if "lst" in emission.dims else emission
    modes[1] = (modes[1] + modes[0] * np.atleast_1d(emitted.values)[:, None]) / passed[:, None]
    share = number(loss_error, "loss_error", low=0, high=1)
    modes = np.concatenate([modes, lossy.error_modes(parts, share, basis[:, :3] * _LOSS_SHAPE)], axis=-1)
    modes = _leading(modes, freq)
    result = raw.drop_vars(["s11", "receiver_s11", "noise_level"], errors="ignore")
    result = result.drop_dims("calibration_mode", errors="ignore").assign(
        antenna_temperature=(temperature.dims, temperature.data),
        weight=(weight.dims, weight.data),
        s11=as_parts(s11),
        calibration_gain=(("freq", "calibration_mode"), modes[0]),
        calibration_offset=(("freq", "calibration_mode"), modes[1]),
    )
    if integration_time is not None:
        result["noise_level"] = _noise_level(freq, integration_time)
    return labelled(result)


def _weights(raw: xr.Dataset, now: Response, gain: Floats) -> xr.Variable:
    ratio = raw.variables["switch_ratio"].transpose("freq", ...)
    if ratio.chunks:
        ratio = ratio.chunk({"freq": -1})
    # The receiver's own noise is not measured apart; it is about as warm as its uncorrelated wave.
    load_power = (now.curves[1] + np.abs(now.curves[2])) / now.curves[0]
    weight = xr.apply_ufunc(
        _radiometer_weights,
        ratio,
        kwargs={"gain": gain, "load_power": load_power},
        dask="parallelized",
        output_dtypes=[float],
    )
    if "weight" not in raw.variables:
        return weight
    given = raw.variables["weight"].fillna(0)
    if not given.chunks:
        check_weights(given.to_numpy())
    # Weights of an earlier calibration hold the radiometer equation already.
    return weight * (given > 0 if "calibration_gain" in raw else given)


def _radiometer_weights(ratio: Floats, gain: Floats, load_power: Floats) -> Floats:
    """Weights on (freq, ...), from each channel's neighbours: by its own noisy power, a mean would be low."""
    weight = np.empty(ratio.shape)
    flat, out = ratio.reshape(len(ratio), -1), weight.reshape(len(ratio), -1)
    step = max(1, 2**18 // len(ratio))
    for start in range(0, flat.shape[1], step):
        part = flat[:, start : start + step].astype(float)
        with np.errstate(invalid="ignore", over="ignore"):
            own = ratio_variance(part, load_power[:, None]) * (gain[:, None] / REFERENCE_TEMPERATURE) ** 2
            variance = own.copy()
            variance[1:-1] = np.sqrt(own[:-2] * own[2:])
            variance = np.where(np.isfinite(variance), variance, own)
            out[:, start : start + step] = np.where(np.isfinite(own), 1 / variance, 0)
    return weight


def _noise_level(freq: Floats, integration_time: Any) -> float:
    seconds = time_span(integration_time, "integration_time") / np.timedelta64(1, "s")
    if freq.size < 2:
        raise InputError("One channel has no width, so integration_time cannot give its noise. Leave it out.")
    return float(REFERENCE_TEMPERATURE / np.sqrt(np.median(np.diff(np.sort(freq))) * 1e6 * seconds))


def _receiver_modes(solution: xr.Dataset, now: Response, basis: Floats, s11_error: float) -> Floats:
    """Errors in T at the receiver's input, on (gain and offset, freq, mode)."""
    learnt = solution.learnt_error.to_series()
    own = priors.source_terms(0, max(learnt["s11"], s11_error), max(learnt["s11_ripple"], s11_error / 100))
    slopes = np.stack([now.derivatives(1.0), now.derivatives(0.0)])
    slopes[0] -= slopes[1]
    coefficients = solution.coefficient_modes.transpose("curve", "term", "mode").to_numpy()
    shared = (slopes.transpose(0, 2, 1)[..., None] * basis[:, None]).reshape(2, len(basis), -1)
    shared = shared @ coefficients.reshape(-1, coefficients.shape[-1])
    alone = slopes[:, own.curve].transpose(0, 2, 1) * (basis[:, own.order] * own.scale)
    return np.concatenate([shared, alone], axis=-1)


def _leading(modes: Floats, freq: Floats) -> Floats:
    """The same covariance in fewer modes, without those too faint to matter."""
    some = slice(None, None, -(-freq.size // 512))
    sky = 2000 * (freq[some, None] / 75) ** -2.5 + 100
    stacked = np.concatenate([modes[0, some] * sky, modes[1, some]])
    variance, directions = np.linalg.eigh(stacked.T @ stacked / len(sky))
    kept = max(1, np.count_nonzero(variance > _LEAST_MODE**2))
    return modes @ directions[:, ::-1][:, :kept]
