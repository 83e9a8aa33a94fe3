"""A simulation, as its components put it together."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError
from xr21cm.models.parametric import Parametric
from xr21cm.models.spectral import Spectrum
from xr21cm.spectra import averaging

if TYPE_CHECKING:
    from xr21cm.forward.surroundings import Responder


@dataclass
class World:
    """The data are gain x (the sky of `actual` + `nearby` + `sky_wide` + `signal`) + `after_beam`.

    They then pass through the `corruptions`.
    `stated` is the observation as the user knows it. `truth` gathers the variables that record the rest.
    """

    stated: xr.Dataset
    actual: xr.Dataset
    respond: "Responder"  # the response of a beam to the sky
    seed: int
    beam_error: xr.DataArray | None = None
    sky_wide: list[xr.DataArray] = field(default_factory=list)
    nearby: list[xr.DataArray] = field(default_factory=list)  # through the beam, and averaged like the data
    signal: xr.DataArray | None = None
    gain: xr.DataArray | float = 1.0
    after_beam: list[xr.DataArray] = field(default_factory=list)
    corruptions: list[Callable[[xr.DataArray], xr.DataArray]] = field(default_factory=list)
    truth: dict[str, Any] = field(default_factory=dict)

    @property
    def channels(self) -> xr.DataArray:
        return averaging.channel_freq(self.stated).drop_attrs(deep=False)

    def rng(self, stream: int) -> np.random.Generator:
        """Each effect has a `stream` of its own, so that adding one leaves the others as they were."""
        return np.random.default_rng([self.seed, stream])

    def record(self, part: Parametric, **attrs: str) -> None:
        """Keep the values that `part` is simulated with."""
        for name, value in part.values.items():
            described = {"long_name": f"injected {name}", "units": part.units.get(name, "1"), **attrs}
            self.truth[f"true_{name}"] = (), value, described

    def spectrum(self, source: Spectrum) -> xr.DataArray:
        """`source` on the channels, with its values recorded."""
        values = source.evaluate(self.channels.to_numpy())
        if not np.isfinite(values).all():
            raise InputError(
                f"The {source.name} {source.kind} is NaN or infinite at {source.values}. Change those."
            )
        self.record(source)
        return self.channels.copy(data=values)
