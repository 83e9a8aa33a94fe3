"""The shortcuts for many times and many channels, against the operator at each one."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xr21cm
from xr21cm.components.measurement import measure
from xr21cm.forward import operator, stand_in
from xr21cm.forward.response import sky_response
from xr21cm.spectra import averaging

AZIMUTH = np.arange(0, 360, 10.0)
SURROUNDINGS = {
    "open": {},
    "hills": {"horizon": (AZIMUTH, 6 + 4 * np.sin(np.radians(2 * AZIMUTH))), "ground": 300},
}


def leaning_beam():
    """Lopsided, and far from zero at the horizon."""
    theta, phi = np.arange(0, 91, 3.0), np.arange(0, 360, 6.0)
    down, around = np.radians(theta)[:, None], np.radians(phi - 37)
    power = [(1.1 + np.cos(down) + np.sin(down) * np.cos(around)) ** k for k in (1, 2)]
    return xr21cm.beam.from_grid(power, freq=[60, 90], theta=theta, phi=phi)


@pytest.mark.parametrize(("cadence", "around"), [("7min", "open"), ("7min", "hills"), ("17h", "open")])
def test_many_times_equal_each_alone_for_the_cost_of_few(monkeypatch, cadence, around):
    """At 17 h the times cover three years, in which the pole moves by 3e-4."""
    sky, step = xr21cm.sky.synthetic(32), xr21cm.core.quantities.time_span(cadence, "cadence")
    ds = xr21cm.observe(sky, leaning_beam(), "reach", "2019-01-01", 1700 * step, step, **SURROUNDINGS[around])

    def models(ds):
        ds = ds.reach.simulate(resolved=True).reach.partition(edges=[2, 2.8, 4]).reach.kernel().compute()
        return [ds.antenna_temperature, ds.kernel.sum("region"), ds.sky_fraction]

    alone, counts, real = models(ds.thin(lst=37)), [], operator.sums
    monkeypatch.setattr(operator, "sums", lambda at, **rest: counts.append(len(at)) or real(at, **rest))
    for together, expected in zip(models(ds), alone, strict=True):
        errors = (together.thin(lst=37) / expected - 1).to_numpy()
        assert np.quantile(abs(errors), 0.9) < 2e-5 and abs(errors).max() < 2e-4  # which is one bright pixel
    assert sum(counts) < 2 * (450 if cadence == "7min" else 700)


def test_importance_over_many_times_is_the_mean_over_their_parts():
    ds = xr21cm.observe(xr21cm.sky.synthetic(8), leaning_beam(), "reach", "2019-01-01", "400min", "1min")
    parts = [ds.isel(lst=slice(k, None, 4)).reach.importance().importance.to_numpy() for k in range(4)]
    assert abs(ds.reach.importance().importance.to_numpy() - np.mean(parts, axis=0)).sum() < 3e-3


def test_many_channels_equal_each_alone():
    sky, beam = xr21cm.sky.synthetic(4), xr21cm.beam.log_spiral()
    ds = xr21cm.observe(sky, beam, "reach", "2019-01-01", "1h", "30min", freq=np.linspace(50, 70, 4200))
    assert ds.directivity.chunks
    together, alone = (
        each.reach.simulate(resolved=True)
        .reach.partition("beam-recursive", 3)
        .drop_dims(["theta", "phi"])
        .compute()
        for each in (ds, ds.thin(freq=41))
    )
    assert_allclose(together.antenna_temperature[::41], alone.antenna_temperature, rtol=1e-8)
    assert_allclose(together.region_bounds, alone.region_bounds, atol=2e-3)


def test_large_data_are_averaged_in_little_more_than_their_own_memory(monkeypatch):
    monkeypatch.setattr(averaging, "LARGE", 2**16)
    monkeypatch.setattr(averaging, "_VALUES_PER_CHUNK", 2**15)
    times = np.datetime64("2019-01-01") + np.arange(500) * np.timedelta64(2, "m")
    values = np.random.default_rng(0).normal(size=(2048, 500))
    data = xr.DataArray(values, {"freq": np.linspace(50, 100, 2048), "time": times})
    ds = xr21cm.spectra.from_xarray(data, "reach").assign(kernel=xr.DataArray([1.0], dims="region"))
    tracemalloc.start()
    found = ds.reach.bin(lst=1, freq=1).reach.integrate().antenna_temperature.compute(scheduler="synchronous")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found[0] == pytest.approx(values[:41].mean()) and peak < 3.5 * values.nbytes


def test_a_fit_sees_many_subchannels_through_a_few_nodes():
    freq, rng = np.linspace(50, 58.01, 802), np.random.default_rng(0)
    spectrum = lambda f: 5000 * (f / 50) ** -2.5 + np.sin(2 * np.pi * f / 3)  # noqa: E731
    data = xr.DataArray(np.where(rng.random(802) < 0.3, np.nan, spectrum(freq)), {"freq": freq})
    found = measure(xr21cm.spectra.from_xarray(data).reach.bin(freq=1))
    model = (found.sky_fraction[:, 0, :, 0] * spectrum(found.freq)).sum(axis=1)
    assert found.freq.shape == (9, 6)
    assert_allclose(model, found.data[:, 0], atol=2e-5, rtol=0)


@pytest.mark.parametrize("bins", [{"freq": 1}, {"freq": 1, "lst": 3}])
def test_a_stand_in_keeps_the_pattern_that_flags_leave(bins):
    beam, rng = xr21cm.beam.gaussian(freq=range(50, 56)), np.random.default_rng(0)
    freq = np.arange(50, 54.15, 0.1)
    ds = xr21cm.observe(xr21cm.sky.synthetic(8), beam, "reach", "2019-01-01", "390min", "2min", freq=freq)
    ds = ds.assign(weight=(("freq", "lst"), 1.0 * (rng.random((42, 195)) < 0.5))).reach.bin(**bins)
    ds = ds if "lst" in bins else ds.reach.integrate()
    small = stand_in.fewer_times(stand_in.fewer_subchannels(ds))
    assert small.sizes["subchannel"] == 3 and small.sizes["sample"] < 65
    exact, found = (
        averaging.as_data(each, sky_response(each, each.directivity).emission).sum("subchannel")
        for each in (ds, small)
    )
    ratio = (found / exact).compute()
    # The coarse map's own noise is nearly the same in every channel. The flags make a pattern of 1e-2.
    assert abs(ratio - 1).max() < 1e-3 and ratio.std("freq").max() < 1e-4
