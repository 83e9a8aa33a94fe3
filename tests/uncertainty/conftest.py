import numpy as np
import pytest

import xr21cm


@pytest.fixture(scope="session")
def uncertain():
    """A small observation with the default budget, whose modes are computed."""
    sky, beam = xr21cm.sky.synthetic(4), xr21cm.beam.gaussian(freq=np.arange(50, 201, 4))
    return (
        xr21cm.observe(sky, beam, "reach", "2019-10-01", "2h", "40min", uncertainty=True)
        .reach.kernel()
        .compute()
    )


@pytest.fixture(scope="session")
def world(uncertain):
    """A true sky and instrument that differ from the stated ones, with a trough that can be seen."""
    return uncertain.reach.simulate(xr21cm.Gaussian(0.4, 85, 7), noise=0.02, seed=1, world=True).compute()
