"""Priors, each a transform of a standard normal variable."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import in_units


class Shape(NamedTuple):
    """A prior as a function of z, or of its normal CDF if `bounded`."""

    location: float
    scale: float
    bounded: bool
    log: bool
    shift: float = 0.0

    def value(self, position: Any) -> Any:
        """The parameter at a `position`, which is from 0 to 1 if bounded and else in deviations."""
        linear = self.location + self.scale * position
        return np.exp(linear) - self.shift if self.log else linear

    def position(self, value: Any) -> Any:
        return ((np.log(value + self.shift) if self.log else value) - self.location) / self.scale


@dataclass(frozen=True)
class Uniform:
    """A prior that is flat between `low` and `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not _has_units(self) and not -math.inf < self.low < self.high < math.inf:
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
        if not _has_units(self) and not 0 < self.low < self.high < math.inf:
            raise InputError(f"{self} needs finite bounds with 0 < low < high.")

    @property
    def shape(self) -> Shape:
        return Shape(math.log(self.low), math.log(self.high / self.low), bounded=True, log=True)


@dataclass(frozen=True)
class Jeffreys:
    """The modified Jeffreys prior on a scale, with a density in proportion to 1 / (value + `knee`)."""

    low: float
    high: float
    knee: float

    def __post_init__(self) -> None:
        if not _has_units(self) and not -self.knee < self.low < self.high < math.inf:
            raise InputError(f"{self} needs finite bounds with -knee < low < high.")

    @property
    def shape(self) -> Shape:
        return LogUniform(self.low + self.knee, self.high + self.knee).shape._replace(shift=self.knee)


@dataclass(frozen=True)
class Normal:
    """A Gaussian prior."""

    mean: float
    sd: float

    def __post_init__(self) -> None:
        if not _has_units(self) and not (math.isfinite(self.mean) and 0 < self.sd < math.inf):
            raise InputError(f"{self} needs a finite mean and a positive sd.")

    @property
    def shape(self) -> Shape:
        return Shape(self.mean, self.sd, bounded=False, log=False)


Distribution = Uniform | LogUniform | Jeffreys | Normal
# A plain number fixes its parameter.
Prior = Distribution | float


def _has_units(prior: Distribution) -> bool:
    """Such a prior is converted and checked once its parameter's unit is known."""
    return any(hasattr(each, "unit") for each in vars(prior).values())


def as_prior(value: Any, name: str, unit: str = "1") -> Prior:
    """A prior in `unit` from a prior, a number, or a (low, high) pair, which means uniform."""

    def number(given: Any) -> float:
        return float(in_units(given, unit, f"The prior for {name}"))

    if isinstance(value, Distribution):
        return type(value)(*map(number, vars(value).values()))
    is_pair = isinstance(value, tuple | list) or (hasattr(value, "unit") and value.shape == (2,))
    items = list(value) if is_pair else [value]
    try:
        numbers = [number(item) if hasattr(item, "unit") else float(item) for item in items]
    except InputError:
        raise
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) == 2:
        return Uniform(*numbers)
    if len(numbers) == 1 and math.isfinite(numbers[0]):
        return numbers[0]
    raise InputError(
        f"The prior for {name} must be Uniform, LogUniform, Normal, (low, high) or a number; got {value!r}."
    )


def to_data(prior: Prior) -> dict[str, Any] | float:
    """A prior as JSON holds it."""
    return {"kind": type(prior).__name__, **vars(prior)} if isinstance(prior, Distribution) else prior


def from_data(data: dict[str, Any] | float) -> Prior:
    if not isinstance(data, dict):
        return data
    kinds = {kind.__name__: kind for kind in get_args(Distribution)}
    return kinds[data["kind"]](**{name: value for name, value in data.items() if name != "kind"})


def support(prior: Prior, deviations: float = 8) -> tuple[float, float]:
    """The interval that holds the prior's mass: all of it, or some `deviations` each way of a Normal's."""
    if isinstance(prior, Normal):
        return prior.mean - deviations * prior.sd, prior.mean + deviations * prior.sd
    if isinstance(prior, Distribution):
        return prior.low, prior.high
    return prior, prior


class PriorChoice(NamedTuple):
    """What `priors=` asks for: whether the defaults are those of the paper, and priors by name."""

    paper: bool
    named: Mapping[str, Any]


def prior_choice(given: Any) -> PriorChoice:
    """From None, "paper", priors by name, or a list of those."""
    parts = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    presets = [each for each in parts if not isinstance(each, Mapping)]
    if any(str(each).strip().lower() != "paper" for each in presets):
        raise InputError(
            "priors must map parameter names to priors, as in {'amplitude': (0, 0.5)}; or be 'paper'; "
            "or list both."
        )
    named = {name: prior for each in parts if isinstance(each, Mapping) for name, prior in each.items()}
    return PriorChoice(bool(presets), named)
