"""The time of a fit under the default error budget, from sky and beam to posterior, once compiled.

python examples/benchmarks/uncertainty.py
"""

import resource
import time
from collections.abc import Callable

import numpy as np

import xr21cm

# Channels, times, and whether the times are kept apart.
SIZES = ((76, 6, False), (76, 12, True), (151, 48, True))


def timed(what: str, call: Callable[[], object]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    call()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"  {what}: {time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} CPU s, {peak:.1f} GB"
    )


if __name__ == "__main__":
    sky, beam = xr21cm.sky.synthetic(64), xr21cm.beam.log_spiral()
    for channels, times, resolved in SIZES:
        print(f"{channels} channels, {times} times{'' if resolved else ' averaged'}", flush=True)
        ds = xr21cm.observe(
            sky, beam, "reach", "2019-10-01", f"{30 * times}min", "30min", np.linspace(50, 200, channels)
        )
        noise = 0.025 * np.sqrt(times if resolved else 1)
        ds = ds.reach.simulate(xr21cm.Gaussian(0.155, 85, 15), noise, 1, resolved, world=True).compute()
        if channels > 100:
            timed("first fit, with compiling", ds.reach.fit)
            continue
        ds.reach.validate()
        timed("fit", ds.reach.fit)
        timed("validation with 100 null worlds", ds.reach.validate)
