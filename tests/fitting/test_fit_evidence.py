"""Evidences and posteriors against reference values, closed forms and other samplers."""

import anesthetic
import jax
import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import xr21cm

SEVEN_SIGNAL, SEVEN_NULL = "spiral_down_recursive07_signal_fit21", "spiral_down_recursive07_null_fitfg"


@pytest.fixture(scope="module")
def posterior(evidence_case):
    return evidence_case(SEVEN_SIGNAL)[0].reach.fit(priors="paper", seed=1)


@pytest.mark.parametrize(
    "name",
    [
        SEVEN_NULL,
        SEVEN_SIGNAL,
        "spiral_down_recursive16_signal_fit21",
        "spiral_4hr_recursive16_null_fit21",
    ],
)
def test_the_default_fit_matches_the_reference(evidence_case, name):
    ds, expected = evidence_case(name)
    found = ds.reach.fit(priors="paper", signal=ds.fit_signal)
    assert found.converged and found.log_evidence_error <= 0.03
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=0.15)
    assert found.max_log_likelihood > found.point_log_likelihood.max()
    for each in ("amplitude", "centre", "width") if ds.fit_signal == "gaussian" else ():
        deviation = expected[f"{each}_sd"]
        assert found[each].mean("draw") == pytest.approx(expected[each], abs=0.15 * deviation)
        assert found[each].std("draw") == pytest.approx(deviation, rel=0.15)


def test_a_faint_second_mode_gets_its_own_share(evidence_case):
    """The reference describes the main mode. The other holds 0.1% of the mass, near 171 MHz."""
    ds, expected = evidence_case("dipole_4hr_recursive09_signal_fit21")
    found, alone = ds.reach.fit(priors="paper"), ds.reach.fit(priors=["paper", {"centre": (140, 200)}])
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=0.15)
    share = found.point_weight[found.point_values.sel(parameter="centre") > 140].sum()
    assert share == pytest.approx(60 / 150 * np.exp(float(alone.log_evidence - found.log_evidence)), rel=0.6)
    assert found.centre[found.centre < 140].std() == pytest.approx(expected.centre_sd, rel=0.15)


def test_guided_nested_sampling_matches_the_reference(evidence_case):
    ds, expected = evidence_case(SEVEN_SIGNAL)
    found = ds.reach.fit(priors="paper", sampler="nested")
    assert found.sampler == "nested" and found.converged and found.log_evidence_error <= 0.1
    assert found.log_evidence == pytest.approx(
        expected.log_evidence, abs=3.5 * float(found.log_evidence_error) + 0.02
    )
    assert found.centre.std() == pytest.approx(expected.centre_sd, rel=0.15)
    assert not isinstance(found.reach.to_anesthetic(), anesthetic.NestedSamples)


def test_plain_nested_sampling_matches_the_reference_and_anesthetic(evidence_case, tmp_path):
    ds, expected = evidence_case(SEVEN_NULL)
    found = ds.reach.fit(
        priors="paper", signal=None, sampler=xr21cm.Nested(n_live=700, num_inner_steps=64, guided=False)
    )
    assert found.log_evidence_error <= 0.3
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=3 * float(found.log_evidence_error))
    found.reach.to_polychord(tmp_path / "run")
    weighted = anesthetic.read.getdist.read_getdist(str(tmp_path / "run"))
    assert weighted.beta_0.mean() == pytest.approx(found.reach.summary().loc["beta_0", "mean"])
    assert weighted.logL.max() == found.point_log_likelihood.max()
    for samples in (found.reach.to_anesthetic(), anesthetic.read_chains(tmp_path / "run")):
        assert samples.logZ() == pytest.approx(float(found.log_evidence), abs=1e-6)
        assert samples.D_KL() == pytest.approx(float(found.kl_divergence), abs=1e-6)
        assert samples.d_G() == pytest.approx(float(found.dimensionality), abs=1e-6)
    assert samples.logZ(100).std() == pytest.approx(float(found.log_evidence_error), rel=0.3)


def test_short_chains_are_reported(evidence_case):
    settings = xr21cm.Nested(n_live=200, num_inner_steps=16, guided=False)
    with pytest.warns(xr21cm.ConvergenceWarning, match="too short"):
        assert (
            not evidence_case(SEVEN_NULL)[0]
            .reach.fit(priors="paper", signal=None, sampler=settings)
            .converged
        )


def test_one_seed_gives_one_result_with_no_new_compiling(evidence_case, posterior):
    ds, compilations = evidence_case(SEVEN_SIGNAL)[0], []
    jax.monitoring.register_event_duration_secs_listener(lambda event, _, **__: compilations.append(event))
    xr.testing.assert_identical(ds.reach.fit(priors="paper", seed=1), posterior)
    other = ds.assign(antenna_temperature=ds.antenna_temperature + 0.001).reach.fit(priors="paper", seed=1)
    assert other.log_evidence != posterior.log_evidence
    assert not [event for event in compilations if "backend_compile" in event]


def test_a_posterior_survives_netcdf_and_exports(posterior, tmp_path):
    posterior.to_netcdf(tmp_path / "first.nc")
    xr.load_dataset(tmp_path / "first.nc").to_netcdf(tmp_path / "second.nc")
    reopened = xr.load_dataset(tmp_path / "second.nc")
    xr.testing.assert_identical(reopened, posterior)
    table = reopened.reach.summary()
    assert table.loc["centre", "mean"] == pytest.approx(
        reopened.centre.mean(), abs=0.1 * table.loc["centre", "sd"]
    )
    assert reopened.reach.to_anesthetic().centre.mean() == pytest.approx(table.loc["centre", "mean"])
    tree = reopened.reach.to_arviz()
    assert tree["posterior"].beta.dims == ("chain", "draw", "region")
    tree.to_netcdf(tmp_path / "tree.nc")
    with pytest.raises(xr21cm.InputError, match="guided=False"):
        reopened.reach.to_polychord(tmp_path / "run")


def test_the_best_fit_has_the_maximum_likelihood(evidence_case, posterior):
    residuals = posterior.antenna_temperature - posterior.model_temperature
    expected = stats.norm.logpdf(residuals, scale=float(np.sqrt((residuals**2).mean()))).sum()
    assert posterior.max_log_likelihood == pytest.approx(expected, abs=0.01)
    problem = evidence_case(SEVEN_SIGNAL)[0].reach.problem(priors="paper")
    assert problem.log_likelihood(posterior.best_fit) == pytest.approx(expected, abs=0.01)


def test_a_linear_model_has_its_closed_form_evidence():
    freq = np.linspace(50, 100, 60)
    design = (freq[:, None] / 75) ** (np.arange(4) - 2.5)
    data = design @ [1700, -40, 25, -6] + np.random.default_rng(0).normal(0, 0.02, freq.size)
    ds = xr.Dataset({"antenna_temperature": ("freq", data)}, {"freq": freq})
    priors = {"coefficient": xr21cm.Normal(0, 3000), "noise": xr21cm.LogUniform(0.001, 1)}
    found = ds.reach.fit(foreground="edges-polynomial", terms=4, signal=None, priors=priors, precision=0.01)
    left, singular, _ = np.linalg.svd(design)
    noise = np.geomspace(0.001, 1, 4000)[:, None]
    scales = np.hypot(noise, 3000 * np.pad(singular, (0, freq.size - 4)))
    expected = special.logsumexp(stats.norm.logpdf(data @ left, scale=scales).sum(axis=1)) - np.log(
        noise.size
    )
    assert found.log_evidence == pytest.approx(expected, abs=0.035)


@pytest.mark.parametrize("foreground", ["edges-linear", "edges-physical"])
def test_the_edges_feature_is_found_in_the_public_spectrum(shared, foreground):
    ds = xr21cm.spectra.read(shared / "data/spectra/figure1_plotdata.csv")
    found = ds.reach.fit(foreground=foreground, signal="flattened-gaussian")
    assert found.converged
    assert found.amplitude.median() == pytest.approx(0.55, abs=0.05)
    assert found.centre.median() == pytest.approx(78.3, abs=0.2)
    assert found.fwhm.median() == pytest.approx(18.7, abs=0.3)
    assert (found.antenna_temperature - found.model_temperature).std() == pytest.approx(0.024, abs=0.002)


def test_allowing_for_rfi_loses_no_mode_of_clean_data():
    sky, freq = xr21cm.sky.synthetic(8), np.arange(50.0, 150, 4)
    thirds = np.searchsorted(np.quantile(sky.spectral_index, [1 / 3, 2 / 3]), sky.spectral_index)
    sky["spectral_index"] = sky.spectral_index.copy(data=2.5 + 0.2 * thirds)
    ds = xr21cm.observe(sky, xr21cm.beam.gaussian(90, freq=freq), "reach", "2019-01-01", "12h", "2h")
    ds = ds.reach.simulate(noise=0.025, seed=7).reach.partition("linear", 3).reach.kernel().compute()
    options = {"signal": None, "noise_model": "known"}
    modes = [
        ds.reach.fit(**options, priors={"beta": [(2.4, 3), span, (2.4, 3)]})
        for span in ((2.4, 2.8), (2.8, 3))
    ]
    ds.antenna_temperature[:] = (modes[0].model_temperature + modes[1].model_temperature) / 2
    plain = ds.reach.fit(**options)
    assert plain.beta.std("draw").max() > 0.02  # two modes
    for seed in range(3):
        robust = ds.reach.fit(**options, rfi=True, priors={"rfi_fraction": 1e-6}, seed=seed)
        assert robust.log_evidence == pytest.approx(float(plain.log_evidence), abs=0.12)


def test_a_narrow_mode_is_found_from_every_seed(shared):
    ds = xr21cm.spectra.read(shared / "data/spectra/figure1_plotdata.csv")
    # Flags keep the compiled shape.
    cut = ds.assign(antenna_temperature=ds.antenna_temperature.where(ds.freq >= 60))
    for seed in range(8):
        found = cut.reach.fit(
            foreground="edges-linear", signal="flattened-gaussian", seed=seed, precision=0.1
        )
        assert found.centre.median() == pytest.approx(78.3, abs=0.3)
