"""Rebuild the shipped log-spiral beam from its antenna model.

nec2c -i xr21cm/beam/data/log_spiral.nec -o log_spiral.out
python examples/make_log_spiral.py log_spiral.out xr21cm/beam/data/log_spiral.npz
"""

import argparse

import numpy as np

import xr21cm
from xr21cm.io.files import replacing

# Two arms leave only even harmonics in phi. Those above 10 are the solver's rounding.
ORDERS = np.arange(0, 11, 2)


def write_harmonics(beam, path):
    harmonics = np.fft.rfft(beam.directivity.to_numpy(), norm="forward")[..., ORDERS]
    with replacing(path) as draft:
        np.savez_compressed(
            draft,
            freq=beam.freq,
            theta=beam.theta,
            phi=beam.phi,
            orders=ORDERS,
            harmonics=harmonics.astype(np.complex64),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("nec_output")
    parser.add_argument("target")
    args = parser.parse_args()
    write_harmonics(xr21cm.beam.read(args.nec_output), args.target)
