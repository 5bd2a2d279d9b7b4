"""From operations on whole blocks to nests of scalar operations, following a fusion plan."""

from ninetoothed._backends.cpu.lowering.statements import lower

__all__ = ["lower"]
