"""Population III stars in minihaloes, with Lyman-Werner feedback, after Zeus21.

    SFRD_III = f_star_III x the gas that flows into haloes between M_mol and M_top
    M_mol = 3.3e7 Msun (1 + z)^-1.5 (1 + A_LW J_21^0.6)

M_top is the mass at 1e4 K, or the lightest halo of the other stars if that is less. J_21 is the intensity at
11.2 to 13.6 eV in 1e-21 erg/s/cm^2/Hz/sr, from both populations within 4% in 1 + z. It depends on SFRD_III,
so the two are solved together. Streaming between gas and dark matter is left out.
"""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.integrate import cumulative_trapezoid

from xr21cm.astro import cosmology, haloes, quadrature, timeline
from xr21cm.astro.ingredients.base import Ingredient, Parameter, Sources, Values
from xr21cm.core.quantities import Floats
from xr21cm.models.priors import LogUniform, Uniform

# Photons per baryon.
_LYMAN, _LYMAN_WERNER, _IONISING = 17_900, 12_900, 52_480
_LYMAN_WERNER_SHARE = 0.64  # of the other stars' photons at 10.2 to 13.6 eV
_HORIZON, _POWER = 1.04, 0.6
_NEWTON_STEPS = 5


class Tables(NamedTuple):
    """Masses are ln(M / M_mol without feedback). All but `intensity` end in the axis (node)."""

    log_inflow: Floats  # (power, node) ln Msun/yr/Mpc^3 into all heavier haloes, as polynomials in mass
    virial_mass: Floats  # at 1 K
    cooling_mass: Floats
    intensity: Floats  # (node, node) J_21 from star formation with one photon per baryon


class PopulationIII(Ingredient):
    parameters: ClassVar = {
        "f_star_III": Parameter(LogUniform(1e-5, 0.1), 3e-3, (0.0, 1.0)),
        "f_esc_III": Parameter(LogUniform(1e-3, 1.0), 0.045, (0.0, 1.0)),
        "c_X_III": Parameter(LogUniform(1e36, 1e44), 3e40, (0.0, 1e46), "erg s-1 Msun-1 yr"),
        "A_LW": Parameter(Uniform(0.0, 10.0), 2.0, (0.0, 100.0)),
    }

    def tables(self, steps: int) -> Tables:
        nodes, fine = timeline.nodes(steps), haloes.fine_masses()
        z = timeline.to_redshift(nodes)
        lightest = np.log(3.3e7 * (1 + z) ** -1.5)
        inflow = np.exp(haloes.log_mass_inflow(fine, z))
        heavier = -cumulative_trapezoid(inflow[:, ::-1], fine[::-1], initial=0)[:, ::-1]
        mass = np.linspace(0, 4.7, 24)  # to just past 1e4 K
        rows = [np.log(np.interp(low + mass, fine, row)) for low, row in zip(lightest, heavier, strict=True)]

        time, weight = quadrature.gauss(np.maximum(nodes - np.log(_HORIZON), nodes[0]), nodes, 8)
        weight = weight * np.exp(-time) / cosmology.hubble(timeline.to_redshift(time))
        per_photon = cosmology.PLANCK * 11.9 / (13.6 - 11.2) * cosmology.NUCLEI_PER_MSUN / 1e-21
        scale = per_photon * cosmology.LIGHT_SPEED / (4 * np.pi * cosmology.YEAR * cosmology.MPC**3)
        return Tables(
            np.polyfit(mass, np.transpose(rows), 5),
            haloes.log_virial_mass(1.0, z) - lightest,
            haloes.log_cooling_mass(z) - lightest,
            # Linear interpolation keeps every weight positive.
            scale * (1 + z[:, None]) ** 2 * quadrature.integration_matrix(nodes, time, weight, points=2),
        )

    def sources(self, table: Tables, sources: Sources, params: Values) -> Sources:
        others = jnp.maximum(table.virial_mass + 1.5 * jnp.log(params["T_min"]), table.cooling_mass)
        top = jnp.minimum(others, table.virial_mass + 1.5 * np.log(1e4))
        efficiency = params["f_star_III"] * params["baryon_fraction"]
        beyond = jnp.exp(jnp.polyval(table.log_inflow, top))
        background = _LYMAN_WERNER_SHARE * table.intensity @ sources.lyman + 1e-30
        feedback = _LYMAN_WERNER * table.intensity

        def rate_at(log_intensity: Array) -> Array:
            lowest = jnp.log(1 + params["A_LW"] * jnp.exp(_POWER * log_intensity))
            above = jnp.exp(jnp.polyval(table.log_inflow, jnp.minimum(lowest, top)))
            return efficiency * jnp.where(lowest < top, jnp.maximum(above - beyond, 0), 0)

        def newton(_: int, log_intensity: Array) -> Array:
            """A step towards a consistent J_21. Nodes within the horizon are taken to move together."""
            rate, change = jax.jvp(rate_at, (log_intensity,), (jnp.ones_like(log_intensity),))
            made, slope = background + feedback @ rate, feedback @ change
            # With J^0.6 as the unknown the equation is convex, so steps from below never overshoot.
            guess = jnp.exp(_POWER * log_intensity)
            target = jnp.exp(_POWER * jnp.log(made))
            return jnp.log(guess + (target - guess) / (1 - target / guess * slope / made)) / _POWER

        start = jnp.log(background + 1e-3 * feedback @ rate_at(jnp.log(background)))
        rate = rate_at(jax.lax.fori_loop(0, _NEWTON_STEPS, newton, start))
        yields = 1, _LYMAN, _IONISING * params["f_esc_III"], params["c_X_III"]
        return Sources(*(own + each * rate for own, each in zip(sources, yields, strict=True)))
