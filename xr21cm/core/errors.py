"""Errors whose messages name a cause and a remedy."""

import difflib
import importlib
import numbers
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """Input that xr21cm cannot use as it stands."""


class ConvergenceWarning(UserWarning):
    """A result that missed its checks, or the precision that was asked for."""


class MisfitWarning(UserWarning):
    """A fit whose data its model cannot describe, or that are too few to test it."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among the `valid` ones, with the nearest match."""
    names = list(valid)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")


def choose(kind: str, name: object, options: Mapping[str, T]) -> T:
    """Look `name` up in `options`, whose keys are in lower case."""
    key = str(name).strip().lower()
    if key not in options:
        raise unknown(kind, name, options)
    return options[key]


def check_seed(seed: object) -> None:
    """Refuse a seed that NumPy cannot use or a file cannot hold."""
    if not (isinstance(seed, numbers.Integral) and 0 <= int(seed) < 2**63):
        raise InputError(f"seed must be a whole number, zero or more; got {seed!r}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This needs {module}. Install it with: pip install ".[{extra}]" in the xr21cm checkout.'
        ) from error
