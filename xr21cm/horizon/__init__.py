"""Horizon profiles: the altitude of the skyline at each azimuth."""

from xr21cm.horizon.profile import from_table, read

__all__ = ["from_table", "read"]
