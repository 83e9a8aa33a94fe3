"""Cut, corrupt and oversized files, and a seeded fuzzing run. XR21CM_FUZZ sets its length."""

import gzip
import os
import re
import time

import h5py
import numpy as np
import pytest
import xarray as xr

from xr21cm import beam, horizon, sky, spectra
from xr21cm.core.errors import InputError
from xr21cm.io import sources

ROUNDS = int(os.environ.get("XR21CM_FUZZ", 60))
TEXT = ["feko", "cst", "ffs", "hfss", "hfss_cuts", "hfss_fields", "nec", "edges"]
NAME = "damaged_60MHz.txt"


def attempt(read, path):
    """The result, or None after an error that names the file. Any other exception fails the test."""
    try:
        return read(path)
    except InputError as error:
        assert path.name in str(error)
        return None


@pytest.mark.parametrize("kind", TEXT)
def test_a_cut_never_gives_a_partial_pattern(antenna, save, kind):
    text = getattr(antenna(phi=range(0, 360, 45)), kind)()
    whole = beam.read(save(text, NAME)).directivity
    ends = [match.end() for match in re.finditer("\n", text)]
    for end in [*ends, *np.random.default_rng(0).integers(len(text), size=ROUNDS)]:
        found = attempt(beam.read, save(text[:end], NAME))
        # Two cuts leave a valid file: between frequencies, and at the horizon where theta varies slowest.
        if found is not None and not (kind == "hfss_cuts" and found.theta[-1] == 90):
            xr.testing.assert_allclose(found.directivity, whole.sel(freq=found.freq))
            assert found.freq.size == 2 or kind not in ("ffs", "nec")


@pytest.mark.parametrize("kind", TEXT)
def test_a_corrupt_number_is_placed(antenna, save, kind):
    lines = getattr(antenna(), kind)().split("\n")
    k = len(lines) - 6
    lines[k] = re.sub(r"\d(\D*)$", r"?\1", lines[k])
    with pytest.raises(InputError, match=f"{NAME}: Line {k + 1} "):
        beam.read(save("\n".join(lines), NAME))


def mutations(content, seed):
    """Damage of the kinds that leave no other valid number: junk bytes, and lost or repeated lines."""
    rng = np.random.default_rng(seed)
    lines = content.splitlines(keepends=True)
    for _ in range(ROUNDS):
        at, line = rng.integers(len(content)), rng.integers(len(lines))
        junk = rng.choice([b"\0", b"\xff", b"?", b"#", b'"', b"*", b"_", b"nan", b"[", b"\0" * 512])
        yield [
            content[:at] + (junk or b"\0") + content[at + 1 :],
            b"".join(lines[:line] + lines[line + 1 :]),
            b"".join(lines[: line + 1] + lines[line:]),
        ][rng.choice(3, p=[0.7, 0.15, 0.15])]


@pytest.mark.parametrize("kind", TEXT)
def test_fuzzed_beams_are_refused_or_unchanged(antenna, save, kind):
    content = getattr(antenna(), kind)().encode()
    whole = beam.read(save(content, NAME)).directivity
    for damaged in mutations(content, seed=len(kind)):
        if (found := attempt(beam.read, save(damaged, NAME))) is not None:
            xr.testing.assert_allclose(found.directivity, whole, rtol=1e-4)


def test_fuzzed_tables_never_change_a_value(save):
    rows = [
        f"2019-01-2{day} 12:00,{freq}.5,{9000 - 37 * freq}.25,2" for day in range(3) for freq in range(50, 55)
    ]
    content = "\n".join(["time,freq,temperature,weight", *rows, ""]).encode()
    whole = spectra.read(save(content))
    for damaged in mutations(content, seed=1):
        if (found := attempt(spectra.read, save(damaged))) is not None:
            assert not (abs(found.antenna_temperature - whole.antenna_temperature) > 0).any()
            assert found.time.equals(whole.time) and found.freq.equals(whole.freq)
    content = "\n".join(
        ["az,alt", *(f"{azimuth},{azimuth / 90:.3f}" for azimuth in range(0, 360, 20)), ""]
    ).encode()
    for damaged in mutations(content, seed=2):
        if (found := attempt(horizon.read, save(damaged))) is not None:
            np.testing.assert_allclose(found, found.azimuth / 90, atol=1e-3)


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
@pytest.mark.parametrize("kind", ["fits", "gzip", "netcdf4", "scipy"])
def test_cut_binary_files(antenna, save, tmp_path, kind):
    path = tmp_path / "whole"
    if kind == "fits":
        antenna().healpix(path, nside=4)
    elif kind == "gzip":
        path.write_bytes(gzip.compress(antenna().feko().encode()))
    else:
        beam.read(save(antenna().feko())).to_netcdf(path, engine=kind)
    content = path.read_bytes()
    for end in np.linspace(0, len(content.rstrip(b"\0")) - 1, 12, dtype=int):
        assert attempt(beam.read, save(content[:end], "cut.gz" if kind == "gzip" else "cut")) is None


def test_fits_checksums_are_used(antenna, save, tmp_path):
    content = bytearray(antenna().healpix(tmp_path / "beam.fits").read_bytes())
    content[9000] ^= 1
    for read in (beam.read, sky.read):
        with pytest.raises(InputError, match="HDU 1, from byte 5760, fails its checksum"):
            read(save(bytes(content)))


def test_a_cut_gsh5_file(shared, save):
    content = (shared / "data/spectra/edges_h2_daily.gsh5").read_bytes()
    with pytest.raises(InputError, match=r"cut short.*eof = 200000"):
        spectra.read(save(content[:200_000]))


def test_oversized_files_are_refused_quickly(antenna, save, tmp_path):
    with (tmp_path / "sparse.csv").open("wb") as file:
        file.truncate(sources.MAX_BYTES + 1)
    with h5py.File(tmp_path / "hollow.nc", "w") as file:
        file.create_dataset("directivity", (2000, 2000, 2000), "f8", chunks=True)
    content = antenna().healpix(tmp_path / "beam.fits").read_bytes()
    files = [
        tmp_path / "sparse.csv",
        tmp_path / "hollow.nc",
        save(gzip.compress(b"0" * 2**23) * 1000, "bomb.gz"),
        save(re.sub(rb"(NSIDE   = +)    16", rb"\g<1>131072", content), "huge.fits"),
    ]
    start = time.process_time()
    for path in files:
        with pytest.raises(InputError, match="limit"):
            beam.read(path)
    assert time.process_time() - start < 5


def test_long_lines_do_not_hang(save):
    start = time.process_time()
    for unit in (" ", "(", "[ ", '"', "a,", "#\n", "1", "theta ", "freq,"):
        for read in (beam.read, spectra.read, horizon.read):
            assert attempt(read, save(unit * (30_000 // len(unit)))) is None
    assert time.process_time() - start < 10
