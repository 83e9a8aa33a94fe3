"""Compare the dark ages with CAMB and ECHO21 in five cosmologies, and time the full model beside ECHO21.

    python examples/benchmarks/dark_ages.py --peer-python PATH/TO/bin/python

The peer is any Python that has camb, echo21 and mpich. Times are CPU seconds per model, after compiling.
"""

import argparse
import json
import subprocess
import sys
import time

import numpy as np

from xr21cm import astro
from xr21cm.astro import brightness, cosmology

NAMES = ("H0", "Omega_m", "Omega_b", "Y_He")
COSMOLOGIES = [
    (67.4, 0.315, 0.049, 0.245),
    (73.0, 0.27, 0.042, 0.245),
    (62.0, 0.37, 0.058, 0.245),
    (67.4, 0.315, 0.055, 0.22),
    (70.0, 0.35, 0.044, 0.27),
]
PEER = """
import json, sys, time, camb
from echo21.const import Z_default
from echo21.single_set_solver import dark_ages_to_today

kept = (Z_default >= 21) & (Z_default <= 1101)
found = {"z": (Z_default[kept] - 1).tolist(), "echo": [], "camb": []}
for H0, matter, baryons, Y in json.loads(sys.argv[1]):
    starless = {"type": "phy", "fLy": 0, "fX": 0, "fesc": 0, "Tcmbo": 2.7255}
    run = dark_ages_to_today({**starless, "Ho": H0, "Om_m": matter, "Om_b": baryons, "Yp": Y})
    found["echo"].append([run[k][kept].tolist() for k in (0, 3, 5)])
    h2 = (H0 / 100) ** 2
    own = camb.set_params(H0=H0, ombh2=baryons * h2, omch2=(matter - baryons) * h2, mnu=0, YHe=Y, TCMB=2.7255)
    own.Reion.Reionization = False
    history = camb.get_background(own).get_background_redshift_evolution(found["z"], ["x_e", "T_b"])
    found["camb"].append([history[name].tolist() for name in ("x_e", "T_b")])
start = time.process_time()
dark_ages_to_today({"type": "phy"})
print(json.dumps({**found, "seconds": time.process_time() - start}))
"""


def thin_signal(z, values, temperature, ionised):
    """mK with ECHO21's approximations: a thin line, no radiation in its depth, and its collision rate."""
    universe, cmb = cosmology.Universe(*values), cosmology.cmb_temperature(z)
    density = universe.hydrogen_density(z)
    coupling = 0.068 / (2.85e-15 * cmb) * density * 3.1e-11 * temperature**0.357 * np.exp(-32 / temperature)
    spin = (1 + coupling * temperature / (temperature + 0.4)) / (1 / cmb + coupling / temperature)
    hubble = universe.H0 * 1e5 / cosmology.MPC * np.sqrt(universe.Omega_m * (1 + z) ** 3)
    return 1e3 * brightness.LINE_STRENGTH * density * (1 - ionised) / hubble * (1 - cmb / spin) / (1 + z)


def seconds(ingredients, count=2048):
    draws, times = astro.draw(count, ingredients=ingredients), []
    for _ in range(6):
        start = time.process_time()
        astro.global_signal(draws, ingredients=ingredients)
        times.append((time.process_time() - start) / count)
    return np.median(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer-python", default=sys.executable)
    command = [parser.parse_args().peer_python, "-c", PEER, json.dumps(COSMOLOGIES)]
    peers = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    z = np.array(peers["z"])
    late = z <= 300
    for values, echo, camb in zip(COSMOLOGIES, np.array(peers["echo"]), np.array(peers["camb"]), strict=True):
        ours = astro.dark_ages(dict(zip(NAMES, values, strict=True)), z)
        temperature, ionised = ours.gas_temperature.values, ours.ionised_fraction.values
        signals = {
            "as it is": 1e3 * ours.signal_temperature.values,
            "with its approximations": thin_signal(z, values, temperature, ionised),
            "and its gas": thin_signal(z, values, echo[1], echo[0]),
        }
        print(dict(zip(NAMES, values, strict=True)))
        errors = [
            np.abs(own / theirs - 1).max()
            for own, theirs in zip((ionised, temperature, echo[1]), camb[[0, 1, 1]], strict=True)
        ]
        print("  from CAMB: x {:.2%}, T {:.2%}; ECHO21's T {:.2%}".format(*errors))
        print(
            "  mK from ECHO21:",
            "; ".join(f"{name} {np.abs(own - echo[2])[late].max():.2f}" for name, own in signals.items()),
        )
    for name, ingredients in ("plain model", []), ("every ingredient", list(astro.INGREDIENTS)):
        each, theirs = seconds(ingredients), peers["seconds"]
        print(f"{name}: {1e3 * each:.3f} ms, 1/{theirs / each:,.0f} of ECHO21's {theirs:.2f} s")


if __name__ == "__main__":
    main()
