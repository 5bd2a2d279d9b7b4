"""Calling built libraries and just-in-time kernels from Python."""
