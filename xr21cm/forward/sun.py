"""The quiet Sun through the beam. No sky map holds it."""

import numpy as np
import xarray as xr

from xr21cm.core.ephemeris import direction
from xr21cm.core.sites import locate
from xr21cm.spectra import averaging

# K at unit directivity: a corona of 7e5 K and 0.7 degrees, spread over the sphere. Its flux, 2.5 solar flux
# units at 100 MHz, rises about as the square of frequency, so this is the same in every channel.
QUIET_SUN = 6.5
# The corona's radius, and refraction.
_MARGIN = 1.0  # degrees


def sun_temperature(ds: xr.Dataset) -> xr.DataArray:
    """The quiet Sun's antenna temperature in K, on the raw samples and channels; 0 while it is hidden."""
    east, north, up = direction("sun", averaging.sample_times(ds), locate(ds)).T
    altitude, angle = np.degrees(np.arcsin(up)), np.degrees(np.arctan2(north, east))
    skyline = 0.0
    if "horizon_altitude" in ds:
        skyline = np.interp(90 - angle, ds.azimuth, ds.horizon_altitude, period=360)
    theta, phi = ds.theta.to_numpy(), ds.phi.to_numpy()
    row = np.interp(90 - altitude, theta, np.arange(theta.size))
    column = np.interp((angle - phi[0]) % 360, np.append(phi - phi[0], 360), np.arange(phi.size + 1))
    # The four cells around the Sun, with bilinear weights.
    rows, columns = (np.floor(each).astype(int)[:, None] + [0, 1] for each in (row, column))
    down = xr.Variable(("sample", "row"), 1 - np.abs(rows - row[:, None]))
    across = xr.Variable(("sample", "column"), 1 - np.abs(columns - column[:, None]))
    corners = ds.directivity.variable.isel(
        theta=xr.Variable(down.dims, rows.clip(max=theta.size - 1)),
        phi=xr.Variable(across.dims, columns % phi.size),
    )
    visible = xr.Variable("sample", altitude > skyline - _MARGIN)
    seen = (corners * (QUIET_SUN * visible * down * across)).sum(["row", "column"])
    return xr.DataArray(seen.transpose("sample", *averaging.channel_freq(ds).dims))
