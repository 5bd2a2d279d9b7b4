"""out[i, j] = gain * scales[i] * x[i, j], as a plain Triton kernel."""

import triton
import triton.language as tl

from ninetoothed import Symbol, Tensor, float32


@triton.jit
def scale_rows_kernel(x, scales, gain, out, columns, x_stride, out_stride, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = column < columns
    values = tl.load(x + row * x_stride + column, inside)
    tl.store(out + row * out_stride + column, gain * tl.load(scales + row) * values, inside)


def launch(kernel, x, scales, gain, out):
    """As one would launch it on torch tensors. Its parameters are those of `scale_rows_run`."""
    rows, columns = x.shape

    def grid(meta):
        return rows, triton.cdiv(columns, meta["BLOCK"])

    kernel[grid](x, scales, gain, out, columns, x.stride(0), out.stride(0))


def premake(dtype):
    shape = Symbol("rows"), Symbol("columns")
    x, scales, out = (Tensor(each, dtype=dtype) for each in (shape, shape[:1], shape))
    return launch, (x, scales, Tensor(0, dtype=float32), out)


def reference(x, scales, gain):
    return gain * scales[:, None] * x
