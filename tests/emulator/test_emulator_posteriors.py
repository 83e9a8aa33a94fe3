"""Validation and correction, on a linear model whose emulator errs by a known amount."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import xr21cm
from xr21cm import astro, emulator
from xr21cm.astro.batches import ModelSignal
from xr21cm.core.errors import InputError

FREQ = np.arange(60.0, 160, 4)
SHAPE = -np.exp(-(((FREQ - 100) / 20) ** 2))
NORM = np.linalg.norm(SHAPE)
# The error moves the depth by SHIFT, and has a part of the same size that no depth can absorb.
SHIFT = 0.004
RIPPLE = (-1.0) ** np.arange(FREQ.size)
RIPPLE -= SHAPE * (SHAPE @ RIPPLE) / NORM**2
ERROR = SHIFT * (SHAPE + NORM * RIPPLE / np.linalg.norm(RIPPLE))
LEVELS = np.array([0.004, 0.02])
PRIORS = {"depth": (0, 0.4)}


def spectrum(error, depth):
    return depth * SHAPE + error


FULL = ModelSignal(spectrum, PRIORS, "full", prepare=lambda *_: 0 * ERROR)
EMULATOR = replace(FULL, name="poor", prepare=lambda *_: ERROR)


def data(level):
    return astro.spectrum_data(0.2 * SHAPE, level, freq=FREQ).assign(true_depth=0.205)


@pytest.fixture(scope="module")
def table():
    return xr21cm.validate_emulator({level: data(level) for level in LEVELS}, EMULATOR, FULL)


@pytest.fixture(scope="module")
def emulated():
    return data(0.02).reach.fit(signal=EMULATOR, priors={"depth": xr21cm.LogUniform(0.1, 0.3)})


def test_the_statistics_are_those_of_the_linear_model(table):
    bias = SHIFT * NORM / LEVELS
    expected = {
        "emulation_bias": bias,
        "true_bias": 0.005 * NORM / LEVELS,
        "corrected_bias": 0,
        "log_bayes_factor": -(bias**2) / 2,
        "corrected_log_bayes_factor": 0,
        "kl_divergence": bias**2 / 2,
    }
    for name, values in expected.items():
        found, error = table[name].squeeze(), table[f"{name}_error"].squeeze()
        assert (abs(found - values) < 4 * error).all() and (error < 0.1).all(), name
    np.testing.assert_allclose(table.kl_bound, bias**2)
    np.testing.assert_allclose(table.deviation.squeeze(), LEVELS / NORM, rtol=0.06)


def test_degenerate_weights_fall_back_to_sampling(table):
    assert list(table.correction) == ["resampled", "reweighted"]
    assert table.reweighting_efficiency[1] == pytest.approx(np.exp(-((SHIFT * NORM / 0.02) ** 2)), abs=0.03)


def test_the_table_survives_netcdf_and_plots(table, tmp_path):
    table.to_netcdf(tmp_path / "table.nc")
    again = xr.load_dataset(tmp_path / "table.nc")
    xr.testing.assert_identical(again, table)
    top = again.reach.plot_bias().axes[0]
    np.testing.assert_allclose(top.containers[1].lines[0].get_ydata().astype(float), table.emulation_bias[1])
    assert len(again.reach.plot_consistency().axes[0].patches) == len(LEVELS)
    plt.close("all")


def test_the_emulators_errors_are_drawn_in_mk():
    fast = emulator.load()
    signals = fast(draws := astro.draw(3)).to_dataset().assign(draws.data_vars)
    signals["signal_temperature"] += 0.002
    residuals = signals.reach.plot_emulator(fast).axes[1].lines[0].get_ydata()
    np.testing.assert_allclose(residuals, -2, atol=1e-3)
    plt.close("all")


def test_a_saved_posterior_is_corrected_under_its_own_priors(emulated, tmp_path):
    emulated.to_netcdf(tmp_path / "posterior.nc")
    corrected = xr.load_dataset(tmp_path / "posterior.nc").reach.correct(data(0.02), FULL, calls=2000)
    deviation = 0.02 / NORM
    assert corrected.depth.mean() == pytest.approx(0.2 - deviation**2 / 0.2, abs=0.1 * deviation)
    assert corrected.attrs["priors"] == emulated.attrs["priors"] and corrected.likelihood_calls < 5000


@pytest.mark.parametrize(
    ("level", "keywords", "message"),
    [
        (0.02, {}, "full model is not known"),
        (0.02, {"signal": FULL, "priors": PRIORS}, "prior of depth differs"),
        (0.02, {"signal": FULL, "priors": {"noise": (0.01, 0.1)}}, "noise free"),
        (0.0002, {"signal": FULL, "resample": False, "priors": {"noise": 0.0002}}, "too far"),
    ],
)
def test_a_correction_that_cannot_be_made_is_refused(emulated, level, keywords, message):
    with pytest.raises(InputError, match=message):
        emulated.reach.correct(data(level), **keywords)
