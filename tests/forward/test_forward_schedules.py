"""Sites on the Moon, ranges of LST and seasons of nights."""

import astropy.units as u
import healpy
import numpy as np
import pytest
import xarray as xr
from astropy.coordinates import AltAz, EarthLocation, get_sun
from astropy.time import Time
from astropy.utils import iers
from numpy.testing import assert_allclose

import xr21cm
from xr21cm.core import ephemeris
from xr21cm.core.errors import InputError
from xr21cm.core.geometry import to_local
from xr21cm.core.sites import locate

SKY, BEAM = xr21cm.sky.synthetic(8), xr21cm.beam.gaussian(freq=[20, 30])


@pytest.mark.parametrize(
    ("time", "site", "azimuth", "altitude"),
    [
        ("2019-01-01T00:00", "lusee-night", 75.93875, 39.38451),
        ("2026-03-15T12:00", ("moon", 89, 10), 59.32504, -7.59583),
        ("2041-09-30T06:30", ("Moon", 40 * u.deg, -np.pi / 3 * u.rad), 272.29810, -13.27667),
    ],
)
def test_directions_on_the_moon_match_lunarsky(time, site, azimuth, altitude):
    """The expected values are those of lunarsky 1.0.1, from JPL's DE421 orientation."""
    rotation = to_local(np.array([time], "datetime64[ns]"), locate(site), "equatorial")[0]
    found = rotation @ healpy.ang2vec(266.4, -29.0, lonlat=True)
    assert np.degrees(np.linalg.norm(found - healpy.ang2vec(90 - azimuth, altitude, lonlat=True))) < 0.005


def test_the_far_side_has_midnight_at_full_moon():
    eclipse = np.array(["2019-01-21T05:12"], "datetime64[ns]")
    # The Earth, and so the Sun, stands within the libration of the near side's zenith.
    assert ephemeris.altitude("sun", eclipse, locate(("moon", 0, 180))) < -80


def test_a_lunar_site_survives_files_and_data(tmp_path):
    ds = xr21cm.observe(SKY, BEAM, "lusee-night", lst=(0, 24), cadence="12h").reach.simulate(resolved=True)
    assert ds.sizes["lst"] == 55 and (np.diff(ds.lst) > 0).all()
    ds.compute().to_netcdf(tmp_path / "moon.nc")
    data = xr21cm.spectra.read(tmp_path / "moon.nc")
    again = xr21cm.observe(SKY, BEAM, data=data, uncertainty=None).reach.simulate(resolved=True)
    xr.testing.assert_allclose(again.foreground_temperature.variable, ds.foreground_temperature.variable)
    on_earth = xr21cm.observe(SKY, BEAM, (-23.814, 182.258), ds.time[0].values, "660h", "12h")
    assert (
        abs(
            on_earth.reach.simulate(resolved=True).antenna_temperature.data / ds.antenna_temperature - 1
        ).max()
        > 0.2
    )
    with pytest.raises(InputError, match="Moon has no ionosphere"):
        xr21cm.observe(SKY, BEAM, "lusee-night", lst=(0, 1), ionosphere=True)


def test_one_pass_through_a_range_of_lst():
    ds = xr21cm.observe(SKY, BEAM, "reach", "2019-06-01", lst=(23, 1), cadence="10min")
    with iers.conf.set_temp("auto_download", False):
        lst = Time(ds.time.to_numpy()).sidereal_time("apparent", longitude=21.37492).hour
    assert_allclose(lst, (23 + 1.0027379 * np.arange(12) / 6) % 24, atol=1e-4)
    assert ds.time[0].dt.day == 1 and ds.reach.select(lst=(23, 1)).sizes["lst"] == 12


def test_a_season_of_nights():
    season = {"site": "reach", "start": "2019-01-01", "duration": "120d", "cadence": "7h"}
    every, kept = (
        xr21cm.observe(SKY, BEAM, **season),
        xr21cm.observe(SKY, BEAM, **season, lst=(2, 9), sun=-10),
    )
    with iers.conf.set_temp("auto_download", False):
        frame = AltAz(obstime=Time(every.time.to_numpy()), location=EarthLocation(21.37492, -30.83875))
        dark = get_sun(frame.obstime).transform_to(frame).alt.deg < -10
    np.testing.assert_array_equal(kept.time, every.time[dark & (every.lst >= 2) & (every.lst <= 9)])
    with pytest.raises(InputError, match="Give start and duration too"):
        xr21cm.observe(SKY, BEAM, "reach", lst=(2, 9), sun=0)
    with pytest.raises(InputError, match=r"own times.*select"):
        xr21cm.observe(SKY, BEAM, data=kept.reach.simulate(resolved=True), sun=0)
