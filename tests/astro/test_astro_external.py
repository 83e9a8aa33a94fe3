import dask
import jax
import numpy as np
import pytest

from xr21cm import astro, emulator
from xr21cm.core.errors import InputError

PRIORS = {"depth": (0, 500), "centre": (10, 20)}
FREQ = np.array([60.0, 80.0, 130.0])
Z = 1420.4057 / FREQ - 1


def trough(z, depth, centre):
    assert np.all(np.diff(z) > 0) and type(depth) is float
    return -depth * np.exp(-((z - centre) ** 2) / 18)


def expected(depth, centre):
    return -1e-3 * np.asarray(depth)[..., None] * np.exp(-((Z - centre) ** 2) / 18)


def test_a_batch_is_one_dask_task_per_model():
    graphs = []

    def scheduler(graph, keys, **_):
        graphs.append(keys)
        return dask.get(graph, keys)

    model = astro.wrap(trough, PRIORS, units="mK", scheduler=scheduler)
    np.testing.assert_allclose(
        model({"depth": [100, 200, 300], "centre": 15}, freq=FREQ), expected([100, 200, 300], 15)
    )
    assert [len(keys) for keys in graphs] == [3]


def test_signal_keeps_float64_under_jit_and_vmap():
    signal = astro.wrap(trough, PRIORS, units="mK").signal
    assert not signal.differentiable
    depth = np.array([[100 + 1e-9, 200.0], [300.0, 400.0]])
    with jax.enable_x64(True):
        found = jax.jit(jax.vmap(jax.vmap(lambda d: signal.function(FREQ, depth=d, centre=15.0))))(depth)
    np.testing.assert_allclose(found, expected(depth, 15), rtol=1e-14)
    np.testing.assert_allclose(signal(depth=50, centre=12).temperature(FREQ), expected(50, 12), rtol=1e-14)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda z, a: z[:-1], "must return 3 finite"),
        (lambda z, a: z * np.nan, "3 values not finite"),
        (lambda z, a: (np.array([30.0, 15.0]), np.zeros(2)), "Make it cover"),
    ],
)
def test_bad_output_is_named(function, message):
    with pytest.raises(InputError, match=message):
        astro.wrap(function, {"a": (0, 1)}, units="K")({"a": 0.5}, freq=FREQ)


def test_echo21():
    solver = pytest.importorskip("echo21.single_set_solver", reason="needs: pip install echo21 mpich")
    from echo21.const import Z_default

    def echo(z, fX, fLy):
        return Z_default - 1, solver.dark_ages_to_today({"type": "phy", "fX": fX, "fLy": fLy})[5]

    model = astro.wrap(echo, {"fX": (0.1, 10), "fLy": (0.1, 10)}, units="mK", scheduler="synchronous")
    z = Z_default[550:650:10] - 1
    direct = echo(z, 0.5, 2.0)[1][550:650:10]
    assert direct.min() < -50
    np.testing.assert_allclose(
        1e3 * model.signal(fX=0.5, fLy=2).temperature(1420.4057 / (1 + z)), direct, atol=1e-6
    )
    signals = emulator.training_set(2, model).compute(scheduler="synchronous")
    assert np.all(signals.signal_temperature.min("z") < -0.02)
