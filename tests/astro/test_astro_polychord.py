"""The full model against Bevins et al. (2025)'s PolyChord run with real ARES. -s prints the figures."""

import anesthetic
import numpy as np
import pandas as pd

import xr21cm
from xr21cm import astro


def test_the_public_run_is_repeated(shared):
    folder = shared / "data/astro"
    mock = pd.read_csv(folder / "ares_published/bevins25_fiducial_and_mocks.csv")
    spectrum = astro.spectrum_data(mock.mock_25mK / 1e3, 0.025, z=mock.z)
    ours = xr21cm.fit(spectrum, physics="ares", precision=0.1, priors={"c_X": xr21cm.LogUniform(1e36, 1e41)})
    # Their likelihood is a density in mK.
    log_evidence = float(ours.log_evidence) - len(mock) * np.log(1e3)
    print(f"\nln Z = {log_evidence:.2f} +- {float(ours.log_evidence_error):.2f}, {ours.diagnostics}")

    theirs = anesthetic.read_chains(str(folder / "chains/ares_25mK/test"))
    values, weights = theirs.to_numpy()[:, :8], theirs.get_weights()
    logged = [isinstance(prior, xr21cm.LogUniform) for prior in astro.PRIORS.values()]
    shifts = {}
    for name, scale in ("linear", lambda x: x), ("log", lambda x: np.where(logged, np.log10(abs(x)), x)):
        mean = np.average(scale(values), axis=0, weights=weights)
        deviation = np.sqrt(np.average((scale(values) - mean) ** 2, axis=0, weights=weights))
        own = np.average(scale(ours.point_values.values), axis=0, weights=ours.point_weight)
        shifts[name] = (own - mean) / deviation
    print(pd.DataFrame(shifts, list(astro.PRIORS)).round(2))
    assert ours.converged and abs(log_evidence + 2297.01) < 0.7
    assert np.abs(list(shifts.values())).max() < 0.3
