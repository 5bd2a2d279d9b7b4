"""Causal attention for a batch of sequences whose keys and values lie in the pages of a cache.

`query` and `output` are (tokens, heads, head size), and sequence `s` has the tokens from
`query_starts[s]` to `query_starts[s + 1]`. The caches are (pages, page size, key heads, head size).
The keys of `s` are the first `key_lengths[s]` places of the pages in `page_table[s]`, and its
queries stand for the last of them. So one call serves prompts, decoding and any mix of the two.

This kernel is right for any call. `_attention/shortcuts.py` sends most calls to faster ones.
"""

from functools import partial

import numpy as np

import ninetoothed
from ninetoothed import Symbol, Tensor, bfloat16, float16, float32, int32
from ninetoothed.kernels import attention
from ninetoothed.kernels._attention import pages, shortcuts
from ninetoothed.kernels._common import Array, Premade, wide
from ninetoothed.testing import cases

constexpr_param_grid = {"dtype": (float16, bfloat16), "head_size": (64, 128)}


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
    rows, keys = shortcuts.portable_sizes(head_size, float32 in (dtype, cache_dtype))
    rows, keys = (
        1 << (max(x, 16) - 1).bit_length() for x in (block_size_m or rows, block_size_n or keys)
    )
    settings = pages.Settings(rows, keys, window, soft_cap)
    premade = (
        partial(pages.arrangement, rows=settings.rows),
        partial(pages.application, skipped=0, settings=settings),
        tensors,
    )
    if block_size_m or block_size_n:
        return premade
    return ninetoothed.with_shortcut(
        premade, partial(shortcuts.paged, window=window, soft_cap=soft_cap)
    )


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
    for table, start, end, length in zip(
        page_table, query_starts[:-1], query_starts[1:], key_lengths, strict=True
    ):
        ages = np.arange(length - end + start, length)[:, None] - np.arange(length)
        is_seen = (ages >= 0) & (ages < (window or np.inf))
        (used,) = np.nonzero(is_seen.any(0))
        keys, values = (
            wide(cache[table[used // page_size], used % page_size]).repeat(group_size, axis=1)
            for cache in (key_cache, value_cache)
        )
        scores = scale * wide(query[start:end]).swapaxes(0, 1) @ keys.transpose(1, 2, 0)
        scores = soft_cap * np.tanh(scores / soft_cap) if soft_cap else scores
        scores = np.where(is_seen[:, used], scores, -np.inf)
        output[start:end] = attention.weighted_mean(scores, values.swapaxes(0, 1)).swapaxes(0, 1)
    return output
