"""The noise-wave equation and its derivatives (Rogers & Bowman 2012; Monsalve et al. 2017).

For a source of reflection G on a receiver of reflection R, with the switch ratio Q,

    T = (T_ns Q + T_load) M - T_unc |G|^2 / (1 - |G|^2) - T_cos Re K - T_sin Im K
    M = |1 - G R|^2 / (1 - |G|^2),    K = G M / ((1 - G R) sqrt(1 - |R|^2))

A receiver is 13 real curves in frequency: those five temperatures, then the real and imaginary parts of the
corrections a, b, c and d to the measured reflections. G + a + b G + c G^2 removes a network analyser's
residual directivity, tracking and match, and R + d the error in the receiver's own.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

from xr21cm.core.quantities import Floats

Complexes = NDArray[np.complex128]
TEMPERATURES = {
    "t_ns": "excess temperature of the noise source",
    "t_load": "temperature of the internal load",
    "t_unc": "uncorrelated noise wave",
    "t_cos": "cosine noise wave",
    "t_sin": "sine noise wave",
}
CURVES = (
    *TEMPERATURES,
    *(f"{name}_{part}" for name in ("directivity", "tracking", "match", "receiver") for part in ("re", "im")),
)
# A source's own error in G has the form of the analyser's first two terms, a + b G.
REFLECTION_CURVES = slice(5, 9)


def polynomials(freq: Floats, band: Floats, count: int) -> Floats:
    """Legendre polynomials over `band`, on (freq, term), each of unit rms."""
    x = (2 * freq - band[0] - band[1]) / (band[1] - band[0])
    return legendre.legvander(x, count - 1) * np.sqrt(2 * np.arange(count) + 1)


@dataclass(frozen=True)
class Response:
    """T = gain Q + offset for some sources, on (..., freq), and how T changes with each curve."""

    gain: Floats
    offset: Floats
    mismatch: Floats
    coupling: Complexes
    s11: Complexes
    receiver_s11: Complexes
    curves: Floats

    def derivatives(self, temperature: Floats | float) -> Floats:
        """dT / d(curve) on (..., curve, freq), for a source at `temperature`. It is affine in that."""
        g, r = self.s11, self.receiver_s11
        t_ns, t_load, t_unc, t_cos, t_sin = self.curves[:5]
        ratio = (temperature - self.offset) / self.gain
        power = 2 * (t_ns * ratio + t_load) * np.conj(1 - g * r)
        accepted, root = 1 - _power(g), np.sqrt(1 - _power(r))
        wave = (t_cos + 1j * t_sin) / root
        correlated = t_cos * self.coupling.real + t_sin * self.coupling.imag
        # A change e in a reflection changes T by Re(e x these).
        by_source = (
            (2 * (temperature - t_unc) + wave * r) * g.conj() - power * r - np.conj(wave * (1 - g * r))
        )
        by_source /= accepted
        by_receiver = (wave * _power(g) - power * g) / accepted - correlated * r.conj() / root**2
        rows = [ratio * self.mismatch, self.mismatch, 1 - 1 / accepted]
        rows += [-self.coupling.real, -self.coupling.imag]
        for change in (by_source, by_source * g, by_source * g * g, by_receiver):
            rows += [change.real, -change.imag]
        return np.stack(rows, axis=-2)


def response(curves: Floats, s11: Complexes, receiver_s11: Complexes) -> Response:
    """The response of a receiver with `curves` (curve, freq) to sources of measured `s11` (..., freq)."""
    t_ns, t_load, t_unc, t_cos, t_sin = curves[:5]
    directivity, tracking, match, receiver = curves[5::2] + 1j * curves[6::2]
    g, r = s11 + directivity + s11 * (tracking + match * s11), receiver_s11 + receiver
    accepted, loop = 1 - _power(g), 1 - g * r
    mismatch = _power(loop) / accepted
    coupling = g * loop.conj() / (accepted * np.sqrt(1 - _power(r)))
    offset = t_load * mismatch - t_unc * (1 / accepted - 1) - t_cos * coupling.real - t_sin * coupling.imag
    return Response(t_ns * mismatch, offset, mismatch, coupling, g, r, curves)


def ratio_variance(ratio: Floats, load_power: Floats) -> Floats:
    """The variance of Q times bandwidth and time, where `load_power` is P_load / (P_noise - P_load).

    Each of the three powers has the radiometer's fractional noise.
    """
    return (ratio + load_power) ** 2 + ((1 - ratio) * load_power) ** 2 + (ratio * (1 + load_power)) ** 2


def _power(wave: Complexes) -> Floats:
    return wave.real**2 + wave.imag**2
