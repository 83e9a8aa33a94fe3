"""The forward model's CPU time as the number of spectra grows, beside croissant.

    python examples/benchmarks/many_times.py [--peer-python PEER]

The sky has nside 32, and there are 86 channels and a spectrum every 5 minutes. PEER has croissant-sim and
spiceypy. Each time is the best of three, from `observe` to computed spectra.
"""

import argparse
import subprocess
import time
import timeit

import numpy as np

import xr21cm

FREQ = np.arange(50.0, 136)
PEER = """
import time, jax
jax.config.update("jax_enable_x64", True)
import croissant, numpy as np
freq, maps = np.arange(50.0, 136), np.random.default_rng(0).random((2, 86, 12 * 32**2))
beam, sky = croissant.Beam(maps[0], freq, sampling="healpix"), croissant.Sky(maps[1], freq, coord="galactic")
for call in ("first", "compiled"):
    start, days = time.process_time(), 2458484.5 + np.arange(2000) / 288
    croissant.Simulator(beam, sky, days, freq, 21.37, -30.84, world="earth", Tgnd=0).sim().block_until_ready()
    print(f"croissant, 2000 spectra, {call}: {time.process_time() - start:.2f} s")
"""


def spectra(sky, beam, count, every=1):
    ds = xr21cm.observe(sky, beam, "reach", "2019-01-01", f"{5 * count}min", f"{5 * every}min", freq=FREQ)
    return ds.reach.simulate(resolved=True).antenna_temperature.to_numpy()


def seconds(*arguments):
    return min(timeit.repeat(lambda: spectra(*arguments), timer=time.process_time, number=1, repeat=3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer-python")
    parser.add_argument("--times", type=int, nargs="*", default=[200, 2000, 10_000])
    args = parser.parse_args()
    sky = xr21cm.sky.synthetic(32)
    for name, beam in ("log spiral", xr21cm.beam.log_spiral()), ("Gaussian", xr21cm.beam.gaussian(freq=FREQ)):
        print(
            name, *(f"{count} spectra: {seconds(sky, beam, count):.2f} s;" for count in args.times), end=" "
        )
        errors = spectra(sky, beam, max(args.times))[:, ::97] / spectra(sky, beam, max(args.times), 97) - 1
        print(f"against each alone, rms {errors.std():.0e} and at most {abs(errors).max():.0e}")
    if args.peer_python:
        subprocess.run([args.peer_python, "-c", PEER], check=True)
