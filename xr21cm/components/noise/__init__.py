"""Noise laws and interference."""
