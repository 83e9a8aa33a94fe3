"""One antenna's part of a fit, assembled from the model's components."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import xarray as xr

from xr21cm.components.base import Component
from xr21cm.components.draft import Draft, Draws
from xr21cm.components.noise.law import NoiseLaw
from xr21cm.core.quantities import Floats
from xr21cm.fitting.goodness import goodness_of_fit, misfits

# What a posterior carries over from its input.
_DATA = ("antenna_temperature", "weight", "noise_level")
_SKY = ("sky_temperature", "spectral_index", "spectral_departure", "sky_mode_spectrum", "sky_break")
_REGIONS = ("region_bounds", "index_range", "region_index", "amplitude_bounds", "amplitude_index")


class Antenna:
    """Its likelihood, and what is needed to describe the result."""

    def __init__(self, draft: Draft, components: Sequence[Component]) -> None:
        for each in components:
            each.build(draft)
        self.draft, self.components, self.owner = draft, components, draft.owner

    def finished(self) -> Self:
        """Itself with a likelihood of its own. Under an error budget the antennas share one instead."""
        self.assembled = self.draft.assemble()
        self.block = self.assembled.block
        return self

    def describe(self, draws: Draws, best_features: Any) -> xr.Dataset:
        level = np.sqrt(np.median(draws["square_residual"]) / np.count_nonzero(self.draft.measurement.weight))
        return self.labelled(draws, self.draft.fixed + self.assembled.spectra(best_features, float(level)))

    def labelled(self, draws: Draws, model: Floats) -> xr.Dataset:
        """The data, their best (channel, time) `model`, its goodness and each component's results."""
        measurement, count = self.draft.measurement, np.count_nonzero(self.draft.measurement.weight)
        names = map(str, measurement.ds.data_vars)
        kept = [name for name in names if name in _DATA + _SKY + _REGIONS or name.startswith("true_")]
        ds = measurement.ds[kept].assign(
            model_temperature=measurement.labelled(model),
            square_residual=("draw", draws["square_residual"]),
            data_count=count,
        )
        for each in self.components:
            ds = ds.assign(each.describe(self.draft, draws))
        return ds.assign(goodness_of_fit(ds, any(isinstance(each, NoiseLaw) for each in self.components)))

    def misfits(self, posterior: xr.Dataset) -> Iterator[str]:
        """What is wrong with this antenna's residuals."""
        return misfits(posterior, self.owner)
