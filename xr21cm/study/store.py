"""A folder of finished fits, each named after everything that went into it."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from dask.tokenize import tokenize

from xr21cm.core.conventions import VERSION
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.io.files import PathLike, write_netcdf
from xr21cm.models.priors import as_prior
from xr21cm.models.spectral import Signal

_PROBES = 4


def fingerprint(value: Any, freq: Floats | None = None) -> str:
    """A digest of `value` and the package version. Signals count by their spectra at `freq`."""
    digest = hashlib.sha256(VERSION.encode())
    for piece in _pieces(value, freq):
        digest.update(hashlib.sha256(piece).digest())
    return digest.hexdigest()[:32]


def _pieces(value: Any, freq: Floats | None) -> Iterator[Any]:
    if isinstance(value, Signal) and freq is not None:
        value = [value.name, value.priors, _probes(value, freq)]
    elif isinstance(value, xr.Dataset):
        value = {name: [each.dims, each.attrs, each.to_numpy()] for name, each in value.variables.items()}
    if isinstance(value, Mapping):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, list | tuple):
        yield f"{len(value)} items".encode()
        for item in value:
            yield from _pieces(item, freq)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield f"{value.dtype.str}{value.shape}".encode()
        yield np.ascontiguousarray(value)
    elif isinstance(value, np.ndarray | np.generic):
        yield from _pieces(value.tolist(), freq)
    elif isinstance(value, str | int | float | None):
        yield repr(value).encode()
    else:
        yield tokenize(value, ensure_deterministic=True).encode()


def _probes(signal: Signal, freq: Floats) -> list[Floats]:
    """Spectra across the prior. They change with a function's code or data, where its name would not."""
    rng = np.random.default_rng(0)

    def inside(prior: Any) -> float:
        if isinstance(prior, int | float):
            return prior
        return prior.shape.value(rng.uniform(0.1, 0.9))

    priors = {name: as_prior(prior, name) for name, prior in signal.priors.items()}
    points = [{name: inside(prior) for name, prior in priors.items()} for _ in range(_PROBES)]
    return [signal(**point).temperature(freq) for point in points]


class Store:
    """Finished fits as NetCDF files. With no folder it keeps nothing."""

    def __init__(self, folder: PathLike | None) -> None:
        self.folder = None if folder is None else Path(folder).expanduser()
        if self.folder is not None:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"store must be a folder that can be written to: {error}") from error

    def get(self, key: str) -> xr.Dataset | None:
        """The stored fit. One that is missing or damaged gives None, and so is run again."""
        if self.folder is None or not (path := self.folder / f"{key}.nc").exists():
            return None
        try:
            result = xr.load_dataset(path, engine="netcdf4").drop_encoding()
        except (OSError, RuntimeError):
            return None
        return result if result.attrs.pop("key", None) == key else None

    def put(self, key: str, result: xr.Dataset) -> None:
        """Keep a finished fit. A failed one is left out, so that a rerun tries it again."""
        if self.folder is not None and "failed" not in result.attrs:
            write_netcdf(result.assign_attrs(key=key), self.folder / f"{key}.nc")
