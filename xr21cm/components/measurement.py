"""One antenna's Dataset as checked, plain arrays."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.polynomial import legendre

from xr21cm.core.errors import InputError
from xr21cm.core.migrations import migrated
from xr21cm.core.quantities import Floats, frequencies
from xr21cm.core.templates import without_templates
from xr21cm.forward.budget import MODE_DIMS, has_budget
from xr21cm.spectra import averaging, binning, tracing
from xr21cm.spectra.filling import check_unfilled

_AXES = ("freq", "lst", "subchannel")
_FEW_SAMPLES = 5000  # values behind an average
_NODES_PER_MHZ = 3
MAX_BUDGET_DATA = 120_000
_UNITS = {"antenna_temperature": "K", "kernel": "K", "offset": "K", "noise_level": "K", "freq": "MHz"}
_UNSPREAD = ("noise_level", "region_bounds", "index_range", "sky_temperature", "reference_freq")
# These describe the sky and the beam, which a ready kernel stands in for.
_UPSTREAM = ("theta", "phi", "azimuth", "ensemble_freq", "ionosphere_time")


@dataclass(frozen=True)
class Measurement:
    """Computed data on (channel, time), and the Dataset that they came from."""

    ds: xr.Dataset
    data: Floats
    weight: Floats
    freq: Floats  # (channel, subchannel), MHz
    to_nodes: Floats | None = None  # (channel, node, subchannel), where `freq` holds nodes in their place
    followed: bool = False  # whether its averages were left for a beam's model to follow

    def check_no_steps(self) -> None:
        """Refuse an average in which flags gave the channels different skies, as a smooth foreground must."""
        if self.followed and "sample_weight" in self.ds.variables and averaging.unevenly_flagged(self.ds):
            raise InputError(
                "These channels were averaged over different times, which a smooth foreground cannot follow. "
                "Call .reach.correct_chromaticity() before any bin in freq, or average without observe."
            )

    @property
    def noise_level(self) -> float:
        """The known noise in K at weight 1, or 0 if it is not known."""
        return float(self.ds.noise_level) if "noise_level" in self.ds.variables else 0.0

    def template(self, values: xr.DataArray, *members: str) -> Floats:
        """`values` on (channel, time, subchannel, member), with the `members` dimensions flattened."""
        if extra := set(values.dims) - {*_AXES, *members}:
            raise InputError(
                f"{values.name} has the unexpected dimensions {extra}. Select one entry of each."
            )
        sizes = dict(zip(_AXES, (*self.data.shape, self.freq.shape[1]), strict=True))
        variable = values.variable
        if self.to_nodes is not None and "subchannel" in variable.dims:
            to_nodes = xr.DataArray(self.to_nodes, dims=("freq", "node", "subchannel"))
            variable = (
                xr.dot(xr.DataArray(variable), to_nodes, dim="subchannel").rename(node="subchannel").variable
            )
        variable = variable.set_dims({**sizes, **{dim: values.sizes[dim] for dim in members}})
        array = variable.to_numpy().astype(np.float64, copy=False).reshape(*sizes.values(), -1)
        if not np.isfinite(array.sum(axis=(2, 3))[self.weight > 0]).all():
            raise InputError(
                f"{values.name} is NaN or infinite where the data are not flagged. If they were merged, "
                "their freq or lst axes differ: build the model on the data's own, with observe(data=...)."
            )
        return array

    def per_datum(self, name: str, default: float) -> Floats:
        """A variable of whole channels on (channel, time), or `default` where there is none."""
        values = self.ds[name] if name in self.ds.variables else xr.DataArray(default)
        return self.template(values)[:, :, 0, 0]

    @property
    def sky_fraction(self) -> Floats:
        """The template of anything that is the same all over the sky."""
        if "sky_fraction" in self.ds.variables:
            return self.template(self.ds.sky_fraction)
        if self.freq.shape[1] > 1:
            raise InputError(
                "Binned channels need sky_fraction, which holds each subchannel's share. Keep it."
            )
        return self.template(xr.DataArray(1.0))

    def labelled(self, values: np.ndarray) -> xr.DataArray:
        """A (channel, time) array on the data's own dimensions."""
        resolved = "lst" in self.ds.antenna_temperature.dims
        return xr.DataArray(values if resolved else values[:, 0], dims=_AXES[: 1 + resolved])


def measure(ds: xr.Dataset) -> Measurement:
    """Check `ds`, average its model as the data were, and compute both."""
    if "antenna_temperature" not in ds:
        raise InputError("There are no data to fit. Call .reach.simulate(), or pass data= to xr21cm.observe.")
    ds = migrated(tracing.untraced(ds, lazy_too=True))
    averaging.channel_freq(ds)
    if "freq" not in ds.antenna_temperature.dims or set(ds.antenna_temperature.dims) - {"freq", "lst"}:
        raise InputError(
            f"antenna_temperature is on {ds.antenna_temperature.dims}, but must be on freq, or freq and lst. "
            "Fit several antennas with xr21cm.fit([...])."
        )
    for name, unit in _UNITS.items():
        if name in ds.variables and ds[name].attrs.get("units", unit) != unit:
            raise InputError(f"{name} has the unit {ds[name].attrs['units']!r}. Convert it to {unit}.")
    for name in _UNSPREAD:
        if name in ds.variables and (spread := {"freq", "lst"} & set(ds[name].dims)):
            raise InputError(
                f"{name} has gained the dimensions {spread}, as from a plain where or concat. Flag with "
                "ds.assign(antenna_temperature=ds.antenna_temperature.where(...)), join with xr21cm.concat, "
                "and put uneven noise in weight."
            )
    averaging.check_average(ds)
    tracing.check_kernel(ds)
    ds = ds.drop_vars(["importance", *tracing.FINGERPRINTS], errors="ignore")
    followed = averaging.has_model(ds)
    large = "sample_weight" in ds.variables and ds.sample_weight.size > averaging.LARGE
    if "lst" not in ds.antenna_temperature.dims:
        ds = _averaged_model(ds)
    if has_budget(ds):
        ds = _with_error_modes(ds)
        if large and "mode_kernel" in ds:
            # Apart from the rest, since together they would hold more at once.
            ds["mode_kernel"] = ds.mode_kernel.variable.compute()
    ds = ds.drop_dims([*_UPSTREAM, *["sample"] * large], errors="ignore").compute()
    frequencies(ds.freq)
    check_unfilled(ds)
    shape = ds.sizes["freq"], ds.sizes.get("lst", 1)
    data = ds.antenna_temperature.transpose("freq", ...).to_numpy().astype(np.float64).reshape(shape)
    weight = averaging.data_weights(ds).transpose("freq", ...).to_numpy().reshape(shape)
    if not averaging.check_weights(weight).any():
        raise InputError("Every value is flagged or NaN, so there is nothing to fit. Check weight.")
    freq = averaging.channel_freq(ds).to_numpy().astype(np.float64).reshape(shape[0], -1)
    measurement = Measurement(ds, data, weight, *_nodes(freq), followed)
    if not 0 <= measurement.noise_level < np.inf:
        raise InputError(f"noise_level must be a deviation in K; got {measurement.noise_level}.")
    return measurement


def _with_error_modes(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with the response to its budget's errors, in the place of any regions' kernel."""
    ds = without_templates(ds, along="region")
    whole = "directivity" in ds and "sky_temperature" in ds
    few = "sample_weight" in ds.variables and ds.sample_weight.size <= _FEW_SAMPLES
    if whole and not few and "cell_kernel" in ds and ds.cell_kernel.chunks:
        # Made after the averages, they cost far less. They round differently, so a seeded fit of the saved
        # kernel then repeats only to within its error.
        ds = ds.drop_dims(MODE_DIMS)
    unmade = "cell_kernel" not in ds
    if unmade and not whole:
        raise InputError(
            "A fit under an error budget needs the sky and the beam, or what .reach.kernel() makes of them. "
            "Call that before you drop them, and after you integrate large data. Corrected spectra take a "
            "smooth foreground, as 'edges-linear'."
        )
    if unmade and ds.antenna_temperature.size > MAX_BUDGET_DATA:
        raise InputError(
            f"A fit under an error budget takes up to {MAX_BUDGET_DATA:,} values, and these are "
            f"{ds.antenna_temperature.size:,}. Bin them first, or give xr21cm.observe uncertainty=None."
        )
    if unmade or ("region_index" in ds and "region_emission" not in ds):
        from xr21cm.uncertainty import modes

        ds = modes.with_region_errors(modes.error_modes(ds) if unmade else ds)
    return ds


def _nodes(freq: Floats) -> tuple[Floats, Floats | None]:
    """A few Gauss-Legendre nodes in place of very many subchannels, and their Lagrange polynomials.

    Any spectrum that is smooth over a third of a MHz is then evaluated only at the nodes.
    """
    low, high = freq.min(axis=1, keepdims=True), freq.max(axis=1, keepdims=True)
    count = 3 + int(np.ceil(_NODES_PER_MHZ * (high - low).max()))
    if freq.shape[1] < 4 * count:
        return freq, None
    nodes, middle, half = legendre.leggauss(count)[0], (low + high) / 2, (high - low) / 2
    at_channels = legendre.legvander((freq - middle) / np.maximum(half, 1e-12), count - 1)
    return middle + half * nodes, (at_channels @ np.linalg.inv(legendre.legvander(nodes, count - 1))).mT


def _averaged_model(ds: xr.Dataset) -> xr.Dataset:
    if "lst" not in ds.dims:
        return ds
    weight = ds.get("weight")
    integrated = tracing.untraced(binning.integrate(ds))
    if weight is not None and "lst" in weight.dims:
        # The noise level belongs to the averaged spectrum, so the weights say only how to average.
        integrated["weight"] = integrated.weight / ds.sizes["lst"]
    return integrated
