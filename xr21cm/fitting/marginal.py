"""Sampling with beam modes: sample the cheap likelihood with frozen modes, then reweight by the exact one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import jax
import numpy as np

from xr21cm.core.quantities import Floats
from xr21cm.fitting.antenna import Antenna
from xr21cm.fitting.model import Model
from xr21cm.models.beam_marginal import BeamMarginal, BeamModel
from xr21cm.samplers.compiling import compiled
from xr21cm.samplers.evidence.reweighting import reweighted, thinned
from xr21cm.samplers.problem import Problem, log_prior
from xr21cm.samplers.result import Run
from xr21cm.samplers.target import STARTS, Target

_MOST_ROUNDS = 8
_POINTS = 1536  # at which the exact likelihood is found
_SETTLED = 0.05  # nats between the two likelihoods at the best point


@compiled
def _state(problem: Problem, z: Any) -> tuple[Any, Any]:
    return problem.values(z), problem.features(z, problem.hold(z))


class _ExactTarget(Target):
    """The exact problem, whose maximum is climbed to on the frozen one."""

    def __init__(self, problem: Problem, frozen: Target) -> None:
        super().__init__(problem, frozen.rng)
        self.frozen = frozen

    def log_likelihoods(self, z: Floats, batch: int | None = STARTS) -> Floats:
        return super().log_likelihoods(z, batch)

    def maximum(self, z: Floats, log_likelihood: Floats) -> tuple[Floats, float]:
        candidates = np.stack([self.frozen.maximum(z, log_likelihood)[0], z[log_likelihood.argmax()]])
        heights = self.log_likelihoods(candidates)
        return candidates[heights.argmax()], float(heights.max())


def has_beam_modes(model: Model) -> bool:
    return any(isinstance(block, BeamMarginal) for block in model.problem.blocks)


def _targets(problem: Problem, rng: np.random.Generator) -> _ExactTarget:
    blocks = (each.frozen() if isinstance(each, BeamMarginal) else each for each in problem.blocks)
    return _ExactTarget(problem, Target(replace(problem, blocks=tuple(blocks)), rng))


def _about(model: Model, z: Floats) -> Problem:
    """The problem with every antenna's modes frozen at `z`."""
    values, features = _state(model.problem, z)
    blocks = []
    for part, block, own in zip(model.parts, model.problem.blocks, features, strict=True):
        if isinstance(part, Antenna) and isinstance(beam := part.assembled, BeamModel):
            frozen = beam.about(own, beam.coefficients(own, float(values[beam.noise.key])))
            # The modes' large templates are on the device already.
            block = jax.device_put(replace(frozen, modes=cast(BeamMarginal, block).modes))
        blocks.append(block)
    return replace(model.problem, blocks=tuple(blocks))


def _settled(model: Model, rng: np.random.Generator) -> _ExactTarget:
    """The target whose modes are frozen at its own best point."""
    target = _targets(model.problem, rng)
    starts = np.resize(target.frozen.find_modes(1, 4).z, (STARTS, model.problem.dimension))
    best = starts[0]
    for _ in range(_MOST_ROUNDS):
        target = _targets(_about(model, best), rng)
        ends = target.frozen.least_squares(starts, 1.0, 0.02, 40, to_middle=True)
        starts = np.asarray(ends.z)
        top = np.nanargmax(ends.log_likelihood + log_prior(starts))
        best = starts[top]
        if abs(target.log_likelihoods(starts[top, None])[0] - ends.log_likelihood[top]) < _SETTLED:
            break
    return target


def sample_marginal(
    model: Model, rng: np.random.Generator, sample: Callable[[Target], Run]
) -> tuple[Model, Target, Run]:
    """The run of the exact problem. Where reweighting fails, that problem is sampled directly."""
    target = _settled(model, rng)
    model = replace(model, problem=target.problem)
    run = sample(target.frozen)
    target.calls += target.frozen.calls
    exact, _ = reweighted(thinned(run, _POINTS, rng), target.log_likelihoods)
    return model, target, exact or sample(target)
