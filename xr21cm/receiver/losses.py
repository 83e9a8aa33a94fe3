"""Losses between the sky and the receiver. A part of gain L at T_part turns T into L T + (1 - L) T_part."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, in_units
from xr21cm.receiver.networks import available_gain, deembed, opened
from xr21cm.receiver.resampling import resample

_THERMOMETER = 3.0  # K, since a part in the open is seldom at one temperature


@dataclass(frozen=True)
class Loss:
    """One part's gain on (freq), and its temperature in K, which may change along lst."""

    gain: Floats
    temperature: xr.Variable


def check_losses(losses: Mapping[str, Any] | None, raw: xr.Dataset, s11: xr.DataArray) -> list[Loss]:
    """The parts in order from the receiver outward. `s11` is what the receiver sees."""
    if not isinstance(losses, Mapping | None):
        raise InputError(
            'losses must be like {"balun": (0.99, 295), "cable": (0.995, 295)}, from the sky inward.'
        )
    parts = []
    for name, given in reversed(list((losses or {}).items())):
        if not (isinstance(given, tuple | list) and len(given) == 2):
            raise InputError(f"The loss {name!r} must be a pair: its gain, and its temperature in K.")
        gain, temperature = given
        gain = opened(gain)
        if isinstance(gain, xr.Dataset):
            s11, gain = deembed(s11, gain), available_gain(gain, s11)
        parts.append(Loss(check_gain(gain, s11.freq.to_numpy(), name), _temperature(temperature, raw, name)))
    return parts


def check_gain(gain: Any, freq: Floats, name: str) -> Floats:
    """A gain on `freq`, from a number, one value for each channel, or a DataArray on its own `freq`."""
    if isinstance(gain, xr.DataArray) and "freq" in gain.coords:
        gain = resample(gain.rename(f"the gain of {name!r}"), freq)
    values = in_units(getattr(gain, "values", gain), "", f"The gain of {name!r}")
    # A measured gain near 1 may pass it by its noise.
    if values.shape not in ((), freq.shape) or not ((values > 0) & (values <= 1.001)).all():
        raise InputError(
            f"The gain of {name!r} must be the share of the power that it passes, above 0 and at most 1 (not "
            "dB): one number, or one for each channel."
        )
    return np.broadcast_to(np.minimum(values, 1), freq.shape)


def _temperature(given: Any, raw: xr.Dataset, name: str) -> xr.Variable:
    values = in_units(given, "K", f"The temperature of {name!r}")
    if values.shape not in ((), (raw.sizes.get("lst"),)) or not ((values > 60) & (values < np.inf)).all():
        raise InputError(f"The temperature of {name!r} must be in K: one number, or one for each spectrum.")
    return xr.Variable(("lst",) * values.ndim, values)


def total(parts: list[Loss], size: int) -> tuple[Floats, xr.Variable]:
    """The gain of all the parts, and what they emit into the receiver in K."""
    gain, emission = np.ones(size), xr.Variable((), 0.0)
    for part in parts:
        emission = emission + xr.Variable("freq", gain * (1 - part.gain)) * part.temperature
        gain = gain * part.gain
    return gain, emission


def error_modes(parts: list[Loss], share: float, shapes: Floats) -> Floats:
    """Errors in the corrected T, on (gain and offset, freq, mode), with each loss wrong by `share` of itself.

    `shapes` (freq, term) says how that may change across the band. Each part's temperature adds a mode.
    """
    modes = [np.zeros((2, len(shapes), 0))]
    for k, part in enumerate(parts):
        gain, emission = total(parts[k + 1 :], len(shapes))
        emitted = emission.mean("lst") if "lst" in emission.dims else emission
        contrast = np.stack(
            [gain, np.broadcast_to(emitted.values - part.temperature.values.mean(), gain.shape)]
        )
        lost = (1 - part.gain) / (part.gain * gain)
        modes.append((contrast * lost * share)[..., None] * shapes)
        modes.append(np.stack([0 * lost, lost * _THERMOMETER])[..., None])
    return np.concatenate(modes, axis=-1)
