"""The beam and the receiver."""
