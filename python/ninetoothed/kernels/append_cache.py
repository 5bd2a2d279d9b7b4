"""Writes each token's key and value into its slot of a paged cache.

Keys and values are (tokens, key heads, head size), and the caches are (pages, page size, key heads,
head size). A slot is `page * page size + place`. A token whose slot is negative, or past the end of
the cache, is skipped.
"""

from functools import partial

import numpy as np

from ninetoothed import Symbol, Tensor, int32
from ninetoothed.kernels._common import FLOATS, Array, Premade
from ninetoothed.testing import cases

constexpr_param_grid = {"dtype": FLOATS}


def arrangement(key, value, slots, key_cache, value_cache, block_sizes):
    """Each program gets a block of one token's heads. It reaches the caches through `source`."""

    def arrange_heads(tensor):
        blocks = tensor.tile((1, *block_sizes))
        blocks.dtype = blocks.dtype.squeeze(0)
        return blocks

    def share(cache):
        return cache.tile((1, 1, 1, 1)).squeeze(0).expand(key.shape)

    key, value = arrange_heads(key), arrange_heads(value)
    slots = slots[:, None, None].expand((-1, *key.shape[1:]))
    return key, value, slots, share(key_cache), share(value_cache)


def application(key, value, slots, key_cache, value_cache):
    # A store is masked where an index is out of range, and a negative slot makes one negative.
    page, place = divmod(slots, key_cache.source.shape[1])
    heads, features = key.offsets(1)[:, None], key.offsets(2)[None, :]
    key_cache.source[page, place, heads, features] = key
    value_cache.source[page, place, heads, features] = value


def premake(
    dtype: str | None = None,
    cache_dtype: str | None = None,
    index_dtype: str = int32,
    block_size_heads: int = 8,
    block_size_features: int = 128,
) -> Premade:
    tokens, heads, head_size = map(Symbol, ("tokens", "key_heads", "head_size"))
    key, value = (Tensor((tokens, heads, head_size), dtype=dtype) for _ in range(2))
    cache_shape = Symbol("pages"), Symbol("page_size"), heads, head_size
    caches = (Tensor(cache_shape, dtype=cache_dtype or dtype) for _ in range(2))
    tensors = key, value, Tensor((tokens,), dtype=index_dtype), *caches
    sizes = block_size_heads, block_size_features
    return partial(arrangement, block_sizes=sizes), application, tensors


def inputs_to_test(tokens, heads, head_size, page_size, rng):
    pages = tokens // max(page_size, 1) + 1
    # No slot is named twice, and a few are outside the cache.
    slots = rng.permutation(max(pages * page_size, tokens) + 4)[:tokens] - 2
    new, cache = (tokens, heads, head_size), (pages, page_size, heads, head_size)
    return {"key": new, "value": new, "slots": slots, "key_cache": cache, "value_cache": cache}


@cases(inputs_to_test)
def reference(
    key: Array, value: Array, slots: Array, key_cache: Array, value_cache: Array
) -> tuple[Array, Array]:
    pages, page_size = key_cache.shape[:2]
    is_inside = (slots >= 0) & (slots < pages * page_size)
    places = np.divmod(slots[is_inside], page_size)
    key_cache, value_cache = key_cache.copy(), value_cache.copy()
    key_cache[places], value_cache[places] = key[is_inside], value[is_inside]
    return key_cache, value_cache
