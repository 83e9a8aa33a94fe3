"""Accuracy of the samplers on reference cases, and their speed beside stock BlackJAX and outside samplers.

    python examples/benchmarks/evidence.py CASES accuracy [--sampler nested] [--seeds 5]
    python examples/benchmarks/evidence.py CASES speed
    python examples/benchmarks/evidence.py CASES outside --samplers multinest ultranest [--minutes 5]

CASES is a folder with evidence.csv, and a Dataset in evidence/ for each of its rows.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
import warnings
from multiprocessing import TimeoutError as PoolTimeoutError
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import xr21cm

HERE = Path(__file__).parent
TEN, SIXTEEN = (f"spiral_down_recursive{n}_signal_fit21" for n in (10, 16))
FRESH = "import sys, xarray, xr21cm; xarray.load_dataset(sys.argv[1]).reach.fit(priors='paper')"


def timed(function, *args, **options):
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def accuracy(cases, reference, args):
    for path in sorted(cases.glob("*.nc")):
        ds = xr.load_dataset(path)
        runs = [
            timed(ds.reach.fit, signal=ds.fit_signal, sampler=args.sampler, seed=seed, priors="paper")
            for seed in range(args.seeds)
        ]
        fits = [fit for fit, _ in runs]
        values = np.array([fit.log_evidence for fit in fits])
        line = f"{path.stem:40} {values.round(2)} +- {max(fit.log_evidence_error for fit in fits):.3f}"
        if path.stem in reference.index:
            row = reference.loc[path.stem]
            pulls = [
                abs(found - row[wanted]) / row[f"{name}_sd"]
                for fit in fits
                for name in {"amplitude", "centre", "width"} & set(fit)
                for found, wanted in ((fit[name].mean(), name), (fit[name].std(), f"{name}_sd"))
            ]
            line += f", off by {abs(values - row.log_evidence).max():.3f} and {max(pulls, default=0):.2f} sd"
        print(f"{line}, {sum(not fit.converged for fit in fits)} flagged, {runs[-1][1]:.1f} s", flush=True)


def speed(cases, reference, args):
    def warm(name, repeats, priors="paper", **options):
        ds = xr.load_dataset(cases / f"{name}.nc")
        runs = [timed(ds.reach.fit, seed=seed, priors=priors, **options) for seed in range(repeats + 1)][1:]
        seconds, fit = np.median([each for _, each in runs]), runs[-1][0]
        print(f"{name} {options}: {fit.log_evidence:.2f} +- {fit.log_evidence_error:.2f} in {seconds:.3f} s")
        return seconds

    path = cases / f"{TEN}.nc"
    output, stock_fresh = timed(subprocess.check_output, [sys.executable, HERE / "stock_blackjax.py", path])
    log_evidence, stock = map(float, output.split())
    print(f"reference {reference.log_evidence[TEN]}")
    print(f"stock BlackJAX: {log_evidence:.2f} in {stock:.1f} s, or {stock_fresh:.1f} s as a fresh process")
    with tempfile.TemporaryDirectory() as folder:
        for what, cache in ("no cache", ""), ("the cache warm", folder):
            command, env = [sys.executable, "-c", FRESH, path], os.environ | {"XR21CM_CACHE": cache}
            fresh = np.median([timed(subprocess.check_call, command, env=env)[1] for _ in range(3)])
            print(f"a fresh process with {what}: {fresh:.2f} s, {stock_fresh / fresh:.1f} times faster")
    ten, sixteen = warm(TEN, 7), warm(SIXTEEN, 7)
    print(f"compiled, {stock / ten:.0f} times faster; 16 regions cost {sixteen / ten:.1f} times as much")
    print(f"under the default priors, {stock / warm(TEN, 7, None):.0f} times faster")
    warm(TEN, 1, sampler="nested")
    with warnings.catch_warnings(action="ignore", category=xr21cm.ConvergenceWarning):
        plain = warm(TEN, 1, sampler=xr21cm.Nested(350, 70, 70, guided=False))
    print(f"plain nested, {stock / plain:.1f} times faster")


def run_outside(name, path):
    sampler = runpy.run_path(HERE.parent / "outside_samplers.py")["NESTED"][name]
    return timed(sampler, xr.load_dataset(path).reach.problem())


def outside(cases, reference, args):
    print(f"reference {reference.log_evidence[args.case]}")
    for name in args.samplers:
        with get_context("spawn").Pool(1) as pool:
            run = pool.apply_async(run_outside, (name, cases / f"{args.case}.nc"))
            try:
                (log_evidence, error), seconds = run.get(60 * args.minutes)
                print(f"{name}: {log_evidence:.2f} +- {error:.2f} in {seconds:.0f} s", flush=True)
            except PoolTimeoutError:
                print(f"{name}: unfinished after {args.minutes:g} minutes", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, speed, outside)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--sampler", default="auto")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--samplers", nargs="+", default=["multinest", "ultranest"])
    parser.add_argument("--case", default=TEN)
    parser.add_argument("--minutes", type=float, default=5)
    args = parser.parse_args()
    warnings.simplefilter("ignore", xr21cm.MisfitWarning)
    parts[args.part](
        args.cases / "evidence", pd.read_csv(args.cases / "evidence.csv", index_col="case"), args
    )
