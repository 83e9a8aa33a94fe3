"""Measurements as they are published: with unequal errors, as limits, and with a floor on their errors.

A Dataset holds `NAME` and `NAME_error`, and the three variables of `EXTRAS` where any point needs them.

    ln L = -pull^2 / 2 - ln(sqrt(2 pi) x mean error)
    pull = (model - value) / the error on the model's side

A limit has no pull on its allowed side, and no normalisation. One that has no error is taken as one
deviation from nothing: an upper limit u is 0 +- u, and a lower limit u on a fraction is 1 +- (1 - u).
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import ArrayLike

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, in_units

EXTRAS = {
    "asymmetry": "error above minus error below, over their sum",
    "limit": "1 for an upper limit, -1 for a lower limit, 0 for a detection",
    "floor": "least error, as a share of the value",
}


class Published(NamedTuple):
    """What a table states of its points. Each entry is one value for all, or one for each."""

    value: ArrayLike
    error: ArrayLike
    error_below: ArrayLike | None = None
    upper_limit: ArrayLike = False
    lower_limit: ArrayLike = False
    floor: ArrayLike = 0.0


class Likelihood(NamedTuple):
    """The arrays are (point). A precision is 1 / error."""

    centre: Floats
    precision_above: Floats
    precision_below: Floats
    log_normalisation: float

    def pulls(self, model: Array) -> Array:
        """How many errors the model lies above each point."""
        excess = model - self.centre
        return excess * jnp.where(excess > 0, self.precision_above, self.precision_below)


def one_each(shape: tuple[int, ...], **given: tuple[ArrayLike, str]) -> list[Floats]:
    """Each of the `given` values in its unit, with the `shape` of the points."""
    arrays = {name: in_units(value, unit, name) for name, (value, unit) in given.items()}
    if len(shape) > 1 or 0 in shape or any(each.shape not in (shape, (), (1,)) for each in arrays.values()):
        found = ", ".join(f"{name} {each.shape}" for name, each in arrays.items() if each.ndim)
        raise InputError(
            f"The shapes are {found}, for points {shape}. Give one value of each for every point."
        )
    return [np.resize(each, shape) for each in arrays.values()]


def variables(name: str, dims: tuple[str, ...], given: Published, attrs: Mapping[str, str]) -> xr.Dataset:
    """The `given` points, checked, as the variables of `name` along `dims`."""
    unit = attrs["units"]
    value = in_units(given.value, unit, name)
    if not dims and value.ndim:
        raise InputError(f"Give one {attrs['long_name']}; got {value}.")
    value = np.atleast_1d(value) if dims else value
    above, below, upper, lower, floor = one_each(
        value.shape,
        error=(given.error, unit),
        error_below=(given.error if given.error_below is None else given.error_below, unit),
        upper_limit=(given.upper_limit, "1"),
        lower_limit=(given.lower_limit, "1"),
        floor=(given.floor, "1"),
    )
    if not np.all(np.isin([upper, lower], (0, 1)) & (upper + lower < 2)):
        raise InputError("Mark each limit with True or 1, and as upper or lower but not both.")
    if not np.all((floor >= 0) & (floor <= 1)):
        raise InputError(f"floor is a share of each value, such as 0.2 for 20%; got {floor.max():g}.")
    limit = upper - lower
    # A limit needs only the error on the side that it forbids.
    own = np.nan_to_num(np.where(limit > 0, above, below), nan=0, posinf=np.inf)
    above, below = np.where(limit, own, above), np.where(limit, own, below)
    room = np.where(limit > 0, value, (1 - value) * (unit == "1"))
    positive = (np.minimum(above, below) > 0) | ((limit != 0) & (own == 0) & (room > 0))
    if (bad := ~(positive & np.isfinite(value + above + below))).any():
        raise InputError(
            f"Point {np.argmax(bad) + 1} of the {attrs['long_name']} needs a finite value and a positive "
            "error. Mark it as an upper limit if it is one."
        )
    error = (above + below) / 2
    extras = {"asymmetry": (above - error) / np.where(error > 0, error, 1), "limit": limit, "floor": floor}
    found = {
        name: (dims, value, dict(attrs)),
        f"{name}_error": (dims, error, {**attrs, "long_name": f"error of the {attrs['long_name']}"}),
    }
    for extra, values in extras.items():
        if values.any():
            found[f"{name}_{extra}"] = (dims, values, {"long_name": EXTRAS[extra], "units": "1"})
    return xr.Dataset(found)


def published(ds: xr.Dataset, name: str, *others: str) -> tuple[Published, list[xr.DataArray]]:
    """The points of `name` in `ds`, and the `others` for each. A grid becomes a list."""
    needed = [ds[each] for each in (name, f"{name}_error", *others)]
    # Joining Datasets with xarray leaves NaN where one lacked an extra.
    extras = [ds.get(f"{name}_{extra}", xr.DataArray(0.0)).fillna(0) for extra in EXTRAS]
    value, error, *rest = (
        xr.DataArray(each.values.ravel() if each.ndim else each.values, attrs=each.attrs)
        for each in xr.broadcast(*needed, *extras)
    )
    asymmetry, limit, floor = (each.values for each in rest[len(others) :])
    above, below = (error.copy(data=error.values * (1 + sign * asymmetry)) for sign in (1, -1))
    return Published(value, above, below, limit > 0, limit < 0, floor), rest[: len(others)]


def likelihood(ds: xr.Dataset, name: str) -> Likelihood:
    """The likelihood of the checked points of `name` in `ds`."""
    value, above, below, upper, lower, floor = map(np.ravel, published(ds, name)[0])  # type: ignore[arg-type]
    centre = np.where(above > 0, value, lower)
    above, below = (np.maximum(each + abs(value - centre), floor * abs(value)) for each in (above, below))
    detected = (above + below)[~(upper | lower)] / 2
    return Likelihood(centre, ~lower / above, ~upper / below, -np.log(np.sqrt(2 * np.pi) * detected).sum())
