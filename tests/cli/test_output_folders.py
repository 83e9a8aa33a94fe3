"""No command replaces what is not its own, or shares its output with another."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from xr21cm import emulator
from xr21cm.cli import main
from xr21cm.cli.output import MARK, results_folder
from xr21cm.core.errors import InputError

COMMANDS = [["run", "study.toml"], ["demo"]]


def listing(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "name", ["table.nc", "1-b-night-b-x_posterior.nc", "figures/summary.png", "fits/haslam.fits", "notes.txt"]
)
def test_a_users_folder_is_refused_and_left_as_it_was(study_file, capsys, command, name):
    folder = study_file().parent / "mine"
    (folder / "fits").mkdir(parents=True)
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("my own")
    before = listing(folder)
    assert main([*command, "-o", "mine"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert listing(folder) == before


@pytest.mark.parametrize("command", COMMANDS)
def test_a_second_run_is_refused_even_with_overwrite(study_file, capsys, command):
    with results_folder(study_file().parent / "out", "run study.toml", overwrite=False):
        assert main([*command, "-o", "out", "--overwrite"]) == 1
        assert [path.name for path in listing("out")] == [MARK]
    assert "Another run" in capsys.readouterr().err


def test_a_killed_run_frees_its_folder_for_the_same_command_alone(tmp_path):
    script = """
import os, pathlib
from xr21cm.cli.output import results_folder
with results_folder(pathlib.Path("."), "run a.toml", False):
    open("table.nc", "w").close()
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    with pytest.raises(InputError, match="already holds"), results_folder(tmp_path, "run b.toml", False):
        pass
    with results_folder(tmp_path, "run a.toml", False):
        pass
    with pytest.raises(InputError, match="already holds"), results_folder(tmp_path, "run a.toml", False):
        pass


def test_an_interrupted_overwrite_does_not_make_a_folder_ours(tmp_path):
    (tmp_path / "table.nc").write_text("my own")
    with pytest.raises(KeyboardInterrupt), results_folder(tmp_path, "demo", overwrite=True):
        raise KeyboardInterrupt
    with pytest.raises(InputError, match="already holds"), results_folder(tmp_path, "demo", False):
        pass


def test_training_holds_its_file_and_spares_one_that_appears(tmp_path, monkeypatch, capsys):
    def train(*_, **__):
        assert main(["train", "net.nc", "--overwrite"]) == 1
        Path("net.nc").write_text("my own")
        return SimpleNamespace(save=lambda path: path.write_text("network"), report=report)

    report = emulator.load().report
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(emulator, "training_set", lambda *_, **__: None)
    monkeypatch.setattr(emulator, "train", train)
    assert main(["train", "net.nc"]) == 0
    assert main(["train", "net.nc", "--data", "./net.nc", "--overwrite"]) == 1
    errors = capsys.readouterr().err
    assert "Another run" in errors and "is the training set" in errors
    assert Path("net.nc").read_text() == "my own"
    assert sorted(listing(".").values()) == [b"my own", b"network"]
