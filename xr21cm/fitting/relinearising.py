"""Sampling under an error budget.

The strengths' points were drawn with room for a smooth signal. Terms that are loud and sharp, such as a
ripple, leave few of them any weight. The errors are then fitted again with the best terms taken out.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import jax
import numpy as np

from xr21cm.fitting.model import Model
from xr21cm.forward.budget import has_budget
from xr21cm.samplers.compiling import compiled
from xr21cm.samplers.problem import Problem
from xr21cm.samplers.result import Run
from xr21cm.samplers.target import Target

if TYPE_CHECKING:
    from xr21cm.fitting.uncertain import UncertainAntennas

_MOST_ROUNDS = 4
_DRAWS = 128
_ENOUGH = 0.45  # of the points, as an effective number
_WORST_ERROR = 0.3


@compiled
def _shares(problem: Problem, z: Any) -> tuple[Any, Any]:
    """The posterior weight of each of the strengths' points over draws `z`, and the first one's features."""
    block: Any = problem.blocks[0]

    def one(z: Any) -> tuple[Any, Any]:
        values = problem.values(z)
        features = block.features(values, block.hold(values))
        return jax.nn.softmax(block.by_point(values, block.misfit(features))), features

    shares, features = jax.vmap(one)(z)
    return shares.mean(axis=0), jax.tree.map(lambda each: each[0], features)


def has_uncertain_sky(model: Model) -> bool:
    return any(has_budget(each.draft.measurement.ds) for each in model.antennas)


def uncertain_part(model: Model) -> "UncertainAntennas":
    return cast("UncertainAntennas", model.parts[0])


def sample_uncertain(
    model: Model, rng: np.random.Generator, sample: Callable[[Target], Run]
) -> tuple[Model, Target, Run]:
    """The run, with the error and any faults of the integral over the strengths added to its own."""
    part = uncertain_part(model)
    for remaining in reversed(range(_MOST_ROUNDS)):
        target = Target(model.problem, rng)
        run = sample(target)
        chosen = np.searchsorted(
            np.cumsum(run.weights), (np.arange(_DRAWS) + 0.5) / _DRAWS * run.weights.sum()
        )
        shares, best = _shares(model.problem, run.z[chosen[np.argsort(-run.log_likelihood[chosen])]])
        effective, count = 1 / float(shares @ shares), part.points.central
        if effective > _ENOUGH * count or not (remaining and part.has_terms and part.about(best)):
            break
        blocks = (jax.device_put(part.block), *model.problem.blocks[1:])
        model = replace(model, problem=replace(model.problem, blocks=blocks))
    error = np.sqrt(part.points.error**2 + max(1 / effective - 2 / count, 0))
    faults = {
        "no sky and instrument near the stated ones fit the data: check the map, the beam, the times and the "
        "flags": not part.fit.settled,
        "the errors' strengths are poorly integrated: flag bad data, or state a wider uncertainty": error
        > _WORST_ERROR,
    }
    return (
        model,
        target,
        replace(
            run,
            error=float(np.hypot(run.error, error)),
            diagnostics={
                **run.diagnostics,
                "error_rank": len(part.fit.peak.lower),
                "strength_points": effective,
            },
            faults=(*run.faults, *(text for text, holds in faults.items() if holds)),
        ),
    )
