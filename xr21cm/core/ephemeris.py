"""Where the Sun, the Moon and the Galactic centre stand, to about 0.01 degrees, without refraction."""

import erfa
import numpy as np

from xr21cm.core.geometry import to_local
from xr21cm.core.quantities import Floats, Times
from xr21cm.core.sites import Site

BODIES = ("sun", "moon", "galaxy")
_EARTH_RADIUS = 6371e3 / erfa.DAU
_TT_AHEAD = np.timedelta64(69, "s")  # of UTC; the Moon moves by 0.01 degrees in that time


def direction(body: str, time: Times, site: Site) -> Floats:
    """Unit vectors on (time, 3) toward one of `BODIES`, as east, north and up."""
    if body == "galaxy":
        return to_local(time, site, "galactic")[..., 0]
    days = (time + _TT_AHEAD - np.datetime64("2000-01-01T12:00", "ns")) / np.timedelta64(1, "D")
    # Planet 3 is the barycentre of the Earth and the Moon, from which the Sun is 6 arcseconds off.
    position = erfa.moon98(erfa.DJ00, days)["p"] if body == "moon" else -erfa.plan94(erfa.DJ00, days, 3)["p"]
    local = (to_local(time, site, "equatorial") @ position[..., None])[..., 0] - [0, 0, _EARTH_RADIUS]
    return local / np.linalg.norm(local, axis=-1, keepdims=True)


def altitude(body: str, time: Times, site: Site) -> Floats:
    """Degrees above the horizon."""
    return np.degrees(np.arcsin(direction(body, time, site)[..., 2].clip(-1, 1)))
