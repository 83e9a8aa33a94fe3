"""The shortcuts for many times and many channels, against the operator at each one."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xr21cm
from xr21cm.forward import operator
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
