"""A study names a user's components, which only the command line can bring in."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from xr21cm.cli import config, main, own_components, study
from xr21cm.study.jobs import Plan

MINE = """
import xr21cm
from my_shapes import line

open("ran", "w").close()
my_tilt = xr21cm.Gain(lambda freq, slope: line(freq, slope), {"slope": (-0.01, 0.01)})
truth = xr21cm.Gaussian(0.3, 80, 10)
"""
CHANGES = [
    "seed = 1",
    'components = [{ name = "my-tilt", slope = 0.002 }]',
    "precision",
    "components = ['My_Tilt']\nprecision",
]


@pytest.fixture
def path(study_file):
    path = study_file(*CHANGES)
    Path("mine.py").write_text(MINE)
    Path("my_shapes.py").write_text("def line(freq, slope):\n    return 1 + slope * (freq / 100 - 1)\n")
    yield path
    sys.modules.pop("my_shapes", None)


def test_a_study_file_alone_runs_nothing(path, capsys):
    for setting in ["title=x", "fit.components=['mine.py']", "fit.components=['mine:my_tilt']"]:
        assert main(["run", "study.toml", "--check", "--set", setting]) == 1
        assert "--components FILE.py" in capsys.readouterr().err
    assert not Path("ran").exists()


def test_a_named_gain_is_simulated_and_reaches_a_worker_without_its_files(path, study_file):
    assert main(["run", "study.toml", "--check", "--components", "mine.py"]) == 0
    built = study.build(own_components.put_in(config.load(path), own_components.load([Path("mine.py")])))
    ds, plain = built.windows[0].antennas[0], study.build(config.load(study_file())).windows[0].antennas[0]
    assert ds.true_amplitude == 0.2
    ratio = ds.foreground_temperature / plain.foreground_temperature
    assert ratio.sel(freq=200) == pytest.approx(1.002, abs=1e-9)
    Path("job").write_bytes(pickle.dumps(Plan(**built.fit).pair([], "", None)[0].packed))
    for name in ("mine.py", "my_shapes.py"):
        Path(name).unlink()
    worker = """
from pickle import loads
_, model = loads(loads(open("job", "rb").read()))
print(model["components"][0].function(200, 1))
"""
    assert subprocess.check_output([sys.executable, "-c", worker], text=True).strip() == "2.0"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\n1 / 0", "mine.py: Line 2 raised ZeroDivisionError"),
        ("def f(:", "SyntaxError"),
        ("x = 1", "defines no component"),
        (MINE.replace("my_tilt", "slant"), "Your own are: slant, truth."),
        (MINE.replace('"slope"', '"slop"'), "Did you mean 'slop'"),
    ],
)
def test_a_mistake_in_the_file_is_named(path, capsys, code, message):
    Path("mine.py").write_text(code)
    assert main(["run", "study.toml", "--check", "--components", "mine.py"]) == 1
    assert message in capsys.readouterr().err
