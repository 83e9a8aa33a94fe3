"""Datasets and model keywords as a problem for a sampler."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import numpy as np
import xarray as xr

from xr21cm.components.draft import Draft
from xr21cm.components.measurement import measure
from xr21cm.core.antennas import owners
from xr21cm.core.conventions import ATTRIBUTES
from xr21cm.core.errors import InputError, unknown
from xr21cm.core.quantities import Floats
from xr21cm.core.threads import one_blas_thread
from xr21cm.fitting.antenna import Antenna
from xr21cm.fitting.astrophysics import DATA, implied_model
from xr21cm.fitting.options import ModelOptions, model_options
from xr21cm.forward.budget import has_budget
from xr21cm.models.parameters import Parameter, Registry
from xr21cm.models.priors import prior_choice
from xr21cm.models.terms import Formula
from xr21cm.samplers.problem import Block, Problem, Transform

MAX_PARAMETERS = 300
_RESERVED = ("antenna", "bound", "draw", "galaxy_bin", "healpix", "parameter", "point", "term")


class Part(Protocol):
    """One data set of a fit."""

    @property
    def block(self) -> Any:
        """Its likelihood."""

    @property
    def owner(self) -> int | None:
        """Its position among several antennas."""

    def describe(
        self, draws: Mapping[str, Floats], best_features: Any
    ) -> xr.Dataset | list[tuple[int | None, xr.Dataset]]:
        """Its share of the posterior Dataset. A part that holds several antennas gives each owner's."""

    def misfits(self, posterior: xr.Dataset) -> Iterator[str]:
        """A message for each way in which the model fails to describe its data."""


@dataclass(frozen=True)
class _OtherData:
    """The part of a component that brings data of its own."""

    block: Block
    name: str
    owner: None = None

    def describe(self, draws: Mapping[str, Floats], best_features: Any) -> xr.Dataset:
        return xr.Dataset(
            {f"{self.name}_{name}": ("draw", each, {"units": "1"}) for name, each in draws.items()}
        )

    def misfits(self, posterior: xr.Dataset) -> Iterator[str]:
        """A bare likelihood has no residuals to judge."""
        return iter(())


@dataclass(frozen=True)
class Model:
    """A sampler's problem, with the names and the data behind it."""

    problem: Problem
    parameters: list[Parameter]
    parts: list[Part]
    options: ModelOptions
    antennas: list[Antenna]

    @property
    def labels(self) -> list[str]:
        """The name of each of the sampler's coordinates."""
        return [label for each in self.parameters if each.free for label in each.labels]


def _sorted(datasets: Sequence[xr.Dataset]) -> tuple[list[xr.Dataset], list[xr.Dataset]]:
    """The spectra, and the other astrophysical data. One Dataset may hold several kinds."""
    if not datasets or not all(isinstance(ds, xr.Dataset) for ds in datasets):
        raise InputError(
            "Give a Dataset to fit, or a list of them. astro.spectrum_data, astro.uvlf_data and "
            "astro.optical_depth_data make them from arrays."
        )
    spectra = [ds for ds in datasets if "antenna_temperature" in ds or not set(DATA) & set(ds)]
    return spectra, [ds for ds in datasets if set(DATA) & set(ds)]


def as_list(data: Any) -> list[Any]:
    """One Dataset or several, as a list."""
    return [data] if isinstance(data, xr.Dataset | xr.DataArray) else list(data)


def implied_keywords(datasets: Sequence[xr.Dataset], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """`keywords`, with the defaults that suit astrophysical data where none were given."""
    spectra, others = _sorted(datasets)
    bare = all(ds.get("antenna_temperature", ds).attrs.get("foreground") == "none" for ds in spectra)
    implied: dict[str, Any] = {"signal": "astro"} if bare or others or keywords.get("ingredients") else {}
    if bare:
        known = all("noise_level" in ds.variables for ds in spectra)
        implied |= {"foreground": None, "noise_model": "known" if known else "gaussian"}
    implied |= keywords
    return implied | implied_model(datasets, implied)


def model_for(data: Any, keywords: Mapping[str, Any]) -> Model:
    """The model of a user's data and keywords."""
    datasets = as_list(data)
    return build_model(datasets, model_options(**implied_keywords(datasets, keywords)))


def build_model(datasets: Sequence[xr.Dataset], options: ModelOptions) -> Model:
    """Compute what the likelihood needs, and lay out the parameters."""
    spectra, others = _sorted(datasets)
    spectra = options.stated(spectra)
    measurements, choice = [measure(ds) for ds in spectra], prior_choice(options.priors)
    uncertain = any(map(has_budget, spectra))
    components = options.under_budget if uncertain else options.parts
    channels = [each.freq for each in measurements]
    band = min(map(np.min, channels), default=np.inf), max(map(np.max, channels), default=-np.inf)
    registry = Registry(choice.named, choice.paper, band)
    with jax.enable_x64(True), one_blas_thread():
        for each in components:
            each.check(measurements)
        antennas = [
            Antenna(Draft(each, measurements, registry, owner), components)
            for each, owner in zip(measurements, owners(len(measurements)), strict=True)
        ]
        if uncertain:
            from xr21cm.fitting.uncertain import UncertainAntennas

            parts: list[Part] = [UncertainAntennas(antennas, registry)]
        else:
            parts = [each.finished() for each in antennas]
        if others:
            from xr21cm.fitting import galaxies

            parts.append(galaxies.build(others, options, registry, alone=not spectra))
        parts += [
            _OtherData(block, each.name) for each in options.parts if (block := each.other_data(registry))
        ]
        parameters = registry.ordered()
        names = list(dict.fromkeys(each.name for each in parameters))
        for name in registry.overrides.keys() - set(names) - registry.taken:
            raise unknown("parameter", name, names)
        if taken := set(names) & {*ATTRIBUTES, *_RESERVED}:
            raise InputError(f"The posterior uses the names {sorted(taken)} itself. Rename those parameters.")
        return Model(
            jax.device_put(_problem(parameters, parts, bool(others))), parameters, parts, options, antennas
        )


def _problem(parameters: list[Parameter], parts: list[Part], costly: bool) -> Problem:
    transforms, counts = [], {"inner": 0, "outer": 0, "noise": 0}
    for each in parameters:
        shape = (len(each.priors),) if each.dim else ()
        shapes = [prior.shape for prior in each.priors if not isinstance(prior, int | float)]
        if not shapes:
            transforms.append(Transform(np.array(each.priors, float).reshape(shape), None, each.key, None))
            continue
        location, scale, shift = (
            np.reshape([own[k] for own in shapes], shape).astype(float) for k in (0, 1, 4)
        )
        transforms.append(Transform(location, scale, each.key, sum(counts.values()), *shapes[0][2:4], shift))
        counts[each.role] += len(shapes)
    dimension = sum(counts.values())
    if not 0 < dimension <= MAX_PARAMETERS:
        raise InputError(
            f"The model has {dimension} free parameters. A fit takes from 1 to {MAX_PARAMETERS}."
        )
    blocks = tuple(part.block for part in parts)
    leaves = jax.tree.leaves(blocks, is_leaf=lambda node: isinstance(node, Formula))
    formulas = [each for each in leaves if isinstance(each, Formula)]
    differentiable = all(each.differentiable for each in formulas)
    costly = costly or any(each.costly for each in formulas)
    costly = (costly or not differentiable) and counts["outer"] > 0
    return Problem(
        tuple(transforms), blocks, dimension, counts["inner"], counts["noise"], differentiable, costly
    )
