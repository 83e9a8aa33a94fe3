"""Fit HST's and JWST's galaxies, neutral fractions and Planck's optical depth, and predict the 21-cm signal.

python examples/galaxies_and_reionisation.py [--output FOLDER]
"""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt

import xr21cm
from xr21cm import astro

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--output", type=Path, default=Path("galaxies_and_reionisation"))
args = parser.parse_args()

start = time.process_time()
posterior = xr21cm.fit(
    [astro.bouwens2021(), astro.donnan2024(), astro.neutral_fractions(), astro.planck2018()]
)
print(
    f"{posterior.physics}: {posterior.likelihood_calls:,} calls in {time.process_time() - start:.0f} s of CPU"
)
print(posterior.reach.summary()[["2.5%", "50%", "97.5%"]])
for name in ("luminosity_function", "neutral_fraction", "optical_depth"):
    print(f"{name}: chi-squared {posterior[f'{name}_chi_squared']:.1f} on {posterior[name].size}")

counts = posterior[["luminosity_function"]].assign(model=posterior.model_luminosity_function.median("draw"))
counts = counts.groupby("galaxy_z").sum()
print(
    "Galaxies in the model over those counted:",
    (counts.model / counts.luminosity_function).to_series().round(2),
)
predicted = posterior.reach.predict()
print(predicted[["trough_temperature", "trough_freq", "optical_depth"]].to_pandas())

args.output.mkdir(parents=True, exist_ok=True)
xr21cm.write_netcdf(posterior, args.output / "posterior.nc")
posterior.reach.plot_uvlf().savefig(args.output / "galaxies.png")
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
posterior.reach.plot_signal(ax=left)
left.get_legend().remove()
posterior.reach.plot_neutral_fraction(ax=right)
figure.savefig(args.output / "prediction.png", dpi=90)
print(f"Wrote the posterior and figures to {args.output}")
