"""The lazy chain: partitions, laziness, files and bad input."""

import pickle

import cf_xarray  # noqa: F401
import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import xr21cm
from xr21cm.forward import boundaries, operator
from xr21cm.models.power_law import expand

SIGNAL = xr21cm.Gaussian(0.155, 85, 15)


def chain(ds, resolved=False):
    ds = ds.reach.simulate(SIGNAL, 0.025, seed=0, resolved=resolved)
    return ds.reach.partition("beam-recursive", 4).reach.kernel()


def test_nothing_before_the_fit_computes(small_observation):
    def refuse(*args, **kwargs):
        pytest.fail("a lazy step computed")

    with dask.config.set(scheduler=refuse):
        ds = xr21cm.observe(xr21cm.sky.synthetic(8), xr21cm.beam.log_spiral(), "reach", "2019-01-01", "1h")
        ds = chain(ds.reach.select(freq=(60, 90)).reach.importance("sky"), resolved=True)
        ds = ds.reach.bin(lst=0.5, freq=2).reach.integrate()
        lazy = chain(small_observation).reach.integrate()
    assert dask.is_dask_collection(ds.kernel) and dask.is_dask_collection(lazy.antenna_temperature)


def test_each_pass_over_the_sky_runs_once(small_observation, monkeypatch):
    calls = []
    for name in ("sums", "contributions"):
        real = getattr(operator, name)
        monkeypatch.setattr(
            operator,
            name,
            lambda *args, real=real, name=name, **more: calls.append(name) or real(*args, **more),
        )
    chain(small_observation).compute()
    assert sorted(calls) == ["contributions", "sums", "sums"]


def test_a_cluster_of_processes_gives_the_same_kernel(small_observation):
    from distributed import Client

    ds = chain(small_observation)
    local = ds.compute()
    with Client(n_workers=2, threads_per_worker=1, processes=True, dashboard_address=None, host="127.0.0.1"):
        xr.testing.assert_allclose(ds.compute(), local)


def test_partitioning_again_or_after_a_selection_equals_a_fresh_chain(small_observation):
    fresh = small_observation.isel(lst=slice(2, None))
    expected = fresh.reach.partition("beam-hierarchical", 6).reach.kernel()
    used = small_observation.reach.partition("sky-recursive", 3).reach.kernel()
    selected = used.reach.select(time=(fresh.time.values[0], None))
    xr.testing.assert_allclose(selected.reach.partition("beam-hierarchical", 6).reach.kernel(), expected)


def test_a_range_of_lst_may_cross_24_hours(small_observation):
    kept = small_observation.reach.select(lst=(23, 1)).lst.values
    assert kept.size == 4 and kept[0] > 23 and kept[-1] < 1


def test_the_model_of_the_kernel_is_the_simulation_when_regions_are_uniform(small_observation):
    index = "pixel", np.where(small_observation.spectral_index > 2.8, 2.9, 2.6)
    ds = small_observation.assign(spectral_index=index).reach.simulate(SIGNAL, resolved=True)
    ds = ds.reach.partition("linear", 2).reach.kernel()
    power_laws = (ds.freq / ds.reference_freq) ** -xr.DataArray([2.6, 2.9], dims="region")
    signal = -0.155 * np.exp(-0.5 * ((ds.freq - 85) / 15) ** 2)
    model = (ds.kernel * power_laws).sum("region") + ds.offset + ds.sky_fraction * signal
    np.testing.assert_allclose(model, ds.antenna_temperature, atol=5e-5, rtol=0)


@pytest.mark.parametrize("resolved", [False, True])
def test_noise_has_its_level_in_each_value_returned(small_observation, resolved):
    noisy = [small_observation.reach.simulate(noise=0.5, seed=seed, resolved=resolved) for seed in range(8)]
    assert np.std([ds.antenna_temperature - ds.foreground_temperature for ds in noisy]) == pytest.approx(
        0.5, rel=0.1
    )


@pytest.mark.parametrize("keep_attrs", [True, False])
def test_every_step_survives_netcdf_and_goes_on_from_there(small_observation, tmp_path, keep_attrs):
    steps = [
        lambda ds: ds.reach.simulate(SIGNAL, 0.025, seed=0, resolved=True),
        lambda ds: ds.reach.importance("horizon"),
        lambda ds: ds.reach.partition("beam-recursive", 1),
        lambda ds: ds.reach.bin(lst=1, freq=8),
        lambda ds: ds.reach.kernel(),
        lambda ds: ds.reach.integrate(),
    ]
    direct = stored = small_observation
    with xr.set_options(keep_attrs=keep_attrs):
        for number, step in enumerate(steps):
            stored.to_netcdf(tmp_path / f"{number}.nc")
            stored = step(pickle.loads(pickle.dumps(xr.load_dataset(tmp_path / f"{number}.nc"))))
            direct = step(direct)
    xr.testing.assert_allclose(stored, direct)
    assert stored.cf["healpix_index"].name == "pixel" and stored.cf["radiation_frequency"].units == "MHz"
    assert stored.cf.grid_mapping_names == {"healpix": ["healpix"]}
    assert stored.kernel.units == stored.antenna_temperature.units == "K"


@given(st.integers(0, 1000), st.integers(1, 24), st.sampled_from(sorted(boundaries.SCHEMES)))
def test_edges_rise_and_span_the_map(seed, count, name):
    rng = np.random.default_rng(seed)
    index = rng.normal(2.8, 0.1, 3000)
    edges = boundaries.edges_of(
        boundaries.SCHEMES[name], boundaries.distribution(index, rng.random(3000)), count
    )
    assert edges.size == count + 1 and (np.diff(edges) > 0).all()
    assert (edges[0], edges[-1]) == (index.min(), index.max())


@given(st.integers(0, 1000), st.integers(1, 20))
def test_recursive_partitions_are_nested(seed, count):
    cdf = boundaries.distribution(np.random.default_rng(seed).gamma(3, size=2000))
    assert set(boundaries.recursive(cdf, count)) < set(boundaries.recursive(cdf, count + 1))


@given(st.floats(1.5, 3), st.floats(0.01, 2), st.floats(20, 200))
def test_the_polynomial_is_the_power_law(low, span, freq):
    x, index = np.array([freq, 250]) / 230, np.linspace(low, low + span, 50)
    coefficients, centre, half_width = expand(x, low, low + span)
    values = np.polynomial.polynomial.polyval((index - centre) / half_width, coefficients.T)
    np.testing.assert_allclose(values, x[:, None] ** -index, rtol=1e-8)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda ds: ds.reach.partition("beam-recursiv", 4), "Did you mean 'beam-recursive'"),
        (lambda ds: ds.reach.partition("linear", 0), "whole number of regions"),
        (
            lambda ds: ds.assign(spectral_index=ds.spectral_index.round(1)).reach.partition("linear", 20),
            "cannot fill",
        ),
        (lambda ds: ds.reach.kernel(), "partition"),
        (lambda ds: ds.isel(pixel=slice(100)).reach.simulate(), "pixel axis"),
        (lambda ds: ds.reach.simulate("gaussian"), "needs its values"),
        (lambda ds: ds.reach.select(freq=(10, 20)), "No freq lies"),
        (lambda ds: xr.concat([ds, ds], "lst", data_vars="all").reach.simulate(), "xr21cm.concat"),
        (lambda ds: xr21cm.concat([ds, ds]), "overlap"),
        (lambda ds: xr21cm.observe(ds, ds, "reech", "2019-01-01", "1h"), "Did you mean 'reach'"),
        (lambda ds: xr21cm.observe(ds, ds, "reach", "01/02/2019", "1h"), "ambiguous"),
        (lambda ds: xr21cm.observe(ds, ds, "reach", "2019-01-01", 4), "no unit"),
        (lambda ds: xr21cm.observe(ds, ds, "reach", "2019-01-01", "400d", "1s"), "limit"),
    ],
)
def test_bad_input_names_its_cause(small_observation, action, cause):
    with pytest.raises(xr21cm.InputError, match=cause):
        action(small_observation)


def test_templates_state_their_roles_and_those_of_format_1_are_given_them():
    sky, beam = xr21cm.sky.synthetic(2), xr21cm.beam.gaussian(freq=[60, 61, 62, 63])
    ds = xr21cm.observe(sky, beam, "reach", "2019-01-01", "5min", horizon=10, ground=300, reflectivity=0.2)
    ds = ds.reach.partition("linear", 2).reach.kernel().compute()
    slope = ds.kernel_per_reflectivity
    assert (slope.role, slope.slope_of, slope.slope_in, slope.units) == (
        "factor",
        "kernel",
        "reflectivity",
        "K",
    )
    old = ds.copy(deep=True).assign_attrs(xr21cm_format=1)
    for variable in old.variables.values():
        variable.attrs = {key: each for key, each in variable.attrs.items() if key in ("units", "frame")}
    binned = old.reach.bin(freq=2)
    assert "subchannel" in binned.kernel_per_reflectivity.dims
    assert "subchannel" not in binned.offset_per_reflectivity.dims
    xr.testing.assert_allclose(binned, ds.reach.bin(freq=2))
