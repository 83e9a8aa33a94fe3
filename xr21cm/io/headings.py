"""Column headings: what each one names, and in which unit."""

import re
from collections.abc import Iterable

from xr21cm.core.units import SPELLINGS
from xr21cm.io.sources import MissingOption

UNITS = {*SPELLINGS["MHz"], *SPELLINGS["K"], *SPELLINGS["hour"], "utc", "jd", "mjd", "unix"}


def split(heading: str) -> tuple[str, str]:
    """The bare lower-case name and unit of a heading such as 'a: T_sky [K]' or 'freq_MHz'."""
    text = re.sub(r"^\w: ", "", heading[:200].strip().lower())
    if bracketed := re.fullmatch(r"(.*)[\[(]([^\[(]*)[\])]", text):
        name, unit = bracketed.groups()
    elif (suffixed := re.fullmatch(r"(.+?)(?: in)?[ _/]+([^ _/]+)", text)) and suffixed[2] in UNITS:
        name, unit = suffixed.groups()
    else:
        name, unit = text, ""
    return re.sub(r"[\W_]", "", name), unit.strip()


def matching(headings: Iterable[str], pattern: str) -> list[int]:
    """The positions of the headings whose bare names fit `pattern`."""
    return [k for k, heading in enumerate(headings) if re.fullmatch(pattern, split(heading)[0])]


def find(headings: list[str], pattern: str, role: str) -> int | None:
    """The position of the only heading that fits `pattern`, if any does."""
    found = matching(headings, pattern)
    if len(found) > 1:
        names = " and ".join(repr(headings[k]) for k in found)
        raise MissingOption(f"{names} could each be the {role}. Rename the others, or pass columns=.")
    return found[0] if found else None


def stated_frequency(text: str) -> float | None:
    """The frequency in MHz that a name such as 'beam_150MHz.txt' states beyond doubt, if any."""
    found = re.findall(r"(\d[-_,p.])??(\d+(?:\.\d+)?(?:e[-+]?\d+)?)[ _]?([kmg]?hz)", text[:300].lower())
    # "1p5GHz" and "50-200MHz" must not pass for 5 GHz and 200 MHz.
    if len(found) != 1 or found[0][0]:
        return None
    return round(float(found[0][1]) * SPELLINGS["MHz"][found[0][2]], 9)
