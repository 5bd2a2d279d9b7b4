"""The shortcuts of `quantized_linear` and `pack_weight`. Triton is imported only to trace them."""

from typing import Any

import ninetoothed
from ninetoothed.kernels._quantized.layer import Layer

__all__ = ["Layer", "multiply", "pack"]


def multiply(layer: Layer) -> Any:
    from ninetoothed.kernels._quantized import cpu, gpu

    if not layer.has_dense_rows():
        return NotImplemented
    return (cpu if ninetoothed.device_properties().type == "cpu" else gpu).multiply(layer)


def pack(weight: Any, output: Any, bits: int) -> Any:
    from ninetoothed.kernels._quantized import cpu

    is_there = ninetoothed.device_properties().type == "cpu"
    return cpu.pack(weight, output, bits) if is_there else NotImplemented
