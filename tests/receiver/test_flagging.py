import numpy as np
import pytest
import xarray as xr
from astropy import coordinates, units
from astropy.time import Time
from astropy.utils import iers
from hypothesis import given, settings
from hypothesis import strategies as st

import xr21cm
from xr21cm import InputError
from xr21cm.core.ephemeris import altitude
from xr21cm.core.sites import SITES
from xr21cm.forward.sun import QUIET_SUN, sun_temperature


def waterfall(channels, spectra, seed=0, noise=2e-3):
    """Clean data with a trough, and their deviation."""
    freq, rng = np.linspace(50, 150, channels), np.random.default_rng(seed)
    sky = 2000 * (freq[:, None] / 75) ** -2.5 * (1 + 0.3 * np.sin(np.arange(spectra) / 60))
    deviation = noise * sky
    values = sky + xr21cm.FlattenedGaussian(0.5, 78, 19, 7).temperature(freq)[:, None]
    time = np.datetime64("2020-01-01", "ns") + np.arange(spectra) * np.timedelta64(1, "m")
    data = (("freq", "lst"), values + deviation * rng.standard_normal(sky.shape))
    return xr.Dataset({"antenna_temperature": data}, {"freq": freq, "time": ("lst", time)}), deviation


@pytest.mark.parametrize("shape", [(300, 120), (2048, 60), (32768, 1)])
def test_spikes_lines_and_bursts_are_found(shape):
    (ds, deviation), rng = waterfall(*shape), np.random.default_rng(1)
    kinds = np.zeros((3, *shape))
    kinds[0] = (rng.random(shape) < 0.02) * 5 * 100 ** rng.random(shape)
    kinds[1, 5::47] = np.geomspace(5, 1e5, kinds[1, 5::47].shape[0])[:, None]
    if shape[1] > 1:
        kinds[2, :, 20], kinds[2, shape[0] // 3 : shape[0] // 2, 40:44] = 5, 8
    flags = (ds + deviation * kinds.sum(axis=0)).reach.flag().weight.to_numpy() == 0
    assert all(flags[kind > 0].mean() >= 0.99 for kind in kinds if kind.any())
    assert flags[kinds.sum(axis=0) == 0].mean() < 0.01


def test_faint_lines_and_bursts_are_found_by_adding_up():
    ds, deviation = waterfall(1024, 100)
    faint = np.zeros(deviation.shape)
    faint[400], faint[:, 30] = 1, 1
    flags = (ds + deviation * faint).reach.flag().weight == 0
    assert flags[400].all() and flags[:, 30].all() and flags.mean() < 0.015


@settings(max_examples=12)
@given(st.sampled_from([(101, 1), (256, 1), (4096, 1), (200, 30)]), st.floats(-6, -3), st.integers(0, 99))
def test_a_cosmic_trough_is_kept_however_clear(shape, log_noise, seed):
    ds, _ = waterfall(*shape, seed, 10**log_noise)
    assert (ds.reach.flag().weight.sel(freq=slice(65, 91)) == 0).mean() < 0.02


def test_flagging_does_not_move_the_mean():
    (ds, deviation), rng = waterfall(1024, 300), np.random.default_rng(2)
    noise = (ds - waterfall(1024, 300, noise=0)[0]).antenna_temperature / deviation
    spikes = (rng.random(noise.shape) < 0.01) * 30
    kept = (ds + deviation * spikes).reach.flag().weight > 0
    # Cutting only the high tail would give -0.0044.
    assert abs(noise.where(kept).mean() - noise.where(spikes == 0).mean()) < 1e-3


def test_order_gaps_and_earlier_flags_are_respected():
    ds, deviation = waterfall(300, 40)
    ds.antenna_temperature[100, 7] += 50 * deviation[100, 7]
    ds.antenna_temperature[:, 20:] *= 1.5
    ds["time"] = ds.time + (np.arange(40) >= 20) * np.timedelta64(1, "D")
    ds.antenna_temperature[:30] = ds.antenna_temperature[:, 3] = np.nan
    ds["weight"] = "freq", np.where(np.arange(300) == 200, 0, 4.0)
    weight = ds.reach.flag().weight
    assert weight[100, 7] == 0 and not weight[200].any() and not weight[:30].any()
    assert set(np.unique(weight)) == {0, 4} and (weight[30:, 4:] == 0).mean() < 0.012
    shuffle = {"freq": slice(None, None, -1), "lst": np.random.default_rng(0).permutation(40)}
    xr.testing.assert_equal(ds.isel(shuffle).transpose().reach.flag().weight, weight.isel(shuffle).T)


def test_noiseless_and_empty_data_raise_nothing():
    ds, _ = waterfall(300, 20, noise=0)
    assert (ds.reach.flag().weight == 0).mean() < 0.01
    assert (ds * 0 + 300).reach.flag().weight.all()
    assert not (ds * np.nan).reach.flag().weight.any()


def test_bands():
    ds, _ = waterfall(101, 1)
    for bands, count in ("FM", 21), ((60, 62), 3), (["orbcomm", [60, 62]], 5), ([0.06, 0.062] * units.GHz, 3):
        assert (ds.reach.flag(bands=bands).weight == 0).sum() == count
    for bands in "tv", (62, 60), (87e6, 108e6), [(1, 2, 3)], 88:
        with pytest.raises(InputError, match="band"):
            ds.reach.flag(bands=bands)


def test_altitudes_match_astropy():
    times = np.datetime64("2019-03-01", "ns") + np.arange(6) * np.timedelta64(1397, "h")
    site = SITES["mist"]
    place = coordinates.EarthLocation.from_geodetic(site.longitude, site.latitude)
    with iers.conf.set_temp("auto_download", False):
        frame = coordinates.AltAz(obstime=Time(times), location=place)
        bodies = {name: coordinates.get_body(name, Time(times), place) for name in ("sun", "moon")}
        bodies["galaxy"] = coordinates.SkyCoord(0, 0, unit="deg", frame="galactic")
        for name, body in bodies.items():
            np.testing.assert_allclose(
                altitude(name, times, site), body.transform_to(frame).alt.deg, atol=0.02
            )


@pytest.fixture(scope="module")
def equinox():
    """A day on the equator at Greenwich's longitude, where the Sun is up from 06:08 to 18:07."""
    beam = xr21cm.beam.log_spiral()
    return xr21cm.observe(xr21cm.sky.synthetic(4), beam, (0, 0), "2019-03-21 00:07", "24h", "1h", [50, 125])


def test_select_cuts_on_altitude(equinox):
    assert equinox.reach.select(sun=(10, None)).time.dt.hour.to_numpy().tolist() == list(range(7, 18))
    assert equinox.reach.select(sun=-20).sizes["lst"] == 9
    # The Moon was full.
    assert equinox.reach.select(moon=(50, 90), sun=0).time.dt.hour.to_numpy().tolist() == [0, 1, 2, 23]
    with pytest.raises(InputError, match="altitude runs from"):
        equinox.reach.select(galaxy=(70, 90))
    with pytest.raises(InputError, match="before binning"):
        equinox.reach.bin(lst=2).reach.select(sun=0)


def test_the_sun_is_seen_through_the_beam(equinox):
    sun = sun_temperature(equinox).to_numpy()
    assert not sun[:6].any() and not sun[19:].any()
    np.testing.assert_allclose(sun[12] / QUIET_SUN, [7.0387, 5.6343], rtol=0.01)
    east = equinox.directivity.sel(phi=0).interp(theta=45)
    np.testing.assert_allclose(sun[9] / QUIET_SUN, east, rtol=0.01)
