"""The part of a joint fit that is not spectra: galaxies, reionisation and today's backgrounds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from scipy.special import chdtrc

from xr21cm.astro import backgrounds, bubbles, luminosity, measurements, model, observations, timeline
from xr21cm.astro.batches import ModelSignal
from xr21cm.astro.parameters import CONSTANTS, LIMITS, UNITS, check_priors, priors
from xr21cm.astro.physics import SIGNAL_CONSTANTS, Physics, as_physics
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.fitting.astrophysics import DATA
from xr21cm.fitting.options import ModelOptions
from xr21cm.models.parameters import Parameter, Registry
from xr21cm.models.priors import support
from xr21cm.models.spectral import Signal
from xr21cm.models.terms import Formula, keys_of
from xr21cm.samplers.problem import Values

_GALAXIES, _DEPTH = "luminosity_function", "optical_depth"
_DEPTH_NAMES = ("tau", "tau_e", "tau_cmb", "tau_reio")  # as other people's models call it
_UNLIKELY = 1e-3
Arrays = dict[str, Array]


class _Probe(NamedTuple):
    """A kind of data that follows from the history of the gas and its sources."""

    tables: Callable[[xr.Dataset], Any]
    predict: Callable[[Any, model.Solution], Array]


_PROBES = {
    _DEPTH: _Probe(lambda ds: model.depth_sampling(), model.optical_depth),
    "neutral_fraction": _Probe(
        lambda ds: bubbles.sampling(ds.neutral_z.values, timeline.STEPS), model.neutral_fraction
    ),
    "xray_background": _Probe(
        lambda ds: backgrounds.xray_tables(ds.xray_low.values, ds.xray_high.values),
        backgrounds.xray_intensity,
    ),
    "radio_background": _Probe(
        lambda ds: backgrounds.radio_tables(ds.radio_freq.values), backgrounds.radio_temperature
    ),
}


@jax.jit
def _predictions(tables: tuple[model.Medium | None, dict[str, Any]], **params: Array) -> Arrays:
    """The model of each kind of data. The gas is solved once for all of them."""
    medium, by_kind = tables
    found = {}
    if _GALAXIES in by_kind:
        found[_GALAXIES] = luminosity.number_density(by_kind[_GALAXIES], **params)
    if medium is not None:
        solved = model.solve(medium, params)
        found |= {
            name: _PROBES[name].predict(own, solved) for name, own in by_kind.items() if name in _PROBES
        }
    return found


def _own_depth(_: None, depth: Array) -> Arrays:
    return {_DEPTH: depth}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Points:
    """A `Block` for independent measurements. Its features are the model of each kind, and the pulls."""

    likelihoods: dict[str, measurements.Likelihood]
    formula: Formula

    def hold(self, values: Values) -> tuple[Arrays, Arrays]:
        found: Any = self.formula(values)
        return found, {name: each.pulls(found[name]) for name, each in self.likelihoods.items()}

    def features(self, values: Values, held: tuple[Arrays, Arrays]) -> tuple[Arrays, Arrays]:
        return held

    def misfit(self, features: tuple[Arrays, Arrays]) -> Array:
        return jnp.concatenate(jax.tree.leaves(features[1]))

    def log_likelihood(self, values: Values, misfit: Array) -> Array:
        return -0.5 * (misfit**2).sum() + sum(each.log_normalisation for each in self.likelihoods.values())

    def weights(self, values: Values, misfit: Array) -> Array:
        return jnp.ones(())

    def derived(self, values: Values, features: tuple[Arrays, Arrays], misfit: Array) -> Arrays:
        return features[0] | {f"{name}_chi_squared": (pulls**2).sum() for name, pulls in features[1].items()}


@dataclass(frozen=True)
class Observed:
    """The likelihood of all such data, and the data as the posterior keeps them."""

    block: Points
    ds: xr.Dataset
    owner: ClassVar[None] = None

    def describe(self, draws: Mapping[str, Floats], best_features: tuple[Arrays, Arrays]) -> xr.Dataset:
        """The data, the model of them at each draw, and the goodness of fit."""
        found: dict[str, Any] = {}
        for name, pulls in best_features[1].items():
            measured = self.ds[name]
            text = measured.attrs["long_name"]
            attrs = {**measured.attrs, "long_name": f"model of the {text}"}
            found[f"model_{name}"] = (
                ("draw", *measured.dims),
                draws[name].reshape(-1, *measured.shape),
                attrs,
            )
            chance = chdtrc(measured.size, draws[f"{name}_chi_squared"]).mean()
            for figure, value, meaning in (
                ("chi_squared", np.sum(np.square(pulls)), "chi-squared of the best fit to the"),
                ("p_value", chance, "posterior chance of a higher chi-squared than that of the"),
            ):
                found[f"{name}_{figure}"] = ((), value, {"long_name": f"{meaning} {text}", "units": "1"})
        return self.ds.assign(found)

    def misfits(self, posterior: xr.Dataset) -> Iterator[str]:
        """A message for each kind of data that the model does not describe."""
        for name in self.block.likelihoods:
            if posterior[f"{name}_p_value"] < _UNLIKELY:
                count = posterior[name].size
                yield (
                    f"The best fit to the {posterior[name].long_name} has chi-squared "
                    f"{float(posterior[f'{name}_chi_squared']):.1f} on {count} point{'s' * (count > 1)}. The "
                    "model does not describe these data, so the errors mean little. Try more ingredients= or "
                    "wider priors, and check the data's units and errors."
                )


def _joined(datasets: Sequence[xr.Dataset], name: str) -> xr.Dataset:
    """All the data of one kind."""
    parts = [observations.checked(ds, name) for ds in datasets if name in ds]
    if not parts[0][name].dims:
        if len(parts) > 1:
            raise InputError(f"{len(parts)} optical depths were given. Combine them into one.")
        return parts[0]
    return xr.concat(parts, str(parts[0][name].dims[0]), data_vars="all", fill_value=0.0)


def _physics(options: ModelOptions) -> Physics:
    if options.physics is None and isinstance(own := getattr(options.signal, "physics", None), str):
        raise InputError(
            f"The signal's model is {own!r}, so the galaxies' constants are not known. Give physics='ares' "
            "or 'calibrated'."
        )
    return as_physics(options.physics)


def _used(kinds: Sequence[str], physics: Physics) -> list[str]:
    """The parameters and constants that these kinds of data depend on."""
    if "radio_background" in kinds and "radio" not in physics.ingredients:
        raise InputError("Without the ingredient 'radio' no parameter sets the radio background. Add it.")
    names = [*luminosity.parameter_names(physics), *luminosity.CONSTANTS] if _GALAXIES in kinds else []
    if set(kinds) & set(_PROBES):
        names += [*priors(physics.of_gas.ingredients), *SIGNAL_CONSTANTS]
    return names + ["late_helium_electrons", "late_helium_redshift"] * (_DEPTH in kinds)


def _unrelated(kinds: Sequence[str], signal: Signal | None) -> InputError:
    theirs = ", ".join(signal.priors) if signal else "none"
    hint = " If one of them is the optical depth, name it tau." * (_DEPTH in kinds and signal is not None)
    return InputError(
        f"The {' and '.join(kinds)} data share no parameter with the signal, whose own are {theirs}, so "
        f"neither would constrain the other. Use signal='astro', or fit them apart.{hint}"
    )


def _declare(kinds: Sequence[str], options: ModelOptions, registry: Registry, alone: bool) -> list[Parameter]:
    """The parameters of these kinds of data, which they share with the signal by name."""
    signal = options.signal
    theirs = signal.priors if signal else {}
    if (signal or not alone) and not set(_used(kinds, as_physics(options.physics))) & set(theirs):
        raise _unrelated(kinds, signal)
    physics = _physics(options)
    used, defaults = _used(kinds, physics), {**priors(physics.ingredients), **theirs}
    # With our own model all are declared whatever the data, so that any posterior predicts the signal.
    ours = signal is None or isinstance(getattr(signal, "physics", None), Physics)
    names = [name for name in priors(physics.ingredients) if ours or name in used]
    names += [name for name in CONSTANTS if (name in theirs or name in registry.overrides) and name in used]
    parameters = [
        registry.declare(name, defaults.get(name, 0.0), "outer", units=UNITS.get(name, "1")) for name in names
    ]
    check_priors({each.name: each.priors[0] for each in parameters}, LIMITS, model.OWNER)
    if signal and ours:
        of_signal = {*priors(physics.of_gas.ingredients), *SIGNAL_CONSTANTS} & set(used)
        changed = [each.name for each in parameters if each.free or each.name in CONSTANTS]
        if loose := [name for name in changed if name in of_signal and name not in theirs]:
            raise InputError(
                f"The emulator was trained with {', '.join(loose)} fixed. Fix the same values with priors=."
            )
    return parameters


def _model(data: Mapping[str, xr.Dataset], options: ModelOptions, registry: Registry, alone: bool) -> Formula:
    """Our own model of the `data`."""
    parameters = _declare(list(data), options, registry, alone)
    physics = _physics(options)
    tables = {name: _PROBES[name].tables(ds) for name, ds in data.items() if name in _PROBES}
    medium = model.medium(physics) if tables else None
    if (ds := data.get(_GALAXIES)) is not None:
        least = min((support(each.priors[0])[0] for each in parameters if each.name == "sigma_UV"), default=0)
        tables[_GALAXIES] = luminosity.uvlf_tables(
            ds.magnitude, ds.z, physics, ds.get("magnitude_width", 0), least
        )
    return Formula((medium, tables), _predictions, keys_of(*parameters), held=True)  # type: ignore[arg-type]


def _signals_own_depth(kinds: list[str], signal: Signal | None, registry: Registry) -> Formula | None:
    """The optical depth, where the signal's model takes it as a parameter."""
    own = (
        [name for name in signal.priors if name.lower() in _DEPTH_NAMES]
        if isinstance(signal, ModelSignal)
        else []
    )
    if not (signal and own and _DEPTH in kinds):
        return None
    if others := [name for name in kinds if name != _DEPTH]:
        raise InputError(
            f"The signal has its own {own[0]}, which our model of the {others[0]} lacks. Fit them apart."
        )
    depth = registry.declare(own[0], signal.priors[own[0]], "outer")
    return Formula(None, _own_depth, (("depth", depth.key),), held=True)  # type: ignore[arg-type]


def build(datasets: Sequence[xr.Dataset], options: ModelOptions, registry: Registry, alone: bool) -> Observed:
    """The part for all the astrophysical data in `datasets`. It is `alone` if there are no spectra."""
    data = {name: _joined(datasets, name) for name in DATA if any(name in ds for ds in datasets)}
    likelihoods = {name: measurements.likelihood(ds, name) for name, ds in data.items()}
    formula = _signals_own_depth(list(data), options.signal, registry) or _model(
        data, options, registry, alone
    )
    truths = {
        f"true_{name}": ds[f"true_{name}"].variable
        for ds in datasets
        for name in LIMITS
        if f"true_{name}" in ds
    }
    # A spectrum may have a z of its own.
    merged = xr.merge(
        [ds.rename(z="galaxy_z") if "z" in ds else ds for ds in data.values()], compat="override"
    )
    return Observed(Points(likelihoods, formula), merged.assign(truths).drop_attrs(deep=False))
