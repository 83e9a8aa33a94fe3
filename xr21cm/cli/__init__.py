"""The `xr21cm` command. Each subcommand imports what it needs only when it runs."""

import argparse
import sys
import warnings
from collections.abc import Sequence

from xr21cm.cli import demo, forecast, info, run, train
from xr21cm.core.conventions import VERSION
from xr21cm.core.errors import InputError

_COMMANDS = {
    "demo": (demo, "find a signal under a sky that differs from its map, offline"),
    "run": (run, "run the study in a TOML file, and write results, figures and a report"),
    "forecast": (forecast, "say what the experiment in a study file would detect, and what limits it"),
    "info": (info, "say what is understood of a file"),
    "train": (train, "train an emulator of the global signal"),
}
_KEPT = "Finished work is kept, and the same command picks up from there."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="xr21cm", description="Global 21-cm cosmology, from a beam and a sky map to a validated signal."
    )
    parser.add_argument("--version", action="version", version=f"xr21cm {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=summary, description=f"{summary.capitalize()}."))
    return parser


def _stop(message: str, status: int = 1) -> int:
    print(f"xr21cm: {message}", file=sys.stderr)
    return status


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"xr21cm: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = _parser().parse_args(argv)
    kept = f" {_KEPT}" if args.command == "run" else ""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return _COMMANDS[args.command][0].run(args) or 0
    except (InputError, ImportError) as error:
        return _stop(str(error))
    except OSError as error:
        return _stop(f"{error}. Check the path and the free space.{kept}")
    except KeyboardInterrupt:
        return _stop(f"interrupted.{kept}", 130)
