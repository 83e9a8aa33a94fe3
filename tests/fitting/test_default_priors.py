"""No default prior decides an answer in silence, and a bad fit does not look good."""

import astropy.units as u
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import xr21cm

FREQ = np.linspace(30, 130, 101)
BARE = {"foreground": None, "precision": 0.3}
pytestmark = pytest.mark.filterwarnings("error::xr21cm.MisfitWarning")


def spectrum(signal, noise=0.02, **more):
    data = signal + np.random.default_rng(0).normal(0, noise, FREQ.size)
    return xr.Dataset({"antenna_temperature": ("freq", data), **more}, {"freq": FREQ})


def trough(*values):
    return xr21cm.Gaussian(*values).temperature(FREQ)


@pytest.mark.parametrize("truth", [(1.5, 78, 3, 0.02), (0.5, 40, 40, 0.02), (1.4, 100, 12, 0.5)])
def test_deep_narrow_broad_low_and_noisy_troughs_are_recovered(truth):
    found = spectrum(trough(*truth[:3]), truth[3]).reach.fit(**BARE)
    for name, value in zip(("amplitude", "centre", "width", "noise"), truth, strict=True):
        assert abs(found[name].mean() - value) < 3 * found[name].std() < value
    assert not found.prior_edges and abs(found.residual_correlation) < 0.3


def test_a_trough_past_the_default_prior_is_named_and_does_not_pass():
    ds = spectrum(trough(2.01, 78, 12), noise_level=0.02, foreground_temperature=("freq", 0 * FREQ))
    with pytest.warns(xr21cm.MisfitWarning, match=r"amplitude \(upper edge, 2\)"):
        ds.reach.fit(**BARE)
    result = ds.reach.validate(workers=1, **BARE)
    assert result.status == "flagged" and "default prior of amplitude" in result.reason.item()
    assert not ds.reach.fit(priors={"amplitude": xr21cm.Jeffreys(0, 2, 0.03)}, **BARE).prior_edges


def test_spectra_that_were_smoothed_as_a_bare_array_do_not_pass():
    ds = spectrum(trough(0.5, 78, 12), noise_level=0.02, foreground_temperature=("freq", 0 * FREQ))
    assert ds.reach.validate(workers=1, **BARE).status == "passed"
    smoothed = ds.antenna_temperature.rolling(freq=5, center=True, min_periods=1).mean()
    result = ds.assign(antenna_temperature=smoothed).reach.validate(workers=1, **BARE)
    assert result.status == "flagged" and "smoothed" in result.reason.item()


def test_data_with_no_signal_press_on_nothing():
    assert not spectrum(0).reach.fit(**BARE).prior_edges


def test_a_misfit_warns_with_or_without_a_noise_level():
    ripple = 0.1 * np.sin(FREQ / 2)
    with pytest.warns(xr21cm.MisfitWarning, match="residual_correlation"):
        spectrum(ripple).reach.fit(**BARE)
    with pytest.warns(xr21cm.MisfitWarning, match="times noise_level"):
        found = spectrum(0, noise=0.04, noise_level=0.02).reach.fit(**BARE)
    assert found.reduced_chi_squared == pytest.approx(4, rel=0.3)


@pytest.mark.parametrize("stated", [float, lambda value: np.full(FREQ.size, value)], ids=["number", "array"])
def test_compiled_code_follows_what_a_function_computes_now(stated):
    settings = {}
    signal = xr21cm.Signal(
        lambda freq, depth: -depth * jnp.exp(-(((freq - 75) / settings["width"]) ** 2) / 2), {"depth": (0, 1)}
    )
    ds, problems = spectrum(trough(0.3, 75, 5), noise=0), []
    for width in (2, 5, 5 + 1e-9):
        settings["width"] = stated(width)
        problems.append(ds.reach.problem(foreground=None, signal=signal))
    wrong, right, near = (each.log_likelihood([0.3, 2e-5]) for each in problems)
    assert right == pytest.approx(-FREQ.size * np.log(2e-5 * np.sqrt(2 * np.pi)))
    assert wrong < right - 1e6 and near != right


def test_quantities_are_converted():
    signal = xr21cm.Gaussian(155 * u.mK, 0.085 * u.GHz, 15)
    assert signal.temperature([0.085] * u.GHz) == pytest.approx([-0.155])
    priors = {
        "amplitude": (0 * u.mK, 500 * u.mK),
        "centre": xr21cm.Uniform(0.06 * u.GHz, 90 * u.MHz),
        "width": [5000, 9000] * u.kHz,
        "noise": 20 * u.mK,
    }
    problem = spectrum(0).reach.problem(foreground=None, priors=priors)
    np.testing.assert_allclose(problem.prior_transform([[0] * 3, [1] * 3]), [[0, 60, 5], [0.5, 90, 9]])
    with pytest.raises(xr21cm.InputError, match="not convertible to MHz"):
        spectrum(0).reach.problem(foreground=None, priors={"centre": (1 * u.K, 2 * u.K)})
