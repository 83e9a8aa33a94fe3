"""Global 21-cm cosmology, from a beam and a sky map to a validated posterior and evidence."""

import importlib
from typing import Any

import xr21cm.accessor  # noqa: F401
from xr21cm.core.conventions import VERSION as __version__  # noqa: F401

# Everything is imported on first use, so that importing xr21cm costs little more than importing xarray.
_MODULES = ("astro", "beam", "emulator", "horizon", "sky", "spectra")
_NAMES = {
    "ConvergenceWarning": "core.errors",
    "FlattenedGaussian": "models.signals",
    "Gaussian": "models.signals",
    "InputError": "core.errors",
    "Jeffreys": "models.priors",
    "LogUniform": "models.priors",
    "MisfitWarning": "core.errors",
    "Nested": "samplers.settings",
    "Normal": "models.priors",
    "Signal": "models.spectral",
    "Sinusoid": "models.signals",
    "Uniform": "models.priors",
    "concat": "forward.joining",
    "fit": "fitting.fit",
    "observe": "forward.observation",
    "problem": "fitting.outside",
    "sweep": "study.sweeps",
    "validate": "study.validation",
    "validate_emulator": "fitting.emulation",
    "write_netcdf": "io.files",
}
__all__ = [*_MODULES, *_NAMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"xr21cm.{name}")
    if name in _NAMES:
        return getattr(importlib.import_module(f"xr21cm.{_NAMES[name]}"), name)
    raise AttributeError(f"module 'xr21cm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
