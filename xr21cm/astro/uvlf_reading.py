"""Luminosity functions from files. Every column is used or refused."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

from xr21cm.astro import observations
from xr21cm.core.errors import InputError, unknown
from xr21cm.core.quantities import Floats
from xr21cm.io import headings, sources, tables
from xr21cm.io.files import PathLike

Columns = Mapping[str, str] | Sequence[str | None] | None

_PHI = r"(phi|φ)(uv)?"
_ERROR = rf"((sigma|sig|err(or)?|d|e|\u03c3)({_PHI})?|{_PHI}(sigma|err(or)?|sd)|uncertainty)"
_MAGNITUDE = r"(m(uv|ab|1500|1600)?(ab)?|(abs(olute)?)?mag(nitude)?(uv)?)"
_ABOVE, _BELOW = "(up(per)?|hi(gh)?|plus|above|pos)", "(down|lo(w(er)?)?|minus|below|neg)"
# The arguments of `uvlf_data`, and the bare headings that stand for each.
_ROLES = {
    "magnitude": _MAGNITUDE,
    "phi": rf"{_PHI}|uvlf|lf|numberdensity|luminosityfunction",
    "error": rf"{_ERROR}{_ABOVE}?|{_ABOVE}{_ERROR}|luminosityfunctionerror",
    "z": r"z|redshift",
    "error_below": rf"{_ERROR}{_BELOW}|{_BELOW}{_ERROR}",
    "width": rf"{_MAGNITUDE}?(bin)?(width|size)|d(elta)?{_MAGNITUDE}",
    "upper_limit": r"(is)?(upper|up|u)lim(it)?(flag)?|ul",
    "lower_limit": r"(is)?(lower|low|lo|l)lim(it)?(flag)?",
    "floor": r"floor",
}
_NEEDED = ("magnitude", "phi", "error")
_LABELS = r"|skip|id|index|unnamed\d*|name|ref(erence)?|source|survey|field"
_LABELS += r"|notes?|comments?|remarks?|n(gal|obj)?|counts?"
_DENSITY_UNITS = r"(1?c?mpc3mag1?|1?mag1?c?mpc3)?"
_SCALED = r"(?i)(units of|times|[x*\u00d7/\[(]) ?(1e|10\^?[{(]?)-\d+|log(10)?[ _(]*phi|per dex|h\^?3"
_UNITS = {
    **dict.fromkeys(["phi", "error", "error_below"], _DENSITY_UNITS),
    **dict.fromkeys(["magnitude", "width"], r"(ab|(ab)?mag(nitude)?s?(ab)?|1[56]00a?)?"),
}


def read_uvlf(
    path: PathLike, z: float | None = None, *, columns: Columns = None, floor: float | None = None
) -> xr.Dataset:
    """Read a luminosity function from delimited text, or from a NetCDF file laid out as by `uvlf_data`.

    Parameters
    ----------
    path
        A table with headings such as `M_UV`, `phi` and `sigma_phi` in any order, or those three columns with
        no header. phi is in Mpc^-3 mag^-1. It may also have `z`, `width`, `error_up` with `error_down`, and
        `upper_limit` or `lower_limit`. A phi written like <2e-6 is an upper limit too.
    z
        The redshift, if the file has none.
    columns
        Either headings by the arguments of `uvlf_data`, as in {"phi": "density"}, or a heading for each
        column, as in ["z", "M_UV", "phi", "error_up", "error_down"]. None or "skip" leaves one out.
    floor
        As for `uvlf_data`.
    """
    with sources.blaming(path):
        content = sources.read_bytes(Path(path).expanduser())
        attrs = {"source": Path(path).name}
        if not content.startswith((b"CDF\x01", b"CDF\x02", b"\x89HDF")):
            found: dict = _from_text(sources.to_text(content), columns)
        elif columns is None:
            ds = sources.read_netcdf(content)
            found = observations.uvlf_arguments(ds)
            attrs |= {"physics": ds.attrs["physics"]} if "physics" in ds.attrs else {}
        else:
            raise InputError("columns describes a text file. Leave it out for NetCDF.")
        if ("z" in found) == (z is not None):
            raise InputError("The redshift must come from either a column `z` or the argument z=. Give one.")
        stated = {} if floor is None else {"floor": floor}
        return observations.uvlf_data(**{"z": z, **found, **stated}).assign_attrs(attrs)


def _table(text: str, columns: Columns) -> tables.Table:
    if isinstance(columns, str):
        raise InputError("columns must be a list or a dict, such as ['M_UV', 'phi', 'sigma_phi'].")
    named = [heading.strip().lower() for heading in columns.values()] if isinstance(columns, Mapping) else []

    def is_header(cells: list[str]) -> bool:
        # One that names only the magnitude must not be skipped as a title: its phi may be a logarithm.
        return bool(
            headings.matching(cells, _MAGNITUDE) or {cell.strip().lower() for cell in cells} & set(named)
        )

    if columns is None or isinstance(columns, Mapping):
        table = tables.parse(text, is_header)
        if table is None and not columns:
            with contextlib.suppress(InputError):
                table = tables.parse(text, is_header, _NEEDED)
    else:
        table = tables.parse(text, lambda cells: False, [name or "skip" for name in columns])
    if table is None:
        raise InputError(
            "No line names its columns. Head them like M_UV, phi and sigma_phi, or name each, as in "
            "columns=['z', 'M_UV', 'phi', 'error_up', 'error_down']."
        )
    return table


def _places(names: list[str], given: Mapping[str, str]) -> dict[str, int]:
    """The column of each role."""
    places, lower = {}, [name.strip().lower() for name in names]
    for role, heading in given.items():
        if role not in _ROLES:
            raise unknown("role in columns", role, _ROLES)
        if heading.strip().lower() not in lower:
            raise unknown("heading", heading, names)
        places[role] = lower.index(heading.strip().lower())
    # A sign is all that tells "+err" from "-err".
    signed = [re.sub(r"^-|-(?=\s*($|[\[(]))", "minus", name.strip()) for name in names]
    rest = ["" if k in places.values() else name for k, name in enumerate(signed)]
    for role in _ROLES.keys() - places.keys():
        if (k := headings.find(rest, _ROLES[role], role)) is not None:
            places[role] = k
    if not set(_NEEDED) <= set(places):
        raise InputError(
            f"It has the headings {names}. Name the columns M_UV, phi and sigma_phi, with phi linear, or "
            "pass columns=."
        )
    for k in sorted(set(range(len(names))) - {*places.values(), *headings.matching(names, _LABELS)}):
        raise InputError(
            f"The column {names[k]!r} would be ignored. Rename it, or give None for it in columns=."
        )
    if "error_below" not in places and re.search(
        _ABOVE, headings.split(names[places["error"]])[0].replace("phi", "")
    ):
        raise InputError(f"{names[places['error']]!r} needs a column of errors below. Name it error_down.")
    for role in _UNITS.keys() & places.keys():
        heading = names[places[role]]
        if not re.fullmatch(_UNITS[role], "".join(filter(str.isalnum, headings.split(heading)[1]))):
            raise InputError(f"{heading!r} has another unit. Convert it to mag, or to Mpc^-3 mag^-1.")
    return places


def _from_text(text: str, columns: Columns) -> dict[str, Floats]:
    table = _table(re.sub(r"([<>])[ \t]+(?=[\d.])", r"\1", text), columns)
    places = _places(table.headings, columns if isinstance(columns, Mapping) else {})
    table.check_notes(places["phi"], _SCALED)
    marks = np.array([cells[places["phi"]].strip()[:1] for cells in table.cells()])
    table = replace(
        table,
        rows=[
            re.sub("[<>]", "", row, count=1) if mark in ("<", ">") else row
            for row, mark in zip(table.rows, marks, strict=True)
        ],
    )
    found = {
        role: table.numbers([k], missing="error" in role or "limit" in role)[0] for role, k in places.items()
    }
    for role, mark in ("upper_limit", "<"), ("lower_limit", ">"):
        found[role] = np.where(marks == mark, 1, np.nan_to_num(found.get(role, 0)))
    detected = (found["upper_limit"] == 0) & (found["lower_limit"] == 0)
    for role in {"error", "error_below"} & found.keys():
        if (empty := detected & np.isnan(found[role])).any():
            raise InputError(
                f"Line {table.lines[np.argmax(empty)]} has no value for {table.headings[places[role]]!r}. "
                "Fill it in, or mark the point as an upper limit."
            )
    if "error_below" in found and not (found["error_below"] > 0).any():
        found["error_below"] = -found["error_below"]
    observations.check_density(found["magnitude"], found["phi"], observations.MOST_SEEN)
    return found
