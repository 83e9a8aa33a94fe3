"""Calibration loads as checked, plain arrays."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, in_units
from xr21cm.receiver.noise_waves import CURVES, Complexes, polynomials, response
from xr21cm.receiver.variables import on_dims, reflection, require
from xr21cm.spectra.averaging import check_weights

MIN_LOADS, MAX_LOADS = 4, 200
MIN_CHANNELS = 16
MIN_CONTRAST = 10.0  # K
_UNKNOWN_WAVE = 100.0  # K
_USUAL = "The usual set is an ambient load, a hot one, and a long cable both open and shorted."


@dataclass(frozen=True)
class Loads:
    """Arrays on (load, freq) in ascending frequency. Where `weight` is 0 they hold finite stand-ins."""

    names: np.ndarray
    freq: Floats
    ratio: Floats
    s11: Complexes
    receiver_s11: Complexes
    temperature: Floats  # K, at the receiver's input
    weight: Floats


def check_loads(ds: xr.Dataset) -> Loads:
    """The arrays of `ds`, with each load's cable allowed for: L T + (1 - L) T_cable."""
    needed = "switch_ratio", "s11", "temperature", "receiver_s11"
    freq = require(ds, needed, "the loads", "Read them with receiver.read_loads.")
    count = ds.sizes.get("load", 1)
    if not MIN_LOADS <= count <= MAX_LOADS:
        raise InputError(
            f"Too {'few' if count < MIN_LOADS else 'many'} loads: the five temperatures need {MIN_LOADS} to "
            f"{MAX_LOADS} along the dimension load, and there are {count}. {_USUAL}"
        )
    if set(ds.switch_ratio.dims) != {"load", "freq"}:
        raise InputError(f"switch_ratio is on {ds.switch_ratio.dims}. Average it to (load, freq).")
    if (np.diff(freq) < 0).any():
        ds, freq = ds.sortby("freq"), np.sort(freq)
    names, sizes = ds["load"].to_numpy(), {"load": count, "freq": freq.size}

    def spread(name: str, unit: str = "") -> Floats:
        values = in_units(ds[name], unit, name) if unit else ds.variables[name].to_numpy()
        return on_dims(name, xr.Variable(ds.variables[name].dims, values), sizes).astype(float)

    temperature = spread("temperature", "K")
    if "cable_gain" in ds.variables:
        require(ds, ["cable_temperature"], "the loads", "A cable with a loss emits. Give its temperature.")
        gain = spread("cable_gain")
        if ((gain <= 0) | (gain > 1)).any():
            raise InputError(
                "cable_gain must be a share of the power, above 0 and at most 1, in all the band."
            )
        cable = np.where(gain < 1, spread("cable_temperature", "K"), 0)
        temperature = gain * temperature + (1 - gain) * cable
    ratio, s11 = spread("switch_ratio"), reflection(ds, "s11", ("load", "freq"))
    receiver_s11 = reflection(ds, "receiver_s11")
    weight = (
        check_weights(np.nan_to_num(spread("weight"), posinf=np.inf)) if "weight" in ds else ratio * 0 + 1
    )
    parts = {"switch_ratio": ratio, "s11": s11, "temperature": temperature}
    parts["receiver_s11"] = np.broadcast_to(receiver_s11, ratio.shape)
    for name, values in parts.items():
        weight = np.where(np.isfinite(values), weight, 0)
        if (empty := np.count_nonzero(weight, axis=1) < MIN_CHANNELS).any():
            raise InputError(
                f"The load {str(names[empty][0])!r} has {name} in fewer than {MIN_CHANNELS} unflagged "
                "channels. Check that it is not missing and that all share one freq axis, or drop that load."
            )
    used = weight > 0
    typical = np.mean(temperature, axis=1, where=used)
    _check_temperatures(typical, names)
    # Beyond the data the polynomials would run free.
    (covered,) = np.nonzero(used.any(axis=0))
    band = slice(covered[0], covered[-1] + 1)
    loads = Loads(
        names,
        freq[band],
        np.where(used, ratio, 0)[:, band],
        np.nan_to_num(s11[:, band]),
        np.interp(freq[band], freq[covered], receiver_s11[covered]),
        np.where(used, temperature, typical[:, None])[:, band],
        (weight / np.mean(weight, axis=1, where=used, keepdims=True))[:, band],
    )
    _check_reflections(loads)
    return loads


def _check_temperatures(temperature: Floats, names: np.ndarray) -> None:
    # A cold load may be at 77 K, but a whole set is never below freezing by that much.
    if temperature.min() <= 0 or temperature.max() < 200:
        raise InputError(
            f"The load {str(names[temperature.argmin()])!r} is at {temperature.min():g} K. "
            "Give temperatures in K, not in degrees Celsius."
        )
    if np.ptp(temperature) < MIN_CONTRAST:
        raise InputError(
            f"The hot load is missing: all the loads lie within {np.ptp(temperature):.1f} K, so nothing "
            f"fixes the gain. Add one at least {MIN_CONTRAST:g} K hotter or colder."
        )


def _check_reflections(loads: Loads) -> None:
    """Refuse loads for which a tenth of a kelvin in each would leave the noise waves unknown."""
    slopes, basis, _ = rough_design(loads)
    design = (slopes[..., None] * basis[:, None]).reshape(len(basis), -1)
    matrix = design.T @ design * len(loads.names) / len(design)
    error = 0.1 * np.sqrt(np.diag(np.linalg.inv(matrix + np.diag(1e-13 * np.diag(matrix) + 1e-12)))[6:].max())
    if not error < _UNKNOWN_WAVE:
        raise InputError(
            "Too few distinct loads: their reflections cannot tell the three noise waves apart. Add loads "
            f"that reflect strongly, with differing phases. {_USUAL}"
        )


def rough_design(loads: Loads) -> tuple[Floats, Floats, Floats]:
    """For a sample of the data: five factors, three polynomials, and Q.

    Q is the sum of those factors times (1, T_load, T_unc, T_cos, T_sin) / T_ns.
    """
    some = slice(None, None, -(-loads.freq.size // 64))
    unit = np.eye(len(CURVES))[0, :, None]
    ideal = response(unit, loads.s11[:, some], loads.receiver_s11[some])
    slopes = np.concatenate([loads.temperature[:, None, some], -ideal.derivatives(0.0)[:, 1:5]], axis=1)
    load, channel = np.nonzero(loads.weight[:, some])
    mismatch = ideal.mismatch[load, channel]
    basis = polynomials(loads.freq[some][channel], loads.freq[[0, -1]], 3)
    return slopes[load, :, channel] / mismatch[:, None], basis, loads.ratio[:, some][load, channel]


def no_fit(loads: Loads) -> InputError:
    """The error for loads that no receiver describes, with the band in which their spectra look sound."""
    steps = np.array_split(np.abs(np.diff(loads.ratio, 6)), min(32, loads.freq.size // 4), axis=1)
    scatter = np.array([np.median(part) for part in steps])
    edges = np.linspace(loads.freq[0], loads.freq[-1], scatter.size + 1)
    noisy = np.flatnonzero(scatter > 2 * np.median(scatter))
    hint = ""
    if noisy.size:
        hint = (
            f" The spectra are far noisier between {edges[noisy[0]]:.0f} and {edges[noisy[-1] + 1]:.0f} "
            "MHz, as beyond the edge of a filter: keep well clear of that with .reach.select(freq=...)."
        )
    return InputError(
        f"No receiver with a positive gain fits these loads.{hint} Check that each spectrum has its own "
        "load's s11 and temperature, and that P_load and P_noise are not swapped."
    )
