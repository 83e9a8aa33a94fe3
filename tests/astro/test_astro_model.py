"""The model against closed forms and its own limits."""

import itertools
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
import xarray as xr
from astropy import constants, units
from astropy.cosmology import FlatLambdaCDM
from scipy.integrate import quad, trapezoid

from xr21cm import astro
from xr21cm.astro import cosmology, haloes, luminosity, model
from xr21cm.core.errors import InputError
from xr21cm.models.priors import LogUniform, support

FIDUCIAL = dict(astro.FIDUCIAL)
UNIVERSE = FlatLambdaCDM(H0=67.32, Om0=0.3158)


@pytest.mark.parametrize("physics", ["physical", "ares"])
def test_finite_and_bounded_at_every_corner_of_the_prior(physics):
    corners = np.array(list(itertools.product(*map(support, astro.PRIORS.values()))))
    found = astro.histories(
        dict(zip(astro.PRIORS, corners.T, strict=True)), np.linspace(4.5, 60, 491), physics
    )
    assert all(np.isfinite(values).all() for values in found.values())
    # Unheated gas, fully coupled, gives -0.53 K at z = 4.5.
    assert -0.53 < found.signal_temperature.min() < found.signal_temperature.max() < 0.07
    assert 0 <= found.ionised_fraction.min() < found.ionised_fraction.max() <= 1


def test_halving_the_steps_changes_little():
    bright = astro.draw(16, {**astro.PRIORS, "f_star0": LogUniform(0.01, 1), "gamma_lo": (0, 1)})
    change = astro.global_signal(bright) - astro.global_signal(bright, steps=192)
    assert 0 < np.sqrt((change**2).mean("z")).max() < 1e-4


def test_gradients_match_finite_differences():
    signal, z = astro.signal(), np.linspace(7.5, 30, 490)
    tables = signal.prepare(cosmology.LINE_FREQ / (1 + z), signal.priors)
    galaxies = luminosity.uvlf_tables([-21, -19, -17], 5.9)

    def both(scale):
        params = {name: value * scale[k] for k, (name, value) in enumerate(FIDUCIAL.items())}
        return signal.function(tables, **params), luminosity.number_density(galaxies, **params)

    with jax.enable_x64(True):
        exact = jax.jit(jax.jacfwd(both))(np.ones(8))
    scale = 1 + 1e-6 * np.vstack([np.eye(8), -np.eye(8)])
    moved = {name: value * scale[:, k] for k, (name, value) in enumerate(FIDUCIAL.items())}
    for ours, values in zip(
        exact, (astro.global_signal(moved, z), astro.uvlf(moved, [-21, -19, -17])), strict=True
    ):
        numeric = (values.values[:8] - values.values[8:]).T / 2e-6
        assert np.all(np.abs(np.asarray(ours) - numeric) <= 1e-4 * np.abs(numeric).max(axis=0) + 1e-11)


def test_unheated_gas_cools_adiabatically_and_hot_gas_saturates():
    z = np.array([6.0, 8.0])
    found = astro.histories({**FIDUCIAL, "f_esc": 0, "c_X": [0, 1e42]}, z)
    cold = found.gas_temperature[0].values
    assert cold[0] / cold[1] == pytest.approx((7 / 9) ** 2, rel=3e-3)
    hot = found.isel(model=1)
    # Furlanetto, Oh & Briggs 2006.
    textbook = 0.027 * (0.022377 / 0.023) * np.sqrt(0.15 / (0.3158 * 0.6732**2) * (1 + z) / 10)
    textbook = textbook * (1 - hot.ionised_fraction) * (1 - 2.7255 * (1 + z) / hot.spin_temperature)
    np.testing.assert_allclose(hot.signal_temperature, textbook, rtol=0.02)


@pytest.mark.parametrize("changes", [{}, {"T_min": 300}, {"T_min": 4e5, "M_p": 1e10, "gamma_hi": -3}])
def test_star_formation_matches_direct_integration(changes):
    p, z, log_mass = FIDUCIAL | changes, np.array([6.3, 11.0, 19.0]), haloes.fine_masses()
    ratio = np.exp(log_mass) / p["M_p"]
    efficiency = 2 * p["f_star0"] / (ratio ** -p["gamma_lo"] + ratio ** -p["gamma_hi"])
    lightest = np.maximum(haloes.log_virial_mass(p["T_min"], z), haloes.log_cooling_mass(z))
    above = np.clip((log_mass - lightest[:, None]) / np.diff(log_mass)[0] + 0.5, 0, 1)
    direct = trapezoid(above * efficiency * np.exp(haloes.log_mass_inflow(log_mass, z)), log_mass)
    found = astro.histories(p, z).star_formation_rate_density
    np.testing.assert_allclose(found, direct * astro.PHYSICS["physical"].baryon_fraction, rtol=3e-3)


def test_optical_depth_matches_astropy():
    z = np.linspace(5, 60, 2000)
    history = astro.histories(FIDUCIAL, z).ionised_fraction
    thickness = (constants.sigma_T * constants.c * 1.895e-7 / units.cm**3 / UNIVERSE.H0).to_value("")

    def integrand(redshift):
        return thickness * (1 + redshift) ** 2 / UNIVERSE.efunc(redshift)

    early = trapezoid(integrand(z) * history, z)
    expected = 1.0813 * (early + quad(integrand, 0, 5)[0]) + 0.0813 * quad(integrand, 0, 3)[0]
    assert astro.optical_depth(FIDUCIAL) == pytest.approx(expected, rel=1e-3)


def test_gas_recombines_when_its_sources_fade_unless_held():
    fading = {
        **FIDUCIAL,
        "f_esc": 1,
        "T_min": 300,
        "f_star0": 0.05,
        "M_p": 1e4,
        "gamma_lo": 0,
        "gamma_hi": -2,
    }
    physics = replace(astro.PHYSICS["physical"], ionising_photons=3e8)
    z = np.linspace(4.5, 30, 100)
    free = astro.histories(fading, z, physics).filling_factor
    held = astro.histories(fading, z, replace(physics, stays_ionised=True)).filling_factor
    assert free.max() == 1 == held[0]
    assert free[0] < 0.99


@pytest.mark.parametrize("gamma_hi", [-0.61, -3.0])
def test_luminosity_function_counts_every_halo(gamma_hi):
    p, z, log_mass = (
        {**FIDUCIAL, "gamma_hi": gamma_hi, "M_p": 3e10},
        np.array([5.9]),
        haloes.fine_masses()[:-500],
    )
    number, ratio = haloes.mass_function(log_mass, z)[0], np.exp(log_mass) / p["M_p"]
    accretion = np.exp(haloes.log_mass_inflow(haloes.fine_masses(), z)[0, :-500]) / number
    rate = (
        2
        * p["f_star0"]
        / (ratio ** -p["gamma_lo"] + ratio**-gamma_hi)
        * accretion
        * 0.022377
        / 0.6732**2
        / 0.3158
    )
    magnitude = 51.595 - 2.5 * np.log10(astro.PHYSICS["calibrated"].uv_luminosity * rate)
    counted = trapezoid(number * ((magnitude > -17.5) & (magnitude < -16)), log_mass)
    grid = np.linspace(-17.5, -16, 60)
    assert trapezoid(astro.uvlf(p, grid), grid) == pytest.approx(counted, rel=0.01)


def test_no_galaxies_below_the_minimum_mass():
    phi = astro.uvlf({**FIDUCIAL, "T_min": [1e4, 5e5]}, [-21, -15])
    assert phi[1, 0] == pytest.approx(phi[0, 0].item())
    assert phi[1, 1] < 1e-12 < phi[0, 1]


def test_batches_keep_their_labels_and_order():
    params = {**FIDUCIAL, "c_X": xr.DataArray([1e39, 1e41], coords={"heat": ["low", "high"]})}
    params["f_esc"] = xr.DataArray([0.1, 0.2, 0.7], dims="escape")
    signal = astro.global_signal(params, freq=[150, 70] * units.MHz)
    assert signal.dims == ("heat", "escape", "freq")
    single = astro.global_signal({**FIDUCIAL, "c_X": 1e41, "f_esc": 0.7}, z=signal.z.values[::-1])
    np.testing.assert_allclose(signal.sel(heat="high")[2], single[::-1], rtol=1e-9)
    np.testing.assert_allclose(
        astro.signal()(**FIDUCIAL).temperature(np.array([150.0, 70.0])),
        astro.global_signal(FIDUCIAL, freq=[150, 70]),
        rtol=1e-9,
    )


def test_chunked_parameters_stay_lazy():
    draws = astro.draw(20, seed=3)
    lazy = astro.global_signal(draws.chunk(model=8))
    assert lazy.chunks[0] == (8, 8, 4)
    xr.testing.assert_allclose(lazy, astro.global_signal(draws), atol=1e-12)


@pytest.mark.parametrize(
    ("params", "keywords", "message"),
    [
        ({"c_X": 1e39}, {}, "lacks f_esc"),
        ([1, 2], {}, "mapping"),
        ({**FIDUCIAL, "T_min": 4}, {}, "T_min reaches 4.*logarithm"),
        ({**FIDUCIAL, "c_X": 39.4}, {}, "c_X.*logarithm"),
        ({**FIDUCIAL, "f_esc": np.nan}, {}, "f_esc reaches nan"),
        ({**FIDUCIAL, "f_esc": [0.1, 0.2], "c_X": [1e39] * 3}, {}, "line up"),
        (FIDUCIAL, {"z": [3, 10]}, "z reaches 3"),
        (FIDUCIAL, {"freq": [1, 100]}, "Select channels"),
        (FIDUCIAL, {"z": 10, "freq": 100}, "Give one"),
        (FIDUCIAL, {"physics": "aers"}, "Did you mean 'ares'"),
    ],
)
def test_bad_input_is_named(params, keywords, message):
    with pytest.raises(InputError, match=message):
        astro.global_signal(params, **keywords)


def test_signal_checks_priors_and_precision_and_reuses_its_function():
    signal = astro.signal("ares")
    assert signal.function is astro.signal().function
    with pytest.raises(InputError, match="f_esc reaches 2"):
        signal.prepare(np.array([100.0]), {**signal.priors, "f_esc": LogUniform(0.1, 2)})
    with jax.enable_x64(False), pytest.raises(RuntimeError, match="float64"):
        model.signal_temperature(model.signal_tables(np.array([10.0])), **FIDUCIAL)


def test_import_is_light():
    code = (
        "import sys, xr21cm.astro, xr21cm.emulator, jax._src.xla_bridge as bridge;"
        "print(bridge.backends_are_initialized(),"
        "{'dask', 'healpy', 'astropy', 'netCDF4'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False set()"
