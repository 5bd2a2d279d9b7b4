"""Grids, launch records, generated C, the manifest and the cache."""
