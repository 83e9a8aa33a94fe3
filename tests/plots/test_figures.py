"""Each figure shows the Dataset's own numbers, in the right place."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from matplotlib.colors import to_hex
from matplotlib.text import Text

import xr21cm
from xr21cm.plots.style import BLUE, RED


def texts(figure):
    return " | ".join(each.get_text() for each in figure.findobj(Text))


def test_a_beam_that_leans_north_is_drawn_toward_north():
    theta, phi = np.arange(0, 181, 5.0), np.arange(0, 360, 10.0)
    power = (1 + np.outer(np.sin(np.radians(theta)), np.sin(np.radians(phi))))[None]
    ax = xr21cm.beam.from_grid(power, freq=[80], theta=theta, phi=phi).reach.plot_beam().axes[0]
    mesh = ax.collections[0]
    row, column = np.unravel_index(mesh.get_array().argmax(), mesh.get_array().shape)
    angle = mesh.get_coordinates()[row, column : column + 2, 0].mean()
    assert ax.get_xticklabels()[np.abs(ax.get_xticks() - angle).argmin()].get_text() == "N"
    assert ax.get_title() == "80 MHz"


def test_maps_put_the_galactic_centre_in_the_middle_and_name_their_sky(observation):
    figure = observation.reach.plot_sky()
    image = figure.axes[0].images[0].get_array()
    np.testing.assert_allclose(np.unravel_index(image.argmax(), image.shape), [160, 320], atol=25)
    assert "synthetic" in figure.get_suptitle()


def test_importance_maps_leave_out_what_never_rises(observation):
    axes = observation.reach.plot_importance().axes[:3]
    assert [ax.get_title().split()[0] for ax in axes] == ["horizon", "sky", "beam"]
    assert 0.3 < (axes[0].images[0].get_array() < 1e-4).mean() < 0.5


def test_cdf_regions_and_kernel_show_the_partition(model):
    ax = model.reach.plot_cdf("beam").axes[0]
    edges = np.unique(model.region_bounds)
    np.testing.assert_allclose([line[0, 0] for line in ax.collections[0].get_segments()], edges)
    shares = model.importance.groupby(model.region_index).sum().cumsum()
    np.testing.assert_allclose(np.interp(edges[1:], *ax.lines[1].get_data()), shares, atol=0.03)
    figure = model.reach.plot_regions()
    assert set(figure.axes[0].images[0].get_array().compressed()) == {0, 1, 2}
    assert all(f"{edge:.3f}" in texts(figure) for edge in edges)
    drawn = [line.get_ydata() for line in model.reach.plot_kernel().axes[0].lines]
    np.testing.assert_allclose(drawn, model.kernel.mean("lst").transpose("region", "freq"))


def test_contours_hold_95_and_68_percent_and_leave_the_random_stream_alone():
    x, y = np.random.default_rng(0).standard_normal((2, 4095))
    ds = xr.Dataset({"x": ("draw", x), "y": ("draw", y), "true_x": 9.0}, attrs={"parameters": "x y"})
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    ax = ds.reach.plot_corner(others=[ds.assign(y=ds.y - 20)]).axes[0]
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    outer, inner = (np.hypot(*path.vertices.T).max() for path in ax.collections[0].get_paths())
    assert [outer, inner] == pytest.approx(np.sqrt(-2 * np.log([0.05, 0.32])), rel=0.15)
    assert ax.get_xlim()[1] >= 9 and ax.get_ylim()[0] < -22 and ax.get_ylim()[1] > 2


def test_corner_shows_the_truths_of_whatever_the_parameters_are(validated):
    renamed = validated.rename(amplitude="f_esc", true_amplitude="true_f_esc")
    renamed.attrs["parameters"] = validated.attrs["parameters"].replace("amplitude", "f_esc")
    renamed["f_esc"] = renamed.f_esc.assign_attrs(scale="log", units="1")
    ax = renamed.reach.plot_corner(["f_esc", "centre"]).axes[0]
    np.testing.assert_allclose([line.get_xydata()[0] for line in ax.lines], [[np.log10(0.2), 0], [0, 85]])
    assert ax.get_xlim()[0] < np.log10(0.2)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("log10 f_esc", "centre [MHz]")
    assert {ax.get_xlabel() for ax in validated.reach.plot_corner("beta").axes} == {
        "",
        "beta_0",
        "beta_1",
        "beta_2",
    }


def test_signal_and_residuals(validated):
    median, injected = validated.reach.plot_signal().axes[0].lines
    np.testing.assert_allclose(median.get_ydata(), validated.signal_temperature.median("draw"), atol=1e-6)
    np.testing.assert_array_equal(injected.get_ydata(), validated.true_signal_temperature)
    residual = validated.reach.plot_residuals().axes[0].lines[-1].get_ydata()
    np.testing.assert_allclose(residual, validated.antenna_temperature - validated.model_temperature)


def test_each_antenna_of_a_joint_fit_has_its_own_channels(validated):
    ds = validated[["signal_temperature", "noise_level"]].reset_coords(drop=True)
    parts = [ds, ds.isel(freq=slice(5))]
    joint = xr.merge(
        [each.rename({name: f"{name}_{k}" for name in ds.variables}) for k, each in enumerate(parts)]
    )
    lines = joint.reach.plot_signal(antenna=1, others=[validated]).axes[0].lines
    assert [line.get_xdata().size for line in lines] == [5, 31]


def test_resolved_residuals_leave_flagged_values_out():
    data = xr.DataArray([[1.0, 3], [2, 1e9]], {"freq": [50.0, 60], "lst": [23.5, 0.5]})
    ds = xr.Dataset({"antenna_temperature": data, "model_temperature": 0 * data, "weight": 1.0 * (data < 9)})
    image, mean = ds.reach.plot_residuals().axes[:2]
    assert mean.lines[-1].get_ydata().tolist() == [2, 2]
    assert image.collections[0].get_array().count() == 3


def test_validation_panels_are_red_where_a_test_fails(validated):
    good = validated.assign(status="passed", log_bayes_null=-1.0, residual_quantile=0.5)
    bad = good.assign(status="flagged", log_bayes_null=2.0)
    axes = good.reach.plot_validation(others={"bad": bad}).axes
    colours = [to_hex(ax.lines[-1 if k > 3 else 0].get_color()).upper() for k, ax in enumerate(axes)]
    assert colours == [BLUE, RED, BLUE, RED, BLUE, BLUE]


def test_tables_are_drawn_by_window_and_text_stays_text(swept):
    status = xr.DataArray([["passed"], ["flagged"]], dims=("scheme", "n"))
    tables = [swept.assign(status=status), swept.assign(status=status[::-1])]
    joined = xr.concat(tables, "window").assign_coords(window=[r"$\broken{$", "second"])
    settings = dict(matplotlib.rcParams)
    summary = joined.reach.plot_summary()
    summary.canvas.draw()
    assert [ax.collections[2].get_offsets().tolist() for ax in summary.axes[:2]] == [[[0, 1]], [[0, 0]]]
    drawn = [line.get_ydata() for line in joined.reach.plot_evidence().axes[1].lines]
    np.testing.assert_array_equal(drawn, swept.log_evidence)
    ax, cell = joined.reach.plot_indices().axes[3], swept.sel(scheme="beam-recursive", n=3)
    assert ax.get_title() == "second, beam-recursive"
    np.testing.assert_allclose([bar.get_bbox().intervaly for bar in ax.patches], cell.region_bounds)
    np.testing.assert_allclose([line.get_ydata().astype(float) for line in ax.lines], cell.beta_mean)
    assert dict(matplotlib.rcParams) == settings


def test_a_plot_of_the_wrong_dataset_says_what_to_call(observation, validated, swept):
    for call, message in [
        (observation.reach.plot_kernel, r"\.reach\.kernel\(\)"),
        (observation.reach.plot_corner, r"\.reach\.fit\(\)"),
        (observation.reach.plot_summary, r"\.reach\.sweep\(\)"),
        (swept.reach.plot_validation, "Select one"),
        (lambda: swept.reach.plot_indices(n=9), "no model with n=9"),
        (lambda: observation.reach.plot_beam(400), "spans 50 to 200"),
        (lambda: validated.reach.plot_corner("center"), "Did you mean 'centre'"),
    ]:
        with pytest.raises(xr21cm.InputError, match=message):
            call()


def test_the_data_are_drawn_with_their_model_and_a_true_redshift_axis(validated):
    figure = validated.reach.plot_data()
    top, bottom = figure.axes
    data, model = (line.get_ydata() for line in top.lines)
    np.testing.assert_allclose([data, model], [validated.antenna_temperature, validated.model_temperature])
    median, _, points = (line.get_ydata() for line in bottom.lines)
    np.testing.assert_allclose(points - median, data - model, atol=1e-9)
    figure.canvas.draw()
    (redshift,) = top.child_axes
    z = np.array([float(each.get_text()) for each in redshift.get_xticklabels()])
    places = [
        ax.get_xaxis_transform().transform(np.c_[x, x]) for ax, x in [(redshift, z), (top, 1420.4 / (1 + z))]
    ]
    assert z.size >= 5
    np.testing.assert_allclose(places[0][:, 0], places[1][:, 0], atol=0.01)


def test_no_figure_names_a_file(observation):
    named = observation.assign(sky_temperature=observation.sky_temperature.assign_attrs(source="my_map.fits"))
    assert "my_map" not in texts(named.reach.plot_sky())


def test_plots_go_where_the_user_says(model, validated, swept):
    calls = [model.reach.plot_beam, model.reach.plot_regions, validated.reach.plot_corner]
    calls += [validated.reach.plot_validation, swept.reach.plot_summary, validated.reach.plot_signal]
    for call in calls:
        figure, (left, right) = plt.subplots(1, 2)
        figure.suptitle("mine")
        assert call(ax=right) is figure and figure.get_suptitle() == "mine"
        drawn = [ax for ax in figure.axes if ax.has_data()]
        assert drawn and left not in drawn and all(ax.get_position().x0 > 0.5 for ax in drawn)
    assert len(plt.get_fignums()) == len(calls)
    _, axes = plt.subplots(2)
    validated.reach.plot_data(ax=axes)
    assert all(ax.has_data() for ax in axes)
    with pytest.raises(xr21cm.InputError, match="3 x 1 panels, and ax has 2"):
        validated.reach.plot_validation(ax=axes)


def test_stronger_detections_are_darker_and_none_is_white(swept):
    mesh = swept.reach.plot_summary().axes[0].collections[0]
    weak, strong = mesh.to_rgba(np.array([-1e3, 1e3]))[:, :3].mean(axis=1)
    assert strong < 0.3 < weak < 0.9
