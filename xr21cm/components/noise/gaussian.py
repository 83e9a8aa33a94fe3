"""Gaussian noise of deviation noise / sqrt(weight), and the base of every other noise model."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import xarray as xr

from xr21cm.components.base import Component, Stage
from xr21cm.components.draft import Draft
from xr21cm.components.world import World
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.models.noise import GaussianNoise
from xr21cm.models.parameters import Parameter
from xr21cm.models.priors import LogUniform, Prior
from xr21cm.spectra import averaging

NOISE_PRIOR = (1e-5, 1e4)  # K
# Tutt et al. 2026, Table 2, which is for noise of 25 mK. Under a smooth foreground it reaches higher.
PAPER_PRIOR, PAPER_NOISE, PAPER_SMOOTH_FACTOR = (1e-4, 0.1), 0.025, 100


class Law(Protocol):
    """A distribution of SciPy's."""

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Floats: ...

    def cdf(self, x: Floats) -> Floats: ...

    def sf(self, x: Floats) -> Floats: ...


def inside(parameter: Parameter, most: float = np.inf) -> str:
    """The key of a parameter that has a meaning only between 0 and `most`."""
    if parameter.within(0, most).priors[0] in (0, most):
        raise InputError(
            f"The likelihood has no meaning with {parameter.name} fixed at that end. Move it inside."
        )
    return parameter.key


class NoiseModel(Component):
    name, stage = "gaussian", Stage.NOISE

    def level_prior(self, draft: Draft) -> Prior:
        """The prior on the noise at weight 1, stretched to suit other levels and weights."""
        level, weight = draft.measurement.noise_level, draft.measurement.weight
        typical, paper = float(np.sqrt(np.median(weight[weight > 0]))), draft.registry.paper
        low, high = PAPER_PRIOR if paper else NOISE_PRIOR
        if level:
            low, high = (
                min(low, level / 10),
                high * max(1, level / PAPER_NOISE) if paper else max(high, 10 * level),
            )
        else:
            low, high = low * min(typical, 1), high * max(typical, 1)
        smooth = paper and not any(term.variable == "kernel" for term in draft.terms)
        return LogUniform(low, high * (PAPER_SMOOTH_FACTOR if smooth else 1))

    def declare_level(self, draft: Draft) -> str:
        return inside(
            draft.registry.declare("noise", self.level_prior(draft), "noise", units="K", owner=draft.owner)
        )

    def build(self, draft: Draft) -> None:
        weight = draft.measurement.weight[draft.measurement.weight > 0]
        draft.noise = GaussianNoise(np.float64(weight.size), np.log(weight).sum(), self.declare_level(draft))

    def law(self, ds: xr.Dataset, stated: Mapping[str, Any]) -> Law | None:
        """The distribution at level 1, if it is not Gaussian and `stated` or `ds` gives its shape."""
        return None

    def factor(self, ds: xr.Dataset, spectra: xr.DataArray) -> xr.DataArray | float:
        """The noise of each of the `spectra` over its stated level."""
        return 1.0

    def noisy(
        self, ds: xr.Dataset, clean: xr.DataArray, rng: np.random.Generator, stated: Mapping[str, Any]
    ) -> xr.DataArray:
        """`clean` with one draw of noise, at the `noise_level` and the weights of `ds`."""
        law, weight = self.law(ds, stated), averaging.data_weights(ds)
        draws = xr.DataArray(
            law.rvs(size=clean.shape, random_state=rng) if law else rng.standard_normal(clean.shape),
            dims=clean.dims,
        )
        return clean + ds.noise_level.item() * self.factor(ds, clean) * draws / np.sqrt(
            weight.where(weight > 0)
        )

    def simulate(self, world: World) -> None:
        def corrupt(data: xr.DataArray) -> xr.DataArray:
            ds = world.stated.assign(world.truth)
            return self.noisy(ds, data, np.random.default_rng(world.seed), {}) if ds.noise_level else data

        world.corruptions.append(corrupt)


class KnownNoise(NoiseModel):
    """Gaussian noise at the Dataset's `noise_level`."""

    name = "known"

    def level_prior(self, draft: Draft) -> Prior:
        if not draft.measurement.noise_level:
            raise InputError(
                "noise_model='known' needs the errors. Assign noise_level=1 and weight=1/sigma**2, in K."
            )
        return draft.measurement.noise_level
