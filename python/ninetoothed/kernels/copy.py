"""`output = input`, between any two layouts, and converted to the output's dtype."""

from functools import partial

import ninetoothed
from ninetoothed import Tensor
from ninetoothed.kernels._common import FLOATS, Array, Premade, arrange_elements, named_shape

constexpr_param_grid = {"ndim": (1, 2, 3, 4), "dtype": FLOATS}


def application(input, output):
    output = input


def between_layouts(input, output):
    """`copy_` sorts the axes by their strides, and moves a transposed array in square tiles."""
    if input.ndim == 1 or (input.stride(-1) == 1 and output.stride(-1) == 1):
        return NotImplemented
    output.copy_(input)


def premake(
    ndim: int,
    dtype: str | None = None,
    output_dtype: str | None = None,
    block_size: int | None = None,
) -> Premade:
    shape = named_shape(ndim)
    tensors = Tensor(shape, dtype=dtype), Tensor(shape, dtype=output_dtype or dtype)
    premade = partial(arrange_elements, block_size=block_size or 2048), application, tensors
    return premade if block_size else ninetoothed.with_shortcut(premade, between_layouts)


def reference(input: Array) -> Array:
    return input.copy()
