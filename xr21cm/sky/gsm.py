"""Published sky models, through pygdsm, which downloads each into astropy's cache on first use."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import healpy
import xarray as xr

from xr21cm.core.errors import InputError, choose, import_extra
from xr21cm.core.quantities import frequencies
from xr21cm.sky.maps import from_maps


class _Model(NamedTuple):
    title: str
    class_name: str
    options: Mapping[str, str]
    max_nside: int
    band: tuple[float, float]
    freq: tuple[float, float] = (230, 408)


_MODELS = {
    "gsm2008": _Model("GSM2008", "GlobalSkyModel", {}, 512, (10, 94_000)),
    "gsm2016": _Model("GSM2016", "GlobalSkyModel16", {"data_unit": "TRJ"}, 1024, (10, 5e6)),
    "lfsm": _Model("LFSM", "LowFrequencySkyModel", {}, 256, (10, 408), (74, 150)),
    "haslam": _Model("Haslam 408 MHz", "HaslamSkyModel", {}, 512, (10, 94_000)),
    "mckay": _Model("GSM2016 rescaled by McKay et al. 2025", "McKaySkyModel", {}, 1024, (60, 350), (74, 150)),
}
_SUBTRACTS_CMB = {"physical": False, "paper": True}


def gsm2008(nside: int = 128, recipe: str = "physical") -> xr.Dataset:
    """The Global Sky Model of de Oliveira-Costa et al. (2008), from its maps at 230 and 408 MHz.

    Parameters
    ----------
    nside
        A power of two, up to 512.
    recipe
        "physical" takes the maps as they are, without the CMB. "paper" subtracts the CMB from them all
        the same, which gives the wider span of indices in Tutt et al. (2026).
    """
    return model("gsm2008", nside, recipe=recipe)


def model(name: str, nside: int = 128, *, freq: Any = None, recipe: str = "physical") -> xr.Dataset:
    """A sky from one of pygdsm's models, as a power law through its maps at two frequencies.

    Parameters
    ----------
    name
        "gsm2008", "gsm2016", "lfsm", "haslam" or "mckay".
    nside
        A power of two, up to the model's own.
    freq
        Two frequencies in MHz. The default is (74, 150) for "lfsm" and "mckay", and otherwise (230, 408).
    recipe
        As for `gsm2008`.
    """
    chosen = choose("sky model", name, _MODELS)
    subtract = choose("recipe", recipe, _SUBTRACTS_CMB)
    pair = frequencies(chosen.freq if freq is None else freq)
    if pair.size != 2 or pair.min() < chosen.band[0] or pair.max() > chosen.band[1]:
        low, high = chosen.band
        raise InputError(f"freq must give two frequencies from {low:g} to {high:g} MHz for {name}.")
    if nside not in [2**k for k in range(chosen.max_nside.bit_length())]:
        raise InputError(f"nside must be a power of two up to {chosen.max_nside} for {name}; got {nside!r}.")
    from astropy.utils.data import conf

    # Importing pygdsm sets this timeout for the whole process; leaving the block undoes that.
    with conf.set_temp("remote_timeout", max(conf.remote_timeout, 30)):
        build = getattr(import_extra("pygdsm", "gsm"), chosen.class_name)
        try:
            generator = build(freq_unit="MHz", include_cmb=False, **chosen.options)
        except RuntimeError as error:
            raise InputError(
                f"pygdsm could not fetch {chosen.title}: {error} Run this once with a network connection, "
                "or use sky.read or sky.synthetic."
            ) from error
    first, second = (healpy.ud_grade(one.astype(float), int(nside)) for one in generator.generate(pair))
    sky = from_maps(first, second, pair, frame="galactic", order="ring", includes_cmb=subtract)
    sky.sky_temperature.attrs["source"] = chosen.title + (", with the CMB subtracted again" * subtract)
    return sky
