"""A fit's likelihood in other samplers: BlackJAX's NUTS, dynesty, UltraNest and MultiNest.

    python examples/outside_samplers.py nuts dynesty [--kernel FILE.nc]

Each but NUTS is a package to install. conda-forge has multinest and pymultinest. Without a file, the problem
is a small one, with a wide posterior that all of them can sample.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

import xr21cm


def small_problem():
    ds = xr21cm.observe(xr21cm.sky.synthetic(8), xr21cm.beam.gaussian(), "reach", "2019-01-01", "1h", "30min")
    return ds.reach.simulate(noise=50, seed=0).reach.partition("beam-recursive", 2).reach.kernel().compute()


def nuts(problem, draws=1000):
    """Draws from the unbounded coordinates, in which the prior has no walls. NUTS gives no evidence."""
    import blackjax
    import jax
    from blackjax.util import run_inference_algorithm

    with jax.enable_x64(True):
        warm_key, key = jax.random.split(jax.random.key(0))
        adaptation = blackjax.window_adaptation(
            blackjax.nuts, problem.log_density, is_mass_matrix_diagonal=False
        )
        (state, tuned), _ = adaptation.run(warm_key, jax.numpy.zeros(len(problem.names)), draws)
        sampler = blackjax.nuts(problem.log_density, **tuned)
        _, (states, _) = run_inference_algorithm(key, sampler, draws, initial_state=state)
    return problem.from_normal(np.asarray(states.position))


def dynesty(problem, live=500):
    """ln Z and its error. With few live points, its bootstrap can enlarge the bounds without end."""
    from dynesty import NestedSampler

    sampler = NestedSampler(
        problem.log_likelihood,
        problem.prior_transform,
        len(problem.names),
        live,
        bootstrap=0,
        rstate=np.random.default_rng(0),
    )
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1]


def ultranest(problem, live=400):
    """With its vectorised slice sampler, 5 steps for each parameter."""
    from ultranest import ReactiveNestedSampler, popstepsampler

    sampler = ReactiveNestedSampler(
        problem.names, problem.log_likelihood, problem.prior_transform, vectorized=True
    )
    sampler.stepsampler = popstepsampler.PopulationSimpleSliceSampler(
        128, 5 * len(problem.names), popstepsampler.generate_mixture_random_direction
    )
    result = sampler.run(
        min_num_live_points=live, max_num_improvement_loops=0, show_status=False, viz_callback=False
    )
    return result["logz"], result["logzerr"]


def multinest(problem, live=400):
    """With the efficiency that its authors advise for evidences."""
    from pymultinest.solve import solve

    with tempfile.TemporaryDirectory() as folder:
        result = solve(
            problem.log_likelihood,
            problem.prior_transform,
            len(problem.names),
            n_live_points=live,
            sampling_efficiency=0.3,
            importance_nested_sampling=False,
            outputfiles_basename=str(Path(folder, "run")),
            verbose=False,
            seed=0,
        )
    return result["logZ"], result["logZerr"]


NESTED = {"dynesty": dynesty, "ultranest": ultranest, "multinest": multinest}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samplers", nargs="+", choices=["nuts", *NESTED])
    parser.add_argument("--kernel", help="a Dataset that is ready to fit")
    args = parser.parse_args()
    ds = xr.load_dataset(args.kernel) if args.kernel else small_problem()
    problem, ours = ds.reach.problem(), ds.reach.fit()
    print(f"xr21cm: ln Z = {float(ours.log_evidence):.2f} +- {float(ours.log_evidence_error):.2f}")
    table = ours.reach.summary()[["mean", "sd"]]
    for name in args.samplers:
        if name == "nuts":
            draws = nuts(problem)
            print(table.assign(nuts_mean=draws.mean(axis=0), nuts_sd=draws.std(axis=0)))
        else:
            print("{}: ln Z = {:.2f} +- {:.2f}".format(name, *NESTED[name](problem)))
