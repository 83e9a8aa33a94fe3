"""A beam on thousands of channels as a few patterns, so that the operator's cost does not grow with them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from xr21cm.beam.grid import check_power
from xr21cm.core.quantities import Floats
from xr21cm.core.threads import one_blas_thread

FEWEST_CHANNELS = 1024
RUN = 512  # channels that are factorised together
_SKETCH, _SPARE = 64, 8
_TOLERANCE = 1e-10


class Basis(NamedTuple):
    """A directivity as sums of (pattern, theta, phi) `patterns`, with (pattern, channel) `mixing`."""

    patterns: Floats
    mixing: sparse.csc_array


@one_blas_thread()
def factorise(directivity: Floats) -> Basis:
    """The basis of a run of channels, by a randomised SVD (Halko, Martinsson and Tropp 2011)."""
    check_power(directivity)
    power = directivity.reshape(len(directivity), -1)
    sketch = power @ np.random.default_rng(0).standard_normal((power.shape[1], _SKETCH))
    vectors, values, _ = np.linalg.svd(sketch, full_matrices=False)
    rank = np.count_nonzero(values > _TOLERANCE * values[0])
    if not 0 < rank <= _SKETCH - _SPARE:
        return Basis(directivity, sparse.eye_array(len(power), format="csc"))
    mixing = vectors[:, :rank].T
    return Basis((mixing @ power).reshape(rank, *directivity.shape[1:]), sparse.csc_array(mixing))


def joined(*runs: Basis) -> Basis:
    patterns, mixings = zip(*runs, strict=True)
    return Basis(np.concatenate(patterns), sparse.block_diag(mixings, "csc"))
