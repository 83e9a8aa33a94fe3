"""Adaptive importance sampling in straightened coordinates, checked and corrected by Markov chains."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xr21cm.core.quantities import Floats
from xr21cm.samplers.evidence import bridge
from xr21cm.samplers.mcmc.chains import CHAINS, Chains, HamiltonianChains
from xr21cm.samplers.mcmc.gibbs import GibbsChains
from xr21cm.samplers.proposal.atlas import Atlas, Weighed
from xr21cm.samplers.result import Run
from xr21cm.samplers.target import Target
from xr21cm.samplers.weights import effective_size

_STAGES = 5  # each has a proposal of its own
_AIM = 0.9  # of the wanted error, which is itself only estimated


class Effort(NamedTuple):
    """How hard to try."""

    chains: int
    batches_of_starts: tuple[int, int]  # least and most
    charts: int


QUICK = Effort(CHAINS, (2, 16), 12)
THOROUGH = Effort(4 * CHAINS, (32, 64), 32)


class Outcome(NamedTuple):
    run: Run
    atlas: Atlas
    chain_log_ratio: Floats
    chains: Chains


def _doubts(found: bridge.Estimate, precision: float) -> dict[str, float]:
    """The checks that failed, each with the error in ln Z that it points to."""
    doubts = {}
    if abs(found.drift) > max(3.5 * found.drift_error, precision):
        doubts["the estimate was still drifting"] = abs(found.drift)
    if found.stranded > min(precision, 0.1) / 2:
        # Their share s adds -ln(1 - s). They cannot leave, so s is only a guess, and this allows 3 times it.
        doubts["some chains sit where the proposal does not reach"] = -3 * np.log(
            max(1 - found.stranded, 1e-3)
        )
    return doubts


class _Stage(NamedTuple):
    played: Weighed  # without the rounds of settling
    found: bridge.Estimate
    independent: float  # points
    short: float  # the factor by which there are too few points
    finished: bool


def _stage(
    chains: Chains, atlas: Atlas, number: int, precision: float, report: Callable[[str], None]
) -> _Stage:
    """Sample with one proposal until the precision is reached, or a new one looks cheaper."""
    pace, last = chains.pace, number == _STAGES - 1
    draws = pace.draws // min(1 + len(atlas.charts) // 4, 4)
    # A tighter precision needs more rounds whatever the proposal.
    tightness = max(1.0, 0.03 / precision)
    allowance = int(tightness**2 * (pace.most if last else 12 * pace.stretch * 1.6**number))
    rounds = bridge.play(chains, atlas, pace.least + (1 + 2 * number) * pace.stretch, draws)
    while True:
        # The first round only lets the chains settle among the modes.
        count = len(rounds.z) - 1
        played = Weighed(*(part[1 + int(pace.settling * count) :] for part in rounds))
        found = bridge.estimate(played)
        report(f"ln Z = {found.log_evidence:.2f} +- {found.error:.2f}")
        independent = max(bridge.independent_points(played, found.weights), 1)
        short = max(
            1.5 * pace.independent / max(effective_size(found.weights), 1),
            pace.independent * tightness / independent,
        )
        needed = max(count * min(max((found.error / (_AIM * precision)) ** 2, short), 1e6), pace.least)
        # A faint tail hardly moves ln Z, but it can rule an outer parameter's deviation.
        spread = bridge.spread_error(played, found.weights, chains.target.problem.outer)
        needed = max(needed, min(count * (spread / max(precision, 0.03)) ** 2, pace.for_tails))
        if needed <= count and _doubts(found, precision):
            needed = 2 * count
        if needed <= count or count >= allowance or needed > allowance * (100 if last else 1):
            return _Stage(played, found, independent, short, needed <= count)
        # Needs are only roughly known, and a run should not creep up on them.
        total = int(min(np.ceil(max(needed, 1.2 * count)), allowance, 3 * count))
        rounds = bridge.joined(rounds, bridge.play(chains, atlas, total - count, draws))


def sample(target: Target, precision: float, effort: Effort, report: Callable[[str], None]) -> Outcome:
    """Find the modes, start chains there, and fit each proposal to the points of the stage before."""
    report("finding modes")
    chains: Chains = (
        GibbsChains(target, *effort) if target.gradient_free else HamiltonianChains(target, *effort[:2])
    )
    z = chains.first_points()
    return refine(chains, chains.atlas(z, np.ones(len(z)), effort.charts), precision, effort, report)


def refine(
    chains: Chains, atlas: Atlas, precision: float, effort: Effort, report: Callable[[str], None]
) -> Outcome:
    """Sample from settled chains and a first proposal."""
    target, before = chains.target, -np.inf
    for number in range(_STAGES):
        played, found, independent, short, finished = _stage(chains, atlas, number, precision, report)
        kept = found.weights > 1e-4 / found.weights.size
        z, weights = np.asarray(played.z)[kept], found.weights[kept] / found.weights[kept].sum()
        # Chains that may lag are done only once a new proposal finds no more evidence.
        lag = chains.pace.lag * (1 - found.overlap) ** 2
        settled = min(lag / 3, (found.log_evidence - before) / 2) < max(precision, 0.03)
        if (finished and settled) or number == _STAGES - 1:
            break
        atlas, before = chains.atlas(z, weights, effort.charts), found.log_evidence
    doubts = _doubts(found, precision)
    faults = list(doubts)
    if found.error > precision or short > 5:
        faults.append("the proposal overlaps the posterior too little to reach the precision")
    diagnostics = {
        "independent_points": independent,
        "overlap": found.overlap,
        "tail_index": bridge.tail_index(played),
        "drift": found.drift,
        "stranded_share": found.stranded,
        "acceptance": float(chains.tuning.acceptance),
        "charts": len(atlas.charts),
        "modes": 0 if target.modes is None else len(target.modes.z),
        "stages": number + 1,
    }
    # A lag that all chains share is not in their scatter. It lasts one correlation time of the run.
    lag *= min(effort.chains / independent, 1)
    error = float(np.linalg.norm([found.error, *doubts.values(), lag]))
    log_likelihood = np.asarray(played.log_likelihood)[kept]
    run = Run("importance", z, log_likelihood, weights, found.log_evidence, error, diagnostics, tuple(faults))
    return Outcome(run, atlas, np.ravel(played.log_ratio[..., 0]), chains)
