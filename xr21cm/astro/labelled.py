"""The model's public calls: labelled, batched and checked."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import ArrayLike

from xr21cm.astro import batches, luminosity, model, recombination, starless, timeline
from xr21cm.astro.ingredients import Names
from xr21cm.astro.model import OWNER
from xr21cm.astro.parameters import (
    CONSTANTS,
    LIMITS,
    PRIORS,
    UNITS,
    Limits,
    check_priors,
    optional_values,
    priors,
)
from xr21cm.astro.physics import Physics, as_physics, described_in
from xr21cm.core.conventions import ATTRIBUTES, label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats, in_units
from xr21cm.models.priors import Prior
from xr21cm.models.spectral import Signal

PAPER_REDSHIFTS = np.arange(60, 550) / 10
UVLF_ATTRIBUTES = {"long_name": "UV luminosity function", "units": "Mpc-3 mag-1"}
DEPTH_ATTRIBUTES = {"long_name": "CMB optical depth", "units": "1"}
NEUTRAL_ATTRIBUTES = {"long_name": "mean neutral fraction", "units": "1"}
_HISTORIES = {
    "signal_temperature": ATTRIBUTES["signal_temperature"],
    "gas_temperature": {"long_name": "gas temperature outside bubbles", "units": "K"},
    "spin_temperature": {"long_name": "spin temperature", "units": "K"},
    "background_temperature": {"long_name": "CMB and radio background at 21 cm", "units": "K"},
    "filling_factor": {"long_name": "share of the volume in ionised bubbles", "units": "1"},
    "bulk_ionised_fraction": {"long_name": "ionised fraction outside bubbles", "units": "1"},
    "ionised_fraction": {"long_name": "mean ionised fraction", "units": "1"},
    "neutral_fraction": NEUTRAL_ATTRIBUTES,
    "lyman_alpha_flux": {"long_name": "Lyman-alpha photon intensity", "units": "cm-2 s-1 Hz-1 sr-1"},
    "star_formation_rate_density": {"long_name": "star-formation rate density", "units": "Msun yr-1 Mpc-3"},
}
_STARLESS_HISTORIES = ("signal_temperature", "gas_temperature", "spin_temperature", "ionised_fraction")
_STARLESS_LIMITS = {name: each.limits for name, each in starless.PARAMETERS.items()}
_STARLESS = "the model of the dark ages"


def model_of(params: batches.Parameters, physics: str | Physics | None, ingredients: Names | None) -> Physics:
    """The model that a call asks for. A posterior or a training set brings its own."""
    own = described_in(getattr(params, "attrs", {})) if physics is None else physics
    chosen = as_physics(own if physics is not None or isinstance(own, Physics) else None, ingredients)
    batches.refuse_unknown(params, [*priors(chosen.ingredients), *CONSTANTS])
    return chosen


def limits_of(params: batches.Parameters, physics: Physics, needed: Iterable[str] = PRIORS) -> Limits:
    """The limits of the `needed` parameters, and of those that have defaults but are in `params`."""
    given = [name for name in model.defaults(physics) if hasattr(params, "keys") and name in params]
    return {name: LIMITS[name] for name in (*needed, *given)}


@lru_cache(maxsize=4)
def _tables(z: bytes, physics: Physics, steps: int) -> model.Tables:
    # Padding lets lists of redshifts of any usual length share compiled code.
    given = np.frombuffer(z)
    return model.signal_tables(np.pad(given, (0, -given.size % 512), "edge"), physics, steps)


def _along_redshift(
    function: Callable[..., Array],
    params: batches.Parameters,
    z: ArrayLike | None,
    freq: ArrayLike | None,
    physics: Physics,
    steps: int,
    **labels: list[str],
) -> xr.DataArray:
    limits = limits_of(params, physics)
    axis = batches.spectral_axis(z, freq, PAPER_REDSHIFTS, *model.z_range(physics, limits))
    run = batches.in_blocks(function, _tables(axis.z.values.tobytes(), physics, steps), axis.z.size)
    return batches.evaluate(run, params, limits, OWNER, axis.assign_coords(labels))


def _stacked_histories(tables: model.Tables, **params: Array) -> Array:
    found = model.histories(tables, **params)
    return jnp.stack([found[name] for name in _HISTORIES], axis=-1)


def _unstacked(stacked: xr.DataArray) -> xr.Dataset:
    found = stacked.to_dataset("history")
    return label(
        found.assign({name: each.assign_attrs(_HISTORIES[str(name)]) for name, each in found.items()})
    )


def global_signal(
    params: batches.Parameters,
    z: ArrayLike | None = None,
    physics: str | Physics | None = None,
    *,
    freq: ArrayLike | None = None,
    ingredients: Names | None = None,
    steps: int = timeline.STEPS,
) -> xr.DataArray:
    """The global 21-cm signal.

    Parameters
    ----------
    params
        A mapping or Dataset with `c_X, f_esc, T_min, logN_HI, f_star0, M_p, gamma_lo, gamma_hi`, on any
        batch dimensions. It may also hold the ingredients' parameters, which are otherwise fiducial, and
        constants of `Physics`. Any other name is an error. Dask arrays give a lazy result.
    z, freq
        Redshifts from 4.5 to 1100, or frequencies in MHz. By default z = 6.0 to 54.9 in steps of 0.1.
    physics
        "calibrated", "physical", "ares", or a `Physics`. The default is that of `params`, if it is a
        posterior, or else "calibrated". The other two stop at z = 60.
    ingredients
        Any of "dust", "scatter", "evolution", "pop-iii", "lyman-alpha-heating", "radio" and "extra-cooling",
        in place of those of `physics`. The named sets have none.
    steps
        The number of time steps below z = 60. The mass and energy grids are refined with it.

    Returns
    -------
    xarray.DataArray
        K, negative for absorption, on the batch dimensions and then `z` or `freq`.
    """
    physics = model_of(params, physics, ingredients)
    return batches.as_signal(
        _along_redshift(model.signal_temperature, params, z, freq, physics, steps), physics
    )


def histories(
    params: batches.Parameters,
    z: ArrayLike | None = None,
    physics: str | Physics | None = None,
    *,
    freq: ArrayLike | None = None,
    ingredients: Names | None = None,
    steps: int = timeline.STEPS,
) -> xr.Dataset:
    """The signal and the histories behind it. The arguments are those of `global_signal`.

    Returns
    -------
    xarray.Dataset
        `signal_temperature`, `gas_temperature`, `spin_temperature`, `background_temperature`,
        `filling_factor`, `bulk_ionised_fraction`, `ionised_fraction`, `neutral_fraction`, `lyman_alpha_flux`
        and `star_formation_rate_density`.
    """
    physics = model_of(params, physics, ingredients)
    stacked = _along_redshift(_stacked_histories, params, z, freq, physics, steps, history=list(_HISTORIES))
    return _unstacked(stacked).assign_attrs(physics=str(physics))


def optical_depth(
    params: batches.Parameters, physics: str | Physics | None = None, *, ingredients: Names | None = None
) -> xr.DataArray:
    """The CMB's Thomson optical depth to z = 60, with all the gas taken as ionised below z = 5.

    Parameters
    ----------
    params, physics, ingredients
        As for `global_signal`.
    """
    physics = model_of(params, physics, ingredients)
    run = batches.in_blocks(model.thomson_depth, model.depth_tables(physics))
    depth = batches.evaluate(run, params, limits_of(params, physics), OWNER, xr.Dataset())
    return depth.rename("optical_depth").assign_attrs(DEPTH_ATTRIBUTES, physics=str(physics))


def uvlf(
    params: batches.Parameters,
    magnitude: ArrayLike,
    z: ArrayLike = 5.9,
    physics: str | Physics | None = None,
    *,
    ingredients: Names | None = None,
    width: ArrayLike = 0.0,
) -> xr.DataArray:
    """The galaxy UV luminosity function.

    Parameters
    ----------
    params, physics, ingredients
        As for `global_signal`. `c_X`, `f_esc` and `logN_HI` have no effect and may be left out.
    magnitude
        Absolute AB magnitudes at 1600 A.
    z
        Redshifts from 3 to 30. Lists of both give a grid; DataArrays on one dimension give pairs.
    width
        Of a bin to average over, in magnitudes: one for all, or one for each magnitude.

    Returns
    -------
    xarray.DataArray
        Mpc^-3 mag^-1, on the batch dimensions and then `z` and `magnitude`.
    """
    physics = model_of(params, physics, ingredients)
    axes = xr.Dataset(
        coords={"z": batches.coordinate("z", z), "magnitude": batches.coordinate("magnitude", magnitude)}
    )
    widths = in_units(width, "mag", "width")
    if widths.shape not in ((), axes.magnitude.shape):
        raise InputError(f"width has the shape {widths.shape}. Give one, or one for each magnitude.")
    points = axes.magnitude.variable, axes.z.variable, xr.Variable(axes.magnitude.dims[: widths.ndim], widths)
    magnitudes, redshifts, widths = (each.set_dims(dict(axes.sizes)).values for each in points)
    tables = luminosity.uvlf_tables(magnitudes, redshifts, physics, widths)
    used = [*luminosity.parameter_names(physics), *luminosity.CONSTANTS]
    limits = {name: own for name, own in limits_of(params, physics).items() if name in used}
    phi = batches.evaluate(batches.in_blocks(luminosity.number_density, tables), params, limits, OWNER, axes)
    return phi.rename("luminosity_function").assign_attrs(UVLF_ATTRIBUTES, physics=str(physics))


def _prepare(physics: Physics, freq: Floats, priors: Mapping[str, Prior]) -> model.Tables:
    check_priors(priors, LIMITS, OWNER)
    return model.signal_tables(batches.redshifts(freq, *model.z_range(physics, priors)), physics)


def signal(physics: str | Physics | None = None, *, ingredients: Names | None = None) -> Signal:
    """The model as a signal to simulate or fit, with the priors `PRIORS` and those of its ingredients.

    Call it to set values, as in ``astro.signal()(**astro.FIDUCIAL)``.

    Parameters
    ----------
    physics, ingredients
        As for `global_signal`.
    """
    physics = as_physics(physics, ingredients)
    own = physics.of_gas.ingredients
    return batches.ModelSignal(
        model.signal_temperature,
        priors(own),
        f"astro-{physics}",
        values=optional_values(own),
        units=UNITS,
        prepare=partial(_prepare, physics),
        physics=physics,
    )


def _stacked_starless(matrix: Floats, **params: Array) -> Array:
    found = starless.in_universe(matrix, **params)
    return jnp.stack([found[name] for name in _STARLESS_HISTORIES], axis=-1)


def dark_ages(
    params: batches.Parameters | None = None, z: ArrayLike | None = None, *, freq: ArrayLike | None = None
) -> xr.Dataset:
    """The signal and the histories of a universe with no stars, in any flat cosmology.

    Parameters
    ----------
    params
        Any of `H0` in km/s/Mpc, `Omega_m`, `Omega_b` and the helium mass fraction `Y_He`, on any batch
        dimensions. The rest are Planck 2018's.
    z, freq
        Redshifts from 10 to 1100, or frequencies in MHz. By default 256 redshifts over that range.

    Returns
    -------
    xarray.Dataset
        `signal_temperature`, `gas_temperature`, `spin_temperature` and `ionised_fraction`.
    """
    params = {} if params is None else params
    batches.refuse_unknown(params, starless.PARAMETERS)
    values = {name: params.get(name, each.fiducial) for name, each in starless.PARAMETERS.items()}
    default = np.geomspace(1 + recombination.Z_RANGE[0], 1 + recombination.Z_RANGE[1], 256) - 1
    axis = batches.spectral_axis(z, freq, default, recombination.Z_RANGE, _STARLESS)
    run = batches.in_blocks(_stacked_starless, starless.sampling(axis.z.values.ravel()))
    axes = axis.assign_coords(history=list(_STARLESS_HISTORIES))
    return _unstacked(batches.evaluate(run, values, _STARLESS_LIMITS, _STARLESS, axes))


def _prepare_starless(freq: Floats, priors: Mapping[str, Prior]) -> Floats:
    check_priors(priors, _STARLESS_LIMITS, _STARLESS)
    return starless.sampling(batches.redshifts(freq, recombination.Z_RANGE, _STARLESS))


def dark_ages_signal() -> Signal:
    """`dark_ages` as a signal to simulate or fit, which is what ``signal="dark-ages"`` names."""
    return Signal(
        starless.signal_temperature,
        {name: each.prior for name, each in starless.PARAMETERS.items()},
        "dark-ages",
        values={name: each.fiducial for name, each in starless.PARAMETERS.items()},
        units={name: each.units for name, each in starless.PARAMETERS.items()},
        prepare=_prepare_starless,
    )
