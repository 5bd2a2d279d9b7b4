"""The largest element of each window of an image."""

from functools import partial

import numpy as np

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor
from ninetoothed.kernels._common import (
    FLOATS,
    Array,
    Premade,
    count_windows,
    pair,
    reference_windows,
    slide_window,
)
from ninetoothed.testing import cases

constexpr_param_grid = {"dtype": FLOATS, "kernel_size": (2, 3), "stride": (2,), "padding": (0, 1)}


def arrangement(input, output, settings, block_size):
    """Each program gets a block of outputs, and a block of inputs for each place in the window."""
    windows = slide_window(input, *settings).flatten(end_dim=4)
    windows = windows.tile((block_size, 1, 1)).tile((1, -1, -1)).squeeze((1, 2))
    windows.dtype = windows.dtype.squeeze(0)
    windows.dtype.dtype = windows.dtype.dtype.squeeze((1, 2))
    return windows, output.flatten().tile((block_size,))


def application(input, output):
    largest = ntl.full(output.shape, float("-inf"), ntl.float32)
    for y in range(input.shape[0]):
        for x in range(input.shape[1]):
            value = input[y, x].to(ntl.float32)
            largest = ntl.where((value > largest) | (value != value), value, largest)
    output = largest


def premake(
    dtype: str | None = None,
    kernel_size: int | tuple[int, int] = 2,
    stride: int | tuple[int, int] | None = None,
    padding: int | tuple[int, int] = 0,
    dilation: int | tuple[int, int] = 1,
    block_size: int = 512,
) -> Premade:
    planes = Symbol("batch"), Symbol("channels")
    image = Symbol("height"), Symbol("width")
    settings = pair(kernel_size), stride or kernel_size, padding, dilation
    tensors = (
        Tensor((*planes, *image), dtype=dtype, other=float("-inf")),
        Tensor((*planes, *count_windows(image, *settings)), dtype=dtype),
    )
    return partial(arrangement, settings=settings, block_size=block_size), application, tensors


def inputs_to_test(batch, channels, height, width, kernel_size=2, dilation=1):
    spans = [gap * (size - 1) for gap, size in zip(pair(dilation), pair(kernel_size), strict=True)]
    return {"input": (batch, channels, max(height, 1) + spans[0], max(width, 1) + spans[1])}


@cases(inputs_to_test)
def reference(
    input: Array,
    *,
    kernel_size: int | tuple[int, int] = 2,
    stride: int | tuple[int, int] | None = None,
    padding: int | tuple[int, int] = 0,
    dilation: int | tuple[int, int] = 1,
) -> Array:
    settings = pair(kernel_size), stride or kernel_size, padding, dilation
    return reference_windows(input, *settings, -np.inf).max(axis=(4, 5))
