"""The steps that uneven flags leave in an average, where each channel has seen another mixture of skies.

Spectrum t is taken as T(f, t) = R(f) + X(f, t) c(t), with R free and shared, and X a power law times a
polynomial in ln f. Least squares gives each c. The steps are the sum over t of share(f, t) X (c(t) - c0),
where c0 is one mean of the c for all channels. Whatever the spectra have in common stays as it is.
"""

import numpy as np
import xarray as xr

from xr21cm.core.quantities import Floats
from xr21cm.spectra import averaging

INDEX = 2.5
# As many as a smooth foreground has by default, which therefore absorbs the noise in c0.
TERMS = 5
_SWEEPS = 8
_WORST_VARIANCE = 10  # of a spectrum's smooth part, over that with no flags, before it counts less in c0


def flag_steps(
    ds: xr.Dataset, values: xr.DataArray, weight: xr.DataArray, positions: np.ndarray
) -> xr.DataArray:
    """What to subtract from the weighted mean of `values` in each bin of `positions`, on (freq, lst)."""
    freq = averaging.channel_freq(ds).variable.astype(float)
    x = xr.ufuncs.log(freq / np.sqrt(freq.min() * freq.max()))
    powers = xr.Variable("term", np.arange(min(TERMS, 1 + ds.sizes["freq"] // 4)))
    basis = xr.ufuncs.exp(-INDEX * x) * (x / max(float(x.max()), 1e-9)) ** powers
    if "subchannel" in basis.dims:
        basis = xr.dot(ds.sky_fraction.variable, basis, dim="subchannel")
    count = int(positions.max()) + 1
    steps = xr.apply_ufunc(
        _steps_in_bins,
        values.variable,
        weight.variable,
        basis,
        kwargs={"positions": positions, "count": count},
        input_core_dims=[["freq", "lst"], ["freq", "lst"], ["freq", *{"lst"} & set(basis.dims), "term"]],
        output_core_dims=[["freq", "bin"]],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": {"bin": count}, "allow_rechunk": True},
    )
    return xr.DataArray(steps).rename(bin="lst")


def _steps_in_bins(
    values: Floats, weight: Floats, basis: Floats, positions: np.ndarray, count: int
) -> Floats:
    steps = np.zeros((len(values), count))
    for position in range(count):
        own = slice(None) if count == 1 else positions == position
        steps[:, position] = _steps(
            values[:, own], weight[:, own], basis[:, own] if basis.ndim > 2 else basis
        )
    return steps


def _steps(values: Floats, weight: Floats, basis: Floats) -> Floats | float:
    """The steps in one average of (channel, time) `values`. `basis` is (channel[, time], term)."""
    total = weight.sum(axis=1)
    overall = weight.sum(axis=0) / max(total.sum(), 1e-300)
    power = np.einsum("ft,ft", weight, weight)
    # The distance of the weights from a product of one for each channel and one for each time.
    if power - 2 * total @ weight @ overall + (total @ total) * (overall @ overall) <= 1e-11 * power:
        return 0.0
    design, scale = "ftk" if basis.ndim > 2 else "fk", 1 / np.where(total > 0, total, np.inf)

    def summed(subscripts: str, *operands: Floats) -> Floats:
        return np.einsum(subscripts.replace("X", design), *operands, optimize=True)

    normal = summed("ft,Xl->tkl", weight, basis[..., None] * basis[..., None, :])
    whole = normal.sum(axis=0)
    covariance = np.linalg.inv(normal + 1e-13 * np.trace(whole) * np.eye(len(whole)) / len(normal))
    weighted = np.where(weight > 0, values, 0)
    weighted *= weight
    projected, mean = summed("ft,X->tk", weighted, basis), weighted.sum(axis=1) * scale
    shared = np.zeros_like(total)
    for _ in range(_SWEEPS):
        explained = summed("ft,X->tk", weight, (basis.T * shared).T)
        coefficients = np.einsum("tkl,tl->tk", covariance, projected - explained)
        shared = mean - summed("ft,tk,X->f", weight, coefficients, basis) * scale
    # With the shares of the usual channel, the channels that no flag touches stay plain weighted means.
    probe = np.flatnonzero(total)[:: 1 + len(total) // 1024]
    shares = np.ma.median(np.ma.masked_equal(weight[probe] * scale[probe, None], 0), axis=0).filled(0)
    shares = np.minimum(shares, _WORST_VARIANCE * len(whole) / np.einsum("tkl,kl->t", covariance, whole))
    departures = coefficients - np.average(coefficients, axis=0, weights=shares)
    return summed("ft,tk,X->f", weight, departures, basis) * scale
