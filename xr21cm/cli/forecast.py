"""`xr21cm forecast`: what the experiment in a study file would detect."""

import argparse
from pathlib import Path

from xr21cm.cli import output
from xr21cm.cli.run import REPORT, add_study_arguments, study_tables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add_study_arguments(parser, "the file's output key or its name, and -forecast")


def run(args: argparse.Namespace) -> None:
    """Forecast every window, and write the tables, the figures and a report."""
    from xr21cm.cli import forecasts, study
    from xr21cm.io.sources import blaming

    with study_tables(args) as (written, document), blaming(args.study):
        built = study.build(document, to_forecast=True)
        request = forecasts.request(built)
    folder = args.output or Path(f"{built.output or args.study.stem}-forecast")
    with output.results_folder(folder, f"forecast {args.study.name}", args.overwrite):
        output.draw_off_screen()
        report = forecasts.write(built, request, folder, args.quiet)
        report.write(folder / REPORT, built.title or args.study.stem, written)
    print(*report.headlines, f"Wrote {folder / REPORT}", sep="\n")
