"""Our own emulators. All of one's state is a Dataset, which is also its file."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.astro.quadrature import interpolation_matrix
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import Floats
from xr21cm.emulator import network
from xr21cm.emulator.base import Emulator, Ranges, scalings
from xr21cm.io.files import PathLike, write_netcdf
from xr21cm.models.priors import LogUniform, Uniform


def to_dataset(
    layers: Sequence[Any], activation: str, ranges: Ranges, z: Floats, made: Mapping[str, str]
) -> xr.Dataset:
    """The network as a Dataset. The last of `layers` gives K at each of `z`. `made` is its set's attrs."""
    variables: dict[str, Any] = {
        "low": ("parameter", [float(prior.low) for prior in ranges.values()]),
        "high": ("parameter", [float(prior.high) for prior in ranges.values()]),
        "logged": ("parameter", [isinstance(prior, LogUniform) for prior in ranges.values()]),
    }
    for k, layer in enumerate(layers):
        dims = (f"input_{k}", "z" if k == len(layers) - 1 else f"output_{k}")
        variables[f"layer_{k}"] = (
            dims,
            np.asarray(layer, np.float32),
            {"long_name": "weights, then a row of biases"},
        )
    model = {"physics": made.get("physics", "unknown"), "fixed": made.get("fixed", "{}")}
    attrs = {**model, "activation": activation, "layers": len(layers)}
    return label(xr.Dataset(variables, {"parameter": list(ranges), "z": z}, attrs))


class TrainedEmulator(Emulator):
    """An emulator made by `train`.

    Attributes
    ----------
    dataset
        Its weights, ranges, redshifts, training history and errors.
    """

    def __init__(self, dataset: xr.Dataset) -> None:
        try:
            self._layers = [dataset[f"layer_{k}"].values for k in range(int(dataset.attrs["layers"]))]
            rows = zip(
                *(dataset[name].values.tolist() for name in ("parameter", "low", "high", "logged")),
                strict=True,
            )
            ranges = {
                name: (LogUniform if logged else Uniform)(low, high) for name, low, high, logged in rows
            }
            physics, activation, z = (
                dataset.attrs["physics"],
                dataset.attrs["activation"],
                dataset["z"].values,
            )
            fixed = {
                name: float(value) for name, value in json.loads(dataset.attrs.get("fixed", "{}")).items()
            }
        except (KeyError, AttributeError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"It is not an emulator: {error}. Make one with emulator.train.") from error
        widths = [2 * len(ranges), *(layer.shape[-1] for layer in self._layers)]
        chained = [layer.shape for layer in self._layers] == [(m + 1, n) for m, n in pairwise(widths)]
        finite = all(np.isfinite(layer).all() for layer in self._layers)
        if not (chained and finite and widths[-1] == z.size and np.all(np.diff(z) > 0)):
            raise InputError(
                "The emulator's weights, parameters and redshifts do not fit together. Train it again."
            )
        choose("activation", activation, network.ACTIVATIONS)
        super().__init__(
            str(physics), ranges, z, network.WholeSpectrum((activation,) * (len(self._layers) - 1)), fixed
        )
        self.dataset = dataset

    def _tables(self, z: Floats, dtype: type) -> network.Tables:
        *hidden, last = self._layers
        last = (last @ interpolation_matrix(self.z, z).T).astype(dtype)
        return network.Tables(
            scalings(self.priors), [layer.astype(dtype) for layer in hidden], last[:-1], last[-1]
        )

    @property
    def report(self) -> xr.Dataset:
        """The errors on the held-out test set, the overfitting check and the training history."""
        weights = [name for name in self.dataset.data_vars if str(name).startswith("layer_")]
        return self.dataset.drop_vars(weights).drop_dims(["parameter", "z"])

    def save(self, path: PathLike) -> None:
        """Write the emulator to a NetCDF file, which `load` reads."""
        write_netcdf(self.dataset, path)
