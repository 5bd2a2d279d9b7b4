"""From Triton's IR to ours."""

from ninetoothed._targets.cpu.importer.control import import_kernel

__all__ = ["import_kernel"]
