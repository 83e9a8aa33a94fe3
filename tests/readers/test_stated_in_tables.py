"""Whatever a table's headings, comments and columns state is used, or refused by name."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from xr21cm import horizon, spectra
from xr21cm.core.errors import InputError

THREE = {"columns": ["freq", "temperature", "weight"]}
EDGES = "freq {} tantenna {} K skymodel 1.0 K {}\n"
ECSV = (
    "# %ECSV 1.0\n# ---\n# datatype:\n# - {name: nu, unit: GHz, datatype: float64}\n# - {name: T, unit: mK}\n"
)


@pytest.mark.parametrize(
    ("text", "options", "weight"),
    [
        ("50 4000 1 300 // night A\n60 3000 2\n", THREE, [1, 2]),
        ("50,4000,1 # first\n% skipped\n60,3000,2\n", THREE, [1, 2]),
        ("2019 night A\n50;4000,0;1\n60;3000,0;2\n", THREE, [1, 2]),
        ("50 4000,0 1\n60 3000,0 2\n", THREE, [1, 2]),
        ("# calibrated on the 3rd, to 25 mK\n50, 4000\n60, 3000\n", {}, [1, 1]),
        ("# freq , temperature , weight\n50 4000 1\n60 3000 2\n", {}, [1, 2]),
        ("# freq temperature weight\n50,4000,1\n60,3000,2\n", {}, [1, 2]),
        ("freq temperature\n---- ----\n50 4000\nfreq temperature\n60 3000\n", {}, [1, 1]),
        ("# freq temperature\n# GHz mK\n0.05 4e6\n0.06 3e6\n", {}, [1, 1]),
        (ECSV + "nu T\n0.05 4e6\n0.06 3e6\n", {}, [1, 1]),
        ("freq,T,variance [mK^2]\n50,4000,3\n60,3000,1\n", {}, [0.5, 1.5]),
        ("freq,T,t_int [s]\n50,4000,1\n60,3000,100\n", {}, [1, 100]),
        ("freq,T,pol\n50,1,XX\n50,4000,YY\n60,1,XX\n60,3000,YY\n", {"polarisation": "yy"}, [1, 1]),
        ("freq,T,model_error\n50,4000,1\n60,3000,2\n", {"columns": {"sigma": None}}, [1, 1]),
        ("freq,T,dT_rms\n50,4000,1\n60,3000,1\n", {"columns": {"sigma": "dT_rms"}}, [1, 1]),
        (
            "# a\n"
            + EDGES.format(50, 4e3, "resid 0 K wt 1 9:100 GHA00")
            + EDGES.format(60, 3e3, "resid 0 K wt 2 9:100 GHA00"),
            {},
            [1, 2],
        ),
        (EDGES.format(50, 4e3, "wt 1") + EDGES.format(60, 3e3, "wt 1"), {}, [1, 1]),
    ],
)
def test_ordinary_spectra_keep_every_row(save, text, options, weight):
    found = spectra.read(save(text), **options)
    assert_allclose([found.freq, found.antenna_temperature, found.weight], [[50, 60], [4000, 3000], weight])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("50 4000 1 300\n60 3000 2\n", THREE, "Line 1 has 4 cells"),
        ("50 4000\n60 3000 2\n70 2000 1\n", THREE, "Line 1 has 2 cells"),
        ("50 40?0 1\n60 3000 2\n", THREE, "Line 1 has '40"),
        ("50 4000\nfreq temperature\n60 3000\n", {}, "Line 1 holds values, above the header"),
        ("50 4000 1\n", {"columns": ["freq", "temperature", "wieght"]}, "Did you mean 'weight'"),
        ("freq,T,weight\n50,4000,\n60,3000,\n", {}, "'weight' holds no usable value"),
        ("freq,T,sigma\n50,4000,0\n60,3000,nan\n", {}, "'sigma' holds no usable value"),
        ("freq,T\n50,\n60,\n", {}, "'T' holds no usable value"),
        ("freq,T,stat_error\n50,4000,1\n", {}, "'stat_error' may be the sigma"),
        ("freq,T [mK],err\n50,4000,1\n", {}, "errors state no unit"),
        ("freq,T,moon_flag\n50,4000,1\n", {}, "'moon_flag' may be the flag"),
        ("# temperatures in mK\nfreq,T\n50,4000\n", {}, "says 'mK'"),
        ("# frequencies are in GHz here\n0.1 4000\n", {}, "says 'in GHz'"),
        ("freq[MHz] T[mK] w\n50 4000 1\n", THREE, "says 'mK'"),
        ("# local time\ntime,freq,T\n2019-01-20 12:00,50,4000\n", {}, "says 'local time'"),
        ("time (SAST),freq,T\n2019-01-20 12:00,50,4000\n", {}, "stated as 'sast'"),
        ("time [MST],freq,T\n2019-01-20 12:00,50,4000\n", {}, "stated as 'mst'"),
        ("freq,T,pol\n50,1,XX\n50,2,YY\n", {}, "polarisation= one of: xx, yy"),
        ("freq,T\n50,1\n", {"load": "hot"}, "no load column"),
        ("freq,T,antenna\n50,1,east\n50,2,west\n", {}, r"differs in 'antenna' \(east and west\)"),
    ],
)
def test_what_cannot_be_used_is_named(save, text, options, message):
    with pytest.raises(InputError, match=message):
        spectra.read(save(text), **options)


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("time [UTC+2]", "2019-02-01 14:00"),
        ("time (UTC-03:30)", "2019-02-01 08:30"),
        ("time [dd/mm/yyyy hh:mm]", "01/02/2019 12:00"),
        ("time [mm/dd/yyyy]", "02/01/2019 12:00"),
        ("MJD [days]", "58515.5"),
    ],
)
def test_a_heading_gives_the_zone_and_a_comment_the_site(save, heading, cell):
    notes = "# Latitude: 30.5 S\n# longitude [deg] = 21.25\n"
    found = spectra.read(save(f"{notes}{heading},freq,T\n{cell},50,4000\n"))
    assert found.time == np.datetime64("2019-02-01T12:00")
    assert (found.latitude, found.longitude) == (-30.5, 21.25)


@pytest.mark.parametrize(
    ("names", "cells"),
    [("start,end", "2019-02-01 11:00,2019-02-01 13:00"), ("MJD_stop,duration [h]", "58515.5416666667,2")],
)
def test_columns_give_the_span_of_an_average(save, names, cells):
    found = spectra.read(save(f"{names},freq,T\n{cells},50,4000\n{cells},60,3000\n"))
    assert [found[name].dt.hour.item() for name in ("time_start", "time", "time_end")] == [11, 12, 13]
    unplaced = spectra.read(save("time,t_int [min],freq,T\n2019-02-01 11:00,30,50,4000\n"))
    assert np.isnat(unplaced.time_start).all()


def test_lst_in_hours_and_minutes(save):
    assert_allclose(spectra.read(save("lst,freq,T\n01:30:00,50,4000\n23:15,50,3000\n")).lst, [1.5, 23.25])


@pytest.mark.parametrize(
    "text",
    [
        "horizon_azimuth,horizon_elevation\n0,1\n120,2\n240,3\n",
        "Az (deg),Zenith angle (deg)\n0,89\n120,88\n240,87\n",
        "azimuth,altitude,elevation (m amsl)\n0,1,900\n120,2,950\n240,3,990\n",
        "# from north through east, by theodolite\n0 1\n120 2 # the ridge\n240 3\n",
    ],
)
def test_ordinary_horizons(save, text):
    found = horizon.read(save(text))
    assert_allclose([found.azimuth, found], [[0, 120, 240], [1, 2, 3]])


@pytest.mark.parametrize("note", ["Azimuth (0 = S, 90 = W)", "measured from south", "altitude in radians"])
def test_a_horizon_in_another_convention_is_refused(save, note):
    with pytest.raises(InputError, match="A title or comment says"):
        horizon.read(save(f"# {note}\naz,alt\n0,1\n120,0.2\n240,0.3\n"))
