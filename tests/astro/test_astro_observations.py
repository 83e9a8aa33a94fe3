import numpy as np
import pytest
import xarray as xr

from xr21cm import astro
from xr21cm.astro import measurements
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
        ("M_UV,phi,error\n-22,2,2\n-20,320,41\n", 6, "units such as 1e-6"),
        ("M_UV,phi,error\n-22,0.002,0.002\n-20,0.32,0.041\n", 6, "units such as 1e-6"),
        ("# phi in units of 1e-3\nM_UV,phi,error\n-22,0.002,0.002\n", 6, "comment says"),
        ("M_UV,phi,error,completeness\n-20,1e-3,1e-4,0.5\n", 6, "'completeness' would be ignored"),
        ("M_UV,phi,sigma\n-20,1e-3,\n", 6, "Line 2 has no value for 'sigma'"),
        ("M_UV,phi,error_up\n-20,1e-3,1e-4\n", 6, "errors below"),
        ("M_UV,phi,error,upper_limit\n-20,1e-3,1e-4,3e-3\n", 6, "True or 1"),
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
    like = astro.uvlf_data([-20, -19, -18], [1e-3] * 3, [1e-4, 2e-4, 3e-4], [6, 9, 6])
    mock = astro.mock_uvlf(like=like, error_scale=2)
    grid = astro.uvlf(astro.FIDUCIAL, [-20, -19, -18], [6, 9]).values
    np.testing.assert_allclose(mock.luminosity_function, [grid[0, 0], grid[1, 1], grid[0, 2]])
    np.testing.assert_allclose(mock.luminosity_function_error, [2e-4, 4e-4, 6e-4])


def test_the_shipped_luminosity_functions_are_the_published_tables(shared):
    folder = shared / "data/astro/uvlf"
    hst = astro.read_uvlf(folder / "UVLF_HST.txt", floor=0.2)
    assert hst.luminosity_function.sum() == pytest.approx(0.178566)
    xr.testing.assert_allclose(hst, astro.bouwens2021().assign_coords(z=lambda ds: ds.z.round()), atol=0)
    with pytest.raises(InputError, match="columns="):
        astro.read_uvlf(folder / "UVLF_2403.03171.txt")
    columns = ["z", "M_UV", "phi", "error_up", "error_down"]
    jwst = astro.read_uvlf(folder / "UVLF_2403.03171.txt", columns=columns, floor=0.2)
    xr.testing.assert_allclose(jwst, astro.donnan2024().drop_vars("magnitude_width"), atol=1e-18)


LIMITED = astro.uvlf_data([-22, -20], [2e-6, 3e-4], [0, 6e-5], 7, error_below=[0, 4e-5], upper_limit=[1, 0])


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("z,M_UV,phi,err_up,err_down,upper_limit\n7,-22,2e-6,,,True\n7,-20,3e-4,6e-5,4e-5,False\n", None),
        ("z M_UV phi +err -err ref\n7 -22 < 2e-6 0 0 a\n7 -20 3e-4 6e-5 -4e-5 b\n", None),
        ("# z , MUV , phi , sigma+ , sigma- , UL\n7 -22 2e-6 nan nan 1\n7 -20 3e-4 6e-5 4e-5 0\n", None),
        (
            "7 -22 9 2e-6 0 0 1\n7 -20 9 3e-4 6e-5 4e-5 0\n",
            ["z", "M_UV", None, "phi", "error", "error_below", "ul"],
        ),
        (
            "z,M,n,a,b,ul\n7,-22,2e-6,0,0,1\n7,-20,3e-4,6e-5,4e-5,0\n",
            {"phi": "n", "error": "a", "error_below": "b"},
        ),
        (
            "z,M,n,what,a,b,c\n7,-22,2e-6,1,0,0,1\n7,-20,3e-4,1,6e-5,4e-5,0\n",
            ["z", "M", "phi", None, "error", "error_below", "ul"],
        ),
    ],
)
def test_limits_and_unequal_errors_are_kept(tmp_path, text, columns):
    (tmp_path / "lf.txt").write_text(text)
    xr.testing.assert_allclose(astro.read_uvlf(tmp_path / "lf.txt", columns=columns), LIMITED, atol=1e-18)
    LIMITED.to_netcdf(tmp_path / "lf.nc")
    xr.testing.assert_allclose(astro.read_uvlf(tmp_path / "lf.nc"), LIMITED, atol=1e-18)


def test_the_likelihood_of_unequal_errors_limits_and_a_floor():
    data = astro.uvlf_data(
        [-20] * 5, [0.1] * 5, [0.03, 0.03, 0.01, 0.02, 0], 7, error_below=0.01,
        upper_limit=[0, 0, 0, 1, 1], floor=[0, 0, 0.4, 0, 0],
    )  # fmt: skip
    found = measurements.likelihood(data, "luminosity_function")
    np.testing.assert_allclose(
        found.pulls(np.array([0.16, 0.08, 0.02, 0.14, 0.05])), [2, -2, -2, 2, 0.5], rtol=1e-6
    )
    assert found.pulls(np.zeros(5))[3:].tolist() == [0, 0]
    grid = np.linspace(0, 0.3, 3001)
    one = measurements.likelihood(data.isel(galaxy_bin=[0]), "luminosity_function")
    assert np.trapezoid(np.exp(one.log_normalisation - one.pulls(grid) ** 2 / 2), grid) == pytest.approx(
        1, rel=1e-4
    )
    lower = measurements.likelihood(
        astro.neutral_fraction_data(0.76, 0, 8, lower_limit=True), "neutral_fraction"
    )
    np.testing.assert_allclose(lower.pulls(np.array([0.76, 0.52, 1])), [-1, -2, 0], rtol=1e-6)


def test_the_fiducial_model_fits_galaxies_and_reionisation():
    neutral = astro.neutral_fractions()
    model = astro.histories(astro.FIDUCIAL, neutral.neutral_z.values).neutral_fraction.values
    assert (measurements.likelihood(neutral, "neutral_fraction").pulls(model) ** 2).mean() < 1
    assert astro.optical_depth(astro.FIDUCIAL) == pytest.approx(0.054, abs=0.002)
    for ds, ingredients in (
        (astro.bouwens2015(), []),
        (astro.bouwens2021(), "evolution"),
        (astro.donnan2024(), "evolution"),
    ):
        model = astro.uvlf(
            astro.FIDUCIAL, ds.magnitude, ds.z, ingredients=ingredients, width=ds.get("magnitude_width", 0)
        )
        assert (measurements.likelihood(ds, "luminosity_function").pulls(model.values) ** 2).mean() < 1.3
