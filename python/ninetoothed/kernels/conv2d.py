"""A two-dimensional convolution with a bias, as a matrix product of windows and filters."""

from functools import partial

import numpy as np

from ninetoothed import Symbol, Tensor, block_size, float16, float32, with_shortcut
from ninetoothed.kernels import _tuning, matmul
from ninetoothed.kernels._common import (
    Array,
    Premade,
    count_windows,
    pair,
    reference_windows,
    slide_window,
    wide,
)
from ninetoothed.kernels._products import convolution
from ninetoothed.testing import cases

constexpr_param_grid = {"dtype": (float16, float32), "stride": (1, 2), "padding": (0, 1)}

tuning_candidates = _tuning.convolution_candidates
tuning_shapes = _tuning.convolution_shapes
tuning_file = None


def arrangement(input, weight, bias, output, settings, block_sizes):
    # Nothing is copied: a row of `windows` only says where the elements of one window are.
    windows = slide_window(input, weight.shape[2:], *settings).permute((0, 2, 3, 1, 4, 5))
    windows = windows.flatten(start_dim=3).flatten(end_dim=3)
    filters = weight.flatten(start_dim=1).permute((1, 0))
    pixels = output.permute((0, 2, 3, 1)).flatten(end_dim=3)
    windows, filters, pixels = matmul.arrangement(windows, filters, pixels, block_sizes)
    bias = bias.unsqueeze(0).tile((1, block_sizes[1])).expand((pixels.shape[0], -1))
    return windows, filters, bias, pixels


def application(input, weight, bias, output):
    output = matmul.product(input, weight, output.shape) + bias


def block_sizes(*chosen: int | None) -> tuple[int | Symbol, ...]:
    """If all are left open, the compiler chooses them for each call, from its sizes."""
    if not any(chosen):
        return block_size(16, 256), block_size(64, 256), block_size(16, 128)
    return tuple(size or default for size, default in zip(chosen, (64, 64, 32), strict=True))


def premake(
    dtype: str | None = None,
    stride: int | tuple[int, int] = 1,
    padding: int | tuple[int, int] = 0,
    dilation: int | tuple[int, int] = 1,
    block_size_m: int | None = None,
    block_size_n: int | None = None,
    block_size_k: int | None = None,
) -> Premade:
    batch, channels, filters = map(Symbol, ("batch", "channels", "filters"))
    image = Symbol("height"), Symbol("width")
    window = Symbol("kernel_height"), Symbol("kernel_width")
    settings = stride, padding, dilation
    shapes = (
        (batch, channels, *image),
        (filters, channels, *window),
        (filters,),
        (batch, filters, *count_windows(image, window, *settings)),
    )
    chosen = block_size_m, block_size_n, block_size_k
    tensors = tuple(Tensor(shape, dtype=dtype) for shape in shapes)
    arrange = partial(arrangement, settings=settings, block_sizes=block_sizes(*chosen))
    premade = arrange, application, tensors
    if any(chosen) or any(isinstance(x, Symbol) for each in settings for x in pair(each)):
        return premade
    return with_shortcut(premade, partial(convolution.on_hopper, settings=settings))


def inputs_to_test(batch, channels, filters, height, width, dilation=1):
    window = 1 + channels % 3, 1 + filters % 4
    spans = [gap * (size - 1) for gap, size in zip(pair(dilation), window, strict=True)]
    image = (min(batch, 3), channels, max(height, 1) + spans[0], max(width, 1) + spans[1])
    return {"input": image, "weight": (filters, channels, *window), "bias": (filters,)}


@cases(inputs_to_test)
def reference(
    input: Array,
    weight: Array,
    bias: Array,
    *,
    stride: int | tuple[int, int] = 1,
    padding: int | tuple[int, int] = 0,
    dilation: int | tuple[int, int] = 1,
) -> Array:
    windows = reference_windows(input, weight.shape[2:], stride, padding, dilation, 0)
    return np.einsum("ncyxrs,kcrs->nkyx", windows, wide(weight)) + wide(bias)[:, None, None]
