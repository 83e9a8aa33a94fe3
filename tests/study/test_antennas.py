"""Validation and sweeps of several antennas at once."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import xr21cm
from xr21cm.study import jobs
from xr21cm.study.residuals import residual_quantile

OPTIONS = {"precision": 0.2, "workers": 1}
TRUTH = xr21cm.Gaussian(0.2, 85, 15)


def northern(sky):
    beam = xr21cm.beam.gaussian(70, freq=range(60, 120, 4))
    ds = xr21cm.observe(sky, beam, (60, 0), "2019-06-01", "90min", "30min")
    return ds.reach.simulate(TRUTH, noise=0.05, seed=2).compute()


@pytest.fixture(scope="module")
def antennas(observation):
    return [observation, northern(observation)]


@pytest.fixture(scope="module")
def joint_store(tmp_path_factory):
    return tmp_path_factory.mktemp("joint")


@pytest.fixture(scope="module")
def joint(antennas, joint_store):
    return xr21cm.sweep(antennas, ["linear", "beam-recursive"], 3, joint_store, **OPTIONS)


@pytest.fixture(scope="module")
def models(antennas, joint):
    edges = joint.region_bounds.sel(scheme="beam-recursive", n=3)
    return [ds.reach.partition(edges=edges).reach.kernel().compute() for ds in antennas]


@pytest.fixture
def fitted(monkeypatch):
    """Records the data of every fit that is not in a store, and makes it fail."""
    seen = []

    def record(data, **keywords):
        seen.append(data)
        raise MemoryError("out of memory")

    monkeypatch.setattr(jobs, "fit", record)
    return seen


def test_the_edges_come_from_the_mean_importance(antennas, fitted):
    with pytest.warns(xr21cm.ConvergenceWarning):
        table = xr21cm.sweep(antennas, "beam-hierarchical", 4, **OPTIONS)
    index = antennas[0].spectral_index.to_numpy()
    south, north = (ds.reach.importance().importance.to_numpy() for ds in antennas)
    edges = table.region_bounds.squeeze().to_numpy()[1:, 0]
    for weights, expected in ((south + north, True), (south, False), (north, False)):
        quartiles = np.quantile(index, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")
        assert ((index[:, None] <= edges) == (index[:, None] <= quartiles)).all() == expected
    np.testing.assert_array_equal(*(ds.region_bounds for ds in fitted[0]))


def test_each_antenna_has_independent_null_noise_at_its_own_level(models, fitted):
    with pytest.warns(xr21cm.ConvergenceWarning):
        result = xr21cm.validate(
            [models[0]] * 2, noise_level=[0.01, 0.3], null_draws=10, sampler="importance", **OPTIONS
        )
    assert result.status == "failed"
    nulls = [data for data in fitted if "true_amplitude" not in data[0]]
    noise = np.hstack([[ds.antenna_temperature - ds.foreground_temperature for ds in data] for data in nulls])
    assert noise.std(axis=1) == pytest.approx([0.01, 0.3], rel=0.15)
    assert abs(np.corrcoef(noise)[0, 1]) < 0.2


def test_residuals_are_pooled_draw_by_draw_at_each_known_level():
    posterior = xr.Dataset(
        {
            "square_residual_0": ("draw", 0.1**2 * np.array([10.0, 20, 60])),
            "square_residual_1": ("draw", 2**2 * np.array([45.0, 50, 5])),
            "flag_probability_1": ("freq_1", np.arange(40) < 4),
        },
        {"freq_0": np.arange(20)},
    ).assign(noise_level_0=0.1, noise_level_1=2, data_count_0=20, data_count_1=40)
    assert residual_quantile(posterior) == pytest.approx(stats.chi2.sf(65, 56))


def test_heavy_tails_are_pooled_at_each_antennas_own_shape():
    laws = stats.t(2, scale=0.02), stats.t(30, scale=1)
    posterior = xr.Dataset(
        {"noise_shape": (("draw", "antenna"), [[2.0, 30.0]]), "log_likelihood": ("draw", [0.0])},
        attrs={"noise_model": "student-t"},
    ).assign(max_log_likelihood=1.5)
    normal = np.random.default_rng(0).standard_normal((2, 50))
    for k, law in enumerate(laws):
        posterior[f"antenna_temperature_{k}"] = f"freq_{k}", law.ppf(stats.norm.cdf(normal[k]))
        posterior[f"model_temperature_{k}"] = f"freq_{k}", np.zeros(50)
        posterior[f"noise_level_{k}"], posterior[f"data_count_{k}"] = law.kwds["scale"], 50
        posterior.coords[f"freq_{k}"] = np.arange(50.0)
    assert residual_quantile(posterior) == pytest.approx(stats.chi2.sf((normal**2).sum() + 3, 100))


def test_validation_agrees_with_the_sweep_and_keeps_the_sky(models, joint, tmp_path):
    result, cell = xr21cm.validate(models, **OPTIONS), joint.sel(scheme="beam-recursive", n=3)
    np.testing.assert_allclose(result.fit_max_log_likelihood, cell.fit_max_log_likelihood, atol=0.05)
    assert (float(result.noise_level_1), float(cell.noise_level_1)) == (0.05, 0.05)
    assert float(cell.true_amplitude) == 0.2 and "z_score" in cell
    np.testing.assert_allclose(result.residual_1, cell.residual_1, atol=0.005)
    assert "latitude" not in result.coords and result.latitude_1 == 60
    result.to_netcdf(tmp_path / "result.nc")
    assert xr.load_dataset(tmp_path / "result.nc").reach.sky_map(100).sizes["pixel"] == 768
    columns = np.reshape(result.reach.plot_validation().axes, (3, 2)).T
    for column, ds in zip(columns, models, strict=True):
        np.testing.assert_array_equal(column[2].lines[-1].get_xdata(), ds.freq)
    plt.close("all")


def test_the_average_holds_the_signal_on_each_antennas_channels(joint):
    average = joint.assign(status=xr.full_like(joint.status, "passed", object)).reach.average_models()
    shared = np.intersect1d(average.freq_0, average.freq_1)
    curves = [average[f"signal_temperature_{k}"].sel({f"freq_{k}": shared}) for k in (0, 1)]
    np.testing.assert_allclose(*curves, atol=1e-6)
    injected = average.reach.plot_signal(antenna=1).axes[0].lines[-1]
    np.testing.assert_allclose(injected.get_ydata(), TRUTH.temperature(np.arange(60.0, 120, 4)))
    plt.close("all")


def test_a_store_serves_only_the_same_antennas(antennas, joint, joint_store, fitted):
    again = xr21cm.sweep(antennas, ["linear", "beam-recursive"], 3, joint_store, **OPTIONS)
    xr.testing.assert_identical(again, joint)
    assert not fitted
    with pytest.warns(xr21cm.ConvergenceWarning):
        xr21cm.sweep(antennas, "linear", 3, joint_store, noise_level=[None, 0.06], **OPTIONS)
    assert len(fitted) == 4


def test_what_a_joint_study_cannot_use_is_refused(antennas, models):
    south, north = antennas
    cases = [
        (xr21cm.sweep, [], {}, "a list with one for each antenna"),
        (xr21cm.sweep, [south, north.assign(spectral_index=north.spectral_index + 0.1)], {}, "same sky"),
        (xr21cm.sweep, [south, north.drop_vars("directivity")], {}, "antenna 1: This step needs"),
        (xr21cm.sweep, antennas, {"noise_level": [0.1] * 3}, "got 3 for 2"),
        (xr21cm.validate, [models[0], models[1].drop_vars("noise_level")], {}, "antenna 1: .*noise level"),
        (xr21cm.validate, [models[0], north.reach.partition("linear", 3).reach.kernel()], {}, "same regions"),
        (xr21cm.validate, [models[0], xr.Dataset({"optical_depth": 0.05})], {}, "no null test"),
    ]
    for function, data, options, message in cases:
        with pytest.raises(xr21cm.InputError, match=message):
            function(data, **options)
