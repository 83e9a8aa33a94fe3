"""Named parameters with their priors, and their layout for a sampler."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from xr21cm.core import antennas
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.models.priors import Distribution, Normal, Prior, as_prior, support

Role = Literal["inner", "outer", "noise"]
_NORMAL_REACH = 3
_ROUNDING = 1e-12
_ONE_PRIOR = Distribution | list | tuple


@dataclass(frozen=True)
class Parameter:
    """A scalar, or a vector along `dim`, with one prior for each entry.

    Smooth foreground parameters are "inner": samplers solve for them. `owner` is the position of the data
    set that has the parameter to itself in a joint fit. `chosen` says that the user chose the priors. A
    posterior may lie against the edge of a default prior only at one of the `natural_edges`.
    """

    name: str
    priors: tuple[Prior, ...]
    role: Role
    dim: str | None = None
    units: str = "1"
    owner: int | None = None
    chosen: bool = False
    natural_edges: tuple[float, ...] = ()

    @property
    def key(self) -> str:
        return antennas.key(self.name, self.owner)

    @property
    def free(self) -> bool:
        return isinstance(self.priors[0], Distribution)

    @property
    def support(self) -> tuple[float, float]:
        lows, highs = zip(*map(support, self.priors), strict=True)
        return min(lows), max(highs)

    @property
    def middle(self) -> Floats:
        """The prior's median, in the parameter's shape."""
        medians = [
            each.shape.value(0.5 * each.shape.bounded) if isinstance(each, Distribution) else each
            for each in self.priors
        ]
        return np.array(medians if self.dim else medians[0], dtype=float)

    @property
    def labels(self) -> list[str]:
        """One column name for each entry."""
        stem = antennas.column(self.name, self.owner)
        return [f"{stem}_{k}" for k in range(len(self.priors))] if self.dim else [stem]

    def within(self, low: float, high: float) -> "Parameter":
        """This parameter, once its prior is known to keep to the range in which it has a meaning."""
        for prior in self.priors:
            least, most = support(prior, deviations=_NORMAL_REACH)
            if least < low - _ROUNDING or most > high + _ROUNDING:
                reach = f" at {_NORMAL_REACH} deviations" if isinstance(prior, Normal) else ""
                raise InputError(
                    f"The prior of {self.name} spans {least:g} to {most:g}{reach}. "
                    f"Keep it within {low:g} to {high:g}."
                )
        return self

    def with_prior(self, given: Any) -> "Parameter":
        """This parameter under a user's prior. A vector takes one for all entries, or a list of them."""
        listed = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim > 0)
        is_range = listed and len(given) == 2 and not any(isinstance(item, _ONE_PRIOR) for item in given)
        if not (self.dim and listed) or (is_range and not isinstance(given, np.ndarray)):
            return replace(self, priors=(as_prior(given, self.name, self.units),) * len(self.priors))
        priors = tuple(as_prior(item, self.name, self.units) for item in given)
        if len(priors) != len(self.priors) or len(set(map(type, priors))) > 1:
            raise InputError(f"Give {self.name} one prior, or a list of {len(self.priors)} of the same kind.")
        return replace(self, priors=priors)


@dataclass
class Registry:
    """The parameters that the parts of a model declare, under the user's `priors` where given.

    `paper` asks for the defaults of Tutt et al. 2026, and `band` spans the channels of every antenna, in MHz.
    """

    overrides: Mapping[str, Any] = field(default_factory=dict)
    paper: bool = False
    band: tuple[float, float] = (np.inf, -np.inf)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    taken: set[str] = field(default_factory=set)

    def declare(
        self,
        name: str,
        default: Prior | Sequence[Prior],
        role: Role,
        *,
        dim: str | None = None,
        units: str = "1",
        owner: int | None = None,
        natural_edges: tuple[float, ...] = (),
    ) -> Parameter:
        """Add a parameter, or return the one that another part of the model shares under this name."""
        priors = tuple(default) if isinstance(default, Sequence) else (default,)
        chosen, ends = self.paper or name in self.overrides, (0.0, 1.0) if units == "1" else (0.0,)
        parameter = Parameter(name, priors, role, dim, units, owner, chosen, ends + natural_edges)
        if name in self.overrides:
            parameter = parameter.with_prior(self.overrides[name])
        known = self.parameters.setdefault(parameter.key, parameter)
        if (known.role, known.dim, len(known.priors)) != (role, dim, len(priors)):
            raise InputError(
                f"Two parts of the model disagree on {name}. Give data sets the same regions, "
                "and your own parameters names that the model does not use."
            )
        return known

    def take(self, name: str) -> Any:
        """The user's prior, if any, for parameters that are integrated out and so never declared."""
        self.taken.add(name)
        return self.overrides.get(name)

    def middle(self) -> dict[str, Any]:
        """The median of every prior, by key."""
        return {key: each.middle for key, each in self.parameters.items()}

    def ordered(self) -> list[Parameter]:
        """All parameters, in the order of a sampler's coordinates."""
        return sorted(self.parameters.values(), key=lambda each: ("inner", "outer", "noise").index(each.role))
