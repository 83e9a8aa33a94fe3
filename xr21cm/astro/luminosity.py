"""The galaxy UV luminosity function (Mirocha, Furlanetto & Sun 2017).

    M_UV = 51.595 - 2.5 log10(uv_luminosity f_star baryon_fraction Mdot) + attenuation
    phi = dn/dlnM / |dM_UV/dlnM|

With scatter, phi is a sum over all masses. Without, it is read off where M_UV(M) crosses each magnitude.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from xr21cm.astro import haloes, quadrature
from xr21cm.astro.ingredients import INGREDIENTS, switched_on
from xr21cm.astro.ingredients.base import Values
from xr21cm.astro.model import defaults
from xr21cm.astro.parameters import LIMITS, check_range
from xr21cm.astro.physics import Physics, as_physics
from xr21cm.astro.star_formation import Efficiency, efficiency_at, shape
from xr21cm.core.quantities import Floats

PARAMETERS = ("T_min", "f_star0", "M_p", "gamma_lo", "gamma_hi")
CONSTANTS = ("baryon_fraction", "uvlf_factor", "uv_luminosity", "max_efficiency")
Z_RANGE = (3.0, 30.0)
MAGNITUDE_RANGE = (-35.0, 0.0)
WIDTH_RANGE = (0.0, 2.0)
_MAGNITUDES_PER_E_FOLD = 2.5 / np.log(10)
_MIN_SLOPE = 0.005  # of ln L against ln M: keeps phi finite where the luminosity turns over
_EDGE_WIDTH = 0.005  # in ln M: keeps phi differentiable at the minimum mass
_NARROWEST = 1e-4  # mag: the width over which a point's slope is taken


class Tables(NamedTuple):
    log_mass: Floats
    log_rate: Floats  # (distinct redshift, mass) ln of the accretion rate
    rate_slope: Floats
    log_number: Floats  # (distinct redshift, mass) ln dn/dlnM
    row: NDArray[np.intp]  # (point) each point's redshift, as a row of those three
    z: Floats  # (point)
    log_virial_mass: Floats  # (point) at 1 K
    log_cooling_mass: Floats
    magnitude: Floats
    width: Floats
    within_bin: tuple[Floats, Floats]  # offsets in widths, and their weights
    ingredients: dict[str, None]
    defaults: dict[str, float]


def parameter_names(physics: Physics) -> list[str]:
    """The parameters that the luminosity function depends on."""
    own = [each.parameters for each in switched_on(physics.ingredients) if each.alters_galaxies]
    return [name for names in (PARAMETERS, *own) for name in names]


def uvlf_tables(
    magnitude: ArrayLike,
    z: ArrayLike,
    physics: str | Physics | None = None,
    width: ArrayLike = 0.0,
    least_scatter: float = LIMITS["sigma_UV"][0],
) -> Tables:
    """The tables that `number_density` takes.

    `magnitude`, `z` and the bins' `width` broadcast to a flat list of points. The larger the `least_scatter`
    that will be asked for, the fewer masses are needed.
    """
    magnitudes, redshifts, widths = (
        np.ravel(x).astype(float) for x in np.broadcast_arrays(magnitude, z, width)
    )
    check_range("The absolute magnitude", magnitudes, MAGNITUDE_RANGE, "the luminosity function")
    check_range("z", redshifts, Z_RANGE, "the luminosity function")
    check_range("The bin width", widths, WIDTH_RANGE, "the luminosity function")
    physics = as_physics(physics)
    distinct, row = np.unique(redshifts, return_inverse=True)
    fine = haloes.fine_masses()
    kept = np.flatnonzero((fine > np.log(1e5)) & (fine < np.log(5e15)))[::10]
    if "scatter" in physics.ingredients:
        # A sum over a Gaussian is exact to 1% while its terms are under two deviations apart.
        spacing = 0.6 * np.hypot(least_scatter, widths.min() / np.sqrt(12))
        stride = int(min(spacing, 0.15) / (fine[1] - fine[0]))
        # At full efficiency 1e8 Msun gives magnitude -18 at the most, and no survey holds a halo of 1e-12.
        lightest = np.log(1e7) + min(0, -(magnitudes.max() + 15) / _MAGNITUDES_PER_E_FOLD)
        common = haloes.mass_function(fine, distinct[:1])[0] > 1e-12
        kept = np.flatnonzero((fine > max(lightest, np.log(1e5))) & common)[::stride]
    log_mass = fine[kept]
    log_number = np.log(np.maximum(haloes.mass_function(log_mass, distinct), 1e-300))
    log_rate = haloes.log_mass_inflow(fine, distinct)[:, kept] - log_number
    # Haloes too rare for float64 have no accretion rate. Any that continues the curve will do.
    last = np.sum(log_number > -500, axis=1, keepdims=True) - 1
    continued = np.take_along_axis(log_rate, last, 1) + log_mass - log_mass[last]
    log_rate = np.where(log_number > -500, log_rate, continued)
    return Tables(
        log_mass,
        log_rate,
        np.gradient(log_rate, log_mass, axis=1),
        log_number,
        row,
        redshifts,
        haloes.log_virial_mass(1.0, redshifts),
        haloes.log_cooling_mass(redshifts),
        magnitudes,
        widths,
        quadrature.gauss(-0.5, 0.5, 3 if widths.any() else 1),
        {name: None for name in physics.ingredients if INGREDIENTS[name].alters_galaxies},
        defaults(physics),
    )


def _log_efficiency(log_mass: Array, logs: Efficiency, params: Values) -> Array:
    """ln f_star, from the logarithms of its scale and cap."""
    return jnp.minimum(logs.scale + jnp.log(shape(log_mass, params)), logs.cap)


def _crossings(tables: Tables, target: Array, logs: Efficiency, params: Values) -> Array:
    """The cells of mass in which ln(f_star Mdot) first rises above each target, and last falls below it."""
    slopes = {name: params[name] for name in ("M_p", "gamma_lo", "gamma_hi")}
    # The search is most of the cost, and float32 is enough to pick a cell.
    log_mass, log_rate, target, logs, slopes = jax.tree.map(
        lambda x: jnp.asarray(x, np.float32), (tables.log_mass, tables.log_rate, target, logs, slopes)
    )
    size = log_mass.size
    index = jnp.arange(size, dtype=np.float32)[:, None]
    # The barrier keeps the compiler from working the shape out again for every point.
    log_shape = jax.lax.optimization_barrier(jnp.log(shape(log_mass, slopes)))[:, None]
    brighter = log_rate[tables.row].T + jnp.minimum(logs.scale + log_shape, logs.cap) > target
    rising, falling = jnp.where(brighter, index, size).min(0) - 1, jnp.where(brighter, index, -1).max(0)
    return jnp.stack([rising, falling]).astype(int)


def _without_scatter(
    tables: Tables, target: Array, lightest: Array, logs: Efficiency, params: Values
) -> Array:
    """dn/dlnL at each point's `target` ln(f_star Mdot). Both branches count where L(M) turns over."""
    log_masses, log_rates = jnp.asarray(tables.log_mass), jnp.asarray(tables.log_rate)
    size = log_masses.size
    cell = _crossings(*jax.lax.stop_gradient((tables, target, logs, params)))
    crossed = (cell >= 0) & (cell < size - 1)
    cell = jnp.clip(cell, 0, size - 2)

    below, above = (
        log_rates[tables.row, k] + _log_efficiency(log_masses[k], logs, params) for k in (cell, cell + 1)
    )
    share = jnp.clip(jnp.where(crossed, target - below, 0) / jnp.where(crossed, above - below, 1), -1, 2)

    def at_crossing(table: Floats) -> Array:
        values = jnp.asarray(table)
        return (1 - share) * values[tables.row, cell] + share * values[tables.row, cell + 1]

    log_mass = log_masses[cell] + share * (log_masses[1] - log_masses[0])
    _, change = jax.jvp(lambda m: _log_efficiency(m, logs, params), (log_mass,), (jnp.ones_like(log_mass),))
    slope = jnp.hypot(at_crossing(tables.rate_slope) + change, _MIN_SLOPE)
    occupied = jax.nn.sigmoid((log_mass - lightest) / _EDGE_WIDTH)
    density = occupied * jnp.exp(at_crossing(tables.log_number)) / slope
    return jnp.sum(jnp.where(crossed, density, 0), axis=0)


def _with_scatter(
    tables: Tables,
    target: Array,
    lightest: Array,
    logs: Efficiency,
    params: Values,
    scatter: Array,
    span: Array,
) -> Array:
    """dn/dlnL over a `span` about each point's `target`, if ln L has the deviation `scatter`.

    A Gaussian averaged over a bin is taken to its fourth cumulant, which needs one exponential and no erf.
    """
    variance = scatter**2 + span**2 / 12
    flattening = (span**2 / variance) ** 2 / 2880
    normalisation = flattening * (3 + 12 * flattening / (1 + 24 * flattening))
    spacing, precision = tables.log_mass[1] - tables.log_mass[0], 1 / variance
    centre = target + scatter**2 / 2  # the mean luminosity of haloes whose median is the target

    def add(total: Array, halo: tuple[Array, ...]) -> tuple[Array, None]:
        log_mass, log_shape, log_rate, log_number = halo
        # Each mass stands for the triangle between its neighbours, and keeps the part above the minimum mass.
        past = jnp.clip((log_mass - lightest) * (1 / spacing), -1, 1)
        square = (log_rate + jnp.minimum(logs.scale + log_shape, logs.cap) - centre) ** 2 * precision
        number = jnp.exp(log_number - square * (0.5 + flattening * (square - 6)))
        return total + (0.5 + past * (1 - jnp.abs(past) / 2)) * number, None

    # One mass at a time keeps a batch in the cache.
    by_point = (jnp.asarray(each)[tables.row].T for each in (tables.log_rate, tables.log_number))
    rows = jnp.asarray(tables.log_mass), jnp.log(shape(tables.log_mass, params)), *by_point
    total, _ = jax.lax.scan(add, jnp.zeros_like(centre), rows)
    return spacing * jnp.sqrt(precision / (2 * np.pi)) * jnp.exp(-normalisation) * total


def number_density(tables: Tables, **given: Array) -> Array:
    """phi in Mpc^-3 mag^-1 at each point, averaged over its bin. Only `PARAMETERS` must be given."""
    params: dict[str, Any] = {**tables.defaults, **given}
    ingredients, z = switched_on(tables.ingredients), jnp.asarray(tables.z)
    logs = Efficiency(*map(jnp.log, efficiency_at(z, params, tables.ingredients)))
    lightest = jnp.maximum(tables.log_virial_mass + 1.5 * jnp.log(params["T_min"]), tables.log_cooling_mass)

    def target(magnitude: Array) -> Array:
        """The ln(f_star Mdot) of galaxies that are seen at `magnitude`."""
        intrinsic = magnitude - sum(each.attenuation(z, magnitude, params) for each in ingredients)
        return (51.595 - intrinsic) / _MAGNITUDES_PER_E_FOLD - jnp.log(
            params["uv_luminosity"] * params["baryon_fraction"]
        )

    middle, width = jnp.asarray(tables.magnitude), jnp.maximum(tables.width, _NARROWEST)
    bright, faint = target(middle - width / 2), target(middle + width / 2)
    centre, span = (bright + faint) / 2, bright - faint
    if scatters := [own**2 for each in ingredients if (own := each.scatter(params)) is not None]:
        scatter = jnp.sqrt(sum(scatters)) / _MAGNITUDES_PER_E_FOLD
        density = _with_scatter(tables, centre, lightest, logs, params, scatter, span)
    else:
        offsets, weights = map(jnp.asarray, tables.within_bin)
        density = weights @ jax.vmap(
            lambda x: _without_scatter(tables, centre + x * span, lightest, logs, params)
        )(offsets)
    return params["uvlf_factor"] * density * span / width
