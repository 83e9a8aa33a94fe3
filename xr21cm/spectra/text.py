"""Spectra in delimited text: a row for each value, or a grid of frequencies and times."""

import difflib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from xr21cm.core import units
from xr21cm.core.errors import InputError, choose, unknown
from xr21cm.core.sites import Site
from xr21cm.io import headings, sources, tables
from xr21cm.spectra.labelled import ROLES
from xr21cm.spectra.times import to_utc

Columns = Mapping[str, str | None] | Sequence[str] | None
_NUMBER = re.compile(r"([-+]?\d+[.,]?\d*(?:e[-+]?\d+)?) ?\[?([kmg]?hz)?\]?", re.IGNORECASE)
_DATE = re.compile(r"\d+[-/.:]\d+[-/.:]\d+.*")
# The EDGES pipeline names each value within its row, and may end with the time and the number of samples.
_EDGES_ROW = re.compile(r"(?m)^ *freq +\S+ +tantenna .*")
_EDGES_TIME = re.compile(r"\d{4}:\d{3}(:\d\d){3}")
_SITE_NOTE = (
    r"(?im)(?:^\W*|[,;] *)(?:site[ _])?({}) *(?:[\[(](\w+)[\])])? *[:=] *([-+]?\d+\.?\d*) *([^,;\n]*)"
)
# What a title or comment may say that would change a column with no unit.
_OTHER_UNITS = {
    "freq": r"(?i)\b(in|units?\W*)\s*[kg]?hz\b|[\[(][kg]?hz[\])]|\bfreq\w*_[kg]?hz",
    "antenna_temperature": r"(?i)(?<![\d.])(?<!\d )(\b|_)([muµ]k|millikelvin|dbm?|m?jy|celsius)\b",
    "time": r"(?i:\b(local|standard|civil) time\b|\b(utc|gmt) ?[-+]0*[1-9])"
    r"|\b(SAST|AWST|IST|CES?T|[ECMP][SD]T)\b",
    "lst": r"(?i)\blst\W+(in )?(deg|rad)\w*",
}
_BOUNDS = {
    "time_start": "(time|t|utc|m?jd)?(start|begin)(time|utc|m?jd)?",
    "time_end": "(time|t|utc|m?jd)?(end|stop)(time|utc|m?jd)?",
}
_CLOCKS = ("time", *_BOUNDS)
_SNAPSHOT = 120  # seconds, at most
_PLAIN = ("", "utc", "d", "day", "days", "s")
_CHOICES = {"polarisation": "pol|pols|polari[sz]ation|feed", "load": "load"}
_PATTERNS = {**{role: each.pattern for role, each in ROLES.items()}, **_BOUNDS, **_CHOICES}
# Words that betray a column which must not be passed over, and the roles that would account for it.
_TELLING = {
    r"err|sigma|std|uncert|^rms|^unc|^(d|delta)t": ("sigma", "variance"),
    r"weight|^n(obs|int|spec|avg)|^counts?$|^hits$": ("weight", "sigma"),
    r"flag|mask": ("flag", "good", "mask"),
}


def _is_header(names: list[str]) -> bool:
    if headings.matching(names[:1], f"{ROLES['time'].pattern}|{ROLES['lst'].pattern}"):
        return any(map(_NUMBER.fullmatch, names[1:2])) or bool(
            headings.matching(names, ROLES["freq"].pattern)
        )
    # A title such as "Frequency sweep 3" has no second word that names a column.
    known = [role for role in ROLES if headings.matching(names, ROLES[role].pattern)]
    return "freq" in known and (len(known) > 1 or bool(_DATE.fullmatch(names[1])) or _has_kelvin(names))


def _has_kelvin(names: list[str]) -> bool:
    return any(headings.split(name)[1] in units.SPELLINGS["K"] for name in names)


def recognises(text: str) -> bool:
    """Whether `text` starts like a table of spectra."""
    return bool(_EDGES_ROW.search(text, 0, 2**16)) or tables.find_header(text, _is_header) is not None


def parse(text: str, columns: Columns, choices: Mapping[str, str | None]) -> xr.Dataset:
    """The table's variables under their roles' names, with the units that the headings give.

    `choices` gives the value of "polarisation" and "load" whose rows to keep.
    """
    table: tables.Table | None
    if (row := _EDGES_ROW.search(text, 0, 2**16)) and columns is None:
        table = tables.headless(re.sub(r"(?m)^ *#.*", "", text), _edges_names(row[0].split()))
    elif isinstance(columns, Mapping):
        wanted = {str(name).strip().lower() for name in columns.values() if name}
        table = tables.parse(
            text, lambda names: wanted <= {name.lower() for name in names} if wanted else _is_header(names)
        )
        if table is None:
            raise InputError(f"No line has the headings {list(columns.values())}. Check columns=.")
    elif columns is not None:
        for name in map(str, columns):
            bare, usual = headings.split(name)[0], [*_PATTERNS, "temperature", "frequency"]
            if not _role_of(name) and difflib.get_close_matches(bare, usual, cutoff=0.8):
                raise unknown("column role", bare, usual)
        table = tables.parse(text, lambda names: False, [str(name) for name in columns])
        if table is None:
            raise InputError("No line starts with a number and holds a row of values. Check the file.")
    else:
        table = tables.parse(text, _is_header, None if tables.has_header(text) else ["freq", "temperature"])
    if table is None:
        raise sources.MissingOption(
            "No line names the frequency and temperature columns. Head them like 'freq [MHz]' and "
            "'temperature [K]', or pass columns= with a name for each."
        )
    roles = _roles(table.headings, columns if isinstance(columns, Mapping) else {})
    table = _chosen_rows(table, roles, choices)
    for role in roles.keys() & _OTHER_UNITS.keys():
        table.check_notes(roles[role], _OTHER_UNITS[role])
    is_long = "freq" in roles and "antenna_temperature" in roles
    ds = _from_rows(table, roles) if is_long else _from_grid(table, roles)
    return _with_span(ds).assign({name: value for name, value in _site(table.notes) if name not in ds})


def _edges_names(cells: list[str]) -> list[str]:
    """A heading for each cell of a row such as 'freq 50.0 tantenna 4858.5 K wt 1 2016:250:22:09:16 538'."""
    names = ["-"] * len(cells)
    for k, (before, cell) in enumerate(itertools.pairwise(cells), start=1):
        if before == "tantenna":
            names[k] = f"temperature [{cells[k + 1]}]" if k + 1 < len(cells) else "temperature"
        elif before in ("freq", "wt"):
            names[k] = before
        elif _EDGES_TIME.fullmatch(cell):
            names[k] = "time"
        elif _EDGES_TIME.fullmatch(before):
            names[k] = "integration_time"
        elif "wt" in cells[: k - 1]:
            names[k] = "label"
    return names


def _site(notes: str) -> Iterator[tuple[str, xr.Variable]]:
    """The parts of a position that comments such as '# latitude = 30.8 S' give."""
    for role in Site._fields:
        if found := re.search(_SITE_NOTE.format(ROLES[role].pattern.replace("(", "(?:")), notes):
            words = f"{found[2] or ''} {found[4]}".lower().replace("°", " ").split()
            sides = {
                word[0] for word in words if word in ("n", "s", "e", "w", "north", "south", "east", "west")
            }
            if any(word[0].isdigit() or word[0] in ":'" or word.startswith("rad") for word in words):
                raise InputError(f"It says {found[0].strip()!r}. Write that in decimal degrees.")
            if role != "height" or re.search(r"(?i)\blat", notes):
                yield role, xr.Variable((), float(found[3]) * (-1 if sides & {"s", "w"} else 1))


def _chosen_rows(
    table: tables.Table, roles: dict[str, int], choices: Mapping[str, str | None]
) -> tables.Table:
    """The rows of one polarisation and one load. Their columns then leave `roles`."""
    for role, choice in choices.items():
        if role not in roles:
            if choice is not None:
                raise InputError(f"It has no {role} column to choose from. Leave {role} out.")
            continue
        column = roles.pop(role)
        labels = [cells[column].strip().lower() for cells in table.cells()]
        distinct = {label: label for label in labels}
        if choice is None and len(distinct) > 1 and not (role == "load" and "ant" in distinct):
            raise sources.MissingOption(f"Pass {role}= one of: {', '.join(list(distinct)[:20])}.")
        wanted = choose(role, choice or ("ant" if "ant" in distinct else labels[0]), distinct)
        keep = [k for k, label in enumerate(labels) if label == wanted]
        names = ["-" if k == column else name for k, name in enumerate(table.headings)]
        table = replace(
            table, headings=names, rows=[table.rows[k] for k in keep], lines=[table.lines[k] for k in keep]
        )
    return table


def _with_span(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with the start, end and middle of each spectrum, as far as its columns give them."""
    length = None
    if "integration_time" in ds and (unit := ds.integration_time.attrs.get("units")):
        seconds = (
            ds.integration_time.max("channel", skipna=True) if "channel" in ds.dims else ds.integration_time
        )
        length = (seconds * units.factor(unit, "s", "The integration time") * 1e9).astype("timedelta64[ns]")
    if len(stated := _BOUNDS.keys() & set(ds)) == 1:
        if length is None:
            raise InputError(f"It has {min(stated)} alone. Add the other end, or a 'duration [s]' column.")
        ds = ds.assign(
            {"time_end": ds.time_start + length}
            if "time_start" in ds
            else {"time_start": ds.time_end - length}
        )
    if stated and "time" not in ds:
        return ds.assign(time=ds.time_start + (ds.time_end - ds.time_start) / 2)
    if not stated and "time" in ds and length is not None and length.max() > np.timedelta64(_SNAPSHOT, "s"):
        # The time may be the start, the middle or the end, so `observe` will ask.
        return ds.assign(dict.fromkeys(_BOUNDS, xr.full_like(ds.time, np.datetime64("NaT", "ns"))))
    return ds


def _role_of(name: str) -> str | None:
    return next(
        (role for role, pattern in _PATTERNS.items() if name == role or headings.matching([name], pattern)),
        None,
    )


def _roles(names: list[str], chosen: Mapping[str, str | None]) -> dict[str, int]:
    """The position of the column that plays each role."""
    roles, absent = {}, set()
    for key, name in chosen.items():
        if (role := _role_of(key)) is None:
            raise unknown("column role", key, _PATTERNS)
        if name:
            roles[role] = choose("column", name, {heading.lower(): k for k, heading in enumerate(names)})
        else:
            absent.add(role)
    free = ["" if k in roles.values() else name for k, name in enumerate(names)]
    day, clock = headings.matching(free, "(utc)?date"), headings.matching(free, "time|utc")
    if len(day) == len(clock) == 1 and "time" not in roles:
        roles |= {"time": day[0], "clock": clock[0]}
    for role, pattern in _PATTERNS.items():
        if role not in {*roles, *absent} and (k := headings.find(free, pattern, role)) is not None:
            roles[role] = k
    kelvin = [k for k, name in enumerate(names) if k not in roles.values() and _has_kelvin([name])]
    if len(kelvin) == 1:
        roles.setdefault("antenna_temperature", kelvin[0])
    for k, name in enumerate(names):
        for words, accounts in _TELLING.items():
            if (
                k not in roles.values()
                and re.search(words, headings.split(name)[0])
                and not {*roles, *absent} & set(accounts)
            ):
                raise sources.MissingOption(
                    f"The column {name!r} may be the {accounts[0]} of the temperatures. Pass "
                    f"columns={{{accounts[0]!r}: {name!r}}} if it is, or give None in place of its name."
                )
    return roles


def _variable(table: tables.Table, roles: Mapping[str, int], role: str) -> xr.Variable:
    """One column, on the dimension `row`."""
    name, unit = headings.split(table.headings[roles[role]])
    if role == "lst" and ":" in next(table.cells())[roles[role]]:
        return xr.Variable("row", [_hours(cells[roles[role]]) for cells in table.cells()])
    if role not in _CLOCKS:
        (values,) = table.numbers([roles[role]], missing=role not in ("freq", "lst", *Site._fields))
        if (
            role != "flag"
            and not (np.isfinite(values) & (values != 0 if role in ("sigma", "variance") else True)).any()
        ):
            raise InputError(
                f"The column {table.headings[roles[role]]!r} holds no usable value. Fill it in, or remove it."
            )
        return xr.Variable(
            "row", np.nan_to_num(values) if role == "flag" else values, {"units": unit} if unit else {}
        )
    parts = [roles[key] for key in (role, "clock" * (role == "time")) if key in roles]
    codes, stamps = pd.factorize(np.array([" ".join(row[k] for k in parts).strip() for row in table.cells()]))
    if _NUMBER.fullmatch(stamps[0]) and not re.fullmatch(r"(19|20)\d{6}", stamps[0]):
        return xr.Variable(
            "row",
            to_utc(
                table.numbers(parts[:1])[0],
                re.sub("start|begin|end|stop", "", name) if unit in _PLAIN else unit,
            ),
        )
    stated = " ".join(headings.split(table.headings[k])[1] for k in parts)
    times = []
    for stamp, first in zip(stamps, np.unique(codes, return_index=True)[1], strict=True):
        with sources.blaming(f"Line {table.lines[first]}"):
            times.append(to_utc(str(stamp), stated))
    return xr.Variable("row", np.array(times)[codes])


def _hours(cell: str) -> float:
    if not re.fullmatch(r"\s*\d\d?:[0-5]\d(:[0-5]\d(\.\d*)?)?\s*", cell):
        raise InputError(f"The LST {cell[:40]!r} is not hours:minutes:seconds. Correct it.")
    return sum(float(part) / 60**k for k, part in enumerate(cell.split(":")))


def _from_rows(table: tables.Table, roles: Mapping[str, int]) -> xr.Dataset:
    variables = {role: _variable(table, roles, role) for role in roles if role != "clock"}
    clock = next((variables[role].data for role in (*_CLOCKS, "lst") if role in variables), None)
    channel, freq = pd.factorize(variables["freq"].data)
    spectrum = np.zeros_like(channel) if clock is None else pd.factorize(clock)[0]
    shape = freq.size, spectrum.max() + 1
    sources.check_size(8 * len(variables) * shape[0] * shape[1])
    repeated = pd.Index(channel * shape[1] + spectrum).duplicated()
    if repeated.any():
        row = repeated.argmax()
        twin = np.flatnonzero((channel == channel[row]) & (spectrum == spectrum[row]))[0]
        pairs = enumerate(
            zip(*replace(table, rows=[table.rows[twin], table.rows[row]]).cells(), strict=False)
        )
        labels = [
            f" It differs in {table.headings[k]!r} ({one} and {other}), which is no time."
            for k, (one, other) in pairs
            if one != other and k not in roles.values() and table.headings[k] != "-"
        ]
        raise InputError(
            f"Line {table.lines[row]} repeats a frequency within one spectrum.{''.join(labels[:1])} "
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
        data: np.ndarray
        if role == "freq":
            dims, data = ["channel"], freq
        elif role in (*_CLOCKS, "lst"):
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
        scales = [units.factor(number[2] or "", "MHz", "A heading") for number in numbers]
        axis = xr.Variable(
            "column", np.round([float(n[1].replace(",", ".")) for n in numbers] * np.array(scales), 12)
        )
    else:
        raise sources.MissingOption(
            f"Among {table.headings[:12]}, the frequency or the temperature is not recognisable. "
            "Pass columns={'freq': ..., 'antenna_temperature': ...} with their headings."
        )
    variables = {role: _variable(table, roles, role) for role in roles if role != "clock"}
    if found := re.search(_OTHER_UNITS["antenna_temperature"], table.notes):
        raise InputError(f"A title or comment says {found[0]!r}, but a grid must be in K. Convert it.")
    variables["time" if "freq" in roles else "freq"] = axis
    temperature = (("column", "row"), table.numbers(others, missing=True))
    return xr.Dataset({**variables, "antenna_temperature": temperature})
