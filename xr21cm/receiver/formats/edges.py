"""The EDGES pipeline's averaged spectra: rows of MHz, 300 K + 1000 K x Q, and a weight."""

import re

import xarray as xr

from xr21cm.core.quantities import frequencies
from xr21cm.io import sources, tables


def parse(content: bytes) -> xr.Dataset:
    # The first row goes on to count the spectra and name their file.
    text = re.sub(r"\s+\d+\s+//.*", "", sources.to_text(content), count=1)
    freq, temperature, weight = tables.block(text, 1, 3)
    variables = {"switch_ratio": ("freq", (temperature - 300) / 1000), "weight": ("freq", weight)}
    return xr.Dataset(variables, {"freq": frequencies(freq)})
