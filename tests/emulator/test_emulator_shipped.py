import pickle

import jax
import numpy as np
import pytest

from xr21cm import astro, emulator
from xr21cm.core.errors import InputError
from xr21cm.emulator.loading import SHIPPED
from xr21cm.models.priors import LogUniform, Normal


@pytest.fixture(scope="module")
def shipped():
    return emulator.load()


@pytest.mark.parametrize("physics", SHIPPED)
def test_weights_have_not_drifted_from_the_model(physics):
    """If this fails after a change to the model, rebuild the emulator as docs/emulator.md says."""
    shipped = emulator.load(physics=physics)
    fresh = emulator.errors(shipped, emulator.training_set(2000, shipped.physics, seed=2024))
    assert fresh.mean_error < 0.25e-3
    assert fresh.mean_error < 1.25 * shipped.report.mean_error
    difference = shipped(astro.FIDUCIAL, z=shipped.z) - astro.global_signal(
        astro.FIDUCIAL, shipped.z, physics
    )
    assert np.sqrt((difference**2).mean()) < 0.25e-3


def test_it_covers_the_prior_in_a_small_file(shipped):
    assert SHIPPED[shipped.physics].stat().st_size < 3e6
    assert (shipped.physics, shipped.z[0], shipped.z[-1]) == ("calibrated", 5, 55)
    assert shipped.priors == astro.PRIORS


def test_signal_agrees_with_the_call_and_has_the_models_gradient(shipped):
    signal, freq = shipped.signal, np.linspace(50, 200, 31)
    assert signal.function == pickle.loads(pickle.dumps(emulator.load().signal)).function
    np.testing.assert_allclose(
        signal(**astro.FIDUCIAL).temperature(freq), shipped(astro.FIDUCIAL, freq=freq), atol=2e-6
    )
    tables = signal.prepare(freq, signal.priors)
    with jax.enable_x64(True):
        slope = jax.jit(jax.jacfwd(lambda f: signal.function(tables, **{**astro.FIDUCIAL, "f_star0": f})))(
            0.05
        )
    true = (
        astro.global_signal({**astro.FIDUCIAL, "f_star0": [0.0499, 0.0501]}, freq=freq).diff("model")[0]
        / 2e-4
    )
    assert np.linalg.norm(np.asarray(slope) - true.values) < 0.05 * np.linalg.norm(true)


def test_no_product_is_left_to_a_gpus_lower_precision(shipped):
    tables = shipped.signal.prepare(np.array([100.0]), {})
    with jax.enable_x64(True):
        program = jax.make_jaxpr(lambda: shipped.signal.function(tables, **astro.FIDUCIAL))()
    products = [each.params["precision"] for each in program.eqns if each.primitive.name == "dot_general"]
    assert products == [(jax.lax.Precision.HIGHEST,) * 2] * 6


def test_anything_outside_the_trained_range_is_refused(shipped):
    with pytest.raises(InputError, match="c_X reaches 1e\\+45"):
        shipped({**astro.FIDUCIAL, "c_X": [1e40, 1e45]})
    with pytest.raises(InputError, match="ingredient 'radio'"):
        shipped({**astro.FIDUCIAL, "f_radio": 10})
    with pytest.raises(InputError, match="Unknown parameter 'lyman_photons'"):
        shipped({**astro.FIDUCIAL, "lyman_photons": 4000})
    with pytest.raises(InputError, match="with the ingredients"):
        shipped(astro.FIDUCIAL, ingredients=["radio"])
    with pytest.raises(InputError, match="z reaches 56"):
        shipped(astro.FIDUCIAL, z=[10, 56])
    with pytest.raises(InputError, match="trained on 'calibrated'"):
        shipped(astro.FIDUCIAL, physics="ares")
    for priors in ({"T_min": LogUniform(100, 1e4)}, {"f_esc": Normal(0.2, 0.1)}, {"gamma_lo": 3.0}):
        with pytest.raises(InputError, match="this emulator covers"):
            shipped.signal.prepare(np.array([100.0]), priors)
    with pytest.raises(InputError, match="Select channels"):
        shipped.signal.prepare(np.array([100.0, 250.0]), {})
