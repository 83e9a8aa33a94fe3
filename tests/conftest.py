import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import settings

import xr21cm

# Test workers already fill the cores, so XLA's threads would only fight them.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("PJRT_NPROC", "1")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference values that sits beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("XR21CM_REQUIRE_SHARED") else pytest.skip
        stop("needs the real data and reference values in ../shared")
    return folder


@pytest.fixture(scope="session")
def gsm(shared):
    """GSM2008 at nside 64, by the recipe of Tutt et al. 2026."""
    maps = np.load(shared / "data/sky/gsm2008_pair.npz")
    return xr21cm.sky.from_maps(maps["t230"], maps["t408"], frame="galactic", order="ring", includes_cmb=True)


@pytest.fixture(scope="session")
def evidence_case(shared):
    """Loads a reference case by name, as its Dataset and its row of reference values."""
    table = pd.read_csv(shared / "cases/evidence.csv", index_col="case")
    return lambda name: (xr.load_dataset(shared / f"cases/evidence/{name}.nc"), table.loc[name])


@pytest.fixture(scope="session")
def small_observation():
    """A coarse sky and few channels, with six times that cross 24 h."""
    sky, beam = xr21cm.sky.synthetic(8), xr21cm.beam.log_spiral()
    return xr21cm.observe(sky, beam, "reach", "2019-09-01 22:30", "3h", "30min", freq=np.arange(50, 200, 4))


@pytest.fixture(scope="session")
def bare_node():
    """Code that hides from a fresh process what a node with only JAX, BlackJAX, SciPy and xarray lacks."""
    return """
from importlib.machinery import PathFinder
absent = "healpy astropy erfa dask netCDF4 h5py matplotlib anesthetic tqdm threadpoolctl".split()
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)
"""


@pytest.fixture(scope="session")
def observation():
    """A small problem. Study and plot tests fit it with three regions, so that compiled code is shared."""
    beam = xr21cm.beam.gaussian(freq=range(50, 201, 5))
    ds = xr21cm.observe(xr21cm.sky.synthetic(8), beam, "reach", "2019-01-01", "2h", "30min")
    return ds.reach.simulate(xr21cm.Gaussian(0.2, 85, 15), noise=0.025, seed=1).compute()
