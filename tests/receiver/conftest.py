import tarfile

import numpy as np
import pytest
import xarray as xr

from xr21cm import receiver


@pytest.fixture(scope="session")
def real(shared, tmp_path_factory):
    """The unpacked raw files of REACH and EDGES."""
    folder = tmp_path_factory.mktemp("receiver")
    for name in ("edges.tar.xz", "reach_2023-11.tar.xz"):
        with tarfile.open(shared / "data/receiver" / name) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def sky():
    """A power law that brightens through 24 spectra."""
    freq, minutes = np.linspace(50, 150, 401), np.arange(24) * 5
    temperature = 2000 * (freq[:, None] / 75) ** -2.5 * (1 + minutes / 1000)
    time = np.datetime64("2019-06-01T20:00", "ns") + minutes * np.timedelta64(1, "m")
    return xr.Dataset(
        {"antenna_temperature": (("freq", "lst"), temperature)}, {"freq": freq, "time": ("lst", time)}
    )


@pytest.fixture(scope="session")
def simulated(sky):
    return receiver.simulate(sky, seed=1)


@pytest.fixture(scope="session")
def solution(simulated):
    return receiver.solve(simulated.loads)
