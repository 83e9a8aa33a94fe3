"""The likelihood against a direct sum, and the Datasets that it refuses."""

import jax
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import xr21cm
from xr21cm.components.signals.analytic import FlattenedGaussian
from xr21cm.spectra.tracing import untraced

THETA = np.array([2.6, 2.75, 2.9, 0.1, 90, 12, 0.03])


@pytest.fixture(scope="module")
def resolved(small_observation):
    ds = small_observation.reach.simulate(xr21cm.Gaussian(0.155, 85, 15), 0.025, seed=0, resolved=True)
    return ds.reach.partition("beam-recursive", 3).reach.kernel().compute()


def direct_model(ds, theta=THETA):
    amplitude, centre, width = theta[3:6]
    foreground = (ds.kernel * (ds.freq / 230) ** -xr.DataArray(theta[:3], dims="region")).sum("region")
    return foreground + 2.725 - amplitude * np.exp(-0.5 * ((ds.freq - centre) / width) ** 2)


def with_data(ds, seed=0):
    """Noisy data from the model itself, with uneven weights and flags that hold rubbish."""
    rng = np.random.default_rng(seed)
    model = direct_model(ds)
    weight = model.copy(data=rng.choice([0, 0.5, 1, 4], model.shape)).drop_attrs()
    data = (model + rng.normal(0, 0.03, model.shape)).where(weight > 0, 1e9).drop_attrs()
    return ds.assign(antenna_temperature=data, weight=weight)


@pytest.mark.parametrize("form", ["resolved", "integrated", "transposed"])
def test_the_likelihood_is_the_sum_over_unflagged_data(resolved, form):
    ds = with_data(resolved.reach.integrate() if form == "integrated" else resolved)
    kept = ds.weight.values > 0
    expected = stats.norm.logpdf(
        ds.antenna_temperature.values[kept],
        direct_model(ds).values[kept],
        THETA[-1] / ds.weight.values[kept] ** 0.5,
    )
    ds = ds.transpose("region", "lst", ...).sortby("freq", ascending=False) if form == "transposed" else ds
    assert ds.reach.problem().log_likelihood(THETA) == pytest.approx(expected.sum(), abs=2e-3)


def test_binned_channels_keep_the_curve_of_the_power_law(resolved):
    ds = with_data(resolved)
    exact = ds.assign(antenna_temperature=direct_model(ds)).reach.bin(freq=12, lst=1)
    weight = exact.weight.values[exact.weight.values > 0]
    no_residuals = stats.norm.logpdf(0, 0, THETA[-1] / weight**0.5).sum()
    assert exact.reach.problem().log_likelihood(THETA) == pytest.approx(no_residuals, abs=1e-3)


def test_the_gradient_matches_differences_and_float32_is_refused(resolved):
    problem = with_data(resolved).reach.problem()
    with jax.enable_x64(True):
        gradient = jax.grad(problem.log_likelihood)(THETA)
    steps = np.diag(THETA * 1e-7)
    differences = (problem.log_likelihood(THETA + steps) - problem.log_likelihood(THETA - steps)) / (
        2e-7 * THETA
    )
    np.testing.assert_allclose(gradient, differences, rtol=1e-2)
    with pytest.raises(xr21cm.InputError, match="jax_enable_x64"):
        jax.grad(problem.log_likelihood)(THETA)


def test_the_papers_priors_are_its_table_and_each_can_be_replaced(resolved):
    problem = resolved.reach.problem(priors="paper")
    assert problem.names == ["beta_0", "beta_1", "beta_2", "amplitude", "centre", "width", "noise"]
    ends = problem.prior_transform([np.zeros(7), np.ones(7)])
    np.testing.assert_allclose(
        ends[:, 2:], [[2.458, 0, 50, 10, 1e-4], [3.146, 0.25, 200, 20, 0.1]], atol=1e-12
    )
    assert problem.log_likelihood(THETA + np.eye(7)[0]) == -np.inf
    priors = {"beta": [(2, 3), (2, 4), (2, 5)], "amplitude": xr21cm.Normal(0.2, 0.1), "width": 15}
    louder = resolved.assign(noise_level=0.25).reach.problem(priors=["paper", priors])
    expected = [3, 4, 5, 0.2 + 0.1 * stats.norm.ppf(1 - 1e-9), 200, 1]
    np.testing.assert_allclose(louder.prior_transform(np.full(6, 1 - 1e-9)), expected, rtol=1e-6)


def test_the_flattened_gaussian_has_its_depth_and_width():
    spectrum = FlattenedGaussian(0.5, 78, 19, 7).temperature(np.array([68.5, 78, 87.5, 200]))
    np.testing.assert_allclose(spectrum, [-0.25, -0.5, -0.25, 0], atol=1e-12)


def averaged(ds):
    return ds.reach.simulate(noise=0.025, seed=0)


def on_other_channels(ds):
    ds = untraced(ds)
    data = ds.antenna_temperature.assign_coords(freq=ds.freq + 1e-4)
    return xr.merge([ds[["kernel"]], data], join="outer", compat="override")


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda ds: averaged(ds).isel(lst=slice(3)), {}, "is an average over 6 times"),
        (lambda ds: ds.isel(region=slice(2)), {}, "region axis was cut"),
        (lambda ds: ds.assign(kernel=ds.kernel.mean("lst")), {}, "kernel is not"),
        (on_other_channels, {}, "freq or lst axes differ"),
        (lambda ds: ds.where(ds.freq > 70), {}, "plain where or concat"),
        (lambda ds: ds.drop_vars("kernel"), {}, "needs kernel"),
        (lambda ds: ds.drop_vars("antenna_temperature"), {}, "no data"),
        (lambda ds: ds.assign(weight=-1.0), {}, "negative"),
        (lambda ds: ds.assign(weight=0.0), {}, "Every value is flagged"),
        (
            lambda ds: ds.assign(antenna_temperature=ds.antenna_temperature.assign_attrs(units="mK")),
            {},
            "unit 'mK'",
        ),
        (xr.Dataset.copy, {"signal": "gausian"}, "Did you mean 'gaussian'"),
        (xr.Dataset.copy, {"priors": {"center": (60, 90)}}, "Did you mean 'centre'"),
        (xr.Dataset.copy, {"priors": {"centre": (90, 60)}}, "low < high"),
        (xr.Dataset.copy, {"precison": 0.1}, "Did you mean 'precision'"),
        (xr.Dataset.copy, {"precision": 0}, "wanted error"),
        (xr.Dataset.copy, {"sampler": xr21cm.Nested(n_live=5, guided=False)}, "Raise n_live"),
    ],
)
def test_what_would_give_a_wrong_fit_is_refused_by_name(resolved, spoil, options, cause):
    with pytest.raises(xr21cm.InputError, match=cause):
        spoil(resolved).reach.fit(**options)


def test_a_model_that_plain_xarray_spoilt_is_not_fitted_in_silence(resolved):
    with pytest.warns(xr21cm.MisfitWarning, match="residuals are"):
        untraced(resolved).coarsen(freq=2).mean().reach.fit(signal=None, precision=0.3)
    with pytest.raises(xr21cm.InputError, match="whole posterior"):
        resolved.reach.summary()
