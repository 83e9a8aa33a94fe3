"""Each likelihood against SciPy's, and the null data and residual criterion that follow it."""

import itertools
import re

import jax
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import xr21cm
from xr21cm.fitting.options import model_options
from xr21cm.study.null import null_data
from xr21cm.study.residuals import residual_quantile


def generalised(level, power):
    return stats.gennorm(power, scale=level / stats.gennorm(power).std())


@pytest.fixture(scope="module")
def uneven(bench):
    """Data with uneven weights and two flags, and their true residuals."""
    weight = np.random.default_rng(0).uniform(0.3, 3, (bench.freq.size, 6))
    ds = bench.kernel(bench.simulate(bench.observe().assign(weight=(("freq", "lst"), weight))))
    residual = (ds.antenna_temperature - bench.simulate(noise=0).antenna_temperature).to_numpy()
    ds.antenna_temperature[3, 2] = np.nan
    ds.antenna_temperature[7, 0], ds.weight[7, 0] = 1e9, 0
    used = np.isfinite(ds.antenna_temperature.values) & (ds.weight.values > 0)
    return ds, residual[used], ds.weight.values[used] ** -0.5, ds.antenna_temperature.values[used]


@given(level=st.floats(0.01, 0.09), shape=st.floats(1.0, 3.9))
def test_noise_models_match_scipy(bench, uneven, level, shape):
    ds, residual, spread, data = uneven
    cases = [
        ({"noise_model": "known"}, stats.norm(scale=0.025 * spread)),
        ({"noise_model": "student-t"}, stats.t(shape, scale=level * spread)),
        ({"noise_model": "generalized_normal"}, generalised(level * spread, shape)),
        (
            {"noise_model": "radiometric", "receiver_temperature": 150},
            stats.norm(scale=level * spread * (data + 150) / 1000),
        ),
    ]
    for model, distribution in cases:
        found = bench.log_likelihood(ds, {"noise": level, "noise_shape": shape}, **model)
        assert found == pytest.approx(distribution.logpdf(residual).sum(), rel=1e-3, abs=0.02)


def test_rfi_is_the_sum_over_every_set_of_flags():
    data, weight = np.array([0.01, -0.09, 3.0, 0.05, 0.12, 0.02]), np.array([1, 2, 1, 0.5, 1, 3])
    ds = xr.Dataset(
        {"antenna_temperature": ("freq", data), "weight": ("freq", weight)}, {"freq": range(60, 66)}
    )
    problem = xr21cm.problem(
        ds, foreground=None, priors={"amplitude": 0, "centre": 80, "width": 10}, rfi=True
    )
    clean = 0.8 * stats.norm(scale=0.03 / np.sqrt(weight)).pdf(data)
    total = sum(np.where(flags, 0.2 / 3.09, clean).prod() for flags in itertools.product([0, 1], repeat=6))
    assert problem.names == ["noise", "rfi_fraction"]
    assert problem.log_likelihood([0.03, 0.2]) == pytest.approx(np.log(total), rel=1e-12)


def spectra(bench, sky, **keywords):
    ds = bench.simulate(bench.observe(sky, **keywords), noise=0, point_sources=2.0)
    return ds.antenna_temperature.to_numpy().ravel()


SOURCES = {"source_temperature": 2.0, "source_index": 2.681, "source_curvature": 0.125}


def test_beam_modes_give_a_multivariate_normal_that_follows_the_sky(bench, tmp_path):
    beams, site = bench.ensemble(3), {"horizon": 10, "ground": 300}
    ds = bench.simulate(bench.observe(beam_ensemble=beams, **site), beam_error=True, point_sources=2.0)
    steeper = bench.sky.assign(spectral_index=bench.sky.spectral_index + 1e-4)
    mean = spectra(bench, steeper, **site)
    modes = np.array([spectra(bench, steeper, beam=beam, **site) - mean for beam in beams])
    normal = stats.multivariate_normal(mean, 0.09**2 * np.eye(mean.size) + modes.T @ modes / 3)
    values = {**{f"beta_{k}": each + 1e-4 for k, each in enumerate(bench.indices)}, "noise": 0.09, **SOURCES}
    bench.kernel(ds).to_netcdf(tmp_path / "kernel.nc")
    with xr.open_dataset(tmp_path / "kernel.nc") as stored:
        found = bench.log_likelihood(stored, values, point_sources=True)
    assert found == pytest.approx(normal.logpdf(ds.antenna_temperature.values.ravel()), abs=0.02)


def test_beam_modes_have_a_gradient_and_no_batched_solve_that_could_deadlock(bench):
    ds = bench.kernel(bench.simulate(bench.observe(beam_ensemble=bench.ensemble(3)), beam_error=True))
    problem, theta = xr21cm.problem(ds), np.array([*bench.indices, 0.18, 85, 13, 0.03])
    steps = np.diag(1e-7 * theta)
    differences = (problem.log_likelihood(theta + steps) - problem.log_likelihood(theta - steps)) / 2e-7
    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.grad(problem.log_likelihood)(theta) * theta, differences, rtol=0.02)
        program = jax.jit(problem.log_likelihood).lower(np.tile(theta, (5, 1))).as_text()
    solves = [line for line in program.splitlines() if re.search("lapack|cholesky.*stablehlo|cusolver", line)]
    assert solves and not [line for line in solves if "tensor<5x" in line]


@pytest.mark.parametrize(
    "average",
    [
        lambda ds: ds,
        lambda ds: ds.reach.integrate(),
        lambda ds: ds.reach.bin(freq=8, lst=4),
        lambda ds: xr21cm.concat(
            [ds.reach.select(time=span) for span in (("2019-01-01 07:00", None), (None, "2019-01-01 03:00"))]
        ).reach.select(freq=(58, 138)),
    ],
    ids=["resolved", "integrated", "binned", "cut-and-joined"],
)
def test_effects_combine_with_flags_and_averages(bench, average, tmp_path):
    """At the true parameters a model of noiseless data leaves nothing, though its stated values are wrong."""
    site = {"horizon": 10, "ionosphere": {"d_density": np.linspace(1e8, 3e8, 6)}, "amplitude_regions": 2}
    true = bench.observe(ground=280, reflectivity=0.45, **site).compute()
    error = {"fraction": np.array([0.04, -0.03])[true.amplitude_index], "offset": 2.0}
    ripple = {"sine": 0.1, "cosine": -0.2, "period": 25.0}
    data = bench.simulate(true, noise=0, map_error=error, point_sources=2.0, systematic=ripple).compute()
    data.antenna_temperature[4, 1] = np.nan
    ds = bench.observe(ground=300, reflectivity=0.3, **site).assign(data[["antenna_temperature"]])
    bench.kernel(average(ds)).to_netcdf(tmp_path / "kernel.nc")
    ds = xr.load_dataset(tmp_path / "kernel.nc")
    values = {"scale_0": 1.04, "scale_1": 0.97, "sky_offset": 2.0, "noise": 1e-3, **SOURCES, **ripple}
    values |= {"soil_temperature": 280, "soil_reflectivity": 0.45}
    found = bench.log_likelihood(ds, values, soil=True, point_sources=True, systematic="sinusoid")
    weight = ds.get("weight", ds.antenna_temperature.notnull()).to_numpy()
    assert found == pytest.approx(
        stats.norm(scale=1e-3 / np.sqrt(1.0 * weight[weight > 0])).logpdf(0).sum(), abs=0.1
    )


def test_a_joint_likelihood_is_the_product(bench):
    first = bench.kernel(bench.simulate())
    second = bench.kernel(bench.simulate(bench.observe(site="edges", freq=bench.freq[5:]), resolved=False))
    joint = bench.log_likelihood([first, second], {"noise_antenna0": 0.02, "noise_antenna1": 0.04})
    parts = bench.log_likelihood(first, {"noise": 0.02}) + bench.log_likelihood(second, {"noise": 0.04})
    assert joint == pytest.approx(parts, rel=1e-9)


NOISES = [
    ({"noise_model": "student-t", "noise_shape": 3}, lambda _: stats.t(3, scale=0.025)),
    ({"noise_model": "generalised-normal", "noise_shape": 0.8}, lambda _: generalised(0.025, 0.8)),
    (
        {"noise_model": "radiometric", "receiver_temperature": 500},
        lambda clean: stats.norm(scale=0.025 * (clean + 500) / 1000),
    ),
]


@pytest.mark.parametrize(("keywords", "law"), NOISES, ids=[each[0]["noise_model"] for each in NOISES])
def test_simulated_and_null_noise_follow_the_model(bench, keywords, law):
    ds = bench.simulate(bench.observe(cadence="3min"), signal=None, **keywords).compute()
    null = null_data(ds, model_options(noise_model=keywords["noise_model"]), seed=0, draw=0)
    clean = ds.foreground_temperature.to_numpy()
    for each in (ds, null):
        noise = each.antenna_temperature.to_numpy() - clean
        assert stats.kstest(law(clean).cdf(noise).ravel(), "uniform").pvalue > 1e-3
        assert stats.kstest(noise.ravel() / 0.025, "norm").pvalue < 1e-3


def test_the_criterion_for_heavy_tails_is_uniform_under_them():
    def quantile(residual):
        posterior = xr.Dataset(
            {"antenna_temperature": ("freq", residual), "model_temperature": 0.0, "noise_level": 0.1},
            {"freq": 50 + np.arange(residual.size)},
            {"noise_model": "student-t"},
        )
        fitted = {"noise_shape": 2.0, "max_log_likelihood": 0.0, "log_likelihood": 0.0}
        return residual_quantile(posterior.assign(**fitted, data_count=residual.size))

    draws = stats.t(2, scale=0.1).rvs((60, 200), random_state=0)
    assert stats.kstest([quantile(each) for each in draws], "uniform").pvalue > 1e-3
    assert quantile(2 * draws[0]) < 1e-4


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"noise_model": "student"}, "Did you mean 'student-t'"),
        ({"rfi": 0.1}, "True or False"),
        ({"rfi": True, "priors": {"rfi_fraction": (0, 2)}}, "within 0 to 1"),
        ({"rfi": True, "priors": {"rfi_fraction": 1}}, "fixed at that end"),
        ({"priors": {"noise": xr21cm.Normal(0.02, 0.1)}}, "at 3 deviations"),
        ({"soil": True}, "needs a ground"),
        ({"beam_modes": 3}, "beam_ensemble"),
        ({"systematic": xr21cm.Signal(lambda freq, width: width * freq, {"width": (0, 1)})}, "named width"),
        ({"signal": xr21cm.Signal(lambda freq, a: np.sin(a * freq), {"a": (0, 1)})}, "jax.numpy"),
        ({"signal": xr21cm.Signal(lambda freq, a: a, {"a": (0, 1)})}, "one temperature for each"),
    ],
)
def test_bad_models_are_refused(uneven, keywords, message):
    with pytest.raises(xr21cm.InputError, match=message):
        xr21cm.problem(uneven[0], **keywords)


def test_cut_templates_are_refused(bench):
    site = {"horizon": 10, "ground": 300, "reflectivity": 0.3}
    ds = bench.kernel(
        bench.simulate(bench.observe(amplitude_regions=2, beam_ensemble=bench.ensemble(), **site))
    )
    cuts = {
        "amplitude_region axis": ds.isel(amplitude_region=[0]),
        "beam_ensemble changed": ds.isel(beam_mode=[0, 1]),
        "uniform_kernel": ds.drop_vars("uniform_kernel"),
    }
    for message, cut in cuts.items():
        with pytest.raises(xr21cm.InputError, match=message):
            xr21cm.problem(cut)
    with pytest.raises(xr21cm.InputError, match="within 0 to 1"):
        xr21cm.problem(ds, soil=True, priors={"soil_reflectivity": (0, 3)})


def test_antennas_need_the_same_amplitude_regions(bench):
    pair = [
        bench.kernel(bench.simulate(bench.observe(amplitude_regions={"n": 2, "scheme": scheme})))
        for scheme in ("linear", "percentile")
    ]
    with pytest.raises(xr21cm.InputError, match="same regions"):
        xr21cm.problem(pair)
    with pytest.raises(xr21cm.InputError, match="same regions"):
        xr21cm.problem([pair[0], bench.kernel(bench.simulate())])
