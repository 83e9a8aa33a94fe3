"""The null test on many draws of noise: its time beside one draw's, and its ln B beside separate fits.

python examples/benchmarks/null_draws.py [--regions 10] [--draws 100] [--checked 100] [--priors paper]
"""

import argparse
import time

import numpy as np

import xr21cm
from xr21cm.components.measurement import measure
from xr21cm.study.jobs import Plan
from xr21cm.study.running import run_jobs
from xr21cm.study.validation import bayes_factors, without_maps

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--regions", type=int, default=10)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--checked", type=int, default=100)
    parser.add_argument("--priors")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    ds = xr21cm.observe(xr21cm.sky.synthetic(32, 4), xr21cm.beam.log_spiral(), "reach", "2019-03-01", "4h")
    ds = ds.reach.simulate(xr21cm.Gaussian(0.155, 85, 15), noise=0.025, seed=0)
    ds = ds.reach.partition("beam-hierarchical", args.regions).reach.kernel().compute()
    seconds = {}
    for draws in (1, 1, 1, args.draws):
        start = time.perf_counter()
        result = ds.reach.validate(null_draws=draws, priors=args.priors, workers=args.workers)
        seconds[draws] = time.perf_counter() - start
    one, many = seconds[1], seconds[args.draws]
    print(f"1 draw {one:.2f} s, {args.draws} draws {many:.2f} s: {many / one:.1f} times as long")
    if args.checked:
        plan, small = Plan(priors=args.priors), [without_maps(measure(ds).ds)]
        jobs = [job for draw in range(args.checked) for job in plan.pair(small, "", draw)]
        alone = bayes_factors(run_jobs(jobs, workers=args.workers))[0]
        offsets, top = result.log_bayes_null_draws.to_numpy()[: args.checked] - alone, np.argsort(alone)[-3:]
        print(f"offsets: mean {offsets.mean():.3f}, sd {offsets.std():.3f}, worst {abs(offsets).max():.2f}")
        print(f"the highest ln B, {alone[top].round(2)}, are off by {offsets[top].round(2)}")
