import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from xr21cm import astro, emulator
from xr21cm.core.errors import InputError


@pytest.fixture(scope="module")
def networks(shared):
    return shared / "data/astro/emulators"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("with_AFB_resampling", [-42.8365, -210.4349, -29.0009]),
        ("no_AFB_no_resampling", [-45.1042, -209.1872, -31.5118]),
    ],
)
def test_ares_networks_give_globalemus_values(networks, name, expected):
    network, params = emulator.load(networks / f"globalemu_ares_{name}"), {**astro.FIDUCIAL, "c_X": 2e39}
    assert network.priors == astro.PRIORS
    np.testing.assert_allclose(1e3 * network(params, z=[8, 12, 20]), expected, atol=1e-3, rtol=0)
    spectrum = network.signal(**params).temperature(1420.4057 / np.array([9.0, 13.0, 21.0]))
    np.testing.assert_allclose(1e3 * spectrum, expected, atol=1e-3, rtol=0)


def test_21cmgem_network_gives_globalemus_values(networks):
    folder = networks / "globalemu_21cmGEM_T_release"
    with pytest.raises(InputError, match="Pass logged="):
        emulator.load(folder)
    network = emulator.load(folder, logged=[0, 1, 2])
    params = dict(zip(network.priors, (1e-3, 46.5, 1e-2, 0.0775, 1.25, 1.5, 30), strict=True))
    signal = 1e3 * network(params)
    assert signal.min() == pytest.approx(-43.017, abs=1e-3)
    assert signal.idxmin() == pytest.approx(10.1)
    np.testing.assert_array_equal(network({**params, "p2": 0}), network({**params, "p2": 1e-6}))


def test_nothing_in_the_pickle_is_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "preprocess_settings.pkl").write_bytes(pickle.dumps({"AFB": Touch()}))
    with pytest.raises(InputError, match="more than switches"):
        emulator.load(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["model.h5", "cdf.txt", "preprocess_settings.pkl", "labels_stds.npy"])
def test_a_file_cut_short_is_refused(networks, tmp_path, name):
    for source in (networks / "globalemu_ares_with_AFB_resampling").iterdir():
        shutil.copyfile(source, tmp_path / source.name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=r"Copy"):
        emulator.load(tmp_path)
