"""Global 21-cm cosmology, from a beam and a sky map to a validated posterior and evidence."""

import ast
import importlib
from pathlib import Path

import xr21cm.accessor  # noqa: F401
from xr21cm.core.conventions import VERSION as __version__  # noqa: F401

# Everything is imported on first use, so that importing xr21cm costs little more than importing xarray.
_HOMES = {
    each.name: str(statement.module)
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for each in statement.names
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'xr21cm' has no attribute {name!r}")
    if _HOMES[name] == __name__:
        return importlib.import_module(f"xr21cm.{name}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
