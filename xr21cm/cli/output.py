"""The folder that a command writes to."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from xr21cm.core.errors import InputError
from xr21cm.io.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DPI = 110


def add_arguments(parser: argparse.ArgumentParser, default: str) -> None:
    """Add the options that every command with an output folder has."""
    parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", help=f"where to write ({default})")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results in that folder")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def prepare(folder: Path, taken: bool, overwrite: bool) -> None:
    """Refuse a folder that is `taken` or cannot be written to, before any work is done."""
    if taken and not overwrite:
        raise InputError(f"{folder} already holds files. Choose another with --output, or pass --overwrite.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written to: {error.strerror}. Choose another --output."
        ) from error


def is_occupied(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())


def draw_off_screen() -> None:
    import matplotlib

    matplotlib.use("agg")


def save_figure(figure: Figure, path: Path) -> Path:
    """Write a PNG atomically, and close the figure."""
    import matplotlib.pyplot as plt

    try:
        with replacing(path) as draft:
            figure.savefig(draft, dpi=_DPI)
    finally:
        plt.close(figure)
    return path
