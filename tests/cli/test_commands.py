"""The commands from start to end, and what is left when they are cut short."""

import contextlib
import re
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from PIL import Image

from xr21cm.cli import main, report, verdicts
from xr21cm.cli.output import MARK
from xr21cm.study import jobs


@pytest.fixture(scope="module")
def finished(tmp_path_factory, study_text):
    folder = tmp_path_factory.mktemp("finished")
    (folder / "study.toml").write_text(study_text)
    assert main(["run", str(folder / "study.toml"), "--quiet", "-o", str(folder / "results")]) == 0
    return folder / "results"


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing is most of the cost of a small study."""
    monkeypatch.setattr(report.Section, "add", lambda *args: None)


def contents(folder):
    """Every file's bytes, once each is known to be whole."""
    paths = [path for path in folder.rglob("*") if path.is_file()]
    for path in paths:
        assert not path.name.startswith(".")
        if path.suffix == ".nc":
            xr.load_dataset(path)
        elif path.suffix == ".png":
            Image.open(path).load()
    return {path: path.read_bytes() for path in paths}


def assert_finishes_like(finished, folder, *options):
    before = contents(folder / "fits")
    assert main(["run", "study.toml", *options]) == 0
    assert before.items() <= contents(folder).items()
    xr.testing.assert_identical(xr.load_dataset(folder / "table.nc"), xr.load_dataset(finished / "table.nc"))


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "xr21cm", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "demo" in result.stdout
    assert not re.search(r"\| +(jax|matplotlib|astropy|healpy|scipy|distributed)$", result.stderr, re.M)


def test_demo_recovers_its_signal_and_keeps_earlier_results(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    posterior = xr.load_dataset("xr21cm-demo/posterior.nc")
    for name in ("amplitude", "centre", "width"):
        assert abs(posterior[name].mean() - posterior[f"true_{name}"]) < 3 * posterior[name].std()
    shown = capsys.readouterr().out
    assert f"ln Z = {float(posterior.log_evidence):.2f}" in shown and "A signal is detected" in shown
    assert posterior.true_sky_error.std() > 0.01
    before = contents(tmp_path)
    assert len(before) == 5
    assert main(["demo", "--seed", "1"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_study_with_a_budget_needs_no_sweep_and_opens_with_its_verdict(study_file, no_figures, capsys):
    changes = ["seed = 1", "seed = 1\nworld = true", "amplitude = 0.2", "amplitude = 0"]
    study_file(*changes, '[sweep]\nscheme = ["beam-recursive"]\nn = 3', "[validate]\nnull_draws = 19")
    assert main(["run", "study.toml", "--quiet"]) == 0
    result = xr.load_dataset(next(Path("study-results").glob("*_posterior.nc")))
    count = int((result.log_bayes_null_draws >= result.log_bayes_detection).sum())
    page = Path("study-results/report.html").read_text().split("</section>")[0]
    for text in (page, capsys.readouterr().out):
        assert "No signal is detected" in text and f"About {5 * (count + 1)}%" in text and "of 19" in text
        assert f"noise ({result.error_share.sel(error_source='noise').item():.0%})" in text
    assert np.ptp(result.reach.plot_sky_error().axes[0].images[0].get_array()) > 0.1
    np.testing.assert_allclose(
        result.reach.plot_false_alarms().axes[0].lines[0].get_xdata()[:19],
        np.sort(result.log_bayes_null_draws),
    )
    plt.close("all")


@pytest.mark.parametrize(
    ("status", "log_bayes", "opening"),
    [
        ("passed", 3.1, "A signal is"),
        ("passed", 2.9, "No signal is"),
        ("flagged", 30, "No signal can be trusted"),
    ],
)
def test_only_strong_evidence_that_passed_is_called_a_detection(status, log_bayes, opening):
    result = xr.Dataset({"status": status, "log_bayes_detection": log_bayes, "reason": "", "detection": ""})
    assert verdicts.verdict(result).startswith(opening)


def test_the_report_stands_alone_and_escapes_the_users_text(finished):
    page, table = (finished / "report.html").read_text(), xr.load_dataset(finished / "table.nc")
    assert "&lt;script&gt;" in page and "&lt;b&gt;night" in page
    assert "<script" not in page and "<b>" not in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert page.count("<img") == len(list(finished.glob("figures/*.png"))) >= 10
    vectors = [path.with_suffix(".pdf").read_bytes() for path in finished.glob("figures/*.png")]
    assert all(each.startswith(b"%PDF") and b"/Type3" not in each for each in vectors)
    assert f"<td>{table.log_evidence.item():.2f}</td>" in page
    assert {path.name for path in finished.parent.iterdir()} == {"study.toml", "results"}


def test_the_report_explains_itself(finished):
    page = (finished / "report.html").read_text()
    assert all(f"<dt>{term}</dt>" in page for term in ("null ln B", "residual quantile", "Z-score", "passed"))
    assert "at least 0.01" in page and "taken to be exact" in page.split("</section>")[0]
    assert min(map(len, re.findall(r"<figcaption>(.*)</figcaption>", page))) > 60
    assert re.search(r"<td>centre</td><td>\d+(\.\d+)?</td>", page)


def test_earlier_results_are_refused_and_their_fits_reused(finished, study_file, no_figures, capsys):
    folder = shutil.copytree(finished, study_file().parent / "study-results")
    before = contents(folder)
    assert main(["run", "study.toml"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert contents(folder) == before
    assert_finishes_like(finished, folder, "--overwrite")


def test_ctrl_c_keeps_the_finished_fits(finished, study_file, no_figures, monkeypatch, capsys):
    folder, fit = study_file().parent / "study-results", jobs.fit

    def interrupted(*args, **keywords):
        if len(list(folder.glob("fits/*"))) == 2:
            signal.raise_signal(signal.SIGINT)
        return fit(*args, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(jobs, "fit", interrupted)
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        status = main(["run", "study.toml"])
        signal.signal(signal.SIGINT, previous)
    assert status == 130
    assert "picks up" in capsys.readouterr().err
    assert len(contents(folder / "fits")) == 2
    assert_finishes_like(finished, folder)
    assert not (folder / MARK).exists()


def test_a_folder_that_release_0_1_left_unfinished_resumes(finished, study_file, no_figures):
    folder = shutil.copytree(finished, study_file().parent / "study-results")
    (folder / "report.html").unlink()
    assert_finishes_like(finished, folder)


def test_a_table_of_the_users_own_sweep_is_not_taken_for_ours(finished, study_file):
    folder = study_file().parent / "study-results"
    shutil.copytree(finished / "fits", folder / "fits")
    xr.load_dataset(finished / "table.nc").isel(window=0, drop=True).to_netcdf(folder / "table.nc")
    before = contents(folder)
    assert main(["run", "study.toml"]) == 1
    assert contents(folder) == before


@contextlib.contextmanager
def full_disk(size):
    """Writes past `size` bytes of any file fail, as they do when space runs out."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_breaks_no_file(finished, study_file, no_figures, capsys):
    folder = shutil.copytree(finished, study_file().parent / "study-results")
    before = contents(folder)
    with full_disk(20_000):
        status = main(["run", "study.toml", "--overwrite"])
    assert status == 1
    assert "free space" in capsys.readouterr().err
    assert contents(folder) == before
    assert_finishes_like(finished, folder, "--overwrite")


def test_failed_fits_are_reported_and_set_the_status(study_file, monkeypatch, capsys):
    folder = study_file().parent / "study-results"
    monkeypatch.setattr(jobs, "fit", lambda *args, **keywords: 1 / 0)
    assert main(["run", "study.toml"]) == 1
    assert "None of the 1 models passes" in capsys.readouterr().out
    assert "ZeroDivisionError" in (folder / "report.html").read_text()


def test_a_measured_spectrum_with_a_smooth_foreground(tmp_path, no_figures):
    freq = np.arange(50.0, 100)
    data = 1750 * (freq / 75) ** -2.5 + np.random.default_rng(0).normal(0, 0.02, freq.size)
    np.savetxt(
        tmp_path / "data.csv", np.c_[freq, data], delimiter=",", header="freq,temperature", comments=""
    )
    (tmp_path / "study.toml").write_text(
        'output = "out"\n[spectra]\npath = "data.csv"\n[fit]\nforeground = "linlog"\nsignal = "none"\n'
    )
    assert main(["run", str(tmp_path / "study.toml")]) == 0
    posterior = xr.load_dataset(tmp_path / "out/1-window-1_posterior.nc")
    assert float(posterior.noise.mean()) == pytest.approx(0.02, rel=0.3)
    assert "The data are measured" in (tmp_path / "out/report.html").read_text()


def test_a_smooth_fit_headlines_its_signal_and_names_a_tight_prior(study_file, no_figures, capsys):
    freq = np.arange(50.0, 100)
    data = 1750 * (freq / 75) ** -2.5 - 0.5 * np.exp(-0.5 * ((freq - 75) / 5) ** 2)
    data += np.random.default_rng(0).normal(0, 0.02, freq.size)
    path = study_file()
    np.savetxt("data.csv", np.c_[freq, data], delimiter=",", header="freq,temperature", comments="")
    path.write_text(
        '[spectra]\npath = "data.csv"\n[fit]\nforeground = "linlog"\nterms = 3\n'
        "priors = { amplitude = [0, 0.4], centre = [70, 80], width = 5 }\n"
    )
    assert main(["run", "study.toml"]) == 0
    assert re.search(r"amplitude \[K\] = 0.39.*centre \[MHz\] = 7[45].*ln Z", capsys.readouterr().out)
    page = (path.parent / "study-results/report.html").read_text()
    assert "prior for amplitude (upper edge, 0.4)." in page
    assert "null ln B" not in page
