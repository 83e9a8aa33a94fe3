"""From a solver's list of directions, in any order and range, to our grid."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xr21cm.beam.grid import check_angles
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.io.sources import MissingOption

# The images of phi under each symmetry, as (sign, offset in degrees).
SYMMETRIES: Mapping[str, list[tuple[int, int]]] = {
    "none": [],
    "xz": [(-1, 0)],
    "yz": [(-1, 180)],
    "quadrant": [(-1, 0), (-1, 180), (1, 180)],
    "half-turn": [(1, 180)],
    "axial": [],
}
# Two samples of one direction may differ by this share of the peak, which covers a solver's rounding.
_TOLERANCE = 0.01
_DECIMALS = 6
Indices = NDArray[np.intp]


class Layout(NamedTuple):
    """A grid, the sample that fills each of its cells, and the pairs of samples that share a cell."""

    theta: Floats
    phi: Floats
    source: Indices | slice
    repeats: Indices
    repeated_cells: Indices
    tolerances: Floats

    def arrange(self, power: Floats) -> Floats:
        """The samples' `power` on the (theta, phi) grid."""
        grid = power[self.source]
        peak = power.max()
        if not 0 < peak < np.inf:
            raise InputError("The pattern has no power, or infinite power. Check the file and polarisation.")
        clash = np.abs(power[self.repeats] - grid[self.repeated_cells]) > self.tolerances * peak
        if clash.any():
            row, column = divmod(self.repeated_cells[clash.argmax()], self.phi.size)
            raise InputError(
                f"The direction theta={self.theta[row]:g}, phi={self.phi[column]:g} has two different "
                "values. Give one antenna, one feed and one pattern for each frequency."
            )
        return grid.reshape(self.theta.size, self.phi.size)


def _around(angle: Floats) -> Floats:
    """In [0, 360), with equal angles made identical."""
    return np.round(angle % 360, _DECIMALS) % 360


def _merged(angle: Floats) -> Floats:
    """With each group of angles that differ only by a file's rounding set to its lowest."""
    distinct, inverse = np.unique(angle, return_inverse=True)
    starts = np.diff(distinct, prepend=-1) > 2e-3
    return distinct[starts][np.cumsum(starts) - 1][inverse]


def lay_out(theta: Floats, phi: Floats, symmetry: str, counted: bool) -> Layout:
    """The grid that these directions fill. Unless they were `counted`, any sign of a cut is refused."""
    if not (theta.size and (np.abs(theta) <= 360.01).all() and (np.abs(phi) <= 720).all()):
        raise InputError("It has theta beyond 360 or phi beyond 720 degrees. Check the file for damage.")
    stated = theta + 1j * phi
    theta = _around(theta)
    behind = theta > 180
    theta = _merged(_around(np.where(behind, 360 - theta, theta)))
    phi = np.zeros_like(theta) if symmetry == "axial" else phi + 180 * behind
    own = np.arange(theta.size)
    poles = own[theta % 180 == 0]
    # A pole is the same point from both sides. Images come last, so they only fill what is empty.
    sample, phi = np.append(own, poles), np.append(phi, phi[poles] + 180)
    images = [(1, 0), *SYMMETRIES[symmetry]]
    phi = _merged(_around(np.concatenate([sign * phi + offset for sign, offset in images])))
    sample = np.tile(sample, len(images))
    rings, row = np.unique(theta, return_inverse=True)
    meridians = np.unique(phi[theta[sample] % 180 != 0])
    if not meridians.size:
        raise InputError("It has only the poles, so it is cut short. Copy or export it again.")
    column = np.searchsorted(meridians, phi).clip(max=meridians.size - 1)
    on_grid = meridians[column] == phi
    cell = row[sample] * meridians.size + column
    filled, first = np.unique(cell[on_grid], return_index=True)
    if filled.size < rings.size * meridians.size:
        i, j = divmod(np.append(filled != np.arange(filled.size), True).argmax(), meridians.size)
        raise InputError(
            f"The direction theta={rings[i]:g}, phi={meridians[j]:g} is missing, so the file is cut short, "
            "damaged or not on a theta and phi grid. Copy or export it again."
        )
    _check_coverage(rings, meridians, symmetry, counted)
    source = sample[on_grid][first]
    placed = own[on_grid[: own.size]]
    repeats = placed[source[cell[placed]] != placed]
    # Two samples at the very same angles are two sweeps, however alike.
    tolerances = np.where(stated[repeats] == stated[source[cell[repeats]]], 1e-9, _TOLERANCE)
    in_order = np.array_equal(source, own)
    return Layout(rings, meridians, slice(None) if in_order else source, repeats, cell[repeats], tolerances)


def _check_coverage(theta: Floats, phi: Floats, symmetry: str, counted: bool) -> None:
    gaps = np.sort(np.diff(phi, append=phi[0] + 360))
    # A cut leaves one gap, or two where theta runs past 180, that is wider than the grid's own steps.
    widest = 120 if counted or gaps.size < 3 else min(120, 1.5 * gaps[-3])
    if gaps[-1] > widest and symmetry != "axial" and not (counted and phi.size == 1):
        raise MissingOption(
            f"phi spans {phi[0]:g} to {phi[-1]:g} and leaves a gap of {gaps[-1]:g} degrees. If the file is "
            f"not cut short, pass the antenna's symmetry= as one of: {', '.join(list(SYMMETRIES)[1:])}."
        )
    if not counted and min(abs(theta[-1] - 90), abs(theta[-1] - 180)) > 1e-3:
        raise InputError(
            f"theta stops at {theta[-1]:g}, so it looks cut short. Export it to 90 or 180 degrees."
        )
    steps = np.diff(theta)
    if not counted and steps.size > 2 and steps.max() > 1.5 * np.sort(steps)[-2]:
        raise InputError(f"Rows are missing after theta={theta[steps.argmax()]:g}. Copy or export it again.")
    check_angles(theta, phi)
