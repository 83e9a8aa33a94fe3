"""The model's public calls: labelled, batched and checked."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array

from xr21cm.astro import batches, luminosity, model, timeline
from xr21cm.astro.model import OWNER
from xr21cm.astro.parameters import LIMITS, PRIORS, UNITS, check_priors
from xr21cm.astro.physics import Physics, as_physics
from xr21cm.core.conventions import ATTRIBUTES
from xr21cm.core.quantities import Floats
from xr21cm.models.priors import Prior
from xr21cm.models.spectral import Signal

PAPER_REDSHIFTS = np.arange(60, 550) / 10
UVLF_ATTRIBUTES = {"long_name": "UV luminosity function", "units": "Mpc-3 mag-1"}
DEPTH_ATTRIBUTES = {"long_name": "CMB optical depth", "units": "1"}
_HISTORIES = {
    "signal_temperature": ATTRIBUTES["signal_temperature"],
    "gas_temperature": {"long_name": "gas temperature outside bubbles", "units": "K"},
    "spin_temperature": {"long_name": "spin temperature", "units": "K"},
    "filling_factor": {"long_name": "share of the volume in ionised bubbles", "units": "1"},
    "bulk_ionised_fraction": {"long_name": "ionised fraction outside bubbles", "units": "1"},
    "ionised_fraction": {"long_name": "mean ionised fraction", "units": "1"},
    "lyman_alpha_flux": {"long_name": "Lyman-alpha photon intensity", "units": "cm-2 s-1 Hz-1 sr-1"},
    "star_formation_rate_density": {"long_name": "star-formation rate density", "units": "Msun yr-1 Mpc-3"},
}


@lru_cache(maxsize=4)
def _tables(z: bytes, physics: Physics, steps: int) -> model.Tables:
    # Padding lets lists of redshifts of any usual length share compiled code.
    given = np.frombuffer(z)
    return model.signal_tables(np.pad(given, (0, -given.size % 512), "edge"), physics, steps)


def _stacked_histories(tables: model.Tables, **params: Array) -> Array:
    found = model.histories(tables, **params)
    return jnp.stack([found[name] for name in _HISTORIES], axis=-1)


def global_signal(
    params: batches.Parameters,
    z: Any = None,
    physics: str | Physics = "physical",
    *,
    freq: Any = None,
    steps: int = timeline.STEPS,
) -> xr.DataArray:
    """The global 21-cm signal.

    Parameters
    ----------
    params
        A mapping or Dataset with `c_X, f_esc, T_min, logN_HI, f_star0, M_p, gamma_lo, gamma_hi`, on any
        batch dimensions. Parameters held in Dask arrays give a lazy result.
    z, freq
        Redshifts from 4.5 to 60, or frequencies in MHz. By default z = 6.0 to 54.9 in steps of 0.1.
    physics
        "physical", "ares", or a `Physics`.
    steps
        The number of time steps. The mass and energy grids are refined with it.

    Returns
    -------
    xarray.DataArray
        K, negative for absorption, on the batch dimensions and then `z` or `freq`.
    """
    physics = as_physics(physics)
    axis = batches.spectral_axis(z, freq, PAPER_REDSHIFTS, timeline.Z_RANGE, OWNER)
    run = batches.in_blocks(
        model.signal_temperature, _tables(axis.z.values.tobytes(), physics, steps), axis.z.size
    )
    return batches.as_signal(batches.evaluate(run, params, LIMITS, OWNER, axis), physics.name)


def histories(
    params: batches.Parameters,
    z: Any = None,
    physics: str | Physics = "physical",
    *,
    freq: Any = None,
    steps: int = timeline.STEPS,
) -> xr.Dataset:
    """The signal and the histories behind it. The arguments are those of `global_signal`.

    Returns
    -------
    xarray.Dataset
        `signal_temperature`, `gas_temperature`, `spin_temperature`, `filling_factor`,
        `bulk_ionised_fraction`, `ionised_fraction`, `lyman_alpha_flux` and `star_formation_rate_density`.
    """
    physics = as_physics(physics)
    axis = batches.spectral_axis(z, freq, PAPER_REDSHIFTS, timeline.Z_RANGE, OWNER)
    run = batches.in_blocks(_stacked_histories, _tables(axis.z.values.tobytes(), physics, steps), axis.z.size)
    stacked = batches.evaluate(run, params, LIMITS, OWNER, axis.assign_coords(history=list(_HISTORIES)))
    found = stacked.to_dataset("history")
    return found.assign(
        {name: found[name].assign_attrs(attrs) for name, attrs in _HISTORIES.items()}
    ).assign_attrs(physics=physics.name)


def optical_depth(params: batches.Parameters, physics: str | Physics = "physical") -> xr.DataArray:
    """The CMB's Thomson optical depth to z = 60, with all the gas taken as ionised below z = 5.

    Parameters
    ----------
    params, physics
        As for `global_signal`.
    """
    physics = as_physics(physics)
    run = batches.in_blocks(model.thomson_depth, model.depth_tables(physics))
    depth = batches.evaluate(run, params, LIMITS, OWNER, xr.Dataset())
    return depth.rename("optical_depth").assign_attrs(DEPTH_ATTRIBUTES, physics=physics.name)


def uvlf(
    params: batches.Parameters, magnitude: Any, z: Any = 5.9, physics: str | Physics = "physical"
) -> xr.DataArray:
    """The galaxy UV luminosity function.

    Parameters
    ----------
    params, physics
        As for `global_signal`. `c_X`, `f_esc` and `logN_HI` have no effect and may be left out.
    magnitude
        Absolute AB magnitudes at 1600 A.
    z
        Redshifts from 3 to 30. Lists of both give a grid; DataArrays on one dimension give pairs.

    Returns
    -------
    xarray.DataArray
        Mpc^-3 mag^-1, on the batch dimensions and then `z` and `magnitude`.
    """
    physics = as_physics(physics)
    axes = xr.Dataset(
        coords={"z": batches.coordinate("z", z), "magnitude": batches.coordinate("magnitude", magnitude)}
    )
    magnitudes, redshifts = (
        axes[name].variable.set_dims(dict(axes.sizes)).values for name in ("magnitude", "z")
    )
    run = batches.in_blocks(luminosity.number_density, luminosity.uvlf_tables(magnitudes, redshifts, physics))
    limits = {name: LIMITS[name] for name in luminosity.PARAMETERS}
    phi = batches.evaluate(run, params, limits, OWNER, axes)
    return phi.rename("luminosity_function").assign_attrs(UVLF_ATTRIBUTES, physics=physics.name)


def _prepare(physics: Physics, freq: Floats, priors: Mapping[str, Prior]) -> model.Tables:
    check_priors(priors, LIMITS, OWNER)
    return model.signal_tables(batches.redshifts(freq, timeline.Z_RANGE, OWNER), physics)


def signal(physics: str | Physics = "physical") -> Signal:
    """The model as a signal to simulate or fit, with the priors `PRIORS`.

    Call it to set values, as in ``astro.signal()(**astro.FIDUCIAL)``.

    Parameters
    ----------
    physics
        "physical", "ares", or a `Physics`.
    """
    physics = as_physics(physics)
    name = f"astro-{physics.name}"
    return batches.ModelSignal(
        model.signal_temperature,
        dict(PRIORS),
        name,
        units=UNITS,
        prepare=partial(_prepare, physics),
        physics=physics,
    )
