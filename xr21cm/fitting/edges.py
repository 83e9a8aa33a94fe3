"""Whether a default prior, and not the data, decided a parameter."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from xr21cm.models.parameters import Parameter
from xr21cm.models.priors import Distribution, support
from xr21cm.models.spectral import Signal

# The mean's distance from an edge, in deviations: 1.32 if the peak is on it, and 1.62 if one deviation in.
_PILED = 1.55
_MEASURED = 0.12  # the largest deviation that counts, over the prior's span. That of a flat prior is 0.29.
_FAR = 4.0  # deviations of a normal prior
_SEEN = 3.0  # deviations from zero, for a signal's shape to have a meaning


def pressed_edges(
    posterior: xr.Dataset, parameters: Sequence[Parameter], signal: Signal | None
) -> dict[str, str]:
    """The columns that press on a default prior, and those that press on one that the user chose."""
    unseen = set() if signal is None or _is_seen(posterior) else set(signal.priors)
    weights = posterior.point_weight.to_numpy()
    found = [
        (each.chosen, f"{column} ({edge})")
        for each in parameters
        if each.name not in unseen
        for column, prior in zip(each.labels, each.priors, strict=True)
        if isinstance(prior, Distribution)
        for edge in _edges(prior, posterior.point_values.sel(parameter=column).to_numpy(), weights, each)
    ]
    return {
        name: ", ".join(text for chosen, text in found if chosen == wanted)
        for name, wanted in (("prior_edges", False), ("chosen_prior_edges", True))
    }


def _is_seen(posterior: xr.Dataset) -> bool:
    spectra = [each for name, each in posterior.items() if str(name).startswith("signal_temperature")]
    return not spectra or any((abs(each.mean("draw")) > _SEEN * each.std("draw")).any() for each in spectra)


def _edges(
    prior: Distribution, values: np.ndarray, weights: np.ndarray, parameter: Parameter
) -> Iterator[str]:
    positions = prior.shape.position(values)
    mean = np.average(positions, weights=weights)
    deviation = np.sqrt(np.average((positions - mean) ** 2, weights=weights))
    if not prior.shape.bounded:
        if abs(mean) > _FAR:
            yield f"{abs(mean):.0f} deviations from its mean"
        return
    for side, distance, edge in zip(("lower", "upper"), (mean, 1 - mean), support(prior), strict=True):
        if distance <= _PILED * deviation < _PILED * _MEASURED and edge not in parameter.natural_edges:
            yield f"{side} edge, {edge:.3g}"
