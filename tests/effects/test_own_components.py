"""Users' own components, and smooth foregrounds over several times, against closed forms."""

import importlib
import pickle
import sys

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import xr21cm
from xr21cm.core.constants import T_CMB
from xr21cm.study.jobs import Plan

GAIN = xr21cm.Gain(lambda freq, slope: 1 + slope * (freq / 100 - 1), {"slope": xr21cm.Normal(0, 0.01)})
RIPPLE = xr21cm.Gain(
    lambda freq, ripple: 1 + ripple * jnp.sin(freq / 3), {"ripple": (0, 0.01)}, name="ripple"
)
EXCESS = xr21cm.Foreground(lambda freq, excess: excess * (freq / 100) ** -2, {"excess": (0, 50)})
LAPLACE = xr21cm.NoiseLaw(lambda residual: -jnp.abs(residual) - jnp.log(2), name="laplace")
SIGNAL = {"amplitude": 0.18, "centre": 85, "width": 13}


def perfect(ds, noise):
    weight = ds.get("weight", ds.antenna_temperature.notnull()).to_numpy()
    return stats.norm(scale=noise / np.sqrt(1.0 * weight[weight > 0])).logpdf(0).sum()


@pytest.mark.parametrize("binned", [False, True])
def test_gains_multiply_everything_whatever_their_order(bench, binned):
    true = bench.observe(horizon=10, ground=280, reflectivity=0.45)
    plain = bench.simulate(true, noise=0).antenna_temperature
    both = [GAIN(slope=0.01), RIPPLE(ripple=0.002)]
    factor = (1 + 0.01 * (plain.freq / 100 - 1)) * (1 + 0.002 * np.sin(plain.freq / 3))
    xr.testing.assert_allclose(
        bench.simulate(true, noise=0, components=both).antenna_temperature, plain * factor
    )
    data = bench.simulate(true, noise=0, components=[*both, EXCESS(excess=7)])
    ds = bench.with_data_of(data, horizon=10, ground=300, reflectivity=0.3)
    ds = ds.reach.bin(freq=8, lst=4) if binned else ds
    values = {"slope": 0.01, "ripple": 0.002, "excess": 7, "soil_temperature": 280, "soil_reflectivity": 0.45}
    for order in ([GAIN, RIPPLE, EXCESS, "soil"], ["soil", EXCESS, RIPPLE, GAIN]):
        # The ground's emission is taken as even within a bin, which leaves 0.2 mK.
        noise = 5e-3 if binned else 1e-4
        found = bench.log_likelihood(ds, values | {"noise": noise}, components=order)
        assert found == pytest.approx(perfect(ds, noise), abs=0.3)


def power_laws(times=4, channels=30):
    """Exact power laws that differ from time to time, with uneven flags."""
    rng, freq = np.random.default_rng(0), np.linspace(50, 100, channels)
    sky = np.linspace(1500, 4000, times) * (freq[:, None] / 75) ** -np.linspace(2.45, 2.55, times)
    data = sky + xr21cm.Gaussian(**SIGNAL).temperature(freq)[:, None] + rng.normal(0, 0.025, sky.shape)
    weight = rng.choice([0, 0.5, 1, 1, 2], sky.shape)
    dims = "freq", "lst"
    return xr.Dataset(
        {"antenna_temperature": (dims, data), "weight": (dims, weight)}, {"freq": freq, "lst": range(times)}
    )


def gaussian_marginal(ds, designs, noise):
    """ln L with standard normal coefficients integrated out, for each part's (datum, mode) design."""
    residual = ds.antenna_temperature - xr.DataArray(
        xr21cm.Gaussian(**SIGNAL).temperature(ds.freq), dims="freq"
    )
    total = 0
    for at, design in designs:
        own, weight = (each.isel(at).to_numpy().ravel() for each in (residual, ds.weight))
        root, used = np.sqrt(weight[weight > 0]), weight > 0
        left, singular, _ = np.linalg.svd(design[used] * root[:, None])
        scales = np.hypot(noise, np.pad(singular, (0, root.size - singular.size)))
        total += stats.norm.logpdf((own[used] * root) @ left, scale=scales).sum() + np.log(root).sum()
    return total


@pytest.mark.parametrize("times", [2, 7], ids=["direct", "compressed"])
def test_each_time_has_its_own_coefficients_integrated_out(times):
    ds = power_laws(times)
    ds["weight"][:, 1] *= times == 2
    x = ds.freq.to_numpy()[:, None] / 75
    design = x**-2.5 * np.log(x) ** np.arange(5)
    extra = {"systematic": "sinusoid", "priors": {"sine": 0, "cosine": 0, "period": 9}} if times == 2 else {}
    each = [({"lst": k}, 1e6 * design) for k in range(times) if ds.weight[:, k].any()]
    theta, expected = [*SIGNAL.values(), 0.03], gaussian_marginal(ds, each, 0.03)
    for foreground in ("linlog", xr21cm.LinearForeground(design)):
        problem = ds.reach.problem(foreground=foreground, **extra)
        assert problem.log_likelihood(theta) == pytest.approx(expected, abs=1e-4)


def test_a_basis_on_lst_is_shared_by_all_times():
    ds, rng = power_laws(3), np.random.default_rng(1)
    modes = np.dstack([ds.antenna_temperature, rng.normal(size=(30, 3, 2))])
    basis = xr.DataArray(modes, ds.coords, ("freq", "lst", "mode")).isel(freq=slice(None, None, -1))
    problem = ds.reach.problem(foreground=xr21cm.LinearForeground(basis, [1, 2, 3]))
    expected = gaussian_marginal(ds, [({}, modes.reshape(-1, 3) * [1, 2, 3])], 0.03)
    assert problem.log_likelihood([*SIGNAL.values(), 0.03]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.filterwarnings("error::xr21cm.MisfitWarning")
def test_power_laws_at_four_times_are_fitted_to_the_noise(bench):
    ds = power_laws(channels=60).assign(weight=1.0)
    for foreground in ("log-polynomial", "edges-physical", "linlog"):
        shifted = ds.assign(
            antenna_temperature=ds.antenna_temperature + T_CMB * (foreground == "log-polynomial")
        )
        found = bench.fit(shifted, foreground=foreground, priors={"centre": 85, "width": 13})
        assert found.noise.mean() == pytest.approx(0.025, rel=0.12)
        assert abs(found.amplitude.mean() - 0.18) < 3 * found.amplitude.std()
        assert (found.antenna_temperature - found.model_temperature).std() == pytest.approx(0.024, rel=0.12)


def test_with_heavy_tails_the_coefficients_are_sampled():
    ds = power_laws(2)
    problem = ds.reach.problem(foreground="linlog", terms=2, noise_model=LAPLACE)
    x = ds.freq / 75
    model = x**-2.5 * (
        xr.DataArray([1500, 4000], dims="lst") + xr.DataArray([70, -200], dims="lst") * np.log(x)
    )
    residual = (ds.antenna_temperature - model).to_numpy() - xr21cm.Gaussian(**SIGNAL).temperature(ds.freq)[
        :, None
    ]
    used = ds.weight.to_numpy() > 0
    expected = stats.laplace(scale=0.5 / np.sqrt(ds.weight.to_numpy()[used])).logpdf(residual[used]).sum()
    assert problem.log_likelihood([1500, 70, 4000, -200, *SIGNAL.values(), 0.5]) == pytest.approx(expected)


def test_a_noise_law_is_drawn_from_its_density_alone(bench):
    ds = bench.simulate(bench.observe(cadence="5min"), signal=None, noise_model=LAPLACE).compute()
    noise = (ds.antenna_temperature - ds.foreground_temperature).to_numpy().ravel()
    assert stats.kstest(noise, stats.laplace(scale=0.025).cdf).pvalue > 1e-3
    with pytest.raises(xr21cm.InputError, match="integrates to 2"):
        bench.simulate(noise_model=xr21cm.NoiseLaw(lambda residual: -jnp.abs(residual)))


def test_other_data_constrain_the_signal_and_leave_the_bayes_factor_to_the_spectra():
    freq, sd, told, error = np.linspace(50, 100, 40), 0.2, 0.1, 0.01
    shape = np.exp(-(((freq - 75) / 8) ** 2))
    data = 0.12 * shape + np.random.default_rng(0).normal(0, 0.05, freq.size)
    variables = {"antenna_temperature": ("freq", data), "foreground_temperature": ("freq", 0 * freq)}
    ds = xr.Dataset({**variables, "noise_level": 0.05}, {"freq": freq})
    signal = xr21cm.Signal(lambda freq, depth: depth * shape, {"depth": xr21cm.Normal(0, sd)})
    other = xr21cm.Likelihood(
        lambda depth, bias: -0.5 * ((depth + bias - told) / error) ** 2, {"bias": xr21cm.Normal(0, error)}
    )
    result = ds.reach.validate(
        foreground=None, signal=signal, noise_model="known", components=other, workers=1
    )
    variance = 1 / (1 / sd**2 + 1 / (2 * error**2))
    mean, white = variance * told / (2 * error**2), 0.05**2 * np.eye(freq.size)
    with_signal = stats.multivariate_normal(mean * shape, white + variance * np.outer(shape, shape))
    expected = with_signal.logpdf(data) - stats.multivariate_normal(0 * freq, white).logpdf(data)
    assert result.log_bayes_detection == pytest.approx(expected, abs=0.15)
    assert result.depth.std() == pytest.approx((1 / variance + shape @ shape / 0.05**2) ** -0.5, rel=0.1)


def test_a_worker_gets_a_users_module_as_it_is_now(tmp_path, monkeypatch, bench):
    (tmp_path / "mine.py").write_text(
        "POWER = 1\ndef gain(freq, slope):\n    return 1 + slope * freq**POWER\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    mine, ds = importlib.import_module("mine"), bench.kernel(bench.simulate())
    before = Plan(components=xr21cm.Gain(mine.gain, {"slope": (0, 1)})).token([ds])
    mine.POWER = 2
    plan = Plan(components=xr21cm.Gain(mine.gain, {"slope": (0, 1)}))
    assert plan.token([ds]) != before
    del sys.modules["mine"]
    _, model = pickle.loads(plan.pair([ds], "", None)[0].packed)
    assert model["components"].function(3, 1) == 10 and "mine" not in sys.modules


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"components": "point-source"}, "Did you mean 'point-sources'"),
        ({"components": xr21cm.Gaussian(0.1, 80, 10)}, "as signal= or systematic="),
        ({"signal": GAIN}, "in components="),
        ({"foreground": GAIN}, "is no foreground"),
        ({"components": [GAIN, GAIN]}, "named slope"),
        ({"components": "rfi", "rfi": True}, "rfi twice"),
        ({"components": LAPLACE}, "one noise law"),
        (
            {"components": xr21cm.Likelihood(lambda other: other, {"other": (0, 1)})},
            "shares no free parameter",
        ),
        ({"components": xr21cm.Likelihood(lambda width, center: width)}, "Did you mean 'centre'"),
        ({"foreground": xr21cm.LinearForeground(np.ones((3, 2)))}, "25 channels"),
        ({"foreground": "linlog", "priors": {"coefficient": (0, 1)}}, "needs Normal priors"),
    ],
)
def test_misused_components_are_refused(bench, keywords, message):
    with pytest.raises(xr21cm.InputError, match=message):
        bench.kernel(bench.simulate()).reach.problem(**keywords)
