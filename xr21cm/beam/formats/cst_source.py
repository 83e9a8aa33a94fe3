"""CST far-field source files (.ffs)."""

import re
from collections.abc import Iterator

import numpy as np

from xr21cm.beam.formats.pattern import File, Pattern, from_fields
from xr21cm.beam.tilting import frame_from
from xr21cm.core.errors import InputError
from xr21cm.io import sources, tables

NAME = "CST far-field source"


def recognises(head: str) -> bool:
    return "// cst farfield source" in head


def patterns(file: File) -> Iterator[Pattern]:
    freq: list[float] = []
    count = done = line = promised = 0
    stated = {"zaxis": np.array([0.0, 0, 1]), "xaxis": np.array([1.0, 0, 0])}
    for header, body, line in tables.sections(sources.to_text(file.content), "/"):
        title = re.sub(r"[\s_]", "", header.lower().rsplit("//", 1)[-1]).rstrip(":")
        if title == "datatype" and body.strip().lower() != "farfield":
            raise InputError(f"Line {line} gives the data type {body.strip()[:40]!r}. Export it as Farfield.")
        if title.endswith("frequency"):
            # Each frequency comes last in a group with the radiated, accepted and stimulated powers.
            group = 4 if "power" in title else 1
            freq = list(tables.block(body, line, 1)[0, group - 1 :: group] / 1e6)
        elif title in stated:
            stated[title] = tables.block(body, line, 3, 1)[:, 0]
        elif title == "#frequencies":
            promised = int(tables.block(body, line, 1, 1)[0, 0])
        elif "samples" in title:
            count = int(tables.block(body, line, 2, 1).prod())
        elif "re(etheta)" in title:
            if done == len(freq):
                raise InputError(f"The table at line {line} has no frequency in the header. Export it again.")
            if not title.endswith("phi,theta,re(etheta),im(etheta),re(ephi),im(ephi)"):
                raise InputError(f"The columns above line {line} are not CST's. Export the file again.")
            phi, theta, a, b, c, d = tables.block(body, line, 6, count)
            power = from_fields(file, a + 1j * b, c + 1j * d)
            axes = np.roll(frame_from(stated["zaxis"], stated["xaxis"], "zAxis and xAxis"), -1, axis=0)
            yield Pattern(freq[done], theta, phi, power, "squared field", counted=True, axes=axes)
            done += 1
    promised = max(len(freq), promised)
    if done < max(promised, 1):
        raise InputError(
            f"It ends after the section at line {line}, with {done} of {promised or 'its'} "
            "frequencies. Copy or export it again."
        )
