import numpy as np
import pytest

import xr21cm
from xr21cm import InputError, receiver
from xr21cm.cli import config, study

STUDY = """
[receiver]
path = "night.nc"
receiver_s11 = "loads/receiver.s1p"
freq = [60, 120]
site = "reach"
losses = { balun = [0.99, 295] }
terms = { t_load = 2 }
%s

[select]
sun = -10

[flag]
bands = ["fm"]

[fit]
foreground = "linlog"
"""
NAMED = """
loads.ambient = "loads/ambient"
loads.hot = { spectrum = "loads/hot" }
loads.open = "loads/c8open"
loads.short = "loads/c8short"
"""


@pytest.mark.parametrize("loads", ['loads = "loads"', NAMED], ids=["folder", "named"])
def test_a_study_calibrates_and_flags(sky, tmp_path, loads):
    simulated = receiver.simulate(sky, rfi=0.01)
    receiver.write_loads(simulated.loads, tmp_path / "loads")
    xr21cm.write_netcdf(simulated.raw, tmp_path / "night.nc")
    (tmp_path / "study.toml").write_text(STUDY % loads)
    (ds,) = study.build(config.load(tmp_path / "study.toml")).windows[0].antennas
    truth = (sky.antenna_temperature.sel(freq=ds.freq).data - 0.01 * 295) / 0.99
    kept = ds.weight.to_numpy() > 0
    np.testing.assert_allclose(ds.antenna_temperature.to_numpy()[kept], truth[kept], rtol=6e-3)
    assert not ds.weight.sel(freq=slice(88, 108)).any() and kept.mean() > 0.6
    assert "calibration_gain" in ds
    with pytest.raises(InputError, match="both"):
        study.build(config.load(tmp_path / "study.toml", ["spectra.path=night.nc"]))
