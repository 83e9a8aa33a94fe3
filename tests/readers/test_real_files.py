"""Real files against values that were computed from them independently."""

import gzip

import healpy
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from xr21cm import beam, horizon, sky, spectra
from xr21cm.beam.grid import solid_angles
from xr21cm.core.errors import InputError


def peak(found):
    return found.directivity.max(["theta", "phi"])


def test_edges_beam(shared):
    found = beam.read(shared / "data/beams/edges_mid_feko.txt.gz")
    assert_allclose(found.freq, np.arange(50, 201, 2))
    assert_allclose(
        found.file_mean.sel(freq=[50, 100, 150, 200]), [1.0005, 0.9923, 0.9995, 1.0102], atol=1e-4
    )
    by_azimuth = found.directivity.sel(phi=-np.arange(360) % 360)
    assert_allclose(by_azimuth, np.load(shared / "data/beams/edges_mid.npz")["directivity"][:, :91], 1e-5)


def test_nec2c_output(shared):
    found = beam.read(shared / "data/beams/log_spiral_3freq.out.gz")
    assert_allclose(found.directivity.sel(theta=0, phi=0), [7.0387, 5.6343, 6.5535], rtol=1e-3)
    assert_allclose(found.directivity, beam.log_spiral().directivity.sel(freq=found.freq), atol=2e-3)


def test_handedness_is_that_of_nec2c(shared):
    path = shared / "data/beams/log_spiral_3freq.out.gz"
    left, right = (beam.read(path, polarisation=hand).isel(freq=0) for hand in ("left", "right"))
    ratio = np.sqrt((left.directivity * left.file_mean / right.directivity / right.file_mean)[0, 0].item())
    # nec2c prints the axial ratio 0.6738 and the sense RIGHT for the zenith at 50 MHz.
    assert (1 - ratio) / (1 + ratio) == pytest.approx(0.6738, abs=2e-4)


def test_feko_half_sphere_needs_its_symmetry(shared):
    path = shared / "data/beams/OVRO_LWA_x.ffe.gz"
    with pytest.raises(InputError, match="symmetry="):
        beam.read(path)
    found = beam.read(path, symmetry="xz")
    assert_allclose(found.freq, [10, 11, 12])
    assert_allclose(found.file_mean, [0.08877, 0.11100, 0.13404], rtol=1e-3)
    assert_allclose(10 * np.log10(peak(found) * found.file_mean), [-3.5911, -2.5932, -1.7473], atol=1e-4)


def test_feko_dipole(shared):
    found = beam.read(shared / "data/beams/memacs_Dip0.ffe").squeeze()
    assert_allclose(found.file_mean, 0.99908, atol=1e-5)
    assert_allclose(10 * np.log10(peak(found) * found.file_mean), 2.1713, atol=1e-4)
    assert found.directivity.sel(theta=90, phi=90) < 1e-6 < 1.6 < found.directivity.sel(theta=90, phi=0)


def test_cst_field_amplitudes_named_by_frequency(shared):
    found = beam.read(shared / "data/beams/HERA_NicCST_*")
    assert_allclose(found.freq, [123, 150])
    assert_allclose(found.file_mean, [20.679, 25.685], rtol=1e-4)
    assert_allclose(peak(found), [221.64, 322.19], rtol=1e-4)
    weights = solid_angles(found.theta.data[90:], found.phi.data) / (4 * np.pi)
    assert_allclose((found.directivity[:, 90:] * weights).sum(["theta", "phi"]), [0.0310, 0.0330], atol=1e-4)


def test_two_cst_layouts_give_one_beam(shared):
    first, second = (
        beam.read(shared / f"data/beams/memacs_cst_spherical_lin_pos{span}.txt", freq=1000)
        for span in (180, 360)
    )
    xr.testing.assert_allclose(first, second, rtol=1e-6)
    assert_allclose([peak(first) * first.file_mean, peak(first)], [[138.0625], [4.754]], rtol=1e-4)


def test_cst_source(shared):
    found = beam.read(shared / "data/beams/memacs_cst_FF.ffs")
    assert_allclose(found.freq, np.arange(1000, 1501, 100))
    assert_allclose(peak(found)[[0, -1]], [4.732, 9.932], rtol=1e-4)
    text = beam.read(shared / "data/beams/memacs_cst_spherical_lin_pos180.txt", freq=1000)
    assert_allclose(found.directivity[0], text.directivity[0], atol=0.1)


def test_beamfits(shared, save):
    pytest.importorskip("pyuvdata")
    content = gzip.decompress((shared / "data/beams/HERA_NF_dipole_power.beamfits.gz").read_bytes())
    found = beam.read(save(content, "hera.beamfits"))
    assert_allclose(found.freq, np.arange(100, 201, 4))
    assert_allclose(4 * np.pi * found.file_mean[[0, -1]], [0.080081, 0.031001], rtol=1e-3)
    assert_allclose(peak(found) * found.file_mean, 1, rtol=1e-6)
    for end in (len(content) // 2, len(content) - 2880, len(content) - 5760):
        with pytest.raises(InputError, match=r"cut\.beamfits: .*byte"):
            beam.read(save(content[:end], "cut.beamfits"))


def test_haslam_map(shared):
    found = sky.read(shared / "data/sky/haslam408_nside64.fits", freq=408, index=2.55, includes_cmb=True)
    temperature = found.sky_temperature
    assert_allclose(
        [temperature.mean(), temperature.min(), temperature.max()], [34.7337, 11.4718, 2222.14], 1e-5
    )
    assert temperature.argmax("pixel") == 25551 and found.pixel.frame == "galactic"


def test_an_equatorial_map_is_turned_to_the_galactic_one(shared, tmp_path):
    model = np.load(shared / "data/sky/lfsm-5.1deg.npz")
    k = np.abs(model["freqs"] - 74).argmin()
    healpy.write_map(
        tmp_path / "lfsm.fits", model["sigmas"][k] * model["maps"] @ model["comps"][k], dtype=float
    )
    paths = [shared / "data/sky/haslam408_nside64.fits", tmp_path / "lfsm.fits"]
    found = sky.read(
        paths, freq=[408, model["freqs"][k]], frame=["G", "C"], unit="K", includes_cmb=True, nside=8
    )
    # With the frames confused, the Galactic plane would meet cold sky and the index would swing by over 1.
    assert found.spectral_index.std() < 0.1 and 2.4 < found.spectral_index.median() < 2.7


def test_edges_figure(shared):
    found = spectra.read(shared / "data/spectra/figure1_plotdata.csv")
    good = found.dropna("freq")
    assert found.weight.sum() == good.freq.size == 123 and found.freq.size == 128
    assert_allclose(good.freq[[0, -1]], [51.184082, 98.840332])
    assert_allclose(good.antenna_temperature.mean(), 2060.8882, atol=1e-4)


def test_edges_days_as_text_and_gsh5(shared):
    text = spectra.read(shared / "data/spectra/spesum2_H2Case.txt", site="edges")
    found = spectra.read(shared / "data/spectra/edges_h2_daily.gsh5")
    for name in ("antenna_temperature", "weight", "freq", "latitude", "longitude"):
        assert_allclose(found[name], text[name], atol=1e-6)
    # astropy stretches the Julian day of 2016-12-31 over its leap second.
    assert np.abs(found.time.data - text.time.data).max() < np.timedelta64(1, "s")
    channel = found.antenna_temperature.sel(freq=75.012207, method="nearest")
    assert_allclose(
        [channel.mean(), channel.min(), channel.max()], [1762.4701, 1636.8846, 2183.9571], atol=1e-4
    )
    assert_allclose((found.weight > 0).mean(), 0.957428, atol=1e-6)
    assert found.time[0] == np.datetime64("2016-09-06T22:09:16")


def test_prizm_horizon(shared):
    found = horizon.read(shared / "data/horizon/prizm_horizon.csv")
    assert_allclose([found.mean(), found.min(), found.max()], [3.30666, -1.76324, 10.70066], atol=1e-5)
    assert found.idxmax() == 248 and found.size == 360
    assert_allclose(np.sin(np.radians(found.clip(0))).mean(), 0.061286, atol=1e-6)
