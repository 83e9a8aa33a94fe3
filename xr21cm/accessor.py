"""The `.reach` accessor. It stores nothing: each method is a function that takes the Dataset first."""

import importlib
from types import MethodType
from typing import Any

import xarray as xr


class _Forward:
    """The function of this attribute's name in `module`, imported on first use, with its own docstring."""

    def __init__(self, module: str) -> None:
        self.module = f"xr21cm.{module}"

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, accessor: "Reach | None", owner: type) -> Any:
        function = getattr(importlib.import_module(self.module), self.name)
        return function if accessor is None else MethodType(function, accessor._ds)


@xr.register_dataset_accessor("reach")
class Reach:
    """The steps from an observation to a validated posterior. Those before `fit` are lazy."""

    def __init__(self, ds: xr.Dataset) -> None:
        self._ds = ds

    select = _Forward("spectra.selection")
    bin = _Forward("spectra.binning")
    integrate = _Forward("spectra.binning")
    simulate = _Forward("simulation.simulation")
    correct_chromaticity = _Forward("forward.chromaticity")
    importance = _Forward("forward.partition")
    index_cdf = _Forward("forward.partition")
    partition = _Forward("forward.partition")
    partition_amplitude = _Forward("forward.partition")
    kernel = _Forward("forward.partition")

    fit = _Forward("fitting.fit")
    problem = _Forward("fitting.outside")

    correct = _Forward("fitting.correction")
    bias = _Forward("fitting.emulation")

    summary = _Forward("fitting.export")
    to_anesthetic = _Forward("fitting.export")
    to_arviz = _Forward("fitting.export")
    to_polychord = _Forward("fitting.export")

    validate = _Forward("study.validation")
    sweep = _Forward("study.sweeps")
    average_models = _Forward("study.mixture")
    search_partition = _Forward("study.search")
    sky_map = _Forward("study.maps")
    to_fits = _Forward("study.maps")

    plot_beam = _Forward("plots.inputs")
    plot_sky = _Forward("plots.inputs")
    plot_importance = _Forward("plots.inputs")
    plot_cdf = _Forward("plots.inputs")
    plot_regions = _Forward("plots.inputs")
    plot_kernel = _Forward("plots.inputs")
    plot_corner = _Forward("plots.corner")
    plot_signal = _Forward("plots.spectra")
    plot_residuals = _Forward("plots.spectra")
    plot_validation = _Forward("plots.spectra")
    plot_evidence = _Forward("plots.tables")
    plot_indices = _Forward("plots.tables")
    plot_summary = _Forward("plots.tables")
    plot_bias = _Forward("plots.emulation")
    plot_consistency = _Forward("plots.emulation")
    plot_emulator = _Forward("plots.emulation")
