"""The dark ages against figures from CAMB and ECHO21, which examples/benchmarks/dark_ages.py runs."""

import numpy as np
import pytest

import xr21cm
from xr21cm import astro
from xr21cm.core.errors import InputError

COSMOLOGIES = {
    "H0": [67.4, 73, 67.4],
    "Omega_m": [0.315, 0.27, 0.315],
    "Omega_b": [0.049, 0.042, 0.055],
    "Y_He": [0.245, 0.245, 0.22],
}
Z = np.array([20, 50, 88, 150, 300, 700, 1000], float)
# CAMB 2.1.0, with massless neutrinos and no reionisation.
IONISED = [
    [0.0002134, 0.0002403, 0.0002668, 0.0003065, 0.0004181, 0.001586, 0.04898],
    [0.0002127, 0.0002395, 0.0002659, 0.0003055, 0.0004168, 0.001582, 0.04887],
    [0.0001825, 0.0002061, 0.0002293, 0.000264, 0.0003613, 0.001385, 0.04433],
]
TEMPERATURE = [
    [9.327, 50.75, 136.0, 313.2, 770.4, 1906.0, 2728.0],
    [9.308, 50.66, 135.8, 312.9, 770.2, 1906.0, 2728.0],
    [8.875, 48.59, 131.4, 306.2, 764.7, 1905.0, 2728.0],
]
# ECHO21 4.3.2 with no stars, in mK, to z = 300.
ECHO21 = [
    [-0.3517, -23.78, -41.09, -29.47, -9.499],
    [-0.3528, -23.98, -41.41, -29.68, -9.571],
    [-0.4142, -31.94, -53.72, -37.99, -12.39],
]


def test_recombination_is_cambs_in_three_cosmologies():
    found = astro.dark_ages(COSMOLOGIES, Z)
    np.testing.assert_allclose(found.ionised_fraction, IONISED, rtol=0.01)
    np.testing.assert_allclose(found.gas_temperature, TEMPERATURE, rtol=0.002)


def test_the_signal_is_echo21s_but_for_its_approximations():
    # ECHO21 takes the line as thin and leaves out radiation. What remains is its colder gas, and its
    # collision rate.
    found, scale = astro.dark_ages(COSMOLOGIES, Z[:5]), 1 + Z[:5]
    signal, contrast = found.signal_temperature.values, found.spin_temperature.values - 2.7255 * scale
    thin = -np.log1p(-signal * scale / contrast) * contrast / scale
    matter = np.multiply(COSMOLOGIES["Omega_m"], np.square(COSMOLOGIES["H0"]))[:, None] / 1e4
    without_radiation = thin * np.sqrt(1 + 4.18e-5 / matter * scale)
    np.testing.assert_allclose(1e3 * without_radiation, ECHO21, rtol=0.035, atol=0.03)


def test_the_full_model_without_stars_follows_on_from_the_dark_ages():
    z = np.array([15, 20, 30, 45, 59.9, 60.1, 90, 1000])
    full, starless = astro.histories({**astro.FIDUCIAL, "f_star0": 0}, z, "calibrated"), astro.dark_ages(z=z)
    np.testing.assert_allclose(full.signal_temperature, starless.signal_temperature, atol=3e-5)
    for name in ("gas_temperature", "ionised_fraction"):
        np.testing.assert_allclose(full[name], starless[name], rtol=2e-3)


def test_a_fit_has_the_cosmology_free():
    freq = 1420.4057 / (1 + Z)
    truth = astro.dark_ages({"Omega_b": 0.06}, freq=freq).signal_temperature
    problem = xr21cm.problem(astro.spectrum_data(truth, 1e-3, freq=freq), signal="dark-ages")
    assert problem.names == list(COSMOLOGIES)
    best = problem.log_likelihood([67.32, 0.3158, 0.06, 0.245398])
    assert best == pytest.approx(-Z.size * np.log(np.sqrt(2 * np.pi) * 1e-3), abs=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: astro.dark_ages({"h": 0.67}), "Unknown parameter 'h'"),
        (lambda: astro.dark_ages({"H0": 0.67}), "H0 reaches 0.67"),
        (lambda: astro.global_signal(astro.FIDUCIAL, 90, "ares"), "no dark ages"),
        (
            lambda: astro.global_signal({**astro.FIDUCIAL, "start_temperature": 50}, 90, "calibrated"),
            "own start",
        ),
    ],
)
def test_what_cannot_be_reached_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
