"""After plain xarray, a fit is right or refused."""

import contextlib

import dask
import numpy as np
import pytest
import xarray as xr

import xr21cm
from xr21cm.components.measurement import measure
from xr21cm.spectra.filling import check_unfilled

SIGNAL = xr21cm.Gaussian(0.155, 85, 15)
INDICES = np.array([2.6, 2.9])
NOISE = 0.1
BEAM = xr21cm.beam.log_spiral()


@pytest.fixture(scope="module")
def sky():
    """With two indices, two regions are an exact model."""
    sky = xr21cm.sky.synthetic(4)
    return sky.assign(spectral_index=sky.spectral_index.copy(data=INDICES[1 * (sky.spectral_index > 2.8)]))


def modelled(ds):
    return ds.reach.partition("linear", 2).reach.kernel()


@pytest.fixture(scope="module")
def ready(sky):
    ds = xr21cm.observe(sky, BEAM, "reach", "2019-01-01", "4h", "20min", freq=np.arange(50, 146, 2))
    return modelled(ds.reach.simulate(SIGNAL, NOISE, seed=0, resolved=True)).compute()


def chi_squared(ds):
    """Of the true model against the stated noise, and its degrees of freedom, from what a fit is given."""
    found = measure(ds)
    power_laws = (found.freq[..., None] / 230) ** -INDICES
    model = np.einsum("ctsr,csr->ct", found.template(found.ds.kernel, "region"), power_laws)
    model += np.einsum("cts,cs->ct", found.sky_fraction[..., 0], SIGNAL.temperature(found.freq))
    used = found.weight > 0
    misfit = (found.data - model - found.per_datum("offset", 2.725))[used]
    return np.sum(found.weight[used] * misfit**2) / found.noise_level**2, used.sum()


def assert_right(ds, note=""):
    value, freedom = chi_squared(ds)
    assert abs(value - freedom) < 4.5 * np.sqrt(2 * freedom), note


def flagged(ds):
    data = ds.antenna_temperature
    return ds.assign(antenna_temperature=data.where(np.random.default_rng(0).random(data.shape) > 0.2))


SAFE = {
    "sel": lambda ds: ds.sel(freq=(ds.freq > 54) & (ds.freq < 140)),
    "isel": lambda ds: ds.isel(lst=slice(1, None)),
    "one time": lambda ds: ds.isel(lst=2),
    "thin": lambda ds: ds.thin(freq=2),
    "sortby": lambda ds: ds.sortby("freq", ascending=False),
    "transpose": lambda ds: ds.transpose(),
    "flag": flagged,
    "dropna": lambda ds: ds.dropna("freq", how="all", subset=["antenna_temperature"]),
    "chunk": lambda ds: ds.chunk(freq=20),
    "share": lambda ds: ds.drop_dims(["pixel", "theta", "phi"], errors="ignore"),
    "bin": lambda ds: ds.reach.bin(freq=6),
    "bin in lst": lambda ds: ds.reach.bin(lst=1),
    "integrate": lambda ds: ds.reach.integrate(),
}
MIXING = {
    "mean": lambda ds, dim: ds.mean(dim),
    "median": lambda ds, dim: ds.isel({dim: slice(5)}).median(dim),
    "max": lambda ds, dim: ds.max(dim),
    "weighted": lambda ds, dim: ds.weighted(xr.ones_like(ds[dim])).mean(dim),
    "coarsen": lambda ds, dim: ds.coarsen({dim: 2}, boundary="trim").mean(),
    "coarse median": lambda ds, dim: ds.coarsen({dim: 3}, boundary="trim").median(),
    "rolling": lambda ds, dim: ds.rolling({dim: 3}, center=True).mean(),
    "rolling median": lambda ds, dim: ds.rolling({dim: 3}, min_periods=1).median(),
    "interp": lambda ds, dim: ds.interp({dim: ds[dim].values[1:-1] + 0.1}),
    "groupby": lambda ds, dim: ds.groupby(ds[dim] // 4 * 4).mean(),
    "shift": lambda ds, dim: ds.shift({dim: 1}),
    "repeat": lambda ds, dim: ds.isel({dim: [0, 0, 1]}),
    "scale": lambda ds, dim: ds * 1.001,
    "add": lambda ds, dim: ds + ds,
}
VERBS = SAFE | {
    f"{name} {dim}": lambda ds, verb=verb, dim=dim: verb(ds, dim)
    for name, verb in MIXING.items()
    for dim in ("freq", "lst")
}


def test_random_chains_of_verbs_are_right_or_refused(ready):
    rng, outcomes = np.random.default_rng(0), []
    chances = np.array([6.0 if name in SAFE else 1.0 for name in VERBS])
    small = ready.drop_dims(["theta", "phi"])
    while len(outcomes) < 80:
        names, ds = rng.choice(list(VERBS), rng.integers(1, 5), p=chances / chances.sum()), small
        try:
            for name in names:
                ds = VERBS[name](ds)
        except (ValueError, KeyError, IndexError):
            continue  # such as a verb along an axis that is gone
        try:
            assert_right(ds, names)
            outcomes.append("right")
        except xr21cm.InputError as error:
            assert set(names) - set(SAFE), (names, error)
            outcomes.append("refused")
    assert min(outcomes.count("right"), outcomes.count("refused")) > 15


@pytest.mark.parametrize("dim", ["freq", "lst"])
@pytest.mark.parametrize("verb", MIXING)
def test_mixing_is_refused_with_the_step_to_use_before_and_after_observe(sky, ready, verb, dim):
    spectra = xr21cm.spectra.from_xarray(ready[["antenna_temperature", "noise_level"]])
    for ds, step in (
        (ready.drop_dims(["pixel", "theta", "phi"]), measure),
        (spectra, lambda ds: xr21cm.observe(sky, BEAM, data=ds, uncertainty=None)),
        (spectra, lambda ds: ds.reach.integrate()),
    ):
        with pytest.raises(xr21cm.InputError, match=rf"reach.bin\({dim}="):
            step(MIXING[verb](ds, dim))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda ds: ds.coarsen(lst=6).mean(),
        lambda ds: ds.mean("lst"),
        lambda ds: ds.antenna_temperature.interp(freq=[60.5, 70.5], method="nearest"),
        lambda ds: ds.swap_dims(lst="time").resample(time="1h").mean(),
        lambda ds: ds.groupby_bins("freq", 8).mean(),
    ],
)
def test_the_tags_follow_the_data_out_of_their_dataset(sky, ready, spoil):
    with pytest.raises(xr21cm.InputError, match="Plain xarray"):
        xr21cm.observe(sky, BEAM, data=spoil(ready[["antenna_temperature", "noise_level"]]))


@pytest.mark.parametrize(
    ("change", "dim"),
    [
        (lambda data: data.rolling(freq=5, center=True).mean(), "freq"),
        (lambda data: data.rolling(freq=4, min_periods=4).mean(), "freq"),
        (lambda data: data.rolling(lst=3, center=True).mean(), "lst"),
        (lambda data: data.shift(freq=1), "freq"),
        (lambda data: data * 1.01 + SIGNAL.temperature(data.freq.to_numpy())[:, None], None),
        (lambda data: data.copy(data=np.random.default_rng(0).normal(data, 0.1)), None),
    ],
)
def test_the_temperatures_alone_may_change_but_not_be_filtered(ready, change, dim):
    small = ready.drop_dims(["pixel", "theta", "phi"])
    changed = small.assign(antenna_temperature=change(small.antenna_temperature))
    for ds in (changed, changed.chunk()):
        with pytest.raises(xr21cm.InputError, match=f"along {dim}") if dim else contextlib.nullcontext():
            measure(ds)


@pytest.mark.parametrize(
    "fill",
    [
        lambda data: data.interpolate_na("freq"),
        lambda data: data.interpolate_na("freq", method="nearest"),
        lambda data: data.interpolate_na("lst", use_coordinate=False),
        lambda data: data.where(abs(data.freq - 98) > 5).fillna(0),
    ],
)
def test_values_that_were_filled_in_are_refused_unless_they_have_no_weight(sky, ready, fill):
    gaps = flagged(ready).antenna_temperature
    ds = xr21cm.observe(sky, BEAM, data=fill(gaps), uncertainty=None)
    for step, given in (measure, ds), (measure, ds.chunk()), (lambda ds: ds.reach.bin(freq=4), ds):
        with pytest.raises(xr21cm.InputError, match="leave them NaN"):
            step(given)
    measure(
        ds.assign(weight=ds.weight.where(ds.antenna_temperature.data == gaps.data, 0).where(ds.freq < 90))
    )


@pytest.mark.parametrize("name", ["edges_h2_daily.gsh5", "spesum2_H2Case.txt", "figure1_plotdata.csv"])
def test_real_spectra_are_not_taken_for_filled_ones_however_they_are_rounded(shared, name):
    ds = xr21cm.spectra.read(shared / "data/spectra" / name)
    data = ds.antenna_temperature
    for rounded in data, data.astype("f4"), *(data.round(places) for places in range(-1, 4)):
        check_unfilled(ds.assign(antenna_temperature=rounded))
    with pytest.raises(xr21cm.InputError, match="along freq"):
        check_unfilled(data.where(abs(data.freq - 90) > 3).interpolate_na("freq").to_dataset())


def test_a_simulation_with_no_noise_may_repeat_itself():
    isotropic = BEAM.assign(directivity=xr.ones_like(BEAM.directivity))
    ds = xr21cm.observe(xr21cm.sky.synthetic(2), isotropic, "reach", "2019-01-01", "4h", "20min", ground=300)
    ds = ds.reach.simulate(resolved=True).compute()
    check_unfilled(ds)
    with pytest.raises(xr21cm.InputError, match="along lst"):
        check_unfilled(ds.assign(noise_level=NOISE))


def test_spectra_may_be_flagged_whole_joined_and_have_their_clock_put_right(sky, ready):
    hours = np.timedelta64(2, "h")
    late = ready.antenna_temperature.drop_vars(["lst", "latitude", "longitude"])
    spectra = xr21cm.spectra.from_xarray(late.assign_coords(time=late.time + hours))
    spectra = spectra.where(spectra.antenna_temperature < 4000)
    spectra = xr.concat([spectra.isel(lst=slice(5)), spectra.isel(lst=slice(5, None))], "lst")
    ds = xr21cm.observe(
        sky, BEAM, "reach", data=spectra.assign_coords(time=spectra.time - hours), uncertainty=None
    )
    assert_right(modelled(ds.assign(noise_level=NOISE)))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda ds: ds.assign(sky_temperature=ds.sky_temperature * 1.00001), "sky_temperature"),
        (lambda ds: ds.assign(spectral_index=ds.spectral_index.roll(pixel=1)), "spectral_index"),
        (lambda ds: ds.assign(directivity=ds.directivity.roll(phi=1)), "directivity"),
        (lambda ds: ds.assign(directivity=ds.directivity.roll(freq=1)), "directivity"),
        (lambda ds: ds.assign_coords(phi=ds.phi + 1), "phi"),
        (lambda ds: ds.assign_coords(latitude=ds.latitude + 0.01), "latitude"),
        (lambda ds: ds.assign_coords(pixel=ds.pixel.assign_attrs(frame="ecliptic")), "pixel"),
        (lambda ds: ds.assign(ground_temperature=300.0), "ground_temperature"),
        (lambda ds: ds.assign_coords(time=ds.time + np.timedelta64(1, "m")), "Plain xarray"),
    ],
)
def test_a_kernel_is_stale_once_what_it_was_made_from_changes(ready, change, name):
    with pytest.raises(xr21cm.InputError, match=f"^{name}"):
        measure(change(ready).reach.integrate())
    measure(change(ready).reach.kernel())


def test_a_file_in_float32_and_a_lazy_dataset_still_fit(ready, tmp_path):
    narrow = {name: {"dtype": "f4"} for name in ready.variables if ready[name].dtype == float}
    ready.to_netcdf(tmp_path / "small.nc", encoding=narrow)
    assert_right(xr.load_dataset(tmp_path / "small.nc"))
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("a lazy step computed")):
        lazy = modelled(ready.assign({name: ready[name].variable.chunk() for name in ready}))
        lazy = lazy.reach.bin(lst=1, freq=4).reach.integrate()
    assert_right(lazy)


def test_every_kind_of_variable_is_averaged_or_refused(ready):
    ds = ready[["antenna_temperature"]].assign(s11=ready.freq * 1j + ready.lst, count=("lst", np.arange(12)))
    integrated = ds.reach.integrate()
    np.testing.assert_allclose(integrated.s11, ds.s11.mean("lst"))
    np.testing.assert_allclose(integrated["count"], 5.5)
    np.testing.assert_allclose(ds.reach.bin(lst=2, freq=4).s11.imag[0], 51)
    with pytest.raises(xr21cm.InputError, match="operator holds"):
        ds.assign(operator=("lst", list("abcdefghijkl"))).reach.integrate()


def uneven_spectra():
    """Power laws that differ by thousands of kelvin over one trough, and the same with flags."""
    rng = np.random.default_rng(1)
    freq, times = np.arange(50.0, 130), np.datetime64("2019-01-01") + np.arange(30) * np.timedelta64(20, "m")
    values = rng.uniform(1500, 5000, 30) * (freq[:, None] / 75) ** -rng.uniform(2.4, 2.6, 30)
    data = xr.DataArray(values + SIGNAL.temperature(freq)[:, None], {"freq": freq, "time": times})
    good = (rng.random(values.shape) > 0.1) & ~((abs(freq - 98) < 10)[:, None] & (np.arange(30) < 10))
    return (xr21cm.spectra.from_xarray(each, "reach") for each in (data, data.where(good)))


@pytest.mark.parametrize(
    "average",
    [
        lambda ds: ds.reach.integrate(),
        lambda ds: ds.reach.bin(lst=5).isel(lst=0),
        lambda ds: ds.reach.bin(lst=2).reach.integrate(),
        lambda ds: ds.chunk(freq=30).reach.bin(freq=2).reach.integrate(),
    ],
)
def test_uneven_flags_leave_no_steps_in_spectra_without_a_beam(average):
    ds = average(list(uneven_spectra())[1]).compute().dropna("freq")
    freq = ds.get("channel_freq", ds.freq).to_numpy().reshape(ds.sizes["freq"], -1)
    shares = ds.sky_fraction.to_numpy() if "sky_fraction" in ds else np.ones(freq.shape)
    smooth = [(freq / 75) ** -2.5 * np.log(freq / 75) ** k for k in range(5)]
    design = (shares * [*smooth, SIGNAL.temperature(freq)]).sum(axis=-1).T
    solution, squares = np.linalg.lstsq(design, ds.antenna_temperature.to_numpy())[:2]
    assert solution[-1] == pytest.approx(1, abs=0.005) and squares < 1e-6


def test_channels_that_no_flag_touches_stay_plain_means():
    whole, _ = uneven_spectra()
    cut = whole.assign(weight=whole.weight.where((whole.freq != 90) | (whole.lst > whole.lst[9]), 0))
    plain = whole.antenna_temperature.mean("lst")
    np.testing.assert_allclose(cut.reach.integrate().antenna_temperature, plain, atol=2e-4, rtol=0)


def test_the_chromaticity_correction_of_an_average_has_no_steps(sky):
    uniform = sky.assign(spectral_index=xr.full_like(sky.spectral_index, 2.5))
    ds = xr21cm.observe(uniform, BEAM, "reach", "2019-01-01", "4h", "1h", freq=np.arange(50, 100, 5))
    stepped = flagged(ds.reach.simulate(resolved=True)).reach.integrate()
    with pytest.raises(xr21cm.InputError, match="correct_chromaticity"):
        stepped.reach.problem(foreground="linlog")
    corrected = stepped.reach.correct_chromaticity()
    measure(corrected).check_no_steps()
    scaled = ((corrected.antenna_temperature - 2.725) * corrected.freq**2.5).to_numpy()
    np.testing.assert_allclose(scaled, scaled[0], rtol=1e-7)
