"""Sidereal time, and the rotation from a map's frame to the local one.

ERFA is called directly, so no IERS table is needed. UT1 is taken as UTC, which is good to 14 arcseconds.
"""

import erfa
import numpy as np

from xr21cm.core.lunar import to_selenographic
from xr21cm.core.quantities import Floats, Times
from xr21cm.core.sites import LunarSite, Site

_J2000 = np.datetime64("2000-01-01T12:00", "ns")
_TT_AHEAD = np.timedelta64(69, "s")  # of UTC; the Moon moves and turns by 0.01 degrees in that time


def _days_from_j2000(time: Times) -> Floats:
    return (time - _J2000) / np.timedelta64(1, "D")


def tt_days(time: Times) -> Floats:
    """Days from J2000 in Terrestrial Time, for UTC times."""
    return _days_from_j2000(time + _TT_AHEAD)


def sidereal_time(time: Times, site: Site) -> Floats:
    """Local apparent sidereal time in hours, for UTC times.

    On the Moon it is the hour angle of the J2000 equinox about the Moon's pole, so 24 hours last 27.3 days.
    """
    if isinstance(site, LunarSite):
        equinox = to_selenographic(tt_days(time))[..., 0]
        prime = -np.arctan2(equinox[..., 1], equinox[..., 0])
    else:
        prime = erfa.gst00b(erfa.DJ00, _days_from_j2000(time))
    return (np.degrees(prime) + site.longitude) / 15 % 24


def to_equatorial(frame: str) -> Floats:
    """The matrix that takes unit vectors in `frame` to the ICRS."""
    if frame == "galactic":
        return erfa.s2c(*erfa.g2icrs(*erfa.c2s(np.eye(3)))).T
    return erfa.ecm06(erfa.DJ00, 0.0).T if frame == "ecliptic" else np.eye(3)


def to_local(time: Times, site: Site, frame: str) -> Floats:
    """One matrix per time, from `frame` to (east, north, up), with precession and nutation."""
    if isinstance(site, LunarSite):
        to_body = to_selenographic(tt_days(time))
    else:
        days = _days_from_j2000(time)
        to_body = erfa.c2t00b(erfa.DJ00, days, erfa.DJ00, days, 0.0, 0.0)
    latitude, longitude = np.radians([site.latitude, site.longitude])
    up = erfa.s2c(longitude, latitude)
    east = np.array([-np.sin(longitude), np.cos(longitude), 0.0])
    return np.stack([east, np.cross(up, east), up]) @ to_body @ to_equatorial(frame)
