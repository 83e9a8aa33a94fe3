"""The beam Dataset: directivity on a (freq, theta, phi) grid."""

import warnings

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, frequencies, in_units

MAX_VALUES = 500_000_000
_ANGLE_TOLERANCE = 1e-4  # degrees
_LAZY_VALUES = 2**24  # a larger beam is interpolated in runs of channels, as they are needed
_WIDEST_GAP = 5.0  # MHz


def from_grid(directivity: ArrayLike, *, freq: ArrayLike, theta: ArrayLike, phi: ArrayLike) -> xr.Dataset:
    """A beam from linear power on a grid. Each channel is scaled to integrate to 4 pi.

    Parameters
    ----------
    directivity
        Linear power of shape (freq, theta, phi), in any normalisation.
    freq
        MHz, in any order.
    theta
        Degrees from the zenith, in any order, from 0 to 90 or beyond. There is no power past the last.
    phi
        Degrees from east toward north, in any order, around the whole circle. 360 may repeat 0.
    """
    freq = frequencies(freq)
    theta, phi = in_units(theta, "degree", "theta"), in_units(phi, "degree", "phi")
    shape = (freq.size, theta.size, phi.size)
    if np.shape(directivity) != shape or theta.ndim != 1 or phi.ndim != 1:
        raise InputError(
            f"directivity has shape {np.shape(directivity)}, but (freq, theta, phi) have lengths {shape}."
        )
    if np.prod(shape) > MAX_VALUES:
        raise InputError(f"The beam has over {MAX_VALUES:,} values. Use a coarser grid or fewer channels.")
    if np.iscomplexobj(directivity):
        raise InputError("directivity is complex. Give power: the squared magnitude of the field.")
    unit = str(getattr(directivity, "unit", getattr(directivity, "units", "")))
    if unit.lower().startswith("db"):
        raise InputError(f"directivity is in {unit}. Give linear power: 10**(dB / 10).")
    if isinstance(directivity, xr.DataArray) and set(directivity.dims) == {"freq", "theta", "phi"}:
        directivity = directivity.transpose("freq", "theta", "phi")
    power = np.asarray(np.ma.filled(np.ma.asarray(directivity, dtype=np.float64), np.nan))
    by_freq, by_theta = np.argsort(freq), np.argsort(theta)
    # Folding a repeated 360-degree column onto 0 keeps the first of the two.
    folded, by_phi = np.unique(np.round(phi, 6) % 360, return_index=True)
    check_angles(theta[by_theta], folded)
    check_power(power)
    for axis, order in enumerate((by_freq, by_theta, by_phi)):
        if not np.array_equal(order, np.arange(power.shape[axis])):
            power = power.take(order, axis)
    total = np.tensordot(power, solid_angles(theta[by_theta], folded), 2)
    if not total.all():
        raise InputError(
            f"The beam has no power at {freq[by_freq][total.argmin()]:g} MHz. Drop that channel."
        )
    beam = xr.Dataset(
        {"directivity": (("freq", "theta", "phi"), power * (4 * np.pi / total)[:, None, None])},
        coords={"freq": freq[by_freq], "theta": theta[by_theta], "phi": folded},
    )
    return label(beam)


def check_power(power: Floats) -> None:
    """Refuse values that cannot be linear power."""
    if not np.isfinite(power).all():
        raise InputError("directivity has NaN or infinite values. Fill them; use 0 where there is no power.")
    if power.min() < 0:
        raise InputError(
            f"directivity has negative values, down to {power.min():.3g}. If it is in dB, pass 10**(dB / 10)."
        )


def check_angles(theta: Floats, phi: Floats) -> None:
    """Refuse ascending axes that do not cover the upper hemisphere."""
    covers = abs(theta[0]) < _ANGLE_TOLERANCE and 90 - _ANGLE_TOLERANCE < theta[-1] < 180 + _ANGLE_TOLERANCE
    if not (covers and (np.diff(theta) > 0).all()):
        raise InputError(
            f"theta spans {theta[0]:g} to {theta[-1]:g}. It must rise without repeats from 0 at the zenith "
            "to between 90 and 180, in degrees."
        )
    gaps = np.diff(phi, append=phi[0] + 360)
    if not (gaps.min() > 0 and gaps.max() < 3 * np.median(gaps) and (gaps.max() <= 120 or phi.size == 1)):
        raise InputError(
            f"phi spans {phi[0]:g} to {phi[-1]:g} with a gap of {gaps.max():g}. It must rise around the "
            "whole circle, in degrees."
        )


def solid_angles(theta: Floats, phi: Floats) -> Floats:
    """Trapezoid weights in steradians on an ascending (theta, phi) grid."""
    steps = np.diff(np.radians(theta), prepend=np.radians(theta[0]), append=np.radians(theta[-1]))
    gaps = np.radians(np.diff(phi, append=phi[0] + 360))
    return np.outer(np.sin(np.radians(theta)) * (steps[:-1] + steps[1:]) / 2, (gaps + np.roll(gaps, 1)) / 2)


def at_frequencies(beam: xr.Dataset, freq: Floats) -> xr.DataArray:
    """The directivity at ascending `freq`, by a cubic spline between the beam's own channels."""
    directivity = beam.directivity.transpose("freq", "theta", "phi").sortby("freq")
    own = frequencies(directivity.freq)
    nearest = np.searchsorted((own[1:] + own[:-1]) / 2, freq)
    # The tolerance lets an axis that passed through float32 match.
    matched = np.isclose(own[nearest], freq, rtol=2e-7, atol=0)
    if matched.all():
        return directivity.isel(freq=nearest).assign_coords(freq=freq)
    if (~matched & ((freq < own[0]) | (freq > own[-1]))).any():
        raise InputError(
            f"freq spans {freq[0]:g} to {freq[-1]:g} MHz, but the beam covers only {own[0]:g} to "
            f"{own[-1]:g} MHz and is never extrapolated. Select channels inside that band."
        )
    above = np.searchsorted(own, freq[~matched])
    if (gap := (own[above] - own[above - 1]).max()) > _WIDEST_GAP:
        warnings.warn(
            f"The beam is interpolated across a gap of {gap:g} MHz, which can hide kelvins of its "
            "chromaticity. Solve it at more frequencies, or use its own.",
            stacklevel=3,
        )
    from scipy.interpolate import make_interp_spline

    spline, pattern = (
        make_interp_spline(own, directivity.to_numpy(), min(3, own.size - 1)),
        directivity.shape[1:],
    )

    def evaluate(channels: Floats) -> Floats:
        # A spline can dip just below zero beside a null.
        return np.maximum(spline(channels), 0)

    if freq.size * np.prod(pattern) <= _LAZY_VALUES:
        power = evaluate(freq)
    else:
        import dask.array

        runs = dask.array.from_array(
            freq, chunks=2 ** int(_LAZY_VALUES / 16 // np.prod(pattern)).bit_length()
        )
        power = runs.map_blocks(
            evaluate, new_axis=[1, 2], chunks=(*runs.chunks, *pattern), meta=np.empty((0, 0, 0))
        )
    coords = {"freq": freq, "theta": directivity.theta, "phi": directivity.phi}
    return xr.DataArray(power, coords, directivity.dims, attrs=directivity.attrs)
