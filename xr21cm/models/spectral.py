"""The one interface for anything with a spectrum: signals, systematics and smooth foregrounds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from xr21cm.core.errors import InputError, unknown
from xr21cm.core.quantities import FREQ_RANGE, in_units
from xr21cm.models.priors import Prior, as_prior

if TYPE_CHECKING:
    from jax import Array


def _frequencies_alone(freq: NDArray[np.float64], priors: Mapping[str, Prior]) -> Any:
    return freq


@dataclass(frozen=True)
class Signal:
    """A temperature spectrum with named parameters.

    Parameters
    ----------
    function
        `function(freq, **parameters)` gives K at each frequency in MHz, in JAX, for scalar parameters.
    priors
        The default prior of each parameter: `Uniform`, `LogUniform`, `Normal`, (low, high) or a number.
    name
        Stored with results.
    values
        The parameters to simulate with. Set them by calling the signal.
    units
        Each parameter's unit, where it has one.
    prepare
        `prepare(freq, priors)` runs once outside compiled code. It may refuse the channels or the priors,
        and returns the tree of arrays that `function` takes in place of `freq`.
    differentiable
        False for a function that calls out of JAX.
    """

    function: Callable[..., "Array"]
    priors: Mapping[str, Prior]
    name: str = "custom"
    values: Mapping[str, float] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    prepare: Callable[[NDArray[np.float64], Mapping[str, Prior]], Any] = _frequencies_alone
    differentiable: bool = True

    def __post_init__(self) -> None:
        if not (callable(self.function) and isinstance(self.priors, Mapping)):
            raise InputError("Give a function and its priors, as in Signal(function, {'depth': (0, 1)}).")
        priors = {name: as_prior(each, name, self.units.get(name, "1")) for name, each in self.priors.items()}
        object.__setattr__(self, "priors", priors)

    def default_priors(self, band: tuple[float, float], paper: bool) -> Mapping[str, Prior]:
        """The priors of a fit to channels in `band`, or those that `priors="paper"` asks for."""
        return self.priors

    def natural_edges(self, name: str) -> tuple[float, ...]:
        """The edges of a parameter's prior, other than 0 and 1, that cut off no other spectrum."""
        return ()

    def check(self, freq: NDArray[np.float64]) -> None:
        """Refuse a function that a fit cannot trace, or that does not give one temperature per frequency."""
        import jax

        if self.prepare is not _frequencies_alone:
            return
        try:
            shape = jax.eval_shape(self.function, freq, **dict.fromkeys(self.priors, 1.0)).shape
        except (TypeError, AttributeError) as error:
            raise InputError(
                f"The {self.name} signal must be a function of (freq, {', '.join(self.priors)}) that uses "
                f"jax.numpy, with no if on a parameter. It raised: {str(error).splitlines()[0]}"
            ) from error
        self._check_shape(shape, freq)

    def _check_shape(self, shape: tuple[int, ...], freq: NDArray[np.float64]) -> None:
        if shape != (freq.size,):
            raise InputError(
                f"The {self.name} signal gave the shape {shape} for {freq.size} frequencies. "
                "Return one temperature for each."
            )

    def __call__(self, **values: float) -> "Signal":
        """This signal at the given parameter values."""
        for name, value in values.items():
            if name not in self.priors:
                raise unknown(f"parameter of the {self.name} signal", name, self.priors)
            if hasattr(value, "unit") or hasattr(value, "attrs"):
                value = values[name] = in_units(value, self.units.get(name, "1"), name)[()]
            if np.ndim(value) or np.asarray(value).dtype.kind not in "iuf" or not np.isfinite(value):
                raise InputError(f"{name} must be one finite number; got {value!r}.")
            if self.units.get(name) == "MHz" and abs(value) > FREQ_RANGE[1]:
                raise InputError(f"{name} is {value:g}, which looks like Hz or kHz. Give it in MHz.")
        return replace(self, values={**self.values, **{name: float(v) for name, v in values.items()}})

    def temperature(self, freq: NDArray[np.float64]) -> NDArray[np.float64]:
        """The spectrum in K at the values that were set, or else at those that the priors fix."""
        import jax

        values = {name: each for name, each in self.priors.items() if isinstance(each, float)}
        values |= self.values
        if missing := [name for name in self.priors if name not in values]:
            raise InputError(
                f"The {self.name} signal needs values for {', '.join(missing)}. Call it with them."
            )
        freq = in_units(freq, "MHz", "freq")
        if freq.max(initial=0) > FREQ_RANGE[1]:
            raise InputError(f"freq reaches {freq.max():g}, which looks like Hz or kHz. Give it in MHz.")
        with jax.enable_x64(True), np.errstate(all="ignore"):
            arguments = {name: np.float64(value) for name, value in values.items()}
            spectrum = np.asarray(self.function(self.prepare(freq.ravel(), values), **arguments), np.float64)
        self._check_shape(spectrum.shape, freq)
        return spectrum.reshape(freq.shape)
