"""Time and peak memory from a spectrometer's file to a posterior.

    python examples/benchmarks/large_data.py [--channels 16384] [--nights 100]

Each night has 20 spectra, with 2% of the values flagged. The file is made first, in a process of its own.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import xarray as xr

import xr21cm

NOISE = 5.0  # K in each value


def instrument():
    return xr21cm.sky.synthetic(8), xr21cm.beam.log_spiral()


def write(path, channels, nights):
    freq, starts = np.linspace(50, 199, channels), np.datetime64("2019-01-01") + np.arange(nights)
    coords = {"time": np.add.outer(starts, np.arange(20) * np.timedelta64(10, "m")).ravel(), "freq": freq}
    ds = xr21cm.observe(*instrument(), "reach", data=xr.DataArray(np.ones((20 * nights, channels)), coords))
    ds = ds.reach.simulate(xr21cm.Gaussian(0.155, 85, 15), NOISE, seed=0, resolved=True)
    values = ds.antenna_temperature.to_numpy().T
    values[np.random.default_rng(0).random(values.shape) < 0.02] = np.nan
    xr.DataArray(values, coords, name="temperature").to_netcdf(path)


def analyse(path, uncertainty):
    print("With the default error budget" if uncertainty else "With an exact sky and beam")
    start = time.perf_counter()

    def report(step):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"  {step}: {time.perf_counter() - start:.0f} s, {time.process_time():.0f} CPU s, {peak:.2f} GB"
        )

    ds = xr21cm.spectra.read(path, site="reach").assign(noise_level=NOISE)
    report("read")
    ds = (
        xr21cm.observe(*instrument(), data=ds, uncertainty=uncertainty)
        .reach.partition("beam-recursive", 12)
        .reach.kernel()
    )
    ds = ds.reach.bin(freq=1, lst="30min").reach.integrate()
    report("lazy steps")
    posterior = ds.reach.fit()
    report("posterior")
    print(f"  amplitude {posterior.amplitude.mean():.3f} +- {posterior.amplitude.std():.3f} K, of 0.155")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--channels", type=int, default=16384)
    parser.add_argument("--nights", type=int, default=100)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "spectra.nc"
        for job in (write, path, args.channels, args.nights), (analyse, path, None), (analyse, path, True):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(*job).result()
