"""Activations for NumPy, torch and CuPy arrays, on the CPU and the GPU."""

from activations._operators import leaky_relu

__all__ = ["leaky_relu"]
