"""The operator at many times, for the cost of about a hundred.

Over a year or two, each rotation is a spin about the pole by an angle a, after a tiny tilt (e1, e2) from
precession and nutation. So the operator's sums are

    s(a, e) = jumps(a) + smooth(a) + e1 slope1(a) + e2 slope2(a).

`jumps` is the staircase of pixels that cross the skyline, and is summed exactly. The others are Fourier
series, from the operator itself at even steps in a. Steps are halved until they predict the
operator between them.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.transform import Rotation

from xr21cm.core.quantities import Floats
from xr21cm.core.threads import one_blas_thread
from xr21cm.forward import operator
from xr21cm.forward.operator import Antenna, Block

FEWEST_TIMES = 400  # below which the operator is cheaper at each time
TOLERANCE = 5e-6  # the rms relative error, against the operator at angles between the steps
_FIRST_NODES, _SLOPE_NODES, _GRID = 96, 32, 12_288
_PROBES = 520 * np.arange(24) + 107  # odd, so never a node
# Radians: a tilt that may be left out, the most that a slope serves for, and the step that gives a slope.
_LEAST_TILT, _MOST_TILT, _TILT_STEP = 3e-6, 1e-4, 5e-3
_TURN = 2 * np.pi


class Spin(NamedTuple):
    """Rotations as `local` @ (a spin about the first axis) @ (a tilt of that axis) @ `sky`."""

    local: Floats
    sky: Floats
    angles: Floats  # (time,), from 0 to 2 pi
    tilts: Floats  # (time, 2)

    def rotations(self, angles: Floats, tilt: Floats | tuple[float, float] = (0, 0)) -> Floats:
        spins = Rotation.from_rotvec(np.outer(angles, [1, 0, 0]))
        return self.local @ (spins * Rotation.from_rotvec([0, tilt[1], -tilt[0]])).as_matrix() @ self.sky


def decompose(rotations: Floats) -> Spin:
    """The spin that (time, 3, 3) `rotations` share. Its axis is the direction that their mean keeps."""
    local, _, sky = np.linalg.svd(rotations.mean(axis=0))
    local[:, 2], sky[2] = np.cross(local[:, 0], local[:, 1]), np.cross(sky[0], sky[1])
    turned = local.T @ rotations @ sky.T
    angles = np.arctan2(turned[:, 2, 1] - turned[:, 1, 2], turned[:, 1, 1] + turned[:, 2, 2])
    return Spin(local, sky, angles % _TURN, turned[:, 0, 1:])


def gathered(rotations: Floats, most: int) -> tuple[Floats, NDArray[np.intp]]:
    """At most so many rotations that stand for all, and which stands for each."""
    if len(rotations) <= most:
        return rotations, np.arange(len(rotations))
    spin = decompose(rotations)
    for doublings in range(12, -1, -1):
        _, positions = np.unique(spin.angles * most * 2**doublings // _TURN, return_inverse=True)
        if positions.max() < most:
            break
    return spin.rotations(np.bincount(positions, spin.angles) / np.bincount(positions)), positions


def eras(rotations: Floats) -> list[int]:
    """The lengths of runs of times, each either short or with its pole nearly still."""
    half = len(rotations) // 2
    if len(rotations) < FEWEST_TIMES or np.hypot(*decompose(rotations).tilts.T).max() < _MOST_TILT:
        return [len(rotations)]
    return eras(rotations[:half]) + eras(rotations[half:])


class Jumps(NamedTuple):
    """What the sums gain on the beam's grid between each of the ascending `angles` and the one before."""

    angles: Floats
    gains: sparse.coo_array  # (angle x sum, cell)
    sums: int

    def sampled(self, angles: Floats) -> "Jumps":
        """The same between fewer, distinct `angles`, which end at 2 pi."""
        place, column = np.divmod(self.gains.row, self.sums)
        rows = np.searchsorted(angles, self.angles)[place] * self.sums + column
        shape = angles.size * self.sums, self.gains.shape[1]
        return Jumps(angles, sparse.coo_array((self.gains.data, (rows, self.gains.col)), shape), self.sums)

    def sawtooth(self, power: Floats, reduce: Callable[[Floats], Floats] = np.asarray) -> Floats:
        """The staircase through a (cell, channel) beam, less its mean slope, as (angle, channel, sum)."""
        stairs = reduce((self.gains @ power).reshape(self.angles.size, self.sums, -1).mT)
        stairs -= np.diff(self.angles, prepend=0)[:, None, None] * (stairs.sum(axis=0) / _TURN)
        return np.cumsum(stairs, axis=0, out=stairs)


class Series(NamedTuple):
    """The operator's sums at some times, in a form that is small until it is evaluated."""

    angles: Floats
    factors: Floats  # (time, part): 1, and then the tilts
    harmonics: list[NDArray[np.complex128]]  # for each part, (harmonic, channel, sum)
    jumps: Jumps
    power: Floats

    def starting_at(self, first: int) -> "Series":
        """The series of the sums from the `first` on."""
        if not first:
            return self
        angles, gains, count = self.jumps
        rows = np.arange(gains.shape[0]).reshape(-1, count)[:, first:]
        jumps = Jumps(angles, gains.tocsr()[rows.ravel()].tocoo(), rows.shape[1])
        return self._replace(harmonics=[each[..., first:] for each in self.harmonics], jumps=jumps)

    @one_blas_thread()
    def sums(self, channels: slice | np.ndarray, reduce: Callable[[Floats], Floats]) -> Floats:
        """As `operator.sums` for those `channels`, after a linear `reduce` of the last axis."""
        # Cubics through a grid far finer than the last harmonic cost the same however many there are.
        size = max(_GRID // 8, 8 * (len(self.harmonics[0]) - 1))
        node, x = np.divmod(self.angles[:, None] * size / _TURN, 1)
        cubic = np.hstack(
            [x * (1 - x) * (x - 2), 3 * (x * x - 1) * (x - 2), 3 * x * (x + 1) * (2 - x), x * (x * x - 1)]
        )
        near, starts = (node.astype(int) + np.arange(-1, 3)).ravel() % size, np.arange(0, cubic.size + 1, 4)
        stairs = self.jumps.sawtooth(np.ascontiguousarray(self.power[:, channels]), reduce)
        total = stairs[np.searchsorted(self.jumps.angles, self.angles)]
        for factor, part in zip(self.factors.T, self.harmonics, strict=True):
            own = part[:, channels]
            table = np.fft.irfft(reduce(own.real) + 1j * reduce(own.imag), size, axis=0, norm="forward")
            weights = sparse.csr_array(((cubic * factor[:, None] / 6).ravel(), near, starts), (len(x), size))
            total += (weights @ table.reshape(size, -1)).reshape(total.shape)
        return total


def _crossings(
    spin: Spin, directions: Floats, clearance: Callable[[Floats], Floats]
) -> tuple[NDArray[np.intp], Floats, Floats, Floats]:
    """The pixel, angle and local direction of each crossing of a line, and 1 for a rising or -1 otherwise."""
    nodes = np.linspace(0, _TURN, _FIRST_NODES + 1)
    above = np.array([clearance(each @ directions) > 0 for each in spin.rotations(nodes[:-1])])
    node, pixel = np.nonzero(above != np.roll(above, -1, axis=0))
    x, y, z = spin.sky @ directions[:, pixel]

    def local(angle: Floats) -> Floats:
        cosine, sine = np.cos(angle), np.sin(angle)
        return spin.local @ np.stack([x, cosine * y - sine * z, sine * y + cosine * z])

    low, high = nodes[node], nodes[node + 1]
    at_low, at_high = clearance(local(low)), clearance(local(high))
    for _ in range(3):  # by false position
        angle = low + (high - low) * np.clip(at_low / (at_low - at_high + 1e-300), 0, 1)
        found = local(angle)
        value = clearance(found)
        early = (value > 0) == (at_low > 0)
        low, at_low = np.where(early, angle, low), np.where(early, value, at_low)
        high, at_high = np.where(early, high, angle), np.where(early, at_high, value)
    return pixel, angle, found, np.where(above[node, pixel], -1.0, 1.0)


def _gains(
    spin: Spin, antenna: Antenna, angles: Floats, directions: Floats, block: Block
) -> Iterator[sparse.csr_array]:
    """One block's part of `Jumps.gains`, from the skyline and then from the edge of the beam's grid."""
    edge, ones = np.cos(antenna.theta[-1]), np.ones((block.shape[0], 1))
    grounded = antenna.horizon is not None or edge < -1e-9

    def over_skyline(local: Floats) -> Floats:
        return local[2] - np.maximum(operator.skyline(antenna, local), edge)

    lines = [(over_skyline, [sparse.csr_array(block), ones, -ones * grounded])]
    if grounded and edge > -1:
        lines.append((lambda local: local[2] - edge, [sparse.csr_array(block.shape), 0 * ones, ones]))
    for clearance, columns in lines:
        pixel, angle, local, sign = _crossings(spin, directions, clearance)
        values = sparse.hstack(columns, "csr")[pixel]
        width = values.shape[1]
        rows = values.indices + np.repeat(np.searchsorted(angles, angle) * width, np.diff(values.indptr))
        cells, weights = operator.stencil(antenna, local)
        weights = np.where(weights > 1e-6, weights, 0) * sign[:, None]
        starts = np.arange(0, cells.size + 1, 4)
        stencils = sparse.csr_array(
            (weights.ravel(), cells.ravel(), starts), (pixel.size, len(antenna.power))
        )
        stencils.eliminate_zeros()
        yield (
            sparse.csc_array((values.data, rows, values.indptr), (angles.size * width, pixel.size)) @ stencils
        )


def _harmonics(values: Floats) -> NDArray[np.complex128]:
    """The Fourier coefficients of `values` at even steps along the first axis, ready for a finer grid."""
    harmonics = np.fft.rfft(values, axis=0, norm="forward")
    harmonics[-1] /= 2
    return harmonics


def _agrees(predicted: Floats, exact: Floats) -> bool:
    """Judged on all the maps together and on the beam's own sums, since a spectrum is their ratio."""
    both = np.stack([predicted - exact, exact])
    errors, sizes = (
        np.stack([both[..., :-3].sum(axis=-1), both[..., -2], both[..., -2:].sum(axis=-1)], axis=-1) ** 2
    )
    return bool((errors.sum(axis=(0, 1)) <= TOLERANCE**2 * sizes.sum(axis=(0, 1))).all())


@one_blas_thread()
def series(
    rotations: Floats, antenna: Antenna, directions: list[Floats], maps: list[Block]
) -> Series | Floats:
    """`operator.sums` as a Series, or themselves where that is no cheaper. The times must be of one era."""
    sums = partial(operator.sums, antenna=antenna, directions=directions, maps=maps)
    if len(rotations) < FEWEST_TIMES:
        return sums(rotations)
    spin = decompose(rotations)
    grid = np.linspace(0, _TURN, _GRID + 1)
    angles = np.union1d(grid, spin.angles)
    parts = (
        part for own in zip(directions, maps, strict=True) for part in _gains(spin, antenna, angles, *own)
    )
    jumps = Jumps(angles, sparse.coo_array(sum(parts)), maps[0].shape[1] + 2)

    def smooth(at: Floats, values: Floats) -> Floats:
        return values - jumps.sampled(np.append(at, _TURN)).sawtooth(antenna.power)[:-1]

    step, probes = _GRID // _FIRST_NODES, grid[_PROBES]
    values, held_out = sums(spin.rotations(grid[:-1:step])), smooth(probes, sums(spin.rotations(probes)))
    while True:
        harmonics = [_harmonics(smooth(grid[:-1:step], values))]
        waves = np.exp(1j * np.outer(probes, np.arange(len(harmonics[0]))))
        if _agrees(2 * np.tensordot(waves, harmonics[0], 1).real - harmonics[0][0].real, held_out):
            break
        if step == 2 or 2 * len(values) > max(FEWEST_TIMES, len(rotations) / 4):
            return sums(rotations)
        between = sums(spin.rotations(grid[step // 2 :: step]))
        values, step = np.stack([values, between], axis=1).reshape(-1, *values.shape[1:]), step // 2
    factors = [np.ones(len(rotations))]
    for direction in np.linalg.eigh(spin.tilts.T @ spin.tilts).eigenvectors.T:
        if abs(spin.tilts @ direction).max() > _LEAST_TILT:
            tilted = sums(spin.rotations(grid[: -1 : _GRID // _SLOPE_NODES], _TILT_STEP * direction))
            harmonics.append(_harmonics(tilted - values[:: len(values) // _SLOPE_NODES]))
            factors.append(spin.tilts @ direction / _TILT_STEP)
    jumps = jumps.sampled(np.union1d(spin.angles, _TURN))
    return Series(spin.angles, np.column_stack(factors), harmonics, jumps, antenna.power)
