"""An ensemble of beams, whose departures from the stated beam are the modes of its uncertainty."""

import os

import numpy as np
import xarray as xr

from xr21cm.beam.grid import at_frequencies
from xr21cm.core.errors import InputError
from xr21cm.spectra import averaging


def _member(given: object, ds: xr.Dataset) -> np.ndarray:
    if isinstance(given, str | os.PathLike):
        from xr21cm.beam import read

        given = read(given)
    if not (isinstance(given, xr.Dataset) and "directivity" in given):
        raise InputError("Each entry of beam_ensemble must be a beam from xr21cm.beam, or its file.")
    if any(given[k].shape != ds[k].shape or not np.allclose(given[k], ds[k]) for k in ("theta", "phi")):
        raise InputError("The beams of beam_ensemble need the theta and phi of the beam. Export them alike.")
    return at_frequencies(given, ds.freq.to_numpy()).to_numpy()


def ensemble_variable(beams: object, ds: xr.Dataset) -> xr.DataArray:
    """The beams at the channels of `ds`, on an axis of their own that no binning touches."""
    if not (isinstance(beams, list | tuple) and beams):
        raise InputError("beam_ensemble must be a list of beams, or of their files.")
    power = np.empty((len(beams), *ds.directivity.shape))
    for position, beam in enumerate(beams):
        power[position] = _member(beam, ds)
    coords = {"ensemble_freq": ("ensemble_freq", ds.freq.to_numpy(), {"units": "MHz"})}
    attrs = {"long_name": "directivity of each beam of the ensemble", "units": "1"}
    return xr.DataArray(power, coords, ("beam_mode", "ensemble_freq", "theta", "phi"), attrs=attrs)


def directivities(ds: xr.Dataset) -> xr.DataArray:
    """The ensemble on the channels that `ds` has now."""
    channels, beams = averaging.channel_freq(ds).variable, ds.beam_ensemble.reset_coords(drop=True)
    positions = ds.indexes["ensemble_freq"].get_indexer(channels.to_numpy().ravel())
    if positions.min() < 0:
        raise InputError("freq no longer matches the beam ensemble. Set the channels with observe(freq=).")
    beams = beams.drop_vars("ensemble_freq")
    if channels.ndim == 1 and np.array_equal(positions, np.arange(beams.sizes["ensemble_freq"])):
        return beams.rename(ensemble_freq="freq")
    return beams.isel(ensemble_freq=xr.Variable(channels.dims, positions.reshape(channels.shape)))
