"""Calibrate REACH's receiver on its twelve loads, then calibrate and flag its antenna's spectrum.

    python examples/reach_calibration.py FOLDER [FIGURE]

FOLDER is the `data` folder of github.com/SPegwal/REACH-RXcal, measured by the REACH collaboration in 2023.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

from xr21cm import receiver

folder = Path(sys.argv[1])
band = (50, 170)  # MHz, inside the receiver's filter

loads = receiver.read_loads(folder / "calibration", folder / "2023_12_11_14_32/lna.s1p", freq=band)
solution = receiver.solve(loads)
print(solution[["residual_rms", "closure_rms", "closure_error_rms"]].to_dataframe().round(2))
print(solution.learnt_error.to_series())

raw = receiver.read(folder / "calibration/ant", freq=band, site="reach")
spectrum = raw.reach.calibrate(solution).reach.flag()
print(f"{float((spectrum.weight == 0).mean()):.1%} of the antenna's channels are flagged")

figure, axes = plt.subplot_mosaic("ab;ac", figsize=(10, 4), layout="constrained", width_ratios=[3, 2])
spectrum.reach.plot_waterfall(ax=axes["a"])
axes["a"].set(title="REACH's antenna, 22 November 2023", ylim=(50, 3e4))
for name, load in ("b", "c25open"), ("c", "r100"):
    solution.sel(load=[load]).reach.plot_closure(ax=axes[name])
figure.savefig(sys.argv[2] if len(sys.argv) > 2 else "reach_calibration.png", dpi=100)
