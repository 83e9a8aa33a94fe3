"""The parts of a joint fit that are not spectra: luminosity functions and the CMB optical depth."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array

from xr21cm import astro
from xr21cm.astro import luminosity, model, observations
from xr21cm.astro.parameters import LIMITS, UNITS, check_priors
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.fitting.options import ModelOptions
from xr21cm.models.parameters import Parameter, Registry
from xr21cm.models.spectral import Signal
from xr21cm.models.terms import Formula, keys_of
from xr21cm.samplers.problem import Values


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Points:
    """A `Block` for measurements with known, independent Gaussian errors."""

    measured: Any
    error: Any
    formula: Formula

    def hold(self, values: Values) -> Array:
        return jnp.ravel(self.formula(values))

    def features(self, values: Values, held: Array) -> Array:
        return held

    def misfit(self, features: Array) -> Array:
        return (self.measured - features) / self.error

    def log_likelihood(self, values: Values, misfit: Array) -> Array:
        return -0.5 * (misfit**2 + jnp.log(2 * math.pi * self.error**2)).sum()

    def weights(self, values: Values, misfit: Array) -> Array:
        return jnp.ones(())

    def derived(self, values: Values, features: Array, misfit: Array) -> dict[str, Array]:
        return {"model": features}


@dataclass(frozen=True)
class Observed:
    """One such part: its likelihood, and its data as the posterior keeps them."""

    block: Points
    ds: xr.Dataset
    name: str
    owner: ClassVar[None] = None

    def describe(self, draws: Mapping[str, Floats], best_features: Any) -> xr.Dataset:
        """The data, and the model of them at each draw."""
        measured = self.ds[self.name]
        attrs = {**measured.attrs, "long_name": f"model of the {measured.attrs['long_name']}"}
        values = draws["model"].reshape(-1, *measured.shape)
        return self.ds.assign({f"model_{self.name}": (("draw", *measured.dims), values, attrs)})


def _physics(options: ModelOptions) -> astro.Physics:
    own = getattr(options.signal, "physics", None)
    if options.physics is None and isinstance(own, str) and own.lower() not in astro.PHYSICS:
        raise InputError(
            f"The signal's model is {own!r}, so the galaxies' constants are not known. Give physics='ares' "
            "or 'physical'."
        )
    return astro.physics.as_physics(options.physics or own or "physical")


def _check_shared(signal: Signal | None, used: Sequence[Parameter]) -> None:
    """Refuse to vary a parameter for the galaxies that an emulator of the same model was trained without."""
    if signal is None or signal.name not in [f"emulator-{name}" for name in astro.PHYSICS]:
        return
    if loose := [each.name for each in used if each.free and each.name not in signal.priors]:
        raise InputError(
            f"The emulator was trained with {', '.join(loose)} fixed. Fix the same values with priors=."
        )


def _truths(datasets: Sequence[xr.Dataset]) -> dict[str, xr.Variable]:
    names = [f"true_{name}" for name in astro.PRIORS]
    return {name: ds[name].variable for ds in datasets for name in names if name in ds}


def build(
    functions: Sequence[xr.Dataset], depths: Sequence[xr.Dataset], options: ModelOptions, registry: Registry
) -> list[Observed]:
    """The parts for luminosity `functions` and optical `depths`. They share a signal's parameters by name."""
    physics, priors = _physics(options), {**astro.PRIORS, **getattr(options.signal, "priors", {})}
    # All eight are declared whatever the data, so that fits to different data can be compared.
    parameters = [
        registry.declare(name, priors[name], "outer", units=UNITS.get(name, "1")) for name in astro.PRIORS
    ]
    check_priors({each.name: each.priors[0] for each in parameters}, LIMITS, model.OWNER)
    _check_shared(
        options.signal, [each for each in parameters if depths or each.name in luminosity.PARAMETERS]
    )

    def part(ds: xr.Dataset, name: str, function: Callable[..., Array], tables: Any) -> Observed:
        formula = Formula(tables, function, keys_of(*parameters), held=True)
        block = Points(np.ravel(ds[name]), np.ravel(ds[f"{name}_error"]), formula)
        return Observed(block, ds.assign(_truths([*functions, *depths])).drop_attrs(deep=False), name)

    parts = []
    if functions:
        ds = xr.concat([observations.checked_uvlf(each) for each in functions], "galaxy_bin")
        tables = luminosity.uvlf_tables(ds.magnitude, ds.z, physics)
        # A spectrum may have a z of its own.
        parts.append(part(ds.rename(z="galaxy_z"), "luminosity_function", luminosity.number_density, tables))
    if len(depths) > 1:
        raise InputError(f"{len(depths)} optical depths were given. Combine them into one.")
    for each in depths:
        ds = astro.optical_depth_data(each.optical_depth, each.get("optical_depth_error", np.nan))
        parts.append(part(ds, "optical_depth", model.thomson_depth, model.depth_tables(physics)))
    return parts
