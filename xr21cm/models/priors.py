"""Priors, each a transform of a standard normal variable."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from xr21cm.core.errors import InputError


class Shape(NamedTuple):
    """value = location + scale x (the normal CDF of z if bounded, else z), exponentiated if log."""

    location: float
    scale: float
    bounded: bool
    log: bool


@dataclass(frozen=True)
class Uniform:
    """A prior that is flat between `low` and `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise InputError(
                f"{self} needs finite bounds with low < high. Give a plain number to fix a value."
            )

    @property
    def shape(self) -> Shape:
        return Shape(self.low, self.high - self.low, bounded=True, log=False)


@dataclass(frozen=True)
class LogUniform:
    """A prior that is flat in the logarithm between `low` and `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not 0 < self.low < self.high < math.inf:
            raise InputError(f"{self} needs finite bounds with 0 < low < high.")

    @property
    def shape(self) -> Shape:
        return Shape(math.log(self.low), math.log(self.high / self.low), bounded=True, log=True)


@dataclass(frozen=True)
class Normal:
    """A Gaussian prior."""

    mean: float
    sd: float

    def __post_init__(self) -> None:
        if not (math.isfinite(self.mean) and 0 < self.sd < math.inf):
            raise InputError(f"{self} needs a finite mean and a positive sd.")

    @property
    def shape(self) -> Shape:
        return Shape(self.mean, self.sd, bounded=False, log=False)


# A plain number fixes its parameter.
Prior = Uniform | LogUniform | Normal | float


def as_prior(value: Any, name: str) -> Prior:
    """A prior from a prior, a number, or a (low, high) pair, which means uniform."""
    if isinstance(value, Uniform | LogUniform | Normal):
        return value
    try:
        numbers = [float(item) for item in (value if isinstance(value, tuple | list) else [value])]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) == 2:
        return Uniform(*numbers)
    if len(numbers) == 1 and math.isfinite(numbers[0]):
        return numbers[0]
    raise InputError(
        f"The prior for {name} must be Uniform, LogUniform, Normal, (low, high) or a number; got {value!r}."
    )


def support(prior: Prior, deviations: float = 8) -> tuple[float, float]:
    """The interval that holds the prior's mass: all of it, or some `deviations` each way of a Normal's."""
    if isinstance(prior, Normal):
        return prior.mean - deviations * prior.sd, prior.mean + deviations * prior.sd
    if isinstance(prior, Uniform | LogUniform):
        return prior.low, prior.high
    return prior, prior
