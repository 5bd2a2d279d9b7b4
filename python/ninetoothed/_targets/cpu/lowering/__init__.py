"""From operations on whole blocks to nests of scalar operations, following a fusion plan."""

from ninetoothed._targets.cpu.lowering.statements import lower

__all__ = ["lower"]
