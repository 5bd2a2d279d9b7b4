"""The arrangements and the types that several kernels share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ninetoothed import Symbol, Tensor, bfloat16, float16, float32

Array = NDArray[Any]
Premade = tuple[Callable[..., Any], Callable[..., Any], tuple[Tensor, ...]]

FLOATS = (float16, bfloat16, float32)


def arrange_elements(*tensors, block_size):
    """Each program gets one block of each tensor, whatever their rank."""
    return tuple(tensor.flatten().tile((block_size,)) for tensor in tensors)


def premake_elements(
    application: Callable[..., Any], count: int, ndim: int, dtype: str | None, block_size: int
) -> Premade:
    tensors = tuple(Tensor(ndim, dtype=dtype) for _ in range(count))
    return partial(arrange_elements, block_size=block_size), application, tensors


def arrange_rows(*tensors, block_size):
    """Each program gets one row of each tensor, as a sequence of blocks.

    A vector is one row, which all programs share. Scalars stay as they are.
    """
    row_count = tensors[0].flatten(end_dim=-1).shape[0]

    def arrange(tensor):
        rows = tensor.flatten(end_dim=-1)
        if tensor.ndim == 1:
            rows = rows.expand((row_count, -1))
        rows = rows.tile((1, block_size)).tile((1, -1))
        rows.dtype = rows.dtype.squeeze(0)
        rows.dtype.dtype = rows.dtype.dtype.squeeze(0)
        return rows

    return tuple(arrange(tensor) if tensor.ndim else tensor for tensor in tensors)


def rows_to_test(
    *vectors: str, alike: tuple[str, ...] = ()
) -> Callable[..., dict[str, tuple[int, ...]]]:
    """For `cases`: inputs whose rows may span several blocks, and vectors as long as a row."""

    def inputs(rows, length, ndim):
        shape = (*(2,) * (ndim - 2), rows, length)[-ndim:]
        return {**dict.fromkeys(("input", *alike), shape), **dict.fromkeys(vectors, (length,))}

    return inputs


def named_shape(ndim: int, *last: Any) -> tuple[Any, ...]:
    """A shape that ends in `last`. Tensors that share it must agree in every size."""
    if ndim < len(last):
        raise ValueError(f"ndim is {ndim}, but this kernel needs at least {len(last)}")
    return (*(Symbol(f"size_{dimension}") for dimension in range(ndim - len(last))), *last)


def slide_window(tensor, window, stride, padding, dilation):
    """From (batch, channels, height, width) to (batch, channels, y, x, window y, window x)."""
    padded = tensor.pad(((0, 0), (0, 0), *((amount, amount) for amount in pair(padding))))
    windows = padded.tile(
        (1, 1, *window),
        strides=(1, 1, *pair(stride)),
        dilation=(1, 1, *pair(dilation)),
        floor_mode=True,
    )
    return windows.ravel().squeeze((4, 5))


def count_windows(sizes, window, stride, padding, dilation):
    """The height and width of the result of `slide_window`."""
    settings = zip(sizes, window, pair(stride), pair(padding), pair(dilation), strict=True)
    return tuple(
        (size + 2 * amount - gap * (extent - 1) - 1 + step) // step
        for size, extent, step, amount, gap in settings
    )


def reference_windows(array, window, stride, padding, dilation, fill):
    """What `slide_window` does, in NumPy."""
    amounts = ((0, 0), (0, 0), *((amount, amount) for amount in pair(padding)))
    padded = np.pad(wide(array), amounts, constant_values=fill)
    (step_y, step_x), (gap_y, gap_x) = pair(stride), pair(dilation)
    spans = (gap_y * (window[0] - 1) + 1, gap_x * (window[1] - 1) + 1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, axis=(2, 3))
    return windows[:, :, ::step_y, ::step_x, ::gap_y, ::gap_x]


def pair(value: int | tuple[int, int]) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else value


def wide(array: Array) -> Array:
    return np.asarray(array, dtype=np.float64)
