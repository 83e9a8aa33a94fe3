"""Study files that list several antennas."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import xr21cm
from xr21cm.cli import config, main, report, results, study

# Of the same sizes as the antennas of the study tests, so that compiled code is shared.
ANTENNAS = """
[[antenna]]
name = "south"

[[antenna]]
name = "north"
site = [60, 0]
freq = { from = 60, to = 116, step = 4 }
beam = { fwhm = 70 }
simulate = { noise = 0.05 }

[[window]]
"""


@pytest.fixture
def joint_file(study_file):
    return lambda *changes: study_file("[[window]]\n", ANTENNAS, *changes)


def test_each_antenna_and_window_has_its_own_keys_and_noise(joint_file):
    path = joint_file('"2h"', '"2h"\n[[window]]\nstart = "2019-06-01"\nduration = "1h"')
    found = study.build(config.load(path))
    seeds = [[ds.antenna_temperature.seed for ds in window.antennas] for window in found.windows]
    assert seeds == [[1, 2], [3, 4]]
    assert results.count_fits(found) == 8
    sky, beam = xr21cm.sky.synthetic(8), xr21cm.beam.gaussian(70)
    ds = xr21cm.observe(sky, beam, (60, 0), "2019-06-01", "1h", "30min", freq=range(60, 120, 4))
    ds = ds.reach.simulate(xr21cm.Gaussian(0.2, 85, 15), 0.05, seed=4)
    xr.testing.assert_allclose(found.windows[1].antennas[1], ds, rtol=1e-9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("site = [60", "sight = [60", "antenna 1: Unknown key 'sight'. Did you mean 'site'"),
        ("fwhm", "fwmh", "north: [beam]: Unknown key 'fwmh'. Did you mean 'fwhm'"),
        ("noise = 0.05", "nois = 0.05", "Did you mean 'noise'"),
        ("beam = { fwhm = 70 }", "sky = { nside = 4 }", "one [sky]"),
        ("site = [60, 0]", 'duration = "1h"', "north: [observe]: The window and the antenna both give"),
        ("noise = 0.05", "seed = 1", "not independent"),
        ('"north"', '"south"', "same name"),
        ("seed = 1", "map_error = 0.05", "another sky"),
        ("noise = 0.05", "noise = 0", "antenna 1: Validation needs"),
    ],
)
def test_a_mistake_is_named(joint_file, capsys, old, new, message):
    joint_file(old, new)
    assert main(["run", "study.toml", "--check"]) == 1
    assert message in capsys.readouterr().err


def test_a_joint_study_is_fitted_and_reported(joint_file, monkeypatch):
    folder, drawn = joint_file().parent / "study-results", []
    monkeypatch.setattr(report.Section, "add", lambda *args: drawn.append(args[1]))
    assert main(["run", "study.toml", "--quiet"]) == 0
    table, posterior = (xr.load_dataset(next(folder.glob(name))) for name in ("table.nc", "*_posterior.nc"))
    assert table.antenna.values.tolist() == ["south", "north"]
    assert (posterior.sizes["freq_0"], posterior.sizes["freq_1"]) == (31, 15)
    np.testing.assert_allclose(posterior.region_bounds, table.region_bounds.squeeze())
    assert float(posterior.max_log_likelihood) == pytest.approx(table.max_log_likelihood.item(), abs=0.05)
    assert {"beam_0", "beam_1", "kernel_0", "kernel_1", "validation", "summary"} <= set(drawn)
    assert "south (simulated), north (simulated)" in (folder / "report.html").read_text()


def test_one_file_is_not_fitted_twice(tmp_path, capsys):
    (tmp_path / "study.toml").write_text(
        '[spectra]\npath = "data.csv"\n[fit]\nforeground = "linlog"\n[[antenna]]\n[[antenna]]\n'
    )
    assert main(["run", str(tmp_path / "study.toml"), "--check"]) == 1
    assert "the same spectra" in capsys.readouterr().err


def test_the_manuals_antennas_are_valid(tmp_path):
    page = (Path(__file__).parents[2] / "docs/study-file.md").read_text("utf-8")
    first, *rest = (block.split("```")[0] for block in page.split("```toml")[1:])
    (tmp_path / "study.toml").write_text(first + next(each for each in rest if "[[antenna]]" in each))
    found = study.build(config.load(tmp_path / "study.toml"))
    assert (found.antenna_names, results.count_fits(found)) == (["Karoo", "North"], 4)
