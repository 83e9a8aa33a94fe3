"""What it takes to detect a 155 mK trough: hours, antennas and tolerances, for each beam.

Usage: what_it_takes.py [--sky MAPS.npz] [NAME=BEAM.npz ...]. It writes what_it_takes.png.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import xr21cm

SIGNAL = xr21cm.Gaussian(0.155, 85, 15)
HOURS = [1, 10, 100, 1000]
BUDGETS = {"default budget": 1, "a tenth of it": 0.1}
FREQ = np.arange(50, 200, 2)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("beams", nargs="*")
parser.add_argument("--sky", help="t230 and t408 without the CMB. The default is the synthetic sky")
args = parser.parse_args()

sky = xr21cm.sky.synthetic(16)
if args.sky:
    maps = np.load(args.sky)
    sky = xr21cm.sky.from_maps(maps["t230"], maps["t408"], frame="galactic", order="ring", includes_cmb=False)
beams = {"log-spiral": xr21cm.beam.log_spiral()}
for name, path in (each.split("=") for each in args.beams):
    grid = np.load(path)
    axes = {"freq": grid["freq_mhz"], "theta": grid["theta_deg"], "phi": grid["phi_deg"]}
    beams[name] = xr21cm.beam.from_grid(grid["directivity"], **axes)

figure, panels = plt.subplots(
    1, len(beams), figsize=(4.5 * len(beams), 3.6), sharey=True, squeeze=False, layout="constrained"
)
for ax, (name, beam) in zip(panels[0], beams.items(), strict=True):
    for (budget, factor), colour in zip(BUDGETS.items(), ("C0", "C1"), strict=True):
        south, north = (
            xr21cm.observe(sky, beam, site, "2019-10-01", "24h", "2h", freq=FREQ, uncertainty=factor)
            for site in ("reach", (35, 0))
        )
        options = {"one antenna": south, "and one at 35 N": [south, north]}
        table = xr21cm.forecast(options, SIGNAL, hours=HOURS, resolved=True, receiver_temperature=300)
        print(name, budget, table.log_bayes_detection.to_pandas().round(1), sep="\n")
        for option, style in zip(options, ("-", "--"), strict=True):
            ax.plot(
                HOURS,
                table.log_bayes_detection.sel(option=option),
                style,
                color=colour,
                label=f"{budget}, {option}",
            )
        if factor == 1:
            found = south.reach.limits(SIGNAL, hours=100, resolved=True, receiver_temperature=300)
            found = found.sel(parameter="amplitude")[["error_share", "log_bayes_if_exact", "tolerance"]]
            print(found.reset_coords(drop=True).to_pandas().round(3))
    ax.axhline(5, color="0.5", linewidth=0.8)
    ax.set(xscale="log", yscale="symlog", xlabel="Hours on the sky", title=name)
panels[0, 0].set_ylabel("Expected ln B")
panels[0, 0].legend(fontsize="small", frameon=False)
figure.savefig("what_it_takes.png", dpi=110)
