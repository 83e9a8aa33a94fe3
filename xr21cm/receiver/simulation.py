"""A simulated radiometer with a known truth.

It works forward from the three powers, and its errors are the echoes of short lines, so it shares neither
equations nor polynomials with the solution.
"""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError, check_seed
from xr21cm.core.quantities import Floats, time_span
from xr21cm.core.settings import number
from xr21cm.receiver.noise_waves import Complexes
from xr21cm.receiver.variables import labelled, require

# Each load's termination in ohms, its cable's round trip in microseconds, and its temperature in K.
_LOADS = {
    "ambient": (50.5, 0.002, 296.0),
    "hot": (51.0, 0.002, 398.0),
    "r25": (25.0, 0.002, 296.0),
    "r100": (100.0, 0.002, 296.0),
    "c2r27": (27.0, 0.02, 296.0),
    "c2r91": (91.0, 0.02, 296.0),
    "c8open": (1e9, 0.08, 296.0),
    "c8short": (0.0, 0.08, 296.0),
}
_OWN_NOISE = 120.0  # K, the part of the amplifier's noise that no source reflects
_LONGEST_ECHO = 0.004  # microseconds


class Simulation(NamedTuple):
    """`loads` for `solve`, `raw` for `.reach.calibrate`, and the receiver's `truth`."""

    loads: xr.Dataset
    raw: xr.Dataset
    truth: xr.Dataset


def simulate(
    sky: xr.Dataset,
    *,
    seed: int = 0,
    integration_time: Any = "100s",
    load_time: Any = "10h",
    s11_error: float = 3e-4,
    temperature_error: float = 0.1,
    rfi: float = 0.0,
) -> Simulation:
    """What a receiver drawn at random would record of eight loads and of an antenna.

    Parameters
    ----------
    sky
        Noiseless `antenna_temperature(freq[, lst])`, as from `.reach.simulate()`. Dask arrays stay lazy.
    integration_time, load_time
        The time in each switch position, for one spectrum of the antenna and for each load.
    s11_error, temperature_error
        The deviation of the errors in the reflections, both those of the analyser and those of each
        connection, and of each thermometer in K.
    rfi
        The share of the antenna's values with a spike of 5 to 500 deviations, kept as `true_rfi_temperature`.
    """
    freq = require(sky, ["antenna_temperature"], "sky", "Make it with observe(...).reach.simulate().")
    if freq.size < 2 or "subchannel" in sky.dims:
        raise InputError("A spectrometer needs at least two channels, not yet binned. Bin after calibrating.")
    check_seed(seed)
    rng = np.random.default_rng([seed, 0])
    truth = _receiver(freq, rng)
    size = number(s11_error, "s11_error", low=0, high=0.02)
    directivity, tracking, match = (_echo(freq, size, rng) for _ in range(3))

    def analysed(s11: Complexes) -> Complexes:
        s11 = _echo(freq, size, rng) + s11 * (1 + _echo(freq, size, rng))
        return directivity + (1 + tracking) * s11 / (1 - match * s11)

    def deviation(time: Any, name: str) -> float:
        seconds = time_span(time, name) / np.timedelta64(1, "s")
        return float((np.median(np.abs(np.diff(freq))) * 1e6 * seconds) ** -0.5)

    ohms, delay, kelvin = np.array(list(_LOADS.values())).T[..., None]
    reflections = (
        (ohms - 50) / (ohms + 50) * np.exp(-2j * np.pi * freq * delay - 0.15 * delay * np.sqrt(freq))
    )
    per_load = ("load", "freq")
    errors = number(temperature_error, "temperature_error", "K", 0, 10) * rng.standard_normal(len(_LOADS))
    source = _power(truth, xr.Variable(per_load, reflections), xr.Variable("load", kelvin[:, 0]))
    loads = {
        "switch_ratio": _switched(truth, source, deviation(load_time, "load_time"), [seed, 1]).transpose(
            *per_load
        ),
        "s11": (per_load, np.array([analysed(s11) for s11 in reflections])),
        "temperature": ("load", kelvin[:, 0] + errors),
        "receiver_s11": ("freq", truth.receiver_s11.to_numpy() + _echo(freq, size, rng)),
    }
    truth["s11"] = "freq", _antenna(freq, rng)
    temperature = sky.variables["antenna_temperature"].transpose("freq", ...)
    fraction = deviation(integration_time, "integration_time")
    raw = {"s11": xr.Variable("freq", analysed(truth.s11.to_numpy()))}
    if share := number(rfi, "rfi", low=0, high=1):
        raw["true_rfi_temperature"] = _spikes(truth, temperature, fraction, share, [seed, 3])
        temperature = temperature + raw["true_rfi_temperature"]
    raw["switch_ratio"] = _switched(
        truth, _power(truth, truth.s11.variable, temperature), fraction, [seed, 2]
    )
    names = ("freq", "lst", "time", "latitude", "longitude", "height", "on_moon")
    dims = set(temperature.dims)
    coords = {
        name: sky.variables[name] for name in names if name in sky.variables and set(sky[name].dims) <= dims
    }
    return Simulation(
        labelled(xr.Dataset(loads, {"load": list(_LOADS), "freq": freq})),
        labelled(xr.Dataset(raw, coords)),
        labelled(truth),
    )


def _receiver(freq: Floats, rng: np.random.Generator) -> xr.Dataset:
    x = freq / 100
    wave = (
        rng.uniform(20, 60) * x**0.3 * np.exp(2j * np.pi * (rng.random() - freq * rng.uniform(0.001, 0.003)))
    )
    curves = {
        "t_ns": rng.uniform(800, 1500) * x ** rng.uniform(-0.2, 0),
        "t_load": rng.uniform(298, 305) + rng.normal(0, 0.3) * x,
        "t_unc": rng.uniform(150, 220) * x ** rng.uniform(-0.1, 0.1),
        "t_cos": wave.real,
        "t_sin": wave.imag,
        "receiver_s11": rng.uniform(0.02, 0.05) * x**0.5 * np.exp(2j * np.pi * (rng.random() - 0.002 * freq)),
    }
    return xr.Dataset({name: ("freq", values) for name, values in curves.items()}, {"freq": freq})


def _antenna(freq: Floats, rng: np.random.Generator) -> Complexes:
    """A broad resonance in the middle of the band, behind a metre of cable."""
    centre = np.sqrt(freq.min() * freq.max())
    impedance = rng.uniform(60, 75) + 1j * rng.uniform(20, 35) * (freq / centre - centre / freq)
    return (impedance - 50) / (impedance + 50) * np.exp(-2j * np.pi * freq * rng.uniform(0.005, 0.012))


def _echo(freq: Floats, size: float, rng: np.random.Generator) -> Complexes:
    return (
        size * complex(*rng.standard_normal(2)) * np.exp(-2j * np.pi * freq * rng.uniform(0, _LONGEST_ECHO))
    )


def _power(truth: xr.Dataset, s11: xr.Variable, temperature: xr.Variable) -> xr.Variable:
    """The power from a source in K, over that which a matched one delivers (Rogers & Bowman 2012)."""
    receiver, curves = truth.variables["receiver_s11"], truth.variables
    delivered = 1 - abs(receiver) ** 2
    loop = delivered**0.5 / (1 - s11 * receiver)
    reflected = s11 * loop
    waves = (
        curves["t_unc"] * abs(reflected) ** 2
        + curves["t_cos"] * reflected.real
        + curves["t_sin"] * reflected.imag
    )
    return temperature * ((1 - abs(s11) ** 2) * abs(loop) ** 2 / delivered) + waves / delivered + _OWN_NOISE


def _draws(like: xr.Variable, seed: list[int], method: str) -> xr.Variable:
    if like.chunks is None:
        return xr.Variable(like.dims, getattr(np.random.default_rng(seed), method)(size=like.shape))
    import dask.array

    draw = getattr(dask.array.random.default_rng(np.random.SeedSequence(seed)), method)
    return xr.Variable(like.dims, draw(size=like.shape, chunks=like.chunks))


def _switched(truth: xr.Dataset, source: xr.Variable, fraction: float, seed: list[int]) -> xr.Variable:
    load = truth.variables["t_load"] + _OWN_NOISE
    powers = source, load, load + truth.variables["t_ns"]
    source, load, noise = (
        (1 + fraction * _draws(source, [*seed, k], "standard_normal")) * power
        for k, power in enumerate(powers)
    )
    return (source - load) / (noise - load)


def _spikes(
    truth: xr.Dataset, temperature: xr.Variable, fraction: float, share: float, seed: list[int]
) -> xr.Variable:
    # Under a bright sky, the noise of all three powers is in proportion to its temperature.
    load = (truth.variables["t_load"] + _OWN_NOISE) / truth.variables["t_ns"]
    noise = (abs(temperature) + 2 * _OWN_NOISE) * fraction * (1 + load**2 + (1 + load) ** 2) ** 0.5
    place = _draws(temperature, seed, "random") / share
    return noise * (5 * 100 ** place.clip(max=1)).where(place < 1, 0)
