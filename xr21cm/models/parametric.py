"""A function with named parameters, their priors, and the values to simulate it with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from xr21cm.core.errors import InputError, unknown
from xr21cm.core.quantities import FREQ_RANGE, in_units
from xr21cm.models.parameters import Parameter, Registry, Role
from xr21cm.models.priors import Prior, as_prior


@dataclass(frozen=True)
class Parametric:
    """What signals, gains, noise laws and the like share. `Signal` describes the fields."""

    function: Callable[..., Any]
    priors: Mapping[str, Prior] = field(default_factory=dict)
    name: str = "custom"
    values: Mapping[str, float] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    kind: ClassVar[str]  # for messages

    def __post_init__(self) -> None:
        if not (callable(self.function) and isinstance(self.priors, Mapping)):
            own = type(self).__name__
            raise InputError(f"Give a function and its priors, as in {own}(function, {{'depth': (0, 1)}}).")
        priors = {name: as_prior(each, name, self.units.get(name, "1")) for name, each in self.priors.items()}
        object.__setattr__(self, "priors", priors)

    def default_priors(self, band: tuple[float, float], paper: bool) -> Mapping[str, Prior]:
        """The priors of a fit to channels in `band`, or those that `priors="paper"` asks for."""
        return self.priors

    def natural_edges(self, name: str) -> tuple[float, ...]:
        """The edges of a parameter's prior, other than 0 and 1, beyond which nothing would change."""
        return ()

    def declare(self, registry: Registry, role: Role, owner: int | None) -> list[Parameter]:
        """Add its parameters to a fit."""
        return [
            registry.declare(
                name,
                prior,
                role,
                units=self.units.get(name, "1"),
                owner=owner,
                natural_edges=self.natural_edges(name),
            )
            for name, prior in self.default_priors(registry.band, registry.paper).items()
        ]

    def __call__(self, **values: Any) -> Self:
        """This at the given parameter values."""
        for name, value in values.items():
            if name not in self.priors:
                raise unknown(f"parameter of the {self.name} {self.kind}", name, self.priors)
            if hasattr(value, "unit") or hasattr(value, "attrs"):
                value = values[name] = in_units(value, self.units.get(name, "1"), name)[()]
            if np.ndim(value) or np.asarray(value).dtype.kind not in "iuf" or not np.isfinite(value):
                raise InputError(f"{name} must be one finite number; got {value!r}.")
            if self.units.get(name) == "MHz" and abs(value) > FREQ_RANGE[1]:
                raise InputError(f"{name} is {value:g}, which looks like Hz or kHz. Give it in MHz.")
        return replace(self, values={**self.values, **{name: float(v) for name, v in values.items()}})

    def known_values(self) -> dict[str, float]:
        """The values that were set, or else those that the priors fix."""
        values = {name: each for name, each in self.priors.items() if isinstance(each, float)} | dict(
            self.values
        )
        if missing := [name for name in self.priors if name not in values]:
            raise InputError(
                f"The {self.name} {self.kind} needs values for {', '.join(missing)}. Call it with them."
            )
        return values
