import shutil
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import xr21cm
from xr21cm.components.signals.analytic import GAUSSIAN
from xr21cm.study import jobs


@pytest.fixture
def no_fits(monkeypatch):
    """Makes every fit that is not in the store fail."""

    def refuse(*args, **kwargs):
        raise MemoryError("out of memory")

    monkeypatch.setattr(jobs, "fit", refuse)


def test_a_cell_agrees_with_a_fit_of_that_partition(observation, table):
    ds = observation.reach.partition("beam-recursive", 3).reach.kernel()
    posterior, cell = ds.reach.fit(precision=0.2, seed=5), table.sel(scheme="beam-recursive", n=3)
    np.testing.assert_allclose(cell.region_bounds, ds.region_bounds)
    error = np.hypot(posterior.log_evidence_error, cell.log_evidence_error)
    assert abs(cell.log_evidence - posterior.log_evidence) < 4 * error
    assert float(cell.max_log_likelihood) == pytest.approx(float(posterior.max_log_likelihood), abs=0.01)


def test_tables_join_and_survive_a_file(table, tmp_path):
    assert table.status.dims == table.log_evidence.dims == ("scheme", "n")
    joined = xr.concat([table, table], "window")
    joined.to_netcdf(tmp_path / "table.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "table.nc"), joined)


def test_a_store_serves_a_rerun_and_a_part_of_it(observation, grid, store, table, no_fits):
    xr.testing.assert_identical(observation.reach.sweep(**grid, store=store, workers=1), table)
    part = observation.reach.sweep(**grid | {"scheme": "Linear"}, store=store, workers=1)
    xr.testing.assert_equal(part, table.sel(scheme=["linear"]))


@pytest.mark.parametrize(
    ("scaled", "options"),
    [
        ("antenna_temperature", {}),
        ("sky_temperature", {}),
        ("directivity", {}),
        (None, {"noise_level": 0.03}),
        (None, {"seed": 1}),
        (None, {"precision": 0.1}),
        (None, {"priors": {"width": (10, 21)}}),
        (None, {"signal": replace(GAUSSIAN, function=lambda freq, **p: 2 * GAUSSIAN.function(freq, **p))}),
    ],
)
def test_a_store_is_not_reused_for_other_inputs(observation, grid, store, table, no_fits, scaled, options):
    ds = observation.copy(deep=True)
    if scaled:
        ds[scaled].values.flat[5] *= 1 + 1e-6
    with pytest.warns(xr21cm.ConvergenceWarning, match="out of memory"):
        other = ds.reach.sweep(**grid | {"scheme": "linear"} | options, store=store, workers=1)
    assert other.fit_log_evidence.isnull().all()


def test_a_failed_fit_stops_no_other_and_is_tried_again(
    observation, grid, store, table, tmp_path, monkeypatch
):
    folder = shutil.copytree(store, tmp_path / "copy")
    damaged = next(path for path in sorted(folder.iterdir()) if "amplitude" in xr.load_dataset(path))
    damaged.write_bytes(damaged.read_bytes()[:2000])
    with monkeypatch.context() as patch, pytest.warns(xr21cm.ConvergenceWarning, match="1 of 3"):
        patch.setattr(jobs, "fit", lambda *args, **kwargs: 1 / 0)
        partial = observation.reach.sweep(**grid, store=folder, workers=1)
    failed = (partial.status == "failed").squeeze("n", drop=True)
    assert failed.sum() == 1
    assert "ZeroDivisionError" in partial.reason.sel(scheme=failed).item()
    xr.testing.assert_equal(partial.sel(scheme=~failed), table.sel(scheme=~failed))
    partial.to_netcdf(tmp_path / "partial.nc")
    xr.testing.assert_identical(observation.reach.sweep(**grid, store=folder, workers=1), table)


def test_search_is_judged_on_fresh_noise(observation, tmp_path):
    options = {"search_draws": 1, "test_draws": 2, "precision": 0.2, "workers": 1}
    found = observation.reach.search_partition(3, "percentile", **options)
    assert found.null_draw.min() >= 1
    assert found.origin.sel(partition="searched") == found.search_log_bayes_null.idxmin()
    assert np.ptp(found.search_log_bayes_null.to_numpy()) > 0
    assert observation.reach.partition(edges=found.region_bounds).sizes["region"] == 3
    found.to_netcdf(tmp_path / "search.nc")
