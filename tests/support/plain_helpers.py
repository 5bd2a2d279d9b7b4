"""Its names are also those of other things in `plain_kernels`, which uses it."""

import triton
from triton import language

SHIFT = language.constexpr(3)
step = language.constexpr(10)


@triton.jit
def bend(x, by=SHIFT):
    return language.abs(x) - by


@triton.jit
def twice(x):
    return 2 * x
