"""The redshifts on which histories are solved. Time is measured by ln a = -ln(1 + z)."""

import numpy as np

from xr21cm.core.quantities import Floats

Z_RANGE = (4.5, 60.0)
STEPS = 96


def to_time(z: Floats) -> Floats:
    """ln a at redshift `z`."""
    return -np.log1p(z)


def to_redshift(time: Floats) -> Floats:
    """The redshift at ln a = `time`."""
    return np.expm1(-time)


def nodes(steps: int) -> Floats:
    """The ends of `steps` equal steps in ln a, earliest first."""
    end, start = to_time(np.array(Z_RANGE))
    return np.linspace(start, end, steps + 1)
