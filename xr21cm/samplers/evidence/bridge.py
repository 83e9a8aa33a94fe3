"""The evidence from a proposal's draws and from Markov chains together (Meng and Wong 1996).

Importance sampling alone cannot see mass that the proposal misses. The chains do visit it, and the time that
they spend there corrects the estimate. With ratios r = prior x likelihood / proposal and n draws for
each point of a chain, Z is the value at which the shares r / (r + n Z) of all points add up to the chains'
count.
"""

from typing import NamedTuple

import jax
import numpy as np
from scipy.special import ndtr

from xr21cm.core.quantities import Floats
from xr21cm.samplers.mcmc.chains import Chains
from xr21cm.samplers.proposal.atlas import Atlas, Weighed


class Estimate(NamedTuple):
    log_evidence: float
    error: float
    weights: Floats  # of every point, as (round, chain, 1 + draw)
    overlap: float  # of proposal and posterior: 1 if they are the same
    drift: float  # of ln Z, from the first half of the rounds to the second
    drift_error: float
    stranded: float  # the share of chains that never came near the proposal


def play(chains: Chains, atlas: Atlas, rounds: int, draws: int) -> Weighed:
    """Each chain's position after a move, and the draws that it could jump to: (round, chain, 1 + draw).

    A chain picks among them by weight, which keeps the posterior invariant (Andrieu, Doucet and Holenstein
    2010), and shares the chains among separate modes in proportion to mass.
    """
    shape = rounds, len(chains.z), draws
    fresh = Weighed(*(part.reshape(shape + part.shape[1:]) for part in atlas.draw(int(np.prod(shape)))))
    gumbel = chains.target.rng.gumbel(size=(*shape[:2], 1 + draws))
    scores = np.asarray(fresh.log_ratio) + gumbel[..., 1:]
    offers = np.take_along_axis(fresh.z, scores.argmax(axis=2)[..., None, None], axis=2)[:, :, 0]
    visits = []
    for offer, bars in zip(offers, scores.max(axis=2) - gumbel[..., 0], strict=True):
        # Weighing costs more with each chart, so moves keep their share of the time.
        for _ in range(1 + len(atlas.charts) // 3):
            chains.move()
        weighed, chains.z = atlas.jump(chains.z, offer, bars)
        visits.append(weighed)
    own = jax.tree.map(lambda *parts: np.stack(parts)[:, :, None], *jax.device_get(visits))
    return joined(own, fresh, axis=2)


def joined(first: Weighed, second: Weighed, axis: int = 0) -> Weighed:
    return Weighed(*(np.concatenate(pair, axis) for pair in zip(first, second, strict=True)))


def _posterior_share(log_ratio: Floats, log_evidence: float, draws: int) -> Floats:
    """The chance that a point with this ratio came from a chain and not from the proposal."""
    return 0.5 + 0.5 * np.tanh((log_ratio - log_evidence - np.log(draws)) / 2)


def estimate(played: Weighed) -> Estimate:
    """The bridge estimate. Its error comes from the scatter between chains, so it allows for correlation."""
    log_ratio = np.asarray(played.log_ratio)
    rounds, count, draws = *log_ratio.shape[:2], log_ratio.shape[2] - 1
    finite = log_ratio[np.isfinite(log_ratio)]
    low, high = (finite.min() - 30, finite.max() + 30) if finite.size else (-1.0, 1.0)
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


def independent_points(played: Weighed, weights: Floats) -> float:
    """How many independent points would give means as precise, going by the scatter between chains."""
    z = np.nan_to_num(played.z, posinf=0, neginf=0) * (weights > 0)[..., None]
    offsets = z - np.tensordot(weights, z, 3)
    variance = np.tensordot(weights, offsets**2, 3)
    scatter = (np.einsum("rcd,rcdp->cp", weights, offsets) ** 2).sum(axis=0)
    return float((variance / np.maximum(scatter, 1e-300)).min())


def spread_error(played: Weighed, weights: Floats, columns: slice) -> float:
    """The largest relative error of a posterior deviation, from the scatter between chains."""
    values = np.nan_to_num(ndtr(played.z[..., columns]))
    squares = (values - np.tensordot(weights, values, 3)) ** 2
    variances = np.tensordot(weights, squares, 3)
    influence = np.einsum("rcd,rcdp->cp", weights, squares - variances)
    return float((np.linalg.norm(influence, axis=0) / (2 * variances + 1e-300)).max(initial=0))


def tail_index(played: Weighed) -> float:
    """Hill's estimate of the Pareto index of the draws' weights. Above 0.7, they alone are not enough."""
    ordered = np.sort(played.log_ratio[..., 1:].ravel())
    tail = ordered[-int(3 * np.sqrt(ordered.size)) :]
    return float(tail[1:].mean() - tail[0]) if np.isfinite(tail[0]) else np.inf
