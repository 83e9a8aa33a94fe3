"""Skies: a HEALPix temperature map and the spectrum of each pixel."""

from xr21cm.sky.cube import from_cube
from xr21cm.sky.departure import temperature_at
from xr21cm.sky.gsm import gsm2008, model
from xr21cm.sky.maps import from_index, from_maps
from xr21cm.sky.reading import read
from xr21cm.sky.synthetic_sky import synthetic

__all__ = ["from_cube", "from_index", "from_maps", "gsm2008", "model", "read", "synthetic", "temperature_at"]
