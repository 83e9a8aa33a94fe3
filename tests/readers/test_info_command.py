import argparse

import healpy
import numpy as np
import pytest
import xarray as xr

from xr21cm import sky
from xr21cm.cli import info
from xr21cm.core.errors import InputError


@pytest.fixture
def describe(capsys):
    def describe(*arguments):
        parser = argparse.ArgumentParser()
        info.add_arguments(parser)
        info.run(parser.parse_args(list(map(str, arguments))))
        return " ".join(capsys.readouterr().out.split())

    return describe


def test_a_beam_and_what_it_still_needs(describe, antenna, save):
    path = save(antenna().cst())
    assert "kind: beam (CST far-field text) needs: It does not state its frequency" in describe(path)
    assert "freq 1, theta 7, phi 8 freq: 60 MHz" in describe(path, "--set", "freq=60")
    with pytest.raises(InputError, match="Did you mean 'freq'"):
        describe(path, "--set", "frq=60")


def test_tables(describe, save):
    assert "flagged: 1 of 3 mean temperature: 15.0000 K" in describe(
        save("freq,T,w\n50,10,1\n60,20,1\n70,99,0\n")
    )
    assert "horizon_altitude: 1 to 3 degree" in describe(save("az,alt\n0,1\n120,2\n240,3\n"))
    with pytest.raises(InputError, match="no beam, sky map or result"):
        describe(save("Dear reader,\n"))


def test_healpix_maps_of_skies_and_beams(describe, antenna, tmp_path):
    assert "kind: beam (HEALPix FITS)" in describe(antenna().healpix(tmp_path / "beam.fits"))
    healpy.write_map(tmp_path / "408MHz.fits", np.full(48, 30.0), coord="C", column_units="K")
    assert "Pass includes_cmb=, index=" in describe(tmp_path / "408MHz.fits")
    text = describe(tmp_path / "408MHz.fits", "--set", "includes_cmb=false", "--set", "index=2.5")
    assert "nside 2, ring, equatorial" in text and "sky_temperature: 32.725 K" in text


def test_our_own_results(describe, tmp_path):
    posterior = xr.Dataset({"log_evidence": 310.25, "amplitude": ("draw", [0.1, 0.2], {"units": "K"})})
    posterior.to_netcdf(tmp_path / "posterior.nc")
    sky.synthetic(4).to_netcdf(tmp_path / "sky.nc")
    text = describe(tmp_path / "posterior.nc", tmp_path / "sky.nc")
    assert "kind: posterior" in text and "log_evidence: 310.25 amplitude: 0.15 +/- 0.05 K" in text
    assert "kind: sky" in text and "synthetic" in text
