"""Receiver calibration: raw files, the noise-wave solution, and a simulated receiver."""

from xr21cm.receiver.networks import available_gain, coax, correct_sweep, deembed, embed
from xr21cm.receiver.reading import read, read_loads, write_loads
from xr21cm.receiver.simulation import simulate
from xr21cm.receiver.solution import solve

__all__ = [
    "available_gain",
    "coax",
    "correct_sweep",
    "deembed",
    "embed",
    "read",
    "read_loads",
    "simulate",
    "solve",
    "write_loads",
]
