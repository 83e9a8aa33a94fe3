"""The prior deviation of every polynomial term of a receiver, and of each source's own errors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xr21cm.core.quantities import Floats
from xr21cm.receiver.noise_waves import CURVES, REFLECTION_CURVES
from xr21cm.receiver.regression import FIXED, Indices

MAX_TERMS = 16
# The errors allow for this many terms beyond those that are fitted.
SPARE_TERMS = 2
TERMS = MAX_TERMS + SPARE_TERMS
# Kinds of error whose strength is learnt, in the order of their family numbers after FIXED.
SOURCES = ("temperature", "s11", "s11_ripple", "analyser", "analyser_ripple", "receiver_s11")
TEMPERATURE, S11, RIPPLE, ANALYSER, ANALYSER_RIPPLE, RECEIVER = range(1, 7)
_WAVE_SCALE = 300.0  # K
_SMOOTH = np.array([1, 0.5, 0.25])
_RIPPLE_TERMS, _RIPPLE_SHARE = 10, 0.03


class Terms(NamedTuple):
    """Unknowns, each a polynomial term of one curve. The curve after the last is a load's temperature."""

    curve: Indices
    order: Indices
    family: Indices
    scale: Floats

    def followed_by(self, other: "Terms") -> "Terms":
        return Terms._make(np.append(*pair) for pair in zip(self, other, strict=True))


@dataclass(frozen=True)
class StatedErrors:
    """The least error of a thermometer in K, and of each part of a reflection coefficient."""

    temperature: float
    s11: float

    def by_source(self) -> Floats:
        """The deviation of the leading term of each of `SOURCES`."""
        ripple = self.s11 * _RIPPLE_SHARE
        return np.array([self.temperature, self.s11, ripple, self.s11, ripple, self.s11])

    def most_strengths(self) -> Floats:
        """Strengths beyond which nothing is linear, and no thermometer or analyser is working."""
        return np.maximum(1, np.append(1, StatedErrors(30.0, 0.1).by_source() / self.by_source()))

    def first_strengths(self) -> Floats:
        """Generous strengths for each family. From too low a start, one would rise to do another's work."""
        return np.maximum(1, np.append(1, StatedErrors(0.1, 1e-3).by_source() / self.by_source()))


def _terms(*blocks: tuple[range, int, int, Floats]) -> Terms:
    rows = [
        (curve, first + k, family, scale)
        for curves, first, family, scales in blocks
        for curve in curves
        for k, scale in enumerate(scales)
        if scale > 0
    ]
    return Terms(*map(np.array, zip(*rows, strict=True)))


def receiver_terms(t_ns: float, errors: StatedErrors) -> Terms:
    """What all sources share. The five temperatures come first, with `TERMS` terms each."""
    decay = (1.0 + np.arange(TERMS)) ** -3
    return _terms(
        (range(1), 0, FIXED, t_ns * decay),
        (range(1, 5), 0, FIXED, _WAVE_SCALE * decay),
        (range(5, 11), 0, ANALYSER, errors.s11 * _SMOOTH),
        (range(5, 9), _SMOOTH.size, ANALYSER_RIPPLE, np.full(_RIPPLE_TERMS, errors.s11 * _RIPPLE_SHARE)),
        (range(11, 13), 0, RECEIVER, errors.s11 * 0.5 ** np.arange(6)),
    )


def source_terms(temperature: float, s11: float, ripple: float) -> Terms:
    """What is a source's alone: the errors of its thermometer and of its measured reflection."""
    reflection = range(len(CURVES))[REFLECTION_CURVES]
    return _terms(
        (reflection, 0, S11, s11 * _SMOOTH),
        (reflection, _SMOOTH.size, RIPPLE, np.full(_RIPPLE_TERMS, ripple)),
        (range(len(CURVES), len(CURVES) + 1), 0, TEMPERATURE, temperature * _SMOOTH**3),
    )
