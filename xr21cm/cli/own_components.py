"""A user's own components, from Python files that the command line names. A study only picks among them."""

import runpy
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import cloudpickle

from xr21cm.cli.config import Table, pop, spelling
from xr21cm.components.base import Component
from xr21cm.components.catalogue import NAMED
from xr21cm.components.instrument.systematic import SYSTEMATICS
from xr21cm.components.signals.analytic import SIGNALS
from xr21cm.components.signals.physical import NAMES
from xr21cm.core.errors import InputError
from xr21cm.io.sources import blaming
from xr21cm.models.parametric import Parametric

Own = Component | Parametric | type[Component]

KEYS = ("signal", "systematic", "foreground", "noise_model", "components")
_OURS = [*SIGNALS, *SYSTEMATICS, *NAMES, *NAMED]
_MODULE = "xr21cm_own_components"


def _run(path: Path) -> dict[str, object]:
    """The file's variables. As under `python`, it can import the files beside it."""
    if not path.is_file():
        raise InputError("There is no such file.")
    folder, before = path.resolve().parent, set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        variables = runpy.run_path(str(path), run_name=_MODULE)
    except (Exception, SystemExit) as error:
        lines = [
            each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(path)
        ]
        place = f"Line {lines[-1]} raised " if lines else ""
        raise InputError(f"{place}{type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(folder))
    for name in sys.modules.keys() - before:
        file = Path(getattr(sys.modules[name], "__file__", None) or "")
        if file in (folder / f"{name}.py", folder / name / "__init__.py"):
            # Workers need not have these files.
            cloudpickle.register_pickle_by_value(sys.modules[name])
    return variables


def load(paths: Sequence[Path]) -> dict[str, Own]:
    """Each signal, component and subclass of `Component` that the files define, by its variable's name."""
    found: dict[str, Own] = {}
    for path in dict.fromkeys(paths):
        with blaming(path):
            count = len(found)
            for name, each in _run(path).items():
                is_class = (
                    isinstance(each, type) and issubclass(each, Component) and each.__module__ == _MODULE
                )
                if name.startswith("_") or not (is_class or isinstance(each, Component | Parametric)):
                    continue
                if spelling(name) in map(spelling, found):
                    raise InputError(f"Two components are called {name}. Rename one.")
                unnamed = isinstance(each, Parametric) and each.name == Parametric.name
                found[name] = replace(each, name=name) if unnamed else each  # type: ignore[assignment, type-var]
            if len(found) == count:
                raise InputError("It defines no component. Assign one, as in ripple = xr21cm.Gain(...).")
    return found


def _chosen(value: object, own: Mapping[str, Own]) -> object:
    """The component that `value` names, with any values that it gives. Other names are left as they are."""
    if isinstance(value, list):
        return [_chosen(each, own) for each in value]
    values = dict(value) if isinstance(value, dict) else {"name": value}
    name = pop(values, "model") or pop(values, "name")
    if (found := own.get(spelling(name))) is None:
        return value
    with blaming(str(name)):
        try:
            return found(**values) if values or isinstance(found, type) else found  # type: ignore[operator]
        except TypeError as error:
            raise InputError(f"It cannot be made from the keys {list(values)}: {error}") from error


def put_in(document: Table, own: Mapping[str, Own]) -> Table:
    """A study's tables with the user's components in the place of their names."""
    named = {spelling(each.name): each for each in own.values() if hasattr(each, "name")}
    # A Gaussian with values, say, bears the name of our own, which it must not hide.
    named = {name: each for name, each in named.items() if name not in map(spelling, _OURS)}
    named |= {spelling(name): each for name, each in own.items()}

    def filled(key: str, value: object) -> object:
        if spelling(key) in map(spelling, KEYS):
            return _chosen(value, named)
        if isinstance(value, list):
            return [filled(key, each) for each in value]
        return (
            {name: filled(name, each) for name, each in value.items()} if isinstance(value, dict) else value
        )

    return {key: filled(key, value) for key, value in document.items()}


def with_advice(error: InputError, own: Mapping[str, Own]) -> InputError:
    """`error`, saying where else a name may come from if it is about an unknown part of the model."""
    if not any(f"Unknown {kind} '" in str(error) for kind in (*KEYS, "component", "model")):
        return error
    advice = f"Your own are: {', '.join(own)}." if own else "For your own, pass --components FILE.py."
    return InputError(f"{error} {advice}")
