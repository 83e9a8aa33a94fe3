"""Raw files to verdict on simulated receivers that see no signal, with and without the calibration's errors.

    python examples/benchmarks/receiver_nulls.py [--receivers 100] [--first 0]

Each receiver has its own noise waves, antenna and interference, and errors of 1e-4 to 3e-3 in its
reflections. A false detection has ln B over 3 and passes validation. Only those with ln B over 3 need the
null worlds.
"""

import argparse
import collections
import tempfile
import warnings
from pathlib import Path

import numpy as np

import xr21cm
from xr21cm import receiver

MODES = ["calibration_gain", "calibration_offset"]
SKY, BEAM = xr21cm.sky.synthetic(16), xr21cm.beam.log_spiral()


def from_raw_files(truth, seed, s11_error):
    loads, raw, _ = receiver.simulate(truth, seed=seed, s11_error=s11_error, integration_time="2h", rfi=0.01)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        receiver.write_loads(loads, folder)
        xr21cm.write_netcdf(raw, folder / "night.nc")
        solution = receiver.solve(receiver.read_loads(folder, folder / "receiver.s1p"))
        return (
            receiver.read(folder / "night.nc").reach.calibrate(solution, integration_time="2h").reach.flag()
        )


def verdict(data, **budget):
    ds = xr21cm.observe(SKY, BEAM, data=data, **budget).reach.integrate().compute()
    log_bayes = float(ds.reach.fit().log_evidence - ds.reach.fit(signal=None).log_evidence)
    return log_bayes, ds.reach.validate(null_draws=20).status.item() if log_bayes > 3 else "no detection"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--receivers", type=int, default=100)
    parser.add_argument("--first", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", xr21cm.MisfitWarning)
    night = xr21cm.observe(SKY, BEAM, "reach", "2019-10-01 00:00", "1h", freq=np.arange(50, 151))
    truth, counts = night.reach.simulate(resolved=True).compute(), collections.Counter()
    for seed in range(args.first, args.first + args.receivers):
        s11_error = 1e-4 * 30 ** np.random.default_rng(seed).random()
        data = from_raw_files(truth, seed, s11_error)
        found = {
            "carried": verdict(data),
            "dropped": verdict(data.drop_vars(MODES), uncertainty={"ripple": 0}),
        }
        counts.update((name, status) for name, (_, status) in found.items())
        print(
            seed,
            f"{s11_error:.1e}",
            *(f"{name}: ln B {b:.1f}, {status};" for name, (b, status) in found.items()),
            flush=True,
        )
    for (name, status), count in sorted(counts.items()):
        print(f"errors {name}: {count} of {args.receivers} {status}")


if __name__ == "__main__":
    main()
