"""The data as a non-linear function of every error, and its derivatives, on plain arrays.

For a datum at x = ln(freq / 100 MHz), with the emission A from each cell and the instrument's modes z:

    emission = exp(sum of w_k x^k) sum over cells of A exp(sum of a_k(cell) x^k) (1 + z . slope)
    model = exp(gain modes) (emission + offset + z . mode_offset) + products + additive modes
    products = sum over patches, and first and second order, of u(x) times the change that z makes there

A mode's slope is its `mode_kernel` over the emission of the cell's patch. That misses the instrument's errors
times each other, and times the sky's inside a patch. These have the beam's ripples, so no smooth error takes
them up, and a trough would. The random polynomials u stand for them. The derivatives hold the change that u
multiplies fixed, as a covariance: otherwise a fit would raise z only to make u cheap.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xr21cm.core.quantities import Floats

Mask = NDArray[np.bool_]
Rows = slice | NDArray[np.int_]
PRODUCT_TERMS = np.array([1, 0.5, 0.25])  # the relative deviation of each power of x in u
_ROWS_AT_ONCE = 128  # so that temporaries stay in cache


class Errors(NamedTuple):
    """One value of every error."""

    fields: Floats  # (power of x, cell)
    wide: Floats  # (power of x,)
    modes: tuple[Floats, ...]  # for each antenna, in deviations: in the order of its `sources`


class Slopes(NamedTuple):
    """The model of some data, and its derivatives. That in a_k(cell) is `cells` times x^k."""

    model: Floats  # (datum,)
    cells: Floats  # (datum, cell)
    wide: Floats  # (datum, power of x)
    modes: Floats  # (datum, mode)
    x: Floats  # (datum,)

    def times(self, root: Floats) -> "Slopes":
        """Each datum multiplied by the `root` of its weight."""
        cells, wide, modes = (each * root[:, None] for each in (self.cells, self.wide, self.modes))
        return Slopes(self.model * root, cells, wide, modes, self.x)


def powers(x: Floats, count: int) -> Floats:
    """x^0 to x^(count - 1), along a new last axis."""
    return x[..., None] ** np.arange(count)


@dataclass(frozen=True)
class Antenna:
    """One antenna's data, flattened over (channel, time), and their response to each error, in K."""

    data: Floats  # (datum,)
    root: Floats  # (datum,): the root of the weight, 0 where flagged
    x: Floats  # (datum, subchannel)
    emission: Floats  # (datum, subchannel), of the stated sky
    offset: Floats  # (datum,)
    cell_kernel: NDArray[np.float32]  # (datum, patch, cell in the patch)
    mode_kernel: NDArray[np.float32]  # (datum, mode, patch)
    mode_offset: Floats  # (datum, mode)
    products: Floats  # (order, mode): the deviation of u, for the modes of each order
    gain: Floats  # (datum, mode), in the logarithm
    additive: Floats  # (datum, mode)
    sources: tuple[str, ...]  # the name of each mode: the instrument's, u's, the gain's, the additive
    times: int

    def slopes(self, errors: Errors, position: int, rows: Rows) -> Slopes:
        """The model of `rows` and its derivatives, for the antenna at `position`."""
        count = len(self.products) * PRODUCT_TERMS.size * self.cell_kernel.shape[1]
        split = np.cumsum([self.mode_offset.shape[1], count, self.gain.shape[1]])
        instrument, products, gain, additive = np.split(errors.modes[position], split)
        wide = powers(self.x[rows], errors.wide.size)
        parts = self.emission[rows] * np.exp(wide @ errors.wide)
        stated = _ratio((self.emission[rows] * self.x[rows]).sum(axis=1), self.emission[rows].sum(axis=1), 0)
        kernel, slope = self.cell_kernel[rows], self.mode_kernel[rows].astype(float)
        cells = powers(stated, len(errors.fields)) @ errors.fields
        cells = np.exp(cells, out=cells).reshape(kernel.shape)
        cells *= kernel
        before, after = kernel.sum(axis=2, dtype=float), cells.sum(axis=2)
        scale, efficiency = _ratio(parts.sum(axis=1), before.sum(axis=1), 0), np.exp(self.gain[rows] @ gain)
        brighter = _ratio(after, before, 1)
        of_modes, factor = (slope @ brighter[..., None])[..., 0], (efficiency * scale)[:, None]
        emission = factor[:, 0] * (after.sum(axis=1) + of_modes @ instrument)
        cells *= (factor * (1 + _ratio(instrument @ slope, before, 0)))[..., None]
        received = emission + efficiency * (self.offset[rows] + self.mode_offset[rows] @ instrument)
        moved = (self.products * instrument) @ slope * (factor * brighter)[:, None]
        terms = powers(stated, PRODUCT_TERMS.size) * PRODUCT_TERMS
        of_products = (terms[..., None] * moved.reshape(len(terms), 1, -1)).reshape(len(terms), -1)
        modes = [
            factor * of_modes + efficiency[:, None] * self.mode_offset[rows],
            of_products,
            received[:, None] * self.gain[rows],
            self.additive[rows],
        ]
        return Slopes(
            received + of_products @ products + self.additive[rows] @ additive,
            cells.reshape(len(cells), -1),
            _ratio(emission, parts.sum(axis=1), 0)[:, None] * (parts[:, None] @ wide)[:, 0],
            np.hstack(modes),
            stated,
        )

    def in_pieces(self, errors: Errors, position: int) -> Iterator[Slopes]:
        """`slopes` for every datum, a few at a time."""
        for start in range(0, self.data.size, _ROWS_AT_ONCE):
            yield self.slopes(errors, position, slice(start, start + _ROWS_AT_ONCE))

    def model(self, errors: Errors, position: int) -> Floats:
        return np.concatenate([each.model for each in self.in_pieces(errors, position)])


def _ratio(top: Floats, bottom: Floats, otherwise: float) -> Floats:
    return np.divide(top, bottom, out=np.full(top.shape, float(otherwise)), where=bottom > 0)
