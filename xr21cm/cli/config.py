"""A study file as checked keywords. The valid keys of each table are those of the function behind it."""

import datetime
import inspect
import re
import tomllib
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import xr21cm
from xr21cm.core.errors import InputError, choose, unknown
from xr21cm.core.quantities import MAX_CHANNELS
from xr21cm.io import sources

_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}
_NOT_MODELS = re.compile("Foreground|Gain|Likelihood|NoiseLaw|Reach|Signal|.*Error|.*Warning|[a-z].*")
# Keys whose text names a file.
_PATH_KEYS: tuple[str, ...] = ("path", "index", "horizon", "beamensemble", "output")
_PATH_KEYS += ("loads", "spectrum", "s11", "receivers11", "cable", "losses")

Table = dict[str, Any]


@dataclass(frozen=True)
class Keys:
    """The keywords of some functions, without those that the study supplies itself."""

    parameters: Mapping[str, inspect.Parameter]

    @classmethod
    def of(cls, *functions: Callable[..., object], without: Sequence[str] = ()) -> "Keys":
        found: dict[str, inspect.Parameter] = {}
        for function in functions:
            for name, each in inspect.signature(function).parameters.items():
                if name not in without and each.kind is not each.VAR_KEYWORD:
                    found.setdefault(name, each)
        return cls(found)

    def check(self, table: object, required: bool = False) -> Table:
        """`table` with its keys as the functions spell them, and its values built."""
        table = with_keys(table, self.parameters)
        needed = [name for name, each in self.parameters.items() if each.default is each.empty]
        if required and (missing := [name for name in needed if name not in table]):
            raise InputError(f"Give {' and '.join(missing)}.")
        checked = {}
        for name, value in table.items():
            with sources.blaming(name):
                checked[name] = _typed(_built(value), self.parameters[name].annotation)
        return checked


def spelling(key: object) -> str:
    return re.sub(r"[-_ ]", "", str(key).lower())


def with_keys(table: object, valid: Iterable[str]) -> Table:
    """`table` with its keys spelt as in `valid`, whatever their letter case or hyphens."""
    if not isinstance(table, dict):
        raise InputError(f"This must be a table of keys and values; got {table!r}.")
    names = {spelling(name): name for name in valid}
    result = {}
    for key, value in table.items():
        if (name := names.get(spelling(key))) is None:
            raise unknown("key", key, names.values())
        if name in result:
            raise InputError(f"{name} is given twice. Remove one.")
        result[name] = value
    return result


def pop(table: Table, name: str) -> Any:
    """Remove and return the value of `name` in any spelling, or None."""
    return next((table.pop(key) for key in list(table) if spelling(key) == spelling(name)), None)


def _typed(value: object, annotation: type) -> object:
    """`value`, once it fits a plain annotation. Text such as "no" must never count as true."""
    kinds = [kind for kind in typing.get_args(annotation) or [annotation] if kind is not type(None)]
    if not all(kind in list(_WORDS) for kind in kinds):
        return value
    if type(value) in kinds or (type(value) is int and float in kinds):
        return value
    raise InputError(f"It must be {' or '.join(_WORDS[kind] for kind in kinds)}; got {value!r}.")


def _built(value: object) -> object:
    """A value with its ranges spelt out, and its `{model = ...}` tables made into that model."""
    if isinstance(value, list):
        return [_built(item) for item in value]
    if isinstance(value, datetime.time):
        return value.isoformat()
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.strip().lower(), value.strip())
    if not isinstance(value, dict):
        return value
    table = dict(value)
    if (model := pop(table, "model")) is not None:
        names = [name for name in xr21cm.__all__ if not _NOT_MODELS.fullmatch(name)]
        kinds = {re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower(): name for name in names}
        spelt = next((kind for kind in kinds if spelling(kind) == spelling(model)), model)
        function = getattr(xr21cm, choose("model", spelt, kinds))
        return function(**Keys.of(function).check(table, required=True))
    if "from" in map(spelling, table):
        return _range(with_keys(table, ("from", "to", "step")))
    return {key: _built(item) for key, item in table.items()}


def _range(table: Table) -> list[float]:
    first, last, step = ends = table["from"], table.get("to"), table.get("step", 1)
    numeric = all(type(each) in (int, float) for each in ends)
    if not (numeric and step > 0 and 0 <= (last - first) / step < MAX_CHANNELS):
        raise InputError(f"A range needs numbers that ascend, as in {{from = 6, to = 16}}; got {table}.")
    return (first + step * np.arange(int((last - first) / step + 1e-9) + 1)).tolist()


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    """`value` with its relative paths taken from `folder`."""
    if isinstance(value, dict):
        # Loads and losses are listed under the user's own names.
        named = key in ("loads", "losses")
        return {
            name: _anchored(item, folder, "path" if named else spelling(name)) for name, item in value.items()
        }
    if isinstance(value, list):
        return [_anchored(item, folder, key) for item in value]
    if key in _PATH_KEYS and isinstance(value, str):
        return str(folder / Path(value.strip()).expanduser())
    return value


def _override(document: Table, setting: str) -> None:
    key, equals, text = setting.partition("=")
    if not equals:
        raise InputError(f"--set {setting} is not KEY=VALUE, as in --set sweep.n=[8,9].")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        if text.strip().startswith(("[", "{")):
            raise InputError(f"--set {setting} is not valid TOML: {error}. Put text in quotes.") from error
        value = text
    *parents, last = key.strip().split(".")
    for parent in parents:
        inner = pop(document, parent)
        document[parent] = {} if inner is None else inner
        document = document[parent]
        if not isinstance(document, dict):
            raise InputError(f"--set {setting}: {parent} is not one table. Set it as a whole.")
    pop(document, last)
    document[last] = _anchored(value, Path(), spelling(last))


def load(path: Path, settings: Sequence[str] = ()) -> Table:
    """The file's tables after each KEY=VALUE of `settings`. Its paths are taken from its own folder."""
    with sources.blaming(path):
        try:
            document = tomllib.loads(sources.read_bytes(path).decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise InputError(f"Byte {error.start} is not UTF-8 text. Save the file as UTF-8.") from error
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f'This is not valid TOML: {error}. Text needs straight quotes, as in duration = "4h"; '
                "numbers need a decimal point; paths need forward slashes."
            ) from error
    document = _anchored(document, path.parent)
    for setting in settings:
        _override(document, setting)
    return document
