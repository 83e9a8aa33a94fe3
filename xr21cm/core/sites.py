"""Named sites and celestial frames."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import in_units

if TYPE_CHECKING:
    from astropy.coordinates import EarthLocation


class Site(NamedTuple):
    """A geodetic position: degrees north, degrees east and metres."""

    latitude: float
    longitude: float
    height: float = 0.0

    @property
    def sidereal_day(self) -> float:
        """In seconds."""
        return 86_164.0905

    def coords(self) -> dict[str, float]:
        """The scalar coordinates from which `locate` finds it again."""
        return self._asdict()


class LunarSite(Site):
    """A selenographic position, in the Moon's mean-Earth axes."""

    @property
    def sidereal_day(self) -> float:
        return 27.321661 * 86_400

    def coords(self) -> dict[str, float]:
        return {**self._asdict(), ON_MOON: 1}


SiteLike: TypeAlias = "str | Sequence[float | str] | xr.Dataset | EarthLocation"
ON_MOON = "on_moon"

SITES: Mapping[str, Site] = {
    "reach": Site(-30.83875, 21.37492, 1150.0),
    "edges": Site(-26.714778, 116.605528),
    "eigsep": Site(39.247699, -113.40266, 1800.0),  # Marjum Pass, from EIGSEP's software
    "leda": Site(37.239777, -118.281667, 1183.5),  # the OVRO-LWA, from pyuvdata
    "mist": Site(79.3798, -90.99885),  # the McGill Arctic Research Station, from arXiv:2504.14444
    "prizm": Site(-46.88694, 37.819638),  # Marion Island, from PRIZM's software
    "lusee-night": LunarSite(-23.814, 182.258),  # on the far side, from LuSEE's software
}
FRAMES: Mapping[str, str] = {
    **dict.fromkeys(["galactic", "g"], "galactic"),
    **dict.fromkeys(["equatorial", "icrs", "celestial", "fk5", "c", "q"], "equatorial"),
    **dict.fromkeys(["ecliptic", "e"], "ecliptic"),
}


def locate(site: SiteLike) -> Site:
    """A Site from a name, an EarthLocation, (latitude, longitude[, height]), or a Dataset that has one.

    On the Moon it is ("moon", latitude, longitude), or lunarsky's MoonLocation.
    """
    if isinstance(site, str):
        return choose("site", site, SITES)
    try:
        kind, position = _position(site)
        found = kind(*map(float, position))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"site must be one of {', '.join(SITES)}, an EarthLocation, (latitude, longitude, height), or "
            "('moon', latitude, longitude)."
        ) from error
    if not (np.isfinite(found).all() and abs(found.latitude) <= 90):
        body = "Moon" if kind is LunarSite else "Earth"
        raise InputError(f"{found} is not on the {body}. Give the latitude first, in degrees.")
    return found


def _position(site: Any) -> tuple[type[Site], list[Any]]:
    if isinstance(site, xr.Dataset):
        kind = LunarSite if site.variables.get(ON_MOON) else Site
        return kind, [site[name] for name in Site._fields if name in site.variables]
    if (lunar := hasattr(site, "selenodetic")) or hasattr(site, "geodetic"):
        return LunarSite if lunar else Site, [site.lat.deg, site.lon.deg, site.height.to_value("m")]
    parts = list(site)
    lunar = isinstance(site, LunarSite)
    if parts and isinstance(parts[0], str) and parts[0].strip().lower() == "moon":
        lunar, parts = True, parts[1:]
    parts = [in_units(part, "degree" if k < 2 else "m", "site") for k, part in enumerate(parts)]
    return LunarSite if lunar else Site, parts
