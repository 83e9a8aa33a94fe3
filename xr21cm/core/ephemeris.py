"""Where the Sun, the Moon and the Galactic centre stand, to about 0.01 degrees, without refraction."""

import erfa
import numpy as np

from xr21cm.core.errors import InputError
from xr21cm.core.geometry import to_local, tt_days
from xr21cm.core.quantities import Floats, Times
from xr21cm.core.sites import LunarSite, Site

BODIES = ("sun", "moon", "galaxy")
_EARTH_RADIUS = 6371e3 / erfa.DAU


def direction(body: str, time: Times, site: Site) -> Floats:
    """Unit vectors on (time, 3) toward one of `BODIES`, as east, north and up."""
    if body == "galaxy":
        return to_local(time, site, "galactic")[..., 0]
    days = tt_days(time)
    # Planet 3 is the barycentre of the Earth and the Moon, from which the Sun is 6 arcseconds off.
    position = erfa.moon98(erfa.DJ00, days)["p"] if body == "moon" else -erfa.plan94(erfa.DJ00, days, 3)["p"]
    if isinstance(site, LunarSite):
        if body == "moon":
            raise InputError("The site is on the Moon, so the Moon has no altitude. Leave moon out.")
        position = position - erfa.moon98(erfa.DJ00, days)["p"]
    local = (to_local(time, site, "equatorial") @ position[..., None])[..., 0] - [0, 0, _EARTH_RADIUS]
    return local / np.linalg.norm(local, axis=-1, keepdims=True)


def altitude(body: str, time: Times, site: Site) -> Floats:
    """Degrees above the horizon."""
    return np.degrees(np.arcsin(direction(body, time, site)[..., 2].clip(-1, 1)))
