from their_operators.kernels import add

__all__ = ["add"]
