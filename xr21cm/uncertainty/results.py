"""What a fit learnt of the errors, labelled."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from xr21cm.core.quantities import Floats
from xr21cm.forward.budget import BUDGET
from xr21cm.uncertainty import arrays, fields
from xr21cm.uncertainty.estimates import Estimates
from xr21cm.uncertainty.linearise import Linearised
from xr21cm.uncertainty.prior import ROOM


def _described(text: str) -> dict[str, str]:
    return {"long_name": text, "units": "1"}


def scale(fit: Linearised, points: Floats) -> Floats:
    """The mean of the strengths at each point, in deviations of its prior."""
    count = len(fit.prior.groups) - len(ROOM)
    return points[:, :count].sum(axis=1) / np.sqrt(fit.hyperprior.covariance[:count, :count].sum() or 1)


def instrument(ds: xr.Dataset, mean: Floats, deviation: Floats) -> dict[str, xr.DataArray]:
    """The posterior of the modes that `ds` has along `error_mode`."""
    modes = {"error_mode": ds.error_mode.to_numpy()}
    texts = "posterior mean of each mode of the instrument, in the budget's deviations", "its deviation"
    return {
        name: xr.DataArray(values[: ds.sizes["error_mode"]], modes, attrs=_described(text))
        for name, values, text in zip(("mode_mean", "mode_sd"), (mean, deviation), texts, strict=True)
    }


def sky(
    datasets: Sequence[xr.Dataset], found: Estimates, shares: Floats, points: Floats, draws: int
) -> xr.Dataset:
    """The sky's errors, the strengths at `points` with these `shares`, and `draws` of any regions' index."""
    first, groups = datasets[0], found.fit.prior.groups[: -len(ROOM)]
    regions, harmonics = arrays.region_emission(first), fields.harmonics(arrays.cell_directions(first))
    mean, covariance, of_regions = found.sky(harmonics, arrays.seen_cells(datasets), regions)
    factors = points[:, : len(groups)] / 2
    typical = shares @ factors
    ds = xr.Dataset(
        {
            "sky_error": (
                ("cell", "sky_term"),
                mean,
                _described(
                    "posterior mean of the error in ln of the sky, for each power of ln(freq / 100 MHz)"
                ),
            ),
            "sky_error_covariance": (
                ("cell", "sky_term", "other_sky_term"),
                covariance.astype(np.float32),
                _described("posterior covariance of sky_error in each cell"),
            ),
            "error_strength": (
                "error_group",
                np.exp(typical),
                _described("deviation of the errors over the budget's"),
            ),
            "error_strength_spread": (
                "error_group",
                np.sqrt(shares @ (factors - typical) ** 2),
                _described("posterior deviation of ln error_strength"),
            ),
        },
        {"error_group": np.array(groups, dtype=str), BUDGET: first[BUDGET].variable},
    )
    if not regions.size:
        return ds
    change = mean[:, 1] @ regions / np.maximum(regions.sum(axis=0), 1e-300) if mean.shape[1] > 1 else 0
    centre = first.region_stated_index.to_numpy() - change
    beta = np.random.default_rng(0).multivariate_normal(centre, of_regions, draws, check_valid="ignore")
    return ds.assign(
        beta=(("draw", "region"), beta, _described("mean spectral index of each region at 100 MHz"))
    )
