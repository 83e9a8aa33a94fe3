"""Errors in the stated sky and instrument: their budget, their modes, and the likelihood without them."""
