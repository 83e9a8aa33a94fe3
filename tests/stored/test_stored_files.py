"""Files that releases wrote still open and work. Never rewrite them: add a folder for each new format."""

from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import xarray as xr

import xr21cm
from xr21cm.core.migrations import FORMAT_VERSION
from xr21cm.fitting.stored import stored_priors

pytestmark = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


def stored(version, name):
    return xr.load_dataset(Path(__file__).parent / f"format{version}" / f"{name}.nc")


def test_an_observation_gives_its_kernel_and_its_evidence_again(version):
    ds, posterior = stored(version, "observation"), stored(version, "posterior")
    xr.testing.assert_allclose(ds.drop_vars("kernel").reach.kernel().kernel, ds.kernel)
    best = xr21cm.problem(ds, priors="paper").log_likelihood(posterior.best_fit)
    assert best == pytest.approx(posterior.max_log_likelihood.item(), abs=1e-3)


def test_a_posterior_is_summarised_and_exported(version):
    posterior = stored(version, "posterior")
    table = posterior.reach.summary()
    assert table.loc["amplitude", "truth"] == 0.155
    assert posterior.reach.to_anesthetic().beta_0.mean() == pytest.approx(table.loc["beta_0", "mean"])
    priors = stored_priors(posterior)
    assert priors["amplitude"] == xr21cm.Uniform(0, 0.25)
    assert priors["noise"] == xr21cm.LogUniform(1e-4, {1: 80, 2: 0.1}[version])
    assert posterior.reach.sky_map(100).sizes["pixel"] == 48


def test_a_sweep_is_drawn(version):
    figure = stored(version, "sweep").reach.plot_summary()
    assert figure.axes
    plt.close(figure)
