"""A sky from maps at many frequencies."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, frequencies
from xr21cm.sky.departure import SPLINE_DEGREE, Nodes, with_departure
from xr21cm.sky.low_rank import Pixels, factorise
from xr21cm.sky.maps import checked_emission, from_index, from_maps, stacked, uniform_if_rounding

REFERENCE_FREQ = 230.0  # MHz, as in Tutt et al. 2026
INDEX_BAND = (50.0, 200.0)
# In ln T, for the worst pixel. It is just above the rounding of single precision, which needs no modes.
_TOLERANCE = 5e-8


def from_cube(
    maps: ArrayLike,
    freq: ArrayLike | None = None,
    *,
    frame: str,
    order: str,
    includes_cmb: bool,
    degree: int | None = None,
) -> xr.Dataset:
    """A sky with any smooth spectrum in each pixel, from HEALPix maps at two or more frequencies.

    ln T is a spline in ln freq through the maps. Two maps give a power law and three a curved one, which
    extend to any frequency; more must span the band. The sky is referred to the map nearest 230 MHz, or to
    the first of two, and `spectral_index` is the slope from 50 to 200 MHz.

    Parameters
    ----------
    maps
        Brightness temperature in K, on (freq, pixel).
    freq
        MHz, in any order. A DataArray brings its own.
    frame, order, includes_cmb
        As for `from_maps`.
    degree
        From 1 to 5: fit a polynomial in ln freq to ln T, in place of the spline. Use it for surveys, whose
        calibration errors a spline would follow.
    """
    if isinstance(maps, xr.DataArray) and "freq" in maps.dims:
        maps, freq = maps.transpose("freq", ...), maps.coords.get("freq") if freq is None else freq
    if freq is None:
        raise InputError("Give freq, the frequency of each map in MHz.")
    freq = frequencies(freq)
    names = [f"The map at {one:g} MHz" for one in freq]
    layers = list(maps) if np.iterable(maps) else []
    if len(layers) != freq.size or freq.size < 2:
        raise InputError(
            f"maps must be on (freq, pixel) with two frequencies or more; it has {len(layers)} rows for "
            f"{freq.size} frequencies. For one map, use sky.from_index."
        )
    if degree is not None and degree not in range(1, min(freq.size - 1, SPLINE_DEGREE) + 1):
        raise InputError(f"degree must be from 1 to {min(freq.size - 1, SPLINE_DEGREE)}; got {degree!r}.")
    if freq.size == 2:
        return from_maps(layers[0], layers[1], freq, frame=frame, order=order, includes_cmb=includes_cmb)
    ascending = np.argsort(freq)
    cube = stacked([checked_emission(layers[k], names[k], includes_cmb) for k in ascending])
    freq, blank = freq[ascending], cube[0] == 0
    cube[:, blank] = cube.mean(axis=1, keepdims=True) if not blank.all() else (freq[:, None] / 100) ** -2.5
    logarithm = np.log(cube, out=cube)
    _check_fading(logarithm, freq)
    if degree is None:
        _check_smooth(logarithm, freq)
    else:
        logarithm, freq = _fitted(logarithm, freq, int(degree))
    nodes, reference = (
        Nodes(freq, np.zeros(freq.size, bool)),
        freq[np.abs(np.log(freq / REFERENCE_FREQ)).argmin()],
    )
    return from_spectra(lambda pixels: logarithm[:, pixels].T, nodes, reference, ~blank, frame, order)


def from_spectra(
    log_emission: Callable[[Pixels], Floats],
    nodes: Nodes,
    reference: float,
    shining: ArrayLike,
    frame: str,
    order: str,
) -> xr.Dataset:
    """A sky from a function that gives ln T without the CMB, on (pixel, node). `reference` is a node.

    `shining` says of each pixel whether it emits at all.
    """
    count, at = np.size(shining), int(np.abs(nodes.freq - reference).argmin())
    log_x, slope = np.log(nodes.freq / reference), _slope_weights(nodes)
    emission, index = np.empty(count), np.empty(count)

    def departure(pixels: Pixels) -> Floats:
        values = log_emission(pixels)
        emission[pixels], index[pixels] = np.exp(values[:, at]), -values @ slope
        return values - values[:, at, None] + index[pixels, None] * log_x

    maps, spectra, _ = factorise(departure, count, _TOLERANCE)
    emission, index = emission * np.asarray(shining), uniform_if_rounding(index)
    sky = from_index(emission, index, freq=reference, frame=frame, order=order, includes_cmb=False)
    return with_departure(sky, maps, spectra, nodes) if len(spectra) else sky


def _slope_weights(nodes: Nodes) -> Floats:
    """Weights on the nodes for the least-squares slope over the band, or over them all if they miss it."""
    low, high = np.clip(INDEX_BAND, *nodes.freq[[0, -1]])
    if high < 1.2 * low:
        low, high = nodes.freq[[0, -1]]
    freq = np.geomspace(low, high, 33)
    centred = np.log(freq) - np.log(freq).mean()
    return nodes.interpolate(np.eye(nodes.freq.size), freq) @ centred / (centred @ centred)


def _fitted(logarithm: Floats, freq: Floats, degree: int) -> tuple[Floats, Floats]:
    """The least-squares polynomial of (freq, pixel) values, at just enough frequencies to fix it."""
    low, high = np.log(freq[[0, -1]])
    scaled, nodes = (2 * np.log(freq) - low - high) / (high - low), chebyshev.chebpts2(degree + 1)
    weights = chebyshev.chebvander(nodes, degree) @ np.linalg.pinv(chebyshev.chebvander(scaled, degree))
    return weights @ logarithm, np.exp((low + high + nodes * (high - low)) / 2)


def _check_fading(logarithm: Floats, freq: Floats) -> None:
    """Refuse a map that lies far from the others' trend, as one in another unit or out of order does."""
    level, log_freq = logarithm.mean(axis=1), np.log(freq)
    excess = np.diff(level) - np.median(np.diff(level) / np.diff(log_freq)) * np.diff(log_freq)
    k = int(np.abs(excess).argmax())
    if abs(excess[k]) > np.log(2) + 1.5 * (log_freq[k + 1] - log_freq[k]):
        raise InputError(
            f"From {freq[k]:g} to {freq[k + 1]:g} MHz the maps change by a factor of "
            f"{np.exp(level[k + 1] - level[k]):.3g}, far from their trend. Check their units and frequencies."
        )


def _check_smooth(logarithm: Floats, freq: Floats) -> None:
    """Refuse maps between which a spline swings much further from a parabola than they do themselves."""
    sample = logarithm[:, :: max(logarithm.shape[1] // 3000, 1)]
    between = np.sqrt(freq[1:] * freq[:-1])
    parabolas = np.vander(np.log(freq / freq[0]), 3)
    rough = (sample - parabolas @ np.linalg.pinv(parabolas) @ sample).T
    swing = np.sqrt(np.mean(Nodes(freq, np.zeros(freq.size, bool)).interpolate(rough, between) ** 2, axis=0))
    if swing.max() > 0.02 + 3 * np.sqrt(np.mean(rough**2, axis=0)).max():
        raise InputError(
            f"The maps do not lie on smooth spectra: a spline through them swings by {swing.max():.2g} in "
            f"ln T near {between[swing.argmax()]:.0f} MHz. Pass degree=2 to fit a curved power law."
        )
