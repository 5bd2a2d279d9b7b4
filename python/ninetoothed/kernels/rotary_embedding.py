"""Rotates pairs of features of each head by angles that depend on the token's position.

The input is (..., heads, head size), and `positions` has its leading dimensions. `cos` and `sin`
have a row for each position and a column for each pair. A pair is features `i` and
`i + head size / 2`, or with `interleaved`, features `2 * i` and `2 * i + 1`.
"""

from functools import partial

import numpy as np

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, float32, int32
from ninetoothed.kernels._common import FLOATS, Array, Premade, named_shape, wide
from ninetoothed.testing import cases

constexpr_param_grid = {"ndim": (3, 4), "dtype": FLOATS, "interleaved": (False, True)}


def arrangement(input, positions, cos, sin, output, interleaved, block_sizes):
    """Each program gets, for one token, a block of first features and a block of second ones."""

    def arrange_features(tensor):
        pairs = tensor.flatten(end_dim=-2).tile((1, 1, 2 if interleaved else cos.shape[1]))
        pairs = pairs.ravel().squeeze((3, 4))
        pairs = pairs.permute((3, 0, 1, 2) if interleaved else (2, 0, 1, 3))
        pairs = pairs.tile((1, 1, *block_sizes)).tile((-1, 1, 1, 1)).squeeze(0)
        pairs.dtype = pairs.dtype.squeeze((1, 2, 3))
        pairs.dtype.dtype = pairs.dtype.dtype.squeeze((0, 1))
        return pairs

    def arrange_table(table):
        rows = table.tile((1, block_sizes[1])).tile((-1, 1))
        rows.dtype = rows.dtype.squeeze(1)
        return rows.unsqueeze(0).expand((*input.shape[:2], -1))

    input, output = arrange_features(input), arrange_features(output)
    positions = positions.flatten()[:, None, None].expand((-1, *input.shape[1:]))
    return input, positions, arrange_table(cos), arrange_table(sin), output


def application(input, positions, cos, sin, output):
    position = positions
    cosine, sine = cos[position].to(ntl.float32), sin[position].to(ntl.float32)
    first, second = input[0].to(ntl.float32), input[1].to(ntl.float32)
    output[0] = first * cosine - second * sine
    output[1] = first * sine + second * cosine


def premake(
    ndim: int,
    dtype: str | None = None,
    interleaved: bool = False,
    position_dtype: str = int32,
    table_dtype: str = float32,
    block_size_heads: int = 16,
    block_size_pairs: int = 64,
) -> Premade:
    pairs = Symbol("pairs")
    shape = named_shape(ndim, Symbol("tokens"), Symbol("heads"), 2 * pairs)
    input, output = (Tensor(shape, dtype=dtype) for _ in range(2))
    cos, sin = (Tensor((Symbol("table_length"), pairs), dtype=table_dtype) for _ in range(2))
    tensors = input, Tensor(shape[:-2], dtype=position_dtype), cos, sin, output
    sizes = block_size_heads, block_size_pairs
    return partial(arrangement, interleaved=interleaved, block_sizes=sizes), application, tensors


def inputs_to_test(tokens, heads, pairs, ndim, rng):
    leading = (*(2,) * (ndim - 3), tokens)
    positions, table = rng.integers(-1, 10, leading), (9, pairs)
    input = (*leading, heads, 2 * pairs)
    return {"input": input, "positions": positions, "cos": table, "sin": table}


@cases(inputs_to_test)
def reference(
    input: Array, positions: Array, cos: Array, sin: Array, *, interleaved: bool = False
) -> Array:
    length, pairs = cos.shape
    # A position outside the tables reads a row of zeros.
    turns = np.pad(wide(cos) + 1j * wide(sin), ((0, 1), (0, 0)))
    rows = np.where((positions >= 0) & (positions < length), positions, length)
    first, second = (np.s_[::2], np.s_[1::2]) if interleaved else (np.s_[:pairs], np.s_[pairs:])
    rotated = (wide(input)[..., first] + 1j * wide(input)[..., second]) * turns[rows][..., None, :]
    output = np.empty(input.shape)
    output[..., first], output[..., second] = rotated.real, rotated.imag
    return output
