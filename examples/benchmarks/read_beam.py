"""Time loading the EDGES mid-band beam here and with edges-analysis, side by side.

    python examples/benchmarks/read_beam.py --peer-python PATH/TO/bin/python

The peer is any Python that has edges-analysis. Both read the text file that it ships, in turn, each in its
own process. Times are CPU seconds, without imports.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

LOOP = """
import sys, time, numpy
for target in sys.stdin:
    start = time.process_time()
    beam = load(sys.argv[1])
    seconds = time.process_time() - start
    numpy.save(target.strip(), gain(beam)[::15])
    del beam
    print(seconds, flush=True)
"""
OURS = """
import dask.array  # xarray would import it inside the first call
from xr21cm.beam import read as load
gain = lambda beam: (beam.directivity * beam.file_mean).to_numpy()
"""
PEER = """
from edges.sim.beams import Beam
load, gain = Beam.from_feko, lambda beam: beam.beam[:, ::-1, -numpy.arange(360)]  # its azimuth runs clockwise
"""
FIND = "from edges.data import BEAM_PATH; print(BEAM_PATH / 'mid' / 'default.txt')"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    path = subprocess.check_output([args.peer_python, "-c", FIND], text=True).strip()
    programs = {"xr21cm": (sys.executable, OURS), "edges-analysis": (args.peer_python, PEER)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = {
        name: subprocess.Popen([python, "-c", code + LOOP, path], **pipes)
        for name, (python, code) in programs.items()
    }
    seconds = {name: [] for name in workers}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(args.repeats):
            for name, worker in workers.items():
                print(Path(folder, name), file=worker.stdin, flush=True)
                seconds[name].append(float(worker.stdout.readline()))
        ours, theirs = (np.load(Path(folder, f"{name}.npy")) for name in workers)
    for name, worker in workers.items():
        worker.communicate()
        print(
            f"{name:15} median {statistics.median(seconds[name]):.3f} s, first call {seconds[name][0]:.3f} s"
        )
    ratio = statistics.median(seconds["edges-analysis"]) / statistics.median(seconds["xr21cm"])
    print(f"{ratio:.1f} times faster; the gains differ by at most {np.abs(ours / theirs - 1).max():.0e}")


if __name__ == "__main__":
    main()
