"""The only package that touches the internals of Triton.

Importing it does not import Triton. Nothing here reads or writes Triton's own cache.
"""

from ninetoothed._targets.triton.accesses import Accesses, accesses
from ninetoothed._targets.triton.cuda import (
    CudaKernel,
    Lowered,
    assembler_release,
    compile_for_cuda,
    finish_for_cuda,
    lower_for_cuda,
)
from ninetoothed._targets.triton.fingerprint import triton_fingerprint
from ninetoothed._targets.triton.front_end import check, preload
from ninetoothed._targets.triton.portable import portable_ir

__all__ = [
    "Accesses",
    "CudaKernel",
    "Lowered",
    "accesses",
    "assembler_release",
    "check",
    "compile_for_cuda",
    "finish_for_cuda",
    "lower_for_cuda",
    "portable_ir",
    "preload",
    "triton_fingerprint",
]
