"""Nested sampling with BlackJAX."""
