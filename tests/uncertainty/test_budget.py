"""Stating a budget, and the response to each of its errors."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import xr21cm
from xr21cm.components.measurement import measure
from xr21cm.core.errors import InputError
from xr21cm.forward.budget import Budget, as_budget, budget_of, has_budget, with_budget
from xr21cm.forward.response import sky_grid
from xr21cm.simulation.simulation import stated_foreground
from xr21cm.uncertainty import arrays, fields, instrument
from xr21cm.uncertainty.modes import moved_beams, parents
from xr21cm.uncertainty.prior import PRODUCTS, Linear
from xr21cm.uncertainty.worlds import with_sky_errors

SKY, BEAM = xr21cm.sky.synthetic(4), xr21cm.beam.gaussian(freq=range(50, 201, 10))
NIGHT = {"site": "reach", "start": "2019-10-01", "duration": "1h", "cadence": "30min"}


def test_measured_data_are_uncertain_and_a_plain_simulation_is_exact():
    exact = xr21cm.observe(SKY, BEAM, **NIGHT).reach.simulate(noise=0.1, resolved=True)
    measured = xr21cm.observe(SKY, BEAM, data=exact)
    assert not has_budget(exact)
    assert budget_of(measured) == Budget()
    assert not has_budget(xr21cm.observe(SKY, BEAM, data=measured, uncertainty=None))
    assert not has_budget(measured.reach.simulate())
    assert has_budget(exact.reach.simulate(world=True))
    assert has_budget(xr21cm.observe(SKY, BEAM, **NIGHT, uncertainty=True).reach.simulate())


@given(st.floats(0, 10), st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_a_budget_survives_netcdf_and_arithmetic(turn, sky):
    budget = as_budget({"turn": turn, "sky": sky})
    ds = with_budget(xr.Dataset({"a": ("freq", [1.0, 2.0])}), budget)
    assert budget_of(xr.load_dataset((2 * ds).mean().to_netcdf())) == budget
    assert (budget.turn, budget.sky, budget.gain) == (turn, tuple(sky), Budget.gain)


def test_a_number_scales_the_deviations():
    assert as_budget(3).sky == pytest.approx(3 * np.array(Budget.sky))
    assert as_budget(3).scales == Budget.scales
    assert as_budget({"gain": 0.001}).gain == pytest.approx(np.array(Budget.gain) / 10)


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ({"gian": 0.1}, "'gain'"),
        ({"turn": -1}, "zero or more"),
        ({"scales": [1, 1, 1]}, "sum to 1"),
        ("big", "None"),
    ],
)
def test_a_bad_budget_names_its_fault(given, text):
    with pytest.raises(InputError, match=text):
        xr21cm.observe(SKY, BEAM, **NIGHT, uncertainty=given)


def test_what_a_budget_cannot_honour_is_refused(world):
    for data, keywords, text in [
        (world, {"priors": {"beta": 2.5}}, "uncertainty=None"),
        (world, {"components": "curvature"}, "already allows"),
        ([world, with_budget(world, None)], {}, "Only some"),
        ([world, with_budget(world, as_budget(2))], {}, "the same sky"),
        (world.drop_dims(["cell", "theta"]), {}, "kernel"),
        (world.assign(sky_temperature=2 * world.sky_temperature), {}, "changed after the kernel"),
    ]:
        with pytest.raises(InputError, match=text):
            xr21cm.fit(data, **keywords)


def test_the_fields_have_the_stated_correlation():
    angles = np.radians([0, 5, 10, 20, 40])
    harmonics = fields.harmonics(np.column_stack([0.7 + angles, np.full(5, 1.1)]))
    for scale in fields.ANGLES[:2]:
        own = harmonics[:, : fields.mode_deviations(scale).size] * fields.mode_deviations(scale)
        np.testing.assert_allclose(own @ own[0], np.exp(-0.5 * (angles / np.radians(scale)) ** 2), atol=0.02)


def test_moved_beams_match_a_closed_form():
    freq, theta, phi = np.arange(50.0, 71, 2), np.arange(0.0, 91, 2), np.arange(0.0, 360, 4)
    zenith, around = np.meshgrid(np.radians(theta), np.radians(phi), indexing="ij")
    east, north, up = np.sin(zenith) * np.cos(around), np.sin(zenith) * np.sin(around), np.cos(zenith)

    def pattern(east, north, up, freq=freq):
        return np.exp(freq[:, None, None] / 30 * up + 0.5 * east + 0.3 * east * north)

    cos, sin = np.cos(np.radians(2)), np.sin(np.radians(2))
    cases = [
        ({"turn": 2}, pattern(cos * east + sin * north, cos * north - sin * east, up)),
        ({"tilt_east": 2}, pattern(cos * east - sin * up, north, cos * up + sin * east)),
        ({"tilt_north": 2}, pattern(east, cos * north - sin * up, cos * up + sin * north)),
        ({"size": 0.01}, pattern(east, north, up, freq * np.exp(0.01))),
        ({"beam_width": 0.1}, pattern(east, north, up) * np.exp(-0.1 * (1 - up**2))),
    ]
    moved = instrument.true_beams(pattern(east, north, up), freq, theta, phi, [errors for errors, _ in cases])
    np.testing.assert_allclose(moved[:, :, :-2], np.array([beam for _, beam in cases])[:, :, :-2], rtol=1e-5)


@pytest.fixture(scope="module")
def surrounded():
    """Binned, unevenly flagged data of a lopsided beam over a ground, as a Dataset and as arrays."""
    sky, beam = xr21cm.sky.synthetic(4), xr21cm.beam.log_spiral()
    ds = xr21cm.observe(sky, beam, **NIGHT, freq=range(60, 84, 2), horizon=5, ground=300, uncertainty=True)
    ds = ds.assign(weight=(("freq", "lst"), np.random.default_rng(0).uniform(0.1, 1, (12, 2))))
    ds = ds.reach.simulate(resolved=True).reach.bin(freq=4)
    measured = measure(ds)
    (antenna,), prior = arrays.arrays([measured.ds], [measured.weight])
    return ds, antenna, prior, arrays.seen_cells([measured.ds])


def test_the_model_follows_the_full_forward_model(surrounded):
    ds, antenna, prior, seen = surrounded
    rng, errors = np.random.default_rng(1), prior.none()
    on_sky = rng.normal(0, [0.1, 0.05, 0.02, 0.005, 0.001], (seen.size, 5))
    errors.fields[:], errors.wide[:3] = on_sky[seen].T, [0.2, 0.1, -0.1]
    for name, value in {"turn": 1, "turn squared": 3**-0.5, "ground": -1}.items():
        errors.modes[0][antenna.sources.index(name)] = value
    on_sky[:, :3] += errors.wide[:3]

    true = with_sky_errors(ds, on_sky[parents(sky_grid(ds), 16)]).assign(ground_temperature=290.0)
    true["directivity"] = moved_beams(ds, [{"turn": 1.0}]).squeeze("beam_mode")
    expected = stated_foreground(true).transpose("freq", "lst").to_numpy().ravel()
    assert np.abs(expected - antenna.model(prior.none(), 0)).min() > 100
    np.testing.assert_allclose(antenna.model(errors, 0), expected, atol=0.05)


def test_the_derivatives_are_those_of_the_model(surrounded):
    _, antenna, prior, _ = surrounded
    rng, strengths = np.random.default_rng(2), np.zeros(len(prior.groups))
    at, step = prior.draw(strengths, rng), prior.draw(strengths, rng)
    # The derivatives take the products of errors as fixed.
    at.modes[0][np.isin(antenna.sources, PRODUCTS)] = 0

    def moved(size):
        modes = (at.modes[0] + size * step.modes[0],)
        return antenna.model(type(at)(at.fields + size * step.fields, at.wide + size * step.wide, modes), 0)

    change = Linear(prior, [antenna.slopes(at, 0, slice(None))]).change(step)
    np.testing.assert_allclose(change, (moved(1e-5) - moved(-1e-5)) / 2e-5, rtol=1e-6)


def test_a_kernel_made_before_an_average_is_fitted_as_its_saved_copy_would_be():
    ds = xr21cm.observe(SKY, BEAM, **NIGHT).reach.simulate(noise=0.1, seed=0, resolved=True, world=True)
    lazy = ds.reach.kernel().reach.bin(freq=20).reach.integrate()
    saved = lazy.drop_dims(["pixel", "theta", "phi"]).compute()
    xr.testing.assert_equal(measure(lazy).ds.cell_kernel, measure(saved).ds.cell_kernel)
