"""`total = input + residual`, and `output` is the RMS norm of `total`, which may be `residual`."""

from functools import partial

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, float32
from ninetoothed.kernels import _maths, rms_norm
from ninetoothed.kernels._common import (
    FLOATS,
    Array,
    Premade,
    arrange_rows,
    named_shape,
    rows_to_test,
    wide,
)
from ninetoothed.testing import cases

constexpr_param_grid = {"ndim": (2, 3), "dtype": FLOATS}


def application(input, residual, weight, epsilon, total, output):
    squares = ntl.zeros(input.dtype.shape, ntl.float32)
    for i in range(input.shape[0]):
        squares += add(input[i], residual[i], total.source.dtype) ** 2
    scale = _maths.rsqrt(ntl.sum(squares) / input.source.shape[-1] + epsilon)

    for i in range(input.shape[0]):
        value = add(input[i], residual[i], total.source.dtype)
        normed = value * scale * weight[i]
        total[i] = value
        output[i] = normed


def add(input, residual, dtype):
    """Rounded as it is stored, so that `output` is what `rms_norm` would make of `total`."""
    return (input.to(ntl.float32) + residual.to(ntl.float32)).to(dtype).to(ntl.float32)


def premake(
    ndim: int, dtype: str | None = None, weight_dtype: str | None = None, block_size: int = 2048
) -> Premade:
    shape = named_shape(ndim, Symbol("length"))
    input, residual, total, output = (Tensor(shape, dtype=dtype) for _ in range(4))
    weight = Tensor(shape[-1:], dtype=weight_dtype or dtype)
    tensors = input, residual, weight, Tensor(0, dtype=float32), total, output
    return partial(arrange_rows, block_size=block_size), application, tensors


@cases(rows_to_test("weight", alike=("residual",)))
def reference(input: Array, residual: Array, weight: Array, epsilon: float) -> tuple[Array, Array]:
    total = wide(input) + wide(residual)
    return total, rms_norm.reference(total, weight, epsilon)
