"""Each ingredient against a closed form, a plain integration or a peer's figures."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from astropy import constants, units
from scipy.integrate import quad, solve_ivp, trapezoid

from xr21cm import astro
from xr21cm.astro import FIDUCIAL, backgrounds, cosmology, haloes, luminosity, model, timeline, xrays
from xr21cm.astro.ingredients import lyman_alpha_heating
from xr21cm.astro.physics import as_physics
from xr21cm.core.errors import InputError
from xr21cm.models.priors import support

ALL = list(astro.INGREDIENTS)
PHYSICS = as_physics("calibrated", ALL)
Z = np.geomspace(5.5, 61, 500) - 1
# With these values no ingredient but Lyman-alpha heating acts, so one compiled model serves every test.
OFF = {
    **astro.fiducial(ALL),
    "gamma_z": 0,
    "early_boost": 1,
    "f_star_III": 0,
    "f_radio": 0,
    "cooling_rate": 0,
}


def histories(**changes):
    return astro.histories({**OFF, **changes}, Z, PHYSICS)


def seconds_per_redshift(z):
    return 1 / ((1 + z) * cosmology.hubble(z))


def inflow(z, efficiency, lightest, heaviest=np.inf):
    """The star-formation rate density by direct integration."""
    log_mass = haloes.fine_masses()
    step = log_mass[1] - log_mass[0]
    inside = np.clip((log_mass - lightest) / step + 0.5, 0, 1) * np.clip(
        (heaviest - log_mass) / step + 0.5, 0, 1
    )
    rate = np.exp(haloes.log_mass_inflow(log_mass, np.array([z]))[0])
    return PHYSICS.baryon_fraction * trapezoid(inside * efficiency * rate, log_mass)


def test_dust_shifts_magnitudes_by_meurers_law():
    # At z = 5, beta = -1.91 - 0.14 (M + 19.5), so the attenuation is linear in the observed magnitude.
    seen = np.array([-22.0, -21.0, -20.0])
    attenuation = 4.43 + 1.99 * (-1.91 - 0.14 * (seen + 19.5)) + 0.2 * np.log(10) * (1.99 * 0.34) ** 2
    expected = astro.uvlf(FIDUCIAL, seen - attenuation, 5) * (1 + 1.99 * 0.14)
    np.testing.assert_allclose(astro.uvlf(FIDUCIAL, seen, 5, ingredients=["dust"]), expected, rtol=1e-6)


@pytest.mark.parametrize("sigma", [0.1, 1.5])
def test_scatter_is_a_convolution_that_keeps_the_mean_luminosity(sigma):
    grid, seen = np.linspace(-27, -9, 721), np.array([-22.0, -20.0, -17.0])
    plain = astro.uvlf(FIDUCIAL, grid, 7).values
    kernel = np.exp(-0.5 * ((seen[:, None] - grid - 0.2 * np.log(10) * sigma**2) / sigma) ** 2)
    expected = trapezoid(plain * kernel, grid) / (sigma * np.sqrt(2 * np.pi))
    found = astro.uvlf({**FIDUCIAL, "sigma_UV": sigma}, seen, 7, ingredients=["scatter"])
    np.testing.assert_allclose(found, expected, rtol=0.005)


@pytest.mark.parametrize("ingredients", [[], ["dust", "scatter"]])
def test_a_bin_is_the_mean_over_its_width(ingredients):
    grid = np.linspace(-21.4, -20.6, 41)
    mean = trapezoid(astro.uvlf(FIDUCIAL, grid, 6, ingredients=ingredients), grid) / 0.8
    assert astro.uvlf(FIDUCIAL, -21, 6, ingredients=ingredients, width=0.8) == pytest.approx(mean, rel=0.005)


@pytest.mark.parametrize("f_star0", [0.05, 0.9])
def test_the_efficiency_evolves_and_stops_at_one(f_star0):
    changes = {"f_star0": f_star0, "gamma_z": 2, "early_boost": 10, "z_boost": 12}
    ratio, found = np.exp(haloes.fine_masses()) / FIDUCIAL["M_p"], histories(**changes)
    for k in (30, 180, 300):
        z = Z[k]
        scale = f_star0 * ((1 + z) / 7) ** 2 * (1 + 9 / (1 + np.exp(2 * (12 - z))))
        efficiency = np.minimum(2 * scale / (ratio**-0.49 + ratio**0.61), 1)
        expected = inflow(z, efficiency, haloes.log_virial_mass(1e4, z))
        assert found.star_formation_rate_density[k] == pytest.approx(expected, rel=0.01)
    # Where the cap binds at every mass, the luminosity function is that of f_star = 1.
    whole = astro.uvlf({**FIDUCIAL, "f_star0": 1, "gamma_lo": 0, "gamma_hi": 0}, [-22, -20, -18], 14)
    capped = astro.uvlf({**FIDUCIAL, **changes, "f_star0": 10}, [-22, -20, -18], 14, ingredients="evolution")
    np.testing.assert_allclose(capped, whole, rtol=1e-6)


@pytest.mark.parametrize(("f_star_III", "A_LW"), [(3e-3, 0), (3e-3, 2), (0.1, 10)])
def test_population_iii_is_consistent_with_its_own_lyman_werner_background(f_star_III, A_LW):
    others = histories().star_formation_rate_density.values
    first = histories(f_star_III=f_star_III, A_LW=A_LW).star_formation_rate_density.values - others
    photons = 0.64 * PHYSICS.lyman_photons * others + 12_900 * first
    per_hz = (
        constants.h * 11.9 / 2.4 * units.Msun / units.yr / units.Mpc**3 / (1.2267 * constants.m_p)
    ).cgs.value
    for k in (290, 340, 400):
        z, earlier = Z[k], np.linspace(Z[k], 1.04 * (1 + Z[k]) - 1, 30)
        path = trapezoid(np.interp(earlier, Z, photons) / cosmology.hubble(earlier), earlier)
        intensity = constants.c.cgs.value * (1 + z) ** 2 / (4 * np.pi) * per_hz * path / 1e-21
        lightest = np.log(3.3e7 * (1 + z) ** -1.5 * (1 + A_LW * intensity**0.6))
        assert first[k] == pytest.approx(
            inflow(z, f_star_III, lightest, haloes.log_virial_mass(1e4, z)), rel=0.03
        )


def test_lyman_alpha_heating_rates_are_echo21s():
    # ECHO21 4.3.2's heating.Elya, in K per e-fold for 1e-10 photons/cm^2/s/Hz/sr, at 1 + z = 11 and 21.
    temperature = np.array([2.0, 10.0, 100.0, 1000.0])
    continuum = [[0.5812, 0.4190, 0.2155, 0.1024], [0.1443, 0.1098, 0.05843, 0.02801]]
    injected = [[0.1002, -0.2883, -1.189, -2.861], [0.04168, -0.03553, -0.2231, -0.5616]]
    found = 1e-10 * lyman_alpha_heating.heat_per_flux(np.array([[10.0], [20.0]]), temperature)
    np.testing.assert_allclose(found, [continuum, injected], rtol=0.01, atol=1e-3)


def test_lyman_alpha_heating_matches_a_plain_integration():
    found, nodes = histories(c_X=0), timeline.nodes(timeline.STEPS)
    stars = np.interp(timeline.to_redshift(nodes), Z, np.log(found.star_formation_rate_density))
    flux = PHYSICS.lyman_photons * model.lyman_alpha.flux_matrices(timeline.STEPS) @ np.exp(stars)

    def slope(time, temperature):
        z = np.expm1(-time)
        heat = lyman_alpha_heating.heat_per_flux(np.array([z]), temperature)[:, 0]
        ionised = np.interp(z, Z, found.bulk_ionised_fraction) / (1 + cosmology.HELIUM)
        compton = cosmology.COMPTON * cosmology.cmb_temperature(z) ** 4 * ionised / cosmology.hubble(z)
        own = heat @ [np.interp(time, nodes, each) for each in flux]
        return own - 2 * temperature + compton * (cosmology.cmb_temperature(z) - temperature)

    solved = solve_ivp(slope, -np.log1p(Z[[-1, 50]]), [PHYSICS.start_temperature], rtol=1e-5)
    adiabatic = found.gas_temperature[300] * ((1 + Z[50]) / (1 + Z[300])) ** 2
    assert found.gas_temperature[50] == pytest.approx(solved.y[0, -1], rel=0.01)
    assert found.gas_temperature[50] > 2 * adiabatic


def test_the_radio_and_xray_backgrounds_match_plain_integrals():
    found = histories(f_radio=3e3)
    stars = found.star_formation_rate_density.values * seconds_per_redshift(Z) * units.s / units.Mpc**3

    def kelvin(freq, z, last):
        earlier = np.linspace(last, 60, 3000)
        emitted = freq * (1 + earlier) / (1 + z)
        energy = trapezoid(
            3e25 * units.W / units.Hz * (emitted / 150) ** -0.7 * np.interp(earlier, Z, stars), earlier
        )
        return (
            energy * (constants.c * (1 + z)) ** 3 / (8 * np.pi * constants.k_B * (freq * units.MHz) ** 2)
        ).si.value

    excess = found.background_temperature - 2.7255 * (1 + Z)
    assert excess[200] == pytest.approx(kelvin(1420.4057, Z[200], Z[200]), rel=0.005)
    plain, k = histories(), 100
    contrast = [
        (1 - each.background_temperature / each.spin_temperature)[k].item() for each in (found, plain)
    ]
    deepening = (found.signal_temperature / plain.signal_temperature)[k].item()
    assert deepening > 10 and deepening == pytest.approx(contrast[0] / contrast[1], rel=0.05)

    nodes = timeline.to_redshift(timeline.nodes(timeline.STEPS))
    rate = np.exp(np.interp(nodes, Z, np.log(found.star_formation_rate_density)))
    solved = model.Solution(
        None, {"f_radio": 3e3, "logN_HI": 21.0}, model.Sources(rate, 0, 0, 1e40 * rate), None, None
    )
    today = backgrounds.radio_temperature(backgrounds.radio_tables(np.array([80.0])), solved)
    assert today[0] == pytest.approx(kelvin(80, 0, 6), rel=0.01)
    energy = np.linspace(1e3, 2e3, 30)
    in_band = [trapezoid(xrays.disc_spectrum(energy * (1 + z)), energy) * (z >= 6) for z in Z]
    expected = (
        trapezoid(1e40 * stars.cgs.value * in_band, Z)
        * constants.c.cgs.value
        / (4 * np.pi)
        * np.radians(1) ** 2
    )
    with jax.enable_x64(True):
        intensity = backgrounds.xray_intensity(backgrounds.xray_tables(np.ones(1), np.full(1, 2.0)), solved)
    assert float(intensity[0]) == pytest.approx(expected, rel=0.03)


def test_extra_cooling_follows_its_closed_form_once_compton_heating_has_ended():
    starless = {"f_star0": 0, "z_cooling": 100}
    ratio = histories(cooling_rate=0.4, **starless).gas_temperature / histories(**starless).gas_temperature
    extra = quad(lambda z: 0.4 * np.exp(-((z / 100) ** 1.27)) / (1 + z), Z[0], Z[100])[0]
    assert ratio[0] / ratio[100] == pytest.approx(np.exp(-extra), rel=0.005)
    assert ratio[-1] < 0.9


def test_the_whole_prior_is_finite_and_continuous_where_stars_begin():
    rng, priors = np.random.default_rng(0), astro.priors(ALL)
    corners = {name: rng.choice(support(prior), 200) for name, prior in priors.items()}
    z = np.append(Z[:-1], [59.999, 60.001, 1100])
    found = astro.histories(corners, z, PHYSICS)
    assert all(np.isfinite(each).all() for each in found.values())
    assert (
        found.gas_temperature.min() > 0
        and 0 <= found.neutral_fraction.min() < found.neutral_fraction.max() <= 1
    )
    np.testing.assert_allclose(found.gas_temperature[:, -3], found.gas_temperature[:, -2], rtol=2e-3)
    np.testing.assert_allclose(found.signal_temperature[:, -3], found.signal_temperature[:, -2], rtol=0.01)


def test_every_parameter_and_constant_has_its_gradient():
    values = {
        **astro.fiducial(ALL),
        **{name: PHYSICS.constants[name] for name in ("lyman_photons", "bulk_clumping")},
    }
    tables = model.signal_tables(np.array([7.0, 9, 12, 15, 20, 30, 90]), PHYSICS)
    galaxies = luminosity.uvlf_tables([-21, -19, -20], [5, 7, 12], PHYSICS, 0.5)

    def outputs(scale):
        params = {name: value * scale[k] for k, (name, value) in enumerate(values.items())}
        return jnp.append(
            model.signal_temperature(tables, **params), jnp.log(luminosity.number_density(galaxies, **params))
        )

    with jax.enable_x64(True):
        along = jax.jit(lambda scale, direction: jax.jvp(outputs, (scale,), (direction,)))
        for name, direction in zip(values, np.eye(len(values)), strict=True):
            exact = np.asarray(along(np.ones(len(values)), direction)[1])
            numeric = (
                np.subtract(*(along(1 + step * direction, direction)[0] for step in (1e-6, -1e-6))) / 2e-6
            )
            assert 0 < np.abs(exact - numeric).max() <= 1e-3 * np.abs(numeric).max() + 1e-9, name
            assert np.abs(exact).max() > 1e-7, name


@pytest.mark.parametrize(
    ("params", "keywords", "message"),
    [
        ({"Omega_b": 0.06}, {}, "Omega_b.*dark_ages"),
        ({"f_radio": 10}, {}, "ingredient 'radio'"),
        ({"fesc": 0.1}, {}, "Did you mean 'f_esc'"),
        ({}, {"ingredients": ["pop3"]}, "Unknown ingredient"),
        ({}, {"ingredients": True}, "list of names"),
        ({"sigma_UV": 0}, {"ingredients": ["scatter"]}, "sigma_UV reaches 0"),
    ],
)
def test_what_the_model_lacks_is_refused(params, keywords, message):
    for call in (astro.global_signal, astro.histories, astro.optical_depth, astro.mock_uvlf):
        with pytest.raises(InputError, match=message):
            call({**FIDUCIAL, **params}, **keywords)
    with pytest.raises(InputError, match=message):
        astro.uvlf(astro.draw(2).assign(params), -20, **keywords)
