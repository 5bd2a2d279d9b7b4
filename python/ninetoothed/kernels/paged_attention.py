"""Causal attention for a batch of sequences whose keys and values lie in the pages of a cache.

`query` and `output` are (tokens, heads, head size), and sequence `s` has the tokens from
`query_starts[s]` to `query_starts[s + 1]`. The caches are (pages, page size, key heads, head size).
The keys of `s` are the first `key_lengths[s]` places of the pages in `page_table[s]`, and its
queries stand for the last of them. So one call serves prompts, decoding and any mix of the two.
"""

import math
from functools import partial

import numpy as np

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, bfloat16, float16, float32, int32
from ninetoothed.kernels import attention
from ninetoothed.kernels._common import Array, Premade, wide
from ninetoothed.testing import cases

constexpr_param_grid = {"dtype": (float16, bfloat16), "head_size": (64, 128)}

_LOWEST = float(np.finfo(np.float32).min)


def arrangement(query, key_cache, value_cache, page_table, starts, lengths, scale, output, rows):
    """Each program gets a key head and a tile of one sequence's rows, which it finds for itself.

    A sequence has a row for each token and each query head that the key head serves.
    """
    key_heads, sequences = key_cache.shape[2], lengths.shape[0]
    tiles = query.shape[0] * (query.shape[1] // key_heads) // rows + sequences

    def share(tensor):
        first = tensor.tile((1,) * tensor.ndim).flatten().unsqueeze(0)
        return first.expand((tiles, key_heads))

    inputs = query, key_cache, value_cache, page_table, starts, lengths
    return *map(share, inputs), scale, share(output)


def find_tile(tile, query_starts, group_size, rows):
    """The tile's sequence, and its first row there. A sequence's last tile may be empty."""
    low, high = 0, query_starts.source.shape[0] - 1
    while high - low > 1:
        middle = (low + high) // 2
        is_before = tile < query_starts.source[middle] * group_size // rows + middle
        low, high = ntl.where(is_before, low, middle), ntl.where(is_before, middle, high)
    return low, (tile - query_starts.source[low] * group_size // rows - low) * rows


def application(
    query, key_cache, value_cache, page_table, query_starts, key_lengths, scale, output,
    block_sizes, window, soft_cap,
):  # fmt: skip
    rows, block_size = block_sizes
    page_size, key_heads = key_cache.source.shape[1:3]
    group_size, key_head = query.source.shape[1] // key_heads, ntl.program_id(0) % key_heads
    # The last tiles see the most keys, and so go first.
    tile = (ntl.num_programs(0) - 1 - ntl.program_id(0)) // key_heads
    sequence, first_row = find_tile(tile, query_starts, group_size, rows)
    start, end = query_starts.source[sequence], query_starts.source[sequence + 1]
    row = first_row + ntl.arange(0, rows)
    token, head = start + row // group_size, key_head * group_size + row % group_size
    if first_row < 0 or start + first_row // group_size >= end:
        return

    # Each row sees the keys from `oldest` up to, but not including, `seen`.
    length = min(key_lengths.source[sequence], page_table.source.shape[1] * page_size)
    seen = max(min(length - (end - 1 - token), length), 0).to(ntl.int32)
    oldest = max(seen - window, 0) if window else ntl.zeros_like(seen)
    first, last = ntl.min(oldest, 0), ntl.max(seen, 0)

    # A token of -1, like any index that is out of range, reads as 0 and is not written.
    token, head = ntl.where(token < end, token, -1)[:, None], head[:, None]
    dtype = query.dtype if query.dtype == key_cache.dtype else ntl.float32
    queries = query.source[token, head, :].to(dtype)
    total = ntl.zeros(queries.shape, ntl.float32)
    weight, largest = ntl.zeros((rows,), ntl.float32), ntl.full((rows,), _LOWEST, ntl.float32)

    for block in range(first // block_size, ntl.cdiv(last, block_size)):
        position = block * block_size + ntl.arange(0, block_size)
        page = page_table.source[sequence, position // page_size]
        # Unused places may hold NaN, so they must not be read.
        page = ntl.where(first <= position and position < last, page, -1)[:, None]
        place = (position % page_size)[:, None]
        keys = key_cache.source[page, place, key_head, :].to(dtype)
        values = value_cache.source[page, place, key_head, :].to(dtype)

        scores = ntl.dot(queries, ntl.trans(keys), input_precision="ieee") * scale
        if soft_cap:
            scores = soft_cap * ntl.tanh(scores / soft_cap)
        is_seen = position[None, :] < seen[:, None]
        if window:
            is_seen &= position[None, :] >= oldest[:, None]
        scores = ntl.where(is_seen, scores, float("-inf"))
        attention.absorb(scores, math.log2(math.e), values, total, weight, largest, fuse=False)

    output.source[token, head, :] = total * (1 / ntl.where(weight == 0, 1, weight))[:, None]


def premake(
    dtype: str | None = None,
    head_size: int = 64,
    cache_dtype: str | None = None,
    index_dtype: str = int32,
    window: int | None = None,
    soft_cap: float | None = None,
    block_size_m: int | None = None,
    block_size_n: int | None = None,
) -> Premade:
    for name, value in ("window", window), ("soft_cap", soft_cap):
        if value is not None and not value >= 0:
            raise ValueError(f"{name} is {value}, but must be positive, or 0 for none")
    tokens, sequences, heads, key_heads = map(Symbol, ("tokens", "sequences", "heads", "key_heads"))
    cache_shape = Symbol("pages"), Symbol("page_size"), key_heads, head_size
    tensors = (
        Tensor((tokens, heads, head_size), dtype=dtype, other=0),
        *(Tensor(cache_shape, dtype=cache_dtype or dtype, other=0) for _ in range(2)),
        Tensor((sequences, Symbol("table_width")), dtype=index_dtype, other=0),
        Tensor((sequences + 1,), dtype=index_dtype, other=0),
        Tensor((sequences,), dtype=index_dtype, other=0),
        Tensor(0, dtype=float32),
        # Written so, a checked call refuses heads that do not fall into equal groups.
        Tensor((tokens, heads * (heads % key_heads < 1), head_size), dtype=dtype),
    )
    side = 32 if float32 in (dtype, cache_dtype) else 64
    sizes = tuple(1 << (max(x or side, 16) - 1).bit_length() for x in (block_size_m, block_size_n))
    chosen = partial(application, block_sizes=sizes, window=window, soft_cap=soft_cap)
    return partial(arrangement, rows=sizes[0]), chosen, tensors


def inputs_to_test(sequences, key_heads, group, longest, page_size, head_size, rng):
    sequences, key_heads, group = 1 + sequences % 5, 1 + key_heads % 2, 1 + group % 3
    page_size = 1 + (page_size - 1) % 32
    lengths, width = rng.integers(longest + 1, size=sequences), longest // page_size + 1
    # Some sequences decode one token, and the others have part of a prompt.
    counts = np.where(rng.random(sequences) < 0.5, 1, rng.integers(lengths + 1))
    cache = sequences * width, page_size, key_heads, head_size
    return {
        "query": (int(counts.sum()), key_heads * group, head_size),
        "key_cache": cache,
        "value_cache": cache,
        "page_table": rng.permutation(sequences * width).reshape(sequences, width),
        "query_starts": np.cumsum([0, *counts]),
        "key_lengths": lengths,
        "scale": head_size**-0.5,
    }


@cases(inputs_to_test)
def reference(
    query: Array,
    key_cache: Array,
    value_cache: Array,
    page_table: Array,
    query_starts: Array,
    key_lengths: Array,
    scale: float,
    *,
    window: int | None = None,
    soft_cap: float | None = None,
) -> Array:
    output, page_size = np.zeros(query.shape), key_cache.shape[1]
    group_size = query.shape[1] // max(key_cache.shape[2], 1)
    for pages, start, end, length in zip(
        page_table, query_starts[:-1], query_starts[1:], key_lengths, strict=True
    ):
        ages = np.arange(length - end + start, length)[:, None] - np.arange(length)
        is_seen = (ages >= 0) & (ages < (window or np.inf))
        (used,) = np.nonzero(is_seen.any(0))
        keys, values = (
            wide(cache[pages[used // page_size], used % page_size]).repeat(group_size, axis=1)
            for cache in (key_cache, value_cache)
        )
        scores = scale * wide(query[start:end]).swapaxes(0, 1) @ keys.transpose(1, 2, 0)
        scores = soft_cap * np.tanh(scores / soft_cap) if soft_cap else scores
        scores = np.where(is_seen[:, used], scores, -np.inf)
        output[start:end] = attention.weighted_mean(scores, values.swapaxes(0, 1)).swapaxes(0, 1)
    return output
