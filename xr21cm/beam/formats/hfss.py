"""HFSS reports as delimited text: one row for each direction, or one column for each cut."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from xr21cm.beam.formats.pattern import File, Pattern, from_decibels, from_fields, from_linear
from xr21cm.core import units
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.io import headings, sources, tables

NAME = "HFSS table"
_AXES = {"freq": "MHz", "theta": "degree", "phi": "degree"}
_QUANTITIES = {"gain": "gain", "realizedgain": "realised gain", "dir": "directivity", "re": "squared field"}
_COMPONENTS = {"": "total", "lhcp": "left", "rhcp": "right"}
_SIZES = "|db(10|20)?|mag|abs"
_PHASES = "c?ang_deg|c?ang_rad|c?ang|arg|phase"
_TRACE = re.compile(
    rf"(?:(?P<function>db(?:10|20)?(?:normalize)?|normalize|mag|abs|re|im|{_PHASES})\()?"
    r"(?P<kind>realizedgain|gain|dir|re)(?:ectivity)?_?"
    r"(?P<component>|total|theta|phi|[lr]hcp|l3[xy]|[xyz]|copolar|crosspolar)\)?"
    r"(?:_\d+)?(?:\[(?P<unit>[^\]]*)\])?(?P<sweeps>-.*)?"
)
# Sets of orthogonal components, whose powers add up to the total.
_WHOLES = [("theta", "phi"), ("left", "right"), ("l3x", "l3y"), ("copolar", "crosspolar"), ("x", "y", "z")]
Traces = dict[int, re.Match[str]]  # by column


def _trace(heading: str) -> re.Match[str] | None:
    bare = re.sub(r"\s", "", heading.lower()).replace("realised", "realized").replace("d_gain", "dgain")
    return _TRACE.fullmatch(re.sub(r"[(_](dbi?c?|linear)\)?$", r"[\1]", bare))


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
    places: list[int] = []
    swept, bare = {}, False
    for axis, own_unit in _AXES.items():
        if (k := headings.find(names, f"{axis}(uency)?", axis)) is not None:
            unit = headings.split(names[k])[1]
            swept[axis] = table.numbers([k])[0] * units.factor(unit, own_unit, repr(names[k]))
            places, bare = [*places, k], bare or (axis == "freq" and not unit)
    traces: dict[str, Traces] = {}
    for k, name in enumerate(names):
        if trace := _trace(name):
            traces.setdefault(_COMPONENTS.get(trace["component"], trace["component"]), {})[k] = trace
    # HFSS lists the design's other variables before the angles.
    for k in set(range(max(places))) - {*places, *(k for own in traces.values() for k in own)}:
        if 1 < len({cells[k] for cells in table.cells()}) < len(table.rows) / 4:
            raise InputError(f"It sweeps {names[k]!r}, so it holds several antennas. Export one value of it.")
    for cut, (power, quantity) in _cuts(file, table, traces).items():
        axes = {**swept, **_fixed(cut)}
        if not {"theta", "phi"} <= set(axes):
            raise InputError("It holds a single cut. Export the report over all theta and all phi.")
        theta, phi, freq = (
            np.broadcast_to(axes.get(k, np.nan), power.shape) for k in ("theta", "phi", "freq")
        )
        for one in np.unique(freq):
            rows, value = (slice(None), None) if np.isnan(one) else (freq == one, float(one))
            stated, number = (None, value) if bare else (value, None)
            yield Pattern(stated, theta[rows], phi[rows], power[rows], quantity, number=number)


def _cuts(file: File, table: tables.Table, traces: dict[str, Traces]) -> dict[str, tuple[Floats, str]]:
    """The power and its quantity in the chosen polarisation, for each set of fixed sweeps."""
    wanted = file.polarisation or "total"
    if wanted in traces:
        return _powers(table, traces[wanted])
    if wanted in ("left", "right") and {"theta", "phi"} <= set(traces):
        e_theta, e_phi = (_fields(table, traces[component]) for component in ("theta", "phi"))
        if not e_theta or e_theta.keys() != e_phi.keys():
            raise InputError("Circular polarisation needs the phases of rETheta and rEPhi. Export them.")
        return {cut: (from_fields(file, e_theta[cut], e_phi[cut]), "squared field") for cut in e_theta}
    whole = next((whole for whole in _WHOLES if set(whole) <= set(traces)), None)
    if whole is None and wanted == "total":
        raise sources.MissingOption(
            f"It has only the components {', '.join(traces)}, which do not add up to the total that an "
            "unpolarised sky needs. Export GainTotal, or pass polarisation= if the others are zero."
        )
    file.component({"total": None, **traces} if whole else traces)
    parts = [_powers(table, traces[component], alone=False) for component in whole or ()]
    if len({frozenset((cut, kind) for cut, (_, kind) in part.items()) for part in parts}) > 1:
        raise InputError(f"Its components {whole} differ in their cuts or their quantity. Export GainTotal.")
    return {
        cut: (np.sum([part[cut][0] for part in parts], axis=0), kind) for cut, (_, kind) in parts[0].items()
    }


def _by_cut(table: tables.Table, traces: Traces, functions: str) -> dict[str, tuple[re.Match[str], Floats]]:
    """Each cut's column under the first of these functions that the table has."""
    found = {k: trace for k, trace in traces.items() if re.fullmatch(functions, trace["function"] or "")}
    first = next(iter(found.values()), None)
    found = {
        k: t
        for k, t in found.items()
        if first and t.group("function", "kind") == first.group("function", "kind")
    }
    cuts = [trace["sweeps"] or "" for trace in found.values()]
    if len(set(cuts)) < len(cuts):
        raise InputError(f"It has {table.headings[min(found)]!r} for several antennas or ports. Export one.")
    columns = table.numbers(list(found)) if found else np.empty((0, 0))
    return dict(zip(cuts, zip(found.values(), columns, strict=True), strict=True))


def _fields(table: tables.Table, traces: Traces) -> dict[str, NDArray[np.complex128]]:
    """One component's complex field in each cut, from its two parts or from its size and phase."""
    real, imaginary, phase = (_by_cut(table, traces, functions) for functions in ("re", "im", _PHASES))
    if real.keys() != imaginary.keys():
        raise InputError("It has a real or imaginary part of a field without the other. Export both.")
    if real:
        return {
            cut: np.asarray(real[cut][1] * _volts(real[cut][0]) + 1j * b * _volts(a), complex)
            for cut, (a, b) in imaginary.items()
        }
    sizes, fields = _by_cut(table, traces, _SIZES), {}
    for cut in sizes.keys() & phase.keys():
        trace, angle = phase[cut]
        unit = trace["unit"] or ("deg" if trace["function"].endswith("deg") else "rad")
        turn = np.radians(angle * units.factor(unit, "degree", "The phase"))
        fields[cut] = np.sqrt(_power(*sizes[cut])) * np.exp(1j * turn)
    return fields


def _powers(table: tables.Table, traces: Traces, alone: bool = True) -> dict[str, tuple[Floats, str]]:
    """One component's power and quantity in each cut. Unless it stands `alone`, it must keep its scale."""
    sizes = _by_cut(table, traces, _SIZES) or _by_cut(table, traces, ".*normalize")
    if not sizes:
        fields = _fields(table, traces)
        if not fields:
            raise InputError("It has the phase of a field without its size. Export dB(GainTotal).")
        return {cut: (np.abs(field) ** 2, "squared field") for cut, field in fields.items()}
    function = next(iter(sizes.values()))[0]["function"] or ""
    if "normalize" in function and (len(sizes) > 1 or not alone):
        raise InputError(f"Its columns are {function}(...), which loses the power. Export dB(GainTotal).")
    return {cut: (_power(*column), _QUANTITIES[column[0]["kind"]]) for cut, column in sizes.items()}


def _volts(trace: re.Match[str]) -> float:
    return units.factor(trace["unit"] or "", "V", "The field")


def _power(trace: re.Match[str], values: Floats) -> Floats:
    is_field, function, unit = trace["kind"] == "re", trace["function"] or "", trace["unit"] or ""
    if function.startswith("db") or unit.startswith("db"):
        # Plain dB suits its quantity, but dB10 and dB20 are taken whatever it is.
        natural = 20 if is_field else 10
        return from_decibels(values * natural / int(function[2:4] if function[2:4].isdigit() else natural))
    scale = _volts(trace) if is_field else units.factor(unit, "1", "The gain")
    return from_linear(values * scale, is_field)


def _fixed(cut: str) -> dict[str, float]:
    """The axes that a heading's tail, such as "-freq='0.1ghz'phi='0deg'", holds fixed."""
    found = re.findall(r"(?:^-|')(freq|theta|phi)=(?:')([-+]?\d+\.?\d*(?:e[-+]?\d+)?)([a-z]*)(?=')", cut)
    return {axis: float(number) * units.factor(unit, _AXES[axis], axis) for axis, number, unit in found}
