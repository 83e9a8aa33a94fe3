"""Each source's share of the signal's error, against the dense covariance of all the data."""

import numpy as np
import pytest

import xr21cm
from xr21cm.fitting.model import build_model
from xr21cm.fitting.options import model_options
from xr21cm.fitting.relinearising import uncertain_part
from xr21cm.uncertainty.estimates import Estimates
from xr21cm.uncertainty.prior import ROOM, Linear
from xr21cm.uncertainty.shares import error_shares


def test_shares_are_those_of_the_best_linear_estimate():
    sky, beam, freq = xr21cm.sky.synthetic(8), xr21cm.beam.gaussian(), np.arange(50.0, 151, 4)
    ds = xr21cm.observe(sky, beam, "reach", "2019-10-01", "1h", "30min", freq=freq)
    ds = ds.reach.simulate(noise=0.025, seed=0, world={"gain": 0.1}, resolved=True)
    fit = uncertain_part(build_model([ds], model_options())).fit
    (antenna,), groups = fit.antennas, len(fit.prior.groups)
    point = np.append(np.where(np.isin(fit.prior.groups, ROOM), -60, 0), 2 * np.log(0.025))
    signal = np.repeat(xr21cm.Gaussian(0.2, 80, 12).temperature(freq), 2)
    found = error_shares(Estimates(fit, point, [0 * signal]), [signal[:, None]])
    shares = found["error_share"].to_series()

    dense = Linear(fit.prior, [antenna.slopes(fit.errors, 0, slice(None))])
    matrices = np.zeros((groups + 1, signal.size, signal.size))
    dense.covariances(matrices)
    covariance = np.tensordot(np.exp([*point[:-1], 0]), matrices, 1) + 0.025**2 * np.eye(signal.size)
    weights = np.linalg.solve(covariance, signal)
    sources = ["sky"] * len(fit.prior.budget.sky_wide) + list(antenna.sources)
    receiver = [name.startswith(("gain", "offset", "ripple")) for name in sources]
    expected = 0.025**2 * weights @ weights, np.sum((weights @ dense.templates)[receiver] ** 2)
    assert shares[["noise", "calibration"]].tolist() == pytest.approx(expected / (weights @ signal), rel=0.03)
    assert shares.sum() == pytest.approx(1) and shares["sky"] > 0.01
    assert found["error_inflation"] ** 2 == pytest.approx(
        signal @ signal / 0.025**2 / (weights @ signal), rel=0.03
    )
    assert "ionosphere" not in shares
