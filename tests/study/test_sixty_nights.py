"""Measured data from files to a verdict: 60 nights that cross 24 h, with flags and uneven weights."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xr21cm

INDICES = np.array([2.5, 2.7, 2.9])
SIGNAL = xr21cm.Gaussian(0.2, 85, 15)
NOISE = 0.3


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """The binned observation, and the raw table with its noise-free truth."""
    sky = xr21cm.sky.synthetic(8)
    # With three indices, three regions are an exact model.
    sky["spectral_index"] = sky.spectral_index.copy(
        data=INDICES[np.digitize(sky.spectral_index, [2.75, 2.85])]
    )
    beam = xr21cm.beam.log_spiral().sel(freq=slice(50, 129))
    starts = pd.date_range("2019-08-20 21:00", periods=60)
    nightly = [xr21cm.observe(sky, beam, "reach", start, "3h", "30min") for start in starts]
    clean = xr21cm.concat(nightly).reach.simulate(SIGNAL, resolved=True).antenna_temperature
    raw = clean.to_dataframe("truth").reset_index()[["time", "lst", "freq", "truth"]]
    rng = np.random.default_rng(0)
    raw["weight"] = rng.uniform(0.2, 3, len(raw))
    raw["temperature"] = raw.truth + rng.normal(0, NOISE / np.sqrt(raw.weight))
    raw["flag"] = ((rng.random(len(raw)) < 0.1) | raw.freq.isin([51, 90, 91])).astype(int)
    raw.loc[raw.flag == 1, "temperature"] = 1e9
    folder = tmp_path_factory.mktemp("nights")
    for date, night in raw.groupby(raw.time.dt.date):
        night[["time", "freq", "temperature", "weight", "flag"]].to_csv(folder / f"{date}.csv", index=False)
    data = xr21cm.spectra.read(str(folder / "*.csv"), site="reach")
    ds = xr21cm.observe(sky, beam, data=data, uncertainty=None)
    ds = ds.reach.select(lst=(22.5, 1), freq=(50, 125)).reach.bin(lst=0.5, freq=2)
    kept = raw[((raw.lst >= 22.5) | (raw.lst <= 1)) & (raw.freq <= 125) & (raw.flag == 0)]
    return ds, kept.assign(channel=(kept.freq - 50) // 2 * 2 + 50.5, hour=kept.lst // 0.5 * 0.5 + 0.25)


def weighted_mean(raw, column, by):
    sums = raw.assign(product=raw[column] * raw.weight).groupby(by)[["product", "weight"]].sum()
    return (sums["product"] / sums.weight).to_xarray().rename(dict(zip(by, ["freq", "lst"], strict=False)))


@pytest.mark.parametrize("by", [["channel", "hour"], ["channel"]])
def test_binned_data_and_model_match_a_plain_weighted_mean(nights, by):
    ds, raw = nights
    assert ds.lst.to_numpy().tolist() == [22.75, 23.25, 23.75, 0.25, 0.75]
    ds = ds.reach.partition("linear", 3).reach.kernel()
    ds = (ds if "hour" in by else ds.reach.integrate()).compute()
    power_laws = (ds.channel_freq / ds.reference_freq) ** -xr.DataArray(INDICES, dims="region")
    signal = ds.channel_freq.copy(data=SIGNAL.temperature(ds.channel_freq.to_numpy()))
    model = ((ds.kernel * power_laws).sum("region") + ds.sky_fraction * signal).sum("subchannel") + ds.offset
    for ours, column, tolerance in ((model, "truth", 1e-3), (ds.antenna_temperature, "temperature", 1e-8)):
        difference = abs(ours - weighted_mean(raw, column, by))
        assert difference.count() == 37 * ds.sizes.get("lst", 1)
        assert difference.max() < tolerance


def test_it_validates_and_the_exported_kernel_refits_in_a_fresh_process(nights, tmp_path):
    ds = nights[0].reach.integrate().reach.partition("linear", 3).reach.kernel()
    result = ds.reach.validate(noise_level=NOISE, workers=1, precision=0.1)
    assert result.status == "passed"
    assert result.log_bayes_detection > 5
    for name, truth in SIGNAL.values.items():
        assert abs(result[name].mean() - truth) < 3 * result[name].std()
    ds.assign(noise_level=NOISE).drop_dims(["pixel", "theta", "phi"]).to_netcdf(tmp_path / "kernel.nc")
    code = (
        "import xarray, xr21cm;"
        "print(float(xarray.open_dataset('kernel.nc').reach.fit(precision=0.1).log_evidence))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True
    ).stdout
    assert float(printed) == pytest.approx(
        float(result.log_evidence), abs=3 * result.log_evidence_error.item()
    )
