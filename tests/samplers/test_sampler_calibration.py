"""A small seeded part of examples/benchmarks/calibration.py."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import xr21cm

STUDY = runpy.run_path(str(Path(__file__).parents[2] / "examples/benchmarks/calibration.py"))


@pytest.mark.filterwarnings("ignore::xr21cm.core.errors.MisfitWarning")
def test_runs_scatter_as_their_errors_say():
    beams = {"both": {"spiral": xr21cm.beam.log_spiral(), "gaussian": xr21cm.beam.gaussian()}}
    scores = []
    for _, ds, signal in STUDY["random_problems"](3, beams, np.random.default_rng(3), most_regions=9):
        fits = [ds.reach.fit(signal=signal, seed=seed, precision=0.06, priors="paper") for seed in range(5)]
        values = np.array([fit.log_evidence for fit in fits])
        assert np.ptp(values) < 0.5
        scores.append(values.var(ddof=1) / np.mean([fit.log_evidence_error**2 for fit in fits]))
    assert np.sqrt(np.mean(scores)) == pytest.approx(1.1, abs=0.7)


def test_ranks_of_the_truth_are_uniform():
    ranks, _ = STUDY["prior_ranks"](20, np.random.default_rng(0), regions=7)
    assert min(stats.kstest(own, "uniform").pvalue for own in ranks.T) > 1e-3
