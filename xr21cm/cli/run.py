"""`xr21cm run`: a whole study from one file."""

import argparse
import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from xr21cm.cli import output
from xr21cm.core.errors import InputError

REPORT = "report.html"


def add_study_arguments(parser: argparse.ArgumentParser, folder: str) -> None:
    """Add the arguments of any command that takes a study file."""
    parser.add_argument("study", type=Path, help="the TOML file")
    output.add_arguments(parser, folder)
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a key or a whole table, as in sweep.n=[8,9]; may be repeated",
    )
    parser.add_argument(
        "--components",
        action="append",
        default=[],
        type=Path,
        metavar="FILE.py",
        help="run this Python file, so that the study can name what it defines; may be repeated",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add_study_arguments(parser, "the file's output key, or else its name and -results")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a dask.distributed scheduler to run on")
    parser.add_argument("--check", action="store_true", help="check the study and its files, and fit nothing")


def _cluster(address: str | None) -> contextlib.AbstractContextManager[object]:
    if address is None:
        return contextlib.nullcontext()
    from distributed import Client

    try:
        return Client(address)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}: {error}. Start it, and give it as tcp://HOST:PORT."
        ) from error


@contextlib.contextmanager
def study_tables(args: argparse.Namespace) -> Iterator[tuple[dict[str, object], dict[str, object]]]:
    """The study as written, and with the user's components. An error in a name then says what those are."""
    from xr21cm.cli import config, own_components

    written, own = config.load(args.study, args.set), own_components.load(args.components)
    try:
        yield written, own_components.put_in(written, own)
    except InputError as error:
        raise own_components.with_advice(error, own) from error.__cause__


def run(args: argparse.Namespace) -> int:
    """Fit every window, and write the results. The status is 1 if a fit failed."""
    from xr21cm.cli import remarks, results, sections, study
    from xr21cm.io.sources import blaming

    with study_tables(args) as (written, document), blaming(args.study):
        built = study.build(document)
        count = results.count_fits(built)
        print(f"Windows: {', '.join(window.name for window in built.windows)}. Fits: {count}.", flush=True)
        if args.check:
            print(*remarks.inputs(built), sep="\n", flush=True)
            results.check_models(built)
            return 0
    folder = args.output or Path(built.output or f"{args.study.stem}-results")
    adopt = partial(results.are_unmarked_results, built)
    with output.results_folder(folder, f"run {args.study.name}", args.overwrite, adopt):
        output.draw_off_screen()
        with _cluster(args.scheduler):
            found = results.run_windows(built, folder, count, args.quiet)
        report = sections.write(built, found, folder)
        report.write(folder / REPORT, built.title or args.study.stem, written)
    print(*report.headlines, f"Wrote {folder / REPORT}", sep="\n")
    return int(any((each.status == "failed").any() for each in found if "status" in each))
