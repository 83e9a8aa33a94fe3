"""The one interface for anything with a spectrum: signals, systematics, gains and smooth foregrounds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import FREQ_RANGE, Floats, in_units
from xr21cm.models.parametric import Parametric
from xr21cm.models.priors import Prior


def _frequencies_alone(freq: Floats, priors: Mapping[str, Prior]) -> Floats:
    return freq


@dataclass(frozen=True)
class Spectrum(Parametric):
    """A function of frequency with named parameters. `Signal` describes the fields."""

    prepare: Callable[[Floats, Mapping[str, Prior]], Any] = _frequencies_alone
    differentiable: bool = True
    costly: ClassVar[bool] = False  # whether it runs a physical model
    quantity: ClassVar[str] = "temperature"

    def check_shape(self, shape: tuple[int, ...], freq: Floats) -> None:
        if shape != (freq.size,):
            raise InputError(
                f"The {self.name} {self.kind} gave the shape {shape} for {freq.size} frequencies. "
                f"Return one {self.quantity} for each."
            )

    def evaluate(self, freq: Floats) -> Floats:
        """The spectrum at the values that were set, or else at those that the priors fix."""
        import jax

        values, freq = self.known_values(), in_units(freq, "MHz", "freq")
        if freq.max(initial=0) > FREQ_RANGE[1]:
            raise InputError(f"freq reaches {freq.max():g}, which looks like Hz or kHz. Give it in MHz.")
        with jax.enable_x64(True), np.errstate(all="ignore"):
            arguments = {name: np.float64(value) for name, value in values.items()}
            spectrum = np.asarray(self.function(self.prepare(freq.ravel(), values), **arguments), np.float64)
        self.check_shape(spectrum.shape, freq)
        return spectrum.reshape(freq.shape)


@dataclass(frozen=True)
class Signal(Spectrum):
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

    kind: ClassVar[str] = "signal"

    def temperature(self, freq: Floats) -> Floats:
        """The spectrum in K at the values that were set, or else at those that the priors fix."""
        return self.evaluate(freq)
