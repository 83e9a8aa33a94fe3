"""The rules of CF that xarray's defaults break, read from the file with netCDF4 alone."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

import xr21cm
from xr21cm.core.conventions import label


@pytest.mark.parametrize("write", [xr.Dataset.to_netcdf, xr21cm.write_netcdf])
def test_coordinates_have_no_fill_value_and_labels_are_characters(observation, tmp_path, write):
    ds = label(observation.assign(best_fit=xr.DataArray([1.0, 2], {"parameter": ["β", "centre"]})))
    write(ds, tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert file.Conventions == "CF-1.13" and file.title and file.history
        assert all(each.long_name for each in file.variables.values())
        for name in file.dimensions.keys() & file.variables.keys() - {"parameter"}:
            assert "_FillValue" not in file[name].ncattrs() and (np.diff(file[name][:]) > 0).all()
        assert file["parameter"].dtype == "S1"
    loaded = xr.load_dataset(tmp_path / "a.nc")
    xr.testing.assert_identical(loaded, ds)
    assert loaded.best_fit.sel(parameter="β") == 1


def test_write_netcdf_mends_what_reading_forgets(observation, tmp_path):
    xr21cm.write_netcdf(observation.drop_encoding().isel(lst=[1, 0, 2]), tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert "_FillValue" not in file["freq"].ncattrs() and "Conventions" not in file.ncattrs()


def test_sidereal_times_that_wrap_are_kept_and_cf_is_not_claimed(small_observation):
    assert (small_observation.lst.diff("lst") < 0).any()
    assert "Conventions" not in small_observation.attrs
