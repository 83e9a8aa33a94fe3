"""How results spell an antenna. Inside a fit it is an `owner`: its position among several, or else None."""

import itertools
from collections.abc import Hashable, Iterable, Sequence

import xarray as xr


def owners(count: int) -> list[int | None]:
    return [None] if count == 1 else list(range(count))


def key(name: str, owner: int | None) -> str:
    """A parameter among a likelihood's values, and among a posterior's priors."""
    return name if owner is None else f"{name}@{owner}"


def column(name: str, owner: int | None) -> str:
    """A parameter along a posterior's `parameter`."""
    return name if owner is None else f"{name}_antenna{owner}"


def variable(name: Hashable, owner: int | None) -> str:
    """A variable or a dimension of a result."""
    return f"{name}" if owner is None else f"{name}_{owner}"


def suffixes(count: int) -> list[str]:
    return [variable("", owner) for owner in owners(count)]


def owned(ds: xr.Dataset, owner: int | None, names: Iterable[Hashable]) -> xr.Dataset:
    """`ds` with these `names` spelt as one antenna's."""
    return ds.rename({name: variable(name, owner) for name in names})


def together(parts: Sequence[xr.Dataset]) -> xr.Dataset:
    """One Dataset with each antenna's variables and channels under its position."""
    renamed = [
        owned(ds, owner, {*ds.data_vars, "freq"} & set(ds.variables))
        for ds, owner in zip(parts, owners(len(parts)), strict=True)
    ]
    return xr.merge(renamed, compat="override", join="exact", combine_attrs="override")


def each_antenna(result: xr.Dataset) -> list[xr.Dataset]:
    """`result` for each of its antennas, with that one's variables under their plain names."""
    views = []
    for owner in itertools.takewhile(lambda k: variable("freq", k) in result.dims, itertools.count()):
        suffix, names = variable("", owner), map(str, {*result.variables, *result.dims})
        plain = {name: name.removesuffix(suffix) for name in names if name.endswith(suffix)}
        # A user's parameters may be named a and a_1.
        own = result.rename({old: new for old, new in plain.items() if new not in result.variables})
        views.append(own.isel(antenna=owner, missing_dims="ignore"))
    return views or [result]
