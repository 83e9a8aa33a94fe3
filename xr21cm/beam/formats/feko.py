"""FEKO far-field files (.ffe)."""

import re
from collections.abc import Iterator

from xr21cm.beam.formats.pattern import File, Pattern, from_decibels, from_fields
from xr21cm.core.errors import InputError, choose
from xr21cm.io import sources, tables

NAME = "FEKO far field"
_FIELDS = ["re(etheta)", "im(etheta)", "re(ephi)", "im(ephi)"]


def recognises(head: str) -> bool:
    return bool(re.search(r"^##file type: *far|^#no\. of theta samples", head, re.MULTILINE))


def patterns(file: File) -> Iterator[Pattern]:
    requests: dict[str, list[tuple[dict[str, str], list[str], str, int]]] = {}
    for header, body, line in tables.sections(sources.to_text(file.content), "#*"):
        keys = {k.strip(): v.strip() for k, v in re.findall(r"(?m)^#([^#:\n]+):(.*)", header.lower())}
        if not keys and not body.strip() and requests:
            continue
        name = "/".join(keys[key] for key in ("configuration name", "request name") if key in keys)
        requests.setdefault(name, []).append((keys, re.findall(r'"([^"\n]*)"', header.lower()), body, line))
    if len(requests) > 1 and file.request is None and "" not in requests:
        raise sources.MissingOption(
            f"It holds several far fields. Pass request= one of: {', '.join(requests)}."
        )
    chosen = [choose("request", file.request, requests)] if file.request else requests.values()
    for blocks in chosen:
        for block in blocks:
            yield _pattern(file, *block)


def _pattern(file: File, keys: dict[str, str], names: list[str], body: str, line: int) -> Pattern:
    place = f"The header above line {line}"
    if keys.get("coordinate system", "spherical") != "spherical" or "rcs" in keys.get("result type", ""):
        raise InputError(f"{place} is not a spherical antenna pattern. Export gain or directivity as one.")
    try:
        freq = float(keys["frequency"]) / 1e6
        count = int(keys["no. of theta samples"]) * int(keys["no. of phi samples"])
        angles = names.index("theta"), names.index("phi")
    except (KeyError, ValueError) as error:
        raise InputError(f"{place} is damaged or cut short ({error}). Export the file again.") from None
    values = tables.block(body, line, len(names), count)
    columns = dict(zip(names, values, strict=True))
    theta, phi = values[angles[0]], values[angles[1]]
    for name in names:
        quantity, _, component = name.rstrip(")").partition("(")
        if re.search("gain|directivity", quantity) and component == (file.polarisation or "total"):
            return Pattern(freq, theta, phi, from_decibels(columns[name]), quantity, counted=True)
    if not set(_FIELDS) <= set(names):
        raise InputError(f"{place} lacks the fields, and the gain in that polarisation. Export them.")
    a, b, c, d = (columns[name] for name in _FIELDS)
    return Pattern(freq, theta, phi, from_fields(file, a + 1j * b, c + 1j * d), "squared field", counted=True)
