"""An observation whose antenna or surroundings are not the stated ones."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy import sparse
from scipy.interpolate import make_interp_spline

from xr21cm.core.quantities import Floats
from xr21cm.forward.budget import Budget
from xr21cm.forward.ionosphere import has_ionosphere

Errors = Mapping[str, float]
_IONOSPHERE = ("ionosphere_d_density", "ionosphere_f_density", "ionosphere_electron_temperature")
_STEPS = {"theta": 2.0, "phi": 4.0}  # degrees, of a thinned beam


def beam_deviations(budget: Budget) -> dict[str, float]:
    """The prior deviation of each error of the antenna that is not zero."""
    deviations = {
        "turn": budget.turn,
        "tilt_east": budget.tilt,
        "tilt_north": budget.tilt,
        "size": budget.size,
        "beam_width": budget.beam_width,
    }
    return {name: each for name, each in deviations.items() if each}


def surroundings_deviations(ds: xr.Dataset, budget: Budget) -> dict[str, float]:
    """As `beam_deviations`, for whatever `ds` states of the ground, the horizon and the ionosphere."""
    deviations = {
        "ground": budget.ground * ("ground_temperature" in ds.variables),
        "reflectivity": budget.reflectivity * ("ground_reflectivity" in ds.variables),
        **dict.fromkeys(
            ("horizon", "horizon_east", "horizon_north"),
            budget.horizon * ("horizon_altitude" in ds.variables),
        ),
        **dict.fromkeys(_IONOSPHERE, budget.ionosphere * has_ionosphere(ds)),
    }
    return {name: each for name, each in deviations.items() if each}


def with_surroundings(ds: xr.Dataset, errors: Errors) -> xr.Dataset:
    """`ds` with those of the `errors` that `surroundings_deviations` names."""
    changed = {name: ds[name] * np.exp(errors[name]) for name in _IONOSPHERE if name in errors}
    if "ground" in errors:
        changed["ground_temperature"] = ds.ground_temperature + errors["ground"]
    if "reflectivity" in errors:
        changed["ground_reflectivity"] = (ds.ground_reflectivity * np.exp(errors["reflectivity"])).clip(max=1)
    if any(name.startswith("horizon") for name in errors):
        azimuth = np.radians(ds.azimuth)
        shapes = {"horizon": 1, "horizon_east": np.sin(azimuth), "horizon_north": np.cos(azimuth)}
        rise = sum(errors.get(name, 0) * shape for name, shape in shapes.items())
        changed["horizon_altitude"] = ds.horizon_altitude + rise
    return ds.assign(changed)


def any_ground(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with its ground removed if none is stated, since a moved beam or horizon may just touch it."""
    return ds if "ground_temperature" in ds.variables else ds.assign(ground_removed=1)


def thinned(power: xr.DataArray) -> xr.DataArray:
    """A beam on no finer a grid than its errors need. The horizon and both ends of theta stay."""
    kept = {}
    for dim, step in _STEPS.items():
        angles = power[dim].to_numpy()
        first = np.diff(np.floor(angles / step + 1e-6), prepend=-np.inf) > 0
        kept[dim] = first | ((dim == "theta") & (angles == angles[-1]))
    below = power.theta.to_numpy() > 90
    if 90 in power.theta and power.chunks is None and not power.isel(theta=below).to_numpy().any():
        kept["theta"] &= ~below
    return power.isel(kept)


def _cubic(nodes: Floats, wanted: Floats) -> tuple[NDArray[np.int_], Floats]:
    """The four nearest `nodes` of each `wanted` value, and their Lagrange weights."""
    count = min(4, nodes.size)
    near = np.clip(np.searchsorted(nodes, wanted) - 2, 0, nodes.size - count)[:, None] + np.arange(count)
    at, weights = nodes[near], np.ones(near.shape)
    for own, other in np.argwhere(~np.eye(count, dtype=bool)):
        weights[:, own] *= (wanted - at[:, other]) / (at[:, own] - at[:, other])
    return near, weights


def _rotation(theta: Floats, phi: Floats, errors: Errors) -> sparse.csr_array:
    """The matrix that turns and tilts a pattern on the flattened (theta, phi) grid, in degrees."""
    zenith, around = (np.radians(each).ravel() for each in np.meshgrid(theta, phi, indexing="ij"))
    directions = np.column_stack([np.sin(zenith) * np.cos(around), np.sin(zenith) * np.sin(around)])
    axis = np.radians([-errors.get("tilt_north", 0), errors.get("tilt_east", 0), errors.get("turn", 0)])
    from scipy.spatial.transform import Rotation

    east, north, up = (
        np.column_stack([directions, np.cos(zenith)]) @ Rotation.from_rotvec(axis).as_matrix()
    ).T
    rows, down = _cubic(theta, np.minimum(np.degrees(np.arccos(up.clip(-1, 1))), theta[-1]))
    source = (np.degrees(np.arctan2(north, east)) - phi[0]) % 360 + phi[0]
    columns, across = _cubic(np.concatenate([phi - 360, phi, phi + 360]), source)
    cells = rows[:, :, None] * phi.size + columns[:, None] % phi.size
    starts = np.arange(0, cells.size + 1, cells[0].size)
    weights = down[:, :, None] * across[:, None]
    return sparse.csr_array((weights.ravel(), cells.ravel(), starts), (zenith.size, zenith.size))


def true_beams(power: Floats, freq: Floats, theta: Floats, phi: Floats, worlds: list[Errors]) -> Floats:
    """(*freq.shape, theta, phi) `power` under each world's errors, which `beam_deviations` names."""
    distinct, first, channel = np.unique(freq, return_index=True, return_inverse=True)
    stated = power.reshape(freq.size, theta.size, phi.size)[first]
    # A beam that stops at the horizon still stops there when it is tilted.
    rows = np.count_nonzero(theta <= 90) if not stated[:, theta > 90].any() else theta.size
    stated = stated[:, :rows].reshape(distinct.size, -1)
    spline = None
    if distinct.size > 1 and any("size" in each for each in worlds):
        spline = make_interp_spline(distinct, stated, min(5, distinct.size - 1))
    beams = np.zeros((len(worlds), *power.shape))
    for beam, errors in zip(beams, worlds, strict=True):
        own = spline(distinct * np.exp(errors["size"])) if spline and "size" in errors else stated
        taper = np.exp(-errors.get("beam_width", 0) * np.sin(np.radians(theta[:rows])) ** 2)
        own = own * np.repeat(taper, phi.size)
        if errors.keys() & {"turn", "tilt_east", "tilt_north"}:
            own = own @ _rotation(theta[:rows], phi, errors).T
        beam[..., :rows, :] = np.maximum(own, 0).reshape(-1, rows, phi.size)[channel.reshape(freq.shape)]
    return beams
