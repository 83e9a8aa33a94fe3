"""Which model a fit takes. A `Physics` is known by its values."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

from xr21cm import astro, emulator
from xr21cm.astro import FIDUCIAL, PHYSICS
from xr21cm.astro.physics import as_physics, from_text
from xr21cm.core.errors import InputError, MisfitWarning
from xr21cm.fitting.astrophysics import stored_model
from xr21cm.fitting.model import implied_keywords, model_for
from xr21cm.fitting.options import model_options

FAINT = replace(PHYSICS["calibrated"], lyman_photons=4000)
MEASURED = astro.bouwens2015()


def spectrum(physics=None):
    """A stand-in for a mock, which needs no model to be compiled."""
    ds = astro.spectrum_data([0, 0], 0.1, freq=[70, 90])
    return ds if physics is None else ds.assign_attrs(physics=str(physics))


def galaxies(physics):
    return MEASURED.assign_attrs(physics=str(physics))


@pytest.mark.parametrize(
    "physics",
    [
        *PHYSICS.values(),
        replace(FAINT, name="mine (v2)", stays_ionised=True, ingredients=["radio", "dust"]),
        replace(PHYSICS["physical"], name="a-b + c"),
        replace(FAINT, max_efficiency=np.inf, baryon_fraction=np.float64(1 / 7)),
    ],
)
def test_text_holds_every_value(physics):
    again = as_physics(str(physics))
    assert again == physics and again.name == physics.name and hash(again) == hash(replace(physics, name="x"))


def test_other_peoples_names_are_not_ours_and_bad_constants_are_refused():
    assert from_text("21cmFAST (v3)") is from_text("unknown") is None
    for changes in ({"lyman_photons": -1}, {"baryon_fraction": np.nan}, {"optically_thin": "no"}):
        with pytest.raises(InputError, match=next(iter(changes))):
            replace(FAINT, **changes)


@pytest.mark.parametrize(
    ("data", "keywords", "expected"),
    [
        ([spectrum()], {}, "calibrated"),
        ([spectrum(FAINT), galaxies("calibrated + dust")], {}, f"{FAINT} + dust"),
        ([spectrum(FAINT)], {"physics": "ares"}, "ares"),
        ([spectrum("ares + radio")], {"ingredients": []}, "ares"),
        ([spectrum("physical")], {"signal": "emulator"}, "physical"),
        ([spectrum(FAINT)], {"signal": "emulator", "physics": "calibrated"}, "calibrated"),
        ([MEASURED], {}, "calibrated + dust + scatter + evolution"),
        ([MEASURED], {"physics": "ares"}, "ares"),
        ([MEASURED], {"ingredients": ["Dust"]}, "calibrated + dust"),
        ([MEASURED, spectrum()], {"signal": "emulator"}, "calibrated + dust + scatter"),
        ([MEASURED, spectrum("calibrated + radio")], {}, "calibrated + dust + scatter + radio"),
        ([galaxies("calibrated")], {}, "calibrated"),
        ([spectrum("calibrated")], {"signal": astro.signal(ingredients="radio")}, "calibrated + radio"),
    ],
)
def test_defaults(data, keywords, expected):
    options = model_options(**implied_keywords(data, keywords))
    assert options.physics == expected
    assert options.signal.physics.of_gas == as_physics(expected).of_gas


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        ([spectrum(FAINT)], {"signal": "emulator"}, "trained on 'calibrated'"),
        ([spectrum("calibrated + radio")], {"signal": "emulator"}, "trained on"),
        ([spectrum()], {"signal": "emulator", "ingredients": ["pop-iii"]}, "trained on"),
        ([spectrum(FAINT)], {"signal": astro.signal()}, "were made with"),
        ([spectrum("calibrated + radio")], {"signal": astro.signal()}, "were made with"),
        (
            [spectrum()],
            {"signal": astro.signal(), "ingredients": ["radio"]},
            "other constants or ingredients",
        ),
        ([spectrum("ares"), galaxies("calibrated")], {}, "two models"),
        ([spectrum()], {"signal": "gaussian", "ingredients": ["radio"]}, "Nothing in this fit"),
        ([spectrum(), astro.planck2018()], {"signal": "gaussian"}, "share no parameter"),
        ([spectrum(), MEASURED], {"signal": None}, "share no parameter"),
        ([astro.radio_background()], {}, "ingredient 'radio'"),
        (
            [spectrum(), astro.planck2018()],
            {"signal": "emulator", "priors": {"ionising_photons": 1e3}},
            "fixed",
        ),
        ([MEASURED], {"priors": {"lyman_photon": 1}}, "Unknown parameter"),
    ],
)
def test_a_clash_is_refused(data, keywords, message):
    with pytest.raises(InputError, match=message):
        model_for(data, keywords)


def test_an_emulator_of_another_named_set_says_so_of_a_default_mock():
    with pytest.warns(MisfitWarning, match="were made with 'calibrated'"):
        keywords = implied_keywords([spectrum("calibrated")], {"signal": emulator.load(physics="physical")})
    assert keywords["physics"] == PHYSICS["physical"]


def test_mocks_and_simulations_keep_their_model_through_a_file(small_observation, tmp_path):
    for made in (
        astro.mock_spectrum(physics=FAINT),
        astro.mock_spectrum({**FIDUCIAL, "lyman_photons": 4000}),
        small_observation.reach.simulate(signal={"name": "astro", "physics": FAINT}),
    ):
        made.to_netcdf(tmp_path / "made.nc")
        again = xr.load_dataset(tmp_path / "made.nc")
        assert implied_keywords([again], {"signal": "astro"})["physics"] == FAINT
        expected = astro.global_signal(FIDUCIAL, physics=FAINT, freq=again.freq)
        np.testing.assert_allclose(again.true_signal_temperature, expected, atol=1e-9)
    assert abs(expected - astro.global_signal(FIDUCIAL, freq=again.freq)).max() > 0.03


def test_a_constant_takes_a_prior():
    priors = {"lyman_photons": (1e3, 2e4), "uv_luminosity": (1e28, 2e28)}
    labels = model_for([spectrum(), galaxies("calibrated")], {"priors": priors}).labels
    assert labels == [*FIDUCIAL, *priors]


def test_a_posterior_of_format_1_keeps_its_plain_model():
    attrs = {"signal": "emulator-physical", "physics": "none", "parameters": "f_star0", "priors": "{}"}
    posterior = xr.Dataset(
        {"f_star0": ("draw", [0.05]), "log_evidence": 0.0}, {"parameter": ["f_star0"]}, attrs
    )
    keywords = implied_keywords([MEASURED, spectrum()], stored_model(posterior, {"signal": "astro"}))
    assert model_options(**keywords).physics == "physical"
