import gzip

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from xr21cm import beam
from xr21cm.beam.formats import edges
from xr21cm.core.errors import InputError

LISTS = ["feko", "cst", "ffs", "hfss", "hfss_cuts", "hfss_fields", "nec"]
RANGES = [
    (range(0, 181, 30), range(0, 360, 45)),
    (range(0, 181, 30), range(-180, 181, 45)),
    (range(-180, 181, 30), range(0, 180, 45)),
    (range(-180, 180, 30), range(-90, 91, 45)),
    (range(0, 360, 30), range(0, 181, 45)),
    (range(-90, 91, 30), range(0, 181, 45)),
]
SAVED_AS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "no last line end": str.rstrip,
    "blank end": lambda text: text + "\n \n",
}


@pytest.mark.parametrize("kind", LISTS)
@given(ranges=st.sampled_from(RANGES), shuffle=st.none() | st.integers(0, 99))
def test_any_angle_range_and_row_order(antenna, save, kind, ranges, shuffle):
    source = antenna(*ranges, shuffle)
    found = beam.read(save(getattr(source, kind)(), "beam_60MHz.txt"))
    assert_allclose(found.phi, range(0, 360, 45))
    assert_allclose(found.freq, source.FREQ[: 1 if kind == "cst" else 2])
    assert_allclose(found.directivity, source.truth(found).directivity, rtol=2e-5)


@pytest.mark.parametrize("kind", [*LISTS, "edges"])
def test_saved_in_other_ways(antenna, save, kind):
    text = getattr(antenna(), kind)()
    clean = beam.read(save(text, "beam_60MHz.txt"))
    for change in SAVED_AS.values():
        xr.testing.assert_equal(beam.read(save(change(text), "beam_60MHz.txt")), clean)
    xr.testing.assert_equal(beam.read(save(gzip.compress(text.encode()), "beam_60MHz.txt.gz")), clean)


def test_hfss_with_a_column_for_every_half_degree(antenna, save):
    source = antenna(phi=np.arange(0, 360, 0.5))
    for title in ("", "Report 12345678\n"):
        found = beam.read(save(title + source.hfss_cuts()))
        assert_allclose(found.directivity, source.truth(found).directivity, rtol=1e-6)


def test_hfss_from_a_spreadsheet(antenna, save):
    text = antenna().hfss()
    saved = "Antenna 3;;;\n\n" + text.replace(",", ";").replace(".", ",").upper()
    xr.testing.assert_equal(beam.read(save(saved)), beam.read(save(text)))


@pytest.mark.parametrize(
    ("column", "convert"),
    [
        ("Abs(Dir.)[      ]", lambda power: power),
        ("Abs(Grlz)[dB    ]", lambda power: 10 * np.log10(power)),
        ("Abs(E   )[V/m   ]", np.sqrt),
        ("Abs(E   )[dB(V/m)]", lambda power: 20 * np.log10(np.sqrt(power))),
        ("Abs(P   )[W/m2  ]", lambda power: power),
    ],
)
def test_the_header_gives_the_scale(antenna, save, column, convert):
    found = beam.read(save(antenna().cst(column, convert)), freq=60)
    assert_allclose(found.directivity, antenna().truth(found).directivity, rtol=1e-5)


@pytest.mark.parametrize(
    ("column", "message"),
    [("Abs(Dir.)[Np]", "unknown unit"), ("Abs(Dir.)[  ]", "linear"), ("Abs(RCS)[m2]", "rcs")],
)
def test_unknown_units_and_negative_power(antenna, save, column, message):
    with pytest.raises(InputError, match=message):
        beam.read(save(antenna().cst(column, lambda power: np.log(power))), freq=60)


def test_frequencies_are_stated_or_asked_for(antenna, save):
    paths = [save(antenna().cst(freq=freq), f"farfield (f={freq}) [1].txt") for freq in (100, 60)]
    with pytest.raises(InputError, match=r"freq=.*freq_unit="):
        beam.read(paths)
    found = beam.read(paths, freq=[100, 60])
    assert_allclose(found.directivity, antenna().truth(found).directivity, rtol=1e-5)
    xr.testing.assert_equal(beam.read(paths[0].parent / "farfield*", freq=[60, 100]), found)
    xr.testing.assert_equal(beam.read(paths, freq_unit="MHz"), found)
    for name in ("1p5GHz.txt", "50-200MHz.txt"):
        with pytest.raises(InputError, match="freq="):
            beam.read(save(antenna().cst(), name))
    with pytest.raises(InputError, match="states 75 MHz"):
        beam.read(save(antenna().feko()), freq=[60, 70])


@pytest.mark.parametrize(
    ("symmetry", "phi", "image"),
    [
        ("xz", range(0, 181, 45), {315: 45}),
        ("yz", range(-90, 91, 45), {135: 45}),
        ("quadrant", range(0, 91, 45), {135: 45, 180: 0, 225: 45, 270: 90}),
        ("half-turn", range(0, 180, 45), {225: 45}),
    ],
)
def test_symmetry_completes_the_circle(antenna, save, symmetry, phi, image):
    path = save(antenna(phi=phi).feko())
    with pytest.raises(InputError, match="symmetry="):
        beam.read(path)
    found = beam.read(path, symmetry=symmetry).sel(freq=60, theta=60)
    gain = found.directivity * found.file_mean
    assert_allclose(gain.sel(phi=list(image)), antenna.power(60, np.array([*image.values()]), 60), rtol=1e-7)


def test_rotation_turns_east_toward_north(antenna, save):
    path = save(antenna().feko())
    plain, turned = beam.read(path), beam.read(path, rotation=37)
    assert_allclose(turned.directivity.sel(phi=(plain.phi.data + 37) % 360), plain.directivity)


@pytest.mark.parametrize("kind", ["feko", "ffs", "hfss_fields", "nec"])
def test_polarisations(antenna, save, kind):
    path = save(getattr(antenna(), kind)())
    parts = {name: beam.read(path, polarisation=name) for name in ("total", "theta", "phi", "left", "right")}
    power = {name: part.directivity * part.file_mean for name, part in parts.items()}
    assert_allclose(
        [power["theta"] + power["phi"], power["left"] + power["right"]], [power["total"]] * 2, 1e-6
    )
    assert power["theta"].sel(phi=90).max() < 1e-9
    with pytest.raises(InputError, match="Unknown polarisation"):
        beam.read(path, polarisation="xx")


def test_parts_of_the_sphere_join_and_two_antennas_do_not(antenna, save):
    halves = [save(antenna(phi=range(start, start + 180, 45)).feko(), f"{start}.ffe") for start in (0, 180)]
    xr.testing.assert_allclose(beam.read(halves), beam.read(save(antenna().feko())))
    with pytest.raises(InputError, match="two different values"):
        beam.read([save(antenna().cst(freq=freq), f"feed{freq}x_60MHz.txt") for freq in (60, 60.1)])


def test_feko_requests_are_chosen_by_name(antenna, save):
    path = save(antenna(phi=[0]).feko("Cut") + antenna().feko("Sphere"))
    with pytest.raises(InputError, match="request= one of: cut, sphere"):
        beam.read(path)
    assert beam.read(path, request="Sphere").phi.size == 8


@given(seed=st.integers(0, 999))
def test_fixed_width_numbers_equal_pythons(seed):
    rng = np.random.default_rng(seed)
    cells = [
        f"{value:8.3f}" for value in np.clip(rng.normal(size=99) * 10 ** rng.uniform(-4, 3, 99), -999, 99)
    ]
    assert edges._numbers(np.frombuffer("".join(cells).encode(), np.uint64)).tolist() == list(
        map(float, cells)
    )


def test_edges_in_any_spacing(antenna, save):
    for cell in ("{:9.3f}", " {:.6f}"):
        found = beam.read(save(antenna().edges(cell)))
        assert_allclose(found.directivity, antenna().truth(found).directivity, rtol=3e-4)


@pytest.mark.parametrize("options", [{}, {"nest": True, "unit": "dBi"}, {"upper_only": True}])
def test_healpix(antenna, tmp_path, options):
    found = beam.read(antenna().healpix(tmp_path / "beam.fits", **options))
    assert found.theta[-1] == (90 if "upper_only" in options else 180)
    # The rings next to the poles have only four pixels to interpolate between.
    assert_allclose(
        found.directivity, antenna().truth(found).directivity, atol=0.01 * found.directivity.max().item()
    )


@pytest.mark.parametrize("beam_type", ["efield", "power"])
def test_beamfits_written_by_pyuvdata(tmp_path, beam_type):
    pyuvdata = pytest.importorskip("pyuvdata")
    axes = {
        "axis1_array": np.radians(np.arange(0, 360, 10.0)),
        "axis2_array": np.radians(np.arange(0, 91, 5.0)),
    }
    dipoles = pyuvdata.ShortDipoleBeam().to_uvbeam(np.array([6e7, 7e7]), beam_type=beam_type, **axes)
    dipoles.write_beamfits(str(tmp_path / "dipoles.fits"))
    # By default x points east, and a dipole has its null along its own axis.
    for feed, along in ((None, np.cos), ("yy", np.sin)):
        found = beam.read(tmp_path / "dipoles.fits", polarisation=feed).directivity.sel(freq=70)
        expected = 1 - (np.sin(np.radians(found.theta)) * along(np.radians(found.phi))) ** 2
        assert_allclose(found, 3 * expected, atol=5e-3)


@pytest.mark.parametrize("engine", ["netcdf4", "scipy"])
def test_our_own_netcdf(antenna, save, tmp_path, engine):
    original = beam.read(save(antenna().feko()), rotation=10)
    original.to_netcdf(tmp_path / "beam.nc", engine=engine)
    xr.testing.assert_allclose(beam.read(tmp_path / "beam.nc").directivity, original.directivity)


GRID = {"freq": [70, 50], "theta": [90, 45, 0], "phi": [360, 0, 120, 240]}


def test_from_grid_sorts_folds_and_normalises():
    theta = np.linspace(180, 0, 181)
    power = np.sin(np.radians(theta))[:, None] ** 2 * [[[1, 1, 2, 3]], [[2, 2, 2, 2]]]
    found = beam.from_grid(power, **{**GRID, "theta": theta}).directivity
    assert_allclose(found.sel(theta=90), [[1.5, 1.5, 1.5], [0.75, 1.5, 2.25]], rtol=1e-6)


@pytest.mark.parametrize(
    ("power", "change", "message"),
    [
        (-1.0, {}, "negative"),
        (np.nan, {}, "NaN"),
        (0.0, {}, "no power"),
        (1j, {}, "complex"),
        (1.0, {"freq": [50]}, "shape"),
        (1.0, {"freq": [5e7, 7e7]}, "MHz"),
        (1.0, {"freq": [50, 50]}, "twice"),
        (1.0, {"theta": np.radians([0, 45, 90])}, "theta spans"),
        (1.0, {"phi": [0, 60, 120, 180]}, "whole circle"),
    ],
)
def test_from_grid_names_bad_input(power, change, message):
    with pytest.raises(InputError, match=message):
        beam.from_grid(np.full((2, 3, 4), power), **{**GRID, **change})
