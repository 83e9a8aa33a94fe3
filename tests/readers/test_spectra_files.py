import dask
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from astropy.coordinates import EarthLocation
from astropy.time import Time
from astropy.utils import iers
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from xr21cm import horizon, spectra
from xr21cm.core.errors import InputError
from xr21cm.spectra.tracing import TRACERS

FREQ = np.array([50.5, 60.25, 70.125])
TIME = pd.date_range("2019-01-20 15:30", periods=4, freq="25min")
VALUES = 4000.5 / np.outer([1, 2, 4], [1, 2, 4, 8])
WEIGHT = np.array([[1, 2, 0, 1], [1, 1, 3, 1], [0.5, 1, 1, 1]])
GOOD = np.where(WEIGHT > 0, VALUES, np.nan)
LONG = pd.DataFrame(
    {
        "Time (UTC)": np.repeat(TIME, 3),
        "Frequency [MHz]": np.tile(FREQ, 4),
        "T_ant [K]": VALUES.T.ravel(),
        "Weight": WEIGHT.T.ravel(),
    }
)
CHANGES = {
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "titles": lambda text: "Frequency and azimuth survey, 2019\n\n" + text,
    "blank rows": lambda text: text.replace("\n", "\n\n"),
    "capitals": str.upper,
    "byte-order mark": lambda text: "\ufeff" + text,
}
changes = st.sets(st.sampled_from(list(CHANGES)))


def changed(text, names):
    for name in sorted(names, key=lambda name: (name != "decimal commas", list(CHANGES).index(name))):
        if "decimal commas" not in names or name not in ("semicolons", "tabs"):
            text = CHANGES[name](text)
    return text


def check(found, values=GOOD, weight=WEIGHT):
    assert found.antenna_temperature.dims == ("freq", "lst")
    assert_array_equal(found.freq, FREQ)
    assert_array_equal(found.time, TIME)
    assert_allclose([found.antenna_temperature, found.weight], [values, weight])


@given(names=changes, seed=st.integers(0, 99))
def test_tables_as_people_save_them(save, names, seed):
    check(spectra.read(save(changed(LONG.sample(frac=1, random_state=seed).to_csv(index=False), names))))


@given(names=changes)
def test_horizons_as_people_save_them(save, names):
    text = "Elevation (deg),Azimuth (deg)\n1.5,360\n-0.25,270\n3,180\n4.75,90\n1.5,0\n"
    found = horizon.read(save(changed(text, names)))
    assert_array_equal([found.azimuth, found], [[0, 90, 180, 270], [1.5, 4.75, 3, -0.25]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("az,range\n0,80\n120,85\n240,88\n", "Head them"),
        ("az,alt\n0,1\n10,2\n20,3\n", "whole circle"),
        ("az,alt\n0,1\n120,2\n240,3\n360,4\n", "two altitudes"),
        ("az,alt\n0,1\n120,\n240,3\n", "Line 3"),
    ],
)
def test_bad_horizons(save, text, message):
    with pytest.raises(InputError, match=message):
        horizon.read(save(text))


@pytest.mark.parametrize(
    "clock",
    [
        {"MJD": Time(TIME).mjd},
        {"time [jd]": Time(TIME).jd},
        {"date": TIME.strftime("%d.%m.%Y"), "time": TIME.strftime("%H:%M")},
        {"timestamp": (TIME + pd.Timedelta("2h")).strftime("%Y-%m-%dT%H:%M+02:00")},
    ],
)
def test_ways_to_write_time(save, clock):
    table = LONG.iloc[:, 1:].assign(**{name: np.repeat(values, 3) for name, values in clock.items()})
    check(spectra.read(save(table.to_csv(index=False))))


def test_grids_of_times_and_frequencies(save):
    grid = pd.DataFrame(GOOD, pd.Index(FREQ, name="freq"), pd.Index(TIME, name="time"))
    for table in (grid, grid.T):
        check(spectra.read(save(table.to_csv())), weight=WEIGHT > 0)


def test_columns_by_name_and_by_position(save):
    odd = LONG.set_axis(["when", "chan", "cal", "n"], axis=1).to_csv(index=False)
    with pytest.raises(InputError, match="columns="):
        spectra.read(save(odd))
    check(
        spectra.read(save(odd), columns={"time": "when", "freq": "chan", "temperature": "cal", "weight": "n"})
    )
    check(spectra.read(save(odd.split("\n", 1)[1]), columns=["time", "freq", "temperature", "weight"]))
    bare = spectra.read(save("5e1 4.5e3\n6e1 3e3\n"))
    assert_array_equal([bare.freq, bare.antenna_temperature], [[50, 60], [4500, 3000]])


def test_errors_become_weights_and_files_share_one_noise_level(save):
    table = LONG.drop(columns="Weight").assign(**{"sigma [mK]": 20 / np.sqrt(LONG.Weight)})
    found = spectra.read([save(table[k : k + 6].to_csv(index=False), f"{k}.csv") for k in (6, 0)])
    check(found.assign(weight=found.weight * (0.02 / found.noise_level) ** 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("freq;temperature\n50;4,645\n60;2,950\n", "decimals or thousands"),
        ("freq,temperature\n50,5,4645,2\n", "Line 2 has 4 cells"),
        ("freq,temperature\n50,4645\n60,abc\n", "Line 3 has 'abc'"),
        ("freq,temperature\n50,4645\n50,4640\n", "Line 3 repeats"),
        ("freq,temperature\n#DIV/0!,4645\n60,2950\n", "Line 2 has '#DIV"),
        ("freq,temperature\n5e7,4645\n", "MHz"),
        ("freq,temperature [dBm]\n50,4645\n", "dbm"),
        ("freq,temperature,weight\n50,4645,-1\n", "negative"),
        ("freq,temperature,mask\n50,4645,1\n", "'good' or to 'flag'"),
        ("freq,Tsky,Tant\n50,4645,1\n", "could each be"),
        ("time,freq,temperature\n01/02/2019,50,4645\n", "Line 2: .*ambiguous"),
        ("time,freq,temperature\n58484.5,50,4645\n", "'mjd'"),
        (LONG[:-1].to_csv(index=False), "line 12 .*cut short"),
    ],
)
def test_ambiguous_tables_name_the_cause(save, text, message):
    with pytest.raises(InputError, match=f"file.txt: .*{message}"):
        spectra.read(save(text))


def foreign():
    """Transposed, descending, in Hz and mK, under names that only the CF attributes explain."""
    dims = ("record", "chan")
    return xr.Dataset(
        {
            "cal": (dims, 1e3 * VALUES.T, {"standard_name": "brightness_temperature", "units": "mK"}),
            "load": (dims, 0 * VALUES.T, {"units": "K"}),
            "qc": (dims, WEIGHT.T == 0, {"standard_name": "status_flag"}),
            "nsamples": (dims, np.where(WEIGHT.T > 0, WEIGHT.T, 7)),
        },
        {
            "chan": ("chan", FREQ * 1e6, {"units": "Hz"}),
            "stamp": ("record", TIME),
            "y": ((), -30.8, {"standard_name": "latitude", "units": "degrees_north"}),
            "x": ((), 21.4, {"standard_name": "longitude", "units": "degrees_east"}),
        },
    ).isel(chan=slice(None, None, -1), record=slice(None, None, -1))


def test_foreign_objects_stay_lazy_and_convert_once(tmp_path):
    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    with dask.config.set(scheduler=refuse):
        lazy = foreign().assign({name: values.variable.chunk() for name, values in foreign().items()})
        found = spectra.from_xarray(lazy)
        again = spectra.from_xarray(found)
    check(found)
    xr.testing.assert_identical(again, found)
    with iers.conf.set_temp("auto_download", False):
        assert_allclose(found.lst, Time(TIME).sidereal_time("apparent", longitude=21.4).hour, atol=1e-4)
    for ds in (foreign(), found):
        ds.to_netcdf(tmp_path / "spectra.nc")
        xr.testing.assert_identical(spectra.read(tmp_path / "spectra.nc"), found)


def test_our_own_variables_are_kept():
    ours = xr.Dataset(
        {
            "antenna_temperature": ("freq", VALUES[:, 0]),
            "kernel": (("freq", "lst", "region"), np.ones((3, 4, 2))),
        },
        {"freq": FREQ, "time": ("lst", TIME), "reference_freq": 230.0},
    ).assign(noise_level=0.025)
    xr.testing.assert_equal(spectra.from_xarray(ours).drop_vars(["weight", *TRACERS], errors="ignore"), ours)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda ds: ds.assign(cal=ds.cal.expand_dims(pol=2)), "'pol' of length 2"),
        (lambda ds: ds.isel(record=[0, 0]), "same time"),
        (lambda ds: ds.assign_coords(lst=("record", np.arange(4.0))), "times are UTC"),
        (lambda ds: ds.drop_vars("chan"), "recognisable as freq"),
        (lambda ds: ds.drop_vars("stamp").assign_coords(mjd=("record", np.arange(4, dtype="f4"))), "float32"),
    ],
)
def test_foreign_objects_name_their_faults(spoil, message):
    with pytest.raises(InputError, match=message):
        spectra.from_xarray(spoil(foreign()))


def test_gsh5_loads_polarisations_and_flag_layers(tmp_path):
    path = tmp_path / "day.gsh5"
    with h5py.File(path, "w") as file:
        file.attrs["version"] = "2.2"
        file["data/data"] = VALUES.T * np.array([[9, 9], [9, 1]])[..., None, None]
        file["data/nsamples"] = np.broadcast_to(WEIGHT.T, (2, 2, 4, 3))
        file["data/flags/fm/data/flags"] = [False, False, True]
        file["data/flags/fm/data/axes/data0"] = np.frombuffer(b"freq", "S1")[None]
        file["data/flags"].attrs["names"] = ["fm"]
        file["metadata/freqs"], file["metadata/times"] = FREQ, Time(TIME).jd[:, None] + [-1e-4, 0]
        file["metadata/freqs"].attrs["unit"], file["metadata"].attrs["data_unit"] = "MHz", "temperature"
        file["metadata/loads"], file["metadata/telescope/pols"] = ["hot", "ant"], ["XX", "YY"]
        file["metadata/telescope/location"] = [part.value for part in EarthLocation(116, -26, 300).geocentric]
    with pytest.raises(InputError, match="polarisation= one of: xx, yy"):
        spectra.read(path)
    found = spectra.read(path, polarisation="YY")
    check(found, GOOD * [[1], [1], [np.nan]], WEIGHT * [[1], [1], [0]])
    assert_allclose([found.latitude, found.longitude, found.height], [-26, 116, 300])
    with h5py.File(path, "a") as file:
        file["metadata"].attrs["data_unit"] = "power"
    with pytest.raises(InputError, match="Calibrate"):
        spectra.read(path)
