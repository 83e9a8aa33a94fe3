"""Train an emulator of the global signal and save it as NetCDF."""

import argparse
import uuid
from pathlib import Path

from xr21cm.cli.output import holding
from xr21cm.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `xr21cm train`."""
    parser.add_argument("output", type=Path, help="the NetCDF file to write")
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    parser.add_argument("--seed", type=int, default=0, help="for the draws and the training (default: 0)")
    data = parser.add_argument_group("training set")
    source = data.add_mutually_exclusive_group()
    source.add_argument("--signals", type=int, default=24_000, help="how many to simulate (default: 24000)")
    source.add_argument("--data", type=Path, help="your own simulations: a NetCDF file or a globalemu folder")
    data.add_argument(
        "--physics", help="calibrated (default), physical or ares; with --data, a name for them"
    )
    data.add_argument("--ingredients", nargs="+", help="such as pop-iii or radio")
    data.add_argument(
        "--z", nargs=3, type=float, metavar=("FIRST", "LAST", "COUNT"), help="evenly spaced redshifts"
    )
    data.add_argument("--names", nargs="+", help="the parameters of a globalemu folder, in column order")
    data.add_argument("--logged", nargs="*", help="with --data, the parameters to take in the logarithm")
    network = parser.add_argument_group("network", "The defaults are those of xr21cm.emulator.train.")
    network.add_argument(
        "--hidden", nargs="+", type=int, metavar="WIDTH", help="the width of each hidden layer"
    )
    network.add_argument("--activation", help="such as silu or tanh")
    network.add_argument("--steps", type=int, help="the number of updates")
    network.add_argument("--learning-rate", type=float, help="its peak")
    network.add_argument("--patience", type=int, help="checks, of 50, without a new best before stopping")


def run(args: argparse.Namespace) -> None:
    """Train, save, and print the test errors."""
    if args.data is None and (args.names or args.logged is not None):
        raise InputError("--names and --logged describe your own simulations. Pass those with --data.")
    if args.data is not None and args.ingredients:
        raise InputError("--ingredients belong to our own model. Leave them out with --data.")
    if args.z and not (args.z[2] >= 2 and args.z[2].is_integer()):
        raise InputError(
            "--z takes the first redshift, the last, and a whole number of them, as in --z 6 54.9 490."
        )
    target = args.output
    if args.data is not None and args.data.resolve() == target.resolve():
        raise InputError(f"{target} is the training set. Choose another name for the emulator.")
    with holding(target, target.parent / f".{target.name}.xr21cm-lock"):
        if target.is_dir() or (target.exists() and not args.overwrite):
            raise InputError(f"{target} exists. Choose another name, or pass --overwrite to replace a file.")
        _train(args, target)


def _train(args: argparse.Namespace, target: Path) -> None:
    import numpy as np

    from xr21cm import emulator

    z = np.linspace(args.z[0], args.z[1], int(args.z[2])) if args.z else None
    if args.data is None:
        signals = emulator.training_set(
            args.signals, args.physics, ingredients=args.ingredients, z=z, seed=args.seed
        )
    else:
        signals = emulator.read_set(
            args.data, z=z, names=args.names, logged=args.logged, physics=args.physics
        )
    options = ("hidden", "activation", "steps", "learning_rate", "patience", "seed")
    given = {name: getattr(args, name) for name in options if getattr(args, name) is not None}
    trained = emulator.train(signals, progress=not args.quiet, **given)
    if target.exists() and not args.overwrite:
        print(f"{target} appeared during the training, and is left as it is.")
        target = target.with_stem(f"{target.stem}-{uuid.uuid4().hex[:8]}")
    trained.save(target)

    report = trained.report
    print(f"Saved {target}. On {report.sizes['model']} held-out signals:")
    for name in ("mean_error", "percentile_95_error", "worst_error"):
        print(f"  {report[name].long_name}: {1e3 * report[name].item():.3f} mK")
    for name in ("overfitting", "depth_correlation"):
        print(f"  {report[name].long_name}: {report[name].item():.2f}")
