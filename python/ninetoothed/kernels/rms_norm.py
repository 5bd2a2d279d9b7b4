"""`output = input / sqrt(mean(input ** 2) + epsilon) * weight`, along the last dimension."""

from functools import partial

import numpy as np

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, float32
from ninetoothed.kernels import _maths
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


def application(input, weight, epsilon, output):
    squares = ntl.zeros(input.dtype.shape, ntl.float32)
    for i in range(input.shape[0]):
        squares += input[i].to(ntl.float32) ** 2
    scale = _maths.rsqrt(ntl.sum(squares) / input.source.shape[-1] + epsilon)

    for i in range(input.shape[0]):
        output[i] = input[i].to(ntl.float32) * scale * weight[i]


def premake(
    ndim: int, dtype: str | None = None, block_size: int = 2048, weight_dtype: str | None = None
) -> Premade:
    shape = named_shape(ndim, Symbol("length"))
    input, output = (Tensor(shape, dtype=dtype) for _ in range(2))
    weight = Tensor(shape[-1:], dtype=weight_dtype or dtype)
    tensors = input, weight, Tensor(0, dtype=float32), output
    return partial(arrange_rows, block_size=block_size), application, tensors


@cases(rows_to_test("weight"))
def reference(input: Array, weight: Array, epsilon: float) -> Array:
    mean_square = np.square(wide(input)).sum(-1, keepdims=True) / max(input.shape[-1], 1)
    return wide(input) / np.sqrt(mean_square + epsilon) * wide(weight)
