"""Cubins and PTX, compiled with no GPU."""
