"""An operator library in the manner of those written for the original NineToothed."""

from their_operators import kernels

__all__ = ["kernels"]
