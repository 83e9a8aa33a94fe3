"""The evidence from a proposal's draws and from Markov chains together (Meng and Wong 1996).

Importance sampling alone cannot see mass that the proposal misses. The chains do visit it, and the time that
they spend there corrects the estimate.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from xr21cm.core.quantities import Floats
from xr21cm.samplers.mcmc.chains import Kernel
from xr21cm.samplers.proposal.atlas import Atlas, Weighed


class Round(NamedTuple):
    """Each chain's position, and the draws that it could then jump to, on (chain, 1 + draw)."""

    z: Floats
    log_likelihood: Floats
    log_ratio: Floats


class Estimate(NamedTuple):
    log_evidence: float
    error: float
    weights: Floats  # of every point, as (round, chain, 1 + draw)
    overlap: float  # of proposal and posterior: 1 if they are the same
    drift: float  # of ln Z, from the first half of the rounds to the second
    drift_error: float
    stranded: float  # the share of chains that never came near the proposal


def play(chains: Kernel, atlas: Atlas, rounds: int, draws: int) -> list[Round]:
    """In each round the chains move, and then choose among their position and fresh draws by weight.

    The jumps keep the posterior invariant, and share the chains among separate modes in proportion to mass.
    """
    count, rng = len(chains.z), chains.target.rng
    fresh = Weighed(
        *(part.reshape(rounds, count, draws, *part.shape[1:]) for part in atlas.draw(rounds * count * draws))
    )
    played = []
    for number in range(rounds):
        chains.move()
        pairs = zip(atlas.weigh(chains.z), fresh, strict=True)
        played.append(Round(*(np.concatenate([own[:, None], new[number]], axis=1) for own, new in pairs)))
        z, _, log_ratio = played[-1]
        chains.z = z[np.arange(count), np.argmax(log_ratio + rng.gumbel(size=log_ratio.shape), axis=1)]
    return played


def _posterior_share(log_ratio: Floats, log_evidence: float, draws: int) -> Floats:
    """The chance that a point with this ratio came from a chain and not from the proposal."""
    return 0.5 + 0.5 * np.tanh((log_ratio - log_evidence - np.log(draws)) / 2)


def estimate(played: list[Round]) -> Estimate:
    """The bridge estimate. Its error comes from the scatter between chains, so it allows for correlation."""
    log_ratio = np.stack([each.log_ratio for each in played])
    rounds, count, draws = *log_ratio.shape[:2], log_ratio.shape[2] - 1
    finite = log_ratio[np.isfinite(log_ratio)]
    low, high = (finite.min() - 30, finite.max() + 30) if finite.size else (-1.0, 1.0)
    # The estimate is the value at which the shares add up to the number of points that the chains gave.
    while (middle := (low + high) / 2) not in (low, high) and high - low > 1e-5:
        too_low = _posterior_share(log_ratio, middle, draws).sum() > rounds * count
        low, high = (middle, high) if too_low else (low, middle)
    shares = _posterior_share(log_ratio, middle, draws)
    information = max((shares * (1 - shares)).sum(axis=2).mean(), 1e-300)
    influence = (shares.sum(axis=2) - 1) / information
    error = influence.mean(axis=0).std(ddof=1) / np.sqrt(count)
    change = influence[rounds // 2 :].mean(axis=0) - influence[: max(rounds // 2, 1)].mean(axis=0)
    # With next to no overlap the scatter is 0 too, so the error is never below that of independent points.
    error = max(error, np.sqrt(max(1 / information - 1 - 1 / draws, 0) / (rounds * count)))
    return Estimate(
        float(middle),
        float(error),
        shares / max(shares.sum(), 1e-300),
        float(2 * (1 - _posterior_share(log_ratio[..., 0], middle, 1)).mean()),
        float(change.mean()),
        float(change.std(ddof=1) / np.sqrt(count)),
        float((shares[..., 0].min(axis=0) > 0.9).mean()),
    )


def independent_points(played: list[Round], weights: Floats) -> float:
    """How many independent points would give means as precise, going by the scatter between chains."""
    z = np.nan_to_num(np.stack([each.z for each in played]), posinf=0, neginf=0) * (weights > 0)[..., None]
    offsets = z - np.tensordot(weights, z, 3)
    variance = np.tensordot(weights, offsets**2, 3)
    scatter = (np.einsum("rcd,rcdp->cp", weights, offsets) ** 2).sum(axis=0)
    return float((variance / np.maximum(scatter, 1e-300)).min())


def spread_error(played: list[Round], weights: Floats, columns: slice) -> float:
    """The largest relative error of a posterior deviation, from the scatter between chains."""
    values = np.nan_to_num(ndtr(np.stack([each.z[..., columns] for each in played])))
    squares = (values - np.tensordot(weights, values, 3)) ** 2
    variances = np.tensordot(weights, squares, 3)
    influence = np.einsum("rcd,rcdp->cp", weights, squares - variances)
    return float((np.linalg.norm(influence, axis=0) / (2 * variances + 1e-300)).max(initial=0))


def tail_index(played: list[Round]) -> float:
    """Hill's estimate of the Pareto index of the draws' weights. Above 0.7, they alone are not enough."""
    ordered = np.sort(np.concatenate([each.log_ratio[:, 1:].ravel() for each in played]))
    tail = ordered[-int(3 * np.sqrt(ordered.size)) :]
    return float(tail[1:].mean() - tail[0]) if np.isfinite(tail[0]) else np.inf
