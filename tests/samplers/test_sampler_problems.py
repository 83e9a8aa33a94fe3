"""The samplers on problems with no telescope, whose evidences are known."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats
from unit_noise import UnitNoise

from xr21cm.samplers.driver import sample
from xr21cm.samplers.problem import Problem, Transform, static
from xr21cm.samplers.settings import Nested
from xr21cm.samplers.target import Target


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Toy(UnitNoise):
    """ln L = extra(x) - |residuals(x)|^2 / 2."""

    residuals: object = static(default=lambda x: x[:0])
    extra: object = static(default=lambda x: 0 * x[0])

    def hold(self, values):
        return None

    def features(self, values, held):
        return self.residuals(values["x"])

    def log_likelihood(self, values, misfit):
        return self.extra(values["x"]) - misfit @ misfit / 2


def run(toy, dimension, inner, sampler="auto", seed=0, precision=0.05):
    problem = Problem((Transform(np.zeros(dimension), np.ones(dimension), "x", 0),), (toy,), dimension, inner)
    with jax.enable_x64(True):
        return sample(Target(problem, np.random.default_rng(seed)), sampler, precision, lambda status: None)


def test_a_thin_sphere_which_no_single_chart_covers():
    found = run(Toy(lambda x: (x @ x - 4)[None] / 1e-4), 5, inner=5)
    assert found.diagnostics["charts"] > 1 and not found.faults
    assert found.log_evidence == pytest.approx(
        np.log(stats.chi2.pdf(4, 5) * 1e-4 * np.sqrt(2 * np.pi)), abs=0.15
    )
    assert np.abs(found.weights @ found.z).max() < 0.15


def test_separate_modes_get_their_own_weights():
    roots = np.array([-1.5, 0.2, 1.0])
    found = run(Toy(lambda x: jnp.stack([jnp.prod(x[0] - roots), x[1] - x[2] ** 2]) / 1e-3), 3, inner=3)
    masses = stats.norm.pdf(roots) / np.abs(np.polyval(np.polyder(np.poly(roots)), roots))
    parabola = integrate.quad(lambda x: stats.norm.pdf(x) * stats.norm.pdf(x * x), -5, 5)[0]
    assert found.log_evidence == pytest.approx(np.log(masses.sum() * parabola * 2 * np.pi * 1e-6), abs=0.15)
    shares = found.weights @ (np.abs(found.z[:, :1] - roots) < 0.1)
    np.testing.assert_allclose(shares, masses / masses.sum(), atol=0.04)


NARROW = Toy(extra=lambda x: -0.5 * (((x - 0.5) / 0.05) ** 2).sum())
NARROW_EVIDENCE = 3 * np.log(stats.norm.pdf(0.5, scale=np.hypot(1, 0.05)) * 0.05 * np.sqrt(2 * np.pi))


@pytest.mark.parametrize(
    "sampler",
    ["auto", Nested(), Nested(200, 10, 1, guided=False), Nested(400, 10, 80, guided=False)],
    ids=["auto", "guided", "deleting one", "deleting a fifth"],
)
def test_a_likelihood_with_no_residuals(sampler):
    found = run(NARROW, 3, 0, sampler)
    assert not found.faults and found.error < 0.25
    assert found.log_evidence == pytest.approx(NARROW_EVIDENCE, abs=3.5 * found.error + 0.01)


def test_a_flat_likelihood_ends_with_the_right_evidence_and_says_so():
    found = run(Toy(), 2, 0, Nested(200, 4, guided=False))
    assert found.log_evidence == pytest.approx(0, abs=0.01)
    assert "flat" in found.faults[0]


def test_a_run_that_is_cut_short_says_so():
    assert (
        "max_iterations" in run(NARROW, 3, 0, Nested(400, 10, 80, guided=False, max_iterations=4)).faults[0]
    )
