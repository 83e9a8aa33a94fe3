"""The errors integrated out: against dense algebra, on drawn worlds, and on worlds made elsewhere."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

import xr21cm
from xr21cm.core.threads import one_blas_thread
from xr21cm.fitting.model import model_for
from xr21cm.fitting.options import model_options
from xr21cm.forward.budget import with_budget
from xr21cm.study.null import null_data
from xr21cm.study.validation import false_alarm_chance, finds_signals
from xr21cm.uncertainty import instrument, null
from xr21cm.uncertainty.modes import moved_beams
from xr21cm.uncertainty.prior import Linear

# The paper's prior.
SIGNALS = stats.qmc.Sobol(3, rng=0).random(2048) * [0.25, 150, 10] + [0, 50, 10]


def troughs(freq, parameters):
    amplitude, centre, width = np.transpose(parameters)[..., None]
    return -amplitude * np.exp(-0.5 * ((np.asarray(freq) - centre) / width) ** 2)


def as_t(part, spectra):
    """(spectrum, channel) signals as one antenna's t."""
    seen = part.drafts[0].measurement.sky_fraction.ravel() * part.fit.antennas[0].root
    return spectra * part.overlaps[0].project(seen)


def log_bayes(ds, signals=SIGNALS):
    """ln B under the prior that `signals` are drawn from, and their posterior weights."""
    part = model_for(ds, {}).parts[0]
    with one_blas_thread():
        heights = null.log_likelihoods(part.collapsed, 0, as_t(part, troughs(ds.freq, signals)))
    none = special.logsumexp(part.collapsed.constant)
    return special.logsumexp(heights) - np.log(len(signals)) - none, special.softmax(heights)


@pytest.fixture(scope="module")
def two_antennas(uncertain):
    """Resolved data with uneven weights and flags, and one spectrum of the same sky."""
    weight = np.random.default_rng(0).choice([0, 0.5, 1, 2], (38, 3))
    weighted = uncertain.assign(weight=(("freq", "lst"), weight))
    signal, world = xr21cm.Gaussian(0.2, 85, 10), {"sky_seed": 3}
    first = weighted.reach.simulate(signal, 0.05, 1, resolved=True, world=world)
    return model_for([first, uncertain.reach.simulate(signal, 0.1, 2, world=world)], {})


def test_the_collapsed_likelihood_is_the_dense_gaussian_one(two_antennas):
    part = two_antennas.parts[0]
    fit, prior = part.fit, part.fit.prior
    used = [np.flatnonzero(each.root) for each in fit.antennas]
    linear = Linear(prior, [each.slopes(fit.errors, k, used[k]) for k, each in enumerate(fit.antennas)])
    matrices = np.zeros((len(prior.groups) + 1, len(linear.cells), len(linear.cells)))
    linear.covariances(matrices)
    left = np.concatenate([(a.data - m)[u] for a, m, u in zip(fit.antennas, fit.models, used, strict=True)])
    signal = troughs(part.datasets[0].freq, [0.2, 85, 10])
    seen = [np.repeat(signal, each.times) for each in fit.antennas]
    t = np.concatenate(
        [o.project(a.root * s) for o, a, s in zip(part.overlaps, fit.antennas, seen, strict=True)]
    )
    found = part.collapsed.log_likelihoods(np.array([0 * t, t]))[..., 0] - part.points.log_weight[:, None]
    for k in np.argsort(part.points.with_room)[-3:]:
        factors = np.exp(part.points.points[k])
        noise = np.concatenate(
            [v / a.root[u] ** 2 for v, a, u in zip(factors[-2:], fit.antennas, used, strict=True)]
        )
        lower = np.linalg.cholesky(np.tensordot(np.append(factors[:-2], 1), matrices, 1) + np.diag(noise))
        dense = stats.multivariate_normal(cov=stats.Covariance.from_cholesky(lower))
        data = left + linear.change(fit.errors)
        expected = dense.logpdf(
            [data, data - np.concatenate([s[u] for s, u in zip(seen, used, strict=True)])]
        )
        np.testing.assert_allclose(found[k], expected, atol=0.25)
        # The fit's derivatives are those of one step before its last errors.
        assert np.diff(found[k]) == pytest.approx(np.diff(expected), rel=0.03)
    assert len(fit.peak.lower) < 0.8 * left.size


def test_the_samplers_block_is_the_collapsed_likelihood(two_antennas):
    part = two_antennas.parts[0]
    block = replace(part.block, kernels=(), keys=())
    evaluate = jax.jit(lambda block, signal: block.log_likelihood({}, block.misfit(((signal,),) * 2)))
    for parameters in ([0.2, 85, 10], [0.0, 85, 10], [0.3, 90, 15]):
        signal = troughs(part.datasets[0].freq, parameters)
        pairs = zip(part.overlaps, part.fit.antennas, strict=True)
        t = np.concatenate([own.project(each.root * np.repeat(signal, each.times)) for own, each in pairs])
        with jax.enable_x64(True):
            found = evaluate(block, signal)
        assert float(found) == pytest.approx(
            special.logsumexp(part.collapsed.log_likelihoods(t[None])), abs=0.03
        )


def test_drawn_worlds_give_no_false_alarm_and_honest_errors(uncertain):
    factors, ranks = [], []
    for seed in range(8):
        truth, factor = SIGNALS[100 * seed + 1], 3 if seed > 5 else 1
        ds = uncertain.reach.simulate(noise=0.005 * 1.5**seed, seed=seed, world=factor).compute()
        factors.append(log_bayes(ds)[0])
        loud = ds.antenna_temperature.copy(data=ds.antenna_temperature + troughs(ds.freq, truth))
        ranks.append(log_bayes(ds.assign(antenna_temperature=loud))[1] @ (SIGNALS[:, 0] < truth[0]))
    assert max(factors) < 3
    assert stats.kstest(ranks, "uniform").pvalue > 0.01


def test_two_errors_of_a_rippled_beam_together_are_no_trough():
    """With no room for their product, these data give ln B 10.6."""
    sky, beam, freq = xr21cm.sky.synthetic(8), xr21cm.beam.log_spiral(), np.arange(50, 151, 2)
    ds = xr21cm.observe(sky, beam, "reach", "2019-10-01 20:00", "6h", "2h", freq, uncertainty=True)
    moved = moved_beams(ds, [{"size": 0.01, "tilt_east": 0.6}]).squeeze("beam_mode")
    true = instrument.any_ground(ds).assign(directivity=moved)
    data = true.reach.simulate(noise=0.02, seed=0, resolved=True).antenna_temperature.compute()
    signals = stats.qmc.Sobol(3, rng=0).random(4096) * [1, 100, 15] + [0, 50, 5]
    assert log_bayes(ds.assign(antenna_temperature=data), signals)[0] < 1


def test_errors_fitted_about_a_trough_still_give_the_chance_of_none(uncertain):
    """That chance is the posterior's tail, which rules its deviations near a detection."""
    trough = xr21cm.Gaussian(0.06, 80, 7)
    part = model_for(uncertain.reach.simulate(trough, noise=0.005, seed=2, world=True), {}).parts[0]
    none, spectrum = special.logsumexp(part.collapsed.constant), trough.temperature(uncertain.freq.to_numpy())
    with one_blas_thread():
        part.about([[spectrum]])
    block = replace(part.block, kernels=(), keys=())
    with jax.enable_x64(True):
        heights = [float(block.log_likelihood({}, block.misfit(((depth * spectrum,),)))) for depth in (0, 1)]
    assert heights[0] == pytest.approx(none, abs=0.5)
    assert heights[1] > none + 5


def test_a_fit_that_never_settles_gets_no_further_steps_for_having_a_signal(world, monkeypatch):
    monkeypatch.setattr("xr21cm.uncertainty.linearise._MAX_PASSES", 1)
    part = model_for(world, {}).parts[0]
    block = part.block
    assert not part.about([[troughs(world.freq, [0.4, 85, 7])]])
    assert part.block is block and not part.taken[0].any()


def test_validation_finds_the_trough_and_a_compact_file_repeats_it(world, tmp_path):
    result = world.reach.validate(null_draws=40)
    assert (result.status, result.converged) == ("passed", 1)
    assert result.log_bayes_detection > 5 > 3 > np.sort(result.log_bayes_null_draws)[-2]
    assert result.false_alarm_chance == 1 / 41
    assert result.log_evidence_error < 0.1
    for name in ("amplitude", "centre", "width"):
        assert abs(result[name].mean() - world[f"true_{name}"]) < 3 * result[name].std()
    assert abs(result.noise.mean() - 0.02) < 3 * result.noise.std() < 0.015
    xr21cm.write_netcdf(world.drop_dims(["pixel", "theta", "phi"]), tmp_path / "compact.nc")
    again = xr.load_dataset(tmp_path / "compact.nc").reach.fit(precision=0.035)
    assert again.log_evidence == pytest.approx(result.log_evidence.item(), abs=0.02)

    sky, x = result.reach.sky_map(80), np.log(0.8)
    error = world.true_sky_error.to_numpy()
    stated = xr21cm.sky.temperature_at(world, 80.0) - 2.725
    truths = {
        "sky_temperature": 2.725 + stated * np.exp(np.polynomial.polynomial.polyval(x, error.T)),
        "spectral_index": world.spectral_index - error[:, 1:] @ (np.arange(1, 6) * x ** np.arange(5)),
    }
    for name, truth in truths.items():
        assert 0.2 < ((sky[name] - truth) / sky[f"{name}_error"]).std() < 3
    assert sky.spectral_curvature_error.max() < 0.15
    seen = xr21cm.observe(sky, xr21cm.beam.gaussian(freq=world.freq), "reach", "2019-10-01", "2h", "40min")
    np.testing.assert_allclose(
        seen.reach.simulate().antenna_temperature, world.antenna_temperature, rtol=0.03
    )


def test_interference_is_flagged_and_heavy_tails_are_tamed(uncertain):
    clean = uncertain.reach.simulate(noise=0.02, seed=4, world=True, resolved=True).compute()
    spiked = uncertain.reach.simulate(noise=0.02, seed=4, world=True, resolved=True, rfi=0.06).compute()
    fit = model_for(spiked, {"rfi": True}).parts[0].fit
    np.testing.assert_array_equal(
        fit.antennas[0].root == 0, spiked.true_rfi_temperature.to_numpy().ravel() > 0
    )
    tamed = model_for(spiked, {"noise_model": "student-t"}).parts[0].fit
    for each in (fit, tamed):
        missed = each.models[0] - clean.foreground_temperature.to_numpy().ravel()
        assert np.std(missed[fit.antennas[0].root > 0]) < 0.025


def test_the_null_test_is_judged_by_its_tail():
    quiet = np.linspace(-2, 0.5, 100)
    assert not finds_signals(np.append(quiet, [4, 5]))
    assert finds_signals(np.append(quiet, np.full(15, 4)))
    assert false_alarm_chance(0.5, quiet) == 2 / 101
    assert np.isnan(false_alarm_chance(0.5, quiet[:1]))


@pytest.mark.parametrize("case", ["gain", "haslam", "curved_signal", "all_spiral"])
def test_worlds_made_elsewhere(shared, case):
    row = pd.read_csv(shared / "cases/worlds.csv", index_col="case").loc[case]
    maps, grid = np.load(shared / "data/sky/gsm2008_pair.npz"), np.load(shared / f"data/beams/{row.beam}.npz")
    sky = xr21cm.sky.from_maps(maps["t230"], maps["t408"], frame="galactic", order="ring", includes_cmb=False)
    beam = xr21cm.beam.from_grid(
        grid["directivity"], freq=grid["freq_mhz"], theta=grid["theta_deg"], phi=grid["phi_deg"]
    )
    data = xr.load_dataset(shared / f"cases/worlds/{case}.nc")
    times = {} if "time" in data else {"start": row.start, "duration": "1h", "cadence": "10min"}
    ds = xr21cm.observe(sky, beam, "reach", data=data, **times)
    if not row.true_amplitude:
        assert log_bayes(ds.reach.partition(n=8).reach.kernel() if case == "gain" else ds)[0] < 1
        return
    # The posterior lies inside this 1.2% of the prior.
    near = stats.qmc.Sobol(3, rng=0).random(2048) * [0.15, 10, 3] + [0.1, 75, 10]
    factor, weights = log_bayes(ds, near)
    assert factor + np.log(0.012) > 8
    mean = weights @ near
    assert (abs(mean - [0.22, 80, 11]) < 2 * np.sqrt(weights @ (near - mean) ** 2)).all()


def test_typical_null_noise_has_the_right_size_and_no_luck(uncertain):
    weight = np.random.default_rng(0).choice([0, 1, 4], 38)
    ds = (
        with_budget(uncertain, None)
        .assign(weight=("freq", weight))
        .reach.simulate(noise=0.1, seed=0)
        .compute()
    )
    nulls = [null_data(ds, model_options(), seed, 0, typical=True).antenna_temperature for seed in (0, 1)]
    noise = ((nulls[0] - ds.foreground_temperature) * np.sqrt(weight)).to_numpy()[weight > 0]
    np.testing.assert_array_equal(*nulls)
    np.testing.assert_allclose(noise, 0.1 * (-1) ** np.arange(noise.size))
