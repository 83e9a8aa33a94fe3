"""Forecasts: what an experiment would detect, what limits it, and where it should look."""
