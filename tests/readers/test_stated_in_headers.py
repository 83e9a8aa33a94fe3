"""Whatever a beam's or a sky's file states is used, or refused by name."""

import tracemalloc

import healpy
import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from xr21cm import beam, sky
from xr21cm.beam.grid import at_frequencies
from xr21cm.core.errors import InputError

SYSTEM = "#Coordinate System: Spherical\n"


def with_axes(source, kind, axes):
    x, y, z = (" ".join(map(str, 2 * axis)) for axis in axes)
    if kind == "feko":
        x, y = x.replace(" ", ", "), y.replace(" ", ", ")
        return source.feko().replace(
            SYSTEM, f"{SYSTEM}#Origin: (0, 0, 3)\n#U-Vector: ({x})\n#V-Vector: ({y})\n"
        )
    return source.ffs().replace("// Radiated", f"// zAxis\n{z}\n\n// xAxis\n{x}\n\n// Radiated")


@pytest.mark.parametrize("kind", ["feko", "ffs"])
@pytest.mark.parametrize("angles", [(37, 0, 0), (20, 35, -50), (0, 180, 0)])
def test_a_files_own_axes(antenna, save, kind, angles):
    turn = Rotation.from_euler("ZYZ", angles, degrees=True)
    source = antenna(range(0, 181, 10), range(0, 360, 10))
    found = beam.read(save(with_axes(source, kind, turn.as_matrix().T)), rotation=5).sel(freq=60)
    theta, phi = np.radians(np.meshgrid(found.theta, found.phi - 5, indexing="ij"))
    own = healpy.vec2ang(turn.inv().apply(healpy.ang2vec(theta.ravel(), phi.ravel())))
    expected = source.power(*np.degrees(own), 60).reshape(theta.shape)
    assert_allclose(found.directivity * found.file_mean, expected, rtol=2e-3)


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("feko", "Far field", "Electric near field", "'Electric near field'"),
        ("feko", "Spherical", "Cartesian", "cartesian coordinates"),
        ("feko", SYSTEM, "#Incident Wave Direction: (0, 0)\n", "scattering"),
        ("feko", SYSTEM, "#Characteristic Mode Index: 2\n", "characteristic mode"),
        ("feko", SYSTEM, "#U-Vector: (0, 1, 0)\n", "parallel"),
        ("feko", "6.00000000E+07\n", "6e7\n#U-Vector: (1, 1, 0)\n", "different axes"),
        ("ffs", "Frequencies\n2", "Frequencies\n3", "2 of 3 frequencies"),
        ("nec", "(NEC-2D)", "\n PLANE WAVE    THETA=  0.00", "scattering"),
        ("hfss", "GainTotal", "GainTheta", "do not add up to the total"),
    ],
)
def test_what_is_no_whole_antenna_pattern_is_named(antenna, save, kind, old, new, message):
    with pytest.raises(InputError, match=message):
        beam.read(save(getattr(antenna(), kind)().replace(old, new)))


def test_a_tilted_hemisphere_and_options_that_do_not_apply(antenna, save):
    with pytest.raises(InputError, match="tilted, but theta stops at 90"):
        beam.read(save(with_axes(antenna(range(0, 91, 30)), "feko", np.eye(3)[[1, 2, 0]])))
    for option in ({"request": "a"}, {"freq_unit": "GHz"}):
        with pytest.raises(InputError, match=r"Leave .*out"):
            beam.read(save(antenna().ffs()), **option)


def table(source, names, *columns):
    rows = np.column_stack([source.theta, source.phi, *columns])
    return "\n".join([f"Theta [deg],Phi [deg],{names}", *(",".join(map(str, row)) for row in rows), ""])


def test_hfss_totals_from_components(antenna, save):
    source = antenna()
    a, b, c, d = source.parts(60)
    a, b = a + 1j * b, c + 1j * d
    polar = "mag(rETheta) [mV],ang_deg(rETheta) [deg],dB(rEPhi) [],ang_rad(rEPhi) []"
    texts = [
        table(source, "GainL3X [],dB(GainL3Y) []", abs(a) ** 2, 20 * np.log10(abs(b) + 1e-30)),
        table(source, "Gain (dBi)", source.decibels(60)),
        table(source, polar, 1e3 * abs(a), np.angle(a, True), 20 * np.log10(abs(b) + 1e-30), np.angle(b)),
    ]
    for text in texts:
        found = beam.read(save(text), freq=60)
        assert_allclose(found.directivity, source.truth(found).directivity, rtol=1e-6)
    left = [
        beam.read(save(text), freq=freq, polarisation="left")
        for text, freq in ((texts[-1], 60), (source.ffs(), None))
    ]
    assert_allclose(left[0].directivity[0], left[1].directivity[0], rtol=1e-6)
    bare = beam.read(save(source.hfss().replace("Freq [GHz]", "Freq")), freq_unit="GHz")
    assert_allclose(bare.freq, source.FREQ)
    header, *rows = source.hfss().splitlines()
    with pytest.raises(InputError, match="sweeps 'h"):
        beam.read(save("\n".join([f"h [mm],{header}", *(f"{h},{row}" for h in (1, 2) for row in rows), ""])))


def test_nec_without_its_banner(antenna, save):
    text = antenna().nec()
    assert beam.read(save(text.partition("\n")[2])).equals(beam.read(save(text)))


def test_edges_azimuth_is_a_bearing_from_the_dipole(antenna, save):
    """With the dipole at the bearing -6, the file's azimuth 30 is the bearing 24, which is phi = 66."""
    text = antenna().edges()
    row = np.array(text.partition("az  30")[2].split()[:7], float)
    found = beam.read(save(text), rotation=96).sel(freq=60, phi=66)
    assert_allclose(10 * np.log10(found.directivity * found.file_mean)[::-1], row, atol=1e-6)


def test_healpix_feeds_frames_and_a_trailing_newline(tmp_path, save):
    east, north, up = healpy.pix2vec(8, np.arange(768))
    maps = [(1 - along**2) * up.clip(0) ** n for along in (east, north) for n in (1, 2)]
    healpy.write_map(
        tmp_path / "a.fits", maps, column_names=["EW_40", "EW_60", "NS_40", "NS_60"], dtype=float
    )
    path = save((tmp_path / "a.fits").read_bytes() + b"\r\n", "b.fits")
    with pytest.raises(InputError, match="polarisation= one of: ew, ns"):
        beam.read(path)
    found = beam.read(path, polarisation="NS")
    theta, phi = np.radians(found.theta), np.radians(found.phi)
    expected = (1 - (np.sin(theta) * np.sin(phi)) ** 2) * np.cos(theta) ** 2
    assert_allclose((found.directivity * found.file_mean).sel(freq=60), expected, atol=0.03)
    fits.setval(path := tmp_path / "a.fits", "COORDSYS", value="G", ext=1)
    with pytest.raises(InputError, match="COORDSYS is 'G'"):
        beam.read(path, polarisation="NS")


def test_memory_is_linear_in_the_channels():
    own = np.linspace(50, 200, 8000)
    power = np.broadcast_to((own[:, None, None] / 100) ** np.array([[0], [3], [0]]), (8000, 3, 1))
    fine = beam.from_grid(power, freq=own, theta=[0, 45, 90], phi=[0])
    at_frequencies(fine, own[:2] + 1e-3)
    tracemalloc.start()
    found = at_frequencies(fine, own[1:] - 5e-3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert_allclose(found[:, 1, 0] / found[:, 0, 0], (found.freq / 100) ** 3, rtol=1e-9)


BASE = sky.synthetic(8, curvature=-0.08)
FREQ = np.array([50.0, 100, 150, 200])
CUBE = sky.temperature_at(BASE, FREQ).to_numpy()
CARDS = {"ORDERING": "RING", "COORDSYS": "G", "NSIDE": 8, "BUNIT": "K"}


def columns(header=(), **maps):
    made = [fits.Column(name, "D", array=values) for name, values in maps.items()]
    return fits.BinTableHDU.from_columns(made, fits.Header({**CARDS, **dict(header)}))


def write(path, *hdus):
    fits.HDUList([*([] if isinstance(hdus[0], fits.PrimaryHDU) else [fits.PrimaryHDU()]), *hdus]).writeto(
        path, overwrite=True
    )
    return path


def test_a_cube_in_any_layout(tmp_path):
    axis = {"CTYPE2": "FREQ", "CRVAL2": 1e8, "CDELT2": 5e7, "CRPIX2": 2}
    listed = fits.BinTableHDU.from_columns([fits.Column("FREQ", "D", "GHz", array=FREQ / 1e3)])
    layouts = [
        [columns(**{f"T_{freq:g}MHz": one for freq, one in zip(FREQ, CUBE, strict=True)}, N_OBS=CUBE[0])],
        [columns({"FREQ": freq * 1e6}, T=one) for freq, one in zip(FREQ, CUBE, strict=True)],
        [fits.PrimaryHDU(CUBE, fits.Header(CARDS | axis))],
        [fits.PrimaryHDU(CUBE, fits.Header(CARDS)), listed],
    ]
    paths = [write(tmp_path / f"cube{k}.fits", *hdus) for k, hdus in enumerate(layouts)]
    files = [
        write(tmp_path / f"{freq:g}MHz.fits", columns(T=one)) for freq, one in zip(FREQ, CUBE, strict=True)
    ]
    sky.temperature_at(BASE, FREQ).assign_attrs(ordering="RING").to_netcdf(tmp_path / "cube.nc")
    healpy.write_map(tmp_path / "plain.fits", CUBE[:3], coord="G", column_units="K", dtype=float)
    assert sky.read(tmp_path / "plain.fits", freq=FREQ[:3], includes_cmb=True).reference_freq == 150
    for path in (*paths, tmp_path / "cube.nc", files[:3], tmp_path / "*MHz.fits"):
        found = sky.read(path, includes_cmb=True)
        assert_allclose(sky.temperature_at(found, 70), sky.temperature_at(BASE, 70), rtol=1e-7)


def test_a_beams_feeds_in_extensions(tmp_path):
    up = healpy.pix2vec(8, np.arange(768))[2].clip(0)
    plain = {"COORDSYS": "", "BUNIT": ""}
    feeds = [columns(plain | {"EXTNAME": name}, GAIN=up**n) for n, name in enumerate(["XX", "YY"], start=1)]
    found = beam.read(write(tmp_path / "70MHz.fits", *feeds), polarisation="yy")
    assert found.directivity.max() == pytest.approx(6, rel=0.02)


def test_a_maps_other_columns(tmp_path):
    shape = {"INDEX": -BASE.spectral_index, "CURVATURE": BASE.spectral_departure[:, 0]}
    path = write(tmp_path / "230MHz.fits", columns(WEIGHT=np.ones(768), T=BASE.sky_temperature, **shape))
    assert_allclose(sky.temperature_at(sky.read(path, includes_cmb=True), FREQ), CUBE)


@pytest.mark.parametrize("lost", [[-3.0, -1, -20], [0.0] * 200, [-32768.0] * 200])
def test_negative_and_marked_pixels_are_filled_on_request(tmp_path, lost):
    values = np.full(768, 400.0)
    values[5 : 5 + len(lost)] = lost
    path = write(tmp_path / "150MHz.fits", columns(T=values))
    with pytest.raises(InputError, match=f"{len(lost)} blank, zero or negative pixels. Pass fill=True"):
        sky.read(path, index=2.5, includes_cmb=False)
    assert_allclose(sky.read(path, index=2.5, includes_cmb=False, fill=True).sky_temperature, 402.725)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"COORDSYS": "C", "EQUINOX": 1975.0}, "equinox 1975"),
        ({"COORDSYS": "C", "RADESYS": "FK4"}, "FK4"),
        ({"FREQ": 4.08e8}, "name says 150 MHz, and its header 408"),
        ({"NSIDE": 4}, "NSIDE is 4, but T has 768"),
        ({"PIXTYPE": "QUADCUBE"}, "PIXTYPE"),
    ],
)
def test_a_maps_header_is_heeded(tmp_path, header, message):
    with pytest.raises(InputError, match=message):
        sky.read(write(tmp_path / "150MHz.fits", columns(header, T=CUBE[2])), index=2.5, includes_cmb=True)
