"""Writes the GSH5 files beside it. Run it where edges-analysis is installed; these came from release 8.3.0.

The spectra are in closed form: a sky of 1 + cos(dec) cos(RA) / 2 through a beam of cos(zenith angle).
"""

from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.time import Time
from astropy.utils import iers
from edges.averaging.lstbin import average_over_times, lst_bin
from pygsdata import KNOWN_TELESCOPES, GSData

iers.conf.auto_download = False
TELESCOPE = KNOWN_TELESCOPES["edges-low"]
FREQ = np.array([50.0, 70.0, 90.0])
SIDEREAL_HOUR = 3590.1704 * u.s


def nights(first_lst, hours, count=1, seconds=None):
    """Spectra that each last a sidereal minute, and start on one."""
    origin = Time("2000-01-01 12:00")
    lead = first_lst - origin.sidereal_time("apparent", TELESCOPE.location).hour + 2e-5
    steps = np.add.outer(24 * np.arange(count), np.arange(round(hours * 60)) / 60).ravel()
    times = origin + (lead + steps[:, None]) * SIDEREAL_HOUR
    ranges = times[..., None] + np.array([0, 1 / 60]) * SIDEREAL_HOUR
    middle = np.radians(15 * (first_lst + steps + 1 / 120))
    sky = 1 + np.cos(TELESCOPE.location.lat.rad) * np.cos(middle) / 3
    lengths = np.resize(13.0 if seconds is None else seconds, (1, 1, steps.size)) * u.s
    return GSData(
        data=np.outer(sky, 100 * (FREQ / 230) ** -2.5)[None, None] + 2.725,
        freqs=FREQ * u.MHz,
        times=times,
        time_ranges=ranges,
        effective_integration_time=lengths,
        telescope=TELESCOPE,
        data_unit="temperature",
    )


FILES = {
    "binned": lst_bin(nights(20, 8, count=2), binsize=2, first_edge=20, max_edge=4),
    "whole_day": lst_bin(nights(0, 24)),
    "two_nights": average_over_times(nights(3, 2, count=2)),
    "over_midnight": average_over_times(nights(23, 3)),
    "two_midnights": average_over_times(nights(23, 3, count=2)),
    "uneven": nights(5, 4 / 60, seconds=[1.0, 50.0]),
}
for name, data in FILES.items():
    path = Path(__file__).with_name(f"{name}.gsh5")
    path.unlink(missing_ok=True)
    data.write_gsh5(path)
    print(name, data.lsts.hour.ravel(), data.lst_ranges.hour.ravel(), data.time_ranges.jd.ravel() % 10)
