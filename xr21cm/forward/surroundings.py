"""What an antenna sees of the sky, the ionosphere and the soil, as templates on raw samples."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from xr21cm.core.constants import T_CMB
from xr21cm.core.templates import ROLES, Templates, quantity_of, template
from xr21cm.forward import ensemble, ionosphere
from xr21cm.forward.response import Response, isotropic_beam
from xr21cm.spectra import averaging

# From an observation and a directivity to its response to some maps.
Responder = Callable[[xr.Dataset, xr.DataArray], Response]


def is_plain(ds: xr.Dataset) -> bool:
    """Whether one response to the index regions, with its share of open sky, gives the whole kernel."""
    extras = ("amplitude_index", "beam_ensemble", "ground_reflectivity")
    return not (ionosphere.has_ionosphere(ds) or any(name in ds.variables for name in extras))


def direct(ds: xr.Dataset, response: Response) -> Templates:
    """`emission`, `sky_fraction` and the fixed `offset`, for a ground that reflects nothing."""
    ground = ds.variables.get("ground_temperature", 0.0)
    offset = T_CMB * response.sky_fraction + ground * (1 - response.open_fraction)
    if ionosphere.has_ionosphere(ds):
        electrons = xr.DataArray(ionosphere.conditions(ds)[:, -1], dims="sample")
        offset = offset + electrons * (response.open_fraction - response.sky_fraction)
    return {"emission": response.emission, "sky_fraction": response.sky_fraction, "offset": offset}


def templates(ds: xr.Dataset, respond: Responder, with_modes: bool = False) -> Templates:
    """As `direct`, with what the soil reflects, and the slopes in its reflectivity and the beam's modes.

    The soil scatters the unweighted mean of the open sky, and emits what it does not reflect.
    """
    reflected: Templates = {}
    if "ground_reflectivity" in ds.variables:
        above = ds.drop_vars("ground_temperature").assign(ground_removed=1)
        reflected = direct(above, respond(above, isotropic_beam(ds)))
        reflected["offset"] = reflected["offset"] - ds.variables["ground_temperature"]

    def through(directivity: xr.DataArray) -> tuple[Templates, xr.DataArray]:
        response = respond(ds, directivity)
        found, ground = direct(ds, response), 1 - response.open_fraction
        for name, each in reflected.items():
            found[name] = found[name] + ds.variables["ground_reflectivity"] * ground * each
        return found, ground

    stated, ground = through(ds.directivity)
    parts = [template(name, each) for name, each in stated.items()]
    parts += [template(name, ground * each, "reflectivity") for name, each in reflected.items()]
    if "ground_temperature" in ds.variables and (reflected or ionosphere.has_ionosphere(ds)):
        parts.append(template("ground_fraction", ground))
    if with_modes and "beam_ensemble" in ds.variables:
        members, scale = through(ensemble.directivities(ds))[0], np.sqrt(ds.sizes["beam_mode"])
        parts += [template(name, (members[name] - each) / scale, "mode") for name, each in stated.items()]
    return {name: each for part in parts for name, each in part.items()}


def averaged(ds: xr.Dataset, found: Templates) -> Templates:
    """Templates averaged like the data. Those that multiply no spectrum are summed over subchannels."""
    binned: Templates = {}
    for name, each in found.items():
        quantity, mean = quantity_of(name, each), averaging.as_data(ds, each)
        mean = mean if ROLES[quantity] == "factor" else averaging.whole_channels(mean)
        binned |= template(quantity, mean, each.attrs.get("slope_in"))
    return binned
