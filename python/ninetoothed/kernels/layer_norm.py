"""`output = (input - mean) / sqrt(variance + epsilon) * weight + bias`, for each row."""

from functools import partial

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, float32
from ninetoothed.kernels import rms_norm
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

constexpr_param_grid = {"ndim": (2, 3, 4), "dtype": FLOATS}


def application(input, weight, bias, epsilon, output):
    length = input.source.shape[-1]

    total = ntl.zeros(input.dtype.shape, ntl.float32)
    for i in range(input.shape[0]):
        total += input[i].to(ntl.float32)
    mean = ntl.sum(total) / length

    squares = ntl.zeros(input.dtype.shape, ntl.float32)
    for i in range(input.shape[0]):
        # Past the end of a row, the input reads as 0, which is not the mean.
        squares += ntl.where(input[i].offsets(-1) < length, input[i].to(ntl.float32) - mean, 0) ** 2
    scale = ntl.rsqrt(ntl.sum(squares) / length + epsilon)

    for i in range(input.shape[0]):
        output[i] = (input[i].to(ntl.float32) - mean) * scale * weight[i] + bias[i]


def premake(ndim: int, dtype: str | None = None, block_size: int = 2048) -> Premade:
    shape = named_shape(ndim, Symbol("length"))
    input, output = (Tensor(shape, dtype=dtype) for _ in range(2))
    weight, bias = (Tensor(shape[-1:], dtype=dtype) for _ in range(2))
    tensors = input, weight, bias, Tensor(0, dtype=float32), output
    return partial(arrange_rows, block_size=block_size), application, tensors


@cases(rows_to_test("weight", "bias"))
def reference(input: Array, weight: Array, bias: Array, epsilon: float) -> Array:
    mean = wide(input).sum(-1, keepdims=True) / max(input.shape[-1], 1)
    return rms_norm.reference(wide(input) - mean, weight, epsilon) + wide(bias)
