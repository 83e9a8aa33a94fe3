"""A user's observations, noise levels and signals, as the parts of a forecast."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xr21cm.components import catalogue
from xr21cm.components.measurement import Measurement, measure
from xr21cm.components.signals.analytic import SIGNALS
from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import Floats, in_units
from xr21cm.core.settings import number
from xr21cm.fitting.model import as_list
from xr21cm.forward.budget import Budget, has_budget, with_budget
from xr21cm.models.spectral import Signal
from xr21cm.planning.outcomes import Family, Outcomes, outcomes
from xr21cm.planning.response import Response, linear_response
from xr21cm.planning.typical import TypicalWorld
from xr21cm.simulation.simulation import simulate

Antennas = xr.Dataset | Sequence[xr.Dataset]


@dataclass(frozen=True)
class Exposure:
    """The `noise` of each value in K, or the `hours` in all: one or a list, under that `name`."""

    name: str
    values: Floats
    receiver_temperature: float | None

    @classmethod
    def of(cls, noise: Any, hours: Any, receiver_temperature: Any) -> "Exposure":
        if (noise is None) == (hours is None):
            raise InputError("Give either noise=, in K for each value, or hours= of observing.")
        if receiver_temperature is not None:
            if hours is None:
                raise InputError("receiver_temperature belongs to hours=. Give that, or omit it.")
            receiver_temperature = number(receiver_temperature, "receiver_temperature", "K", low=0)
        name, unit, given = ("noise", "K", noise) if hours is None else ("hours", "h", hours)
        values = in_units(given, unit, name)
        if values.ndim > 1 or not values.size or not (np.isfinite(values) & (values > 0)).all():
            raise InputError(f"{name} must be one positive number or a list of them; got {given!r}.")
        return cls(name, values, receiver_temperature)

    @property
    def coordinate(self) -> xr.Variable:
        units = {"units": "K" if self.name == "noise" else "hour"}
        return xr.Variable((self.name,) * self.values.ndim, self.values, units)

    def weights(self, measurement: Measurement) -> Floats:
        """Inverse variances at a noise of 1 K, or else bandwidth x time / T_sys^2 for an hour each."""
        if self.name == "noise":
            return measurement.weight
        freq, given = np.sort(measurement.ds.freq.to_numpy()), self.receiver_temperature
        if freq.size < 2:
            raise InputError("hours= takes the bandwidth from the channels' spacing. Give two or more.")
        receiver = float(measurement.ds.get("receiver_temperature", 0)) if given is None else given
        system = np.where(measurement.weight > 0, measurement.data + receiver, np.inf)
        return np.median(np.diff(freq)) * 1e6 * 3600 / system**2

    def scales(self, times: int) -> Floats:
        """The factors on those variances, for data at so many `times`."""
        return np.ravel(self.values**2 if self.name == "noise" else times / self.values)


def observations(data: Antennas) -> list[xr.Dataset]:
    antennas = as_list(data) if np.iterable(data) else []
    if not antennas or not all(isinstance(ds, xr.Dataset) for ds in antennas):
        raise InputError("Give an observation from xr21cm.observe, or a list with one for each antenna.")
    return antennas


def is_resolved(antennas: Sequence[xr.Dataset], resolved: bool | None) -> bool:
    """Whether the times are kept apart: as asked, or else as in any data."""
    own = any("antenna_temperature" in ds and "lst" in ds.antenna_temperature.dims for ds in antennas)
    return own if resolved is None else bool(resolved)


def response_of(antennas: Sequence[xr.Dataset], exposure: Exposure, resolved: bool) -> Response:
    """Each antenna is under its own budget, or the default one unless it was said to be exact."""
    measurements = []
    for ds in antennas:
        exact = ds.attrs.get("uncertainty") == "none"
        if "antenna_temperature" not in ds or (resolved and "lst" not in ds.antenna_temperature.dims):
            ds = simulate(ds, seed=0, resolved=resolved)
        if not has_budget(ds):
            ds = with_budget(ds, Budget().scaled(0 if exact else 1))
        measurements.append(measure(ds))
    weights = [exposure.weights(each) for each in measurements]
    return linear_response(measurements, weights, exposure.scales(1).min())


class Truth:
    """A signal with its values, and the model that it would be fitted with."""

    def __init__(
        self, given: Any, freq: Floats, priors: Any, noise_model: str, family: Family | None = None
    ) -> None:
        self.signal: Signal = catalogue.valued_spectrum("signal", given, SIGNALS)
        self.family = family or Family(self.signal, freq, priors)
        self.spectrum, self.position = self.signal.temperature(freq), self.family.position(self.signal)
        self.noise_is_known = choose("noise_model", noise_model, {"gaussian": False, "known": True})

    def outcomes(self, response: Response, scale: float) -> Outcomes:
        world = TypicalWorld(response, scale, self.spectrum)
        return outcomes(self.family, world, self.position, self.noise_is_known)

    def log_bayes(self, response: Response, scale: float) -> float:
        return float(np.median(self.outcomes(response, scale).log_bayes))
