"""Time solving, calibrating and flagging, and count what flagging finds.

    python examples/benchmarks/receiver.py [--peer-python PATH/TO/bin/python]

The peer is any Python that has edges-analysis; it gets the same arrays. Times are CPU seconds without
imports.
"""

import argparse
import json
import resource
import subprocess
import tempfile
import time
import timeit
from functools import partial

import numpy as np
import xarray as xr

import xr21cm
from xr21cm import receiver

PEER = """
import json, sys, time, timeit, warnings
import astropy.units as u, numpy as np
from edges import modeling
from edges.cal.noise_waves import get_calibration_quantities_iterative as solve
from edges.filters import xrfi
warnings.simplefilter("ignore")
given, names = dict(np.load(sys.argv[1])), ["ambient", "hot_load", "open", "short"]
freq = given["freq"]
if "rfi" in given:
    model = modeling.EdgesPoly(n_terms=9, transform=modeling.ScaleTransform(scale=75))
    options = {"data_modeler": xrfi.LinearModeler(model=model), "threshold_setter": lambda step: 3.5}
    start = time.process_time()
    flags = np.array([
        xrfi.xrfi_iterative(row, freqs=freq, flag_if_broken=False, **options)[0]
        for row in given["temperature"].T
    ]).T
    print(json.dumps([time.process_time() - start, flags[given["rfi"]].mean(), flags[~given["rfi"]].mean()]))
else:
    by_load = [dict(zip(names, each)) for each in (given["ratio"], given["s11"], given["temperature"] * u.K)]
    run = lambda: list(solve(freq * u.MHz, *by_load, given["receiver_s11"], 6, 5))
    print(min(timeit.repeat(run, timer=time.process_time, number=1, repeat=5)))
"""
TROUGH = xr21cm.Gaussian(0.5, 78, 8)


def sky(channels, spectra):
    freq, seconds = np.linspace(50, 150, channels), np.arange(spectra) * 20
    drift = xr.Variable("lst", 1 + 0.3 * np.sin(seconds / 8000))
    smooth = xr.Variable("freq", 2000 * (freq / 75) ** -2.5)
    if channels * spectra > 10**7:
        drift = drift.chunk(125)
    times = np.datetime64("2019-06-01T18:00", "ns") + seconds * np.timedelta64(1, "s")
    temperature = smooth * drift + xr.Variable("freq", TROUGH.temperature(freq))
    return xr.Dataset({"antenna_temperature": temperature}, {"freq": freq, "time": ("lst", times)})


def peer(python, **arrays):
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **arrays)
        return json.loads(
            subprocess.check_output([python, "-c", PEER, file.name], text=True).splitlines()[-1]
        )


def night():
    loads, raw, _ = receiver.simulate(sky(16384, 2000), integration_time="7s", rfi=0.01)
    raw = raw.drop_vars("true_rfi_temperature").compute(scheduler="synchronous")
    start, wall = time.process_time(), time.perf_counter()
    ds = raw.reach.calibrate(receiver.solve(loads)).reach.flag()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"a night of 16384 x 2000: {time.process_time() - start:.1f} CPU s, "
        f"{time.perf_counter() - wall:.1f} s, {peak:.2f} GB, {float((ds.weight == 0).mean()):.2%} flagged"
    )


def solving(python):
    terms = {"t_ns": 6, "t_load": 6, "t_unc": 5, "t_cos": 5, "t_sin": 5}
    for channels in 1024, 16384:
        loads = receiver.simulate(sky(channels, 1)).loads.sel(load=["ambient", "hot", "c8open", "c8short"])
        ours = min(timeit.repeat(partial(receiver.solve, loads, terms), timer=time.process_time, number=1))
        arrays = {name: loads[name].to_numpy() for name in ("freq", "s11", "temperature", "receiver_s11")}
        theirs = python and peer(python, ratio=loads.switch_ratio.to_numpy(), **arrays)
        print(
            f"solve 4 loads x {channels}: {ours:.3f} s"
            + (f", edges-analysis {theirs:.3f} s" if python else "")
        )


def with_interference(channels, spectra, seed):
    """Clean data, their noise, and spikes, lines and bursts of 5 to 500 deviations."""
    ds, rng = sky(channels, spectra), np.random.default_rng(seed)
    noise = 1e-3 * ds.antenna_temperature.to_numpy()
    added = (rng.random(noise.shape) < 0.01) * 5 * 100 ** rng.random(noise.shape)
    added[rng.choice(channels, channels // 100)] += 5 * 100 ** rng.random((channels // 100, 1))
    for row in rng.choice(spectra, spectra // 50):
        low = rng.integers(channels // 2)
        added[low : low + rng.integers(channels // 10, channels), row] += 5 * 100 ** rng.random()
    return ds + noise * rng.standard_normal(noise.shape), noise, added


def depth(ds, noise, weight):
    """The trough's amplitude and its deviation, beside a smooth foreground for each spectrum."""
    x, information, score = np.log(ds.freq.to_numpy() / 75), 0, 0
    design = np.column_stack(
        [TROUGH.temperature(ds.freq.to_numpy()) / 0.5, np.exp(-2.5 * x)[:, None] * np.vander(x, 4)]
    )
    for values, root in zip(ds.antenna_temperature.to_numpy().T, (np.sqrt(weight) / noise).T, strict=True):
        if np.count_nonzero(root) < 20:
            continue
        inverse = np.linalg.pinv(design * root[:, None])[0]
        information, score = (
            information + 1 / (inverse @ inverse),
            score + inverse @ (values * root) / (inverse @ inverse),
        )
    return score / information, information**-0.5


def flagging(python):
    for channels, spectra in (256, 200), (1024, 200), (16384, 100):
        rows = []
        for seed in range(10):
            clean, noise, added = with_interference(channels, spectra, seed)
            ds, rfi, start = clean + noise * added, added > 0, time.process_time()
            kept = ds.reach.flag().weight.to_numpy()
            seconds, (ideal, deviation) = time.process_time() - start, depth(clean, noise, ~rfi)
            moved = (depth(ds, noise, kept)[0] - ideal) / deviation
            rows.append(
                [
                    seconds,
                    1 - kept[rfi].mean(),
                    1 - kept[~rfi].mean(),
                    1 - clean.reach.flag().weight.mean(),
                    moved,
                ]
            )
        seconds, found, false, clean, moved = np.mean(rows, axis=0)
        print(
            f"flag {channels} x {spectra}: {np.min(rows, axis=0)[0]:.2f} s, found {found:.2%}, false "
            f"{false:.2%} ({clean:.3%} with no interference), trough moved {moved:+.2f} +- "
            f"{np.std(rows, axis=0)[-1]:.2f} deviations"
        )
        if python:
            theirs = peer(python, freq=ds.freq, temperature=ds.antenna_temperature, rfi=rfi)
            print("  edges-analysis: {:.2f} s, found {:.2%}, false {:.2%}".format(*theirs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--peer-python")
    parser.add_argument("--only", choices=["night", "solve", "flag"])
    args = parser.parse_args()
    for name, run in {"night": lambda _: night(), "solve": solving, "flag": flagging}.items():
        if args.only in (None, name):
            run(args.peer_python)
