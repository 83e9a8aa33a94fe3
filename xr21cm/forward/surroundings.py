"""What an antenna sees of the sky, the ionosphere and the soil, as templates on raw samples."""

from collections.abc import Callable, Mapping

import numpy as np
import xarray as xr

from xr21cm.core.constants import T_CMB
from xr21cm.forward import ensemble, ionosphere
from xr21cm.forward.response import Seen, isotropic_beam
from xr21cm.spectra import averaging

Templates = dict[str, xr.DataArray]
# From an observation and a directivity to its response to some maps.
Look = Callable[[xr.Dataset, xr.DataArray], Seen]


def is_plain(ds: xr.Dataset) -> bool:
    """Whether one response to the index regions, with its share of open sky, gives the whole kernel."""
    extras = ("amplitude_index", "beam_ensemble", "ground_reflectivity")
    return not (ionosphere.has_ionosphere(ds) or any(name in ds.variables for name in extras))


def direct(ds: xr.Dataset, seen: Seen) -> Templates:
    """`emission`, `sky_fraction` and the fixed `offset`, for a ground that reflects nothing."""
    ground = ds.variables.get("ground_temperature", 0.0)
    offset = T_CMB * seen.sky_fraction + ground * (1 - seen.open_fraction)
    if ionosphere.has_ionosphere(ds):
        electrons = xr.DataArray(ionosphere.conditions(ds)[:, -1], dims="sample")
        offset = offset + electrons * (seen.open_fraction - seen.sky_fraction)
    return {"emission": seen.emission, "sky_fraction": seen.sky_fraction, "offset": offset}


def templates(ds: xr.Dataset, look: Look, with_modes: bool = False) -> Templates:
    """As `direct`, with what the soil reflects, and the slopes in its reflectivity and the beam's modes.

    The soil scatters the unweighted mean of the open sky, and emits what it does not reflect.
    """
    reflected: Templates = {}
    if "ground_reflectivity" in ds.variables:
        above = ds.drop_vars("ground_temperature").assign(ground_removed=1)
        reflected = direct(above, look(above, isotropic_beam(ds)))
        reflected["offset"] = reflected["offset"] - ds.variables["ground_temperature"]

    def through(directivity: xr.DataArray) -> tuple[Templates, Templates]:
        seen = look(ds, directivity)
        found, ground = direct(ds, seen), 1 - seen.open_fraction
        slopes = {f"{name}_per_reflectivity": ground * each for name, each in reflected.items()}
        for name in reflected:
            found[name] = (
                found[name] + ds.variables["ground_reflectivity"] * slopes[f"{name}_per_reflectivity"]
            )
        if "ground_temperature" in ds.variables and (reflected or ionosphere.has_ionosphere(ds)):
            slopes["ground_fraction"] = ground
        return found, slopes

    stated, slopes = through(ds.directivity)
    if with_modes and "beam_ensemble" in ds.variables:
        members = through(ensemble.directivities(ds))[0]
        scale = np.sqrt(ds.sizes["beam_mode"])
        slopes |= {f"{name}_per_mode": (members[name] - each) / scale for name, each in stated.items()}
    return stated | slopes


def averaged(ds: xr.Dataset, found: Mapping[str, xr.DataArray]) -> Templates:
    """Templates averaged like the data. Those that multiply no spectrum are summed over subchannels."""
    binned = {name: averaging.as_data(ds, each).drop_attrs(deep=False) for name, each in found.items()}
    return {
        name: averaging.whole_channels(each) if name.startswith(("offset", "ground")) else each
        for name, each in binned.items()
    }
