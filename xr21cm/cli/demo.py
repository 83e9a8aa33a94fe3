"""`xr21cm demo`: the whole job, offline."""

import argparse
from pathlib import Path

import xr21cm
from xr21cm.cli import output

_FOLDER = "xr21cm-demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    output.add_arguments(parser, _FOLDER)
    parser.add_argument("--seed", type=int, default=0, help="for the world, the noise and the sampler (0)")


def run(args: argparse.Namespace) -> None:
    """Simulate, validate, print the verdict and the recovered signal, and write the results."""
    from xr21cm.core.errors import whole_number

    seed = whole_number("--seed", args.seed, least=0)
    folder = args.output or Path(_FOLDER)
    with output.results_folder(folder, "demo", args.overwrite):
        _demonstrate(folder, seed, args.quiet)


def _demonstrate(folder: Path, seed: int, quiet: bool) -> None:
    from xr21cm.cli import verdicts
    from xr21cm.study.estimates import estimate

    print("Simulating 1 h of a synthetic sky through a Gaussian beam, with 25 mK of noise.")
    print("The true sky, beam and gain differ from those that the fit is given, as real ones do.", flush=True)
    sky, beam = xr21cm.sky.synthetic(nside=16), xr21cm.beam.gaussian()
    ds = xr21cm.observe(sky, beam, site="reach", start="2019-10-01", duration="1h")
    ds = ds.reach.simulate(signal=xr21cm.Gaussian(0.3, 80, 8), noise=0.025, seed=seed, world=True)
    print("Fitting with those errors integrated out, and then fitting 100 worlds with no signal.", flush=True)
    result = ds.reach.validate(precision=0.1, seed=seed, progress=False if quiet else None)
    xr21cm.write_netcdf(result, folder / "posterior.nc")

    print("", verdicts.verdict(result), sep="\n")
    print(*(f"{heading}: {text}" for heading, text in verdicts.findings(result, result).items()), sep="\n")
    print("", *(estimate(result, name) for name in ("amplitude", "centre", "width")), sep="\n")
    print(f"\nln Z = {float(result.log_evidence):.2f} +/- {float(result.log_evidence_error):.2f}")
    print(f"Chance that noise alone fits worse: {float(result.residual_quantile):.2f}", flush=True)

    output.draw_off_screen()
    for name in ("corner", "signal", "residuals", "sky_error"):
        output.save_figure(getattr(result.reach, f"plot_{name}")(), folder / f"{name}.png")
    print(f"Wrote posterior.nc and four figures to {folder}")
