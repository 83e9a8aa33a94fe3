"""Noise in proportion to the system temperature: noise (T_ant + receiver_temperature) / 1000 K.

It follows the data, which differ from any good model by parts in 1e5. So its pattern is fixed, and resolved
spectra can still be compressed.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from xr21cm.components.draft import Draft, Draws
from xr21cm.components.noise.gaussian import NoiseModel
from xr21cm.components.world import World
from xr21cm.core.errors import InputError

REFERENCE = 1000.0  # K: the system temperature at which the noise has its stated level


@dataclass(frozen=True)
class Radiometric(NoiseModel):
    """The receiver's temperature in K is `receiver_temperature`, or else the Dataset's, or else 0."""

    receiver_temperature: float | None = None
    name = "radiometric"

    def factor(self, ds: xr.Dataset, spectra: xr.DataArray) -> xr.DataArray:
        given = self.receiver_temperature
        return (spectra + float(ds.get("receiver_temperature", 0.0) if given is None else given)) / REFERENCE

    def build(self, draft: Draft) -> None:
        measurement = draft.measurement
        factor = np.where(
            measurement.weight > 0, self.factor(measurement.ds, xr.DataArray(measurement.data)), 1
        )
        if factor.min() <= 0:
            raise InputError(
                "Radiometric noise needs a system temperature above zero for every datum. Fit the spectra "
                "with their foreground still in them, or give receiver_temperature."
            )
        draft.reweight(factor**-2)
        super().build(draft)

    def simulate(self, world: World) -> None:
        world.truth["receiver_temperature"] = self.receiver_temperature or 0.0
        super().simulate(world)

    def describe(self, draft: Draft, draws: Draws) -> dict[str, xr.DataArray]:
        return {"noise_weight": draft.measurement.labelled(draft.measurement.weight)}
