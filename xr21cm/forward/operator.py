"""The one operator from sky pixels to antenna temperature, and its adjoint, on plain arrays.

Each pixel is scattered onto the beam's grid with bilinear weights, and one matrix product with the beam
follows. So the work per pixel does not depend on the number of channels.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.core.threads import one_blas_thread

Block: TypeAlias = Floats | sparse.sparray  # (pixel, map)
Rows = TypeVar("Rows", np.ndarray, sparse.csr_array)
BLOCK = 49_152  # pixels at a time, so that temporaries stay in cache
GROUND_SHARE_LIMIT = 1e-6
_VALUES_PER_PASS = 2**21


class Antenna(NamedTuple):
    """A beam as a (theta x phi, channel) matrix, and its surroundings. Angles are in radians."""

    power: Floats
    theta: Floats
    phi: Floats
    horizon: tuple[Floats, Floats] | None  # phi, and the sine of the altitude there
    ground: str | None  # "seen", "removed" or unstated


class Distorted(NamedTuple):
    """An antenna's `power` after absorption, and then also moved to where refracted rays come from."""

    dimmed: Floats
    refracted: Floats


class Footprint(NamedTuple):
    """Where a block of pixels falls on the beam's grid at one time."""

    open_sky: sparse.csc_array  # (cell, pixel) weights
    blocked: Floats | float  # summed weights per cell


def make_antenna(
    directivity: Floats, theta: Floats, phi: Floats, horizon: tuple[Floats, Floats] | None, ground: str | None
) -> Antenna:
    """An Antenna from (..., theta, phi) directivity and an (azimuth, altitude) horizon, in degrees."""
    power = directivity.reshape(-1, theta.size, phi.size)
    upper = theta <= 90
    # Rows of zeros mean "no power below the horizon", so none is interpolated into them.
    if theta[upper][-1] == 90 and not power[:, ~upper].any():
        power, theta = power[:, upper], theta[upper]
    if horizon is not None:
        horizon = np.radians(90 - horizon[0]), np.sin(np.radians(horizon[1]))
    matrix = np.ascontiguousarray(power.reshape(len(power), -1).T, dtype=np.float64)
    return Antenna(matrix, np.radians(theta), np.radians(phi), horizon, ground)


def _position(values: Floats, nodes: Floats) -> tuple[NDArray[np.int32], Floats]:
    """The interval of `nodes` that holds each value, and the fraction of the way along it."""
    steps = np.diff(nodes)
    if np.ptp(steps) < 1e-12:
        position = np.clip((values - nodes[0]) / steps[0], 0, steps.size)
    else:
        position = np.interp(values, nodes, np.arange(nodes.size))
    interval = np.minimum(position.astype(np.int32), nodes.size - 2)
    return interval, position - interval


def stencil(antenna: Antenna, local: Floats) -> tuple[NDArray[np.int32], Floats]:
    """The four cells around each of the (east, north, up) directions `local`, and their bilinear weights."""
    theta, phi, (east, north, up) = antenna.theta, antenna.phi, local
    angle = np.arctan2(north, east)
    angle += 2 * np.pi * np.ceil((phi[0] - angle) / (2 * np.pi))
    row, down = _position(np.arccos(np.clip(up, -1, 1)), theta)
    column, across = _position(angle, np.append(phi, phi[0] + 2 * np.pi))
    cells, weights = np.empty((up.size, 4), np.int32), np.empty((up.size, 4))
    cells[:, 0] = row * phi.size + column
    cells[:, 1] = cells[:, 0] + np.where(column == phi.size - 1, 1 - phi.size, 1)
    cells[:, 2], cells[:, 3] = cells[:, 0] + phi.size, cells[:, 1] + phi.size
    weights[:, 3] = down * across
    weights[:, 2] = down - weights[:, 3]
    weights[:, 1] = across - weights[:, 3]
    weights[:, 0] = 1 - down - weights[:, 1]
    return cells, weights


def skyline(antenna: Antenna, local: Floats) -> Floats | float:
    """The sine of the horizon's altitude at the azimuth of each direction, or a level on the same side."""
    if antenna.horizon is None:
        return 0.0
    phi, sine = antenna.horizon
    level = np.where(local[2] > sine.min(), sine.max(), sine.min())
    near = (local[2] > sine.min() - 0.1) & (local[2] < sine.max() + 0.1) & (np.ptp(sine) > 0)
    level[near] = np.interp(np.arctan2(local[1, near], local[0, near]), phi, sine, period=2 * np.pi)
    return level


def _footprint(antenna: Antenna, local: Floats) -> Footprint:
    in_beam = local[2] >= np.cos(antenna.theta[-1])
    local = local.compress(in_beam, axis=1)
    cells, weights = stencil(antenna, local)
    hidden = local[2] <= skyline(antenna, local)
    blocked: Floats | float = 0.0
    if hidden.any():
        blocked = np.bincount(cells[hidden].ravel(), weights[hidden].ravel(), len(antenna.power)).astype(
            float
        )
        cells, weights = cells[~hidden], weights[~hidden]
        in_beam[in_beam] = ~hidden
    starts = np.zeros(in_beam.size + 1, np.int32)
    np.cumsum(in_beam, dtype=np.int32, out=starts[1:])
    shape = len(antenna.power), in_beam.size
    return Footprint(sparse.csc_array((weights.ravel(), cells.ravel(), 4 * starts), shape=shape), blocked)


def _footprints(antenna: Antenna, directions: list[Floats], rotation: Floats) -> Iterator[Footprint]:
    return (_footprint(antenna, rotation @ block) for block in directions)


def in_blocks(per_pixel: Rows) -> list[Rows]:
    """Cut a dense or sparse (pixel, ...) array into the operator's blocks."""
    return [per_pixel[start : start + BLOCK] for start in range(0, per_pixel.shape[0], BLOCK)]


def _passes(times: int, antenna: Antenna, maps: list[Block]) -> Iterator[slice]:
    """Runs of times that share one product with the beam, since reading a fine beam is most of its cost."""
    pixels, cells = sum(block.shape[0] for block in maps), len(antenna.power)
    gridded = 0 if sparse.issparse(maps[0]) else cells * maps[0].shape[1]
    step = max(_VALUES_PER_PASS // max(4 * pixels, gridded, cells), 1)
    return (slice(start, start + step) for start in range(0, times, step))


def _scattered(footprints: Iterable[Footprint], maps: list[Block]) -> tuple[Block, Floats | float]:
    """The (map, cell) sums over the open sky, and each cell's weight on the ground."""
    gridded: Block = 0
    blocked: Floats | float = 0.0
    for footprint, block in zip(footprints, maps, strict=True):
        gridded = gridded + footprint.open_sky @ block
        blocked = blocked + footprint.blocked
    return gridded.T, blocked


def _through(power: Floats, grids: Sequence[Block]) -> Floats:
    """Each time's gridded maps through the beam, as (time, channel, map)."""
    # By columns, a sparse product reads the beam once and in order.
    stacked = sparse.vstack(grids, "csr").tocsc() if sparse.issparse(grids[0]) else np.vstack(grids)
    return (stacked @ power).reshape(len(grids), -1, power.shape[1]).mT


def _refracted(antenna: Antenna, beam: Distorted, gridded: Block) -> tuple[Floats, Floats]:
    seen, uniform = _through(beam.refracted, [gridded])[0], gridded[-1:]
    # Refraction loses no power: what it bends past the skyline sees the mean of the open sky.
    seen *= ((uniform @ beam.dimmed)[0] / np.maximum(seen[:, -1], 1e-300))[:, None]
    return seen, (uniform @ antenna.power)[0]


@one_blas_thread()
def sums(
    rotations: Floats,
    antenna: Antenna,
    directions: list[Floats],
    maps: list[Block],
    distortions: Iterator[Distorted] | None = None,
) -> Floats:
    """Each map's beam-weighted sum, then the beam's own on open sky and on the ground: (time, channel, sum).

    `directions` are (3, pixel) blocks and `maps` dense or sparse (pixel, map) blocks. The last map must be
    all ones. `distortions` gives the beam above the ionosphere at each time.
    """
    found = np.zeros((len(rotations), antenna.power.shape[1], maps[0].shape[1] + 2))
    for times in _passes(len(rotations), antenna, maps):
        grids, blocks = zip(
            *(_scattered(_footprints(antenna, directions, each), maps) for each in rotations[times]),
            strict=True,
        )
        if distortions is None:
            views = [(seen, seen[:, -1]) for seen in _through(antenna.power, grids)]
        else:
            views = [_refracted(antenna, next(distortions), gridded) for gridded in grids]
        for row, (seen, on_sky), blocked in zip(found[times], views, blocks, strict=True):
            row[:, :-2], row[:, -2] = seen, on_sky
            row[:, -1] = blocked @ antenna.power if np.ndim(blocked) else 0.0
    return found


def normalised(ground: str | None, found: Floats) -> Floats:
    """`sums` as each map's beam-weighted mean, and last the share of the beam on open sky."""
    on_sky, on_ground = found[..., -2], found[..., -1]
    total = on_sky + on_ground if ground == "seen" else on_sky
    if not total.all():
        raise InputError("No open sky pixel falls in the beam. Lower the horizon, or use a finer sky map.")
    if ground is None and (share := np.max(on_ground / (on_sky + on_ground))) > GROUND_SHARE_LIMIT:
        raise InputError(
            f"Up to {share:.2g} of the beam falls below the horizon. Say what it sees: ground= takes a "
            "temperature in K, or 'removed' for data already corrected for it."
        )
    return found[..., :-1] / total[..., None]


def respond(rotations: Floats, antenna: Antenna, directions: list[Floats], maps: list[Block]) -> Floats:
    """The `normalised` `sums`, as (time, channel, map)."""
    return normalised(antenna.ground, sums(rotations, antenna, directions, maps))


@one_blas_thread()
def contributions(
    rotations: Floats,
    weights: Floats,
    antenna: Antenna,
    directions: list[Floats],
    maps: list[Floats],
    spectra: Floats,
) -> Floats:
    """Each pixel's share of the open sky's antenna temperature, summed with (time, channel) `weights`.

    A pixel's temperature in each channel is its row of `maps` times the (channel, map) `spectra`.
    """
    shares = [np.zeros(len(block)) for block in maps]
    for times in _passes(len(rotations), antenna, maps):
        footprints = [list(_footprints(antenna, directions, each)) for each in rotations[times]]
        seen = _through(antenna.power, [_scattered(own, maps)[0] for own in footprints])
        factors = spectra * (weights[times] / np.einsum("tcm,cm->tc", seen, spectra))[..., None]
        sensitivities = (antenna.power @ np.hstack(list(factors))).reshape(-1, len(seen), spectra.shape[1])
        for own, sensitivity in zip(footprints, sensitivities.swapaxes(0, 1), strict=True):
            for share, block, footprint in zip(shares, maps, own, strict=True):
                share += np.einsum("pm,pm->p", block, footprint.open_sky.T @ sensitivity)
    return np.concatenate(shares)
