"""What importing and fitting may load, in fresh processes."""

import inspect
import re
import subprocess
import sys

import xarray as xr

from xr21cm import accessor


def run(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr


def test_importing_loads_nothing_heavy_and_starts_no_backend():
    run("""
import sys, xr21cm
assert not {"jax", "healpy", "astropy", "matplotlib", "scipy"} & set(sys.modules)
for name in xr21cm.__all__:
    getattr(xr21cm, name)
import jax
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized() and not jax.config.jax_enable_x64
""")


def test_a_ready_kernel_fits_in_float64_on_a_bare_node(bare_node):
    run(
        bare_node
        + """
import jax, numpy as np, xarray as xr, xr21cm
freq = np.arange(50.0, 90)
data = 300 * (freq / 230) ** -2.6 + 2.725 + np.random.default_rng(0).normal(0, 2e-4, freq.size)
kernel = ("freq", "region"), np.full((freq.size, 1), 300.0)
variables = {"kernel": kernel, "antenna_temperature": ("freq", data)}
fit = xr.Dataset(variables, {"freq": freq, "reference_freq": 230.0}).reach.fit(signal=None)
assert abs(fit.beta.mean() - 2.6) < 2e-8 and fit.noise.mean() < 3e-4 and not jax.config.jax_enable_x64
"""
    )


def test_a_type_checker_is_shown_the_module_of_every_method():
    source = inspect.getsource(accessor)
    modules = re.findall(r"^    \w+ = (xr21cm[\w.]+)\.\w+$", source, re.M)
    assert len(modules) == sum(not name.startswith("_") for name in vars(accessor.Reach))
    assert set(modules) == set(re.findall(r"^    import (.*)$", source, re.M))
    assert "scheme" in inspect.signature(xr.Dataset().reach.partition).parameters
