"""Unresolved extragalactic sources (Mittal et al., arXiv:2406.17031).

With y = freq / 150 MHz, T = source_temperature y^(-source_index + source_curvature ln y).
"""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from xr21cm.components.base import Stage
from xr21cm.components.foregrounds.own import Foreground
from xr21cm.core.settings import number, with_defaults
from xr21cm.models.priors import Uniform

REFERENCE_FREQ = 150.0  # MHz
# 0.4% of a 300 K sky, and indices of 2.681 with a Gaussian scatter of 0.5.
TYPICAL = {"temperature": 1.2, "index": 2.681, "curvature": 0.5**2 / 2}
PRIORS = {"temperature": Uniform(0, 50), "index": Uniform(2.2, 3.2), "curvature": Uniform(0, 0.3)}


def _curved_power_law(
    freq: Array, source_temperature: Array, source_index: Array, source_curvature: Array
) -> Array:
    log_x = jnp.log(freq / REFERENCE_FREQ)
    return source_temperature * jnp.exp((source_curvature * log_x - source_index) * log_x)


@dataclass(frozen=True)
class _PointSources(Foreground):
    stage = Stage.SOURCES


def point_sources(given: Any = True) -> Foreground:
    """From True, their temperature at 150 MHz, or a dict of any of `TYPICAL`."""
    chosen = with_defaults("point_sources", given, TYPICAL)
    return _PointSources(
        _curved_power_law,
        {f"source_{name}": prior for name, prior in PRIORS.items()},
        "point-sources",
        {f"source_{name}": number(value, name, low=0) for name, value in chosen.items()},
        {"source_temperature": "K"},
    )
