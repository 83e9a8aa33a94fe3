"""The template of a spectrum that arises after the beam, and so is not diluted by the ground."""

import numpy as np
import xarray as xr

from xr21cm.spectra import averaging


def channel_shares(ds: xr.Dataset) -> xr.DataArray:
    """Each subchannel's share of its datum, or 1 for channels that are not binned."""
    if "subchannel" not in ds.dims:
        return xr.DataArray(1.0)
    if "sample_weight" not in ds.variables:
        return (ds.sky_fraction / ds.sky_fraction.sum("subchannel")).fillna(0)
    return averaging.as_data(ds, xr.DataArray(np.ones(averaging.sample_times(ds).size), dims="sample"))
