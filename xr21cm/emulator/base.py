"""What every emulator does: it is called like the model, inside the range it was trained on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import jax
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import ArrayLike

from xr21cm.astro import batches
from xr21cm.astro.ingredients import INGREDIENTS, Names, ingredient_names, switched_on
from xr21cm.astro.parameters import PRIORS, UNITS, check_priors, check_range, optional_values
from xr21cm.astro.physics import Physics, as_physics, described_in, from_text
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.emulator.network import Scaling, Tables
from xr21cm.models.priors import LogUniform, Prior, Uniform
from xr21cm.models.spectral import Signal

Ranges = Mapping[str, Uniform | LogUniform]
OWNER = "this emulator"


def scalings(ranges: Ranges) -> dict[str, Scaling]:
    """The map of each range to the unit interval, in the logarithm where it is a `LogUniform`."""
    found = {}
    for position, (name, prior) in zip(np.eye(len(ranges)), ranges.items(), strict=True):
        logged = isinstance(prior, LogUniform)
        low, high = np.log10([prior.low, prior.high]) if logged else (prior.low, prior.high)
        found[name] = Scaling(
            float(low), float(high - low), logged, float(prior.low) if logged else 1.0, position
        )
    return found


class Emulator(ABC):
    """A network that stands in for a model of the global signal.

    Attributes
    ----------
    physics
        What it was trained on, as text that `physics=` takes if the model is ours.
    ingredients
        The names of those that it was trained with.
    fixed
        The value of each parameter that was not varied in training.
    priors
        The trained range of each parameter, which is also its default prior.
    z
        The redshifts it was trained on, ascending.
    """

    def __init__(
        self,
        physics: str,
        priors: Ranges,
        z: Floats,
        function: Callable[..., Array],
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        self.physics, self.priors, self.z, self.fixed = physics, dict(priors), z, dict(fixed or {})
        self._model = from_text(physics)
        self.ingredients = self._model.of_gas.ingredients if self._model else ()
        self._defaults = {name: x for name, x in optional_values(self.ingredients).items() if name in priors}
        self._function = function
        self._last: tuple[Floats, Tables] | None = None
        self._limits = {name: (prior.low, prior.high) for name, prior in priors.items()}
        self._z_range = float(z[0]), float(z[-1])

    @abstractmethod
    def _tables(self, z: Floats, dtype: type) -> Tables:
        """The arrays that evaluate the network at `z`, in the precision `dtype`."""

    def __call__(
        self,
        params: batches.Parameters,
        z: ArrayLike | None = None,
        physics: str | Physics | None = None,
        *,
        freq: ArrayLike | None = None,
        ingredients: Names | None = None,
    ) -> xr.DataArray:
        """The emulated signal.

        Parameters
        ----------
        params
            A mapping or Dataset with each parameter, on any batch dimensions.
        z, freq
            Redshifts, or frequencies in MHz. By default the trained redshifts.
        physics, ingredients
            If given, they must be the emulator's own. So must any that `params` records.

        Returns
        -------
        xarray.DataArray
            K, on the batch dimensions and then `z` or `freq`.
        """
        own = described_in(getattr(params, "attrs", {})) if self._model else None
        self.require(physics or (own if isinstance(own, Physics) else None), ingredients)
        params = self._checked(params)
        axis = batches.spectral_axis(z, freq, self.z, self._z_range, OWNER)
        wanted, last = axis.z.values.ravel(), self._last
        if last is None or not np.array_equal(last[0], wanted):
            last = self._last = wanted.copy(), self._tables(wanted, np.float32)
        run = batches.in_blocks(self._function, last[1])
        return batches.as_signal(batches.evaluate(run, params, self._limits, OWNER, axis), self.physics)

    def _checked(self, params: batches.Parameters) -> batches.Parameters:
        """What the network takes of `params`, once nothing else in them would be ignored."""
        harmless = [name for each in INGREDIENTS.values() if not each.alters_gas for name in each.parameters]
        # Files of format 1 do not record which of the eight they fixed, or at what.
        ours = [*PRIORS, *harmless] if self._model or set(self.priors) <= set(PRIORS) else []
        batches.refuse_unknown(params, list(dict.fromkeys([*self.priors, *self.fixed, *ours])))
        for name, value in self.fixed.items():
            if name in params:
                check_range(name, params[name], (value, value), f"{OWNER}, which was trained with it fixed,")
        lacking = {name: value for name, value in self._defaults.items() if name not in params}
        return {**params, **lacking} if lacking else params

    def stands_for(self, physics: str | Physics | None, ingredients: Names | None = None) -> bool:
        """Whether it gives the signal of that model. Dust and scatter leave the signal as it is."""
        wanted = physics if isinstance(physics, Physics) else from_text(physics or self.physics)
        if wanted and self._model:
            return as_physics(wanted, ingredients).of_gas == self._model.of_gas
        alters_gas = any(each.alters_gas for each in switched_on(ingredient_names(ingredients or ())))
        return not alters_gas and str(physics or self.physics).strip().lower() == self.physics.lower()

    def require(self, physics: str | Physics | None, ingredients: Names | None = None) -> None:
        """Refuse a model other than the one it was trained on."""
        if not self.stands_for(physics, ingredients):
            listed = (
                "" if ingredients is None else f" with the ingredients {list(ingredient_names(ingredients))}"
            )
            raise InputError(
                f"This emulator was trained on {self.physics!r}, not on '{physics or self.physics}'{listed}. "
                "Use the full model, or train another with emulator.train(physics=, ingredients=)."
            )

    def _prepare(self, freq: Floats, priors: Mapping[str, Prior]) -> Tables:
        check_priors(priors, {**self._limits, **{name: (x, x) for name, x in self.fixed.items()}}, OWNER)
        tables = self._tables(batches.redshifts(freq, self._z_range, OWNER), np.float64)
        return jax.tree.map(np.asarray, tables)

    @property
    def signal(self) -> Signal:
        """The emulator as a signal to simulate or fit, in float64. Its priors are the trained ranges."""
        return batches.ModelSignal(
            self._function,
            {**self.priors, **self.fixed},
            f"emulator-{self.physics}",
            values=self._defaults,
            units=UNITS,
            prepare=self._prepare,
            physics=self._model or self.physics,
        )

    def __repr__(self) -> str:
        low, high = self._z_range
        return (
            f"<{type(self).__name__} of {self.physics!r}: {', '.join(self.priors)}; z = {low:g} to {high:g}>"
        )
