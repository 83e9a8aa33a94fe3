"""Forecasts beside the fits of worlds drawn from the error budget, and the time that each takes.

    python examples/benchmarks/forecast.py ../shared/data/beams/edges_mid.npz fits.csv [--worlds 60]

Each world's fit is added to the file as it is found, and a rerun picks up from there. The fits' median is
itself uncertain, so each ratio has its 90% interval from resampling the worlds.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import xr21cm

SIGNAL, FREQ = xr21cm.Gaussian(0.4, 80, 7), np.arange(50, 200, 2)
COLUMNS = ["setting", "seed", "seconds", "log_bayes", *SIGNAL.values]
# The beam, the start, the hours, the samples, whether they are kept apart, and the noise in K.
SETTINGS = [
    ("edges", "2019-10-01 00:00", 1, 2, False, 0.005),
    ("edges", "2019-10-01 12:00", 3, 3, True, 0.025),
    ("edges", "2019-01-01 00:00", 4, 4, False, 0.025),
    ("edges", "2019-07-01 16:00", 12, 6, False, 0.1),
    ("edges", "2019-01-01 00:00", 24, 3, True, 0.01),
    ("log spiral", "2019-10-01 00:00", 1, 2, False, 0.005),
    ("log spiral", "2019-10-01 12:00", 3, 3, True, 0.025),
    ("log spiral", "2019-04-01 00:00", 24, 6, False, 0.05),
]


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return function(), time.process_time() - start


def observation(edges: Path, setting: int) -> xr.Dataset:
    name, start, hours, samples, *_ = SETTINGS[setting]
    beam = xr21cm.beam.log_spiral()
    if name == "edges":
        with np.load(edges) as grid:
            axes = {"freq": grid["freq_mhz"], "theta": grid["theta_deg"], "phi": grid["phi_deg"]}
            beam = xr21cm.beam.from_grid(grid["directivity"], **axes)
    times = start, f"{hours}h", f"{60 * hours // samples}min"
    return xr21cm.observe(xr21cm.sky.synthetic(16), beam, "reach", *times, FREQ, uncertainty=True)


def fitted(model: xr.Dataset, setting: int, seed: int) -> list[float]:
    *_, resolved, noise = SETTINGS[setting]
    world = model.reach.simulate(SIGNAL, noise, 1000 * setting + seed, resolved, world=True).compute()
    fit, none = (world.reach.fit(signal=each, precision=0.1) for each in ("gaussian", None))
    return [float(fit.log_evidence - none.log_evidence), *(float(fit[name].std()) for name in SIGNAL.values)]


def report(ds: xr.Dataset, setting: int, fits: pd.DataFrame) -> None:
    name, _, hours, samples, resolved, noise = SETTINGS[setting]
    foretell = partial(ds.reach.forecast, SIGNAL, noise, resolved=resolved)
    foretell()
    told, seconds = timed(foretell)
    low, middle, high = fits.log_bayes.quantile([0.25, 0.5, 0.75])
    print(
        f"{name}, {hours} h, {samples if resolved else 1} spectra, {noise} K, {len(fits)} worlds\n"
        f"  ln B {told.log_bayes_detection:.1f}; the fits' quartiles {low:.1f}, {middle:.1f}, {high:.1f}\n"
        f"  over 5: {told.detection_chance:.0%}; the fits {(fits.log_bayes > 5).mean():.0%}\n"
        f"  {seconds:.2f} CPU s, {20 * fits.seconds.median() / seconds:.0f} times less than 20 worlds"
    )
    for parameter, deviation in told.deviation.to_series().items():
        own: Any = fits[parameter]
        ends = stats.bootstrap([own], np.median, confidence_level=0.9, method="percentile", rng=0)
        ratios = deviation / np.array([own.median(), *ends.confidence_interval[::-1]])
        print("  deviation of {} over the fits' median: {:.2f} ({:.2f} to {:.2f})".format(parameter, *ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--worlds", type=int, default=60, help="for each setting")
    parser.add_argument("--settings", type=int, nargs="+", default=range(len(SETTINGS)))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if not given.table.exists():
        pd.DataFrame(columns=COLUMNS).to_csv(given.table, index=False)
    for setting in given.settings:
        ds, own = observation(given.edges, setting), f"setting == {setting}"
        model = (ds if SETTINGS[setting][-2] else ds.reach.integrate()).reach.kernel().compute()
        for seed in range(len(pd.read_csv(given.table).query(own)), given.worlds):
            found, seconds = timed(partial(fitted, model, setting, seed))
            row = pd.DataFrame([[setting, seed, seconds, *found]])
            row.to_csv(given.table, mode="a", header=False, index=False)
        report(ds, setting, pd.read_csv(given.table).query(own))
    sky, beam = xr21cm.sky.synthetic(16), xr21cm.beam.log_spiral()
    day = xr21cm.observe(sky, beam, "reach", "2019-10-01", "24h", "30min", FREQ)
    table, seconds = timed(lambda: day.reach.forecast(SIGNAL, [0.005, 0.01, 0.025, 0.05, 0.1], windows=1))
    print(f"{dict(table.log_bayes_detection.sizes)}: {seconds:.1f} CPU s")


if __name__ == "__main__":
    main()
