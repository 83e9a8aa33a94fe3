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


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    """`value` as an int from `least` to `most`, or to the largest that a file can hold."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not least <= int(value) <= (most or 2**63 - 1)
    ):
        span = f" from {least} to {most:,}" if most else f", {least or 'zero'} or more"
        raise InputError(f"{name} must be a whole number{span}; got {value!r}.")
    return int(value)


def check_seed(seed: object) -> int:
    return whole_number("seed", seed, least=0)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This needs {module}. Install it with: pip install ".[{extra}]" in the xr21cm checkout.'
        ) from error
