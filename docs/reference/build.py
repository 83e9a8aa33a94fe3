"""Write the reference pages beside this file, from the docstrings."""

import inspect
import re
from pathlib import Path

import xr21cm
from xr21cm.accessor import Reach

METHODS = {name: getattr(Reach, name) for name in vars(Reach) if not name.startswith("_")}


def public(module):
    members = {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    return {name: each for name, each in members.items() if callable(each) and not inspect.ismodule(each)}


def methods(*layers):
    return {
        f".reach.{name}": each for name, each in METHODS.items() if each.__module__.split(".")[1] in layers
    }


PAGES = {
    "inputs": (
        "Skies, beams, spectra and horizons",
        public(xr21cm.sky) | public(xr21cm.beam) | public(xr21cm.spectra) | public(xr21cm.horizon),
    ),
    "receiver": ("Raw files and receiver calibration", public(xr21cm.receiver) | methods("receiver")),
    "top-level": ("Observing, fitting and the parts of a model", public(xr21cm)),
    "observations": ("Methods of an observation", methods("spectra", "forward", "simulation")),
    "results": (
        "Methods that fit, validate, export and draw",
        methods("fitting", "study", "planning", "plots"),
    ),
    "astro": ("Astrophysics and emulators", public(xr21cm.astro) | public(xr21cm.emulator)),
}


def signature(name, member):
    if inspect.isclass(member) and issubclass(member, Exception):
        return name
    parameters = list(inspect.signature(member).parameters.values())[name.startswith(".") :]
    plain = [each.replace(annotation=each.empty) for each in parameters]
    return name + re.sub(r"<[^<>]* at 0x\w+>", "...", str(inspect.Signature(plain)))


def markdown(docstring):
    """NumPy's sections as bold headings, and their entries as a list."""
    text = re.sub(r"^(\w+)\n-{3,}\n", r"**\1**\n\n", docstring, flags=re.MULTILINE)
    return re.sub(
        r"^(\S.*)\n((?:    .*\n?)+)",
        lambda entry: f"- `{entry[1]}`: {' '.join(entry[2].split())}\n",
        text,
        flags=re.MULTILINE,
    ).strip()


def page(title, members):
    lines = [f"# {title}", "Built from the docstrings by `docs/reference/build.py`."]
    for name, member in members.items():
        same = name.startswith(".") and member in public(xr21cm).values()
        text = f"`xr21cm.{member.__name__}`, for this Dataset." if same else markdown(inspect.getdoc(member))
        lines += [f"## `{name}`", f"`{signature(name, member)}`", text]
    return "\n\n".join(lines) + "\n"


def pages():
    return {Path(__file__).with_name(f"{name}.md"): page(*content) for name, content in PAGES.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
