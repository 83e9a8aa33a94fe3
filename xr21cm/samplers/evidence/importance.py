"""Adaptive importance sampling in straightened coordinates, checked and corrected by Markov chains."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xr21cm.core.quantities import Floats
from xr21cm.samplers.evidence import bridge
from xr21cm.samplers.mcmc.chains import Kernel, from_modes, from_prior
from xr21cm.samplers.mcmc.gibbs import GibbsChains
from xr21cm.samplers.proposal.atlas import Atlas
from xr21cm.samplers.result import Run
from xr21cm.samplers.target import Target
from xr21cm.samplers.weights import effective_size

_LEAST_POINTS = 1500  # effective, so that a posterior mean is good to 0.03 deviations
_LEAST_INDEPENDENT = 800  # so that each of 128 walkers forgets its place six times
_MOST_ROUNDS_FOR_TAILS = 36
_AIM = 0.9  # of the wanted error, which is itself only estimated


class Effort(NamedTuple):
    """How hard to try."""

    batches_of_chains: int
    batches_of_starts: tuple[int, int]  # least and most
    charts: int
    stages: int  # each has a proposal of its own
    cool: bool = False  # whether some chains are cooled from the prior


QUICK = Effort(1, (2, 8), 12, 5)
THOROUGH = Effort(4, (16, 32), 32, 5, cool=True)


class _Pace(NamedTuple):
    """How many rounds a kind of chain needs."""

    stretch: int  # of every stage
    least: int
    most: int  # in the last stage
    settling: float  # the share of a stage's rounds that is left out


_GLIDING = _Pace(1, 6, 400, 0.0)
# A new proposal empties the thin arms that it was fitted to, and hops take tens of rounds to fill them again.
_WALKING = _Pace(8, 16, 1000, 0.25)


class Outcome(NamedTuple):
    run: Run
    atlas: Atlas
    chain_log_ratio: Floats


def _start(target: Target, effort: Effort) -> Kernel:
    if target.walks:
        return GibbsChains(target, effort.batches_of_chains, effort.batches_of_starts, effort.charts)
    count = target.batch * effort.batches_of_chains
    chains = from_modes(target, target.find_modes(*effort.batches_of_starts), count)
    if effort.cool:
        # Cooling and searching miss different modes.
        chains.z[::2] = from_prior(target, count).z[::2]
    return chains


def _pooled(played: list[bridge.Round], weights: Floats) -> tuple[Floats, Floats, Floats]:
    kept = weights.ravel() > 1e-4 / weights.size
    z = np.concatenate([each.z.reshape(-1, each.z.shape[-1]) for each in played])
    log_likelihood = np.concatenate([each.log_likelihood.ravel() for each in played])
    return z[kept], log_likelihood[kept], weights.ravel()[kept] / weights.ravel()[kept].sum()


def _doubts(found: bridge.Estimate, precision: float) -> dict[str, float]:
    """The checks that failed, each with the error in ln Z that it points to."""
    doubts = {}
    if abs(found.drift) > max(3.5 * found.drift_error, precision):
        doubts["the estimate was still drifting"] = abs(found.drift)
    if found.stranded > min(precision, 0.1) / 2:
        doubts["some chains sit where the proposal does not reach"] = (
            -np.log(max(1 - found.stranded, 1e-3)) * 3
        )
    return doubts


def _points_short(found: bridge.Estimate, played: list[bridge.Round], walks: bool, precision: float) -> float:
    """The factor by which there are too few points."""
    if walks:
        least = _LEAST_INDEPENDENT * max(1, 0.03 / precision)
        return least / max(bridge.independent_points(played, found.weights), 1)
    return _LEAST_POINTS / max(effective_size(found.weights), 1)


def _tails_need_more(
    target: Target, played: list[bridge.Round], found: bridge.Estimate, precision: float
) -> bool:
    """A faint tail hardly moves ln Z, but it can rule an outer parameter's deviation."""
    if target.walks or len(played) >= _MOST_ROUNDS_FOR_TAILS:
        return False
    return bridge.spread_error(played, found.weights, target.problem.outer) > max(precision, 0.03)


def sample(target: Target, precision: float, effort: Effort, report: Callable[[str], None]) -> Outcome:
    """Improve the proposal until it is cheaper to sample on than to improve it further."""
    report("finding modes")
    chains = _start(target, effort)
    z = chains.first_points()
    weights = np.ones(len(z))
    # A tighter precision needs more rounds whatever the proposal.
    patience = max(1.0, (0.03 / precision) ** 2)
    pace = _WALKING if target.walks else _GLIDING
    for stage in range(effort.stages):
        atlas = chains.atlas(z, weights, effort.charts)
        draws = 8 if len(atlas.charts) < 4 else 4
        last = stage == effort.stages - 1
        allowance = int(patience * (12 * pace.stretch * 1.6**stage if not last else pace.most))
        # The first round only lets the chains settle among the modes.
        rounds = bridge.play(chains, atlas, (3 + 2 * stage) * pace.stretch, draws)[1:]
        while True:
            played = rounds[int(pace.settling * len(rounds)) :]
            found = bridge.estimate(played)
            report(f"ln Z = {found.log_evidence:.2f} +- {found.error:.2f}")
            short, doubts = _points_short(found, played, target.walks, precision), _doubts(found, precision)
            shortfall = min(max((found.error / (_AIM * precision)) ** 2, short), 1e6)
            needed = max(int(np.ceil(len(rounds) * shortfall)), pace.least)
            if len(rounds) >= needed and doubts:
                needed = 2 * len(rounds)
            elif len(rounds) >= needed and _tails_need_more(target, played, found, precision):
                rounds += bridge.play(chains, atlas, len(rounds) // 2, draws)
                continue
            if needed <= len(rounds) or len(rounds) >= allowance or needed > allowance * (100 if last else 1):
                break
            # GibbsChains' needs are only roughly known, and a run should not creep up on them.
            total = min(max(needed, int(1.15 * len(rounds)) * target.walks), allowance, 3 * len(rounds))
            rounds += bridge.play(chains, atlas, total - len(rounds), draws)
        z, log_likelihood, weights = _pooled(played, found.weights)
        if needed <= len(rounds):
            break
    faults = list(doubts)
    if found.error > precision or short > 5:
        faults.append("the proposal overlaps the posterior too little to reach the precision")
    diagnostics = {
        "independent_points": bridge.independent_points(played, found.weights),
        "overlap": found.overlap,
        "tail_index": bridge.tail_index(played),
        "drift": found.drift,
        "stranded_share": found.stranded,
        "acceptance": chains.acceptance,
        "charts": len(atlas.charts),
        "modes": 0 if target.modes is None else len(target.modes.z),
        "stages": stage + 1,
    }
    # Chains start below ln Z, by 0.3 at an overlap of a half. What is left of that is not in their scatter.
    deficit = 1.2 * (1 - found.overlap) ** 2 * target.walks
    unsettled = deficit * min(len(chains.z) / max(diagnostics["independent_points"], 1), 1)
    error = float(np.linalg.norm([found.error, *doubts.values(), unsettled]))
    run = Run("importance", z, log_likelihood, weights, found.log_evidence, error, diagnostics, tuple(faults))
    return Outcome(run, atlas, np.concatenate([each.log_ratio[:, 0] for each in played]))
