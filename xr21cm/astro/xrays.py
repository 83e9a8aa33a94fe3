"""X-rays from accreting black holes, carried through a neutral IGM (Mirocha 2014).

    J(E, z) = c (1 + z)^2 / (4 pi) x integral from z of emissivity(E', z') exp(-tau) dz' / H
    E' = E (1 + z') / (1 + z)

The dose in each time step is bilinear in the star-formation history and in the spectrum that leaves the
galaxies. Those spectra span few dimensions, so the whole transfer is one small fixed tensor.
"""

from functools import lru_cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from xr21cm.astro import cosmology, quadrature, timeline
from xr21cm.astro.cosmology import HELIUM
from xr21cm.astro.parameters import LIMITS
from xr21cm.core.quantities import Floats

HYDROGEN_EDGE, HELIUM_EDGE = 13.6, 24.6  # eV
BAND = (200.0, 30_000.0)  # eV
_LOG_COLUMN_FLOOR = 10.0  # transparent, and keeps the gradient finite at logN_HI = -inf

# Verner et al. 1996: E0, sigma0, ya, P, yw, y0, y1.
_HYDROGEN = (0.4298, 5.475e-14, 32.88, 2.963, 0.0, 0.0, 0.0)
_HELIUM = (13.61, 9.492e-16, 1.469, 3.188, 2.039, 0.4434, 2.136)

# Furlanetto & Stoever 2010: the share of an electron's energy that becomes heat, at an ionised fraction
# of 1e-4. At any other, the shares are near the same blend of those at 200 eV (soft) and 3 keV (hard).
_ELECTRON_ENERGY = (150, 200, 300, 500, 1000, 2000, 3000, 9900)
_HEAT_SHARE = (0.1404, 0.1361, 0.1308, 0.1262, 0.1227, 0.1197, 0.1184, 0.1164)
_IONISING_SHARE = 0.35


class Tables(NamedTuple):
    opacity: Floats  # (energy) cm^2 per hydrogen atom
    to_basis: Floats  # (basis, energy)
    transfer: Floats  # (basis, kind of dose, step, node)


class Doses(NamedTuple):
    """What neutral gas takes up in a time step."""

    via_hydrogen: Array  # eV of photoelectrons per hydrogen atom
    via_helium: Array  # the same, released from helium
    soft: Array  # the part of those two that counts as soft
    hydrogen: Array  # direct ionisations
    helium: Array


def _cross_section(energy: Floats, fit: tuple[float, ...]) -> Floats:
    e0, sigma0, ya, p, yw, y0, y1 = fit
    x = energy / e0 - y0
    w = np.hypot(x, y1)
    return sigma0 * ((x - 1) ** 2 + yw**2) * w ** (p / 2 - 5.5) * (1 + np.sqrt(w / ya)) ** -p


def opacity_at(energy: Floats) -> Floats:
    """The cross-section of neutral gas in cm^2 per hydrogen atom, at `energy` in eV."""
    return _cross_section(energy, _HYDROGEN) + HELIUM * _cross_section(energy, _HELIUM)


def disc_spectrum(energy: Floats) -> Floats:
    """A multi-colour disc around a 10 Msun black hole (Mitsuda et al. 1984), per eV, with 1 in 0.5-8 keV."""
    log_temperature, weight = quadrature.gauss(np.log(3.25e5), np.log(1.540e7), 64)
    thermal = np.exp(log_temperature) * cosmology.BOLTZMANN / cosmology.ELECTRONVOLT

    def shape(e: Floats) -> Floats:
        occupation = np.exp(-e[:, None] / thermal) / -np.expm1(-e[:, None] / thermal)
        return e**3 * (occupation @ (weight * thermal ** (-8 / 3)))

    band, width = quadrature.gauss(500.0, 8000.0, 64)
    return shape(energy) / (shape(band) @ width)


def _uptake(energy: Floats, double_helium: bool) -> Floats:
    """The cross-section, times the yield, of each of the `Doses`."""
    hydrogen, helium = _cross_section(energy, _HYDROGEN), _cross_section(energy, _HELIUM)
    via_hydrogen, via_helium = hydrogen * (energy - HYDROGEN_EDGE), HELIUM * helium * (energy - HELIUM_EDGE)
    if double_helium:
        via_hydrogen, via_helium = via_hydrogen + via_helium, (1 + HELIUM) * via_helium
        helium = helium + _IONISING_SHARE * via_helium / (HELIUM * HELIUM_EDGE)
    heat = np.interp(energy - HYDROGEN_EDGE, _ELECTRON_ENERGY, _HEAT_SHARE)
    soft, hard = np.interp([200, 3000], _ELECTRON_ENERGY, _HEAT_SHARE)
    softness = (heat - hard) / (soft - hard)
    return np.stack([via_hydrogen, via_helium, softness * (via_hydrogen + via_helium), hydrogen, helium])


def _trapezoid_excess(z: Floats, energy: Floats, step: float) -> Floats:
    """How far the trapezoid rule, in steps of ln(1 + z), overstates a flux that is absorbed within one."""
    path = cosmology.LIGHT_SPEED * cosmology.hydrogen_density(z) / cosmology.hubble(z) * step
    half_depth = np.maximum(np.multiply.outer(path, opacity_at(energy)) / 2, 1e-12)
    return half_depth / np.tanh(half_depth)


@lru_cache(maxsize=4)
def tables(steps: int, double_helium: bool, transfer_step: float) -> Tables:
    """The transfer tensor. All grids are refined in step with `steps`."""
    nodes = timeline.nodes(steps)
    time, interval = quadrature.gauss(nodes[:-1], nodes[1:], 2)
    log_energy, energy_weight = quadrature.gauss(np.log(BAND[0]), np.log(BAND[1]), steps // 2)
    energy = np.exp(log_energy)  # as emitted
    # Soft photons travel for 1e-4 of a Hubble time and hard ones for several, so the lags go as a cube.
    root, lag_weight = quadrature.gauss(0.0, np.cbrt(np.ptp(nodes)), steps // 2)
    lag, lag_weight = root**3, 3 * root**2 * lag_weight
    emitted = time[..., None] - lag

    flown, path_weight = quadrature.gauss(0.0, lag, 6)
    z_path = timeline.to_redshift(emitted[..., None] + flown)
    column = cosmology.LIGHT_SPEED * cosmology.hydrogen_density(z_path) / cosmology.hubble(z_path)
    opacity = opacity_at(np.maximum(energy * np.exp(-flown[..., None]), BAND[0] / 2))
    depth = np.einsum("sglp,lpe->sgle", column * path_weight, opacity, optimize=True)

    arriving = energy * np.exp(-lag[:, None])
    uptake = _uptake(np.maximum(arriving, BAND[0]), double_helium) * (arriving > BAND[0])
    uptake = uptake * disc_spectrum(energy) * energy_weight
    per_step = np.exp(-3 * time) * interval / cosmology.hubble(timeline.to_redshift(time))
    per_lag = lag_weight * (emitted > nodes[0]) / cosmology.hubble(timeline.to_redshift(emitted))
    scale = cosmology.LIGHT_SPEED / (cosmology.ELECTRONVOLT * cosmology.MPC**3)
    reaching = scale * (per_step[..., None] * per_lag)[..., None] * np.exp(-depth)

    reaching *= _trapezoid_excess(timeline.to_redshift(time), np.maximum(arriving, BAND[0]), transfer_step)

    importance = np.einsum("gle,le->e", reaching[2 * steps // 3], uptake[0] + uptake[1])
    basis = _spectral_basis(opacity_at(energy), importance, rank=steps // 12)
    response = np.einsum("sgle,klbe->bksgl", reaching, uptake[:, :, None] * basis / importance, optimize=True)
    history = quadrature.interpolation_matrix(nodes, np.maximum(emitted, nodes[0]), points=6)
    transfer = np.einsum("bksgl,sgln->bksn", response, history, optimize=True)
    return Tables(opacity_at(energy), basis * importance, np.ascontiguousarray(transfer))


def _spectral_basis(opacity: Floats, importance: Floats, rank: int) -> Floats:
    """Orthonormal rows that span the absorbed spectra, each to a like relative error."""
    columns = np.logspace(17, LIMITS["logN_HI"][1], 141)
    spectra = importance * np.exp(-np.outer(columns, opacity))
    return np.linalg.svd(spectra / spectra.sum(axis=1, keepdims=True), full_matrices=False)[2][:rank]


def escaping(opacity: Floats, logN_HI: Array) -> Array:
    """The share of photons that leave their galaxy."""
    return jnp.exp(-(10.0 ** jnp.maximum(logN_HI, _LOG_COLUMN_FLOOR)) * opacity)


def doses(table: Tables, luminosity: Array, logN_HI: Array) -> Doses:
    """The doses in each time step, from `Sources.xrays` on the nodes."""
    spectrum = table.to_basis @ escaping(table.opacity, logN_HI)
    by_basis = jnp.asarray(table.transfer) @ luminosity
    total = sum(weight * dose for weight, dose in zip(spectrum, by_basis, strict=True))
    # Interpolation can undershoot just before the very first stars.
    return Doses(*jnp.maximum(total, 0))
