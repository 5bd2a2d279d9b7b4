"""`_layers.finish` and the store, for the kernels that are written in Triton."""

import triton
import triton.language as tl


@triton.jit
def finish(total, ending, rows, columns, m, n, ACTIVATION: tl.constexpr):
    """`rows` and `columns` say where the lanes of `total` lie in the (m, n) output."""
    bias, residual, residual_stride, output, output_stride = ending
    is_inside = (rows < m) & (columns < n)
    if bias is not None:
        total += tl.load(bias + columns, columns < n, other=0).to(tl.float32)
    if ACTIVATION == "relu":
        total = tl.where(total < 0, 0.0, total)
    if ACTIVATION == "gelu":
        total = 0.5 * total * (1 + tl.erf(total * 0.5**0.5))
    if ACTIVATION == "approximate_gelu":
        total *= tl.sigmoid(1.5957691216057308 * (total + 0.044715 * total * total * total))
    if ACTIVATION == "silu":
        total *= tl.sigmoid(total)
    if residual is not None:
        total += tl.load(residual + rows * residual_stride + columns, is_inside).to(tl.float32)
    tl.store(output + rows * output_stride + columns, total, is_inside)
