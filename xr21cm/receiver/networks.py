"""Reflections through two-ports: a network analyser's correction, cables and their gains.

A two-port has `s11`, `s21`, `s12` and `s22` on `freq`, at 50 ohms. Port 1 faces the source, and port 2 the
receiver.
"""

import os
from typing import Any

import numpy as np
import xarray as xr
from scipy.constants import epsilon_0, mu_0

from xr21cm.core.errors import InputError, import_extra
from xr21cm.core.quantities import Floats, frequencies
from xr21cm.core.settings import number
from xr21cm.receiver.formats import touchstone
from xr21cm.receiver.noise_waves import Complexes
from xr21cm.receiver.resampling import resample
from xr21cm.receiver.variables import as_complex, require

IMPEDANCE = 50.0


def sweep(given: Any, name: str = "s11") -> xr.DataArray:
    """A complex reflection on `freq`, from a Touchstone file, a Dataset with `s11`, or a DataArray."""
    if not isinstance(given, xr.Dataset | xr.DataArray):
        given, name = touchstone.read(given), str(given)
    ds = given.to_dataset(name="s11") if isinstance(given, xr.DataArray) else given
    freq = require(ds, ["s11"], name, "Read a Touchstone file with receiver.read.")
    if "s21" in ds:
        raise InputError(f"{name} is a two-port, but a reflection is needed. Give one of its variables.")
    return xr.DataArray(as_complex(ds.variables["s11"]), {"freq": freq}, name=name)


def opened(given: Any) -> Any:
    """What a Touchstone file holds, if `given` is a path."""
    return touchstone.read(given) if isinstance(given, str | os.PathLike) else given


def _ports(two_port: xr.Dataset, freq: Floats) -> tuple[Complexes, Complexes, Complexes, Complexes]:
    names = "s11", "s21", "s12", "s22"
    two_port = opened(two_port)
    require(two_port, names, "the two-port", "Read an .s2p file, or use receiver.coax.")
    s11, s21, s12, s22 = (resample(sweep(two_port[name], "the two-port"), freq).to_numpy() for name in names)
    return s11, s21, s12, s22


def embed(s11: Any, two_port: xr.Dataset) -> xr.DataArray:
    """The reflection at port 2 of `two_port`, when port 1 ends in the reflection `s11`."""
    far = sweep(s11)
    near_far, forward, backward, near = _ports(two_port, far.freq.to_numpy())
    return (far * forward * backward / (1 - far * near_far) + near).rename("s11")


def deembed(s11: Any, two_port: xr.Dataset) -> xr.DataArray:
    """The reflection behind `two_port`, when `s11` is seen at its port 2. It undoes `embed`."""
    seen = sweep(s11)
    near_far, forward, backward, near = _ports(two_port, seen.freq.to_numpy())
    return ((seen - near) / (forward * backward + near_far * (seen - near))).rename("s11")


def available_gain(two_port: xr.Dataset, s11: Any) -> xr.DataArray:
    """The share of a source's available power that `two_port` passes, when `s11` is seen at its port 2.

    L = |S21|^2 (1 - |G|^2) / (|1 - S11 G|^2 (1 - |s11|^2)), where G is the source's own reflection.
    """
    seen, source = sweep(s11), deembed(s11, two_port)
    near_far, forward, _, _ = _ports(two_port, seen.freq.to_numpy())
    gain = (1 - abs(source) ** 2) / (1 - abs(seen) ** 2) * abs(forward / (1 - source * near_far)) ** 2
    return gain.rename("cable_gain")


def coax(
    freq: Any,
    length: float,
    *,
    inner_diameter: float = 0.91948e-3,
    outer_diameter: float = 2.9845e-3,
    permittivity: float = 2.05,
    loss_tangent: float = 2e-4,
    conductivity: float = 5.8e7,
) -> xr.Dataset:
    """A coaxial cable as a two-port on `freq` in MHz. By default it is 0.141-inch semi-rigid.

    Lengths are in metres and `conductivity` is in S/m. The current runs in a thin skin, as in the EDGES
    pipeline's cables, so its fitted values carry over.
    """
    freq = np.sort(frequencies(freq))
    inner = number(inner_diameter, "inner_diameter", "m", 1e-6, 1)
    outer = number(outer_diameter, "outer_diameter", "m", 1.01 * inner, 1)
    omega, shape = 2e6 * np.pi * freq, np.log(outer / inner) / (2 * np.pi)
    surface = np.sqrt(1j * omega * mu_0 / number(conductivity, "conductivity", "S/m", low=1))
    series = 1j * omega * mu_0 * shape + surface * (1 / inner + 1 / outer) / np.pi
    dielectric = number(permittivity, "permittivity", low=1) * epsilon_0
    shunt = omega * dielectric / shape * (1j + number(loss_tangent, "loss_tangent", low=0, high=1))
    impedance = np.sqrt(series / shunt)
    return _line(freq, impedance, impedance * shunt * number(length, "length", "m", 0, 1e4))


def _line(freq: Floats, impedance: Complexes, propagation: Complexes) -> xr.Dataset:
    """A uniform line, along which a wave falls by exp(-propagation)."""
    step, travel = (impedance - IMPEDANCE) / (impedance + IMPEDANCE), np.exp(-propagation)
    reflected, passed = np.array([step * (1 - travel**2), travel * (1 - step**2)]) / (
        1 - (step * travel) ** 2
    )
    return touchstone.as_dataset(
        freq, np.array([[reflected, passed], [passed, reflected]]).transpose(2, 0, 1)
    )


def correct_sweep(
    raw: Any,
    *,
    open: Any,
    short: Any,
    load: Any,
    resistance: float = IMPEDANCE,
    delay: float = 0.0,
    loss: float = 0.0,
) -> xr.DataArray:
    """A network analyser's raw sweep, corrected with its sweeps of the three standards.

    Each sweep is a Touchstone file, or what `read` gives for one. It needs the `receiver` extra.

    Parameters
    ----------
    resistance
        That of the `load` standard, in ohms.
    delay, loss
        The one-way delay in ps of the line in front of each standard, and its loss in gigaohms a second at
        1 GHz, as a kit's data sheet gives them.
    """
    skrf = import_extra("skrf", "receiver")
    device = sweep(raw, "raw")
    freq = device.freq.to_numpy()
    measured = [sweep(given, name) for name, given in (("open", open), ("short", short), ("load", load))]
    for standard in measured:
        if standard.shape != device.shape or not np.allclose(standard.freq, freq, rtol=1e-7):
            raise InputError(
                f"{standard.name} has {standard.size} frequencies up to {float(standard.freq[-1]):g} MHz, "
                f"but {device.name} has {freq.size} up to {freq[-1]:g} MHz. One is cut short, or from "
                "another set-up."
            )
    levels = [float(abs(standard).mean()) for standard in measured]
    if levels[2] > min(levels[:2]) / 2 or float(abs(measured[0] - measured[1]).min()) < levels[0] / 2:
        raise InputError(
            "The sweeps do not look like an open, a short and a load. Check which file is which."
        )
    ohms = number(resistance, "resistance", "ohm", 25, 100)
    seconds, hertz = number(delay, "delay", "ps", 0, 1e4) * 1e-12, freq * 1e6
    skin = number(loss, "loss", low=0, high=100) * 1e9 * np.sqrt(hertz / 1e9)
    propagation = seconds * (2j * np.pi * hertz + (1 + 1j) * skin / (2 * IMPEDANCE))
    offset = _line(freq, IMPEDANCE + (1 - 1j) * skin / (4 * np.pi * hertz), propagation)
    ideal = [
        embed(xr.full_like(device, end), offset) for end in (1, -1, (ohms - IMPEDANCE) / (ohms + IMPEDANCE))
    ]

    def network(values: Any) -> Any:
        return skrf.Network(frequency=skrf.Frequency.from_f(freq, unit="MHz"), s=np.asarray(values))

    correction = skrf.calibration.OnePort(
        measured=list(map(network, measured)), ideals=list(map(network, ideal))
    )
    return device.copy(data=correction.apply_cal(network(device)).s[:, 0, 0]).rename("s11")
