"""Simulated spectra."""
