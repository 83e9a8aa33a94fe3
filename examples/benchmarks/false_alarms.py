"""False alarms and coverage on worlds drawn from the error budget, beside the paper's method.

    python examples/benchmarks/false_alarms.py ../shared/data worlds.csv [--worlds 300] [--every 1]

The sky is GSM2008 at nside 64, and a fit's errors lie on cells of nside 16. Worlds go through the whole
non-linear forward model. Each row is added to the file as it is found, and a rerun picks up from there.
"""

import argparse
import functools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special, stats

import xr21cm
from xr21cm.components.signals.analytic import GAUSSIAN
from xr21cm.fitting.model import model_for
from xr21cm.uncertainty.collapse import Collapsed

FREQ = np.arange(50.0, 201, 2)
PARAMETERS = ("amplitude", "centre", "width")
# The hours, the start, and whether the six samples are kept apart.
WINDOWS = [
    (1, "2019-10-01", False),
    (4, "2019-01-01", False),
    (12, "2019-07-01 16:00", False),
    (24, "2019-04-01", False),
    (1, "2019-06-01 23:00", False),
    (6, "2019-10-01 20:00", True),
    (24, "2019-01-01", True),
]
SETUPS = [(beam, *window) for window in WINDOWS for beam in ("edges_mid", "log_spiral")]


@functools.cache
def observation(data: Path, setup: int) -> xr.Dataset:
    name, hours, start, _ = SETUPS[setup]
    maps, grid = np.load(data / "sky/gsm2008_pair.npz"), np.load(data / f"beams/{name}.npz")
    sky = xr21cm.sky.from_maps(maps["t230"], maps["t408"], frame="galactic", order="ring", includes_cmb=False)
    axes = {"freq": grid["freq_mhz"], "theta": grid["theta_deg"], "phi": grid["phi_deg"]}
    beam = xr21cm.beam.from_grid(grid["directivity"], **axes).sel(theta=slice(90))
    ds = xr21cm.observe(sky, beam, "reach", start, f"{hours}h", f"{10 * hours}min", FREQ, uncertainty=True)
    return ds.reach.kernel().compute()


def signals(unit: np.ndarray, paper: bool) -> np.ndarray:
    """Parameters from the prior, for rows in the unit cube."""
    priors = GAUSSIAN.default_priors((FREQ[0], FREQ[-1]), paper)
    return np.column_stack([priors[name].shape.value(u) for name, u in zip(PARAMETERS, unit.T, strict=True)])


def troughs(parameters: np.ndarray) -> np.ndarray:
    amplitude, centre, width = parameters.T[..., None]
    return -amplitude * np.exp(-0.5 * ((FREQ - centre) / width) ** 2)


def log_bayes(collapsed: Collapsed, seen: np.ndarray, paper: bool) -> tuple[float, float]:
    """ln B, and the best signal's gain in ln L. At each shape and point, ln L is a parabola in the depth."""
    depths = signals(np.tile((np.arange(32)[:, None] + 0.5) / 32, 3), paper)[:, 0]
    shapes = signals(stats.qmc.Sobol(3, rng=0).random(256 if paper else 1024), paper)
    shapes[:, 0] = 1
    down, up = (collapsed.log_likelihoods(sign * troughs(shapes) * seen)[..., 0] for sign in (1, -1))
    none = collapsed.constant - special.logsumexp(collapsed.constant)
    slope, curve = (down - up) / 2, (down + up) / 2 - collapsed.constant
    means = [np.exp((none + depth * (slope + depth * curve)).clip(-60, 600)).sum(axis=0) for depth in depths]
    return np.log(np.mean(means)), np.log(np.max(means))


def null_fit(ds: xr.Dataset) -> dict[str, float]:
    """ln B under both priors, as means of the collapsed likelihood over them, and the residual test."""
    part = model_for(ds, {}).parts[0]
    seen = part.overlaps[0].project(
        ds.sky_fraction.mean({"lst"} - set(ds.antenna_temperature.dims)).values.ravel()
    )
    found = {}
    for name, priors in (("default", None), ("paper", "paper")):
        found[name], best = log_bayes(part.collapsed, seen, name == "paper")
        if found[name] < 2 and best < 5:
            continue
        # Anything like an alarm is fitted in full, which can raise ln B by 4.
        result = ds.reach.validate(priors=priors)
        found |= {name: result.log_bayes_detection.item(), f"{name}_passed": result.status.item() == "passed"}
    return found


def papers_method(ds: xr.Dataset) -> dict[str, float]:
    """ln B and the residual test with 8 regions, and with sky and beam taken as exact."""
    exact = ds.drop_vars("error_budget").drop_dims(["cell", "patch", "error_mode"])
    exact = exact.reach.partition(n=8).reach.kernel().compute()
    signal, none = (
        exact.reach.fit(signal=each, priors="paper", precision=0.2) for each in ("gaussian", None)
    )
    quantile = stats.chi2.sf(signal.square_residual.median() / ds.noise_level**2, signal.data_count)
    return {"regions": float(signal.log_evidence - none.log_evidence), "regions_passed": quantile > 0.01}


def one_world(
    data: Path, seed: int, setup: int, factor: float, compared: bool, with_signal: bool
) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    noise, truth = 0.005 * 20 ** rng.random(), signals(rng.random((1, 3)), paper=False)
    ds = observation(data, setup).reach.simulate(None, noise, seed, SETUPS[setup][-1], world=factor).compute()
    whole, ds = ds, ds.drop_dims(["pixel", "theta", "phi"])
    row = {"seed": seed, "factor": factor, "setup": setup, "noise": noise, **null_fit(ds)}
    if compared and not SETUPS[setup][-1]:
        row |= papers_method(whole)
    if not with_signal:
        return row
    trough = xr.DataArray(troughs(truth)[0], dims="freq")
    posterior = ds.assign(
        antenna_temperature=ds.antenna_temperature.copy(data=ds.antenna_temperature + trough)
    )
    posterior = posterior.reach.fit(precision=0.1)
    ranks = {
        name: float((posterior[name] < true).mean()) for name, true in zip(PARAMETERS, truth[0], strict=True)
    }
    return row | ranks | {"converged": int(posterior.converged)}


def report(table: pd.DataFrame) -> None:
    for factor, rows in table.groupby("factor"):
        print(f"Errors of {factor:g} times the budget")
        for name in ("default", "paper", "regions"):
            own = rows.dropna(subset=name)
            alarms = own[own[name] > 3]
            passed = alarms[f"{name}_passed"].sum()
            print(f"  {name}: {len(own)} worlds, {len(alarms)} with ln B over 3, {passed:g} of them passed")
        for name in PARAMETERS if factor == 1 else ():
            inside = [np.mean(abs(rows[name].dropna() - 0.5) < level / 2) for level in (0.68, 0.95)]
            print(f"  {name}: 68% and 95% cover {inside[0]:.1%}, {inside[1]:.1%} of {rows[name].count()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--worlds", type=int, default=300)
    parser.add_argument(
        "--every", type=int, default=1, help="give so many worlds one signal, and one tripled"
    )
    parser.add_argument("--compared", type=int, default=0, help="worlds that the paper's method also fits")
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--setups", type=int, nargs="+", default=range(len(SETUPS)), help="taken in turn")
    given = parser.parse_args()
    columns = ["seed", "factor", "setup", "noise", *PARAMETERS, "converged"]
    columns += [name + end for name in ("default", "paper", "regions") for end in ("", "_passed")]
    if not given.table.exists():
        pd.DataFrame(columns=columns).to_csv(given.table, index=False)
    done = set(pd.read_csv(given.table)[["seed", "factor"]].itertuples(index=False, name=None))
    warnings.simplefilter("ignore")
    for seed in range(given.first, given.first + given.worlds):
        for factor in (1, 3) if seed % given.every == given.every - 1 else (1,):
            if (seed, factor) not in done:
                plain = factor == 1
                row = one_world(
                    given.data,
                    seed,
                    given.setups[seed % len(given.setups)],
                    factor,
                    plain and seed < given.compared,
                    plain and not seed % given.every,
                )
                pd.DataFrame([row], columns=columns).to_csv(given.table, mode="a", header=False, index=False)
    report(pd.read_csv(given.table))
