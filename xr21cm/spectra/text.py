"""Spectra in delimited text: a row for each value, or a grid of frequencies and times."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xr21cm.core.errors import InputError, choose, unknown
from xr21cm.core.sites import Site
from xr21cm.io import headings, sources, tables
from xr21cm.spectra.labelled import ROLES
from xr21cm.spectra.times import to_utc

Columns = Mapping[str, str] | Sequence[str] | None
_NUMBER = re.compile(r"([-+]?\d+[.,]?\d*(?:e[-+]?\d+)?) ?\[?([kmg]?hz)?\]?", re.IGNORECASE)
_DATE = re.compile(r"\d+[-/.:]\d+[-/.:]\d+.*")
# The EDGES pipeline names each value within its row, and ends with the time and the number of samples.
_EDGES_ROW = re.compile(r"freq +\S+ tantenna ")
_EDGES_NAMES = ["-", "freq", "-", "temperature", "-", "-", "-", "-", "-", "good", "time", "weight"]


def _is_header(names: list[str]) -> bool:
    if headings.matching(names[:1], f"{ROLES['time'].pattern}|{ROLES['lst'].pattern}"):
        return any(map(_NUMBER.fullmatch, names[1:2])) or bool(
            headings.matching(names, ROLES["freq"].pattern)
        )
    # A title such as "Frequency sweep 3" has no second word that names a column.
    known = [role for role in ROLES if headings.matching(names, ROLES[role].pattern)]
    return "freq" in known and (len(known) > 1 or bool(_DATE.fullmatch(names[1])) or _has_kelvin(names))


def _has_kelvin(names: list[str]) -> bool:
    return any(headings.split(name)[1] in headings.KELVIN for name in names)


def recognises(text: str) -> bool:
    """Whether `text` starts like a table of spectra."""
    return bool(_EDGES_ROW.match(text)) or tables.find_header(text, _is_header) is not None


def parse(text: str, columns: Columns) -> xr.Dataset:
    """The table's variables under their roles' names, with the units that the headings give."""
    table: tables.Table | None
    if _EDGES_ROW.match(text):
        table = tables.headless(text, _EDGES_NAMES)
    elif isinstance(columns, Mapping):
        wanted = {str(name).strip().lower() for name in columns.values()}
        table = tables.parse(text, lambda names: wanted <= {name.lower() for name in names})
        if table is None:
            raise InputError(f"No line has the headings {list(columns.values())}. Check columns=.")
    elif columns is not None:
        table = tables.parse(text, lambda names: False, [str(name) for name in columns])
    else:
        table = tables.parse(text, _is_header, None if tables.has_header(text) else ["freq", "temperature"])
    if table is None:
        raise sources.MissingOption(
            "No line names the frequency and temperature columns. Head them like 'freq [MHz]' and "
            "'temperature [K]', or pass columns= with a name for each."
        )
    roles = _roles(table.headings, columns if isinstance(columns, Mapping) else {})
    if "freq" in roles and "antenna_temperature" in roles:
        return _from_rows(table, roles)
    return _from_grid(table, roles)


def _roles(names: list[str], chosen: Mapping[str, str]) -> dict[str, int]:
    """The position of the column that plays each role."""
    roles = {}
    for key, name in chosen.items():
        role = next((r for r in ROLES if key == r or headings.matching([key], ROLES[r].pattern)), None)
        if role is None:
            raise unknown("column role", key, ROLES)
        roles[role] = choose("column", name, {heading.lower(): k for k, heading in enumerate(names)})
    free = ["" if k in roles.values() else name for k, name in enumerate(names)]
    day, clock = headings.matching(free, "(utc)?date"), headings.matching(free, "time|utc")
    if len(day) == len(clock) == 1 and "time" not in roles:
        roles |= {"time": day[0], "clock": clock[0]}
    for role, (pattern, _) in ROLES.items():
        if role not in roles and (k := headings.find(free, pattern, role)) is not None:
            roles[role] = k
    kelvin = [k for k, name in enumerate(names) if k not in roles.values() and _has_kelvin([name])]
    if len(kelvin) == 1:
        roles.setdefault("antenna_temperature", kelvin[0])
    return roles


def _variable(table: tables.Table, roles: Mapping[str, int], role: str) -> xr.Variable:
    """One column, on the dimension `row`."""
    name, unit = headings.split(table.headings[roles[role]])
    if role != "time":
        (values,) = table.numbers([roles[role]], missing=role not in ("freq", "lst", *Site._fields))
        return xr.Variable(
            "row", np.nan_to_num(values) if role == "flag" else values, {"units": unit} if unit else {}
        )
    parts = [roles[key] for key in ("time", "clock") if key in roles]
    codes, stamps = pd.factorize(np.array([" ".join(row[k] for k in parts).strip() for row in table.cells()]))
    if _NUMBER.fullmatch(stamps[0]) and not re.fullmatch(r"(19|20)\d{6}", stamps[0]):
        return xr.Variable("row", to_utc(table.numbers(parts[:1])[0], unit or name))
    times = []
    for stamp, first in zip(stamps, np.unique(codes, return_index=True)[1], strict=True):
        with sources.blaming(f"Line {table.lines[first]}"):
            times.append(to_utc(str(stamp)))
    return xr.Variable("row", np.array(times)[codes])


def _from_rows(table: tables.Table, roles: Mapping[str, int]) -> xr.Dataset:
    variables = {role: _variable(table, roles, role) for role in roles if role != "clock"}
    clock = next((variables[role].data for role in ("time", "lst") if role in variables), None)
    channel, freq = pd.factorize(variables["freq"].data)
    spectrum = np.zeros_like(channel) if clock is None else pd.factorize(clock)[0]
    shape = freq.size, spectrum.max() + 1
    sources.check_size(8 * len(variables) * shape[0] * shape[1])
    repeated = pd.Index(channel * shape[1] + spectrum).duplicated()
    if repeated.any():
        raise InputError(
            f"Line {table.lines[repeated.argmax()]} repeats a frequency within one spectrum. "
            "Remove it, or add a time column that tells the spectra apart."
        )
    # Rows that are left out count as flagged, unless they are just the end of an otherwise full table.
    for outer, inner, size in ((spectrum, channel, shape[0]), (channel, spectrum, shape[1])):
        if channel.size % size and np.array_equal(outer * size + inner, np.arange(channel.size)):
            raise InputError(
                f"It ends at line {table.lines[-1]} with values missing, so it looks cut short. "
                "Copy it again, or add the missing rows with the weight 0."
            )
    ds = xr.Dataset()
    for role, values in variables.items():
        data: Any
        if role == "freq":
            dims, data = ["channel"], freq
        elif role in ("time", "lst"):
            dims, data = ["spectrum"], values.data[np.unique(spectrum, return_index=True)[1]]
        elif role in Site._fields:
            dims, data = [f"{role}_values"], np.unique(values.data)
        else:
            dims, data = ["channel", "spectrum"], np.full(shape, np.nan)
            data[channel, spectrum] = values.data
        ds[role] = (dims, data, values.attrs)
    return ds


def _from_grid(table: tables.Table, roles: Mapping[str, int]) -> xr.Dataset:
    """A table whose other headings are times or frequencies, with the temperatures in K under them."""
    others = [k for k, name in enumerate(table.headings) if name and k not in roles.values()]
    names = [table.headings[k] for k in others]
    numbers = [match for name in names if (match := _NUMBER.fullmatch(name))]
    if "freq" in roles and names and all(map(_DATE.fullmatch, names)):
        axis = xr.Variable("column", to_utc(names))
    elif "freq" not in roles and names and len(numbers) == len(names):
        scales = [headings.factor(number[2] or "", headings.MEGAHERTZ, "A heading") for number in numbers]
        axis = xr.Variable(
            "column", np.round([float(n[1].replace(",", ".")) for n in numbers] * np.array(scales), 12)
        )
    else:
        raise sources.MissingOption(
            f"Among {table.headings[:12]}, the frequency or the temperature is not recognisable. "
            "Pass columns={'freq': ..., 'antenna_temperature': ...} with their headings."
        )
    variables = {role: _variable(table, roles, role) for role in roles if role != "clock"}
    variables["time" if "freq" in roles else "freq"] = axis
    temperature = (("column", "row"), table.numbers(others, missing=True))
    return xr.Dataset({**variables, "antenna_temperature": temperature})
