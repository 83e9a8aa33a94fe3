"""Spectra that are averages over time, against a closed form and files that edges-analysis made."""

from pathlib import Path

import healpy
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xr21cm
from xr21cm.components.measurement import measure

MADE = Path(__file__).parent / "edges_made"
FREQ = np.array([50.0, 70.0, 90.0])


@pytest.fixture(scope="module")
def observe():
    """For the sky and beam of `edges_made/make.py`."""
    emission = 100 + 50 * healpy.pix2vec(16, np.arange(12 * 16**2))[0]
    declared = {"frame": "equatorial", "order": "ring", "includes_cmb": False}
    sky = xr21cm.sky.from_maps(emission, emission * (408 / 230) ** -2.5, **declared)
    theta = np.arange(91.0)
    power = np.broadcast_to(np.cos(np.radians(theta))[:, None], (3, 91, 1))
    beam = xr21cm.beam.from_grid(power, freq=FREQ, theta=theta, phi=[0])
    return lambda **keywords: xr21cm.observe(sky, beam, **keywords)


def model(ds):
    return ds.reach.simulate(resolved="lst" in ds.dims).foreground_temperature


@pytest.mark.parametrize("name", ["binned", "whole_day", "two_nights", "over_midnight", "uneven"])
def test_the_model_is_averaged_as_edges_analysis_averaged_the_data(observe, name):
    ds = observe(data=xr21cm.spectra.read(MADE / f"{name}.gsh5"))
    assert_allclose(model(ds), ds.antenna_temperature, rtol=1e-4)
    for averaged in (ds.reach.integrate(), ds.reach.bin(lst=4, freq=40)):
        assert_allclose(model(averaged), averaged.antenna_temperature, rtol=1e-4)


def test_snapshots_would_miss_those_bins(observe):
    ds = observe(data=xr21cm.spectra.read(MADE / "binned.gsh5"), span=0)
    assert_allclose(ds.lst, [21, 23, 1, 3], atol=1e-3)
    assert abs(model(ds) - ds.antenna_temperature).max() > 10


def test_integration_times_are_weights():
    assert_allclose(xr21cm.spectra.read(MADE / "uneven.gsh5").weight[0] * 13, [1, 50, 1, 50])


def test_a_mean_date_does_not_decide_the_sidereal_time(observe, shared):
    assert xr21cm.spectra.read(shared / "faults/inputs/two_night_average.gsh5").lst.item() == pytest.approx(
        0.4803, abs=1e-4
    )
    days = xr21cm.spectra.read(shared / "data/spectra/edges_h2_daily.gsh5").sel(freq=slice(60, 61))
    with pytest.raises(xr21cm.InputError, match="snapshots or averages"):
        observe(data=days)


def test_where_the_times_may_be_either_it_asks(observe):
    times = pd.date_range("2000-01-01", periods=4, freq="2h")
    data = xr.DataArray(np.ones((3, 4)), {"freq": FREQ, "time": times})
    for unclear in (data, xr21cm.spectra.read(MADE / "two_midnights.gsh5")):
        with pytest.raises(xr21cm.InputError, match="span=0"):
            observe(site="edges", data=unclear)
    stated = data.to_dataset(name="antenna_temperature").assign(
        limits=(("time", "nv"), np.column_stack([times - pd.Timedelta("1h"), times + pd.Timedelta("1h")]))
    )
    stated.time.attrs["bounds"] = "limits"
    by_bounds, by_span = observe(site="edges", data=stated), observe(site="edges", data=data, span="2h")
    half = np.radians(15.041)
    sky = (
        1
        + np.cos(np.radians(by_span.latitude))
        * np.cos(np.radians(15 * by_span.lst))
        * np.sin(half)
        / half
        / 3
    )
    for ds in (by_bounds, by_span):
        assert_allclose(model(ds), 100 * (ds.freq / 230) ** -2.5 * sky + 2.725, rtol=1e-4)


def test_spans_belong_to_the_kernel_and_to_their_times(observe):
    ds = observe(data=xr21cm.spectra.read(MADE / "binned.gsh5")).reach.partition(edges=[2, 3])
    with pytest.raises(xr21cm.InputError, match="along lst"):
        measure(ds.reach.kernel().assign_coords(time_end=ds.time))
    with pytest.raises(xr21cm.InputError, match="move those too"):
        ds.assign_coords(time=ds.time + np.timedelta64(2, "h")).reach.kernel()
