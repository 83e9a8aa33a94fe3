"""`xr21cm forecast`, on a study with no data."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import xr21cm
from xr21cm.cli import forecasts, main, report

STUDY = """
sky = { model = "synthetic", nside = 4 }
beam = { model = "gaussian" }
observe = { site = "reach", start = "2019-01-01", duration = "24h", cadence = "6h", freq = FREQ }
fit = { priors = { width = 8, centre = 80, noise = [0, 1] } }

[forecast]
signal = { model = "gaussian", amplitude = 0.3, centre = 80, width = 8 }
""".replace("FREQ", "{ from = 50, to = 150, step = 4 }")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report.Section, "add", lambda *args: None)
    Path("study.toml").write_text(STUDY)
    yield
    plt.close("all")


def test_the_report_names_the_most_noise_that_detects(capsys):
    assert main(["forecast", "study.toml", "--set", "forecast.noise=[0.01, 2, 0.03]"]) == 0
    table, limits = (
        xr.load_dataset(f"study-forecast/1-window-1_{name}.nc") for name in ("forecast", "limits")
    )
    sky, beam = xr21cm.sky.synthetic(4), xr21cm.beam.gaussian()
    ds = xr21cm.observe(sky, beam, "reach", "2019-01-01", "24h", "6h", freq=range(50, 151, 4))
    expected = ds.reach.forecast(xr21cm.Gaussian(0.3, 80, 8), table.noise, priors={"width": 8, "centre": 80})
    np.testing.assert_allclose(table.deviation, expected.deviation)
    opening = f"would be detected with 0.03 K of noise: ln B = {table.log_bayes_detection[2].item():.1f}"
    assert opening in capsys.readouterr().out and opening in Path("study-forecast/report.html").read_text()
    top, bottom = table.reach.plot_forecast().axes
    np.testing.assert_array_equal(top.lines[0].get_ydata(), table.log_bayes_detection.sortby("noise"))
    np.testing.assert_array_equal(bottom.lines[0].get_xdata(), [0.01, 0.03, 2])
    assert sum(bar.get_width() for bar in limits.reach.plot_limits().axes[0].patches) == pytest.approx(
        100, abs=0.01
    )
    assert main(["forecast", "study.toml", "--set", "forecast.noise=1"]) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_the_least_hours_are_chosen_in_the_best_window():
    values = xr.DataArray([[9, 20], [1, 2], [4, 6]], {"hours": [100, 1, 10], "window": ["a", "b"]})
    table = values.to_dataset(name="log_bayes_detection")
    assert [forecasts._chosen(table, "hours", wanted).log_bayes_detection for wanted in (5, 50)] == [6, 20]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("title=x", "Give noise in K or hours"),
        ("forecast={}", "Give signal"),
        ("forecast.huors=1", "'hours'"),
    ],
)
def test_a_mistake_is_named(capsys, setting, message):
    assert main(["forecast", "study.toml", "--set", setting]) == 1
    assert message in capsys.readouterr().err
