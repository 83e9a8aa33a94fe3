"""FEKO far-field files (.ffe)."""

import re
from collections.abc import Iterator

import numpy as np

from xr21cm.beam.formats.pattern import File, Pattern, from_decibels, from_fields
from xr21cm.beam.tilting import frame_from
from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import Floats
from xr21cm.io import headings, sources, tables

NAME = "FEKO far field"
_FIELDS = ["re(etheta)", "im(etheta)", "re(ephi)", "im(ephi)"]
# Keys that mark a solution which is not the antenna's own pattern.
_OTHER_SOLUTIONS = {
    "incident wave direction": "the scattering of a plane wave",
    "characteristic mode index": "a characteristic mode",
}


def recognises(head: str) -> bool:
    return bool(re.search(r"^##file type:|^# *no\. of theta samples", head, re.MULTILINE))


def patterns(file: File) -> Iterator[Pattern]:
    requests: dict[str, list[tuple[dict[str, str], list[str], str, int]]] = {}
    text = sources.to_text(file.content)
    if (kind := re.search(r"(?im)^##file type: *(.*)", text[: 2**16])) and "far" not in kind[1].lower():
        raise InputError(f"Its file type is {kind[1].strip()[:40]!r}. Export the far field.")
    for header, body, line in tables.sections(text, "#*"):
        keys = {k.strip(): v.strip() for k, v in re.findall(r"(?m)^#([^#:\n]+):(.*)", header.lower())}
        if not keys and not body.strip() and requests:
            continue
        name = "/".join(keys[key] for key in ("configuration name", "request name") if key in keys)
        quoted = [re.findall(r'"([^"]*)"', row) for row in re.findall(r'(?m)^#\s*".*', header.lower())]
        keys["column units"] = " ".join(unit for row in quoted[1:] for unit in row)
        requests.setdefault(name, []).append((keys, quoted[0] if quoted else [], body, line))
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
    _check_keys(keys, place)
    axes = frame_from(_vector(keys, "u", place), _vector(keys, "v", place), "U-Vector and V-Vector")
    try:
        freq = headings.stated_frequency(keys["frequency"]) or float(keys["frequency"]) / 1e6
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
            return Pattern(freq, theta, phi, from_decibels(columns[name]), quantity, counted=True, axes=axes)
    if not set(_FIELDS) <= set(names):
        raise InputError(f"{place} lacks the fields, and the gain in that polarisation. Export them.")
    a, b, c, d = (columns[name] for name in _FIELDS)
    power = from_fields(file, a + 1j * b, c + 1j * d)
    return Pattern(freq, theta, phi, power, "squared field", counted=True, axes=axes)


def _check_keys(keys: dict[str, str], place: str) -> None:
    """The origin, the efficiency and the fields' unit do not change a pattern's shape, and play no part."""
    if (system := keys.get("coordinate system", "spherical")) != "spherical":
        raise InputError(f"{place} gives {system} coordinates. Export the far field on theta and phi.")
    others = [kind for key, kind in _OTHER_SOLUTIONS.items() if key in keys]
    if others := ["a radar cross section"] * ("rcs" in keys.get("result type", "")) + others:
        raise InputError(f"{place} is for {others[0]}. Export the gain or directivity of the driven antenna.")
    units = " ".join(keys.get(key, "") for key in ("spatial units", "result units", "column units"))
    if found := re.search(r"\brad\w*|linear", units):
        raise InputError(f"{place} gives the unit {found[0]!r}. Export angles in degrees and gains in dB.")


def _vector(keys: dict[str, str], axis: str, place: str) -> Floats:
    """The direction of the U or V axis, which is x or y unless stated."""
    stated = keys.get(f"{axis}-vector", keys.get(f"{axis}vector", "1 0 0" if axis == "u" else "0 1 0"))
    try:
        return np.array(re.sub(r"[(),;]", " ", stated).split(), float).reshape(3)
    except ValueError:
        raise InputError(
            f"{place} has the {axis.upper()}-Vector {stated!r}. Write it as (x, y, z)."
        ) from None
