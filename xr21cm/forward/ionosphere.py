"""A stratified ionosphere: a D layer that absorbs and emits, and a parabolic F layer that refracts.

The layers and the absorption are those of Shen et al. (arXiv:2011.10517). Rays follow Snell's law for
spherical shells, and keep their brightness, which that paper's do not.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr
from scipy import constants

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, in_units, instant
from xr21cm.core.settings import with_defaults
from xr21cm.forward.operator import Antenna, Distorted
from xr21cm.spectra import averaging

EARTH_RADIUS = 6371e3  # m
D_LAYER = (60e3, 90e3)  # m
F_LAYER = (200e3, 400e3)  # m
# Each setting's default, unit and meaning.
SETTINGS = {
    "d_density": (2.5e8, "m-3", "electron density of the D layer"),
    "f_density": (5e11, "m-3", "peak electron density of the F layer"),
    "collision_freq": (10.0, "MHz", "electron collision frequency of the D layer"),
    "electron_temperature": (800.0, "K", "electron temperature of the D layer"),
}
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(16)


def ionosphere_variables(given: object, times: np.ndarray) -> xr.Dataset:
    """The settings, on a time axis of their own that no average of the data touches."""
    if not isinstance(given, Mapping | bool | np.bool_):
        raise InputError(f"ionosphere must be True, or a dict of any of {', '.join(SETTINGS)} and time.")
    chosen = with_defaults(
        "ionosphere", given, {**{k: each[0] for k, each in SETTINGS.items()}, "time": None}
    )
    if chosen["time"] is not None:
        own = np.array([instant(each, "The ionosphere's time") for each in np.ravel(chosen["time"])])
        if not (own.size and (np.diff(own) > np.timedelta64(0, "s")).all()):
            raise InputError("The ionosphere's time must rise. Sort it, and remove repeats.")
        times = own
    found = xr.Dataset()
    for name, (_, unit, meaning) in SETTINGS.items():
        values = in_units(chosen[name], unit, name)
        if values.shape not in ((), times.shape) or not (np.isfinite(values) & (values >= 0)).all():
            raise InputError(
                f"{name} must be zero or more, in {unit}: one value, or one for each of {times.size} times."
            )
        found[f"ionosphere_{name}"] = (
            ("ionosphere_time",) * values.ndim,
            values,
            {"long_name": meaning, "units": unit},
        )
    return found.assign_coords(ionosphere_time=times).sortby("ionosphere_time") if found.dims else found


def has_ionosphere(ds: xr.Dataset) -> bool:
    return "ionosphere_d_density" in ds.variables


def conditions(ds: xr.Dataset) -> Floats:
    """The (sample, setting) values, linear in time between those that were given."""
    times = averaging.sample_times(ds)
    settings = [ds[f"ionosphere_{name}"].to_numpy() for name in SETTINGS]
    if "ionosphere_time" not in ds.dims:
        return np.tile(settings, (times.size, 1))
    wanted, known = (
        (each - times[0]) / np.timedelta64(1, "s") for each in (times, ds.ionosphere_time.to_numpy())
    )
    if wanted.min() < known[0] - 1 or wanted.max() > known[-1] + 1:
        raise InputError("The ionosphere's time must cover every sample. Extend it, or select fewer times.")
    return np.column_stack(
        [np.interp(wanted, known, np.broadcast_to(each, known.shape)) for each in settings]
    )


def under_one_ionosphere(parts: list[xr.Dataset]) -> list[xr.Dataset]:
    """`parts` with one table of conditions, which holds each one's own at its samples."""
    if not all(map(has_ionosphere, parts)):
        return parts
    values = np.concatenate([conditions(ds) for ds in parts])
    settings = {
        name: each if np.ptp(each) else each[0] for name, each in zip(SETTINGS, values.T, strict=True)
    }
    table = ionosphere_variables(settings, np.concatenate([averaging.sample_times(ds) for ds in parts]))
    return [ds.drop_dims("ionosphere_time", errors="ignore").assign(table.data_vars) for ds in parts]


def _plasma_share(freq: Floats, density: float) -> Floats:
    """The square of the plasma frequency over `freq` in MHz."""
    return density * constants.e**2 / (constants.m_e * constants.epsilon_0) / (2e6 * np.pi * freq) ** 2


def transmission(freq: Floats, theta: Floats, density: float, collision_freq: float) -> Floats:
    """The share of the power that crosses the D layer, at MHz and zenith angles in radians."""
    height = np.mean(D_LAYER) / EARTH_RADIUS
    path = np.ptp(D_LAYER) * (1 + height) / np.sqrt(np.cos(theta) ** 2 + 2 * height)
    damping = _plasma_share(freq, density) * collision_freq / (1 + (collision_freq / freq) ** 2)
    return np.exp(-2e6 * np.pi * damping * path / constants.c)


def deviation(freq: Floats, theta: Floats, density: float) -> Floats:
    """How much farther from the zenith a source is than its apparent `theta`, in radians."""
    radius = 1 + (np.mean(F_LAYER) + np.ptp(F_LAYER) / 2 * _NODES) / EARTH_RADIUS
    sine = np.sin(theta)[..., None]
    in_vacuum = radius**2 - sine**2
    in_plasma = in_vacuum - radius**2 * _plasma_share(freq, density)[..., None] * (1 - _NODES**2)
    if in_plasma.min() < 0.2 * in_vacuum.min():
        raise InputError(
            f"At {freq.min():g} MHz the F layer nearly reflects low rays, which this model cannot follow. "
            "Drop the lowest channels, or lower f_density."
        )
    turning = sine / radius * (in_plasma**-0.5 - in_vacuum**-0.5)
    return turning @ _NODE_WEIGHTS * np.ptp(F_LAYER) / 2 / EARTH_RADIUS


def _at_angles(power: Floats, theta: Floats, wanted: Floats) -> Floats:
    """(theta, phi, channel) `power` at other zenith angles.

    The shifts are under a step of the grid, so straight lines would misjudge the slope by a few percent.
    """
    row = np.clip(np.searchsorted(theta, wanted) - 1, 0, theta.size - 2)
    after, before = wanted - theta[row], theta[row + 1] - wanted
    bend = np.gradient(np.gradient(power, theta, axis=0), theta, axis=0)
    straight = np.take_along_axis(power, row, 0) * before + np.take_along_axis(power, row + 1, 0) * after
    return np.maximum(straight / (before + after) - np.take_along_axis(bend, row, 0) * before * after / 2, 0)


def _distorted(
    antenna: Antenna, freq: Floats, d_density: float, f_density: float, collisions: float
) -> Distorted:
    distinct, channel = np.unique(freq, return_inverse=True)
    theta = antenna.theta[:, None]
    power = antenna.power.reshape(theta.size, -1, freq.size)
    fine = np.linspace(0, np.pi, 1441)
    true = fine[:, None] + deviation(distinct, np.minimum(fine, np.pi / 2)[:, None], f_density)
    apparent = np.column_stack([np.interp(antenna.theta, each, fine) for each in true.T])
    # A ray keeps its brightness, so the beam thins where its solid angle is stretched.
    edges = np.minimum(true, np.pi - 1e-9)
    thinning = np.diff(np.cos(fine))[:, None] / np.minimum(np.diff(np.cos(edges), axis=0), -1e-12)
    # Rays from below the horizontal are blocked, so their values only continue the last one above it.
    above = slice(fine.size // 2)
    middles = (fine[1:] + fine[:-1]) / 2
    thinning = np.column_stack(
        [np.interp(at, middles[above], each[above]) for at, each in zip(apparent.T, thinning.T, strict=True)]
    )
    refracted = _at_angles(power, antenna.theta, apparent[:, None, channel])
    refracted *= (thinning * transmission(distinct, apparent, d_density, collisions))[:, None, channel]
    dimmed = power * transmission(distinct, theta, d_density, collisions)[:, None, channel]
    return Distorted(dimmed.reshape(antenna.power.shape), refracted.reshape(antenna.power.shape))


def distortions(antenna: Antenna, freq: Floats, settings: Floats) -> Iterator[Distorted]:
    """The beam above the ionosphere for each row of `conditions`. `freq` has one entry for each channel."""
    previous = None
    for current in map(tuple, settings[:, :3]):
        if current != previous:
            previous, beam = current, _distorted(antenna, freq, *current)
        yield beam
