"""A sky in the operator's form: (pixel, map) times (channel, map)."""

from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy import sparse

from xr21cm.core.constants import T_CMB
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.forward.operator import in_blocks
from xr21cm.models import power_law
from xr21cm.sky.departure import mode_maps, mode_spectra
from xr21cm.sky.low_rank import Pixels, factorise

Labels = NDArray[np.int32]
_TOLERANCE = 1e-8  # relative, in the worst pixel
_PROBES = 48


class PixelSpectra(NamedTuple):
    """Each pixel's emission in each channel: (temperature - CMB) x^-index exp(maps @ modes)."""

    temperature: Floats  # (pixel,)
    index: Floats  # type: ignore[assignment]  # (pixel,)
    maps: Floats  # (pixel, sky_mode)
    modes: Floats  # (sky_mode, channel)
    x: Floats  # (channel,): the frequency over the reference


class SkyMaps(NamedTuple):
    """Blocks of (pixel, map). Each of `groups` has a run of maps that its (channel, term) `spectra` multiply.

    Any further maps have no spectrum, and the last is all ones.
    """

    blocks: list[Floats] | list[sparse.csc_array]
    spectra: Floats
    groups: int = 1

    def summed(self, seen: Floats) -> Floats:
        """A (time, channel, map) response with each group's run summed. Channels may repeat for each beam."""
        terms = self.spectra.shape[1]
        runs = seen[..., : self.groups * terms].reshape(*seen.shape[:2], self.groups, terms)
        spectra = np.resize(self.spectra, (seen.shape[1], terms))
        return np.dstack([np.einsum("tcgm,cm->tcg", runs, spectra), seen[..., self.groups * terms :]])


def pixel_spectra(ds: xr.Dataset, freq: Floats) -> PixelSpectra:
    """The sky of `ds` at `freq` in MHz. Its maps stay lazy if they are."""
    x = freq / float(ds.reference_freq)
    return PixelSpectra(
        ds.sky_temperature.data, ds.spectral_index.data, mode_maps(ds), mode_spectra(ds, freq), x
    )


def whole_sky(sky: PixelSpectra) -> SkyMaps:
    """Every pixel's own spectrum, without the CMB, as dense maps."""
    emission = _emission(sky)
    if len(sky.modes):
        exponents = np.column_stack([sky.maps, sky.index])
        terms, spectra = _exponential(exponents, np.vstack([sky.modes, -np.log(sky.x)]), sky.x)
        parts = iter(in_blocks(terms))
    else:
        spectra, centre, half_width = power_law.expand(sky.x, float(sky.index.min()), float(sky.index.max()))
        scaled = (sky.index.astype(np.float64) - centre) / half_width
        parts = (np.vander(block, spectra.shape[1], increasing=True) for block in in_blocks(scaled))
    pairs = zip(in_blocks(emission), parts, strict=True)
    return SkyMaps(
        [np.column_stack([own[:, None] * part, np.ones(own.size)]) for own, part in pairs], spectra
    )


def by_region(sky: PixelSpectra, labels: Labels, count: int, within: Labels, parts: int) -> SkyMaps:
    """The emission of each of `count` regions, as sparse maps, without the power law that a fit supplies.

    Each pixel keeps its departure from that law. Split into `parts` by the labels `within`, the regions'
    masks follow.
    """
    emission = _emission(sky)
    if labels.min() < 0 or labels.max() >= count or (parts and within.max() >= parts):
        raise InputError("region_index names regions that were cut from the Dataset. Partition it again.")
    terms, spectra = np.ones((1, 1)), np.ones((sky.x.size, 1))
    if len(sky.modes):
        terms, spectra = _exponential(sky.maps, sky.modes, sky.x)
    size, groups = terms.shape[1], count * max(parts, 1)
    group, masks = (labels * parts + within, [groups * size + labels]) if parts else (labels, [])
    last = groups * size + count * len(masks)
    columns = np.column_stack([group[:, None] * size + np.arange(size), *masks, np.full_like(labels, last)])
    values = np.column_stack([emission[:, None] * terms, np.ones((emission.size, len(masks) + 1))])
    starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
    maps = sparse.csr_array(
        (values.ravel(), columns.astype(np.int32).ravel(), starts), (emission.size, last + 1)
    )
    return SkyMaps([block.tocsc() for block in in_blocks(maps)], spectra, groups)


def _emission(sky: PixelSpectra) -> Floats:
    if not (all(np.isfinite(each).all() for each in sky) and sky.temperature.min() >= 0):
        raise InputError(
            "The sky has NaN, UNSEEN or negative pixels. Fill them: the beam sees the whole sky."
        )
    return sky.temperature.astype(np.float64) - T_CMB


def _exponential(maps: Floats, modes: Floats, x: Floats) -> tuple[Floats, Floats]:
    """exp((pixel, mode) `maps` @ (mode, channel) `modes`) as (pixel, term) and (channel, term).

    The terms are found on a few channels, and a few pixels carry them to the rest, so the cost is that of
    the pixels plus that of the channels.
    """
    typical = maps.mean(axis=0)

    def relative(pixels: Pixels, channels: Pixels | slice = slice(None)) -> Floats:
        return np.exp((maps[pixels] - typical) @ modes[:, channels])

    ascending, count = np.argsort(x), _PROBES
    while True:
        # Crowded toward the band's ends, where interpolation is hardest.
        ranks = np.round((x.size - 1) * np.sin(np.linspace(0, np.pi / 2, count)) ** 2).astype(int)
        probes = ascending[np.unique(ranks)] if count < x.size else ascending
        terms, _, skeleton = factorise(partial(relative, channels=probes), len(maps), _TOLERANCE)
        if probes.size == x.size or 2 * terms.shape[1] <= probes.size:
            spectra = np.linalg.lstsq(terms[skeleton], relative(skeleton))[0]
            check = np.arange(0, len(maps), max(len(maps) // 199, 1))
            if probes.size == x.size or np.std(terms[check] @ spectra - relative(check)) < _TOLERANCE:
                return terms, (spectra * np.exp(typical @ modes)).T
        count *= 4
