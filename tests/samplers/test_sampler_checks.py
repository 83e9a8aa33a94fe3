"""Faint modes, the checks, and the traffic with the device, on one problem whose answer is an integral."""

import itertools
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from unit_noise import UnitNoise

from xr21cm.samplers import driver
from xr21cm.samplers.evidence import bridge, importance
from xr21cm.samplers.mcmc import chains
from xr21cm.samplers.nested import guided
from xr21cm.samplers.problem import Problem, Transform
from xr21cm.samplers.proposal import atlas
from xr21cm.samplers.target import Target

THIN, NARROW = 1e-3, 0.02


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Wells(UnitNoise):
    """The inner x follows the outer a closely. a is near one of two roots, and b on a parabola about it."""

    roots: np.ndarray
    tilt: np.ndarray  # makes the second root a worse fit

    def hold(self, values):
        return None

    def features(self, values, held):
        x, a, b = values["x"], values["a"], values["b"]
        wells, parabola = jnp.prod(a - self.roots) / NARROW, (b - a * a / 9) / NARROW
        return jnp.stack([(x - jnp.sin(a)) / THIN, wells, parabola, self.tilt * (a - self.roots[0])])


def exact(roots, tilt=0.0):
    """ln Z, and the share of the second mode."""
    a, pdf = np.linspace(-8, 8, 40_001), stats.norm.pdf
    others = (
        2
        * np.pi
        * THIN
        * NARROW
        * pdf(np.sin(a), 0, np.hypot(1, THIN))
        * pdf(a * a / 9, 0, np.hypot(1, NARROW))
    )
    masses = 4e-4 * pdf(a) * others * np.exp(-0.5 * ((a - roots[0]) * (a - roots[1]) / NARROW) ** 2)
    masses *= np.exp(-0.5 * (tilt * (a - roots[0])) ** 2)
    return np.log(masses.sum()), masses[a > np.mean(roots)].sum() / masses.sum()


def run(roots, sampler="auto", seed=0, kind=Target, tilt=0.0):
    transforms = tuple(Transform(np.zeros(()), np.ones(()), name, k) for k, name in enumerate("xab"))
    with jax.enable_x64(True):
        target = kind(
            Problem(transforms, (Wells(np.array(roots), np.array(tilt)),), 3, 1), np.random.default_rng(seed)
        )
        return driver.sample(target, sampler, 0.03, lambda status: None)


FAINT, EVEN = (0.1, 3.08), (-1.0, 1.0)


@pytest.mark.parametrize("seed", range(6))
def test_a_mode_with_half_a_percent_is_found_from_every_seed(seed):
    found, (log_evidence, share) = run(FAINT, seed=seed), exact(FAINT)
    assert share == pytest.approx(0.005, rel=0.05) and not found.faults
    assert found.log_evidence == pytest.approx(log_evidence, abs=4 * found.error)
    assert found.weights @ (found.z[:, 1] > 1.5) == pytest.approx(share, rel=0.2)


def test_a_fit_waits_for_the_device_under_thirty_times(monkeypatch):
    trips, fetch = [], jax.device_get
    monkeypatch.setattr(jax, "device_get", lambda tree: trips.append(1) or fetch(tree))
    run(EVEN)
    assert 5 < len(trips) < 30


def test_the_batches_of_a_gpu_give_the_same_result():
    class Wide(Target):
        batch = 2048

    assert run(EVEN, kind=Wide).log_evidence == pytest.approx(run(EVEN).log_evidence, abs=1e-3)


def blinker(monkeypatch, keep):
    """Fit every proposal to the points that `keep` picks, with no help from the search."""
    fit_atlas = chains.fit_atlas

    def blinkered(target, rows, z, weights, most_charts):
        blind = Target(target.problem, target.rng)
        return fit_atlas(blind, rows, *keep(z, weights), most_charts)

    monkeypatch.setattr(chains, "fit_atlas", blinkered)


def test_chains_in_a_mode_that_the_proposal_lacks_are_reported(monkeypatch):
    blinker(monkeypatch, lambda z, weights: (z[z[:, 1] < 0], weights[z[:, 1] < 0]))
    monkeypatch.setattr(chains.HamiltonianChains, "pace", chains.HamiltonianChains.pace._replace(most=12))
    found = run(EVEN, "importance")
    assert any("does not reach" in fault for fault in found.faults)
    assert found.log_evidence == pytest.approx(exact(EVEN)[0], abs=found.error)


def test_a_proposal_that_is_far_too_wide_is_reported(monkeypatch):
    scatter = np.random.default_rng(0).standard_normal
    blinker(monkeypatch, lambda z, weights: (z + scatter(z.shape) * [0, 1, 1], weights))
    monkeypatch.setattr(chains.HamiltonianChains, "pace", chains.HamiltonianChains.pace._replace(most=12))
    assert any("overlaps the posterior too little" in fault for fault in run(EVEN, "importance").faults)


def test_an_estimate_that_keeps_rising_is_reported(monkeypatch):
    play, clock = bridge.play, itertools.count()

    def rising(*arguments):
        played = play(*arguments)
        rises = 0.02 * np.array([next(clock) for _ in played.z])
        return played._replace(log_ratio=played.log_ratio + rises[:, None, None])

    monkeypatch.setattr(bridge, "play", rising)
    monkeypatch.setattr(chains.HamiltonianChains, "pace", chains.HamiltonianChains.pace._replace(most=24))
    found = run(EVEN, "importance")
    assert "the estimate was still drifting" in found.faults and found.error > 0.2


class Misled(Target):
    """Its first search gives the best mode no weight, so that no chain starts there."""

    def find_modes(self, *batches):
        first, modes = self.modes is None, super().find_modes(*batches)
        if first:
            z = np.array([[np.sin(1), 1, 1 / 9], modes.z[0]])
            self.modes = modes._replace(z=z, log_mass=np.array([0.0, -99.0]))
        return self.modes


def test_a_missed_peak_is_reported_and_auto_mends_it(monkeypatch):
    monkeypatch.setattr(atlas, "_guesses", lambda *_: [])
    missed, mended = (run(EVEN, sampler, kind=Misled, tilt=3.0) for sampler in ("importance", "auto"))
    log_evidence = exact(EVEN, 3.0)[0]
    assert missed.faults == ("a far better fit lies outside its points",)
    assert missed.log_evidence < log_evidence - 15 and missed.error > 15
    assert not mended.faults and mended.log_evidence == pytest.approx(log_evidence, abs=0.05)


def test_a_later_pass_that_finds_less_evidence_is_reported(monkeypatch):
    whole = run(EVEN, "importance")
    half = replace(whole, log_evidence=whole.log_evidence - np.log(2))
    passes = iter([replace(whole, faults=("the estimate was still drifting",)), half])
    monkeypatch.setattr(importance, "sample", lambda *_: importance.Outcome(next(passes), None, None, None))
    monkeypatch.setattr(guided, "sample_guided", lambda *_: half)
    found = run(EVEN)
    assert "another run found a ln Z higher by 0.69" in found.faults and found.error > 0.69
