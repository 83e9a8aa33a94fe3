"""Atomic writes: a path holds either its old content or all of the new."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from xr21cm.core import cf

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.{target.name}")
    try:
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_netcdf(ds: xr.Dataset, path: PathLike) -> None:
    """Write `ds` atomically. It is computed first, because netCDF4 is not safe under threads."""
    computed = cf.conforming(ds.compute())
    with replacing(path) as draft:
        try:
            computed.to_netcdf(draft, auto_complex=True)
        except RuntimeError as error:
            # That is how netCDF4 reports a full disk.
            raise OSError(f"Could not write {path}, perhaps because the disk is full ({error})") from error
