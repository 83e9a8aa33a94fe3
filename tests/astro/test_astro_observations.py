import numpy as np
import pytest
import xarray as xr

from xr21cm import astro
from xr21cm.core.errors import InputError


def test_bouwens_points_match_the_published_table(shared):
    table = astro.read_uvlf(shared / "data/astro/inputs/bouwens2015_z5.9.csv", z=5.9)
    xr.testing.assert_allclose(table, astro.bouwens2015(), rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "z"),
    [
        (
            "My survey\nredshift;error;Phi [Mpc^-3 mag^-1];M_UV\n7;0,0001;0,0004;-20\n7;0,001;0,003;-18\n",
            None,
        ),
        ("-20 4e-4 1e-4\n-18 3e-3 1e-3\n", 7),
    ],
)
def test_tables_in_other_layouts(tmp_path, text, z):
    (tmp_path / "lf.txt").write_text(text)
    expected = astro.uvlf_data([-20, -18], [4e-4, 3e-3], [1e-4, 1e-3], 7)
    xr.testing.assert_allclose(astro.read_uvlf(tmp_path / "lf.txt", z), expected)
    expected.to_netcdf(tmp_path / "lf.nc")
    xr.testing.assert_allclose(astro.read_uvlf(tmp_path / "lf.nc"), expected)


@pytest.mark.parametrize(
    ("text", "z", "message"),
    [
        ("M_UV,phi,error\n-20,1e-3,1e-4\n", None, "redshift"),
        ("M_UV,log_phi,error\n-20,-3,0.1\n", 6, "phi linear"),
        ("M_UV,phi,error\n-20,-3,0.1\n", 6, "logarithm"),
        ("M_UV,phi [1e-3 Mpc^-3 mag^-1],error\n-20,1,0.1\n", 6, "another unit"),
        ("M_UV,phi,error\n-20,1e-3,0\n", 6, "positive error"),
        ("M_UV,phi,error\n26,1e-3,1e-4\n", 6, "absolute magnitude"),
    ],
)
def test_bad_tables_are_named(tmp_path, text, z, message):
    (tmp_path / "lf.csv").write_text(text)
    with pytest.raises(InputError, match=f"lf.csv.*{message}"):
        astro.read_uvlf(tmp_path / "lf.csv", z)


def test_mock_spectrum_has_the_noise_it_states():
    mock = astro.mock_spectrum(noise=0.05, seed=1)
    assert mock.indexes["freq"].is_monotonic_increasing
    np.testing.assert_allclose(
        mock.true_signal_temperature, astro.global_signal(astro.FIDUCIAL, freq=mock.freq), atol=1e-12
    )
    assert (mock.antenna_temperature - mock.true_signal_temperature).std() == pytest.approx(0.05, rel=0.1)
    quiet = astro.mock_spectrum(noise=0.05, seed=None)
    assert quiet.noise_level == 0.05
    np.testing.assert_array_equal(quiet.antenna_temperature, mock.true_signal_temperature)


def test_mock_luminosity_function_pairs_magnitudes_with_redshifts():
    like = astro.uvlf_data([-20, -19, -18], [1, 1, 1], [1e-4, 2e-4, 3e-4], [6, 9, 6])
    mock = astro.mock_uvlf(like=like, error_scale=2)
    grid = astro.uvlf(astro.FIDUCIAL, [-20, -19, -18], [6, 9]).values
    np.testing.assert_allclose(mock.luminosity_function, [grid[0, 0], grid[1, 1], grid[0, 2]])
    np.testing.assert_allclose(mock.luminosity_function_error, [2e-4, 4e-4, 6e-4])
