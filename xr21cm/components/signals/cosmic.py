"""The cosmic signal, which is the same all over the sky and for every antenna."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from xr21cm.components.base import Component, Stage
from xr21cm.components.draft import Draft, Draws
from xr21cm.components.world import World
from xr21cm.models.spectral import Signal


@dataclass(frozen=True)
class Cosmic(Component):
    spectrum: Signal
    name, stage = "signal", Stage.SIGNAL

    def build(self, draft: Draft) -> None:
        draft.add_sky_wide(draft.formula(self.spectrum, "outer", shared=True), "signal")

    def simulate(self, world: World) -> None:
        world.signal = world.spectrum(self.spectrum)
        mean = world.signal.mean({"subchannel"} & set(world.signal.dims))
        world.truth["true_signal_temperature"] = mean.assign_attrs(signal=self.spectrum.name)

    def describe(self, draft: Draft, draws: Draws) -> dict[str, xr.DataArray]:
        spectra = draws["signal_temperature"].reshape(-1, *draft.measurement.freq.shape).mean(axis=-1)
        return {"signal_temperature": xr.DataArray(spectra.astype(np.float32), dims=("draw", "freq"))}
