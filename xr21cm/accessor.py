"""The `.reach` accessor. It stores nothing: each method is a function that takes the Dataset first."""

import importlib
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any

import xarray as xr


class _Lazy:
    """A dotted name. As a class attribute it is the function of that name, imported on first use."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> "_Lazy":
        if name.startswith("_"):
            raise AttributeError(name)
        return _Lazy(f"{self._path}.{name}")

    def __get__(self, accessor: "Reach | None", owner: type) -> Callable[..., object]:
        module, _, name = self._path.rpartition(".")
        function = getattr(importlib.import_module(module), name)
        return function if accessor is None else MethodType(function, accessor._ds)


# Editors and type checkers see the real functions, and a base class that may stand for their Dataset.
_Base: Any = object
if TYPE_CHECKING:
    import xr21cm.fitting.correction
    import xr21cm.fitting.emulation
    import xr21cm.fitting.export
    import xr21cm.fitting.fit
    import xr21cm.fitting.outside
    import xr21cm.forward.chromaticity
    import xr21cm.forward.partition
    import xr21cm.planning.advice
    import xr21cm.planning.forecast
    import xr21cm.plots.astrophysics
    import xr21cm.plots.budget
    import xr21cm.plots.corner
    import xr21cm.plots.emulation
    import xr21cm.plots.inputs
    import xr21cm.plots.planning
    import xr21cm.plots.receiver
    import xr21cm.plots.spectra
    import xr21cm.plots.tables
    import xr21cm.receiver.calibration
    import xr21cm.simulation.simulation
    import xr21cm.spectra.binning
    import xr21cm.spectra.flagging
    import xr21cm.spectra.selection
    import xr21cm.study.maps
    import xr21cm.study.mixture
    import xr21cm.study.prediction
    import xr21cm.study.search
    import xr21cm.study.sweeps
    import xr21cm.study.validation
    import xr21cm.uncertainty.modes
else:
    xr21cm = _Lazy("xr21cm")


class Reach(_Base):
    """The steps from an observation to a validated posterior. Those before `fit` are lazy.

    `Reach(ds)` is `ds.reach`, in the form whose methods a type checker can see.
    """

    def __init__(self, ds: xr.Dataset) -> None:
        self._ds = ds

    calibrate = xr21cm.receiver.calibration.calibrate
    flag = xr21cm.spectra.flagging.flag
    select = xr21cm.spectra.selection.select
    bin = xr21cm.spectra.binning.bin
    integrate = xr21cm.spectra.binning.integrate
    simulate = xr21cm.simulation.simulation.simulate
    correct_chromaticity = xr21cm.forward.chromaticity.correct_chromaticity
    importance = xr21cm.forward.partition.importance
    index_cdf = xr21cm.forward.partition.index_cdf
    partition = xr21cm.forward.partition.partition
    partition_amplitude = xr21cm.forward.partition.partition_amplitude
    kernel = xr21cm.uncertainty.modes.kernel

    fit = xr21cm.fitting.fit.fit
    problem = xr21cm.fitting.outside.problem

    correct = xr21cm.fitting.correction.correct
    bias = xr21cm.fitting.emulation.bias

    summary = xr21cm.fitting.export.summary
    to_anesthetic = xr21cm.fitting.export.to_anesthetic
    to_arviz = xr21cm.fitting.export.to_arviz
    to_polychord = xr21cm.fitting.export.to_polychord

    forecast = xr21cm.planning.forecast.forecast
    limits = xr21cm.planning.advice.limits
    schedule = xr21cm.planning.advice.schedule

    validate = xr21cm.study.validation.validate
    sweep = xr21cm.study.sweeps.sweep
    average_models = xr21cm.study.mixture.average_models
    search_partition = xr21cm.study.search.search_partition
    predict = xr21cm.study.prediction.predict
    sky_map = xr21cm.study.maps.sky_map
    to_fits = xr21cm.study.maps.to_fits

    plot_solution = xr21cm.plots.receiver.plot_solution
    plot_closure = xr21cm.plots.receiver.plot_closure
    plot_waterfall = xr21cm.plots.receiver.plot_waterfall
    plot_beam = xr21cm.plots.inputs.plot_beam
    plot_sky = xr21cm.plots.inputs.plot_sky
    plot_importance = xr21cm.plots.inputs.plot_importance
    plot_cdf = xr21cm.plots.inputs.plot_cdf
    plot_regions = xr21cm.plots.inputs.plot_regions
    plot_kernel = xr21cm.plots.inputs.plot_kernel
    plot_corner = xr21cm.plots.corner.plot_corner
    plot_data = xr21cm.plots.spectra.plot_data
    plot_signal = xr21cm.plots.spectra.plot_signal
    plot_residuals = xr21cm.plots.spectra.plot_residuals
    plot_validation = xr21cm.plots.spectra.plot_validation
    plot_false_alarms = xr21cm.plots.budget.plot_false_alarms
    plot_sky_error = xr21cm.plots.budget.plot_sky_error
    plot_evidence = xr21cm.plots.tables.plot_evidence
    plot_indices = xr21cm.plots.tables.plot_indices
    plot_summary = xr21cm.plots.tables.plot_summary
    plot_history = xr21cm.plots.astrophysics.plot_history
    plot_neutral_fraction = xr21cm.plots.astrophysics.plot_neutral_fraction
    plot_uvlf = xr21cm.plots.astrophysics.plot_uvlf
    plot_forecast = xr21cm.plots.planning.plot_forecast
    plot_limits = xr21cm.plots.planning.plot_limits
    plot_bias = xr21cm.plots.emulation.plot_bias
    plot_consistency = xr21cm.plots.emulation.plot_consistency
    plot_emulator = xr21cm.plots.emulation.plot_emulator


xr.register_dataset_accessor("reach")(Reach)
