"""Bringing RING maps, with NaN where they are blank, to one whole grid."""

from typing import NamedTuple

import healpy
import numpy as np

from xr21cm.core.errors import InputError
from xr21cm.core.geometry import to_equatorial
from xr21cm.core.quantities import Floats
from xr21cm.sky.maps import MAX_NSIDE


class Map(NamedTuple):
    values: Floats
    frame: str


def _resized(values: Floats, nside: int) -> Floats:
    """A RING map at `nside`. A coarser pixel is blank only if all its parts are."""
    resized = healpy.ud_grade(np.nan_to_num(values, nan=healpy.UNSEEN), nside)
    return np.where(healpy.mask_bad(resized), np.nan, resized)


def regrid(one: Map, nside: int, frame: str) -> Floats:
    if one.frame == frame:
        return one.values if one.values.size == 12 * nside**2 else _resized(one.values, nside)
    # Rotating on a finer grid and averaging after keeps most of the resolution.
    fine = min(2 * nside, MAX_NSIDE)
    rotation = to_equatorial(one.frame).T @ to_equatorial(frame)
    directions = rotation @ np.array(healpy.pix2vec(fine, np.arange(12 * fine**2)))
    source = _resized(one.values, min(fine, healpy.npix2nside(one.values.size)))
    return _resized(healpy.get_interp_val(source, *healpy.vec2ang(directions.T)), nside)


def filled(values: Floats) -> Floats:
    """With each blank pixel interpolated from the finest coarser map that covers it."""
    blank = np.flatnonzero(np.isnan(values))
    if blank.size == values.size:
        raise InputError("The maps have no part of the sky in common. Use all-sky maps.")
    nside, whole = healpy.npix2nside(values.size), values.copy()
    if blank.size and nside == 1:
        whole[blank] = np.nanmean(values)
    elif blank.size:
        whole[blank] = healpy.get_interp_val(
            filled(_resized(values, nside // 2)), *healpy.pix2ang(nside, blank)
        )
    return whole


def filled_together(maps: list[Floats]) -> list[Floats]:
    """Where a map is blank it follows the others, so that the spectra there stay smooth."""
    if not any(np.isnan(one).any() for one in maps):
        return maps
    positive = np.where(np.array(maps) > 0, maps, np.nan)
    fullest = positive[np.isnan(positive).sum(axis=1).argmin()]
    ratios = np.array([filled(one / fullest) for one in positive])
    guide = filled(np.ma.masked_invalid(maps / ratios).mean(axis=0).filled(np.nan))
    return list(np.where(np.isnan(maps), guide * ratios, maps))
