"""Joint fits: their likelihood, their keywords, and evidences that quadrature can check."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import xr21cm
from xr21cm import astro, emulator
from xr21cm.astro import FIDUCIAL
from xr21cm.core.errors import InputError, MisfitWarning
from xr21cm.plots.astrophysics import plot_neutral_fraction, plot_uvlf
from xr21cm.study.prediction import predict

FREQ = np.arange(50.0, 200, 5)


def test_the_likelihood_is_the_product_over_spectra_galaxies_and_depth():
    noise = np.linspace(0.01, 0.05, FREQ.size)
    spectrum = astro.mock_spectrum(noise=noise, freq=FREQ, physics="ares")
    functions = astro.bouwens2015(), astro.uvlf_data([-20, -19], [3e-4, 4e-4], [1e-4, 2e-4], [7, 8])
    neutral = astro.neutral_fraction_data([0.5, 0.1], 0.1, [7, 6], upper_limit=[False, True])
    others = [astro.planck2018(), neutral, astro.xray_background()]
    problem = xr21cm.problem([functions[0], *others, spectrum, functions[1]])
    at = {**FIDUCIAL, "f_esc": 0.1, "gamma_hi": -0.5}
    signal = astro.global_signal(at, freq=FREQ, physics="ares")
    expected = stats.norm.logpdf(spectrum.antenna_temperature, signal, noise).sum()
    expected += stats.norm.logpdf(0.054, astro.optical_depth(at, "ares"), 0.007)
    fractions = astro.histories(at, [7, 6], "ares").neutral_fraction.values
    expected += stats.norm.logpdf(0.5, fractions[0], 0.1) - 0.5 * max(fractions[1] / 0.1 - 1, 0) ** 2
    for ds in functions:
        model = astro.uvlf(at, ds.magnitude, ds.z, "ares")
        expected += stats.norm.logpdf(ds.luminosity_function, model, ds.luminosity_function_error).sum()
    assert problem.names == list(FIDUCIAL)
    assert problem.log_likelihood(list(at.values())) == pytest.approx(expected, abs=1e-5)


def test_a_joint_fit_matches_quadrature_and_survives_netcdf(tmp_path):
    spectrum, galaxies = astro.mock_spectrum(noise=0.05, freq=FREQ), astro.mock_uvlf(error_scale=3)
    free = {"f_star0": xr21cm.LogUniform(0.01, 0.2), "f_esc": (0, 1)}
    posterior = xr21cm.fit([spectrum, galaxies], signal="emulator", priors={**FIDUCIAL, **free})

    middles = (np.arange(100) + 0.5) / 100
    f_star0, f_esc = xr.DataArray(0.01 * 20**middles, dims="a"), xr.DataArray(middles, dims="b")
    grid = {**FIDUCIAL, "f_star0": f_star0, "f_esc": f_esc}
    signal = emulator.load()(grid, freq=FREQ).transpose("a", "b", "freq")
    phi = astro.uvlf(grid, galaxies.magnitude, galaxies.z)
    logs = stats.norm.logpdf(spectrum.antenna_temperature, signal, 0.05).sum(-1)
    logs += stats.norm.logpdf(galaxies.luminosity_function, phi, galaxies.luminosity_function_error).sum(-1)[
        :, None
    ]
    weights = np.exp(logs - logsumexp(logs))
    assert posterior.converged
    assert posterior.log_evidence == pytest.approx(logsumexp(logs) - np.log(logs.size), abs=0.04)
    assert posterior.f_esc.mean() == pytest.approx(
        weights.sum(0) @ middles, abs=0.1 * float(posterior.f_esc.std())
    )
    one = posterior.isel(draw=7)
    np.testing.assert_allclose(one.model_luminosity_function, astro.uvlf(one, one.magnitude, one.galaxy_z))
    posterior.to_netcdf(tmp_path / "joint.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "joint.nc"), posterior)
    assert posterior.true_f_esc == 0.2


def test_an_outside_model_is_fitted_without_gradients():
    def trough(z, depth):
        return -depth * np.exp(-((z - 15) ** 2) / 18)

    z = np.arange(10.0, 20)
    model = astro.wrap(trough, {"depth": xr21cm.Normal(0.1, 0.05)}, units="K", scheduler="synchronous")
    data, shape = trough(z, 0.12), trough(z, 1)
    posterior = astro.spectrum_data(data, 0.05, z=z).reach.fit(signal=model, precision=0.1)
    exact = stats.multivariate_normal(0.1 * shape, 0.05**2 * (np.eye(z.size) + np.outer(shape, shape)))
    assert posterior.log_evidence == pytest.approx(exact.logpdf(data), abs=0.05)
    assert posterior.max_log_likelihood == pytest.approx(stats.norm.logpdf(0 * z, 0, 0.05).sum(), abs=0.01)


def test_a_bad_fit_says_so_and_any_posterior_predicts_the_signal():
    priors = {**FIDUCIAL, "f_esc": (0, 1), "f_star0": 0.025}
    with pytest.warns(MisfitWarning, match="luminosity function has chi-squared .* on 29 points"):
        posterior = xr21cm.fit(astro.donnan2024(), ingredients=[], priors=priors, precision=0.3)
    pulls = (posterior.luminosity_function - posterior.model_luminosity_function[0]) / np.maximum(
        posterior.luminosity_function_error * (1 - posterior.luminosity_function_asymmetry),
        0.2 * posterior.luminosity_function,
    )
    assert posterior.luminosity_function_chi_squared == pytest.approx(float((pulls**2).sum()))

    predicted = predict(posterior, z=[7, 12])
    expected = astro.global_signal(posterior.isel(draw=slice(1024)), [7, 12]).median("draw")
    np.testing.assert_allclose(predicted.signal_temperature.sel(level=0.5), expected)
    assert posterior.reach.plot_signal().axes[0].lines[0].get_ydata().min() < -0.1
    assert plot_neutral_fraction(posterior.merge(astro.neutral_fractions())).axes[0].containers
    assert sum(bool(panel.containers) for panel in plot_uvlf(posterior).axes) == 5
    plt.close("all")


@pytest.mark.parametrize(
    ("signal", "changes", "physics"),
    [
        ("astro", {}, "calibrated"),
        ({"name": "emulator", "f_esc": 0.5}, {"f_esc": 0.5}, "calibrated"),
        ({**FIDUCIAL, "physics": "ares"}, {}, "ares"),
    ],
)
def test_models_simulate_by_name(small_observation, signal, changes, physics):
    ds = small_observation.reach.simulate(signal=signal)
    expected = astro.global_signal({**FIDUCIAL, **changes}, freq=ds.freq, physics=physics)
    np.testing.assert_allclose(ds.true_signal_temperature, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"signal": "emulator", "priors": {"c_X": xr21cm.LogUniform(1e36, 1e45)}}, "this emulator covers"),
        ({"signal": "emulator", "physics": "ares"}, "trained on '"),
        ({"signal": astro.signal("ares"), "physics": "physical"}, "other constants"),
        ({"signal": astro.wrap(lambda z, M_p: z, {"M_p": 1e11}, units="K")}, "Give physics="),
        ({"signal": replace(astro.signal("ares"), priors={"M_p": 1e11})}, "Fix the same"),
        ({"signal": "astrp"}, "Did you mean 'astro'"),
        ({"priors": {"M_p": (8, 15)}}, "not its logarithm"),
    ],
)
def test_bad_keywords_are_named(keywords, message):
    with pytest.raises(InputError, match=message):
        xr21cm.fit([astro.spectrum_data(0 * FREQ, 0.025, freq=FREQ), astro.bouwens2015()], **keywords)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([astro.planck2018()] * 2, "2 optical depths"),
        ([astro.bouwens2015().drop_vars("z")], "no z"),
        ([astro.bouwens2015().drop_vars("luminosity_function_error")], "astro.uvlf_data"),
        ([astro.bouwens2015(), 0.054], "astro.optical_depth_data"),
    ],
)
def test_bad_data_are_named(data, message):
    with pytest.raises(InputError, match=message):
        xr21cm.fit(data)
