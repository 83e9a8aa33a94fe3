"""`xr21cm demo`: the whole job, offline."""

import argparse
from pathlib import Path

import xr21cm
from xr21cm.cli import output

_FOLDER = "xr21cm-demo"
_REGIONS = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    output.add_arguments(parser, _FOLDER)
    parser.add_argument("--seed", type=int, default=0, help="for the noise and the sampler (0)")


def run(args: argparse.Namespace) -> None:
    """Simulate, fit, print the recovered signal beside the injected one, and write the results."""
    from xr21cm.core.errors import whole_number

    seed = whole_number("--seed", args.seed, least=0)
    folder = args.output or Path(_FOLDER)
    with output.results_folder(folder, "demo", args.overwrite):
        _demonstrate(folder, seed, args.quiet)


def _demonstrate(folder: Path, seed: int, quiet: bool) -> None:
    from xr21cm.study.estimates import estimate
    from xr21cm.study.residuals import residual_quantile

    print("Simulating 4 h of a synthetic sky through the log-spiral beam, with 25 mK of noise.", flush=True)
    sky, beam = xr21cm.sky.synthetic(nside=32), xr21cm.beam.log_spiral()
    ds = xr21cm.observe(sky, beam, site="reach", start="2019-01-01", duration="4h", cadence="5min")
    ds = ds.reach.simulate(signal=xr21cm.Gaussian(0.155, 85, 15), noise=0.025, seed=seed)
    ds = ds.reach.partition(scheme="beam-hierarchical", n=_REGIONS).reach.kernel().compute()
    print(f"Fitting {_REGIONS} beam-hierarchical regions and a Gaussian signal.", flush=True)
    posterior = ds.reach.fit(signal="gaussian", seed=seed, progress=False if quiet else None)
    xr21cm.write_netcdf(posterior, folder / "posterior.nc")

    print("", *(estimate(posterior, name) for name in ("amplitude", "centre", "width")), sep="\n")
    print(f"\nln Z = {float(posterior.log_evidence):.2f} +/- {float(posterior.log_evidence_error):.2f}")
    print(f"Chance that noise alone fits worse: {residual_quantile(posterior):.2f}", flush=True)

    output.draw_off_screen()
    for name, source in {
        "corner": posterior,
        "signal": posterior,
        "residuals": posterior,
        "regions": ds,
    }.items():
        output.save_figure(getattr(source.reach, f"plot_{name}")(), folder / f"{name}.png")
    print(f"Wrote posterior.nc and four figures to {folder}")
