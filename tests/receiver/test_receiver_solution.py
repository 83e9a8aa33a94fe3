import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import xr21cm
from xr21cm import InputError, receiver
from xr21cm.receiver import regression
from xr21cm.receiver.noise_waves import TEMPERATURES, response


def pulls(solution, truth):
    return np.array([(solution[name] - truth[name]) / solution[f"{name}_error"] for name in TEMPERATURES])


@given(st.integers(0, 10**6))
def test_derivatives_match_differences(seed):
    rng = np.random.default_rng(seed)
    curves = np.append([1200, 300, 180, -40, 25] * rng.uniform(0.5, 1.5, 5), rng.normal(0, 0.01, 8))[:, None]
    curves[5:11] = 0
    s11, own = rng.uniform(0, [0.9, 0.3])[:, None] * np.exp(2j * np.pi * rng.random((2, 1)))

    def temperature(values):
        now = response(values, s11, own)
        return now.gain * 1.7 + now.offset

    steps = 1e-6 * np.eye(13)[..., None]
    differences = [(temperature(curves + step) - temperature(curves - step)) / 2e-6 for step in steps]
    found = response(curves, s11, own).derivatives(temperature(curves))
    np.testing.assert_allclose(found, differences, rtol=1e-5, atol=1e-4)


def test_evidence_and_leaving_out_match_dense_algebra():
    rng = np.random.default_rng(0)
    design, data, strength = rng.normal(size=(4, 9, 5)), rng.normal(size=(4, 9)), np.array([1.0, 2.0, 3.0])

    def posterior(loads):
        a, y = design[loads], data[loads]
        families = np.array([0, 0, 1]), np.array([2, 2])
        normal = regression.Normal(a.mT @ a, np.einsum("lb,lbu->lu", y, a), (y**2).sum(), *families)
        return regression.Posterior(normal, strength)

    shared = (design[..., :3] * [1, 1, 2]).reshape(36, 3)
    covariance = shared @ shared.T + np.eye(36)
    for k in range(4):
        covariance[9 * k : 9 * k + 9, 9 * k : 9 * k + 9] += 9 * design[k, :, 3:] @ design[k, :, 3:].T
    expected = stats.multivariate_normal(cov=covariance).logpdf(data.ravel()) + 18 * np.log(2 * np.pi)
    assert posterior([0, 1, 2, 3]).log_evidence() == pytest.approx(expected)
    np.testing.assert_allclose(posterior([0, 1, 2, 3]).without(2)[0], posterior([0, 1, 3]).mean)


def test_a_perfect_receiver_is_recovered(sky):
    exact = receiver.simulate(
        sky, s11_error=0, temperature_error=0, load_time="90000 days", integration_time="90000 days"
    )
    calibrated = exact.raw.reach.calibrate(receiver.solve(exact.loads, temperature_error=0, s11_error=0))
    np.testing.assert_allclose(calibrated.antenna_temperature, sky.antenna_temperature, rtol=5e-5)


@pytest.mark.parametrize("s11_error", [3e-4, 2e-3])
def test_error_modes_account_for_the_error(sky, s11_error):
    one, with_modes, without = sky.isel(lst=0, freq=slice(None, None, 4)), [], []
    for seed in range(6):
        loads, raw, truth = receiver.simulate(one, seed=seed, s11_error=s11_error, integration_time="10h")
        solution = receiver.solve(loads)
        ds = raw.reach.calibrate(solution, integration_time="10h")
        miss = (ds.antenna_temperature - one.antenna_temperature).to_numpy()
        modes = (ds.calibration_gain * ds.antenna_temperature + ds.calibration_offset).to_numpy()
        noise = (ds.noise_level**2 / ds.weight).to_numpy()
        with_modes.append(miss @ np.linalg.solve(modes @ modes.T + np.diag(noise), miss) / miss.size)
        without.append(np.mean(miss**2 / noise))
        assert np.sqrt(np.mean(pulls(solution, truth) ** 2)) < 2.5
    assert 0.7 < np.mean(with_modes) < 1.2
    assert min(without) > 10


def test_the_evidence_counts_the_terms(simulated):
    freq = simulated.loads.freq
    x = (freq.to_numpy() - 100) / 50
    curves = np.zeros((13, freq.size))
    curves[:5] = 1000 + 60 * x**3, 300 + 0 * x, 200 + 9 * x, 30 * x**4, 0 * x + 10
    now = response(curves, simulated.loads.s11.to_numpy(), simulated.loads.receiver_s11.to_numpy())
    ratio = (simulated.loads.temperature.to_numpy()[:, None] - now.offset) / now.gain
    noise = np.random.default_rng(0).normal(0, 2e-5, ratio.shape)
    loads = simulated.loads.assign(switch_ratio=(("load", "freq"), ratio + noise))
    assert receiver.solve(loads).terms.to_numpy().tolist() == [4, 1, 2, 5, 1]
    assert receiver.solve(loads, {"t_sin": 3}).terms.to_numpy().tolist() == [4, 1, 2, 5, 3]


@pytest.mark.parametrize("load", ["hot", "c8open"])
def test_interference_in_a_load_does_not_pull(simulated, solution, load):
    loads = simulated.loads.copy(deep=True)
    ratio = loads.switch_ratio.sel(load=load).data
    ratio[::37] += np.geomspace(1e-3, 1e3, ratio[::37].size)
    ratio[160:185] += 2e-3
    ratio[300] = np.nan
    disturbed = receiver.solve(loads)
    assert np.abs(pulls(disturbed, solution)).max() < 0.7
    assert not disturbed.weight.sel(load=load)[[*range(0, 401, 37), *range(160, 185)]].any()


def test_the_hot_loads_cable_is_allowed_for(simulated, solution):
    loads = simulated.loads
    gain = xr.where(loads["load"] == "hot", 0.97, 1.0) * xr.ones_like(loads.freq)
    behind = loads.assign(temperature=(loads.temperature - (1 - gain.data[:, 0]) * 290) / gain.data[:, 0])
    assert float(abs(receiver.solve(behind).t_ns / solution.t_ns - 1).min()) > 0.02
    allowed = receiver.solve(behind.assign(cable_gain=gain, cable_temperature=290.0))
    np.testing.assert_allclose(allowed.t_ns, solution.t_ns, rtol=1e-6)


def test_closure_is_that_of_a_solution_without_the_load(simulated, solution):
    load = simulated.loads.sel(load="r100")
    again = load.reach.calibrate(receiver.solve(simulated.loads.drop_sel(load="r100")))
    np.testing.assert_allclose(
        again.antenna_temperature - load.temperature, solution.closure.sel(load="r100"), atol=0.03
    )
    assert solution.closure_rms.sel(load="hot").isnull()


def test_order_and_files_do_not_matter(simulated, solution, tmp_path):
    xr21cm.write_netcdf(simulated.loads.isel(freq=slice(None, None, -1)).transpose(), tmp_path / "loads.nc")
    for loads in xr.load_dataset(tmp_path / "loads.nc"), receiver.read(tmp_path / "loads.nc"):
        np.testing.assert_allclose(receiver.solve(loads).t_cos, solution.t_cos, rtol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda ds: ds.isel(load=[0, 1]), "Too few loads"),
        (lambda ds: ds.drop_sel(load="hot"), "hot load is missing"),
        (lambda ds: ds.isel(load=[0, 1, 0, 1]), "Too few distinct loads"),
        (lambda ds: ds.drop_vars("receiver_s11"), "no receiver_s11"),
        (lambda ds: ds.assign(s11=abs(ds.s11)), "phase is lost"),
        (lambda ds: ds.assign(s11=ds.s11 * 2), "must be under 1"),
        (lambda ds: ds.assign(temperature=ds.temperature - 273), "Celsius"),
        (
            lambda ds: ds.assign(temperature=ds.temperature.where(ds["load"] != "r25")),
            "'r25' has temperature",
        ),
        (lambda ds: ds.assign(switch_ratio=1 - ds.switch_ratio), "swapped"),
    ],
)
def test_loads_that_cannot_fix_a_solution_are_refused(simulated, spoil, message):
    with pytest.raises(InputError, match=message):
        receiver.solve(spoil(simulated.loads))


@pytest.mark.filterwarnings("error::xr21cm.MisfitWarning")
def test_swapped_reflections_do_not_pass_in_silence(simulated):
    swapped = simulated.loads.assign(
        s11=(("load", "freq"), simulated.loads.s11.data[[0, 1, 2, 3, 4, 5, 7, 6]])
    )
    with pytest.raises((InputError, xr21cm.MisfitWarning), match="own load's s11"):
        receiver.solve(swapped)


def test_noiseless_loads_with_wrong_reflections_are_solved(sky):
    loads, _, truth = receiver.simulate(sky.isel(lst=0), s11_error=1e-3, load_time="90000 days")
    assert np.abs(pulls(receiver.solve(loads), truth)).max() < 4
