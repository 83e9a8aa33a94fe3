"""The span of time that each spectrum is an even average over: `time_start` to `time_end`.

Without them a spectrum is a snapshot at `time`. NaT says that it is an average, over an unknown span.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Times
from xr21cm.spectra import averaging
from xr21cm.spectra.averaging import BOUNDS

# Spectra further apart than this are more often averages than snapshots, and the two differ by kelvins.
WIDEST_SPACING = np.timedelta64(61, "m")
MAX_INSTANTS = 2_000_000
_BRIEF, _PER_NODE = 60.0, 600.0  # seconds: a span that its middle stands for, and each further node's share
_MOST_NODES = 16  # in one panel of the quadrature
_SECOND = np.timedelta64(1, "s")


class Instants(NamedTuple):
    """Times at which to evaluate a model, the sample that each is in, and the (sample, instant) averages."""

    times: Times
    sample: np.ndarray
    averages: sparse.csr_array


def are_sparse(times: Times) -> bool:
    return times.size > 1 and bool(np.median(np.diff(np.sort(times))) > WIDEST_SPACING)


def centred(ds: xr.Dataset, span: np.timedelta64) -> xr.Dataset:
    """`ds` with each spectrum an average over `span`, about its time."""
    times, half = ds.time.to_numpy(), span.astype("timedelta64[ns]") // 2
    return ds.assign_coords(time_start=("lst", times - half), time_end=("lst", times + half))


def _check_bounds(times: Times, start: Times, end: Times) -> None:
    if not ((start <= times + _SECOND) & (end >= times - _SECOND) & (start <= end)).all():
        raise InputError(
            "Each time must lie between its time_start and time_end. If you moved the times, move those too."
        )


def from_cf(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with its bounds as our coordinates, where it has them under our names or as CF's `bounds`."""
    for times in [each for each in ds.variables.values() if each.dtype.kind == "M"]:
        name = str(times.attrs.get("bounds", times.encoding.get("bounds")))
        if name in ds.variables and len(others := set(ds[name].dims) - set(times.dims)) == 1:
            ends = ds.variables[name].min(others), ds.variables[name].max(others)
            ds = ds.drop_vars(name).assign_coords(dict(zip(BOUNDS, ends, strict=True)))
    given = [name for name in BOUNDS if name in ds.variables]
    if given and (len(given) == 1 or any(ds[name].dtype.kind != "M" for name in given)):
        raise InputError("time_start and time_end must both be given, as UTC dates.")
    return ds.set_coords(given)


def check_known(ds: xr.Dataset) -> None:
    """Ask what the times of measured spectra stand for, where they do not say and it matters."""
    if BOUNDS[0] in ds.variables:
        unknown = any(np.isnat(ds[name].to_numpy()).any() for name in BOUNDS)
    else:
        unknown = are_sparse(ds.time.to_numpy()) and ds.antenna_temperature.attrs.get("source") != "simulated"
    if unknown:
        raise InputError(
            "These spectra may be snapshots or averages over time, whose models differ by kelvins. Say: "
            "span=0 for snapshots, or as in span='2h' for averages centred on their times. For other "
            "averages, give the data the coordinates time_start and time_end."
        )


def instants(ds: xr.Dataset) -> Instants:
    """Gauss-Legendre nodes across each sample's span, good to about 1e-7 for a wide beam."""
    times = start = end = averaging.sample_times(ds)
    if BOUNDS[0] in ds.variables or f"sample_{BOUNDS[0]}" in ds.variables:
        start, end = (averaging.sample_times(ds, name) for name in BOUNDS)
        _check_bounds(times, start, end)
    seconds = (end - start) / _SECOND
    counts = np.where(seconds > _BRIEF, 1 + np.ceil(seconds / _PER_NODE), 1).astype(int)
    panels = -(-counts // _MOST_NODES)
    orders = -(-counts // panels)
    sizes = panels * orders
    if sizes.sum() > MAX_INSTANTS:
        raise InputError(
            f"The spans need over {MAX_INSTANTS:,} times of the model. Check that they are right."
        )
    sample = np.repeat(np.arange(times.size), sizes)
    panel, node = np.divmod(np.arange(sample.size) - (np.cumsum(sizes) - sizes)[sample], orders[sample])
    rules = np.zeros((2, _MOST_NODES + 1, _MOST_NODES))
    for order in np.unique(orders):
        rules[:, order, :order] = np.polynomial.legendre.leggauss(order)
    places, weights = rules[:, orders[sample], node]
    fractions = (panel + (places + 1) / 2) / panels[sample]
    averages = sparse.csr_array((weights / 2 / panels[sample], (sample, np.arange(sample.size))))
    return Instants(start[sample] + (end - start)[sample] * fractions, sample, averages)
