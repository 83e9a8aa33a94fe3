import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

from xr21cm import InputError, receiver
from xr21cm.receiver.noise_waves import TEMPERATURES, response


def test_edges_2015_agrees_with_the_pipeline(real):
    folder = real / "b18_cal_test"
    table = np.loadtxt(folder / "s11_modelled_alan.txt")
    freq, reflections = table[:, 0], (table[:, 1::2] + 1j * table[:, 2::2]).T
    sweeps = [xr.DataArray(values, {"freq": freq}) for values in reflections]
    loads = {
        name: {"spectrum": folder / f"sp{name}.txt", "s11": s11, "temperature": 296}
        for name, s11 in zip(("ambient", "hot_load", "open", "short"), sweeps, strict=False)
    }
    gain = xr.DataArray(np.loadtxt(folder / "hot_load_loss.txt")[:, 1], {"freq": freq})
    loads["hot_load"] |= {"temperature": 399, "cable": gain, "cable_temperature": 296}
    terms = dict(zip(TEMPERATURES, (6, 6, 5, 5, 5), strict=True))
    solution = receiver.solve(receiver.read_loads(loads, sweeps[4], freq=(50, 100)), terms)
    theirs = np.loadtxt(folder / "specal_alan.txt", usecols=(6, 8, 10, 12, 14))[
        (freq >= 50) & (freq <= 100)
    ].T
    theirs[:2] = 1000 * theirs[0], 300 - theirs[1]
    np.testing.assert_allclose(solution.t_ns, theirs[0], rtol=1e-3)
    for name, values in zip(TEMPERATURES, theirs, strict=True):
        assert (abs(solution[name] - values) < np.maximum(0.3, solution[f"{name}_error"])).all()
    assert (np.sqrt((solution.residual**2).mean("freq")) < 1.05 * np.array([0.063, 0.064, 0.73, 0.60])).all()


@pytest.mark.parametrize("name", ["amb", "hot", "open", "short", "ant", "lna"])
def test_edges3_sweeps_give_the_pipelines_reflections(real, name):
    stem = f"{real}/edges3-2022-316-raw/2022_319_14_"
    kit = stem + "lna_" * (name == "lna")
    standards = {"open": f"{kit}O.s1p", "short": f"{kit}S.s1p", "load": f"{kit}L.s1p"}
    s11 = receiver.correct_sweep(f"{stem}{name}.s1p", **standards, resistance=49.8, delay=33, loss=2.3)
    if name == "lna":
        # The pipeline's path to the amplifier, with its inner and outer conductors as one.
        s11 = receiver.embed(
            s11, receiver.coax(s11.freq, 0.108204, permittivity=2.0246, conductivity=4.796e6)
        )
    theirs = np.loadtxt(real / f"edges3-2022-316-alan/s11{name}.csv", delimiter=",", comments=["B", "E"])
    np.testing.assert_allclose(s11, theirs[:, 1] + 1j * theirs[:, 2], rtol=0, atol=1e-4)
    with pytest.raises(InputError, match="which file is which"):
        receiver.correct_sweep(f"{stem}{name}.s1p", **standards | {"open": standards["load"]})


def test_a_real_acq_file_gives_its_whole_cycle(shared):
    ds = receiver.read(shared / "data/receiver/edges_sample.acq.gz", freq=(50, 100))
    assert ds.sizes == {"freq": 8193, "lst": 1} and ds.time[0] == np.datetime64("2019-12-01T00:00:06")
    assert np.isfinite(ds.switch_ratio).all()


def test_reach_example_closes_better_than_least_squares(real, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(real), str(tmp_path / "figure.png")])
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples/reach_calibration.py"))
    plt.close("all")
    loads, solution, spectrum = found["loads"], found["solution"], found["spectrum"]
    unit = np.eye(13)[:5, :, None]
    ratio, s11, own = (loads[name].to_numpy() for name in ("switch_ratio", "s11", "receiver_s11"))
    columns = np.stack([(now := response(k, s11, own)).gain * ratio + now.offset for k in unit], axis=-1)
    basis = np.polynomial.legendre.legvander((loads.freq.to_numpy() - 110) / 60, 6)
    design = (columns[..., None] * basis[:, None]).reshape(*ratio.shape, 35)
    matrix, vector = design.mT @ design, design.sum(axis=1) * loads.temperature.to_numpy()[:, None]
    left_out = np.linalg.solve(matrix.sum(axis=0) - matrix, (vector.sum(axis=0) - vector)[..., None])
    plain = np.sqrt((((design @ left_out)[..., 0].T - loads.temperature.to_numpy()) ** 2).mean(axis=0))
    cold = (loads["load"] != "hot").to_numpy()
    ours = np.sqrt((solution.closure**2).mean("freq")).to_numpy()
    assert ours[cold].mean() < 0.75 * plain[cold].mean()
    assert 0.7 < np.sqrt(((solution.closure / solution.closure_error) ** 2).mean()) < 1.4
    assert (solution.weight.sel(load="hot", freq=slice(124.8, 124.82)) == 0).any()
    kept = spectrum.antenna_temperature.where(spectrum.weight > 0).sel(freq=slice(88, 108))
    assert kept.max() < 800 and kept.notnull().mean() > 0.6
