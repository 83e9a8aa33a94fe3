"""Errors, conventions, quantities, geometry and threads: what every other layer shares."""
