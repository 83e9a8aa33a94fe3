"""The printed output of NEC2 and nec2c."""

import re
from collections.abc import Iterator

import numpy as np

from xr21cm.beam.formats.pattern import File, Pattern, from_fields
from xr21cm.core.errors import InputError
from xr21cm.io import sources, tables

NAME = "NEC2 output"
_FREQUENCY = re.compile(r"FREQUENCY *[:=] *(\d*\.\d+E[-+]\d+) *MH[Zz]")
_UNITS = re.compile(r"DEGREES +DEGREES .*VOLTS(/M)? +DEGREES *\n")
_ROW = re.compile(r"(?:LINEAR|RIGHT|LEFT) +\d\.\d+E")
_END = re.compile(r"\n *(?:\n|(?:\*+ )?DATA CARD)|\Z")


def recognises(head: str) -> bool:
    return bool(
        re.search(r"numerical electromagnetics code|- (structure specification|radiation patterns) -", head)
    )


def patterns(file: File) -> Iterator[Pattern]:
    text = sources.to_text(file.content)
    if "RUN TIME" not in text[-2000:]:
        last = text.count("\n") + 1
        raise InputError(f"It stops at line {last} without NEC's closing RUN TIME. Let the solver finish.")
    if wave := re.search(r"PLANE WAVE +(- +)?THETA", text):
        line = text.count("\n", 0, wave.start()) + 1
        raise InputError(
            f"Line {line} excites it by a plane wave, so its patterns are of scattering. Feed it."
        )
    freq, line, done = None, 1, 0
    for title in re.finditer("RADIATION PATTERNS ?-", text):
        before = _without_rows(text[done : title.start()], line)
        if (found := _FREQUENCY.findall(before)) or "FREQUENCY -" in before:
            freq = float(found[-1]) if found else None
        units = _UNITS.search(text, title.end(), title.end() + 1000)
        line += text.count("\n", done, (units or title).end())
        if units is None or freq is None:
            raise InputError(f"The pattern at line {line} has lost its heading or frequency. Solve it again.")
        done = next(_END.finditer(text, units.end())).start()
        body = text[units.end() : done].replace("LINEAR", "").replace("RIGHT", "").replace("LEFT", "")
        values = tables.block(body, line, 11)
        line += body.count("\n")
        # The gains are printed to 0.01 dB, and the fields to five figures.
        e_theta, e_phi = values[7::2] * np.exp(1j * np.radians(values[8::2]))
        yield Pattern(freq, values[0], values[1], from_fields(file, e_theta, e_phi), "squared field")
    _without_rows(text[done:], line)
    if not done:
        raise InputError("It has no RADIATION PATTERNS table. Add an RP card and solve it again.")


def _without_rows(text: str, first_line: int) -> str:
    """The `text` between two tables, which must hold no stray row of one."""
    if row := _ROW.search(text):
        line = first_line + text.count("\n", 0, row.start())
        raise InputError(f"Line {line} is a pattern's row with no heading above it. Solve it again.")
    return text
