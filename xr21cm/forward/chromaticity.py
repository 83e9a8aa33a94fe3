"""The beam chromaticity correction, for fits with a smooth foreground (as in Shen et al. 2021)."""

from functools import partial

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.core.constants import T_CMB
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import in_units
from xr21cm.forward.response import check_observation, region_response
from xr21cm.forward.surroundings import templates
from xr21cm.sky.departure import as_power_law
from xr21cm.spectra import averaging, binning, tracing


def correct_chromaticity(ds: xr.Dataset, freq: ArrayLike = 75.0) -> xr.Dataset:
    """Divide the sky's part of the data by `beam_factor`: the response to the sky map over that at `freq`.

    The result is the spectrum that the beam of the channel nearest `freq` MHz would see, with no ground. That
    is exact only for a uniform spectral index. The signal is divided by the factor too, which `sky_fraction`
    records for the fit, and so is the noise, which `weight` records. The beam is dropped.
    """
    if "antenna_temperature" not in ds or "subchannel" in ds.dims:
        raise InputError(
            "The correction needs data on their original channels. Apply it before binning in freq."
        )
    reference = in_units(freq, "MHz", "freq")
    if reference.ndim or not ds.freq.min() <= reference <= ds.freq.max():
        raise InputError(f"freq must be one frequency inside the band; got {freq!r}.")
    if "lst" not in ds.antenna_temperature.dims:
        ds = binning.integrate(ds)
    check_observation(ds)
    ds = as_power_law(ds)
    seen = templates(ds, partial(region_response, labels=np.zeros(ds.sizes["pixel"], np.int32), count=1))
    response, sky_fraction = seen["emission"].squeeze("region"), seen["sky_fraction"]
    at_reference = (response / sky_fraction).isel(freq=int(np.abs(ds.freq.to_numpy() - reference).argmin()))
    # One mixture of times for every channel, so that uneven flags leave no steps.
    even = ds.assign(sample_weight=ds.sample_weight.sum("freq")) if "sample_weight" in ds else ds
    factor = averaging.as_data(ds, response) / averaging.as_data(even, at_reference * xr.ones_like(response))
    fixed = averaging.as_data(ds, seen["offset"])
    corrected = {
        name: (T_CMB + (ds[name] - fixed) / factor).assign_attrs(ds[name].attrs)
        for name in ("antenna_temperature", "foreground_temperature")
        if name in ds
    }
    weight = averaging.data_weights(ds) * factor**2
    ds = ds.drop_dims(["theta", "phi", "region", "pixel"], errors="ignore").drop_vars(
        ["offset", *tracing.FINGERPRINTS], errors="ignore"
    )
    factor.attrs = {"long_name": "beam chromaticity factor", "units": "1"}
    sky_fraction = averaging.as_data(ds, sky_fraction) / factor
    return label(
        ds.assign(corrected).assign(beam_factor=factor, weight=weight, sky_fraction=sky_fraction.drop_attrs())
    )
