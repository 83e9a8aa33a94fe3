"""Study files as people write them."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import xr21cm
from xr21cm.cli import config, main, results, study


def built(path, *settings):
    return study.build(config.load(path, settings))


def assert_times(path, start="2019-01-13T06:30", count=3):
    expected = np.datetime64(start) + np.timedelta64(30, "m") * np.arange(count)
    np.testing.assert_array_equal(built(path).windows[0].antennas[0].time, expected)


@pytest.mark.parametrize(
    ("start", "duration"),
    [
        ('"2019-01-13 06:30"', '"90min"'),
        ("2019-01-13T06:30:00", "01:30:00"),
        ("2019-01-13T08:30:00+02:00", '"1,5 h"'),
        ('"13/01/2019 06:30"', '" 1.5 Hours"'),
        ('"01/13/2019 6:30 AM"', '"1h 30m"'),
        ('"13 Jan 2019 06:30 UTC"', '"PT1H30M"'),
        ('"2019/01/13 06:30Z"', '"1:30:00"'),
    ],
)
def test_dates_and_durations(study_file, start, duration):
    assert_times(study_file('"2019-01-01"', start, '"2h"', duration))


def test_a_file_from_windows_with_other_letter_case(study_file):
    path = study_file("[sweep]", "[Sweep]", "duration", "Duration", '"gaussian"', '"Gaussian"')
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert_times(path, "2019-01-01", 4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("duration", "duraton", "Did you mean 'duration'"),
        ("[sweep]", "[sweeps]", "Did you mean 'sweep'"),
        ("centre", "center", "Did you mean 'centre'"),
        ("nside", "nsides", "Did you mean 'nside'"),
        ("beam-recursive", "beam-recursiv", "Did you mean 'beam-recursive'"),
        ("precision = 0.2", "priors = { amplitud = [0, 1] }", "Did you mean 'amplitude'"),
        ("precision = 0.2", 'rfi = "no"', "true or false"),
        ("precision = 0.2", "soil = true", "needs a ground"),
        ("workers = 1", "workers = 0", "workers must be"),
        ('"2019-01-01"', '"02/03/2019"', "ambiguous in day and month"),
        ('"2h"', "2", "has no unit"),
        ('"2h"', '"1:30"', "ambiguous"),
        ('"2h"', "2h", "line 32"),
        ("0.025", "0,025", "decimal point"),
        ("noise = 0.025", "", "noise level"),
        ('model = "gaussian"\n', 'path = "absent.ffe"\n', "absent.ffe"),
    ],
)
def test_a_mistake_is_named(study_file, capsys, old, new, message):
    study_file(old, new)
    assert main(["run", "study.toml", "--check"]) == 1
    assert message in capsys.readouterr().err


def test_set_changes_a_key(study_file, capsys):
    study_file()
    changes = ["--set", "sweep.n={from=3, to=7}", "--set", "Sweep.null-draws=2"]
    assert main(["run", "study.toml", "--check", *changes]) == 0
    assert "Fits: 30." in capsys.readouterr().out


@pytest.mark.parametrize("integrate", ["true", "false"])
def test_check_shows_what_was_understood(study_file, capsys, integrate):
    study_file("{ from = 50, to = 200, step = 5 }", "[50, 100]")
    main(["run", "study.toml", "--check", "--set", f"integrate={integrate}"])
    assert "2 channels from 50 to 100 MHz; 4 times; beam: Gaussian; sky: synthetic" in capsys.readouterr().out


def test_effects_and_files_beside_the_study_reach_the_observation(study_file, monkeypatch, tmp_path):
    beam, other = (xr21cm.beam.gaussian(fwhm, freq=range(50, 201, 5)) for fwhm in (80, 81))
    beam.to_netcdf("beam.nc")
    other.to_netcdf("other.nc")
    Path("hills.csv").write_text("azimuth,altitude\n0,2\n90,4\n180,2\n270,1\n")
    observing = (
        'horizon = "hills.csv"\nground = 290\nreflectivity = 0.1\nionosphere = { f_density = 4e11 }\n'
        'beam_ensemble = ["other.nc"]\namplitude_regions = 2\ncadence'
    )
    noise = 'noise_model = "student-t"\nnoise_shape = 4\nrfi = { fraction = 0.1 }\npoint_sources = true\nseed'
    fitting = (
        'noise_model = "student-t"\nrfi = true\nsoil = true\npoint_sources = true\nbeam_modes = 1\n'
        'priors = { width = [5, 30], noise = { model = "log-uniform", low = 0.01, high = 1 } }\nprecision'
    )
    changes = ["cadence", observing, "seed", noise, "precision", fitting]
    path = study_file('model = "gaussian"\n', 'path = "beam.nc"\n', *changes)
    monkeypatch.chdir(tmp_path.parent)
    found = built(path)
    assert results.count_fits(found) == 4
    assert found.fit["priors"]["noise"] == xr21cm.LogUniform(0.01, 1)
    effects = {"ground": 290, "reflectivity": 0.1, "ionosphere": {"f_density": 4e11}, "amplitude_regions": 2}
    effects |= {"horizon": xr21cm.horizon.read(tmp_path / "hills.csv"), "beam_ensemble": [other]}
    ds = xr21cm.observe(xr21cm.sky.synthetic(8), beam, "reach", "2019-01-01", "2h", "30min", **effects)
    faults = {"noise_model": "student-t", "noise_shape": 4, "rfi": 0.1, "point_sources": True}
    ds = ds.reach.simulate(xr21cm.Gaussian(0.2, 85, 15), 0.025, seed=1, **faults)
    xr.testing.assert_allclose(found.windows[0].antennas[0], ds, rtol=1e-9)


def test_the_example_describes_the_papers_1056_fits():
    path = Path(__file__).parents[2] / "examples/reach_study.toml"
    assert results.count_fits(built(path, 'sky={model="synthetic", nside=8}')) == 1056


@pytest.mark.parametrize(("name", "fits"), [("study-file", 4), ("tutorial", 2)])
def test_the_manuals_first_study_is_valid(tmp_path, name, fits):
    page = (Path(__file__).parents[2] / f"docs/{name}.md").read_text("utf-8")
    (tmp_path / "study.toml").write_text(page.split("```toml")[1].split("```")[0])
    xr21cm.beam.gaussian().to_netcdf(tmp_path / "my_beam.nc")
    assert results.count_fits(built(tmp_path / "study.toml")) == fits


def test_the_method_follows_the_budget_and_the_tables(study_file):
    path, drawn = (
        study_file('[sweep]\nscheme = ["beam-recursive"]\nn = 3\nworkers = 1', ""),
        "simulate.world=true",
    )
    assert [built(path, *each).method for each in ([], [drawn], [drawn, "sweep={}"])] == [
        "sweep",
        "validate",
        "sweep",
    ]
    for settings, message in [
        (["validate.null_draws=9"], "needs an error budget"),
        ([drawn, "validate={}", "sweep={}"], "not both"),
        (["simulate.world=2", "antenna=[{}, {}]"], "another sky"),
    ]:
        with pytest.raises(xr21cm.InputError, match=message):
            built(path, *settings)
    south, north = built(path, drawn, "antenna=[{}, {}]").windows[0].antennas
    assert south.true_sky_error.equals(north.true_sky_error)
    assert not south.true_instrument_error.equals(north.true_instrument_error)


def test_measured_data_have_a_budget_unless_it_is_turned_off(tmp_path):
    (tmp_path / "data.csv").write_text("time,freq,temperature\n2019-01-01,60,3000\n2019-01-01,70,2000\n")
    path = tmp_path / "study.toml"
    path.write_text(
        'sky = { model = "synthetic", nside = 4 }\nbeam = "gaussian"\n'
        'spectra = { path = "data.csv" }\nobserve = { site = "reach" }\n'
    )
    assert built(path).method == "validate"
    for off in ("false", "None"):
        assert built(path, f"observe.uncertainty={off}").method == "sweep"
