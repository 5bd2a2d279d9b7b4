"""What the library's Gluon kernels for sm_90 share."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import tma

from ninetoothed.kernels._steps import PREFETCH

# Their names depend on the release of Triton.
fetch = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared
send = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global
barrier = getattr(gl, "barrier", None) or gl.thread_barrier

_PREFETCH = gl.constexpr(PREFETCH)


@gluon.jit
def prefetch(array, offsets, size):
    """Into the L2 cache, which is allowed while the kernel before this one still runs."""
    inputs = (array + offsets).to(gl.int64), (offsets < size).to(gl.int32)
    gl.inline_asm_elementwise(_PREFETCH, "=r,l,r", inputs, gl.int32, False, 1)
