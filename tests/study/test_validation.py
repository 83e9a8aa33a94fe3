import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import xr21cm
from xr21cm.components.measurement import measure
from xr21cm.fitting.options import model_options
from xr21cm.study import jobs
from xr21cm.study.jobs import Plan
from xr21cm.study.null import null_data
from xr21cm.study.residuals import residual_quantile
from xr21cm.study.validation import bayes_factors, judge, wording


def test_null_bayes_factor_of_the_reference_pair(shared):
    ds = xr.load_dataset(shared / "cases/evidence/spiral_4hr_recursive16_null_fit21.nc")
    ds = ds.assign(noise_level=0.025, foreground_temperature=0 * ds.antenna_temperature)
    # This foreground makes the null data come out as the reference's own.
    noise = null_data(ds, model_options(), seed=0, draw=0).antenna_temperature
    result = ds.assign(foreground_temperature=ds.antenna_temperature - noise).reach.validate(
        workers=1, priors="paper", null_draws=1
    )
    assert float(result.log_bayes_null) == pytest.approx(-1.22, abs=0.15)
    assert float(result.log_bayes_detection) == pytest.approx(-1.22, abs=0.15)
    assert result.log_bayes_null_error <= 0.05
    assert (result.status, result.detection) == ("passed", "moderate evidence against a signal")
    assert "z_score" not in result


def test_98_mK_of_residuals_fail_on_25_mK_of_noise(shared):
    ds = xr.load_dataset(shared / "cases/evidence/spiral_down_recursive06_signal_fit21.nc")
    posterior = ds.assign(noise_level=0.025).reach.fit(precision=0.2, priors="paper")
    rms = float((posterior.antenna_temperature - posterior.model_temperature).std())
    assert rms == pytest.approx(0.098, abs=0.003)
    assert residual_quantile(posterior) < 1e-100
    assert judge(-5, 0.05, residual_quantile(posterior), True)[0] == "flagged"
    assert residual_quantile(posterior.assign(noise_level=posterior.noise.mean())) > 0.01


@pytest.mark.parametrize(("count", "rms"), [(151, 0.025), (151, 0.028), (20, 0.018)])
def test_residual_quantile_is_the_share_of_noise_draws_that_are_less_likely(count, rms):
    square = count * rms**2 * np.array([0.7, 1, 5])
    posterior = xr.Dataset({"square_residual": ("draw", square), "data_count": count, "noise_level": 0.025})
    noise = stats.norm(0, 0.025)
    draws = noise.logpdf(noise.rvs((20_000, count), random_state=0)).sum(axis=1)
    assert residual_quantile(posterior) == pytest.approx(
        np.mean(draws <= count * noise.logpdf(rms)), abs=0.01
    )
    assert residual_quantile(posterior) == pytest.approx(stats.chi2.sf(count * (rms / 0.025) ** 2, count))


@given(st.floats(-2, 2), st.floats(0.01, 0.5), st.floats(0, 0.05), st.booleans())
def test_only_a_clear_converged_result_passes(null, error, quantile, converged):
    status, _ = judge(null, error, quantile, converged)
    assert (status == "passed") == (null < -error and quantile >= 0.01 and converged)
    assert (status == "flagged") == (null > error or quantile < 0.01)


def test_wording_follows_table_3():
    words = [wording(value).split()[0] for value in (0, 0.99, 1, 3, 4.99, 5)]
    assert words == ["weak", "weak", "moderate", "strong", "strong", "decisive"]


def test_null_data_keep_flags_and_weights_and_have_noise_of_their_own(observation):
    weight = xr.DataArray(np.resize([0.0, 1, 16], 31), dims="freq")
    ds = observation.assign(weight=weight)
    draws = [null_data(ds, model_options(), 1, k).antenna_temperature for k in range(100)]
    noise = (xr.concat(draws, "draw") - ds.foreground_temperature).to_numpy()
    assert np.isnan(noise[:, ::3]).all()
    assert [noise[:, 1::3].std(), noise[:, 2::3].std()] == pytest.approx([0.025, 0.025 / 4], rel=0.1)
    own = ds.antenna_temperature - ds.foreground_temperature - ds.true_signal_temperature
    assert not np.allclose(own[1::3], noise[0, 1::3], atol=1e-3)


def test_many_null_draws_on_a_ready_kernel(observation, tmp_path):
    ds = observation.reach.partition("linear", 3).reach.kernel()
    options = {"precision": 0.2, "workers": 1, "null_draws": 3, "store": tmp_path / "fits"}
    result = ds.reach.validate(priors={"amplitude": (0, 0.4)}, **options)
    assert result.amplitude.max() > 0.25
    assert np.unique(result.log_bayes_null_draws).size == 3
    assert result.null_pass_rate == np.mean(result.log_bayes_null_draws < 0)
    pulls = [
        (result[k].mean() - result[f"true_{k}"]) / result[k].std() for k in ("amplitude", "centre", "width")
    ]
    assert float(result.z_score) == pytest.approx(np.sqrt(np.sum(np.square(pulls))) / 3)
    result.to_netcdf(tmp_path / "result.nc")
    reopened = xr.load_dataset(tmp_path / "result.nc")
    xr.testing.assert_equal(reopened, ds.reach.validate(priors={"amplitude": (0, 0.4)}, **options))
    assert reopened.reach.sky_map(100).sky_temperature.size == ds.sizes["pixel"]


def test_what_validation_cannot_use_is_refused_before_any_fit(observation):
    ds = observation.reach.partition("linear", 3).reach.kernel()
    cases = [
        (ds.drop_vars("noise_level"), {}, "noise level"),
        (ds[["kernel", "antenna_temperature", "noise_level"]], {}, "foreground_temperature"),
        (observation, {}, "kernel"),
        (ds, {"signal": None}, "signal cannot be None"),
        (ds, {"null_draws": 0}, "null_draws"),
        (ds, {"priors": {"center": (60, 90)}}, "Did you mean 'centre'"),
        (ds, {"precison": 0.1}, "Did you mean 'precision'"),
    ]
    for data, options, message in cases:
        with pytest.raises(xr21cm.InputError, match=message):
            data.reach.validate(**options)


def test_draws_that_share_their_work_agree_with_separate_fits(observation, monkeypatch):
    ds = measure(observation.reach.partition("linear", 3).reach.kernel()).ds.drop_dims("pixel")
    plan = Plan(precision=0.05)
    shared, errors = bayes_factors([job() for job in plan.nulls([ds], "", range(2, 7))])
    alone, _ = bayes_factors([job() for draw in range(2, 7) for job in plan.pair([ds], "", draw)])
    assert np.ptp(alone) > 1 and errors.max() < 0.15
    np.testing.assert_allclose(shared, alone, atol=0.3)
    # A draw that the shared proposal cannot serve gets the fit that it would have had alone.
    monkeypatch.setattr(jobs, "evidences", lambda *_: np.array([[0, 0.1], [np.nan, np.nan]]))
    pair = plan.nulls([ds], "", range(2, 4))
    assert list(bayes_factors([job() for job in pair])[0]) == [0, alone[1]]
    assert np.isnan(bayes_factors([job.failed("") for job in pair])[0]).tolist() == [True, True]
