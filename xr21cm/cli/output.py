"""The folder that a command writes to. One run holds it at a time, and replaces only its own files."""

from __future__ import annotations

import argparse
import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from xr21cm.core.errors import InputError
from xr21cm.io.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARK = "xr21cm-unfinished.txt"
_DPI, _PRINT_DPI = 110, 300


def add_arguments(parser: argparse.ArgumentParser, default: str) -> None:
    """Add the options that every command with an output folder has."""
    parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", help=f"where to write ({default})")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results in that folder")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def _lock(mark: TextIO, target: Path) -> None:
    try:
        fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # A run that ended just now has removed the file that we opened.
        held = not os.fstat(mark.fileno()).st_nlink
    except OSError as error:
        # Some clusters' file systems have no locks.
        held = isinstance(error, BlockingIOError)
    if held:
        raise InputError(f"Another run is writing {target}. Wait for it, or choose another output.")


@contextmanager
def holding(target: Path, mark: Path) -> Iterator[TextIO]:
    """Keep other runs from `target` by a lock on the file `mark`, which ends however this process does.

    The file is left behind only if something was written in it.
    """
    try:
        mark.parent.mkdir(parents=True, exist_ok=True)
        file = mark.open("a+", encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(
            f"{target} cannot be written to: {error.strerror}. Choose another output."
        ) from error
    with file:
        _lock(file, target)
        try:
            file.seek(0)
            yield file
        finally:
            if not os.fstat(file.fileno()).st_size:
                mark.unlink(missing_ok=True)


@contextmanager
def results_folder(
    folder: Path, command: str, overwrite: bool, adopt: Callable[[list[Path]], bool] = lambda paths: False
) -> Iterator[None]:
    """Hold `folder` for one run, and mark it as that of `command` until the run has finished.

    Without `overwrite` it must be empty, bear this command's mark, or hold only files that `adopt` knows.
    """
    with holding(folder, folder / MARK) as mark:
        ours, found = f"To finish the results in this folder, repeat: xr21cm {command}\n", mark.read()
        others = [path for path in folder.iterdir() if path.name != MARK]
        if not others or (not found and adopt(others)):
            mark.truncate(0)
            print(ours, end="", file=mark, flush=True)
        elif found != ours and not overwrite:
            raise InputError(
                f"{folder} already holds files. Choose another with --output, or pass --overwrite."
            )
        yield
        mark.truncate(0)


def draw_off_screen() -> None:
    import matplotlib

    matplotlib.use("agg")


def save_figure(figure: Figure, path: Path, vector: bool = False) -> Path:
    """Write a PNG atomically, with a PDF beside it if `vector`, and close the figure."""
    import matplotlib.pyplot as plt

    try:
        with replacing(path) as draft:
            figure.savefig(draft, dpi=_DPI)
        if vector:
            # It is laid out already. Journals refuse matplotlib's default Type 3 fonts.
            figure.set_layout_engine("none")
            with replacing(path.with_suffix(".pdf")) as draft, plt.rc_context({"pdf.fonttype": 42}):
                figure.savefig(draft, dpi=_PRINT_DPI, metadata={"CreationDate": None})
    finally:
        plt.close(figure)
    return path
