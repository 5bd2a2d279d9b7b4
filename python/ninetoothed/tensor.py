"""Symbolic tensors."""

from ninetoothed._layout.tensor import Tensor

__all__ = ["Tensor"]
