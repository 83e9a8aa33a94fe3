"""From labelled parameters and redshifts to arrays, and back. Shared by every model of the signal."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import jax
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.astro.cosmology import LINE_FREQ
from xr21cm.astro.ingredients import INGREDIENTS, switched_on
from xr21cm.astro.parameters import LIMITS, UNITS, Limits, check_parameter, check_range
from xr21cm.astro.physics import Physics
from xr21cm.core.conventions import ATTRIBUTES
from xr21cm.core.errors import InputError, unknown
from xr21cm.core.quantities import Floats, frequencies, in_units
from xr21cm.models.spectral import Signal

Parameters = Mapping[Any, Any]
# Models run one by one or in padded blocks, so a function is compiled at most twice.
_FEW, _BLOCK = 16, 256
ANY_REDSHIFT = (0.0, 1e4)
_COSMOLOGICAL = re.compile(r"(?i)om(ega)?_?[bcm].*|h_?0?|sigma_?8|n_?s|y_?(he|p)")
_COORDINATES = {
    "z": {"long_name": "redshift", "units": "1"},
    "magnitude": {"long_name": "absolute AB magnitude at 1600 A", "units": "mag"},
    "freq": ATTRIBUTES["freq"],
}


@dataclass(frozen=True)
class ModelSignal(Signal):
    """The signal of a physical model, which is costly. `physics` is ours, or the name of someone else's."""

    physics: Physics | str | None = None
    costly = True

    def __call__(self, **values: float) -> Self:
        """This at the given values. Those of its dust and scatter, which do not alter it, may be there."""
        own = switched_on(self.physics.ingredients if isinstance(self.physics, Physics) else ())
        idle = [name for each in own if not each.alters_gas for name in each.parameters]
        return super().__call__(**{name: value for name, value in values.items() if name not in idle})


def coordinate(name: str, values: ArrayLike) -> xr.Variable:
    """A number or a list of numbers as the coordinate `name`. A labelled array keeps its own dimension."""
    numbers = in_units(values, _COORDINATES[name]["units"], name)
    if numbers.ndim > 1 or numbers.size == 0:
        raise InputError(f"{name} must be a number or a list of numbers; its shape is {numbers.shape}.")
    dims = values.dims if isinstance(values, xr.DataArray) else [name][: numbers.ndim]
    return xr.Variable(dims, numbers, dict(_COORDINATES[name]))


def redshifts(freq: Floats, z_range: tuple[float, float], owner: str) -> Floats:
    """The redshift of each frequency in MHz, which must lie within `z_range`."""
    low, high = LINE_FREQ / (1 + z_range[1]), LINE_FREQ / (1 + z_range[0])
    if not np.all((freq >= low * (1 - 1e-9)) & (freq <= high * (1 + 1e-9))):
        raise InputError(
            f"The frequencies span {np.min(freq):g} to {np.max(freq):g} MHz, but {owner} covers {low:.2f} to "
            f"{high:.2f} MHz (z = {z_range[0]:g} to {z_range[1]:g}). Select channels inside that band."
        )
    return np.clip(LINE_FREQ / freq - 1, *z_range)


def spectral_axis(
    z: ArrayLike | None, freq: ArrayLike | None, default: Floats, z_range: tuple[float, float], owner: str
) -> xr.Dataset:
    """The coordinates `z` and `freq`, along whichever was given."""
    if z is not None and freq is not None:
        raise InputError("Both z and freq were given. Give one of them.")
    if freq is None:
        given = coordinate("z", default if z is None else z)
        check_range("z", given.values, z_range, owner)
        other = {"freq": (given.dims, LINE_FREQ / (1 + given.values), dict(_COORDINATES["freq"]))}
        return xr.Dataset(coords={"z": given, **other})
    given = coordinate("freq", freq)
    frequencies(given.values)
    other = {"z": (given.dims, redshifts(given.values, z_range, owner), dict(_COORDINATES["z"]))}
    return xr.Dataset(coords={"freq": given, **other})


def unknown_parameter(name: str, known: Collection[str]) -> InputError:
    """The error for a parameter that a model lacks, with where it is to be found."""
    for ingredient, each in INGREDIENTS.items():
        if name in each.parameters:
            return InputError(
                f"{name} belongs to the ingredient {ingredient!r}, which this model lacks. Add it to "
                "ingredients=, train an emulator with it, or leave the parameter out."
            )
    error = unknown("parameter", name, known)
    if _COSMOLOGICAL.fullmatch(name):
        return InputError(f"{error} The cosmology is free in astro.dark_ages and signal='dark-ages' alone.")
    return error


def refuse_unknown(params: Parameters, known: Collection[str]) -> None:
    """Refuse anything in `params` that is not `known`, since it would be ignored.

    A table of results, such as a posterior or a training set, may hold much else. Only names in it that are,
    or look like, parameters are refused.
    """
    stray = [str(name) for name in getattr(params, "keys", tuple)() if name not in known]
    if isinstance(params, xr.Dataset):
        own = {dim for name in params if name in known for dim in params[name].dims}
        holds_results = (
            not set(params.dims) <= own or "log_likelihood" in stray or "signal_temperature" in stray
        )
    else:
        holds_results = hasattr(params, "columns")
    for name in stray:
        misspelt = not name.startswith("true_") and difflib.get_close_matches(name, list(known), cutoff=0.85)
        if not holds_results or misspelt or name in LIMITS or _COSMOLOGICAL.fullmatch(name):
            raise unknown_parameter(name, known)


def columns(params: Parameters, names: Iterable[str]) -> dict[str, xr.DataArray]:
    """The named parameters as aligned arrays. Plain lists lie along `model`."""
    if not hasattr(params, "keys"):
        raise InputError(
            f"params must be a mapping or Dataset with {', '.join(names)}; got {type(params).__name__}."
        )
    if missing := [name for name in names if name not in params]:
        raise InputError(f"params lacks {', '.join(missing)}. Give all of {', '.join(names)}.")
    given = {name: params[name] for name in names}
    if any(isinstance(value, jax.core.Tracer) for value in given.values()):
        raise InputError(
            "Labelled calls cannot be traced by JAX. Differentiate the signal's `function` instead."
        )
    plain = {
        name: _numbers(name, value) for name, value in given.items() if not isinstance(value, xr.DataArray)
    }
    try:
        shape = np.broadcast_shapes(*(value.shape for value in plain.values()))
        dims = ["model"] if len(shape) == 1 else [f"model_{k}" for k in range(len(shape))]
        given |= {
            name: xr.DataArray(np.broadcast_to(value, shape), dims=dims) for name, value in plain.items()
        }
        if len(plain) < len(given):
            xr.align(*given.values(), join="exact", copy=False)
    except ValueError as error:
        raise InputError(
            f"The parameters do not line up ({error}). Give them matching sizes and labels."
        ) from error
    return given


def _numbers(name: str, value: ArrayLike) -> Floats:
    if hasattr(value, "unit"):
        return in_units(value, UNITS.get(name, "1").replace("Msun", "solMass"), name)
    try:
        return np.ma.filled(np.ma.asarray(value, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numeric; got {value!r}.") from error


@cache
def _compiled(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    return jax.jit(jax.vmap(lambda tables, params: function(tables, **params), in_axes=(None, 0)))


def in_blocks(
    function: Callable[..., jax.Array], tables: object, keep: int | None = None
) -> Callable[[dict[str, Floats]], Floats]:
    """`function(tables, **scalars)` as a float64 function of equal-length columns.

    If the tables are padded, `keep` is how much of the first axis of each result is wanted.
    """

    def run(params: dict[str, Floats]) -> Floats:
        count = len(next(iter(params.values())))
        size = 1 if count <= _FEW else _BLOCK
        result = np.empty(0)
        with jax.enable_x64(True):
            on_device = jax.device_put(tables) if count > size else tables
            for start in range(0, count, size):
                rows = np.minimum(np.arange(start, start + size), count - 1)
                found = _compiled(function)(on_device, {name: value[rows] for name, value in params.items()})
                block = np.asarray(found) if keep is None else np.asarray(found)[:, :keep]
                if start == 0:
                    result = np.empty((count, *block.shape[1:]))
                result[start : start + size] = block[: count - start]
        return result

    return run


def evaluate(
    run: Callable[[dict[str, Floats]], Floats],
    params: Parameters,
    limits: Limits,
    owner: str,
    axes: xr.Dataset,
) -> xr.DataArray:
    """`run` over every set of parameters, on their dimensions and then those of `axes`. Lazy if they are."""
    given = columns(params, limits)
    if clash := {dim for column in given.values() for dim in column.dims} & {*axes.dims, *axes.coords}:
        raise InputError(
            f"The parameters have the dimension {clash.pop()!r}, which the result needs. Rename it."
        )
    sizes = dict(axes.sizes)

    def on_arrays(*arrays: ArrayLike) -> Floats:
        full = np.broadcast_arrays(*arrays)
        flat = {name: _numbers(name, array).ravel() for name, array in zip(limits, full, strict=True)}
        for name, values in flat.items():
            check_parameter(name, values, limits[name], owner)
        return run(flat).reshape((*full[0].shape, *sizes.values()))

    result: xr.DataArray = xr.apply_ufunc(
        on_arrays,
        *given.values(),
        output_core_dims=[list(sizes)],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": sizes},
        keep_attrs=False,
    )
    return result.assign_coords(axes.coords)


def as_signal(values: xr.DataArray, physics: Physics | str) -> xr.DataArray:
    """`values` with the name and attributes of a global signal."""
    return values.rename("signal_temperature").assign_attrs(
        ATTRIBUTES["signal_temperature"], physics=str(physics)
    )
