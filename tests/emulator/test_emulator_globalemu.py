import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

import xr21cm
from xr21cm import astro, emulator
from xr21cm.core.errors import InputError
from xr21cm.emulator.globalemu import _SWITCHES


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
    stated = emulator.load(folder).priors
    assert list(stated) == ["f_star", "V_c", "f_X", "tau", "alpha", "nu_min", "R_mfp"]
    with pytest.raises(InputError, match=r"states that parameters \[0, 1, 2\]"):
        emulator.load(folder, logged=[0, 1])
    network = emulator.load(folder, logged=[0, 1, 2])
    assert list(network.priors.values()) == list(stated.values())
    params = dict(zip(network.priors, (1e-3, 46.5, 1e-2, 0.0775, 1.25, 1.5, 30), strict=True))
    signal = 1e3 * network(params)
    assert signal.min() == pytest.approx(-43.017, abs=1e-3)
    assert signal.idxmin() == pytest.approx(10.1)
    np.testing.assert_array_equal(network({**params, "p2": 0}), network({**params, "p2": 1e-6}))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("kwargs.txt", b"batch_size: 451\nxHI: True\n", "neutral fraction"),
        ("gui_configuration.csv", b"names,logs,xHI\na,0,True\n", "neutral fraction"),
        ("preprocess_settings.pkl", pickle.dumps(dict.fromkeys([*_SWITCHES, "whiten"], True)), "sets whiten"),
        ("gui_configuration.csv", None, "Pass logged="),
    ],
)
def test_what_the_folder_states_is_not_ignored(networks, tmp_path, name, content, message):
    for source in (networks / "globalemu_21cmGEM_T_release").iterdir():
        shutil.copyfile(source, tmp_path / source.name)
    (tmp_path / name).write_bytes(content) if content else (tmp_path / name).unlink()
    with pytest.raises(InputError, match=message):
        emulator.load(tmp_path)


def test_planck_constrains_a_networks_own_optical_depth(networks):
    folder = networks / "globalemu_21cmGEM_T_release"
    network, spectrum = emulator.load(folder), astro.spectrum_data([0, 0], 0.1, freq=[70, 90])
    alone = xr21cm.problem(spectrum, signal=network)
    joint = xr21cm.problem([spectrum, astro.planck2018()], signal=network)
    assert joint.names == alone.names
    point = [1e-3, 46.5, 1e-2, 0.0775, 1.25, 1.5, 30]
    gain = joint.log_likelihood(point) - alone.log_likelihood(point)
    assert gain == pytest.approx(norm.logpdf(0.0775, 0.054, 0.007))
    with pytest.raises(InputError, match=r"share no parameter.*name it tau"):
        xr21cm.problem([spectrum, astro.planck2018()], signal=emulator.load(folder, logged=[0, 1, 2]))
    with pytest.raises(InputError, match="share no parameter"):
        xr21cm.problem([spectrum, astro.bouwens2015()], signal=network, physics="ares")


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
