"""Proposals: charts that straighten the posterior, and Gaussian mixtures on them."""
