"""The sampler of costly models, on a problem with thin inner directions and two curved outer modes."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from unit_noise import UnitNoise

from xr21cm.samplers.driver import sample
from xr21cm.samplers.problem import Problem, Transform
from xr21cm.samplers.target import Target


def outer_rows(a, b):
    return (a - 1) * (a + 1.5) / 0.3, (b - a * a / 2) / 0.1


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sheet(UnitNoise):
    """The inner x[0] must follow x[1] and the outer a very closely."""

    def hold(self, values):
        return jnp.stack([values["a"], *outer_rows(values["a"], values["b"])])

    def features(self, values, held):
        x = values["x"]
        return held.at[0].set((x[0] + 0.3 * jnp.sin(x[1]) - held[0]) / 1e-3)


def test_inner_parameters_follow_the_outer_ones_between_modes():
    one = np.zeros(()), np.ones(())
    transforms = Transform(np.zeros(2), np.ones(2), "x", 0), Transform(*one, "a", 2), Transform(*one, "b", 3)
    with jax.enable_x64(True):
        target = Target(Problem(transforms, (Sheet(),), 4, 2, costly=True), np.random.default_rng(0))
        found = sample(target, "auto", 0.03, lambda status: None)

    grid, pdf = np.linspace(-5, 5, 1001), stats.norm.pdf
    inner = 1e-3 * np.sqrt(2 * np.pi) * pdf(grid[:, None] - 0.3 * np.sin(grid)) @ pdf(grid)
    first, second = outer_rows(grid[:, None], grid)
    masses = 0.01**3 * inner * pdf(grid) * (np.exp(-(first**2 + second**2) / 2) @ pdf(grid))
    assert not found.faults
    assert found.log_evidence == pytest.approx(np.log(masses.sum()), abs=0.06)
    assert found.weights @ (found.z[:, 2] < 0) == pytest.approx(
        masses[grid < 0].sum() / masses.sum(), abs=0.025
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Ridge(UnitNoise):
    """x[0] follows a twisted surface in the others, which runs into the walls of the prior."""

    def hold(self, values):
        x = values["x"]
        return (x[0] - 2 * x[1] * x[2] + x[3] ** 3)[None] / 1e-3

    def features(self, values, held):
        return held


def test_a_long_thin_ridge_keeps_the_mass_of_its_far_end():
    problem = Problem((Transform(np.zeros(4), np.ones(4), "x", 0, True),), (Ridge(),), 4, costly=True)
    with jax.enable_x64(True):
        found = sample(Target(problem, np.random.default_rng(0)), "importance", 0.03, lambda status: None)

    others = np.random.default_rng(1).random((3, 10**6))
    surface = 2 * others[0] * others[1] - others[2] ** 3
    inside = surface[(surface > 0) & (surface < 1)]
    assert not found.faults and found.diagnostics["overlap"] > 0.6
    assert found.log_evidence == pytest.approx(np.log(inside.size * 1e-9 * np.sqrt(2 * np.pi)), abs=0.05)
    assert found.weights @ (stats.norm.cdf(found.z[:, 0]) > 0.8) == pytest.approx(
        (inside > 0.8).mean(), rel=0.15
    )
