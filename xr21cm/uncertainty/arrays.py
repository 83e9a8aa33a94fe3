"""Computed Datasets with their error modes, as the arrays of the model."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.forward.budget import PIVOT, Budget, budget_of, check_one_sky, log_freq, ripples
from xr21cm.spectra import averaging
from xr21cm.uncertainty import fields
from xr21cm.uncertainty.model import PRODUCT_TERMS, Antenna, Mask, powers
from xr21cm.uncertainty.prior import PRODUCTS, ROOM, Prior

NEEDED = ("stated_emission", "sky_fraction", "offset", "cell_kernel", "mode_kernel", "mode_offset")
_ROOM_DEPTH = 0.05  # K: the deviation of each bump
_ROOM_BUMPS = (25, 8)  # across the band
# The deviation of u is what the instrument's own products give, and a share of that of the sky's brightness.
_OWN_PRODUCTS, _WITHIN_A_PATCH = 0.016, 0.2
_SECOND_ORDER = 3  # times more, since it also stands for the third


def _per_datum(ds: xr.Dataset, values: xr.DataArray, *rest: str) -> Floats:
    """`values` on (datum, *rest), with 0 for any that are not finite."""
    sizes = {dim: ds.sizes.get(dim, 1) for dim in ("freq", "lst", *rest)}
    if extra := set(values.dims) - set(sizes):
        raise InputError(f"{values.name} has the unexpected dimensions {extra}. Select one entry of each.")
    array = values.variable.set_dims(sizes).to_numpy()
    array = array.reshape(sizes["freq"] * sizes["lst"], *array.shape[2:])
    broken = ~np.isfinite(array.sum(axis=tuple(range(1, array.ndim))))
    if not broken.any():
        return array
    if _per_datum(ds, averaging.data_weights(ds))[broken].any() and values.name != "antenna_temperature":
        raise InputError(f"{values.name} is NaN or infinite where the data are not flagged. Make it again.")
    return np.nan_to_num(array, posinf=0, neginf=0)


def _room(ds: xr.Dataset) -> dict[str, Floats]:
    """Gaussian bumps of two widths, as the antenna would see them."""
    freq = _per_datum(ds, averaging.channel_freq(ds), "subchannel").astype(float)
    seen, bumps = _per_datum(ds, ds.sky_fraction, "subchannel"), {}
    for name, count in zip(ROOM, _ROOM_BUMPS, strict=True):
        centres, step = np.linspace(freq.min() - 1, freq.max() + 1, count, retstep=True)
        shapes = (np.exp(-0.5 * ((freq - centre) / (0.8 * step)) ** 2) for centre in centres)
        bumps[name] = _ROOM_DEPTH * np.column_stack([(seen * each).sum(axis=1) for each in shapes])
    return bumps


def _products(modes: Sequence[str], budget: Budget) -> Floats:
    """The (order, mode) deviations of u. Two orders let a ripple be out in phase as well as in size."""
    squared = np.array([each.endswith(" squared") for each in modes], bool)
    orders = np.array([~squared, _SECOND_ORDER * squared], float)
    return orders[orders.any(axis=1)] * (_OWN_PRODUCTS + _WITHIN_A_PATCH * budget.sky[0])


def _antenna(ds: xr.Dataset, patches: Mask, weight: Floats) -> Antenna:
    budget, data = budget_of(ds), _per_datum(ds, ds.antenna_temperature).astype(float)
    x = log_freq(_per_datum(ds, averaging.channel_freq(ds), "subchannel").astype(float))
    emission = _per_datum(ds, ds.stated_emission, "subchannel")
    offset, shares = _per_datum(ds, ds.offset), emission + 1e-300
    centre = (x * shares).sum(axis=1) / shares.sum(axis=1)
    if "calibration_mode" in ds.dims:
        gain, zero = (
            _per_datum(ds, ds.get(f"calibration_{name}", xr.DataArray(0.0)), "calibration_mode")
            for name in ("gain", "offset")
        )
        gains, additive = {"gain": np.empty((data.size, 0))}, {"calibration": gain * data[:, None] + zero}
    else:
        smooth = powers(centre, len(budget.gain)) * budget.gain
        gains = {"gain": smooth} | (
            {"ripple": budget.ripple * ripples(PIVOT * np.exp(centre))} if budget.ripple else {}
        )
        additive = {"offset": powers(centre, len(budget.offset)) * budget.offset}
    if "sun_kernel" in ds:
        sun = _per_datum(ds, ds.sun_kernel)[:, None]
        additive |= {"sun": sun * powers(centre, len(budget.sun)) * budget.sun} if sun.any() else {}
    additive |= _room(ds)
    cells = _per_datum(ds, ds.cell_kernel, "cell").reshape(data.size, patches.size, -1)
    modes = [str(each) for each in ds.error_mode.to_numpy()]
    products = _products(modes, budget)
    return Antenna(
        data,
        np.sqrt(weight).ravel(),
        x,
        emission,
        offset,
        cells[:, patches].astype(np.float32, copy=False),
        _per_datum(ds, ds.mode_kernel, "error_mode", "patch")[..., patches].astype(np.float32, copy=False),
        _per_datum(ds, ds.mode_offset, "error_mode").astype(float),
        products,
        np.hstack(list(gains.values())),
        np.hstack(list(additive.values())),
        (
            *modes,
            *[PRODUCTS] * (len(products) * PRODUCT_TERMS.size * np.count_nonzero(patches)),
            *(name for name, each in (gains | additive).items() for _ in each.T),
        ),
        ds.sizes.get("lst", 1),
    )


def cell_directions(ds: xr.Dataset) -> Floats:
    """The (cell, 2) colatitudes and longitudes, in radians."""
    return np.radians(np.column_stack([ds.cell_colatitude, ds.cell_longitude]))


def region_emission(ds: xr.Dataset) -> Floats:
    """The emission on (cell, region), which has no columns without a partition."""
    if "region_emission" not in ds:
        return np.empty((ds.sizes["cell"], 0))
    return ds.region_emission.transpose("cell", "region").to_numpy()


def seen_cells(datasets: Sequence[xr.Dataset]) -> Mask:
    """Whether each cell is in a patch that some antenna sees."""
    first = datasets[0]
    for ds in datasets:
        if missing := [
            name for name in (*NEEDED, "cell_colatitude", "cell_longitude") if name not in ds.variables
        ]:
            raise InputError(f"A fit under an error budget needs {missing[0]}. Call .reach.kernel() again.")
        if ds.sizes["cell"] not in {12 * 4**k for k in range(5)} or ds.sizes["cell"] % ds.sizes["patch"]:
            raise InputError("The cell or patch axis was cut. Call .reach.kernel() again.")
        if (ds.sizes["cell"], ds.cell_colatitude.attrs.get("frame")) != (
            first.sizes["cell"],
            first.cell_colatitude.attrs.get("frame"),
        ):
            raise InputError("The antennas share one sky, so their maps need one frame and one resolution.")
    seen = sum(np.fmax.reduce(_per_datum(ds, ds.cell_kernel, "cell")) for ds in datasets) > 0
    return np.repeat(
        np.reshape(seen, (first.sizes["patch"], -1)).any(axis=1), first.sizes["cell"] // first.sizes["patch"]
    )


def arrays(datasets: Sequence[xr.Dataset], weights: Sequence[Floats]) -> tuple[list[Antenna], Prior]:
    """Antennas under one sky, with their (channel, time) `weights`, and the prior on all their errors."""
    first, budgets, seen = datasets[0], [budget_of(ds) for ds in datasets], seen_cells(datasets)
    check_one_sky(budgets)
    patches = seen.reshape(first.sizes["patch"], -1)[:, 0]
    antennas = [_antenna(ds, patches, weight) for ds, weight in zip(datasets, weights, strict=True)]
    regions = region_emission(first)[seen]
    return antennas, Prior(
        budgets[0],
        fields.harmonics(cell_directions(first))[seen],
        fields.cell_variance(seen.size),
        regions / np.maximum(regions.sum(axis=1, keepdims=True), 1e-300),
        tuple(each.sources for each in antennas),
    )
