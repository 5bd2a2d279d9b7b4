"""Symbolic sizes."""

from ninetoothed._symbolic.symbol import Symbol, block_size

__all__ = ["Symbol", "block_size"]
