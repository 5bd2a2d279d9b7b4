"""Tensors, their meta-operations, and the index maps that they describe."""
