"""The sky Dataset: a HEALPix temperature map and its spectral index."""

from collections.abc import Sequence

import healpy
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.core.constants import T_CMB
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import FREQ_RANGE, Floats, frequencies, in_units
from xr21cm.core.settings import number
from xr21cm.core.sites import FRAMES
from xr21cm.sky.departure import Nodes, with_departure

MAX_NSIDE = 2048
ORDERS = {"ring": "ring", "nested": "nested", "nest": "nested"}
INDEX_LIMITS = (-2.0, 8.0)
# The Galaxy's mean temperature without the CMB is about 30 K at 408 MHz. Maps 100 times above
# that are in another unit.
_MAX_MEAN_AT_408 = 3000.0


def from_maps(
    low: ArrayLike,
    high: ArrayLike,
    freq: ArrayLike = (230, 408),
    *,
    frame: str,
    order: str,
    includes_cmb: bool,
) -> xr.Dataset:
    """A sky from two HEALPix maps, referred to the first frequency (Tutt et al. 2026, Eqs. 1 and 2).

    Parameters
    ----------
    low, high
        Brightness temperature in K at the two frequencies, on the same grid.
    freq
        The two frequencies in MHz.
    frame
        "galactic", "equatorial" or "ecliptic".
    order
        "ring" or "nested".
    includes_cmb
        Whether the maps hold the CMB's 2.725 K.
    """
    pair = frequencies(freq)
    if pair.size != 2:
        raise InputError(f"freq must give the two maps' frequencies; it has {pair.size} values.")
    first, second = stacked(
        [checked_emission(low, "low", includes_cmb), checked_emission(high, "high", includes_cmb)]
    )
    ratio = np.divide(first, second, out=np.full_like(first, np.nan), where=second > 0)
    index = np.log(ratio) / np.log(pair[1] / pair[0])
    # A pixel with no emission may take any index.
    known = np.isfinite(index)
    index[~known] = np.median(index[known]) if known.any() else 2.5
    index = uniform_if_rounding(index)
    return from_index(first, index, freq=pair[0], frame=frame, order=order, includes_cmb=False)


def from_index(
    temperature: ArrayLike,
    index: ArrayLike,
    *,
    freq: ArrayLike,
    frame: str,
    order: str,
    includes_cmb: bool,
    curvature: ArrayLike = 0.0,
) -> xr.Dataset:
    """A sky from one HEALPix map in K at `freq` MHz, and a positive spectral index (a number or a map).

    With x the frequency over `freq`, the emission goes as x^(-index + curvature ln x). `curvature` is a
    number or a map, and the other arguments are those of `from_maps`.
    """
    emission = checked_emission(temperature, "the temperature map", includes_cmb)
    reference_freq = number(np.squeeze(frequencies(freq)), "freq", "MHz", *FREQ_RANGE)
    order = choose("order", order, ORDERS)
    index, curvature = _per_pixel(index, "index", emission), _per_pixel(curvature, "curvature", emission)
    if not np.abs(curvature).max() < 1:
        raise InputError("The curvature must lie between -1 and 1; the radio sky's is about -0.1 to 0.")
    if not (INDEX_LIMITS[0] < index.min() and index.max() < INDEX_LIMITS[1] and np.median(index) >= 0):
        raise InputError(
            f"The spectral index spans {index.min():.3g} to {index.max():.3g}; the radio sky's is near +2.5. "
            "Check its sign, blank pixels, and the maps' units, frames and order of frequencies."
        )
    if emission.mean() * min(1.0, reference_freq / 408) ** 2.5 > _MAX_MEAN_AT_408:
        raise InputError(
            f"The map's mean is {emission.mean():.3g} at {reference_freq:g} MHz, far above the sky's. "
            "Check its unit, which must be K."
        )
    check_order(emission, order)
    grid = {
        "grid_mapping_name": "healpix",
        "indexing_scheme": order,
        "refinement_level": healpy.npix2order(emission.size),
    }
    sky = xr.Dataset(
        {
            "sky_temperature": ("pixel", emission + T_CMB),
            "spectral_index": ("pixel", index),
        },
        coords={
            "pixel": ("pixel", np.arange(emission.size), {"frame": choose("frame", frame, FRAMES)}),
            "healpix": ((), 0, grid),
            "reference_freq": reference_freq,
        },
    )
    if not curvature.any():
        return label(sky)
    x = np.array([0.25, 0.5, 1])
    nodes = Nodes(reference_freq * x, np.zeros(3, bool))
    return with_departure(sky, curvature[:, None], np.log([x]) ** 2, nodes)


def _per_pixel(values: ArrayLike, name: str, emission: Floats) -> Floats:
    found = in_units(values, "1", name)
    if found.shape not in ((), emission.shape):
        raise InputError(f"The {name} map has shape {found.shape}, but the sky has {emission.size} pixels.")
    return np.broadcast_to(found, emission.shape).copy()


def check_nside(nside: int, finest: int = MAX_NSIDE) -> None:
    if nside not in [2**k for k in range(int(finest).bit_length())]:
        raise InputError(f"nside must be a power of two up to {finest}; got {nside!r}.")


def uniform_if_rounding(index: Floats) -> Floats:
    """One index everywhere if the maps were scaled by one, so that no partition splits their rounding."""
    return np.full_like(index, index.mean()) if np.ptp(index) < 2e-6 else index


def stacked(maps: Sequence[Floats]) -> Floats:
    """Maps of emission as (map, pixel), once they are known to share a grid and their empty pixels."""
    if len(sizes := sorted({one.size for one in maps})) > 1:
        raise InputError(
            f"The maps have {' and '.join(map(str, sizes))} pixels. Bring them to one nside with "
            "healpy.ud_grade."
        )
    if any(((one == 0) != (maps[0] == 0)).any() for one in maps):
        raise InputError(
            "Some pixels hold only the CMB in one map, so they have no index. Check includes_cmb."
        )
    if {"ring", "nested"} <= {_evident_order(one) for one in maps}:
        raise InputError("One map is RING and another NESTED. Convert one with healpy.reorder.")
    return np.stack(maps)


def checked_emission(values: ArrayLike, name: str, includes_cmb: bool) -> Floats:
    """A checked map, without the CMB."""
    if not isinstance(includes_cmb, bool | np.bool_):
        raise InputError(f"includes_cmb must be True or False; got {includes_cmb!r}.")
    temperature = in_units(values, "K", name)
    if temperature.ndim != 1 or temperature.size not in {12 * 4**k for k in range(MAX_NSIDE.bit_length())}:
        raise InputError(
            f"{name} has shape {temperature.shape}, which is not a HEALPix map: it needs 12 nside^2 "
            f"pixels, with nside a power of two up to {MAX_NSIDE}."
        )
    blank = ~np.isfinite(temperature) | healpy.mask_bad(temperature)
    if blank.any():
        raise InputError(
            f"{name} has {blank.sum()} NaN, masked or UNSEEN pixels, the first at {blank.argmax()}. "
            "Fill them: the beam sees the whole sky."
        )
    emission = temperature - T_CMB * includes_cmb
    if emission.min() < 0:
        floor = f"the CMB's {T_CMB} K" if includes_cmb else "zero"
        raise InputError(
            f"{name} has {(emission < 0).sum()} pixels below {floor}. Check its unit and includes_cmb."
        )
    return emission


def _evident_order(emission: Floats) -> str | None:
    """The ordering in which the map is clearly the smoother, if either."""
    nside = healpy.npix2nside(emission.size)
    if nside < 8:
        return None
    pixels = np.random.default_rng(0).integers(emission.size, size=2048)
    roughness = {}
    for order in ("ring", "nested"):
        neighbours = healpy.get_all_neighbours(nside, pixels, nest=order == "nested")[::2]
        roughness[order] = np.abs(np.log1p(emission[neighbours]) - np.log1p(emission[pixels])).mean()
    smooth, rough = sorted(roughness, key=roughness.__getitem__)
    # Only a map with structure everywhere gives evidence; a few sources on a blank sky do not.
    structured = np.unique(emission[pixels]).size > 256
    return smooth if structured and roughness[rough] > 1.5 * roughness[smooth] else None


def check_order(emission: Floats, order: str) -> None:
    """Refuse a map that is clearly in the other ordering."""
    evident = _evident_order(emission)
    if evident not in (None, order):
        raise InputError(
            f"The map is declared {order.upper()}, but it is only smooth as {evident.upper()}. "
            f"Pass order={evident!r}."
        )
