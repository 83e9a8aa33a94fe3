"""`xr21cm info`: say what is understood of a file."""

from __future__ import annotations

import argparse
import inspect
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray as xr

Facts = Iterator[tuple[str, str]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("files", nargs="+", metavar="FILE", help="a beam, sky, spectra, horizon or result")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_option,
        metavar="NAME=VALUE",
        help="an option for the reader, such as freq=150 or symmetry=xz; may be repeated",
    )


def _option(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, tomllib.loads(f"value = {value.lower() if value in ('True', 'False') else value}")[
            "value"
        ]
    except tomllib.TOMLDecodeError:
        return name, value


def run(args: argparse.Namespace) -> None:
    """Print each file's kind and contents, and any option that it still needs."""
    from xr21cm.io import sources

    for path in sources.expand(args.files):
        facts = []
        try:
            for fact in _describe(path, dict(args.set)):
                facts.append(fact)
        except sources.MissingOption as error:
            facts.append(("needs", str(error).removeprefix(str(path)).lstrip(":, ")))
        print(path, *(f"  {name + ':':<23} {value}" for name, value in facts), sep="\n")


def _describe(path: Path, options: dict[str, object]) -> Facts:
    import xarray as xr

    from xr21cm import beam, horizon, receiver, sky, spectra
    from xr21cm.beam.formats import healpix
    from xr21cm.beam.reading import format_of
    from xr21cm.core.errors import InputError, unknown
    from xr21cm.horizon import profile
    from xr21cm.io import fits, sources, tables
    from xr21cm.spectra import gsh5, raw, text

    def read(reader: Callable[..., xr.Dataset | xr.DataArray]) -> Facts:
        accepted = list(inspect.signature(reader).parameters)[1:]
        for name in set(options) - set(accepted):
            raise unknown("option", name, accepted)
        found = reader(path, **options)
        yield from _contents(found.to_dataset() if isinstance(found, xr.DataArray) else found)

    reader: Callable[..., xr.Dataset | xr.DataArray]
    with sources.blaming(path):
        content = b"" if raw.is_source_folder(path) else sources.read_bytes(path)
        beam_format = format_of(content)
        if raw_kind := raw.raw_format(path, content):
            kind, reader = f"raw data ({raw_kind})", receiver.read
        elif content.startswith(sources.HDF5) and gsh5.recognises(content):
            kind, reader = "spectra (GSH5)", spectra.read
        elif content.startswith((sources.HDF5, *sources.NETCDF3)):
            ds = sources.read_netcdf(content)
            if "xr21cm_format" in ds.attrs or {"log_evidence", "directivity", "horizon_altitude"} & set(ds):
                yield (
                    "kind",
                    f"{_kind(ds)} (NetCDF, xr21cm {ds.attrs.get('xr21cm_version', 'of unknown version')})",
                )
                yield from _contents(ds)
                return
            kind, reader = "spectra (NetCDF)", spectra.read
        elif beam_format is healpix:
            column = fits.healpix_columns(content)[0]
            is_beam = column.unit.lower().startswith(("db", "v")) or not (column.unit or column.frame)
            is_beam = is_beam and not {"includes_cmb", "index"} & set(options)
            kind, reader = (
                ("beam (HEALPix FITS)", beam.read) if is_beam else ("sky map (HEALPix FITS)", sky.read)
            )
        elif beam_format:
            kind, reader = f"beam ({beam_format.NAME})", beam.read
        elif tables.find_header(words := sources.to_text(content), profile.is_header):
            kind, reader = "horizon (text)", horizon.read
        elif text.recognises(words) or "columns" in options:
            kind, reader = "spectra (text)", spectra.read
        else:
            raise InputError(
                "It is no beam, sky map or result, and no line names the columns of spectra or a horizon. "
                "Head them 'freq' and 'temperature', or 'azimuth' and 'altitude'."
            )
    yield "kind", kind
    if beam_format is healpix:
        yield "pixels", f"{column.values.size} ({(column.values != column.values).sum()} blank)"
        for name in ("name", "unit", "order", "frame", "freq"):
            yield f"header {name}", str(getattr(column, name) or "not stated")
    yield from read(reader)


def _kind(ds: xr.Dataset) -> str:
    marks = {
        "sweep": {"scheme", "n"} <= set(ds.dims),
        "validation": "status" in ds and "log_bayes_null" in ds,
        "posterior": "log_evidence" in ds,
        "observation": "directivity" in ds and "sky_temperature" in ds,
        "kernel": "kernel" in ds,
        "beam": "directivity" in ds,
        "sky": "sky_temperature" in ds,
        "spectra": "antenna_temperature" in ds,
        "horizon": "horizon_altitude" in ds,
    }
    return next((kind for kind, present in marks.items() if present), "Dataset")


def _span(values: xr.DataArray) -> str:
    unit = str(values.attrs.get("units", "1"))
    if values.dtype.kind == "M":
        times = values.to_numpy().astype("datetime64[s]")
        return f"{times.min()} to {times.max()} UTC"
    low, high = float(values.min()), float(values.max())
    return (f"{low:.7g}" if low == high else f"{low:.7g} to {high:.7g}") + f" {unit}" * (unit != "1")


def _contents(ds: xr.Dataset) -> Facts:
    from xr21cm.spectra.tracing import TRACERS

    yield "dimensions", ", ".join(f"{dim} {size}" for dim, size in ds.sizes.items())
    if "healpix" in ds.variables and "pixel" in ds.variables:
        grid = ds.healpix.attrs
        nside = 2 ** grid.get("refinement_level", 0)
        yield "grid", f"nside {nside}, {grid.get('indexing_scheme')}, {ds.pixel.attrs.get('frame')}"
    for name in sorted(map(str, ds.variables), key=lambda name: name not in ds.coords):
        values = ds[name]
        if (
            not values.size
            or name in ("healpix", "pixel", *TRACERS)
            or {"point", "sample"} & set(values.dims)
        ):
            continue
        if values.dims == ("draw",) and name != "draw":
            unit = str(values.attrs.get("units", "1"))
            yield (
                name,
                f"{values.mean().item():.5g} +/- {values.std().item():.2g}" + f" {unit}" * (unit != "1"),
            )
        elif values.dtype.kind in "fiuM":
            source = values.attrs.get("source")
            yield name, _span(values) + (f", from {source}" if source else "")
        elif not values.ndim:
            yield name, str(values.item())
    if "antenna_temperature" in ds:
        flagged = ds.antenna_temperature.isnull() | (ds.get("weight", 1) == 0)
        yield "flagged", f"{int(flagged.sum())} of {flagged.size}"
        yield "mean temperature", f"{float(ds.antenna_temperature.where(~flagged).mean()):.4f} K"
