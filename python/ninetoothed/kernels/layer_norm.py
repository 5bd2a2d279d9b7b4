"""`output = (input - mean) / sqrt(variance + epsilon) * weight + bias`, for each row."""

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

constexpr_param_grid = {"ndim": (2, 3, 4), "dtype": FLOATS}


def application(input, weight, bias, epsilon, output):
    # The mean of a row of one value must be exact: an error would be divided by `sqrt(epsilon)`.
    mean = narrow_mean(input) if _maths.is_narrow(input.source.dtype) else wide_mean(input)

    squares = ntl.zeros(input.dtype.shape, ntl.float32)
    for i in range(input.shape[0]):
        squares += deviations(input[i], mean) ** 2
    scale = _maths.rsqrt(ntl.sum(squares) / input.source.shape[-1] + epsilon)

    for i in range(input.shape[0]):
        output[i] = (input[i].to(ntl.float32) - mean) * scale * weight[i] + bias[i]


def deviations(block, center):
    # Past the end of a row, the input reads as 0, which is not the center.
    is_inside = block.offsets(-1) < block.source.shape[-1]
    return ntl.where(is_inside, block.to(ntl.float32) - center, 0)


def wide_mean(input):
    """A float32 sum loses the last bits of float32 elements, so this adds up differences."""
    # The center is the smaller of the first two elements, in case one is an outlier.
    block_size = input.dtype.shape[0]
    first, second = input[0][0], input[1 // block_size][1 % block_size]
    center = ntl.where(abs(first) < abs(second), first, second).to(ntl.float32)

    total = ntl.zeros(input.dtype.shape, ntl.float32)
    for i in range(input.shape[0]):
        total += deviations(input[i], center)
    return center + ntl.sum(total) / input.source.shape[-1]


def narrow_mean(input):
    """A float32 sum has bits to spare for 16-bit elements, and a plain one is faster."""
    total = ntl.zeros(input.dtype.shape, ntl.float32)
    for i in range(input.shape[0]):
        total += input[i].to(ntl.float32)
    mean = ntl.sum(total) / input.source.shape[-1]

    # A very long sum, or a GPU's division, can still miss the row's one value by a few ulp.
    nearest = mean.to(input.source.dtype).to(ntl.float32)
    return ntl.where(abs(mean - nearest) <= abs(mean) * 2.0**-21, nearest, mean)


def premake(
    ndim: int, dtype: str | None = None, block_size: int = 2048, weight_dtype: str | None = None
) -> Premade:
    shape = named_shape(ndim, Symbol("length"))
    input, output = (Tensor(shape, dtype=dtype) for _ in range(2))
    weight, bias = (Tensor(shape[-1:], dtype=weight_dtype or dtype) for _ in range(2))
    tensors = input, weight, bias, Tensor(0, dtype=float32), output
    return partial(arrange_rows, block_size=block_size), application, tensors


@cases(rows_to_test("weight", "bias"))
def reference(input: Array, weight: Array, bias: Array, epsilon: float) -> Array:
    mean = wide(input).sum(-1, keepdims=True) / max(input.shape[-1], 1)
    return rms_norm.reference(wide(input) - mean, weight, epsilon) + wide(bias)
