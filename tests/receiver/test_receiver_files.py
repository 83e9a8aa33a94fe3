import gzip
import pickle
import re
import shutil

import numpy as np
import pytest
import read_acq
import xarray as xr

import xr21cm
from xr21cm import InputError, receiver
from xr21cm.cli import main


@pytest.fixture
def folder(simulated, tmp_path):
    receiver.write_loads(simulated.loads, tmp_path)
    return tmp_path


def cut(path, count):
    path.write_bytes(path.read_bytes()[:-count])


def test_a_folder_of_loads_reads_back(simulated, folder):
    loads = receiver.read_loads(folder, folder / "receiver.s1p").drop_vars("weight")
    xr.testing.assert_allclose(loads, simulated.loads.sortby("load"), atol=1e-14)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: cut(f / "hot/psd_source.txt", 2000), r"'hot'.*psd_source.txt.*cut short"),
        (lambda f: cut(f / "hot/psd_noise.txt", 1608), "psd_noise.txt"),
        (lambda f: (f / "r25/psd_load.txt").unlink(), r"'r25'.*psd_load.txt"),
        (lambda f: (f / "r25/temperature.txt").unlink(), r"'r25'.*no temperature"),
        (lambda f: (f / "r25/temperature.txt").write_text("296,5"), "decimal point"),
        (lambda f: (f / "r25/r25.s1p").unlink(), "0 .s1p files"),
        (lambda f: cut(f / "r25/r25.s1p", 30), r"r25.s1p.*cut short"),
        (lambda f: cut(f / "receiver.s1p", 9), r"receiver.s1p.*cut short"),
        (lambda f: (f / "receiver.s1p").write_text("# MHz S RI R 50\n50 0 0\n90 0 0\n"), "only 50 to 90 MHz"),
        (lambda f: shutil.copy(f / "hot/psd_load.txt", f / "hot/psd_noise.txt"), "swapped"),
    ],
)
def test_damaged_folders_are_refused(folder, spoil, message):
    spoil(folder)
    with pytest.raises(InputError, match=message):
        receiver.read_loads(folder, folder / "receiver.s1p")


@pytest.mark.parametrize(
    "text",
    [
        "# MHz S RI R 50\n50 0 0.5\n60 0 0.5\n",
        "\ufeff! 25 \xb0C\r\n# ghz s ma r 50\r\n0.05\t0.5\t90 ! note\r\n0.06\t0.5\t90\r\n",
        "! old Mac\r# MHz S RI R 50\r50 0 0.5\r60 0 0.5\r",
        "BEGIN\n#48212!Agilent\n# Hz S DB R 50\n50e6 -6.020599913 90\n60e6 -6.020599913 90\n\nEND\n",
        # 30 + 40j ohms, against 75.
        "# MHz S RI R 75\n50 -0.2475247525 0.4752475248\n60 -0.2475247525 0.4752475248\n",
    ],
)
def test_touchstone_spellings_agree(tmp_path, text):
    (tmp_path / "a.S1P").write_bytes(text.encode())
    ds = receiver.read(tmp_path / "a.S1P")
    np.testing.assert_allclose(ds.freq, [50, 60])
    np.testing.assert_allclose(ds.s11, 0.5j, atol=1e-9)


def test_a_pickle_is_not_opened(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    (tmp_path / "a.s1p").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(InputError):
        receiver.read(tmp_path / "a.s1p")
    assert not (tmp_path / "sprung").exists()


def test_a_long_cables_coarse_sweep_is_interpolated(folder):
    coarse = np.arange(40.0, 165, 1.0)
    sweep = xr.DataArray(0.8 * np.exp(-2j * np.pi * coarse * 0.3), {"freq": coarse})
    ds = receiver.read(folder / "hot", s11=sweep)
    np.testing.assert_allclose(ds.s11, 0.8 * np.exp(-2j * np.pi * ds.freq * 0.3), atol=1e-9)


def write_acq(path, day, ratio):
    times = np.array([f"2019:{day}:20:{minute:02}:00" for minute in range(len(ratio))], "S17")
    header = {"temperature": 0, "nblk": 9, "nfreq": 64, "freq_min": 0.0, "freq_max": 200.0, "freq_res": 3.125}
    levels = np.zeros((len(ratio), 3))
    powers = [1e-8 * (1 + ratio), 1e-8 + 0 * ratio, 2e-8 + 0 * ratio]
    read_acq.encode(path, powers, header, {"times": times, "adcmax": levels, "adcmin": levels})


def test_nights_of_acq_files_are_joined_lazily(tmp_path):
    ratio = np.random.default_rng(0).uniform(0, 3, (2, 3, 64))
    write_acq(tmp_path / "b.acq", 152, ratio[0])
    write_acq(tmp_path / "a.acq", 153, ratio[1])
    ds = receiver.read(tmp_path / "*.acq", freq=(50, 100), site="edges")
    assert ds.switch_ratio.chunks and ds.time[4] == np.datetime64("2019-06-02T20:01")
    np.testing.assert_allclose(ds.switch_ratio.T, ratio.reshape(6, 64)[:, 16:33], atol=1e-4)
    whole = (tmp_path / "a.acq").read_bytes()
    for damaged in whole[:-40], whole[:1500] + whole[1520:]:
        (tmp_path / "a.acq").write_bytes(damaged)
        with pytest.raises(InputError, match=r"a.acq.*cut short"):
            receiver.read(tmp_path / "*.acq")


def test_raw_files_are_not_taken_for_spectra(folder):
    write_acq(folder / "a.acq", 152, np.ones((1, 64)))
    (folder / "b.acq.gz").write_bytes(gzip.compress((folder / "a.acq").read_bytes()))
    (folder / "sp.txt").write_text("50.0 301.2 1 2061 // temp.acq\n50.1 301.3 1\n")
    for name in "a.acq", "b.acq.gz", "sp.txt", "hot", "hot/psd_load.txt", "receiver.s1p":
        with pytest.raises(InputError, match="need calibrating"):
            xr21cm.spectra.read(folder / name)


def test_info_knows_raw_files(folder, capsys):
    write_acq(folder / "a.acq", 152, np.ones((2, 64)))
    assert main(["info", *(str(folder / name) for name in ("a.acq", "hot", "receiver.s1p"))]) == 0
    assert re.findall(r"raw data \((.*)\)", capsys.readouterr().out) == [
        "EDGES acq",
        "REACH powers",
        "Touchstone",
    ]


def test_switch_ratios_are_not_taken_for_temperatures(simulated):
    with pytest.raises(InputError, match="need calibrating"):
        xr21cm.spectra.from_xarray(simulated.raw)
