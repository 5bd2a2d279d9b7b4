"""`output[i] = table[indices[i]]`. An index outside the table gives a row of zeros.

With a `format`, the table is uint8, and each of its rows is made of GGUF's quantised blocks.
"""

from functools import partial

import numpy as np

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, int32, uint8
from ninetoothed.kernels import _blocks
from ninetoothed.kernels._common import FLOATS, Array, Premade
from ninetoothed.testing import cases

constexpr_param_grid = {"dtype": FLOATS}


def arrangement(indices, table, output, block_size):
    """A program gets a block of four rows of the output. It reaches the table through `source`."""
    output = output.tile((4, block_size))
    indices = indices[:, None].tile((4, 1)).expand((-1, output.shape[1]))
    return indices, table.tile((1, 1)).expand(output.shape), output


def application(indices, table, output):
    output = table.source[indices, output.offsets(1)[None, :]]


def quantized_application(indices, table, output, format):
    first = ntl.min(output.offsets(1)) // _blocks.LENGTH
    blocks = first + ntl.arange(0, output.shape[1] // _blocks.LENGTH)
    values = _blocks.decode(table, indices[:, :, None], blocks[None, :, None], format)
    output = ntl.reshape(values, output.shape)


def premake(
    dtype: str | None = None,
    output_dtype: str | None = None,
    index_dtype: str = int32,
    format: str | None = None,
    block_size: int = 512,
) -> Premade:
    tokens, words, width = Symbol("tokens"), Symbol("words"), Symbol("width")
    table, chosen = Tensor((words, width), dtype=dtype), partial(application)
    if format is not None:
        table = Tensor((words, _blocks.row_bytes(width, format)), dtype=uint8)
        chosen = partial(quantized_application, format=format)
        block_size = max(_blocks.LENGTH, 1 << (block_size - 1).bit_length())
    output = Tensor((tokens, width), dtype=output_dtype or dtype)
    tensors = Tensor((tokens,), dtype=index_dtype), table, output
    return partial(arrangement, block_size=block_size), chosen, tensors


def inputs_to_test(tokens, words, width, rng, format=None):
    table = _blocks.random_table(rng, words, -(-width // 8), format) if format else (words, width)
    return {"indices": rng.integers(-1, words + 2, tokens), "table": table}


@cases(inputs_to_test)
def reference(indices: Array, table: Array, *, format: str | None = None) -> Array:
    is_inside = (indices >= 0) & (indices < len(table))
    rows = table[indices[is_inside]]
    rows = _blocks.dequantize(rows, format) if format else rows
    output = np.zeros((len(indices), rows.shape[1]), rows.dtype)
    output[is_inside] = rows
    return output
