"""Opening a saved emulator."""

from collections.abc import Sequence
from pathlib import Path

from xr21cm.core.errors import InputError
from xr21cm.emulator.base import Emulator
from xr21cm.emulator.globalemu import Globalemu
from xr21cm.emulator.trained import TrainedEmulator
from xr21cm.io import sources
from xr21cm.io.files import PathLike

SHIPPED = Path(__file__).parent / "data" / "physical.nc"


def load(
    path: PathLike | None = None,
    *,
    names: Sequence[str] | None = None,
    logged: Sequence[str | int] | None = None,
    physics: str | None = None,
) -> Emulator:
    """Open an emulator. Nothing in the file is run.

    Parameters
    ----------
    path
        A NetCDF file from `TrainedEmulator.save`, or the folder of a globalemu network. By default the
        shipped emulator of ``physics="physical"``.
    names, logged
        For globalemu, which stores neither: the parameters' names, and which of them, by name or position,
        it took in the logarithm. A network that spans `astro.PRIORS` is recognised and needs neither.
    physics
        For globalemu, a name for what it was trained on. For a NetCDF file, the name it must have.

    Returns
    -------
    Emulator
        Called like `astro.global_signal`, with `.physics`, `.priors`, `.z` and `.signal`.
    """
    place = SHIPPED if path is None else Path(path).expanduser()
    if place.is_dir():
        return Globalemu(place, names, logged, physics or "unknown")
    with sources.blaming(place):
        if names is not None or logged is not None:
            raise InputError(
                "names and logged describe a globalemu folder. Leave them out for a NetCDF file."
            )
        emulator = TrainedEmulator(sources.read_netcdf(sources.read_bytes(place)))
    emulator.require(physics)
    return emulator
