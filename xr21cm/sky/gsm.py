"""Published sky models, through pygdsm, which downloads each into astropy's cache on first use."""

import copy
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import healpy
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xr21cm.core.errors import InputError, choose, import_extra
from xr21cm.core.quantities import Floats, frequencies
from xr21cm.sky.cube import from_cube, from_spectra
from xr21cm.sky.departure import SPLINE_DEGREE, Nodes
from xr21cm.sky.low_rank import Pixels
from xr21cm.sky.maps import check_nside

Generator = Any  # one of pygdsm's models, which share no typed interface
MAX_FREQ = 1420.0
_NODE_SPACING = 0.04  # in ln freq
_FLOOR = 0.01  # of the median pixel


class _Components(NamedTuple):
    """Where a generator keeps the maps that it sums, and the frequencies between which it interpolates."""

    attribute: str
    axis: int
    knots: Callable[[Generator], Floats]
    order: str = "RING"
    equatorial: bool = False


class _Model(NamedTuple):
    title: str
    class_name: str
    options: Mapping[str, str]
    max_nside: int
    band: tuple[float, float]
    components: _Components | None
    freq: tuple[float, float] = (230, 408)


_GSM08 = _Components("pca_map_data", 1, lambda model: model.h5["components"][:, 0])
_GSM16 = _Components("map_ni", 0, lambda model: 1e3 * model.spec_nf[0], order="NESTED")
_LFSM = _Components("pca_map", 1, lambda model: model.pca_components[:, 0], equatorial=True)
_MODELS = {
    "gsm2008": _Model("GSM2008", "GlobalSkyModel", {}, 512, (10, 94_000), _GSM08),
    "gsm2016": _Model("GSM2016", "GlobalSkyModel16", {"data_unit": "TRJ"}, 1024, (10, 5e6), _GSM16),
    "lfsm": _Model("LFSM", "LowFrequencySkyModel", {}, 256, (10, 408), _LFSM, (74, 150)),
    "haslam": _Model("Haslam 408 MHz", "HaslamSkyModel", {}, 512, (10, 94_000), None),
    "mckay": _Model(
        "GSM2016 rescaled by McKay et al. 2025", "McKaySkyModel", {}, 1024, (60, 350), _GSM16, (74, 150)
    ),
}
_SUBTRACTS_CMB = {"physical": False, "paper": True}


def gsm2008(nside: int = 128, recipe: str = "physical") -> xr.Dataset:
    """The Global Sky Model of de Oliveira-Costa et al. (2008), referred to 230 MHz.

    Parameters
    ----------
    nside
        A power of two, up to 512.
    recipe
        "physical" gives the model's own spectra, from 10 to 1420 MHz. "paper" gives the sky of Tutt et al.
        (2026): a power law through the maps at 230 and 408 MHz, less a CMB that they do not hold.
    """
    return model("gsm2008", nside, recipe=recipe)


def model(
    name: str, nside: int = 128, *, freq: ArrayLike | None = None, recipe: str = "physical"
) -> xr.Dataset:
    """A sky from one of pygdsm's models, with its own spectrum in each pixel.

    Parameters
    ----------
    name
        "gsm2008", "gsm2016", "lfsm", "haslam" or "mckay".
    nside
        A power of two, up to the model's own.
    freq
        Frequencies in MHz, to use only the maps there, as `from_cube` does: two give a power law, and three
        a curved one. "paper" takes (74, 150) for "lfsm" and "mckay", and otherwise (230, 408).
    recipe
        As for `gsm2008`.
    """
    chosen = choose("sky model", name, _MODELS)
    subtract = choose("recipe", recipe, _SUBTRACTS_CMB)
    channels, (low, high) = frequencies(chosen.freq if freq is None else freq), chosen.band
    if channels.size < 2 or channels.min() < low or channels.max() > high:
        raise InputError(f"freq must give two or more frequencies from {low:g} to {high:g} MHz for {name}.")
    check_nside(nside, chosen.max_nside)
    generator = _generator(chosen)
    if freq is None and not subtract and chosen.components:
        sky = _own_spectra(generator, chosen, chosen.components, int(nside))
    else:
        maps = [healpy.ud_grade(generator.generate(one).astype(float), int(nside)) for one in channels]
        cube = _floored(np.array(maps), np.median(maps, axis=1, keepdims=True))
        sky = from_cube(cube, channels, frame="galactic", order="ring", includes_cmb=subtract)
    sky.sky_temperature.attrs["source"] = chosen.title + (", with the CMB subtracted again" * subtract)
    return sky


def _generator(chosen: _Model) -> Generator:
    from astropy.utils.data import conf

    # Importing pygdsm sets this timeout for the whole process; leaving the block undoes that.
    with conf.set_temp("remote_timeout", max(conf.remote_timeout, 30)):
        build = getattr(import_extra("pygdsm", "gsm"), chosen.class_name)
        try:
            return build(freq_unit="MHz", include_cmb=False, **chosen.options)
        except RuntimeError as error:
            raise InputError(
                f"pygdsm could not fetch {chosen.title}: {error} Run this once with a network connection, "
                "or use sky.read or sky.synthetic."
            ) from error


def _floored(emission: Floats, median: Floats) -> Floats:
    """The models' sums go negative in a few pixels, mostly below 30 MHz. Those level off near zero."""
    floor = _FLOOR * median
    return floor * (1 + np.logaddexp(0, emission / floor - 1))


def _own_spectra(generator: Generator, chosen: _Model, layout: _Components, nside: int) -> xr.Dataset:
    """The sum of the model's components, each degraded once, since its whole cube would take minutes."""
    low, high, reference = chosen.band[0], min(chosen.band[1], MAX_FREQ), chosen.freq[0]
    knots = np.clip(np.round(layout.knots(generator).astype(float), 4), low, high)
    nodes = _nodes(np.union1d(knots, [low, reference, high]))
    stored = np.moveaxis(getattr(generator, layout.attribute), layout.axis, 0).astype(float)
    if layout.equatorial:
        stored = np.array(
            [import_extra("pygdsm.lfsm", "gsm").rotate_equatorial_to_galactic(one) for one in stored]
        )
    maps = np.array(
        [healpy.ud_grade(one, nside, order_in=layout.order, order_out="RING") for one in stored]
    ).T
    # Twelve pixels are enough to learn each component's spectrum, and with none of them the constant term.
    probe = copy.copy(generator)
    probe.nside, typical = 1, maps.mean(axis=0)
    steps = np.abs(maps).max(axis=0) + (maps == 0).all(axis=0)

    def spectrum(amplitudes: Floats) -> Floats:
        setattr(probe, layout.attribute, np.moveaxis(np.outer(amplitudes, np.ones(12)), 0, layout.axis))
        # In GHz, the top of the band rounds to just outside it.
        return probe.generate(nodes.freq.clip(max=high - 1e-10))[:, 0].astype(float)

    mean = spectrum(typical)
    spectra = np.array([spectrum(typical + step) - mean for step in np.diag(steps)]) / steps[:, None]
    median = mean + (np.median(maps, axis=0) - typical) @ spectra

    def log_emission(pixels: Pixels) -> Floats:
        return np.log(_floored(mean + (maps[pixels] - typical) @ spectra, np.maximum(median, mean / 3)))

    return from_spectra(log_emission, nodes, reference, np.ones(len(maps), bool), "galactic", "ring")


def _nodes(breaks: Floats) -> Nodes:
    pieces = [
        np.geomspace(low, high, max(round(np.log(high / low) / _NODE_SPACING), 2 * SPLINE_DEGREE) + 1)
        for low, high in itertools.pairwise(breaks)
    ]
    freq = np.unique(np.concatenate(pieces))
    return Nodes(freq, np.isin(freq, breaks))
