"""The Moon's orientation, by the IAU's model as NAIF's pck00011.tpc lists it.

It gives the mean-Earth axes, in which selenographic latitude and longitude are stated.
"""

import erfa
import numpy as np

from xr21cm.core.quantities import Floats

# In degrees: each argument at J2000 and its rate per century, and then the amplitude of its sine in the
# pole's right ascension, of its cosine in the declination, and of its sine in the prime meridian.
_LIBRATIONS = np.array(
    [
        [125.045, -1935.5364525, -3.8787, 1.5419, 3.5610],
        [250.089, -3871.0729050, -0.1204, 0.0239, 0.1208],
        [260.008, 475263.3328725, 0.0700, -0.0278, -0.0642],
        [176.625, 487269.6299850, -0.0172, 0.0068, 0.0158],
        [357.529, 35999.0509575, 0, 0, 0.0252],
        [311.589, 964468.4993100, 0.0072, -0.0029, -0.0066],
        [134.963, 477198.8693250, 0, 0.0009, -0.0047],
        [276.617, 12006.3007650, 0, 0, -0.0046],
        [34.226, 63863.5132425, 0, 0, 0.0028],
        [15.134, -5806.6093575, -0.0052, 0.0008, 0.0052],
        [119.743, 131.8406400, 0, 0, 0.0040],
        [239.961, 6003.1503825, 0, 0, 0.0019],
        [25.053, 473327.7964200, 0.0043, -0.0009, -0.0044],
    ]
)


def to_selenographic(days: Floats) -> Floats:
    """One matrix from the ICRS to the Moon's axes for each of `days` from J2000, in TT."""
    centuries = days / erfa.DJC
    phase, rate, in_ascension, in_declination, in_meridian = _LIBRATIONS.T
    arguments = np.radians(phase + np.multiply.outer(centuries, rate))
    ascension = 269.9949 + 0.0031 * centuries + np.sin(arguments) @ in_ascension
    declination = 66.5392 + 0.0130 * centuries + np.cos(arguments) @ in_declination
    meridian = 38.3213 + 13.17635815 * days - 1.4e-12 * days**2 + np.sin(arguments) @ in_meridian
    node, tilt, spin = np.radians([90 + ascension, 90 - declination, meridian % 360])
    return erfa.rz(spin, erfa.rx(tilt, erfa.rz(node, np.eye(3))))
