import dask
import matplotlib.pyplot as plt
import numpy as np
import pytest
import skrf
import xarray as xr

import xr21cm
from xr21cm import InputError, receiver


def test_weights_follow_the_radiometer_equation(sky, simulated, solution):
    ds = simulated.raw.reach.calibrate(solution, integration_time="100s")
    quiet = receiver.simulate(sky, seed=1, integration_time="9000 days").raw.reach.calibrate(solution)
    score = (ds.antenna_temperature - quiet.antenna_temperature) * np.sqrt(ds.weight) / ds.noise_level
    assert score.coarsen(freq=100, boundary="trim").std().mean("lst").to_numpy() == pytest.approx(1, abs=0.12)
    assert abs(float(score.mean())) < 0.04


def test_calibrating_and_flagging_are_lazy(simulated, solution):
    def refuse(*args, **options):
        raise AssertionError("computed")

    raw = simulated.raw.assign(switch_ratio=simulated.raw.switch_ratio.chunk(lst=7, freq=100))
    with dask.config.set(scheduler=refuse):
        lazy = raw.reach.calibrate(solution).reach.flag()
    xr.testing.assert_allclose(lazy.compute(), simulated.raw.reach.calibrate(solution).reach.flag())


def test_results_survive_plain_netcdf(simulated, solution, tmp_path):
    solution.to_netcdf(tmp_path / "solution.nc")
    ds = simulated.raw.reach.calibrate(xr.load_dataset(tmp_path / "solution.nc"))
    ds.to_netcdf(tmp_path / "night.nc")
    again = xr.load_dataset(tmp_path / "night.nc").reach.calibrate(solution)
    xr.testing.assert_allclose(again, ds)


def test_modes_reach_the_observation_and_its_bins(simulated, solution, tmp_path):
    ds = simulated.raw.reach.calibrate(solution).isel(freq=slice(40))
    for k, half in enumerate((slice(12), slice(12, None))):
        xr21cm.write_netcdf(ds.isel(lst=half), tmp_path / f"night{k}.nc")
    data = xr21cm.spectra.read(tmp_path / "night*.nc", site="reach")
    observed = xr21cm.observe(xr21cm.sky.synthetic(4), xr21cm.beam.gaussian(), data=data)

    def mode(each):
        return (each.calibration_gain * each.antenna_temperature + each.calibration_offset).isel(
            calibration_mode=0
        )

    moved = observed.assign(antenna_temperature=observed.antenna_temperature + mode(observed))
    binned, moved = (each.reach.bin(lst=1, freq=1) for each in (observed, moved))
    np.testing.assert_allclose(
        moved.antenna_temperature - binned.antenna_temperature, mode(binned), rtol=2e-3, atol=2e-3
    )


def test_losses_are_undone_and_their_errors_carried(sky, solution):
    one = sky.isel(lst=0)

    def calibrated(balun, cable, **options):
        seen = cable * (balun * one.antenna_temperature + (1 - balun) * 280) + (1 - cable) * 310
        raw = receiver.simulate(
            one.assign(antenna_temperature=seen), seed=1, integration_time="9000 days"
        ).raw
        return raw.reach.calibrate(solution, losses={"balun": (0.9, 280), "cable": (0.95, 310)}, **options)

    right = calibrated(0.9, 0.95)
    exact = calibrated(0.9, 0.95, loss_error=0)
    added = (right.calibration_gain**2).sum("calibration_mode") - (exact.calibration_gain**2).sum(
        "calibration_mode"
    )
    assert float(added.mean()) == pytest.approx(1.1 * ((0.01 / 0.9) ** 2 + (0.005 / 0.95) ** 2), rel=0.02)
    np.testing.assert_allclose(right.antenna_temperature, one.antenna_temperature, rtol=4e-3)
    modes = (right.calibration_gain * right.antenna_temperature + right.calibration_offset).to_numpy()
    for wrong in calibrated(0.89, 0.95), calibrated(0.9, 0.945):
        change = (wrong.antenna_temperature - right.antenna_temperature).to_numpy()
        precision = np.linalg.inv(modes @ modes.T + 1e-4 * np.eye(change.size))
        assert change @ precision @ change < 1.3


def test_a_two_ports_gain_matches_scikit_rf():
    freq = np.linspace(50, 200, 31)
    band = skrf.Frequency.from_f(freq, unit="MHz")
    cable = receiver.coax(freq, 3.0)
    line = skrf.media.Coaxial(
        band, z0_port=50, Dint=0.919e-3, Dout=2.985e-3, epsilon_r=2.05, tan_delta=2e-4
    ).line(3, "m")
    np.testing.assert_allclose(cable.s21, line.s[:, 1, 0], atol=1e-3)
    # A lopsided network, so that the ports cannot be confused.
    medium = skrf.media.DefinedGammaZ0(band)
    network = medium.resistor(20) ** line
    ports = xr.Dataset(
        {f"s{i + 1}{j + 1}": ("freq", network.s[:, i, j]) for i, j in np.ndindex(2, 2)}, {"freq": freq}
    )
    source = xr.DataArray(np.full(31, 0.2 + 0j), {"freq": freq})
    seen = receiver.embed(source, ports)
    np.testing.assert_allclose(seen, (network.flipped() ** medium.load(0.2)).s[:, 0, 0], atol=1e-9)
    np.testing.assert_allclose(receiver.deembed(seen, ports), source, atol=1e-9)
    # A 75-ohm source behind 20 ohms in series offers 75 / 95 of its power.
    resistor = ports.copy(
        data={f"s{i + 1}{j + 1}": medium.resistor(20).s[:, i, j] for i, j in np.ndindex(2, 2)}
    )
    np.testing.assert_allclose(receiver.available_gain(resistor, receiver.embed(source, resistor)), 75 / 95)


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda raw: raw.drop_vars("s11"), {}, "no s11"),
        (lambda raw: raw.assign_coords(freq=raw.freq + 20), {}, "solution only 50 to 150"),
        (
            lambda raw: raw.assign(s11=raw.s11 * xr.DataArray(np.linspace(1, 0.9, 24), dims="lst")),
            {},
            "along lst",
        ),
        (lambda raw: raw, {"losses": {"balun": (-0.2, 290)}}, "not dB"),
        (lambda raw: raw, {"losses": {"balun": (0.99, 20)}}, "in K"),
    ],
)
def test_mismatched_raw_data_are_refused(simulated, solution, spoil, options, message):
    with pytest.raises(InputError, match=message):
        spoil(simulated.raw).reach.calibrate(solution, **options)


def test_figures_show_the_data(sky, solution):
    ds = receiver.simulate(sky, seed=1, rfi=0.02).raw.reach.calibrate(solution).reach.flag()
    np.testing.assert_array_equal(solution.reach.plot_solution().axes[3].lines[0].get_ydata(), solution.t_cos)
    titles = [ax.get_title() for ax in solution.reach.plot_closure().axes if ax.get_visible()]
    assert titles == solution["load"].to_numpy().tolist()
    flags = ds.reach.plot_waterfall().axes[0].collections[1].get_array()
    np.testing.assert_array_equal(flags.T, ds.weight == 0)
    assert (
        ds.isel(lst=0).reach.plot_waterfall().axes[0].lines[0].get_xdata().size
        == (ds.weight[:, 0] == 0).sum()
    )
    plt.close("all")
