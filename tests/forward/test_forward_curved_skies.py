"""Skies that are no power law, against spectra in closed form and one single-channel sky at a time."""

import healpy
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xr21cm
from xr21cm import sky
from xr21cm.core.errors import InputError

CMB, GRID = 2.725, {"frame": "galactic", "order": "ring", "includes_cmb": False}
BASE = sky.synthetic(8)
FREQ = np.linspace(50, 200, 301)


def emission(freq):
    """Curved synchrotron that is absorbed in the plane, plus free-free emission, on (freq, pixel)."""
    x = np.asarray(freq, float)[:, None] / 230
    east, _, up = healpy.pix2vec(8, np.arange(768))
    plane, bright = np.exp(-((up / 0.2) ** 2)), BASE.sky_temperature.to_numpy()
    synchrotron = bright * x ** (-BASE.spectral_index.to_numpy() + (0.03 * east - 0.08) * np.log(x))
    return synchrotron * np.exp(-0.004 * plane * x**-2.1) + 60 * plane * x**-2.1


def observed(one, freq=FREQ):
    return xr21cm.observe(one, xr21cm.beam.gaussian(freq=freq), "reach", "2019-01-01", "24h", "8h")


def foreground(one, freq=FREQ):
    return observed(one, freq).reach.simulate(resolved=True).foreground_temperature.transpose("freq", ...)


@pytest.mark.parametrize(("nodes", "dtype"), [(np.geomspace(45, 210, 20), float), (FREQ[::-2], np.float32)])
def test_any_smooth_spectrum_reaches_the_antenna_to_a_third_of_a_millikelvin(nodes, dtype):
    found = foreground(sky.from_cube(emission(nodes).astype(dtype), nodes, **GRID)).compute()
    for freq in (50.5, 61.5, 123.5, 199.5):
        exact = sky.from_index(emission([freq])[0], 0.0, freq=freq, **GRID)
        assert_allclose(found.sel(freq=[freq]), foreground(exact, [freq]), rtol=0, atol=3e-4)


def test_three_maps_or_a_fitted_degree_give_a_curved_power_law_that_extends():
    truth, freq = sky.synthetic(8, curvature=-0.1), np.array([408, 150, 230, 300, 350])
    assert truth.spectral_departure.mean() == pytest.approx(-0.1, abs=0.01)
    assert_allclose(truth.spectral_index, BASE.spectral_index)
    log_x = np.log(50 / 230)
    exponent = -BASE.spectral_index + truth.spectral_departure.squeeze() * log_x
    expected, cube = (
        (BASE.sky_temperature - CMB) * np.exp(exponent * log_x) + CMB,
        sky.temperature_at(truth, freq),
    )
    grid = GRID | {"includes_cmb": True}
    for found in (truth, sky.from_cube(cube[:3], **grid), sky.from_cube(cube.T, degree=2, **grid)):
        assert_allclose(sky.temperature_at(found, 50), expected, rtol=1e-7)
    with pytest.raises(InputError, match=r"known from 150 to 408 MHz.*degree=2"):
        observed(sky.from_cube(cube, **grid))


def test_a_kernel_keeps_the_departure_and_a_fit_supplies_the_index(tmp_path):
    index = np.where(BASE.spectral_index > 2.7, 2.8, 2.5)
    curvature = np.random.default_rng(0).normal(-0.1, 0.03, 768)
    curved = sky.from_index(BASE.sky_temperature, index, freq=230, curvature=curvature, **GRID)
    curved.to_netcdf(tmp_path / "sky.nc")
    ds = observed(xr.open_dataset(tmp_path / "sky.nc", chunks={}), FREQ[::20]).reach.simulate(resolved=True)
    for split in (ds, ds.reach.partition_amplitude(n=3)):
        ready = split.reach.partition(edges=[2.4, 2.6, 2.9]).reach.kernel().compute()
        power = (ready.freq / 230) ** -xr.DataArray([2.5, 2.8], dims="region")
        model = (ready.kernel * power).sum(set(ready.kernel.dims) - {"freq", "lst"}) + ready.offset
        assert abs(model - ready.foreground_temperature).max() < 1e-4
    assert_allclose(ready.uniform_kernel.sum("region"), 1)
    assert ds.reach.importance().importance.sum() == pytest.approx(1)


def test_maps_scaled_by_one_index_are_a_power_law_with_one_index():
    freq = np.array([230, 408, 100, 50])
    cube = BASE.sky_temperature.to_numpy() * (freq[:, None] / 408) ** -2.6
    for count in (2, 4):
        found = sky.from_cube(cube[:count], freq[:count], **GRID)
        assert "sky_mode" not in found.dims
        with pytest.raises(InputError, match="one value everywhere"):
            observed(found).reach.partition(n=4)


@pytest.mark.parametrize(
    ("freq", "factors", "message"),
    [
        ([50, 100, 200], [1, 1000, 1], "units and frequencies"),
        ([50, 100, 200], [1, np.nan, 1], "map at 100 MHz has 768 NaN"),
        ([45, 50, 60, 70, 74, 80, 408], [1, 1.1, 0.9, 1.1, 0.9, 1, 1], "degree=2"),
    ],
)
def test_a_faulty_cube_is_refused(freq, factors, message):
    with pytest.raises(InputError, match=message):
        sky.from_cube(emission(freq) * np.array(factors)[:, None], freq, **GRID)
    with pytest.raises(InputError, match="768 rows"):
        sky.from_cube(emission(freq).T, freq, **GRID)
