"""A study file's [receiver] table: from raw files to calibrated spectra."""

import xarray as xr

from xr21cm import receiver, spectra
from xr21cm.cli.config import Keys, Table
from xr21cm.core.errors import InputError
from xr21cm.receiver.calibration import calibrate

_STEPS = receiver.read_loads, receiver.solve, receiver.read, calibrate
KEYS = Keys.of(*_STEPS, without=["raw", "solution"])


def calibrated(table: Table) -> xr.Dataset:
    """Solve for the receiver, and calibrate the raw spectra with it. One `freq` is the band of both."""
    if missing := [name for name in ("path", "loads", "receiver_s11") if name not in table]:
        raise InputError(f"Give {' and '.join(missing)}.")
    loading, solving, reading, calibrating = (
        {name: value for name, value in table.items() if name in Keys.of(step).parameters} for step in _STEPS
    )
    solving["loads"] = receiver.read_loads(**loading)
    solution = receiver.solve(**solving)
    return spectra.from_xarray(calibrate(receiver.read(**reading), solution, **calibrating))
