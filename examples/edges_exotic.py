"""Can a radio background or extra cooling explain the EDGES spectrum as well as a flattened Gaussian does?

python examples/edges_exotic.py figure1_plotdata.csv [--output FOLDER]
"""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import xr21cm
from xr21cm.components.foregrounds.smooth import CENTRE, FORMS

# The physical models fit badly and press on their priors, where the default search for modes is very slow.
PHYSICAL = {"signal": "astro", "sampler": xr21cm.Nested(n_live=100, guided=False)}
MODELS = {
    "foreground alone": {"signal": None},
    "flattened Gaussian": {"signal": "flattened-gaussian"},
    "radio background": PHYSICAL | {"ingredients": ["radio"]},
    "extra cooling": PHYSICAL | {"ingredients": ["extra-cooling"]},
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("spectrum")
parser.add_argument("--output", type=Path, default=Path("edges_exotic"))
args = parser.parse_args()
args.output.mkdir(parents=True, exist_ok=True)

ds = xr21cm.spectra.read(args.spectrum)
# The five linear terms of Bowman et al. 2018, as a basis, so that they are integrated out and not sampled.
terms = FORMS["edges-linear"].basis(ds.freq.to_numpy()[:, None] / CENTRE, np.arange(5))
foreground = xr21cm.LinearForeground(terms, deviation=1e6)
figure, axes = plt.subplots(len(MODELS), 2, figsize=(10, 10), sharex=True, layout="constrained")
for (name, model), (left, right) in zip(MODELS.items(), axes, strict=True):
    start = time.process_time()
    fit = ds.reach.fit(foreground=foreground, **model)
    residual = 1000 * float((fit.antenna_temperature - fit.model_temperature).std())
    print(f"\n{name}: ln Z = {fit.log_evidence:.2f} +- {fit.log_evidence_error:.2f}, rms {residual:.1f} mK")
    print(f"converged: {bool(fit.converged)}, in {time.process_time() - start:.0f} s of CPU")
    fit.reach.plot_residuals(ax=right)
    left.set_title(name)
    if model["signal"]:
        trough = fit.signal_temperature.median("draw")
        print(f"trough: {trough.min():.2f} K at {trough.idxmin():.1f} MHz")
        print(fit.reach.summary()[["2.5%", "50%", "97.5%"]], flush=True)
        fit.reach.plot_signal(ax=left)
figure.savefig(args.output / "fits.png")
print(f"Wrote the figure to {args.output}")
