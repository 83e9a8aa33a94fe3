"""Training sets: Datasets with `signal_temperature(model, z)` in K and each parameter along `model`."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm import astro
from xr21cm.astro import batches
from xr21cm.astro.ingredients import Names
from xr21cm.astro.parameters import CONSTANTS, check_range
from xr21cm.astro.physics import as_physics
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError, unknown
from xr21cm.core.quantities import Floats, in_units
from xr21cm.core.units import factor
from xr21cm.emulator.base import Ranges
from xr21cm.io import sources, tables
from xr21cm.io.files import PathLike
from xr21cm.models.priors import LogUniform, Uniform, as_prior

# Even in frequency's logarithm, which puts the points where troughs and reionisation are sharpest.
REDSHIFTS = np.round(np.geomspace(6, 56, 320) - 1, 10)
_CHUNKS, _MAX_CHUNK = 64, 4096


def training_set(
    count: int,
    model: str | astro.Physics | Callable[..., xr.DataArray] | None = None,
    *,
    ingredients: Names | None = None,
    priors: Mapping[str, Any] | None = None,
    z: ArrayLike | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Signals at random draws from the prior, as a lazy Dask computation.

    Parameters
    ----------
    count
        The number of signals.
    model
        The physics of our own model, or a model from `astro.wrap`.
    ingredients
        Of our own model. Dust and scatter leave the signal as it is, so they add no parameter.
    priors
        Replace the model's own. A number fixes its parameter, which the emulator then does not take.
        A constant of `Physics` may have one too.
    z
        Redshifts. By default 320 from 5 to 55.
    seed
        For the draws.

    Returns
    -------
    xarray.Dataset
        `signal_temperature(model, z)`, and each varied parameter with its range in its attributes.
    """
    if callable(model):
        if ingredients is not None:
            raise InputError("ingredients belong to our own model. Leave them out for any other.")
        run, own, others = model, getattr(model, "priors", astro.PRIORS), {}
    else:
        physics = as_physics(model, ingredients)
        physics = as_physics(physics, physics.of_gas.ingredients)
        run, own, others = (
            partial(astro.global_signal, physics=physics),
            astro.priors(physics.ingredients),
            dict(CONSTANTS),
        )
    if stray := set(priors or {}) - {*own, *others}:
        raise batches.unknown_parameter(stray.pop(), own)
    chosen = {name: as_prior(prior, name) for name, prior in {**own, **(priors or {})}.items()}
    if unbounded := [
        name for name, prior in chosen.items() if not isinstance(prior, Uniform | LogUniform | float)
    ]:
        raise InputError(f"An emulator needs a bounded range for {unbounded[0]}. Use Uniform or LogUniform.")
    draws = astro.draw(count, chosen, seed)
    chunk = int(np.clip(count // _CHUNKS, 1 if callable(model) else 1024, _MAX_CHUNK))
    signals = run(draws.chunk(model=chunk), z=REDSHIFTS if z is None else z)
    varied = {
        name: draws[name].assign_attrs(
            low=prior.low, high=prior.high, logged=int(isinstance(prior, LogUniform))
        )
        for name, prior in chosen.items()
        if isinstance(prior, Uniform | LogUniform)
    }
    ds = xr.Dataset({"signal_temperature": signals.astype(np.float32), **varied})
    fixed = json.dumps({name: prior for name, prior in chosen.items() if name not in varied})
    return label(ds.assign_attrs(physics=signals.attrs["physics"], fixed=fixed, seed=seed))


def parameter_names(ds: xr.Dataset) -> list[str]:
    """The parameters of a training set."""
    return [str(name) for name, variable in ds.data_vars.items() if variable.dims == ("model",)]


def checked(ds: xr.Dataset) -> xr.Dataset:
    """`ds` in memory, in K, with `z` ascending. Refuses anything that is not a training set."""
    signals = ds.get("signal_temperature") if isinstance(ds, xr.Dataset) else None
    if (
        signals is None
        or set(signals.dims) != {"model", "z"}
        or "z" not in ds.coords
        or not parameter_names(ds)
    ):
        raise InputError(
            "A training set needs signal_temperature(model, z), the coordinate z, and each parameter along "
            "model. Rename its variables, or make one with emulator.training_set."
        )
    if "units" not in signals.attrs:
        raise InputError("signal_temperature has no units. Set its attribute `units` to 'K' or 'mK'.")
    kelvin = factor(signals.attrs["units"], "K", "signal_temperature")
    ds = ds.compute().transpose("model", "z", ...)
    if not ds.indexes["z"].is_monotonic_increasing:
        ds = ds.sortby("z")
    if kelvin != 1:
        ds["signal_temperature"] = (kelvin * ds.signal_temperature).assign_attrs(units="K")
    if ds.z.size < 2 or not np.all(np.diff(ds.z.values) > 0):
        raise InputError("A training set needs two or more distinct redshifts. Remove any repeats.")
    for name in ["signal_temperature", *parameter_names(ds)]:
        if ds[name].dtype.kind not in "fiu":
            raise InputError(
                f"{name} is not numeric, so it cannot be a parameter. Drop it or make it a coordinate."
            )
        if (bad := np.nonzero(~np.isfinite(ds[name].values))[0]).size:
            raise InputError(f"{name} is not finite in model {bad[0]}. Drop the failed models.")
    return ds


def ranges(ds: xr.Dataset) -> Ranges:
    """Each parameter's range: that in its attributes `low`, `high` and `logged`, or else its extremes."""
    found = {}
    for name in parameter_names(ds):
        values, attrs = ds[name].values, ds[name].attrs
        if values.min() == values.max():
            raise InputError(f"{name} is {values.min():g} in every model. Drop it from the training set.")
        low, high = float(attrs.get("low", values.min())), float(attrs.get("high", values.max()))
        check_range(name, values, (low, high), "the range in its attributes")
        logged = bool(attrs.get("logged", False))
        if logged and low <= 0:
            raise InputError(
                f"{name} is logged but reaches {low:g}. Replace such values by a small positive one."
            )
        # A stated range outlives a selection of the models, but only the part they fill gets trained.
        scaled = np.log if logged else np.asarray
        gap = 20 / values.size * (scaled(high) - scaled(low))
        low = low if scaled(values.min()) - scaled(low) < gap else float(values.min())
        high = high if scaled(high) - scaled(values.max()) < gap else float(values.max())
        found[name] = (LogUniform if logged else Uniform)(low, high)
    return found


def logged_names(logged: Sequence[str | int], names: Sequence[str]) -> set[str]:
    """The names that `logged` gives, by name or by position."""
    by_key: dict[str | int, str] = {key: name for k, name in enumerate(names) for key in (k, name)}
    for key in logged:
        if key not in by_key:
            raise unknown("logged parameter", key, names)
    return {by_key[key] for key in logged}


def read_numbers(path: Path) -> Floats:
    """A text file of numbers with no header, as (row, column)."""
    with sources.blaming(path):
        text = sources.to_text(sources.read_bytes(path))
        return tables.block(text, 1, len(text.lstrip().partition("\n")[0].split())).T


def read_set(
    path: PathLike,
    *,
    z: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    logged: Sequence[str | int] | None = None,
    physics: str | astro.Physics | None = None,
) -> xr.Dataset:
    """Read a user's simulations.

    Parameters
    ----------
    path
        A NetCDF file laid out as by `training_set`, or a folder in globalemu's layout: `train_data.txt` and
        `train_labels.txt` in mK, and optionally `test_data.txt` and `test_labels.txt`, which stay held out.
    z, names
        The redshifts and parameter names of a folder, which stores neither.
    logged
        The parameters to take in the logarithm, by name or position.
    physics
        A name for what the simulations are of.
    """
    place = Path(path).expanduser()
    if place.is_dir():
        ds = _read_folder(place, z, names)
    elif z is not None or names is not None:
        raise InputError("z and names describe a globalemu folder. Leave them out for a NetCDF file.")
    else:
        with sources.blaming(place):
            ds = sources.read_netcdf(sources.read_bytes(place))
            ds = ds.set_coords([name for name in ("freq", "held_out") if name in ds])
    with sources.blaming(place):
        ds = checked(ds)
    if logged is not None:
        chosen = logged_names(logged, parameter_names(ds))
        ds = ds.assign(
            {name: ds[name].assign_attrs(logged=int(name in chosen)) for name in parameter_names(ds)}
        )
    return label(ds.assign_attrs(physics=str(physics or ds.attrs.get("physics", "unknown"))))


def _read_folder(folder: Path, z: ArrayLike | None, names: Sequence[str] | None) -> xr.Dataset:
    if z is None or names is None:
        raise InputError(
            f"{folder} stores neither its redshifts nor its parameters' names. Pass z= and names=."
        )
    axis = batches.coordinate("z", np.atleast_1d(in_units(z, "1", "z")))
    parts = []
    for part in ["train", *(["test"] if (folder / "test_data.txt").exists() else [])]:
        inputs, signals = (read_numbers(folder / f"{part}_{kind}.txt") for kind in ("data", "labels"))
        if inputs.shape != (len(signals), len(set(names))) or signals.shape[1] != axis.size:
            raise InputError(
                f"{folder}: {part}_data.txt is {inputs.shape} and {part}_labels.txt is {signals.shape}, for "
                f"{len(set(names))} names and {axis.size} redshifts. Each needs one row per signal, and "
                "one column per name or redshift."
            )
        variables: dict[str, Any] = {
            name: ("model", column) for name, column in zip(names, inputs.T, strict=True)
        }
        variables["signal_temperature"] = (("model", "z"), signals, {"units": "mK"})
        parts.append(
            xr.Dataset(variables, {"z": axis, "held_out": ("model", np.full(len(inputs), part == "test"))})
        )
    return xr.concat(parts, "model")
