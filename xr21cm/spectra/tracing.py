"""How a fit knows that plain xarray has not parted the data from their model.

Each channel and each spectrum gets a pseudo-random square number, twice: as a coordinate, its tag, and as a
data variable, its tracer. Selecting and flagging leave the two equal. Whatever mixes values (`mean`,
`rolling`, `interp`, arithmetic, ...) mixes the tracer too, and spoils or drops the tag. Likewise a kernel
keeps a fingerprint of what it was made from. A Dataset with none of these is taken at its word.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.spectra import averaging, witness


class Axis(NamedTuple):
    dim: str
    tag: str
    tracer: str
    witness: str
    steps: str  # what to use in place of plain xarray


AXES = (
    Axis("freq", "channel_tag", "channel_tracer", "channel_witness", ".reach.bin(freq=...)"),
    Axis(
        "lst",
        "spectrum_tag",
        "spectrum_tracer",
        "spectrum_witness",
        ".reach.bin(lst=...) or .reach.integrate()",
    ),
)
TRACERS = tuple(name for axis in AXES for name in (axis.tag, axis.tracer, axis.witness))
FINGERPRINTS = ("kernel_fingerprint", "beam_fingerprint")
# What a kernel is made from, besides the times and the channels.
KERNEL_INPUTS = (
    *("sky_temperature", "spectral_index", "reference_freq", "pixel", "healpix"),
    *("spectral_departure", "sky_mode_spectrum", "sky_freq", "sky_break"),
    *("latitude", "longitude", "directivity", "theta", "phi", "beam_ensemble"),
    *("azimuth", "horizon_altitude", "ground_temperature", "ground_removed", "ground_reflectivity"),
    *("ionosphere_d_density", "ionosphere_f_density", "ionosphere_collision_freq"),
    "ionosphere_electron_temperature",
)
_CHANNELS = ("freq", "subchannel")
_STATED = {"pixel": "frame", "healpix": "indexing_scheme"}
_TOLERANCE = 1e-6  # so that a file may hold float32


def has_kernel(ds: xr.Dataset) -> bool:
    return "kernel" in ds or "cell_kernel" in ds


def _scrambled(integers: np.ndarray) -> Floats:
    """A hash of each integer in [0, 1), by SplitMix64. A random generator's stream may change one day."""
    bits = (np.atleast_1d(integers).astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(11)).reshape(integers.shape) / 2**53


def _tags(labels: np.ndarray) -> Floats:
    """Squares that float32 holds exactly."""
    return np.floor(1 + 4095 * _scrambled(labels)) ** 2


def _labels(ds: xr.Dataset, axis: Axis) -> xr.Variable | None:
    """Integers for the frequencies, the times with their spans or the LST bins, which any file would keep."""
    names = ["freq"] if axis.dim == "freq" else ["time", "lst"] if "sample" in ds.dims else ["time"]
    labels = next((_loaded(ds.variables[name]) for name in names if name in ds.variables), None)
    if labels is None:
        return None
    if labels.dtype.kind != "M":
        return xr.Variable(labels.dims, labels.to_numpy().astype(np.float32).view(np.int32))
    bounds = [_loaded(ds.variables[name]).to_numpy() for name in averaging.BOUNDS if name in ds.variables]
    time, *ends = (averaging.seconds(each).astype(np.int64) for each in (labels.to_numpy(), *bounds))
    return xr.Variable(labels.dims, time + sum((end - time) << 32 + 12 * k for k, end in enumerate(ends)))


def _loaded(small: xr.Variable) -> xr.Variable:
    return small.to_base_variable().compute(scheduler="synchronous")


def untraced(ds: xr.Dataset, lazy_too: bool = False) -> xr.Dataset:
    """`ds` without tags and tracers, once they have been checked. With `lazy_too` that may compute."""
    check_tracers(ds, lazy_too)
    ds = ds.drop_vars(TRACERS, errors="ignore").copy()
    for variable in ds.variables.values():
        variable.attrs.pop("traced", None)
    return ds


def traced(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with new tags, tracers and witnesses, which vouch for it as it stands."""
    ds = _tagged(ds).drop_vars([axis.witness for axis in AXES], errors="ignore")
    data = ds.variables.get("antenna_temperature")
    for axis, other in zip(AXES, AXES[::-1], strict=True):
        if data is not None and axis.dim in data.dims and set(data.dims) <= {axis.dim, other.dim}:
            at = {other.dim: data.sizes[other.dim] // 3} if other.dim in data.dims else {}
            attrs = {"long_name": f"second differences of a few data along {axis.dim}", "units": "1"}
            where = {"at_tag": float(ds.variables[other.tag].isel(at).data)} if at else {}
            ds[axis.witness] = axis.dim, witness.excerpt(data.isel(at)).data, attrs | where
    return ds


def _filtered(ds: xr.Dataset, axis: Axis, other: Axis, lazy_too: bool) -> bool:
    then, now = ds.variables.get(axis.witness), ds.variables.get("antenna_temperature")
    if then is None or now is None or then.ndim != 1 or (not lazy_too and (then.chunks or now.chunks)):
        return False
    if other.tag in ds.variables and ds[other.tag].ndim == 1:
        found = np.flatnonzero(_loaded(ds.variables[other.tag]) == then.attrs.get("at_tag"))
        now = now.isel({ds[other.tag].dims[0]: found[0]}, missing_dims="ignore") if found.size else now
    if now.dims != then.dims or (
        now.chunks and witness.excerpt(now).data.name == getattr(then.data, "name", "")
    ):
        # The same lazy graph gives the same values, so an untouched simulation is not run twice.
        return False
    pair = xr.Dataset({"then": then, "now": witness.bends(now)}).compute()
    return witness.was_filtered(pair.then.to_numpy(), pair.now.to_numpy())


def _tagged(ds: xr.Dataset) -> xr.Dataset:
    for axis in AXES:
        if axis.dim in ds.dims:
            labels = _labels(ds, axis)
            along = labels is not None and labels.dims == (axis.dim,)
            tags = _tags(labels.to_numpy() if labels is not None and along else np.arange(ds.sizes[axis.dim]))
            attrs = {"long_name": f"shows whether values were mixed along {axis.dim}", "units": "1"}
            ds = ds.assign_coords({axis.tag: (axis.dim, tags, attrs)})
            ds[axis.tracer] = axis.dim, tags.copy(), attrs
    if "antenna_temperature" in ds:
        # This outlives the tags, which a reduction drops.
        dims = " ".join(axis.dim for axis in AXES if axis.dim in ds.antenna_temperature.dims)
        ds = ds.assign(antenna_temperature=ds.antenna_temperature.assign_attrs(traced=dims))
    return ds


def check_tracers(ds: xr.Dataset, lazy_too: bool = False) -> None:
    """Refuse a Dataset whose unflagged values plain xarray has mixed, moved or repeated."""
    pairs = zip(AXES, AXES[::-1], strict=True)
    spoilt = [axis for axis, other in pairs if not _intact(ds, axis) or _filtered(ds, axis, other, lazy_too)]
    if spoilt:
        raise InputError(
            f"Plain xarray has averaged, interpolated, moved or rescaled this Dataset along "
            f"{' and '.join(axis.dim for axis in spoilt)}, so its data, weights and model no longer belong "
            f"together. Go back, and average with {', and '.join(axis.steps for axis in spoilt)}. Select "
            "without drop=True, and flag or rescale the data with ds.assign(antenna_temperature=...)."
        )


def _intact(ds: xr.Dataset, axis: Axis) -> bool:
    data = ds.variables.get("antenna_temperature")
    expected = data is not None and axis.dim in str(data.attrs.get("traced", "")).split()
    if axis.tag not in ds.variables:
        return not expected and axis.tracer not in ds.variables
    tags, labels = _loaded(ds.variables[axis.tag]), _labels(ds, axis)
    if data is not None and expected and not set(tags.dims) <= set(data.dims):
        return False
    good = np.sqrt(abs(tags)) % 1 == 0
    if labels is not None and labels.dims == tags.dims:
        if np.unique(labels).size < labels.size:
            return False
        # A clock may be put right until a kernel depends on it.
        if axis.dim == "freq" or has_kernel(ds):
            good = tags == _tags(labels.to_numpy())
    if axis.tracer in ds.variables:
        good = good & (_loaded(ds.variables[axis.tracer]) == tags)
    if good.all() or data is None:
        return bool(good.all())
    # A `where` on the whole Dataset blanks the tracers of what it flags.
    return not _loaded((averaging.data_weights(ds).variable > 0) & ~good).any()


def _projection(values: xr.Variable) -> xr.Variable:
    """The sum of `values` times a fixed noise pattern of unit variance, in each channel if it has any."""
    for dim in set(values.dims) - set(_CHANNELS):
        pattern = np.sqrt(12) * (_scrambled(np.arange(values.sizes[dim])) - 0.5)
        values = xr.dot(values, xr.Variable([dim], pattern), dim=[dim])
    return values


def _kernel_inputs(ds: xr.Dataset) -> dict[str, xr.Variable]:
    found = {name: ds.variables[name].to_base_variable() for name in KERNEL_INPUTS if name in ds.variables}
    for name in _STATED.keys() & found.keys():
        found[name] = xr.Variable("letter", list(str(found[name].attrs.get(_STATED[name])).encode()))
    return {name: values.astype(float, copy=False) for name, values in found.items()}


def _differs(values: xr.Variable, fingerprint: xr.Variable) -> xr.Variable:
    size = np.sqrt(xr.dot(values, values, dim=[dim for dim in values.dims if dim not in _CHANNELS]))
    return ~(abs(_projection(values) - fingerprint) <= _TOLERANCE * size).all()


def fingerprinted(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with the record of what its next kernel is made from. The beam's is for each channel."""
    sums = {name: _projection(values) for name, values in _kernel_inputs(ds).items()}
    attrs = {"long_name": "fingerprint of what the kernel was made from", "units": "1"}
    beam = sums.pop("directivity")
    others = np.stack([each.data for each in sums.values()])
    ds = ds.drop_vars(FINGERPRINTS, errors="ignore")
    return (_tagged(ds) if set(TRACERS) & set(ds.variables) else ds).assign(
        kernel_fingerprint=("kernel_input", others, attrs | {"inputs": " ".join(sums)}),
        beam_fingerprint=(beam.dims, beam.data, attrs),
    )


def check_kernel(ds: xr.Dataset) -> None:
    """Refuse a kernel that was made from another sky, beam, site or ground than `ds` has now."""
    if not has_kernel(ds) or "kernel_fingerprint" not in ds:
        return
    inputs = ds.kernel_fingerprint.attrs.get("inputs", "").split()
    then = {name: ds.kernel_fingerprint.variable.isel(kernel_input=k) for k, name in enumerate(inputs)}
    now = _kernel_inputs(ds)
    if "beam_fingerprint" in ds:
        then["directivity"] = ds.beam_fingerprint.variable
    changed = xr.Dataset(
        {name: _differs(values, then[name]) if name in then else True for name, values in now.items()}
    ).compute()
    names = [str(name) for name, differs in changed.items() if differs]
    if {"directivity", "sky_temperature"} <= now.keys():
        # Without the sky or the beam, what is absent was dropped to save space.
        names += [name for name in then if name not in now]
    if names:
        raise InputError(
            f"{' and '.join(names)} changed after the kernel was made. Call .reach.kernel() again. To fit "
            "with another model on purpose, assign the data to that model's own Dataset."
        )
