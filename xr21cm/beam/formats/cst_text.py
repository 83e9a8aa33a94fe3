"""CST's ASCII export of a far-field plot, which holds one frequency and does not state it."""

import re
from collections.abc import Iterator

from xr21cm.beam.formats.pattern import File, Pattern, from_decibels, from_linear
from xr21cm.core import units
from xr21cm.core.errors import InputError
from xr21cm.io import sources, tables

NAME = "CST far-field text"
_HEADER = re.compile(
    r"^ *(\S+) *\[[^\]\n]*\] +\S+ *\[[^\]\n]*\] +abs\(.*(\n-+ *$)?", re.MULTILINE | re.IGNORECASE
)
_FIELDS = {"v", "e", "h"}
_POWERS = {"dir": "directivity", "gain": "gain", "grlz": "realised gain", "p": "power"}


def recognises(head: str) -> bool:
    return bool(_HEADER.search(head))


def patterns(file: File) -> Iterator[Pattern]:
    text = sources.to_text(file.content)
    header = _HEADER.search(text)
    if header is None:
        raise InputError("The line of column names is damaged. Export the file again.")
    columns = re.findall(r"([^\[\]]+)\[([^\]]*)\]", re.sub(r"[\s.]", "", header[0].lower()))
    names = [name for name, _ in columns]
    if set(names[:2]) != {"theta", "phi"} or len(names) < 3:
        raise InputError(f"Its columns are {names}. Export it on the theta and phi axes.")
    kind = names[2][4:-1]
    if kind not in {*_FIELDS, *_POWERS}:
        raise InputError(f"Its third column is {names[2]!r}. Export directivity, gain or the E-field.")
    values = tables.block(text[header.end() :], text.count("\n", 0, header.end()) + 1, len(columns))
    components = {
        re.sub(r"\(?abs\(?|\)", "", name): k for k, name in enumerate(names) if k > 2 and "abs" in name
    }
    chosen = file.component({"total": 2, **components})
    unit = columns[chosen][1]
    if unit.startswith("db"):
        power = from_decibels(values[chosen])
    elif re.fullmatch(r"[mk]?[va](/m)?" if kind in _FIELDS else r"|1|linear|[mk]?(w|va)(/m\^?2)?", unit):
        power = from_linear(values[chosen], kind in _FIELDS)
    else:
        raise InputError(f"{names[chosen]!r} has the unknown unit {unit!r}. Export it in dB or as linear.")
    theta, phi = (
        values[k] * units.factor(columns[k][1], "degree", names[k])
        for k in map(names.index, ("theta", "phi"))
    )
    yield Pattern(None, theta, phi, power, _POWERS.get(kind, "squared field"))
