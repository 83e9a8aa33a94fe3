"""Left out of the fit, each effect spoils it. Put in, the truth comes back and the evidence rises."""

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import xr21cm
from xr21cm.study.residuals import THRESHOLD, residual_quantile

pytestmark = pytest.mark.filterwarnings("ignore::xr21cm.core.errors.ConvergenceWarning")


def resonance(freq, depth, place):
    return -depth / (1 + ((freq - place) / 3) ** 2)


RESONANCE = xr21cm.Signal(resonance, {"depth": (0, 1), "place": (100, 140)}, units={"depth": "K"})


def check(bench, without, within, tmp_path, **truths):
    assert within.converged
    assert bench.distance(within) < 3.5
    assert residual_quantile(within) > THRESHOLD
    assert bench.distance(without) > 5 or residual_quantile(without) < THRESHOLD
    assert within.log_evidence > without.log_evidence + 10
    for name, truth in truths.items():
        assert (abs(within[name].mean("draw") - truth) < 3.5 * within[name].std("draw")).all(), name
    within.to_netcdf(tmp_path / "posterior.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "posterior.nc"), within)


@pytest.mark.parametrize(
    ("simulated", "fitted", "truths"),
    [
        ({"noise_model": "radiometric"}, {"noise_model": "radiometric"}, {"noise": 0.025}),
        (
            {"noise_model": "student-t", "noise_shape": 1.5},
            {"noise_model": "student-t"},
            {"noise_shape": 1.5},
        ),
        ({"rfi": 0.1}, {"rfi": True}, {"rfi_fraction": 0.1}),
        ({"point_sources": 5}, {"point_sources": True}, {"source_temperature": 5, "source_curvature": 0.125}),
        ({"systematic": RESONANCE(depth=0.4, place=115)}, {"systematic": RESONANCE}, {"place": 115}),
    ],
    ids=["radiometric", "student-t", "rfi", "point-sources", "own-systematic"],
)
def test_effects_of_the_fit(bench, tmp_path, simulated, fitted, truths):
    ds = bench.kernel(bench.simulate(**simulated))
    check(bench, bench.fit(ds), bench.fit(ds, **fitted), tmp_path, **truths)


def test_generalised_normal_noise(bench):
    ds = bench.kernel(bench.simulate(noise_model="generalised-normal", noise_shape=0.6))
    without, within = bench.fit(ds), bench.fit(ds, noise_model="generalised-normal")
    # Gaussian noise of the same variance is unbiased, but wastes the sharp core.
    assert within.converged and bench.distance(within) < 3.5
    assert within.log_evidence > without.log_evidence + 10
    assert within.amplitude.std() < 0.8 * without.amplitude.std()
    assert abs(within.noise_shape.mean() - 0.6) < 3.5 * within.noise_shape.std()
    assert residual_quantile(within) > THRESHOLD


def test_known_errors(bench, tmp_path):
    errors = np.where(np.arange(bench.freq.size) % 4, 0.02, 0.5)
    ds = bench.kernel(bench.simulate(noise=errors))
    within = bench.fit(ds, noise_model="known")
    assert "noise" not in within.attrs["parameters"]
    check(bench, bench.fit(ds.drop_vars("weight")), within, tmp_path)


def test_amplitude_regions(bench, tmp_path):
    split = bench.observe(amplitude_regions=2).compute()
    error = np.array([0.04, -0.03])
    ds = bench.simulate(split, map_error={"fraction": error[split.amplitude_index], "offset": 2.0})
    within = bench.fit(bench.kernel(ds))
    assert within.scale.dims == ("draw", "amplitude_region")
    check(bench, bench.fit(bench.with_data_of(ds)), within, tmp_path, scale=1 + error, sky_offset=2.0)


def test_soil(bench, tmp_path):
    ds = bench.simulate(bench.observe(horizon=10, ground=280, reflectivity=0.4))
    guessed = bench.with_data_of(ds, horizon=10, ground=300, reflectivity=0.3)
    within = bench.fit(guessed, soil=True)
    check(bench, bench.fit(guessed), within, tmp_path, soil_temperature=280, soil_reflectivity=0.4)
    check(bench, bench.fit(bench.with_data_of(ds)), bench.fit(bench.kernel(ds)), tmp_path)


def test_ionosphere(bench, tmp_path):
    ds = bench.simulate(bench.observe(ionosphere={"d_density": np.linspace(1e8, 3e8, 6)}))
    check(bench, bench.fit(bench.with_data_of(ds)), bench.fit(bench.kernel(ds)), tmp_path)


def test_beam_modes(bench, tmp_path):
    ds = bench.kernel(bench.simulate(bench.observe(beam_ensemble=bench.ensemble()), beam_error=True))
    within = bench.fit(ds)
    check(bench, bench.fit(ds, beam_modes=0), within, tmp_path)
    assert (within.antenna_temperature - within.model_temperature).std() < 0.03
    # Interference that cannot happen makes the fit sample the modes: another route to the same integral.
    sampled = bench.fit(ds, rfi=True, priors={"rfi_fraction": 1e-12})
    assert "beam_coefficient" in sampled
    error = np.hypot(within.log_evidence_error, sampled.log_evidence_error)
    assert abs(within.log_evidence - sampled.log_evidence) < 4 * error


def test_two_antennas_with_a_signal_of_ones_own(bench, tmp_path):
    def trough(freq, amplitude, centre, width):
        return -amplitude * jnp.exp(-0.5 * ((freq - centre) / width) ** 2)

    signal = xr21cm.Signal(trough, {"amplitude": (0, 0.25), "centre": (50, 200), "width": (10, 20)})
    south = bench.kernel(bench.simulate())
    far = bench.observe(site=(60, 0), start="2019-06-01", freq=bench.freq[3:18], horizon=8, ground=270)
    north = bench.kernel(bench.simulate(far, noise=0.008, seed=2, resolved=False))
    joint = bench.fit([south, north], signal=signal, soil=True)
    assert joint.converged and bench.distance(joint) < 3.5
    assert joint.beta.dims == ("draw", "region") and joint.noise.dims == ("draw", "antenna")
    assert (abs(joint.noise.mean("draw") - [0.025, 0.008]) < 3 * joint.noise.std("draw")).all()
    assert joint.amplitude.std() < 0.9 * bench.fit(south).amplitude.std()
    assert joint.soil_temperature[:, 0].isnull().all()
    assert abs(joint.soil_temperature[:, 1].mean() - 270) < 3.5 * joint.soil_temperature[:, 1].std()
    assert joint.model_temperature_1.dims == ("freq_1",)
    assert "noise_antenna1" in joint.reach.summary().index
    joint.to_netcdf(tmp_path / "joint.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "joint.nc"), joint)


def test_spikes_in_a_shared_case_are_flagged(shared):
    ds = xr.load_dataset(shared / "cases/evidence/spiral_6hr_recursive10_signal_fit21.nc")
    rng, spikes = np.random.default_rng(0), np.zeros(ds.sizes["freq"])
    hit = rng.choice(spikes.size, spikes.size // 10, replace=False)
    spikes[hit] = np.geomspace(1, 100, hit.size)
    ds["antenna_temperature"] = ds.antenna_temperature + spikes
    flagging = ds.reach.fit(rfi=True, precision=0.1)
    by_hand = ds.assign(weight=("freq", 1.0 * (spikes == 0))).reach.fit(precision=0.1)
    np.testing.assert_allclose(flagging.flag_probability, spikes > 0, atol=0.01)
    for name in ("amplitude", "centre", "width"):
        assert abs(flagging[name].mean() - by_hand[name].mean()) < 0.3 * by_hand[name].std()
    # Only one set of flags counts, so the evidences differ by its prior chance and by the spikes' density.
    fraction = np.geomspace(1e-3, 0.5, 2001)
    chance = np.mean(fraction**hit.size * (1 - fraction) ** (spikes.size - hit.size))
    expected = by_hand.log_evidence + np.log(chance) - hit.size * np.log(ds.antenna_temperature.max())
    error = np.hypot(flagging.log_evidence_error, by_hand.log_evidence_error)
    assert abs(flagging.log_evidence - expected) < 4 * error


def test_validate_and_sweep_carry_the_effects(bench):
    ds = bench.simulate(bench.observe(ionosphere=True), noise_model="radiometric")
    keywords = {"noise_model": "radiometric", "precision": 0.2, "workers": 1}
    table = ds.reach.sweep(scheme="linear", n=3, **keywords).squeeze()
    alone = ds.reach.partition("linear", 3).reach.kernel().reach.validate(**keywords)
    assert table.status == alone.status == "passed"
    assert table.log_bayes_detection > 10
    assert abs(table.log_evidence - alone.log_evidence) < 0.5
