"""NineToothed: write a kernel once, and run it on the CPU and the GPU."""

from ninetoothed import _installation, aot, kernels
from ninetoothed._device_properties import device_properties
from ninetoothed._errors import KernelWarning
from ninetoothed._load import load
from ninetoothed._new_arrays import empty, empty_like, full, zeros, zeros_like
from ninetoothed._shortcuts import with_shortcut
from ninetoothed._version import __version__
from ninetoothed.build import build, build_grid
from ninetoothed.dtype import (
    bfloat16,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from ninetoothed.eval import eval, subs
from ninetoothed.jit import jit
from ninetoothed.make import make
from ninetoothed.symbol import Symbol, block_size
from ninetoothed.tensor import Tensor

_installation.refuse_original()

__all__ = [
    "KernelWarning",
    "Symbol",
    "Tensor",
    "__version__",
    "aot",
    "bfloat16",
    "block_size",
    "build",
    "build_grid",
    "device_properties",
    "empty",
    "empty_like",
    "eval",
    "float16",
    "float32",
    "float64",
    "full",
    "int8",
    "int16",
    "int32",
    "int64",
    "jit",
    "kernels",
    "load",
    "make",
    "subs",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "with_shortcut",
    "zeros",
    "zeros_like",
]
