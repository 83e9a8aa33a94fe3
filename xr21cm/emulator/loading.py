"""Opening a saved emulator."""

from collections.abc import Sequence
from pathlib import Path

from xr21cm.astro.ingredients import Names
from xr21cm.astro.physics import PHYSICS, Physics, as_physics, differences
from xr21cm.core.errors import InputError
from xr21cm.emulator.base import Emulator
from xr21cm.emulator.globalemu import Globalemu
from xr21cm.emulator.trained import TrainedEmulator
from xr21cm.io import sources
from xr21cm.io.files import PathLike

SHIPPED = {name: Path(__file__).parent / "data" / f"{name}.nc" for name in ("calibrated", "physical")}


def _shipped(physics: str | Physics | None) -> Path:
    """The file whose constants are nearest to those of `physics`."""
    return SHIPPED[min(SHIPPED, key=lambda name: len(differences(PHYSICS[name], as_physics(physics))))]


def load(
    path: PathLike | None = None,
    *,
    names: Sequence[str] | None = None,
    logged: Sequence[str | int] | None = None,
    physics: str | Physics | None = None,
    ingredients: Names | None = None,
) -> Emulator:
    """Open an emulator. Nothing in the file is run.

    Parameters
    ----------
    path
        A NetCDF file from `TrainedEmulator.save`, or the folder of a globalemu network. By default the
        shipped emulator of `physics`, which may be "calibrated" or "physical".
    names, logged
        For globalemu: the parameters' names, and which of them, by name or position,
        it took in the logarithm. A network that spans `astro.PRIORS` is recognised and needs neither,
        and so is one with a `gui_configuration.csv`.
    physics, ingredients
        For globalemu, what it was trained on. For a NetCDF file, what it must have been trained on.

    Returns
    -------
    Emulator
        Called like `astro.global_signal`, with `.physics`, `.priors`, `.z` and `.signal`.
    """
    place = _shipped(physics) if path is None else Path(path).expanduser()
    if place.is_dir():
        label = physics if ingredients is None else as_physics(physics, ingredients)
        return Globalemu(place, names, logged, str(label or "unknown"))
    with sources.blaming(place):
        if names is not None or logged is not None:
            raise InputError(
                "names and logged describe a globalemu folder. Leave them out for a NetCDF file."
            )
        emulator = TrainedEmulator(sources.read_netcdf(sources.read_bytes(place)))
    emulator.require(physics, ingredients)
    return emulator
