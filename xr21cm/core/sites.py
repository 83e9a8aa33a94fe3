"""Named sites and celestial frames."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError, choose


class Site(NamedTuple):
    """A geodetic position: degrees north, degrees east and metres."""

    latitude: float
    longitude: float
    height: float = 0.0


SITES: Mapping[str, Site] = {
    "reach": Site(-30.83875, 21.37492, 1150.0),
    "edges": Site(-26.714778, 116.605528),
    "eigsep": Site(39.247699, -113.40266, 1800.0),  # Marjum Pass, from EIGSEP's software
    "leda": Site(37.239777, -118.281667, 1183.5),  # the OVRO-LWA, from pyuvdata
    "mist": Site(79.3798, -90.99885),  # the McGill Arctic Research Station, from arXiv:2504.14444
    "prizm": Site(-46.88694, 37.819638),  # Marion Island, from PRIZM's software
}
FRAMES: Mapping[str, str] = {
    **dict.fromkeys(["galactic", "g"], "galactic"),
    **dict.fromkeys(["equatorial", "icrs", "celestial", "fk5", "c", "q"], "equatorial"),
    **dict.fromkeys(["ecliptic", "e"], "ecliptic"),
}


def locate(site: Any) -> Site:
    """A Site from a name, an EarthLocation, (latitude, longitude[, height]), or a Dataset that has one."""
    if isinstance(site, str):
        return choose("site", site, SITES)
    if isinstance(site, xr.Dataset):
        site = [site[name] for name in Site._fields if name in site.variables]
    elif hasattr(site, "geodetic"):
        site = site.lat.deg, site.lon.deg, site.height.to_value("m")
    try:
        found = Site(*map(float, site))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"site must be one of {', '.join(SITES)}, an EarthLocation, or (latitude, longitude, height)."
        ) from error
    if not (np.isfinite(found).all() and abs(found.latitude) <= 90):
        raise InputError(f"{found} is not on the Earth. Give the latitude first, in degrees.")
    return found
