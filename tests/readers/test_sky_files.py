from importlib import import_module

import astropy.units as u
import h5py
import healpy
import numpy as np
import pytest
from astropy.config import set_temp_cache
from astropy.coordinates import SkyCoord
from astropy.utils import data
from numpy.testing import assert_allclose

from xr21cm import sky
from xr21cm.core.errors import InputError

NSIDE, CMB = 16, 2.725
RING = {"frame": "galactic", "order": "ring"}


def emission(freq, frame="galactic", nside=NSIDE):
    """A smooth, lopsided sky without the CMB, and its index, on RING pixels in one of astropy's frames."""
    angles = healpy.pix2ang(nside, np.arange(12 * nside**2), lonlat=True)
    x, y, z = (
        SkyCoord(*angles, unit="deg", frame=frame)
        .galactic.represent_as("unitspherical")
        .to_cartesian()
        .xyz.value
    )
    index = 2.55 + 0.1 * z - 0.05 * y
    return (30 + 12 * x + 5 * y + 8 * z) * (freq / 408) ** -index, index


@pytest.fixture
def write(tmp_path):
    def write(name, values, unit="K", coord="G", nest=False, header=(), **options):
        values = healpy.reorder(values, r2n=True) if nest else values
        options |= {"column_units": unit, "coord": coord, "extra_header": header, "dtype": float}
        healpy.write_map(tmp_path / name, values, nest, **options)
        return tmp_path / name

    return write


def test_from_maps_takes_the_cmb_either_way():
    (low, index), (high, _) = emission(230), emission(408)
    for level in (0, CMB):
        found = sky.from_maps(low + level, high + level, **RING, includes_cmb=bool(level))
        assert_allclose([found.sky_temperature, found.spectral_index], [low + CMB, index])
        assert found.reference_freq == 230


def blanked(value):
    return lambda values: np.where(np.arange(values.size) == 7, value, values)


@pytest.mark.parametrize(
    ("spoil", "change", "message"),
    [
        (blanked(np.nan), {}, "first at 7"),
        (blanked(healpy.UNSEEN), {}, "UNSEEN"),
        (blanked(1.0), {"includes_cmb": True}, "below the CMB"),
        (lambda values: values[1:], {}, "not a HEALPix map"),
        (lambda values: values * 1000, {}, "unit"),
        (lambda values: values * u.Jy, {}, "Jy"),
        (lambda values: healpy.reorder(values, r2n=True), {}, "only smooth as NESTED"),
        (np.copy, {"freq": (408, 230)}, "order of frequencies"),
        (np.copy, {"frame": "galatic"}, "Did you mean 'galactic'"),
        (np.copy, {"includes_cmb": "no"}, "True or False"),
    ],
)
def test_from_maps_names_bad_input(spoil, change, message):
    with pytest.raises(InputError, match=message):
        sky.from_maps(
            spoil(emission(230)[0]), spoil(emission(408)[0]), **{**RING, "includes_cmb": False, **change}
        )


def test_from_maps_refuses_mixed_grids():
    low, high = emission(230)[0], emission(408)[0]
    for other, message in (
        (healpy.reorder(high, r2n=True), "NESTED"),
        (healpy.ud_grade(high, 8), "one nside"),
    ):
        with pytest.raises(InputError, match=message):
            sky.from_maps(low, other, **RING, includes_cmb=False)


# 2 k nu^2 / c^2 at 408 MHz is 5114.4 Jy/sr for each K. Thermodynamic K differ from these by 4e-6.
@pytest.mark.parametrize(
    ("unit", "scale"),
    [("K", 1), ("mK", 1e3), ("Kelvin", 1), ("uK_RJ", 1e6), ("K_CMB", 1), ("MJy/sr", 5114.4e-6)],
)
@pytest.mark.parametrize("nest", [False, True])
def test_units_and_orderings(write, unit, scale, nest):
    truth = emission(408)[0] + CMB
    path = write("map.fits.gz", truth * scale, unit, nest=nest, header=[("FREQ", 0.408, "[GHz]")])
    found = sky.read(path, index=2.5, includes_cmb=True)
    assert_allclose(found.sky_temperature, truth, rtol=2e-5)
    assert found.reference_freq == 408 and (found.spectral_index == 2.5).all()


@pytest.mark.parametrize(
    ("coord", "frame"), [("C", "icrs"), ("E", "barycentricmeanecliptic"), ("G", "galactic")]
)
def test_maps_meet_in_the_first_ones_frame(write, coord, frame):
    (low, index), (high, other_index) = emission(150), emission(408, frame, 32)
    first = write("sky_150MHz.fits", low)
    second = write("second.fits", high + CMB, coord=coord, nest=True, header=[("FREQ", 4.08e8)])
    assert_allclose(sky.read([first, second], includes_cmb=[False, True]).spectral_index, index, atol=3e-3)
    found = sky.read(first, index=str(write("index.fits", -other_index, "", coord)), includes_cmb=False)
    assert_allclose(found.spectral_index, index, atol=1e-3)


@pytest.mark.parametrize("partial", [False, True])
def test_blank_pixels_are_filled_only_on_request(write, partial):
    (low, index), (high, _) = emission(150), emission(408)
    holed = np.where(
        np.isin(np.arange(low.size), healpy.query_disc(NSIDE, [0, 1, 0], 0.3)), healpy.UNSEEN, low
    )
    paths = [write("150MHz.fits", holed, partial=partial), write("408MHz.fits", high)]
    with pytest.raises(InputError, match=r"150MHz.fits: .* blank pixels. Pass fill=True"):
        sky.read(paths, includes_cmb=False)
    found = sky.read(paths, includes_cmb=False, fill=True)
    assert_allclose([found.sky_temperature - CMB, found.spectral_index], [low, index], rtol=0.02)
    alone = sky.read(paths[0], index=2.5, includes_cmb=False, fill=True).sky_temperature - CMB
    assert_allclose(alone, low, rtol=0.1)
    assert_allclose(alone[holed > 0], low[holed > 0])


def test_all_that_is_missing_is_asked_for_at_once(write):
    path = write("map.fits", emission(408)[0], None, None, header=[("FREQ", 408)])
    with pytest.raises(InputError, match="includes_cmb=, freq=, frame=, unit=, index="):
        sky.read(path)
    for unit in ("Jy/beam", "?"):
        with pytest.raises(InputError, match="no temperature or intensity"):
            sky.read(path, includes_cmb=False, freq=408, frame="G", unit=unit, index=2.5)


@pytest.fixture
def stand_in(tmp_path):
    """Put an HDF5 file into an empty astropy cache, where pygdsm looks before it downloads."""
    timeout = data.conf.remote_timeout
    with data.conf.set_temp("remote_timeout", timeout):
        urls = pytest.importorskip("pygdsm.component_data")

    def stand_in(url, **arrays):
        with h5py.File(tmp_path / "model.h5", "w") as file:
            file.update(arrays)
        data.import_file_to_cache(getattr(urls, url)[0], str(tmp_path / "model.h5"))

    with set_temp_cache(tmp_path), data.conf.set_temp("allow_internet", False):
        yield stand_in
        assert data.conf.remote_timeout == timeout


def test_gsm2008_from_its_real_components(shared, stand_in):
    model = np.load(shared / "data/sky/gsm-408locked.npz")
    table = np.column_stack([model["freqs"], model["sigmas"], model["comps"]])
    stand_in("GSM_DATA_URL", component_maps_408locked=model["maps"], components=table)
    paper = sky.gsm2008(64, "paper")
    assert_allclose([paper.spectral_index.min(), paper.spectral_index.max()], [2.4604, 3.1204], atol=1e-4)
    assert_allclose(paper.sky_temperature.mean(), 141.5022, atol=1e-3)
    pair = sky.model("gsm2008", 64, freq=(230, 408))
    assert_allclose([pair.spectral_index.min(), pair.spectral_index.max()], [2.4441, 2.6161], atol=1e-4)
    own, freq = sky.gsm2008(16), np.array([30, 44.9, 46, 50, 77.7, 150, 200, 230, 1400])
    assert own.reference_freq == 230 and sky.temperature_at(own, 150).mean() == pytest.approx(418.7205 + CMB)
    maps = healpy.ud_grade(import_module("pygdsm").GlobalSkyModel().generate(freq), 16)
    assert_allclose(sky.temperature_at(own, freq) - CMB, maps, rtol=3e-7)


def test_lfsm_keeps_its_kinks_and_loses_its_cmb_and_frame(stand_in):
    freq = np.array([10, 60, 74, 408])
    components = np.column_stack([freq, [1, 1.1, 1, 1] * (freq / 408) ** -2.5, np.ones(4)])
    maps = healpy.ud_grade(emission(408, "icrs")[0], 256)[:, None]
    stand_in("LFSM_DATA_URL", **{"lfsm_component_maps_3.0deg.dat": maps, "lfsm_components.dat": components})
    found = sky.model("lfsm", 8)
    assert_allclose(found.sky_temperature, emission(408, nside=8)[0] * (74 / 408) ** -2.5, rtol=0.02)
    channels = np.array([59.5, 60.5, 73, 200])
    scale = np.exp(np.interp(np.log(channels), np.log(freq), np.log(components[:, 1] / components[2, 1])))
    assert_allclose(sky.temperature_at(found, channels), np.outer(scale, found.sky_temperature), rtol=2e-7)


@pytest.mark.parametrize("name", ["gsm2016", "mckay"])
def test_gsm2016_and_its_rescaling_match_pygdsm(stand_in, name):
    ghz = np.array([0.01, 0.045, 0.085, 0.15, 0.408, 5000])
    spectra = np.vstack(
        [ghz, 0.2 * (ghz / 0.408) ** -0.5, np.ones(6), np.random.default_rng(0).random((5, 6))]
    )
    maps = [emission(408, nside=4)[0] / 30, *np.random.default_rng(1).uniform(0, 0.01, (5, 192))]
    labels = "Synchrotron", "CMB", "HI", "Dust1", "Dust2", "Free-Free"
    stored = {
        f"highres_{label}_map": healpy.reorder(one, r2n=True) for label, one in zip(labels, maps, strict=True)
    }
    stand_in("GSM2016_DATA_URL", spectra=spectra, **stored)
    pygdsm, freq = import_module("pygdsm"), np.array([61, 84, 86, 140, 200])
    peer = pygdsm.McKaySkyModel() if name == "mckay" else pygdsm.GlobalSkyModel16(data_unit="TRJ")
    assert_allclose(sky.temperature_at(sky.model(name, 4), freq) - CMB, peer.generate(freq), rtol=2e-6)


def test_a_model_that_cannot_be_fetched(stand_in):
    with pytest.raises(InputError, match="network connection"):
        sky.gsm2008(8)
    with pytest.raises(InputError, match="power of two"):
        sky.gsm2008(100)
