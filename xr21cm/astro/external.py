"""Any Python model of the global signal, as a signal of ours."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import ArrayLike, NDArray

from xr21cm.astro import batches
from xr21cm.astro.cosmology import LINE_FREQ
from xr21cm.astro.labelled import PAPER_REDSHIFTS
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.core.units import factor
from xr21cm.models.priors import Prior, as_prior
from xr21cm.models.spectral import Signal

Function = Callable[..., ArrayLike | tuple[ArrayLike, ArrayLike]]


@dataclass(frozen=True, eq=False)
class External:
    """An outside model, called like `global_signal`. Make one with `wrap`."""

    function: Function
    priors: Mapping[str, Prior]
    physics: str
    kelvin_per_unit: float
    scheduler: Any

    def __call__(
        self, params: batches.Parameters, z: ArrayLike | None = None, *, freq: ArrayLike | None = None
    ) -> xr.DataArray:
        """The signal in K, on the batch dimensions of `params` and then `z` or `freq`."""
        axis = batches.spectral_axis(z, freq, PAPER_REDSHIFTS, batches.ANY_REDSHIFT, self.physics)
        batches.refuse_unknown(params, self.priors)
        limits = dict.fromkeys(self.priors, (-np.inf, np.inf))
        # Chunks are already Dask tasks, and a task that waits on others can stall a cluster.
        chunked = any(column.chunks for column in batches.columns(params, limits).values())

        def run(flat: dict[str, Floats]) -> Floats:
            return self._many(axis.z.values.ravel(), flat, in_parallel=not chunked)

        return batches.as_signal(batches.evaluate(run, params, limits, self.physics, axis), self.physics)

    @cached_property
    def signal(self) -> Signal:
        """The model as a signal to simulate or fit. It has no gradient."""

        def on_host(freq: Floats, params: dict[str, Floats]) -> Floats:
            shape = np.broadcast_shapes(*(np.shape(value) for value in params.values()))
            channels = np.asarray(freq).reshape(-1, freq.shape[-1])[0]
            flat = {name: np.broadcast_to(value, shape).ravel() for name, value in params.items()}
            return self._many(LINE_FREQ / channels - 1, flat, in_parallel=True).reshape(*shape, -1)

        # The callback may run on a thread where float64 is off, and JAX would round to float32 there.
        # Pairs of 32-bit words cross unchanged.
        def on_words(freq: Array, params: dict[str, Array]) -> NDArray[np.uint32]:
            arrays = jax.tree.map(lambda words: np.array(words).view(float)[..., 0], (freq, params))
            return np.ascontiguousarray(on_host(*arrays))[..., None].view(np.uint32)

        def function(freq: Array, **params: Array) -> Array:
            words = jax.tree.map(
                lambda value: jax.lax.bitcast_convert_type(jax.numpy.asarray(value, float), np.uint32),
                (freq, params),
            )
            shape = jax.ShapeDtypeStruct((*np.shape(freq), 2), np.uint32)
            result = jax.pure_callback(on_words, shape, *words, vmap_method="expand_dims")
            return jax.lax.bitcast_convert_type(result, np.float64)

        return batches.ModelSignal(
            function, self.priors, self.physics, differentiable=False, physics=self.physics
        )

    def _many(self, z: Floats, flat: dict[str, Floats], in_parallel: bool) -> Floats:
        import dask

        rows = [dict(zip(flat, map(float, row), strict=True)) for row in zip(*flat.values(), strict=True)]
        if in_parallel and len(rows) > 1:
            tasks = [dask.delayed(_run_one)(self.function, z, row) for row in rows]
            spectra = dask.compute(*tasks, scheduler=self.scheduler)
        else:
            spectra = tuple(_run_one(self.function, z, row) for row in rows)
        return self.kelvin_per_unit * np.array(spectra)


def _run_one(function: Function, z: Floats, params: dict[str, float]) -> Floats:
    order = np.argsort(z)
    try:
        result = function(z[order], **params)
    except Exception as error:
        error.add_note(f"The outside model was called with {params}.")
        raise
    if isinstance(result, tuple) and len(result) == 2 and np.ndim(result[0]) == 1:
        own_z, values = (np.asarray(part, dtype=float) for part in result)
        if (
            own_z.shape != values.shape
            or not own_z.min() <= z.min() * (1 + 1e-9)
            or z.max() > own_z.max() * (1 + 1e-9)
        ):
            raise InputError(
                f"The outside model returned {values.size} values at {own_z.size} redshifts from "
                f"{own_z.min():g} to {own_z.max():g}. Make it cover z = {z.min():g} to {z.max():g}, with "
                "one value at each."
            )
        result = np.interp(z[order], np.sort(own_z), values[np.argsort(own_z)])
    values = np.asarray(result, dtype=float)
    if values.shape != z.shape or not np.isfinite(values).all():
        raise InputError(
            f"At {params} the outside model returned the shape {values.shape}, with "
            f"{np.sum(~np.isfinite(values))} values not finite. It must return {z.size} finite values, or a "
            "pair (redshifts, values)."
        )
    return values[np.argsort(order)]


def wrap(
    function: Function,
    priors: Mapping[str, Any],
    *,
    units: str,
    name: str = "external",
    scheduler: Any = None,
) -> External:
    """Wrap an outside model, such as ARES or ECHO21.

    Parameters
    ----------
    function
        `function(z, **parameters)` takes ascending redshifts and plain floats. It returns the signal at
        those redshifts, or a pair (its own redshifts, the signal) to be interpolated linearly.
    priors
        A prior, a (low, high) pair or a fixed number for each parameter.
    units
        Those of the signal it returns: "K" or "mK".
    name
        Stored with results.
    scheduler
        Dask's, for a batch, which is one task per model. By default the active `Client`, or else threads.
        Use a `Client` or "processes" for a model that is pure Python or keeps global state.

    Returns
    -------
    External
        Called like `global_signal`. Its `.signal` simulates and fits.
    """
    if not callable(function) or not priors:
        raise InputError("wrap needs a function and a prior for each of its parameters.")
    checked = {key: as_prior(value, key) for key, value in priors.items()}
    return External(function, checked, name, factor(units, "K", "The model's signal"), scheduler)
