"""The null test under an error budget: many worlds with no signal, each with its ln B.

The likelihood of each world is collapsed, so its evidence is a mean over one batch of signals from the prior.
Any other terms of the model, such as a systematic, are held at their best fit to the data.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import special, stats

from xr21cm.core.quantities import Floats
from xr21cm.core.threads import one_blas_thread
from xr21cm.fitting.model import Model
from xr21cm.fitting.relinearising import uncertain_part
from xr21cm.samplers.compiling import compiled, in_batches
from xr21cm.samplers.problem import Problem
from xr21cm.uncertainty import null

WORLDS = 100
_SIGNALS, _COSTLY_SIGNALS = 8192, 2048
_STREAM = 20


class NullWorlds(NamedTuple):
    """Every world's ln B, and the fits with and without a signal to the world whose ln B is the median."""

    log_bayes: Floats
    log_evidence: Floats  # (2,)
    max_log_likelihood: Floats  # (2,)
    signals: list[Floats]  # for each antenna, posterior draws on (draw, channel)


@compiled
def _signals(problem: Problem, z: Any) -> tuple[list[Any], list[Any]]:
    """For each antenna, the signal at each `z`, and its t."""
    block: Any = problem.blocks[0]

    def one(z: Any) -> tuple[list[Any], list[Any]]:
        spectra = [each.formulas[each.signal](problem.values(z)) for each in block.spectra]
        pairs = zip(block.spectra, spectra, strict=True)
        return spectra, [each.responses[each.signal](own, each.target.size) for each, own in pairs]

    return jax.vmap(one)(z)


def null_worlds(model: Model, count: int, seed: int) -> NullWorlds:
    """Draw and fit `count` worlds like the one that `model` was fitted to."""
    part, problem, rng = uncertain_part(model), model.problem, np.random.default_rng([seed, _STREAM])
    unit = stats.qmc.Sobol(problem.dimension, rng=rng).random(_COSTLY_SIGNALS if problem.costly else _SIGNALS)
    with jax.enable_x64(True), one_blas_thread():
        spectra, each_t = in_batches(partial(_signals, problem), special.ndtri(unit.clip(1e-12, None)), 256)
        # A model that gives NaN is ruled out.
        t = np.nan_to_num(np.hstack(each_t), nan=1e6)
        worlds = null.null_worlds(part.fit, part.overlaps, part.points, count, rng)
        evidences = np.array([null.log_evidences(worlds, t), null.log_evidences(worlds, 0 * t[:1])])
        log_bayes = evidences[0] - evidences[1]
        middle = int(np.argsort(log_bayes)[count // 2])
        heights = null.log_likelihoods(worlds, middle, t)
    drawn = rng.choice(len(t), 2048, p=special.softmax(heights))
    return NullWorlds(
        log_bayes,
        evidences[:, middle],
        np.array([heights.max(), evidences[1, middle]]),
        [
            each[drawn].reshape(drawn.size, *draft.measurement.freq.shape).mean(axis=-1)
            for each, draft in zip(spectra, part.drafts, strict=True)
        ],
    )
