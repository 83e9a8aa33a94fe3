"""The effects in the forward model, against closed forms and brute-force sums."""

import dask
import healpy
import numpy as np
import pytest
import xarray as xr
from scipy import integrate

import xr21cm
from xr21cm.core.constants import T_CMB
from xr21cm.core.geometry import to_local
from xr21cm.core.sites import locate
from xr21cm.forward import ionosphere

PLASMA = 8.9787e-6  # MHz, for one electron per cubic metre
RADIUS = 6371.0  # km


def even_sky(temperature, nside=32):
    ones = np.ones(12 * nside**2)
    keywords = {"freq": 100, "frame": "galactic", "order": "ring", "includes_cmb": False}
    return xr21cm.sky.from_index(temperature * ones, 2.5, **keywords)


def hemisphere(freq, power=np.ones_like):
    theta = np.linspace(0, 90, 181)
    pattern = np.broadcast_to(power(np.radians(theta))[:, None], (len(freq), theta.size, 4))
    return xr21cm.beam.from_grid(pattern, freq=freq, theta=theta, phi=[0, 90, 180, 270])


def clean(ds, **keywords):
    return ds.reach.simulate(resolved=True, seed=0, **keywords).antenna_temperature.to_numpy()


def local_pixels(ds):
    """(time, axis, pixel) unit vectors."""
    nside = healpy.npix2nside(ds.sizes["pixel"])
    return to_local(ds.time.values, locate(ds), "galactic") @ np.array(healpy.pix2vec(nside, ds.pixel.values))


def sky_spectra(ds):
    x = ds.freq.values[:, None] / float(ds.reference_freq)
    return (ds.sky_temperature.values - T_CMB) * x**-ds.spectral_index.values + T_CMB


def test_soil_and_the_signal_match_a_sum_over_pixels(bench):
    ds = bench.observe(beam=hemisphere(bench.freq, np.cos), horizon=15, ground=290, reflectivity=0.3)
    sky = sky_spectra(ds) + bench.signal.temperature(bench.freq)[:, None]
    expected = []
    for up in local_pixels(ds)[:, 2]:
        gain, visible = np.maximum(up, 0), up > np.sin(np.radians(15))
        soil = 0.7 * 290 + 0.3 * sky[:, visible].mean(axis=1, keepdims=True)
        expected.append(np.where(visible, sky, soil) @ gain / gain.sum())
    np.testing.assert_allclose(clean(ds, signal=bench.signal), np.transpose(expected), rtol=1e-6)


def test_everything_at_one_temperature_gives_that_temperature(bench):
    warm = {"electron_temperature": T_CMB, "d_density": 2e9}
    ds = bench.observe(even_sky(0, 8), horizon=12, ground=T_CMB, reflectivity=0.6, ionosphere=warm)
    np.testing.assert_allclose(clean(ds), T_CMB, rtol=1e-12)


def loss(freq, theta, density=2.5e8):
    index = -0.5 * PLASMA**2 * density * (10 / freq) / (freq**2 + 100)
    path = 30e3 * (1 + 75 / RADIUS) / np.sqrt(np.cos(theta) ** 2 + 150 / RADIUS)
    return np.exp(4e6 * np.pi * freq * path * index / 299_792_458)


def test_absorption_and_emission_follow_the_time(bench):
    freq, densities = [50.0, 100.0], [1e8, 2e8, 3e8]
    layers = {"d_density": [1e8, 5e8], "time": ["2019-01-01 00:00", "2019-01-01 08:00"]}
    ds = bench.observe(even_sky(2000), hemisphere(freq, np.cos), duration="6h", ionosphere=layers)
    for channel, found in zip(freq, clean(ds), strict=True):
        sky = 2000 * (channel / 100) ** -2.5 + T_CMB
        passed = np.array(
            [
                integrate.quad(
                    lambda t, *at: np.sin(2 * t) * loss(at[0], t, at[1]), 0, np.pi / 2, (channel, n)
                )[0]
                for n in densities
            ]
        )
        np.testing.assert_allclose(sky - found, (sky - 800) * (1 - passed), rtol=2e-3)


def traced(freq, theta):
    """The zenith angle in which a ray leaves, from the ray equation in the plane."""

    def slope(_, state):
        position, direction = state[:2], state[2:]
        radius = np.hypot(*position)
        depth = (radius - RADIUS - 300) / 100
        pull = PLASMA**2 * 5e11 / freq**2 * depth / 100 * (abs(depth) < 1)
        return [*direction, *(pull * position / radius)]

    start = [0, RADIUS, np.sin(theta), np.cos(theta)]
    end = integrate.solve_ivp(slope, (0, 2600), start, max_step=10, rtol=1e-10, atol=1e-12).y[2:, -1]
    return np.arctan2(*end)


@pytest.mark.parametrize(("freq", "angle"), [(50, 30), (50, 85), (120, 70)])
def test_refraction_matches_a_traced_ray(freq, angle):
    theta = np.radians(angle)
    found = ionosphere.deviation(np.array([freq]), np.array([theta]), 5e11)
    np.testing.assert_allclose(found, traced(freq, theta) - theta, rtol=1e-3)


def test_the_refracted_beam_sees_the_sky_where_its_rays_point(bench):
    ds = bench.observe(even_sky(1, 64), hemisphere([50.0], lambda t: np.cos(t) ** 2), duration="2h")
    sky = even_sky(1, 64)
    sky["sky_temperature"].data = T_CMB + 1000 * (1 + local_pixels(ds)[0, 2])
    settings = {"beam": ds[["directivity"]], "duration": "2h"}
    change = clean(bench.observe(sky, ionosphere={"d_density": 0}, **settings)) - clean(
        bench.observe(sky, **settings)
    )
    theta = np.linspace(0, np.pi / 2, 2001)
    true = theta + ionosphere.deviation(np.array([50.0]), theta, 5e11)
    expected = np.average(np.cos(true) - np.cos(theta), weights=np.cos(theta) ** 2 * np.sin(theta))
    np.testing.assert_allclose(change, 1000 * 2**2.5 * expected, rtol=0.01)


def test_an_empty_ionosphere_changes_nothing(bench):
    empty = bench.observe(ionosphere={"d_density": 0, "f_density": 0})
    np.testing.assert_allclose(clean(empty), clean(bench.observe()), rtol=1e-8)


def test_amplitude_kernels_match_a_sum_over_pixels(bench):
    ds = bench.kernel(bench.observe(beam=hemisphere(bench.freq), amplitude_regions=4))
    order = np.argsort(np.argsort(ds.sky_temperature.values))
    np.testing.assert_array_equal(ds.amplitude_index, order * 4 // order.size)
    visible = local_pixels(ds)[:, 2] > 0
    gain = visible / visible.sum(axis=1, keepdims=True)
    regions, parts = np.eye(3)[ds.region_index], np.eye(4)[ds.amplitude_index]
    expected = np.einsum("tp,p,pr,pa->tra", gain, ds.sky_temperature.values - T_CMB, regions, parts)
    np.testing.assert_allclose(ds.kernel.isel(freq=0), expected, rtol=1e-10)
    np.testing.assert_allclose(ds.uniform_kernel.isel(freq=0), gain @ regions, rtol=1e-10)


def test_weighted_amplitude_regions_share_the_beam_evenly(bench):
    errors = np.random.default_rng(0).random(bench.sky.sizes["pixel"])
    ds = (
        bench.observe()
        .reach.partition_amplitude("beam-hierarchical", 4, by=errors)
        .reach.importance()
        .compute()
    )
    np.testing.assert_allclose(np.bincount(ds.amplitude_index, ds.importance), 0.25, atol=0.02)
    assert (np.diff(ds.amplitude_index.values[errors.argsort()]) >= 0).all()


def test_a_drawn_map_error_has_its_rms_and_is_what_was_simulated(bench):
    ds = bench.simulate(map_error=0.03, signal=None, noise=0).compute()
    np.testing.assert_allclose(np.sqrt((np.log1p(ds.true_map_error) ** 2).mean()), 0.03)
    true = (bench.sky.sky_temperature.values - T_CMB) * (1 + ds.true_map_error.values) + T_CMB
    sky = bench.sky.assign(sky_temperature=bench.sky.sky_temperature.copy(data=true))
    np.testing.assert_allclose(ds.antenna_temperature, clean(bench.observe(sky)), rtol=1e-12)


def test_point_sources_are_a_population_of_power_laws(bench):
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    population = 1.2 * (bench.freq[:, None] / 150) ** -(2.681 + 0.5 * nodes) @ weights / weights.sum()
    added = clean(bench.observe(), point_sources=True) - clean(bench.observe())
    np.testing.assert_allclose(added[:, 0], population, rtol=1e-9)


def test_a_mode_leads_to_its_own_beam(bench):
    beams, site = bench.ensemble(4), {"horizon": 10, "ground": 300, "reflectivity": 0.2, "ionosphere": True}
    moved = clean(bench.observe(beam_ensemble=beams, **site), beam_error=[0, 0, 2, 0], signal=bench.signal)
    np.testing.assert_allclose(
        moved, clean(bench.observe(beam=beams[2], **site), signal=bench.signal), rtol=1e-12
    )


def test_all_effects_stay_lazy_and_survive_a_file(bench, tmp_path):
    def refuse(*_, **__):
        raise AssertionError("computed")

    with dask.config.set(scheduler=refuse):
        ds = bench.observe(
            horizon=10,
            ground=300,
            reflectivity=0.3,
            ionosphere={"f_density": [4e11, 5e11] * 3},
            beam_ensemble=bench.ensemble(2),
            amplitude_regions={"n": 2, "scheme": "beam-recursive"},
        )
        ds = bench.simulate(
            ds, rfi=True, map_error=0.02, beam_error=True, point_sources=True, noise_model="radiometric"
        )
        lazy = ds.reach.partition("linear", 3).reach.kernel()
    ds.compute().to_netcdf(tmp_path / "observation.nc")
    again = xr.load_dataset(tmp_path / "observation.nc").reach.partition("linear", 3).reach.kernel().compute()
    xr.testing.assert_allclose(again, lazy.compute())
    again.to_netcdf(tmp_path / "kernel.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "kernel.nc"), again)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"reflectivity": 0.3}, "ground="),
        ({"reflectivity": 1.5, "ground": 300}, "from 0 to 1"),
        ({"ionosphere": {"density": 1}}, "Did you mean"),
        ({"ionosphere": {"d_density": [1, 2]}}, "each of 6 times"),
        ({"ionosphere": {"d_density": [1, 2], "time": ["2019-01-01", "2019-01-01 03:00"]}}, "cover every"),
        ({"beam_ensemble": [xr21cm.beam.gaussian()]}, "theta and phi"),
        ({"amplitude_regions": {"n": 2, "by": [1, 2]}}, "each of the 768 pixels"),
    ],
)
def test_bad_observations_are_refused(bench, keywords, message):
    with pytest.raises(xr21cm.InputError, match=message):
        bench.observe(**keywords)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"noise_model": "student-t"}, "noise_shape"),
        ({"receiver_temperature": 100}, "radiometric"),
        ({"noise": [0.1, 0.2]}, "shape"),
        ({"rfi": 2}, "from 0 to 1"),
        ({"map_error": 5}, "fraction below 1"),
        ({"beam_error": True}, "beam_ensemble"),
        ({"seed": -1}, "seed must be"),
        ({"signal": xr21cm.Gaussian(0.1, 86, 0)}, "NaN or infinite"),
        ({"systematic": xr21cm.Signal(lambda freq, a: a, {"a": 1})}, "one temperature for each"),
        ({"systematic": xr21cm.Signal(lambda freq, a: a * freq, {"a": (0, 1)})}, "needs values for a"),
    ],
)
def test_bad_simulations_are_refused(bench, keywords, message):
    with pytest.raises(xr21cm.InputError, match=message):
        bench.simulate(**keywords)


def test_a_reflecting_ionosphere_is_refused(bench):
    with pytest.raises(xr21cm.InputError, match="reflects"):
        clean(bench.observe(ionosphere={"f_density": 5e12}))


def test_a_systematic_takes_its_fixed_values_and_is_not_diluted(bench):
    slope = xr21cm.Signal(lambda freq, a, b: a * freq + b, {"a": (0, 1), "b": 0.3})
    ds = bench.observe(horizon=30, ground=300)
    added = clean(ds, systematic=slope(a=0.01)) - clean(ds)
    np.testing.assert_allclose(added[:, 0], 0.01 * bench.freq + 0.3, rtol=1e-9)
    with pytest.raises(xr21cm.InputError, match="one finite number"):
        slope(a="steep")


def test_a_sky_that_lost_its_frame_is_refused_with_the_remedy(bench):
    capped = bench.sky.assign(sky_temperature=np.minimum(bench.sky.sky_temperature, 500))
    edited = bench.sky.assign(
        sky_temperature=xr.where(bench.sky.sky_temperature < 500, bench.sky.sky_temperature, 500)
    )
    # Whether xr.where keeps the attribute depends on xarray's version.
    edited.pixel.attrs.pop("frame", None)
    with pytest.raises(xr21cm.InputError, match=r"xr\.where drops the frame"):
        bench.observe(edited)
    edited.pixel.attrs["frame"] = "galactic"
    np.testing.assert_array_equal(clean(bench.observe(edited)), clean(bench.observe(capped)))
