"""A network analyser's sweep on a spectrometer's channels."""

import numpy as np
import xarray as xr
from scipy.interpolate import make_interp_spline

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, frequencies


def resample(values: xr.DataArray, freq: Floats) -> xr.DataArray:
    """`values` at `freq` by a spline. A reflection's delay is taken out first, which smooths it."""
    if values.dims != ("freq",):
        raise InputError(f"{values.name} is on {values.dims}, but must be on freq alone.")
    own, known = frequencies(values.freq), values.to_numpy()
    if not np.array_equal(own, freq):
        order = np.argsort(own)
        order = order[np.isfinite(known[order])]
        known = _interpolate(own[order], known[order], freq, str(values.name))
    return xr.DataArray(known, {"freq": freq}, "freq", name=values.name)


def _interpolate(own: Floats, known: np.ndarray, freq: Floats, name: str) -> np.ndarray:
    if own.size < 2:
        raise InputError(f"There are fewer than two frequencies in {name}, and not those of the spectra.")
    steps = np.diff(own)
    if freq.min() < own[0] - steps[0] / 2 or freq.max() > own[-1] + steps[-1] / 2:
        raise InputError(
            f"The channels span {freq.min():g} to {freq.max():g} MHz, but {name} only {own[0]:g} to "
            f"{own[-1]:g} MHz. Check that it is whole and belongs with these spectra, or keep to its band: "
            "give freq=(low, high) to the reader, or use .reach.select(freq=...)."
        )
    degree = 5 if own.size > 11 else min(3, own.size - 1)
    if known.dtype.kind != "c":
        return make_interp_spline(own, known, degree)(freq)
    turn = 1j * np.median(np.angle(known[1:] * known[:-1].conj()) / steps)
    return make_interp_spline(own, known * np.exp(-turn * own), degree)(freq) * np.exp(turn * freq)
