"""Time a sweep on two Dask worker processes against one, each held to a core of its own (Linux).

Both runs start cold, so they include compilation. Run it on a quiet machine.
"""

import argparse
import os
import time

import distributed
import xarray as xr

import xr21cm

SCHEMES = ["linear", "beam-recursive", "beam-hierarchical"]


def hold_to(core: int) -> None:
    """Keep this process on one core. Threads that start later inherit it."""
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})


def timed_sweep(ds: xr.Dataset, counts: list[int], cores: list[int]) -> tuple[xr.Dataset, float]:
    cluster = distributed.LocalCluster(n_workers=len(cores), threads_per_worker=1, dashboard_address=None)
    with cluster, distributed.Client(cluster) as client:
        for worker, core in zip(client.nthreads(), cores, strict=True):
            client.run(hold_to, core, workers=[worker])
        before, start = client.run(time.process_time), time.perf_counter()
        table = ds.reach.sweep(SCHEMES, counts, progress=False)
        seconds = time.perf_counter() - start
        busy = ", ".join(f"{now - before[name]:.1f}" for name, now in client.run(time.process_time).items())
    print(f"{len(cores)} worker(s): {4 * table.status.size} fits in {seconds:.1f} s (CPU seconds: {busy})")
    return table, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regions", type=int, nargs="+", default=[8, 9, 10, 11])
    counts = parser.parse_args().regions
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        parser.error("This needs two cores.")
    # A cache would let the second run use what the first compiled.
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    os.environ["XR21CM_CACHE"] = ""
    ds = xr21cm.observe(
        xr21cm.sky.synthetic(16), xr21cm.beam.log_spiral(), "reach", "2019-01-01", "4h", "20min"
    )
    ds = ds.reach.simulate(xr21cm.Gaussian(0.155, 85, 15), noise=0.025, seed=0).compute()
    (alone, slow), (together, fast) = (timed_sweep(ds, counts, cores[:count]) for count in (1, 2))
    print(f"Two workers are {slow / fast:.2f} times as fast. Identical tables: {together.identical(alone)}.")


if __name__ == "__main__":
    main()
