"""Region boundaries from a weighted distribution of the spectral index (Tutt et al. 2026, section 4)."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats


class Distribution(NamedTuple):
    """The distinct index values, ascending, and the share of the weight at or below each (Eq. 19)."""

    values: Floats
    cumulative: Floats

    def below(self, values: Floats) -> Floats:
        return np.append(0, self.cumulative)[np.searchsorted(self.values, values, side="right")]

    def quantile(self, shares: Floats) -> Floats:
        """Halfway across the gap after the value that reaches each share, so rounding moves no pixel."""
        reached = np.searchsorted(self.cumulative, shares - 1e-12).clip(max=self.values.size - 2)
        return (self.values[reached] + self.values[reached + 1]) / 2


def distribution(index: Floats, weights: Floats | None = None) -> Distribution:
    order = np.argsort(index)
    ordered = index[order].astype(np.float64)
    cumulative = np.arange(1.0, index.size + 1) if weights is None else np.cumsum(weights[order])
    if not cumulative[-1] > 0:
        raise InputError("Every value is flagged, so no pixel has any weight. Check weight.")
    last = np.append(np.diff(ordered) > 0, True)
    return Distribution(ordered[last], cumulative[last] / cumulative[-1])


def linear(cdf: Distribution, count: int) -> Floats:
    return np.linspace(cdf.values[0], cdf.values[-1], count + 1)


def equal_mass(cdf: Distribution, count: int) -> Floats:
    return np.concatenate([cdf.values[:1], cdf.quantile(np.arange(1, count) / count), cdf.values[-1:]])


def hierarchical(cdf: Distribution, count: int) -> Floats:
    """Algorithm 1: equal masses up to a power of two, then the widest region is halved by mass."""
    levels = np.linspace(0, 1, 2 ** (count.bit_length() - 1) + 1)
    edges = equal_mass(cdf, levels.size - 1)
    while edges.size <= count:
        widest = np.diff(edges).argmax()
        middle = levels[widest : widest + 2].mean()
        levels, edges = (
            np.insert(levels, widest + 1, middle),
            np.insert(edges, widest + 1, cdf.quantile(middle)),
        )
    return edges


def recursive(cdf: Distribution, count: int) -> Floats:
    """Algorithm 2: the region with the most mass is halved by index."""
    edges = cdf.values[[0, -1]]
    while edges.size <= count:
        heaviest = np.diff(cdf.below(edges[1:]), prepend=0).argmax()
        edges = np.insert(edges, heaviest + 1, edges[heaviest : heaviest + 2].mean())
    return edges


class Scheme(NamedTuple):
    weighting: str | None
    split: Callable[[Distribution, int], Floats]


SCHEMES: Mapping[str, Scheme] = {
    "linear": Scheme(None, linear),
    "percentile": Scheme(None, equal_mass),
    **{
        f"{weighting}-{split.__name__}": Scheme(weighting, split)
        for weighting in ("horizon", "sky", "beam")
        for split in (recursive, hierarchical)
    },
}


def check_fillable(distinct_values: int, count: int) -> None:
    if count > distinct_values == 1:
        raise InputError(
            f"The map has one value everywhere, as the index of Haslam's sky has, so it cannot fill {count} "
            "regions. Ask for one region, or use a sky from maps at several frequencies."
        )
    if count > distinct_values:
        raise InputError(
            f"The map has {distinct_values} distinct values, which cannot fill {count} regions. "
            "Ask for fewer regions, or use a finer map whose index varies."
        )


def edges_of(scheme: Scheme, cdf: Distribution, count: int) -> Floats:
    """The `count` + 1 ascending boundaries. A region holds its upper one, and the first also its lower."""
    check_fillable(cdf.values.size, count)
    edges = scheme.split(cdf, count)
    if count > 1 and not (np.diff(edges) > 0).all():
        raise InputError(
            f"A few index values hold so much weight that this scheme cannot fill {count} regions. "
            "Ask for fewer regions, or use a finer map."
        )
    return edges
