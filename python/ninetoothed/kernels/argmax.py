"""The index of the largest in each row. As in torch, the first of equals wins, and so does NaN."""

import functools
from functools import partial

import numpy as np

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, int32
from ninetoothed.kernels._common import FLOATS, Array, Premade, arrange_rows
from ninetoothed.kernels._steps import make_step
from ninetoothed.testing import cases

constexpr_param_grid = {"dtype": FLOATS}

_BLOCK_SIZE = 1024
PART_SIZE = 2048


def arrangement(input, output, block_size):
    """Each program gets one row, as a sequence of blocks, and one element of the output."""
    return *arrange_rows(input, block_size=block_size), output[:, None]


def first_largest(row, index_dtype):
    """A row's largest element, and its index."""
    return choose(*search_lanes(row, index_dtype))


def search_lanes(row, index_dtype):
    """The best that each lane of a block has seen, and its index."""
    best = row[0]
    turns = ntl.zeros(best.shape, ntl.int32)
    for i in range(1, row.shape[0]):
        value = row[i]
        wins = not (value <= best) and best == best
        best, turns = ntl.where(wins, value, best), ntl.where(wins, i, turns)
    return best, turns.to(index_dtype) * row.dtype.shape[0] + ntl.arange(0, best.shape[0])


def choose(values, places):
    """The largest of a block, and the least of the places that hold it."""
    is_nan = values != values
    has_nan = ntl.max(is_nan.to(ntl.int32)) > 0
    largest = ntl.max(values)
    wins = ntl.where(has_nan, is_nan, values == largest)
    place = ntl.min(ntl.where(wins, places, 2 ** (places.dtype.primitive_bitwidth - 1) - 1))
    return ntl.where(has_nan, float("nan"), largest), place


def application(input, output):
    output = first_largest(input, output.source.dtype)[1]


def in_parts(input, output):
    """A few long rows would leave most of a GPU idle, so each is cut into parts."""
    device = ninetoothed.device_properties()
    rows, length = input.shape
    is_long = 8 * PART_SIZE <= length < 2**31
    if device.type == "cpu" or not is_long or rows >= 2 * device.processors or input.stride(1) != 1:
        return NotImplemented
    _kernels_for_parts()[1](*search_parts(input), output)


def search_parts(input):
    """The largest element of each part, and its index."""
    shape = input.shape[0], -(-input.shape[1] // PART_SIZE)
    values, places = ninetoothed.empty(shape, input.dtype), ninetoothed.empty(shape, int32)
    _kernels_for_parts()[0](input, values, places)
    return values, places


def cut_into_parts(input):
    parts = input.tile((1, PART_SIZE))
    parts.dtype = parts.dtype.squeeze(0)
    return parts


@functools.cache
def _kernels_for_parts():
    def arrange_parts(input, values, places):
        return cut_into_parts(input), values, places

    def search(input, values, places):
        values, places = choose(input, input.offsets(1))  # noqa: RUF059

    def arrange_results(values, places, output):
        return *arrange_rows(values, places, block_size=64), output[:, None]

    def merge(values, places, output):
        part = first_largest(values, ntl.int32)[1]
        output = places.source[output.offsets(0), part]

    searched, merged = ((padded_rows(), Tensor(2), Tensor(rank)) for rank in (2, 1))
    return (
        make_step(arrange_parts, search, searched, variants=["aligned", "general"]),
        make_step(arrange_results, merge, merged, variants=["general"]),
    )


def padded_rows(shape=(None, None), dtype=None):
    # Padding comes after every element, so it does not win even in a row of -inf.
    return Tensor(shape, dtype=dtype, other=float("-inf"))


def premake(
    dtype: str | None = None, index_dtype: str = int32, block_size: int | None = None
) -> Premade:
    rows = Symbol("rows")
    tensors = padded_rows((rows, Symbol("length")), dtype), Tensor((rows,), dtype=index_dtype)
    premade = partial(arrangement, block_size=block_size or _BLOCK_SIZE), application, tensors
    return premade if block_size else ninetoothed.with_shortcut(premade, in_parts)


def inputs_to_test(rows, length, rng):
    # The longest rows are long enough to be cut into parts. Few values, so that there are ties.
    shape = rows, length * 5 if length > 4096 else length
    values = rng.integers(-99, 99, shape).astype(np.float32)
    values[rng.random(shape) * length < 0.3] = np.nan
    return {"input": values}


@cases(inputs_to_test)
def reference(input: Array) -> Array:
    return input.argmax(1) if input.shape[1] else np.zeros(len(input), np.int64)
