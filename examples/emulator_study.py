"""The study of Dorigo Jones et al. 2023: joint fits with an emulator and its model, at five noise levels.

    python examples/emulator_study.py                      # the shipped emulator of "physical"
    python examples/emulator_study.py --network FOLDER     # a globalemu network trained on ARES

The paper's kind of network is in github.com/htjb/validating_posteriors.
"""

import argparse
from pathlib import Path

import pandas as pd

import xr21cm
from xr21cm import astro, emulator

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--network", type=Path)
parser.add_argument("--noise", type=float, nargs="+", default=[5, 10, 25, 50, 250], help="in mK")
parser.add_argument("--output", type=Path, default=Path("emulator_study"))
args = parser.parse_args()

fast = emulator.load(args.network, physics="ares") if args.network else emulator.load(physics="physical")
galaxies = astro.mock_uvlf(physics=fast.physics)
data = {mk / 1e3: [astro.mock_spectrum(noise=mk / 1e3, physics=fast.physics), galaxies] for mk in args.noise}
table = xr21cm.validate_emulator(data, fast)


def largest(level, name):
    at = level.isel(parameter=level[name].argmax("parameter"))
    return f"{at[name]:.2f} ± {at[f'{name}_error']:.2f} ({at.parameter.item()})"


def summary(level):
    return {
        "noise (mK)": f"{1e3 * level.noise_level:g}",
        **{
            f"largest {name}": largest(level, name)
            for name in ("emulation_bias", "corrected_bias", "true_bias")
        },
        "ln B": f"{level.log_bayes_factor:.2f} ± {level.log_bayes_factor_error:.2f}",
        "KL": f"{level.kl_divergence:.3f} ± {level.kl_divergence_error:.3f}",
        "bound": f"{level.kl_bound:.3f}",
        "correction": f"{level.correction.item()} ({level.reweighting_efficiency:.2f})",
        "converged": bool(level.converged.all()),
    }


print(
    pd.DataFrame(summary(table.sel(noise_level=level)) for level in table.noise_level).to_string(index=False)
)
args.output.mkdir(parents=True, exist_ok=True)
xr21cm.write_netcdf(table, args.output / "table.nc")
table.reach.plot_bias().savefig(args.output / "bias.png")
table.reach.plot_consistency().savefig(args.output / "consistency.png")
standard = table.sel(noise_level=0.025, method="nearest")
others = {name: standard.sel(fit=name) for name in ("emulator", "corrected")}
standard.sel(fit="full").reach.plot_corner(others=others, label="full").savefig(args.output / "corner.png")
signals = emulator.training_set(200, fast.physics, z=fast.z, seed=1)
signals.reach.plot_emulator(fast).savefig(args.output / "signals.png")
print(f"Wrote the table and figures to {args.output}")
