import argparse

import numpy as np
import pytest
import xarray as xr

from xr21cm import astro, emulator
from xr21cm.cli import train as command
from xr21cm.core.errors import InputError
from xr21cm.emulator import sets
from xr21cm.emulator.trained import to_dataset
from xr21cm.models.priors import LogUniform, Uniform

Z = np.linspace(6, 30, 49)


def trough(z, depth, centre):
    return -depth * np.exp(-((z - centre) ** 2) / 18)


@pytest.fixture(scope="module")
def signals():
    model = astro.wrap(trough, {"depth": LogUniform(20, 200), "centre": (12, 20)}, units="mK", name="toy")
    return emulator.training_set(600, model, z=Z).compute()


@pytest.fixture
def folder(tmp_path, signals):
    inputs = signals[["depth", "centre"]].to_array().values.T
    for part, rows in (("train", slice(500)), ("test", slice(500, None))):
        np.savetxt(tmp_path / f"{part}_data.txt", inputs[rows])
        np.savetxt(tmp_path / f"{part}_labels.txt", 1e3 * signals.signal_temperature.values[rows, ::-1])
    return tmp_path


def run(*words):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args([str(word) for word in words]))


def test_command_learns_a_closed_form_from_a_globalemu_folder(folder, signals, capsys):
    output = folder / "toy.nc"
    run(
        output,
        "--data",
        folder,
        "--z",
        30,
        6,
        49,
        "--names",
        "depth",
        "centre",
        "--logged",
        "depth",
        "--hidden",
        24,
        24,
        "--steps",
        600,
        "--quiet",
    )
    assert "On 100 held-out signals" in capsys.readouterr().out
    trained = emulator.load(output)
    assert isinstance(trained.priors["depth"], LogUniform) and isinstance(trained.priors["centre"], Uniform)
    between = np.linspace(6.2, 29.7, 20)
    np.testing.assert_allclose(
        1e3 * trained({"depth": 111, "centre": 14.5}, z=between), trough(between, 111, 14.5), atol=0.3
    )

    test = signals.isel(model=slice(500, None))
    error = np.sqrt(((trained(test, z=Z) - test.signal_temperature) ** 2).mean("z"))
    assert trained.report.mean_error == pytest.approx(error.mean().item(), rel=1e-2)
    assert trained.report.worst_error == pytest.approx(error.max().item(), rel=1e-2)
    with pytest.raises(InputError, match="--overwrite"):
        run(output)


def test_training_on_noise_stops_early_and_shows_overfitting(signals):
    noise = np.random.default_rng(0).normal(0, 0.01, (100, 8))
    junk = signals.isel(model=slice(100), z=slice(8))
    junk["signal_temperature"] = junk.signal_temperature.copy(data=noise)
    report = emulator.train(junk, [16], steps=500, patience=3).report
    assert report.sizes["step"] == report.validation_history.argmin("step") + 4 < 50
    assert report.overfitting > 1


def test_comparison_prefers_the_network_that_can_bend(signals):
    table = emulator.compare(
        signals, {"straight": {"activation": "linear"}, "bent": {}}, hidden=[12], steps=200
    )
    assert table.mean_error.sel(architecture="bent") < 0.5 * table.mean_error.sel(architecture="straight")
    assert table.weights.values.tolist() == [5 * 12 + 13 * 49] * 2


def test_own_training_sets_are_lazy_and_leave_out_fixed_parameters():
    ds = emulator.training_set(5, "ares", priors={"logN_HI": 21, "f_esc": (0.1, 0.3)})
    assert ds.signal_temperature.chunks and ds.physics == "ares" and "logN_HI" not in ds
    truth = astro.global_signal(ds.assign(logN_HI=21), ds.z, "ares")
    np.testing.assert_allclose(ds.signal_temperature, truth, atol=1e-7)


def test_ranges_shrink_to_a_selection(signals):
    assert sets.ranges(signals)["centre"] == Uniform(12, 20)
    assert sets.ranges(signals.isel(model=signals.centre < 15))["centre"].high < 15


def test_netcdf_sets_are_converted_to_kelvin(tmp_path, signals):
    theirs = signals.assign(signal_temperature=(1e3 * signals.signal_temperature.T).assign_attrs(units="mK"))
    theirs.to_netcdf(tmp_path / "set.nc")
    xr.testing.assert_allclose(emulator.read_set(tmp_path / "set.nc"), signals, atol=1e-7)
    with pytest.raises(InputError, match="not an emulator"):
        emulator.load(tmp_path / "set.nc")


def test_bad_sets_are_named(folder, signals):
    with pytest.raises(InputError, match="z= and names="):
        emulator.read_set(folder)
    with pytest.raises(InputError, match="48 redshifts"):
        emulator.read_set(folder, z=Z[1:], names=["a", "b"])
    with pytest.raises(InputError, match="not finite in model 3"):
        emulator.train(signals.assign(depth=signals.depth.where(np.arange(600) != 3)))
    with pytest.raises(InputError, match="too few"):
        emulator.train(signals.isel(model=slice(20)))


def test_an_emulator_knows_its_ingredients_and_what_it_fixed(tmp_path):
    signals = emulator.training_set(50, ingredients=["dust", "radio"], priors={"logN_HI": 20}, z=[10, 20])
    ranges = {name: astro.priors("radio")[name] for name in sets.parameter_names(signals)}
    assert list(ranges)[-1] == "f_radio" and "logN_HI" not in ranges
    layers = [np.zeros((2 * len(ranges) + 1, 2)), np.ones((3, 2))]
    emulator.TrainedEmulator(to_dataset(layers, "silu", ranges, signals.z.values, signals.attrs)).save(
        tmp_path / "e.nc"
    )
    trained = emulator.load(tmp_path / "e.nc", ingredients=["radio"])
    assert (trained.ingredients, trained.fixed, trained.signal.priors["logN_HI"]) == (
        ("radio",),
        {"logN_HI": 20},
        20,
    )
    assert trained({**astro.FIDUCIAL, "logN_HI": 20}, ingredients=["radio", "scatter"]).size == 2
    with pytest.raises(InputError, match="logN_HI reaches 21"):
        trained(astro.FIDUCIAL)
    with pytest.raises(InputError, match="trained on 'calibrated \\+ radio'"):
        emulator.load(tmp_path / "e.nc", ingredients=[])
