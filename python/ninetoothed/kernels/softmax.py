"""The softmax along the last dimension."""

from functools import partial

import numpy as np

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor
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


def application(input, output):
    largest = ntl.full(input.dtype.shape, float("-inf"), ntl.float32)
    for i in range(input.shape[0]):
        largest = ntl.maximum(largest, input[i].to(ntl.float32))
    shift = ntl.max(largest)

    total = ntl.zeros(input.dtype.shape, ntl.float32)
    for i in range(input.shape[0]):
        total += _maths.exp(input[i].to(ntl.float32) - shift, output.source.dtype)
    scale = 1 / ntl.sum(total)

    for i in range(input.shape[0]):
        output[i] = _maths.exp(input[i].to(ntl.float32) - shift, output.source.dtype) * scale


def premake(ndim: int, dtype: str | None = None, block_size: int = 2048) -> Premade:
    shape = named_shape(ndim, Symbol("length"))
    # Past the end of a row, the input reads as -inf, which adds nothing to the total.
    tensors = Tensor(shape, dtype=dtype, other=float("-inf")), Tensor(shape, dtype=dtype)
    return partial(arrange_rows, block_size=block_size), application, tensors


@cases(rows_to_test())
def reference(input: Array) -> Array:
    powers = np.exp(wide(input) - wide(input).max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)
