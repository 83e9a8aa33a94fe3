"""The 21-cm signal."""
