"""What follows a product, and the store."""

import triton
import triton.language as tl

from ninetoothed.kernels._products.ending import Ending
from ninetoothed.kernels._products.ending import finish as add_the_rest
from ninetoothed.kernels._quantized.layer import Layer


def ending_of(layer: Layer):
    stride = None if layer.residual is None else layer.residual.stride(0)
    addends = Ending(alpha=None, bias=layer.bias, beta=None, residual=layer.residual)
    return addends, stride, layer.output, layer.output.stride(0)


@triton.jit
def finish(total, ending, rows, columns, m, n, ACTIVATION: tl.constexpr):
    """`rows` and `columns` say where the lanes of `total` lie in the (m, n) output."""
    result = add_the_rest(total, ending[0], rows, columns, m, n, ending[1], ACTIVATION)
    tl.store(ending[2] + rows * ending[3] + columns, result, (rows < m) & (columns < n))
