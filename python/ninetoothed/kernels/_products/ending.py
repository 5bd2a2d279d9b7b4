"""What follows a product, for the kernels that are written in Triton and Gluon."""

import math
from typing import Any, NamedTuple

import triton
import triton.language as tl

MOST_PARTS = tl.constexpr(8)

_ROOT_OF_A_HALF = tl.constexpr(math.sqrt(0.5))
_ROOT_OF_8_OVER_PI = tl.constexpr(math.sqrt(8 / math.pi))


class Ending(NamedTuple):
    """As in `Product`, with arrays whose rows are contiguous. Whatever is None is left out."""

    alpha: Any
    bias: Any
    beta: Any
    residual: Any


@triton.jit
def finish(total, ending, rows, columns, m, n, residual_stride, ACTIVATION: tl.constexpr):
    """As `_layers.finish`. `rows` and `columns` say where the lanes of `total` lie."""
    if ending.alpha is not None:
        total *= ending.alpha
    if ending.bias is not None:
        total += tl.load(ending.bias + columns, columns < n).to(tl.float32)
    if ACTIVATION == "relu":
        total = tl.maximum(total, 0.0, tl.PropagateNan.ALL)
    if ACTIVATION == "gelu":
        total *= 0.5 * (1 + tl.erf(total * _ROOT_OF_A_HALF))
    if ACTIVATION == "approximate_gelu":
        total /= 1 + tl.exp(-_ROOT_OF_8_OVER_PI * (total + 0.044715 * total * total * total))
    if ACTIVATION == "silu":
        total /= 1 + tl.exp(-total)
    if ending.residual is not None:
        address = ending.residual + rows * residual_stride + columns
        inside = (rows < m) & (columns < n)
        if ending.beta is None:
            total += tl.load(address, inside).to(tl.float32)
        else:
            total += ending.beta * tl.load(address, inside & (ending.beta != 0), 0.0).to(tl.float32)
    return total


@triton.jit(do_not_specialize=["sizes"])
def add_parts(sums, out, ending, sizes, ACTIVATION: tl.constexpr, BLOCK: tl.constexpr):
    """Adds them in order, with all in flight at once. All rows are multiples of 8 elements."""
    parts, m, n, height, width = sizes[0], sizes[1], sizes[2] // 8 * 8, sizes[3], sizes[4] // 8 * 8
    out_stride, residual_stride = sizes[5] // 8 * 8, sizes[6] // 8 * 8
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    rows, columns, inside = places // n, places % n, places < m * n
    total = tl.zeros([BLOCK], tl.float32)
    for part in tl.static_range(MOST_PARTS):
        address = sums + (part * height + rows) * width + columns
        total += tl.load(address, inside & (part < parts), 0.0)
    result = finish(total, ending, rows, columns, m, n, residual_stride, ACTIVATION)
    tl.store(out + rows * out_stride + columns, result, inside)
