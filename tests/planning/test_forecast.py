"""Forecasts against closed forms."""

import numpy as np
import pytest
import xarray as xr

import xr21cm

FREQ = np.arange(50.0, 150, 4)
SHAPE = -np.exp(-0.5 * ((FREQ - 80) / 10) ** 2)
SIGNAL = xr21cm.Gaussian(0.3, 80, 10)
LINEAR = {"amplitude": xr21cm.Normal(0, 0.5), "centre": 80, "width": 10}
KNOWN = {"priors": LINEAR, "noise_model": "known"}
OFFSET_ALONE = dict.fromkeys(
    ["sky", "sky_wide", "gain", "ripple", "sun", "turn", "tilt", "size", "beam_width"], 0
) | {"offset": [0.2]}


def observe(site="reach", **keywords):
    beam = xr21cm.beam.gaussian(80, freq=FREQ).isel(theta=slice(None, None, 8))
    return xr21cm.observe(xr21cm.sky.synthetic(4), beam, site, "2019-01-01", "24h", "4h", **keywords)


def closed_form(covariance):
    """The median ln B, to within its small quadratic term, and the deviation of a linear amplitude."""
    information = SHAPE @ np.linalg.solve(covariance, SHAPE)
    variance = 1 / (information + 0.5**-2)
    return (0.3 * information) ** 2 * variance / 2 + np.log(variance / 0.25) / 2, variance**0.5


@pytest.fixture(scope="module")
def with_offset():
    return observe(uncertainty=OFFSET_ALONE).reach.simulate(seed=0, resolved=True).reach.kernel().compute()


def test_a_linear_signal_has_its_closed_form(with_offset):
    table = with_offset.reach.integrate().assign(weight=1.0).reach.forecast(SIGNAL, [0.01, 0.1], **KNOWN)
    for noise in table.noise.values:
        log_bayes, deviation = closed_form(noise**2 * np.eye(FREQ.size) + 0.2**2)
        assert table.log_bayes_detection.sel(noise=noise) == pytest.approx(log_bayes, rel=0.01, abs=0.1)
        assert table.deviation.sel(noise=noise).item() == pytest.approx(deviation, rel=0.03)


def test_a_null_model_that_fits_the_noise_explains_part_of_the_signal_away():
    found = observe(uncertainty=None).reach.forecast(SIGNAL, 0.01, priors=LINEAR)
    chi_squared = 0.3**2 * SHAPE @ SHAPE / 0.01**2
    occam = closed_form(0.01**2 * np.eye(FREQ.size))[0] - chi_squared / 2
    expected = FREQ.size / 2 * np.log1p(chi_squared / FREQ.size) + occam
    assert found.log_bayes_detection == pytest.approx(expected, abs=1)


def test_the_chance_of_a_detection_counts_worlds_with_stronger_errors(shared):
    """Against the fits of the first setting in examples/benchmarks/forecast.py."""
    grid = np.load(shared / "data/beams/edges_mid.npz")
    beam = xr21cm.beam.from_grid(
        grid["directivity"], freq=grid["freq_mhz"], theta=grid["theta_deg"], phi=grid["phi_deg"]
    )
    sky, freq = xr21cm.sky.synthetic(16), np.arange(50, 200, 2)
    ds = xr21cm.observe(sky, beam, "reach", "2019-10-01", "1h", "30min", freq)
    found = ds.reach.forecast(xr21cm.Gaussian(0.4, 80, 7), 0.005)
    assert found.log_bayes_detection == pytest.approx(6.4, abs=1.5)
    assert found.detection_chance == pytest.approx(0.65, abs=0.15)


def test_hours_follow_the_radiometer_equation_and_antennas_add():
    exact = observe(uncertainty=None)
    system = exact.reach.simulate(resolved=True).antenna_temperature.to_numpy() + 100
    variance = 1 / (4e6 * 3600 * (0.5 / 6) / system**2).sum(axis=1)
    keywords = {"hours": 0.5, "resolved": True, "receiver_temperature": 100, **KNOWN}
    table = xr21cm.forecast({"one": exact, "two": [exact, exact]}, SIGNAL, **keywords)
    expected = [closed_form(np.diag(variance / count))[1] for count in (1, 2)]
    np.testing.assert_allclose(table.deviation.squeeze(), expected, rtol=0.03)


def test_windows_bands_and_signals_are_those_observed_alone(tmp_path):
    ds, signals = observe(), [SIGNAL, xr21cm.Gaussian(0.1, 90, 8)]
    table = ds.reach.forecast(signals, 0.02, windows=[(22, 6), (6, 22)], bands=[(50, 110), (50, 150)])
    alone = ds.reach.select(lst=(22, 6), freq=(50, 110)).reach.forecast(signals[1], 0.02)
    cell = table.sel(window="22-6 h", band="50-110 MHz", signal=1)
    assert cell.log_bayes_detection == pytest.approx(float(alone.log_bayes_detection), abs=0.2)
    np.testing.assert_allclose(cell.deviation, alone.deviation, rtol=0.06)
    table.to_netcdf(tmp_path / "forecast.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "forecast.nc"), table)


def test_the_shares_of_the_error_sum_to_one_and_a_tolerance_gives_its_detection(with_offset):
    wanted = 1.1 * float(with_offset.reach.forecast(SIGNAL, 0.2, **KNOWN).log_bayes_detection)
    found = with_offset.reach.limits(SIGNAL, 0.2, **KNOWN, log_bayes=wanted)
    assert found.error_share.drop_sel(source="all").sum() == pytest.approx(1, abs=1e-6)
    assert np.isnan(found.tolerance.sel(source="sky"))
    factor = found.tolerance.sel(source="calibration").item()
    assert closed_form(0.2**2 / 6 * np.eye(FREQ.size) + (0.2 * factor) ** 2)[0] == pytest.approx(
        wanted, rel=0.03
    )


def test_with_no_errors_the_schedule_takes_the_coldest_sky():
    exact = observe(uncertainty=None)
    found = exact.reach.schedule(SIGNAL, hours=0.01)
    sky = exact.reach.simulate(resolved=True).antenna_temperature.sel(freq=78)
    assert found.hours.sum() == pytest.approx(0.01, rel=1e-4)
    assert found.hours.idxmax() == sky.idxmin() and found.log_bayes_detection > found.log_bayes_even


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "either noise="),
        ({"noise": 0.1, "hours": 3}, "either noise="),
        ({"noise": [0.1, 0]}, "positive"),
        ({"noise": 0.1, "priors": {"amplitude": (0, 0.2)}}, "outside its prior"),
        ({"noise": 0.1, "priors": {"center": 80}}, "Did you mean 'centre'"),
        ({"noise": 0.1, "bands": [(160, 170)]}, "no unflagged data"),
    ],
)
def test_mistakes_are_named(with_offset, keywords, message):
    with pytest.raises(xr21cm.InputError, match=message):
        with_offset.reach.forecast(SIGNAL, **keywords)
