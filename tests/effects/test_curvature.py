"""Spectral curvature against a sky that curves in every pixel."""

import numpy as np
import pytest
from scipy import stats

import xr21cm
from xr21cm.core.constants import T_CMB


@pytest.mark.parametrize("value", [-0.05, [-0.08, 0.0, 0.03]], ids=["sky", "regions"])
def test_curvature_is_that_of_a_cube_and_leaves_no_residuals(bench, value):
    regions = bench.kernel(bench.observe())
    ds = bench.simulate(regions, noise=0, components={"name": "curvature", "value": value}).compute()
    log_x = np.log(bench.freq[:, None] / 230)
    slope = np.broadcast_to(value, 3)[regions.region_index] * log_x - bench.sky.spectral_index.to_numpy()
    maps = (bench.sky.sky_temperature.to_numpy() - T_CMB) * np.exp(slope * log_x)
    cube = xr21cm.sky.from_cube(maps, freq=bench.freq, frame="galactic", order="ring", includes_cmb=False)
    expected = bench.simulate(bench.observe(cube), noise=0).antenna_temperature
    np.testing.assert_allclose(ds.antenna_temperature, expected, atol=2e-3)
    values = {"curvature": value, **{f"curvature_{k}": each for k, each in enumerate(np.ravel(value))}}
    chosen = {"name": "curvature", "by_region": np.ndim(value) > 0}
    found = bench.log_likelihood(ds, values | {"noise": 1e-3}, components=chosen)
    assert found == pytest.approx(expected.size * stats.norm.logpdf(0, scale=1e-3), abs=0.1)


def test_a_curved_sky_passes_validation_with_curvature(bench):
    ds = bench.kernel(bench.simulate(components={"name": "curvature", "value": -0.05}))
    result = ds.reach.validate(components="curvature", workers=1, precision=0.2)
    assert result.status == "passed" and bench.distance(result) < 3
    assert abs(result.curvature.mean() + 0.05) < 3 * result.curvature.std() < 1e-3
