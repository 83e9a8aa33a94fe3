"""What every beam reader takes and gives."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

import healpy
import numpy as np
from numpy.typing import NDArray

from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import Floats

T = TypeVar("T")
_MAX_NSIDE = 128  # finer maps are sampled at its 0.4 degrees


class File(NamedTuple):
    """A file's content, and the user's choices among what it holds."""

    path: Path
    content: bytes
    polarisation: str | None
    request: str | None

    def component(self, available: Mapping[str, T]) -> T:
        """The entry for the chosen polarisation. The default is the first."""
        return choose("polarisation", self.polarisation or next(iter(available)), available)


class Pattern(NamedTuple):
    """Linear power at one frequency in MHz, on a list of directions in degrees, as the file gives them."""

    freq: float | None
    theta: Floats
    phi: Floats
    power: Floats
    quantity: str
    # Whether the file vouches for its own length. If not, an incomplete sphere means a cut.
    counted: bool = False
    # The file's x, y and z axes as rows, in those of the ground.
    axes: Floats = np.eye(3)
    # A frequency for which the file gives no unit.
    number: float | None = None


def from_decibels(values: Floats) -> Floats:
    """Linear power. Fields in dB need no squaring, since theirs is 20 log10."""
    if values.max() > 300:
        raise InputError(f"It has a value of {values.max():g} dB. Check the file and its stated unit.")
    return np.exp(values * (np.log(10) / 10))


def from_linear(values: Floats, is_field: bool) -> Floats:
    """Linear power from linear power or field amplitude."""
    if values.min() < 0:
        raise InputError(
            f"It is stated as linear but falls to {values.min():g}. If it is in dB, say so there."
        )
    return values**2 if is_field else values


def from_fields(file: File, e_theta: NDArray[np.complex128], e_phi: NDArray[np.complex128]) -> Floats:
    """The power in the chosen polarisation, with IEEE handedness for the time factor exp(+i omega t)."""
    half = np.sqrt(0.5)
    projections = file.component(
        {
            "total": [(1, 0), (0, 1)],
            "theta": [(1, 0)],
            "phi": [(0, 1)],
            "left": [(half, -1j * half)],
            "right": [(half, 1j * half)],
        }
    )
    return np.sum([np.abs(a * e_theta + b * e_phi) ** 2 for a, b in projections], axis=0)


def from_healpix(maps: Floats, nested: bool) -> tuple[Floats, Floats, Floats]:
    """Directions, and (map, direction) power, from maps whose pole is the zenith. NaN is no power."""
    nside = healpy.npix2nside(maps.shape[1])
    height = healpy.pix2vec(nside, np.arange(maps.shape[1]), nested)[2]
    if (blank := np.isnan(maps[:, height > 1e-9]).any(axis=0)).any():
        raise InputError(
            f"{blank.sum()} pixels above the horizon are blank. Set them to 0 if they have no power."
        )
    maps = np.nan_to_num(maps, nan=0.0)
    # The grid follows the map's own rings, so the beam is interpolated in theta only once, when it is used.
    fineness = min(nside, _MAX_NSIDE)
    _, _, cosine, sine, _ = healpy.ringinfo(fineness, np.arange(1, 4 * fineness))
    rings = np.concatenate([[0], np.degrees(np.arctan2(sine, cosine)), [180]])
    if not maps[:, height < -1e-9].any():
        # Going past the horizon would put power below it that the file does not have.
        rings = rings[: 2 * fineness + 1]
    axes = rings, np.linspace(0, 360, min(8 * nside, 4 * _MAX_NSIDE), endpoint=False)
    theta, phi = (grid.ravel() for grid in np.meshgrid(*axes, indexing="ij"))
    pixels, weights = healpy.get_interp_weights(nside, np.radians(theta), np.radians(phi), nested)
    # Rounding can leave a weight just below zero.
    return theta, phi, np.array([(one[pixels] * weights.clip(0)).sum(axis=0) for one in maps])
