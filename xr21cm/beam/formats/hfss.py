"""HFSS reports as delimited text: one row for each direction, or one column for each cut."""

import re
from collections.abc import Iterator

import numpy as np

from xr21cm.beam.formats.pattern import File, Pattern, from_decibels, from_fields, from_linear
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.io import headings, sources, tables

NAME = "HFSS table"
_AXES = {"freq": headings.MEGAHERTZ, "theta": headings.DEGREES, "phi": headings.DEGREES}
_QUANTITIES = {"gain": "gain", "realizedgain": "realised gain", "dir": "directivity", "re": "squared field"}
_COMPONENTS = {"": "total", "lhcp": "left", "rhcp": "right"}
_VOLTS = {"v": 1.0, "mv": 1e-3, "uv": 1e-6, "nv": 1e-9, "kv": 1e3}
_TRACE = re.compile(
    r"(?:(?P<function>db(?:10|20)?(?:normalize)?|mag|abs|re|im)\()?"
    r"(?P<kind>realizedgain|gain|dir|re)(?:ectivity)?(?P<component>|total|theta|phi|[lr]hcp|l3[xy]|[xyz])\)?"
    r"(?:\[(?P<unit>[^\]]*)\])?(?P<sweeps>-.*)?"
)


def _trace(heading: str) -> re.Match[str] | None:
    return _TRACE.fullmatch(re.sub(r"\s", "", heading.lower()))


def _is_header(names: list[str]) -> bool:
    return bool(headings.matching(names, "theta|phi")) and any(map(_trace, names))


def recognises(head: str) -> bool:
    # The head may stop inside a quoted heading.
    return tables.find_header(head.replace('"', ""), _is_header) is not None


def patterns(file: File) -> Iterator[Pattern]:
    table = tables.parse(sources.to_text(file.content), _is_header)
    if table is None:
        raise InputError("The line of column names is damaged. Export the file again.")
    names = table.headings
    swept = {}
    for axis, units in _AXES.items():
        if (k := headings.find(names, f"{axis}(uency)?", axis)) is not None:
            unit = headings.split(names[k])[1]
            swept[axis] = table.numbers([k])[0] * headings.factor(unit, units, repr(names[k]))
    traces: dict[str, dict[int, re.Match[str]]] = {}
    for k, name in enumerate(names):
        if trace := _trace(name):
            traces.setdefault(_COMPONENTS.get(trace["component"], trace["component"]), {})[k] = trace
    for cut, power, quantity in _cuts(file, table, traces):
        axes = {**swept, **_fixed(cut)}
        if not {"theta", "phi"} <= set(axes):
            raise InputError("It holds a single cut. Export the report over all theta and all phi.")
        theta, phi, freq = (
            np.broadcast_to(axes.get(k, np.nan), power.shape) for k in ("theta", "phi", "freq")
        )
        for one in np.unique(freq):
            rows = slice(None) if np.isnan(one) else freq == one
            yield Pattern(None if np.isnan(one) else one, theta[rows], phi[rows], power[rows], quantity)


def _cuts(
    file: File, table: tables.Table, traces: dict[str, dict[int, re.Match[str]]]
) -> Iterator[tuple[str, Floats, str]]:
    """The fixed sweeps, power and quantity of each column in the chosen polarisation."""
    parts = {
        (component, trace["function"], trace["sweeps"] or ""): (k, trace)
        for component in ("theta", "phi")
        for k, trace in traces.get(component, {}).items()
        if trace["function"] in ("re", "im")
    }
    if parts and (file.polarisation or "total") not in set(traces) - {"theta", "phi"}:
        values = dict(zip(parts, table.numbers([k for k, _ in parts.values()]), strict=True))
        for cut in dict.fromkeys(key[2] for key in parts):
            keys = [(component, part, cut) for component in ("theta", "phi") for part in ("re", "im")]
            if not set(keys) <= set(parts):
                raise InputError("It lacks a real or imaginary part of rETheta or rEPhi. Export all four.")
            a, b, c, d = (values[key] * _volts(parts[key][1]) for key in keys)
            yield cut, from_fields(file, a + 1j * b, c + 1j * d), "squared field"
        return
    if file.polarisation is None and "total" not in traces:
        raise sources.MissingOption(f"It has no total. Pass polarisation= one of: {', '.join(traces)}.")
    chosen = file.component({"total": traces.get("total", {}), **traces} if "total" in traces else traces)
    first = next(iter(chosen.values()))
    chosen = {
        k: t for k, t in chosen.items() if t.group("function", "kind") == first.group("function", "kind")
    }
    if first["function"] in ("re", "im") or ("normalize" in (first["function"] or "") and len(chosen) > 1):
        raise InputError(
            f"Its columns are {first['function']}(...), which loses the power. Export dB(GainTotal)."
        )
    for trace, column in zip(chosen.values(), table.numbers(list(chosen)), strict=True):
        yield trace["sweeps"] or "", _power(trace, column), _QUANTITIES[trace["kind"]]


def _volts(trace: re.Match[str]) -> float:
    return headings.factor(trace["unit"] or "", _VOLTS, "The field")


def _power(trace: re.Match[str], values: Floats) -> Floats:
    is_field, function, unit = trace["kind"] == "re", trace["function"] or "", trace["unit"] or ""
    if function.startswith("db") or unit.startswith("db"):
        # Plain dB suits its quantity, but dB10 and dB20 are taken whatever it is.
        natural = 20 if is_field else 10
        return from_decibels(values * natural / int(function[2:4] if function[2:4].isdigit() else natural))
    scale = _volts(trace) if is_field else headings.factor(unit, {"1": 1.0, "linear": 1.0}, "The gain")
    return from_linear(values * scale, is_field)


def _fixed(cut: str) -> dict[str, float]:
    """The axes that a heading's tail, such as "-freq='0.1ghz'phi='0deg'", holds fixed."""
    found = re.findall(r"(?:^-|')(freq|theta|phi)=(?:')([-+]?\d+\.?\d*(?:e[-+]?\d+)?)([a-z]*)(?=')", cut)
    return {axis: float(number) * headings.factor(unit, _AXES[axis], axis) for axis, number, unit in found}
