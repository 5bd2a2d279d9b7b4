"""The only package that touches the internals of Triton.

Importing it does not import Triton. Nothing here reads or writes Triton's own cache.
"""

from ninetoothed._backends.triton.cuda import CudaKernel, compile_for_cuda
from ninetoothed._backends.triton.fingerprint import triton_fingerprint
from ninetoothed._backends.triton.front_end import check, preload

__all__ = ["CudaKernel", "check", "compile_for_cuda", "preload", "triton_fingerprint"]
