"""Heating by the recoil of atoms that scatter Lyman-alpha (Mittal & Kulkarni 2021).

    dT/dlna = 8 pi h dnu_D / (3 k lambda n) (J_c I_c + J_i I_i)

J_c is the flux that redshifts into the line and J_i the flux that cascades into it. I_c and I_i are the areas
of the troughs that each makes in the spectrum, in Doppler widths dnu_D. Cascaded photons cool gas above about
3 K, and the two balance near 100 K. The areas are those of neutral gas, where the heating matters.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import airy, erfc

from xr21cm.astro import cosmology, lyman_alpha, quadrature, timeline
from xr21cm.astro.ingredients.base import Ingredient, Sources, Values
from xr21cm.core.quantities import Floats

_WAVELENGTH, _EINSTEIN_A = 1215.67e-8, 6.25e8
_LOG_T_RANGE = np.log(0.1), np.log(3e4)
_DEGREE = 8


class Tables(NamedTuple):
    flux: Floats  # (kind of photon, step, node)
    heat: Floats  # (kind of photon, step, power) K per unit flux, as polynomials in the scaled ln T


def heat_per_flux(z: Floats, temperature: Floats) -> Floats:
    """dT/dlna in K per unit J_c and per unit J_i, along a new first axis."""
    density = cosmology.hydrogen_density(z)
    doppler = np.sqrt(2 * cosmology.BOLTZMANN * temperature / cosmology.HYDROGEN_MASS) / _WAVELENGTH
    gunn_peterson = 3 * _EINSTEIN_A * _WAVELENGTH**3 * density / (8 * np.pi * cosmology.hubble(z))
    wings, recoil = gunn_peterson * _EINSTEIN_A / (4 * np.pi * doppler), 0.02542 / np.sqrt(temperature)

    first, _, second, _ = airy(-recoil * np.cbrt(4 * wings / np.pi))
    continuum = recoil * np.cbrt(2 * np.pi**4 * wings**2) * (first**2 + second**2)
    # Substituting y = root^2 removes the integrand's pole at zero.
    root, weight = quadrature.gauss(0.0, 1.5 * (2 * wings / np.pi) ** (1 / 6), 32)
    cube = np.pi * root**6 / (2 * wings[..., None])
    area = 2 * np.sum(weight * np.exp(-2 * recoil[..., None] * root**2 - cube / 3) * erfc(np.sqrt(cube)), -1)
    centre = np.exp(-1.69 * np.cbrt(16 / 9 * wings / np.pi) * recoil)
    injected = recoil * np.sqrt(wings / 2) * area - centre * (1 - centre) / (2 * recoil)

    scale = 8 * np.pi * cosmology.PLANCK / (3 * cosmology.BOLTZMANN * _WAVELENGTH * (1 + cosmology.HELIUM))
    return scale * doppler / density * np.stack([continuum, injected])


class LymanAlphaHeating(Ingredient):
    def tables(self, steps: int) -> Tables:
        nodes, scaled = timeline.nodes(steps), np.polynomial.chebyshev.chebpts1(2 * _DEGREE)
        middles = (nodes[1:] + nodes[:-1]) / 2
        temperature = np.exp(np.interp(scaled, [-1, 1], _LOG_T_RANGE))
        heat = heat_per_flux(timeline.to_redshift(middles)[:, None], temperature) * np.diff(nodes)[:, None]
        return Tables(
            quadrature.interpolation_matrix(nodes, middles) @ lyman_alpha.flux_matrices(steps),
            heat @ np.linalg.pinv(np.vander(scaled, _DEGREE + 1)).T,
        )

    def heaters(self, table: Tables, sources: Sources, params: Values) -> tuple[Array, Array]:
        return jnp.maximum(table.flux @ sources.lyman, 0).T, jnp.swapaxes(table.heat, 0, 1)

    def heating(self, heater: tuple[Array, Array], temperature: Array) -> tuple[Array, Array]:
        scaled = jnp.clip(2 * (jnp.log(temperature) - _LOG_T_RANGE[0]) / np.ptp(_LOG_T_RANGE) - 1, -1, 1)
        continuum, injected = (flux * jnp.polyval(heat, scaled) for flux, heat in zip(*heater, strict=True))
        return continuum + jnp.maximum(injected, 0), jnp.maximum(-injected, 0) / temperature
