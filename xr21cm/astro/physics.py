"""The named sets of constants, and the text by which any set is stored. All run through the same code."""

import math
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields, replace

import numpy as np

from xr21cm.astro.cosmology import OMEGA_BARYON, OMEGA_CDM, OMEGA_MATTER
from xr21cm.astro.ingredients import INGREDIENTS, Names, ingredient_names
from xr21cm.astro.parameters import CONSTANTS, check_range
from xr21cm.core.errors import InputError, choose, unknown
from xr21cm.core.settings import number

DEFAULT = "calibrated"
# The constants that the 21-cm signal depends on, and that can have priors.
SIGNAL_CONSTANTS = tuple(name for name in CONSTANTS if not name.startswith(("uv", "late")))
_TEXT = re.compile(r"(?P<name>.*?)(?:\((?P<changes>[^()]*)\))?(?P<ingredients>(?: \+ [\w-]+)*)", re.DOTALL)


@dataclass(frozen=True)
class Physics:
    """The constants and ingredients of the model. Vary one with `dataclasses.replace`.

    Two are equal if their values are, whatever their names. `str(physics)` holds every value, as in
    "physical(lyman_photons=4000.0) + dust". Results store that text, and any `physics=` takes it.

    Parameters
    ----------
    name
        Stored with results.
    lyman_photons, ionising_photons
        Photons per baryon in stars, at 10.2 to 13.6 eV and at 13.6 to 24.6 eV.
    baryon_fraction
        Gas accreted per unit of halo mass.
    double_helium
        Whether helium's photoelectrons are counted once with hydrogen's and again on their own, the second
        time with all of their energy free to ionise hydrogen.
    transfer_step
        The step in ln(1 + z) of a trapezoid rule for X-ray transfer, whose excess of soft photons is
        imitated. 0 is exact.
    frozen_deposition
        Whether X-ray energy is shared out as at an ionised fraction of 1e-4, whatever the true one.
    bulk_clumping
        The clumping factor of the gas outside bubbles.
    start_temperature
        The gas temperature at z = 60, in K.
    optically_thin
        Whether the line's depth tau stands in for 1 - exp(-tau).
    max_filling
        The largest share of the volume that bubbles can fill.
    stays_ionised
        Whether gas that is once reionised stays so when its sources fade.
    late_helium_electrons, late_helium_redshift
        Free electrons per helium atom below that redshift, for the CMB optical depth.
    uvlf_factor
        Multiplies the luminosity function. A one-sided difference over 0.01 dex in mass gives 1.0116.
    uv_luminosity
        At 1600 A, in erg/s/Hz per Msun/yr.
    max_efficiency
        The star-formation efficiency stops here.
    dark_ages
        Whether the gas follows on from recombination, with its electrons and its recombination coefficient,
        radiation in the expansion rate and a finer spin temperature. The model then reaches back to z = 1100.
    ingredients
        The names of the effects that are switched on.
    """

    name: str = field(compare=False)
    lyman_photons: float
    ionising_photons: float
    baryon_fraction: float
    double_helium: bool
    transfer_step: float
    frozen_deposition: bool
    bulk_clumping: float
    start_temperature: float
    optically_thin: bool
    max_filling: float
    stays_ionised: bool
    late_helium_electrons: float
    late_helium_redshift: float
    uvlf_factor: float
    uv_luminosity: float = 1.0185e28
    max_efficiency: float = math.inf
    dark_ages: bool = False
    ingredients: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "ingredients", ingredient_names(self.ingredients))
        for name, kind in _VALUES.items():
            value = getattr(self, name)
            if kind is bool and not (isinstance(value, int | np.bool_) and value in (0, 1)):
                raise InputError(f"{name} must be True or False; got {value!r}.")
            if kind is float and value != math.inf:
                value = number(value, name)
            check_range(name, value, CONSTANTS.get(name, (0, 1)), "the model")
            object.__setattr__(self, name, kind(value))

    def __str__(self) -> str:
        base = PHYSICS.get(self.name, PHYSICS["physical"])
        changes = [f"{name}={getattr(self, name)}" for name in differences(self, base) if name in _VALUES]
        constants = f"{self.name}({', '.join(changes)})" if changes or self.name not in PHYSICS else self.name
        return " + ".join([constants, *self.ingredients])

    @property
    def constants(self) -> dict[str, float]:
        """The values that a parameter of the same name can stand in for."""
        # A finite cap keeps gradients finite.
        return {name: min(getattr(self, name), 1e100) for name in CONSTANTS}

    @property
    def of_gas(self) -> "Physics":
        """This without what the luminosity function alone depends on. Equal ones give equal signals."""
        kept = tuple(name for name in self.ingredients if INGREDIENTS[name].alters_gas)
        return replace(self, ingredients=kept, uvlf_factor=1, uv_luminosity=Physics.uv_luminosity)


_VALUES = {each.name: bool if each.type is bool else float for each in fields(Physics)[1:-1]}
_PHYSICAL = Physics(
    name="physical",
    lyman_photons=11_600,
    ionising_photons=3_630,
    baryon_fraction=OMEGA_BARYON / OMEGA_MATTER,
    double_helium=False,
    transfer_step=0,
    frozen_deposition=False,
    bulk_clumping=1,
    start_temperature=70.2,
    optically_thin=False,
    max_filling=1,
    stays_ionised=False,
    late_helium_electrons=2,
    late_helium_redshift=3,
    uvlf_factor=1,
)
# Files store a set by how it differs from one of these, so their values must never change.
PHYSICS = {
    "calibrated": replace(
        _PHYSICAL,
        name="calibrated",
        lyman_photons=14_200,
        ionising_photons=6_500,
        uv_luminosity=1.25e28,
        start_temperature=70.273,
        max_efficiency=1,
        dark_ages=True,
    ),
    "physical": _PHYSICAL,
    # The yields and the starting temperature are effective values, not properties of real stars or gas.
    "ares": Physics(
        name="ares",
        lyman_photons=22_700,
        ionising_photons=10_900,
        baryon_fraction=OMEGA_BARYON / OMEGA_CDM,
        double_helium=True,
        transfer_step=math.log(61 / 6) / 1000,
        frozen_deposition=True,
        bulk_clumping=3,
        start_temperature=69.5,
        optically_thin=True,
        max_filling=0.999,
        stays_ionised=True,
        late_helium_electrons=3,
        late_helium_redshift=5,
        uvlf_factor=1.0116,
    ),
}


def differences(first: Physics, second: Physics) -> list[str]:
    """The fields whose values differ."""
    return [name for name in (*_VALUES, "ingredients") if getattr(first, name) != getattr(second, name)]


def from_text(text: str) -> Physics | None:
    """The physics that `str` wrote as `text`, or None if that is the name of someone else's model."""
    parts = _TEXT.fullmatch(text.strip())
    if parts is None:
        return None
    name, changes = parts["name"], parts["changes"]
    pairs = [change.strip().partition("=")[::2] for change in (changes or "").split(",") if change]
    if name.lower() not in PHYSICS and (changes is None or not all(key in _VALUES for key, _ in pairs)):
        return None
    name = name.lower() if changes is None else name
    values: dict = {}
    for key, value in pairs:
        if key not in _VALUES:
            raise unknown("constant", key, _VALUES)
        values[key] = {"True": True, "False": False, "inf": math.inf}.get(value, value)
    listed = tuple(parts["ingredients"].split(" + ")[1:])
    return replace(PHYSICS.get(name, _PHYSICAL), name=name, ingredients=listed, **values)


def described_in(attrs: Mapping[Hashable, object]) -> Physics | str | None:
    """The physics that a result's attributes record, the name of someone else's model, or None."""
    text = str(attrs.get("physics", "none"))
    if text == "none":
        kind, _, text = str(attrs.get("signal", "")).partition("-")
        if kind not in ("astro", "emulator"):
            # Galaxies that were fitted with no signal of ours, in format 1, had these constants.
            return _PHYSICAL if "f_star0" in str(attrs.get("priors", "")) else None
    return from_text(text) or text


def as_physics(physics: str | Physics | None = None, ingredients: Names | None = None) -> Physics:
    """The model that `physics` stands for, with `ingredients` in place of its own if they are given."""
    if not isinstance(physics, Physics):
        text = DEFAULT if physics is None else str(physics)
        physics = from_text(text) or choose("physics", text, PHYSICS)
    return physics if ingredients is None else replace(physics, ingredients=ingredient_names(ingredients))
