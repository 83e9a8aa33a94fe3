"""The effects that can be switched on by name. Each is one file, and one entry here."""

from collections.abc import Iterable, Mapping

from xr21cm.astro.ingredients.base import Ingredient
from xr21cm.astro.ingredients.dust import Dust
from xr21cm.astro.ingredients.evolution import Evolution
from xr21cm.astro.ingredients.extra_cooling import ExtraCooling
from xr21cm.astro.ingredients.lyman_alpha_heating import LymanAlphaHeating
from xr21cm.astro.ingredients.pop_iii import PopulationIII
from xr21cm.astro.ingredients.radio import Radio
from xr21cm.astro.ingredients.scatter import Scatter
from xr21cm.core.errors import InputError, choose

INGREDIENTS: Mapping[str, Ingredient] = {
    "dust": Dust(),
    "scatter": Scatter(),
    "evolution": Evolution(),
    "pop-iii": PopulationIII(),
    "lyman-alpha-heating": LymanAlphaHeating(),
    "radio": Radio(),
    "extra-cooling": ExtraCooling(),
}
Names = str | Iterable[str]


def ingredient_names(given: Names) -> tuple[str, ...]:
    """The names in `given`, checked, each once and in the order of `INGREDIENTS`."""
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(f"ingredients must be a list of names, such as ['dust', 'radio']; got {given!r}.")
    listed = [given] if isinstance(given, str) else given
    chosen = [choose("ingredient", name, INGREDIENTS) for name in listed]
    return tuple(name for name, each in INGREDIENTS.items() if each in chosen)


def switched_on(names: Iterable[str]) -> list[Ingredient]:
    """The ingredients that have these checked `names`."""
    return [INGREDIENTS[name] for name in names]
