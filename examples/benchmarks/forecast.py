"""Forecasts beside the fits of worlds drawn from the error budget, and the time that each takes.

Usage: forecast.py [BEAM.npz ...]. The shipped beam is always among the beams.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np

import xr21cm

SIGNAL = xr21cm.Gaussian(0.4, 80, 7)
SETTINGS = [("2019-10-01 00:00", "1h", 0.005, False), ("2019-10-01 12:00", "3h", 0.025, True)]


def timed(function):
    start = time.process_time()
    return function(), time.process_time() - start


def read(path):
    with np.load(path) as grid:
        return xr21cm.beam.from_grid(
            grid["directivity"], freq=grid["freq_mhz"], theta=grid["theta_deg"], phi=grid["phi_deg"]
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("beams", nargs="*")
    parser.add_argument("--worlds", type=int, default=25, help="for each beam and setting")
    args = parser.parse_args()
    warnings.simplefilter("ignore", xr21cm.MisfitWarning)
    sky, freq = xr21cm.sky.synthetic(16), np.arange(50, 200, 2)
    for number, beam in enumerate([xr21cm.beam.log_spiral(), *map(read, args.beams)]):
        for start, duration, noise, resolved in SETTINGS:
            ds = xr21cm.observe(
                sky,
                beam,
                "reach",
                start,
                duration,
                "1h" if resolved else "30min",
                freq=freq,
                uncertainty=True,
            )
            foretell = partial(ds.reach.forecast, SIGNAL, noise, resolved=resolved)
            foretell()
            told, seconds = timed(foretell)
            model = (ds if resolved else ds.reach.integrate()).reach.kernel().compute()
            found, begun = [], time.process_time()
            for seed in range(args.worlds):
                world = model.reach.simulate(
                    SIGNAL, noise, 1000 * number + seed, resolved, world=True
                ).compute()
                fit, none = (world.reach.fit(signal=each, precision=0.1) for each in ("gaussian", None))
                found.append(
                    [fit.log_evidence - none.log_evidence, *(fit[name].std() for name in SIGNAL.values)]
                )
            each_fit = (time.process_time() - begun) / args.worlds
            low, median, high = np.quantile(np.array(found, float), [0.25, 0.5, 0.75], axis=0)
            print(
                f"beam {number}, {duration}, {noise} K: ln B {float(told.log_bayes_detection):.1f}, fits "
                f"{low[0]:.1f} to {high[0]:.1f}; "
                f"deviations over the fits' {(told.deviation.values / median[1:]).round(2)}; "
                f"{seconds:.2f} CPU s against {each_fit:.2f} a world",
                flush=True,
            )
    day = xr21cm.observe(sky, xr21cm.beam.log_spiral(), "reach", "2019-10-01", "24h", "30min", freq=freq)
    table, seconds = timed(lambda: day.reach.forecast(SIGNAL, [0.005, 0.01, 0.025, 0.05, 0.1], windows=1))
    print(f"{dict(table.log_bayes_detection.sizes)}: {seconds:.1f} CPU s")


if __name__ == "__main__":
    main()
