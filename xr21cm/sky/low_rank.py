"""Many pixels' spectra as a few maps times a few spectra."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xr21cm.core.quantities import Floats

Pixels = NDArray[np.intp]
_VALUES_PER_BLOCK = 2**19
_WORST = 32


class Factors(NamedTuple):
    maps: Floats  # (pixel, mode)
    spectra: Floats  # (mode, freq), orthonormal
    skeleton: Pixels  # pixels whose own spectra span them


def factorise(spectra_of: Callable[[Pixels], Floats], count: int, tolerance: float) -> Factors:
    """Factors of the (pixel, freq) matrix that leave no pixel with an rms error above `tolerance`.

    The rows are asked for in blocks, so the matrix never exists. The basis grows by the leading singular
    vector of the worst residuals (the greedy reduced basis).
    """
    size = spectra_of(np.arange(1)).shape[1]
    basis, skeleton, found = np.empty((0, size)), [np.arange(1)], []
    # Each block takes pixels from all over the sky, so that the first finds nearly the whole basis.
    stride = -(-count * size // _VALUES_PER_BLOCK)
    for pixels in (np.arange(start, count, stride) for start in range(min(stride, count))):
        values = spectra_of(pixels)
        residual = values - values @ basis.T @ basis
        while len(basis) < size:
            error = np.einsum("pf,pf->p", residual, residual)
            if error.max() <= size * tolerance**2:
                break
            worst = np.argsort(error)[-_WORST:]
            mode = np.linalg.svd(residual[worst], full_matrices=False).Vh[0]
            mode -= mode @ basis.T @ basis
            mode /= np.linalg.norm(mode)
            residual -= np.outer(residual @ mode, mode)
            basis = np.vstack([basis, mode])
            skeleton.append(pixels[worst])
        found.append((pixels, values @ basis.T))
    maps = np.zeros((count, len(basis)))
    for pixels, amplitudes in found:
        maps[pixels, : amplitudes.shape[1]] = amplitudes
    return Factors(maps, basis, np.unique(np.concatenate(skeleton)))
