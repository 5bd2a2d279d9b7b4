"""Operator functions: Python that launches kernels, traced into paths of steps."""
