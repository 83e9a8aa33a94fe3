"""An emulator's posterior, corrected with the full model."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError, whole_number
from xr21cm.core.threads import one_blas_thread
from xr21cm.fitting.fit import fit
from xr21cm.fitting.posterior import posterior_dataset
from xr21cm.fitting.stored import keywords_like, model_like
from xr21cm.samplers.evidence import reweighting
from xr21cm.samplers.target import Target

_LEAST_CALLS = 200


def full_model(posterior: xr.Dataset) -> str:
    """Our own model, if that is what the posterior's emulator was trained on."""
    from xr21cm.astro.physics import from_text

    kind, _, trained_on = posterior.attrs["signal"].partition("-")
    if kind != "emulator" or from_text(trained_on) is None:
        raise InputError(
            f"The signal was {posterior.attrs['signal']!r}, whose full model is not known. Give it: 'astro' "
            "with physics=, or a model from astro.wrap."
        )
    return "astro"


def correct(
    posterior: xr.Dataset,
    data: xr.Dataset | Sequence[xr.Dataset],
    signal: Any = None,
    *,
    calls: int = reweighting.POINTS,
    resample: bool = True,
    seed: int = 0,
    progress: bool | None = None,
    **model: Any,
) -> xr.Dataset:
    """The full model's posterior and evidence, by reweighting those of an emulator.

    Parameters
    ----------
    data
        What was fitted.
    signal
        The full model. The default is ours, with the physics that the emulator was trained on.
    calls
        The most points to reweight. The draws' spectra and the best fit take over 4,000 more calls.
    resample
        Whether to fit the full model afresh if the weights' efficiency is below a quarter. If False, that
        is an error.
    seed, progress
        As for `fit`.
    **model
        `fit`'s model keywords. The defaults, and the priors, are those of the posterior.

    Returns
    -------
    xarray.Dataset
        A posterior like `fit`'s, with `reweighting_efficiency`. Its attribute `correction` is "reweighted"
        or "resampled".
    """
    calls = whole_number("calls", calls, least=_LEAST_CALLS)
    keywords = keywords_like(
        posterior, {"signal": full_model(posterior) if signal is None else signal, **model}
    )
    built, run = model_like(posterior, data, keywords)
    with jax.enable_x64(True), one_blas_thread():
        target = Target(built.problem, np.random.default_rng(seed))
        few = reweighting.thinned(run, calls, target.rng)
        exact, efficiency = reweighting.reweighted(few, target.log_likelihoods)
        if exact is not None:
            corrected = posterior_dataset(built, target, exact).assign_attrs(seed=int(seed))
    if exact is None:
        if not resample:
            raise InputError(
                f"The emulator is too far from the model to reweight: the efficiency is {efficiency:.2g}. "
                "Train a better one, or allow resample=True."
            )
        corrected = fit(data, seed=seed, progress=progress, **keywords)
    corrected["reweighting_efficiency"] = (
        (),
        efficiency,
        {"long_name": "effective share of the reweighted points"},
    )
    return corrected.assign_attrs(correction="resampled" if exact is None else "reweighted")
