"""Are the default sampler's error bars honest?

    python examples/benchmarks/calibration.py [--problems 200] [--runs 3] [--ranks 200] [--beam FILE]

Part 1 fits random problems several times and compares the scatter of ln Z with the stated errors. Part 2 fits
data drawn from the prior, where the truth's rank among the draws must be uniform.
"""

import argparse
import time
import warnings

import numpy as np
import xarray as xr
from scipy import stats

import xr21cm
from xr21cm.forward.boundaries import SCHEMES


def random_problems(count, beams, rng, most_regions=20):
    """Labelled kernels with their fit keywords. Problems of one shape come together, to share compiling."""
    skies = [xr21cm.sky.synthetic(32, seed) for seed in range(3)]
    for number in range(count):
        if number % 4 == 0:
            regions, resolved = int(rng.integers(3, most_regions + 1)), bool(rng.random() < 0.3)
            signal, band = (
                "gaussian" if rng.random() < 0.7 else None,
                list(beams.values())[number // 4 % len(beams)],
            )
        name, noise = str(rng.choice(list(band))), float(rng.choice([0.005, 0.025, 0.025, 0.1, 0.25]))
        start, hours = f"2019-{rng.integers(1, 13):02}-01", rng.choice([1, 4, 6])
        ds = xr21cm.observe(skies[number % 3], band[name], "reach", start, f"{hours}h", f"{5 * hours}min")
        truth = (
            xr21cm.Gaussian(rng.uniform(0.05, 0.25), rng.uniform(65, 110), 15) if rng.random() < 0.6 else None
        )
        ds = ds.reach.simulate(truth, noise, seed=number, resolved=resolved)
        scheme = str(rng.choice(list(SCHEMES)))
        label = f"{name} {scheme} n={regions} {1000 * noise:g} mK {'resolved' if resolved else 'integrated'}"
        yield label, ds.reach.partition(scheme, regions).reach.kernel().compute(), signal


def scatter(problems, runs):
    scores, offsets, failed, poor, seconds = [], [], 0, 0, []
    for label, ds, signal in problems:
        fits = []
        for seed in range(runs):
            start = time.process_time()
            fits.append(ds.reach.fit(signal=signal, seed=seed, priors="paper"))
        seconds.append(time.process_time() - start)
        values, errors = (
            np.array([fit[name] for fit in fits]) for name in ("log_evidence", "log_evidence_error")
        )
        mean = np.average(values, weights=errors**-2)
        scores.append((((values - mean) / errors) ** 2).sum())
        offsets.append(np.abs(values - mean).max())
        failed += sum(not fit.converged for fit in fits)
        poor += bool(fits[0].square_residual.mean() / fits[0].data_count > 2 * ds.noise_level**2)
        print(
            f"{label:58} {values.round(2)} +- {errors.max():.2f} {scores[-1]:5.1f} {seconds[-1]:4.1f} s",
            flush=True,
        )
    ratio = np.sqrt(np.sum(scores) / (len(scores) * (runs - 1)))
    print(f"{len(scores)} problems ({poor} badly fitting), {runs} runs each; {failed} runs did not converge")
    print(f"scatter / stated error: {ratio:.2f}; largest offset from a problem's mean: {max(offsets):.2f}")
    print(f"CPU seconds for a warm fit (median, 90%, most): {np.percentile(seconds, [50, 90, 100]).round(1)}")


def prior_ranks(count, rng, regions=8):
    """The truth's quantile among the draws, as (data set, parameter), with the parameters' names."""
    sky, beam = xr21cm.sky.synthetic(16), xr21cm.beam.log_spiral()
    ds = xr21cm.observe(sky, beam, "reach", "2019-01-01", "4h", "30min").reach.partition(
        "beam-recursive", regions
    )
    kernel = ds.reach.kernel().kernel.mean("lst").compute()
    freq, ranks = kernel.freq.to_numpy(), []
    for seed in range(count):
        beta = rng.uniform(2.458, 3.146, regions)
        amplitude, centre, width = rng.uniform([0, 50, 10], [0.25, 200, 20])
        noise = np.exp(rng.uniform(np.log(1e-4), np.log(0.1)))
        data = (kernel.to_numpy() * (freq[:, None] / 230) ** -beta).sum(axis=1) + 2.725
        data += rng.normal(0, noise, freq.size) - amplitude * np.exp(-0.5 * ((freq - centre) / width) ** 2)
        fit = xr.Dataset({"kernel": kernel, "antenna_temperature": ("freq", data)}).reach.fit(
            seed=seed, priors="paper"
        )
        ranks.append(
            fit.point_weight.to_numpy()
            @ (fit.point_values.to_numpy() < [*beta, amplitude, centre, width, noise])
        )
    return np.array(ranks), fit.parameter.to_numpy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--ranks", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--beam", help="a further beam file, such as the EDGES blade dipole")
    args = parser.parse_args()
    warnings.simplefilter("ignore", xr21cm.MisfitWarning)
    warnings.simplefilter("ignore", xr21cm.ConvergenceWarning)
    rng = np.random.default_rng(args.seed)
    beams = {
        "spiral": {"spiral": xr21cm.beam.log_spiral()},
        "gaussian": {f"gaussian {power}": xr21cm.beam.gaussian(chromaticity=power) for power in (0, 0.5, 1)},
    }
    if args.beam:
        beams["file"] = {"file": xr21cm.beam.read(args.beam)}
    if args.ranks:
        ranks, names = prior_ranks(args.ranks, rng)
        tests = {
            str(name): round(float(stats.kstest(own, "uniform").pvalue), 3)
            for name, own in zip(names, ranks.T, strict=True)
        }
        print(f"Kolmogorov-Smirnov p-values of the ranks in {args.ranks} fits: {tests}", flush=True)
    if args.problems:
        scatter(random_problems(args.problems, beams, rng), args.runs)
