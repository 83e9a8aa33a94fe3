"""The evidence by importance and bridge sampling."""
