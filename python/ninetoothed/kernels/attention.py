"""`output = softmax(scale * query @ key.T) @ value`, without ever storing the scores.

All four are (batch, heads, length, head size). The key and the value may have fewer heads, each of
which then serves a group of neighbouring query heads. With `causal`, the queries stand for the last
positions of the keys, as with a cache, and none sees a later key. With a `mask_dtype`, a mask of
(batch, heads, queries, keys) follows `scale`. It is true where a key is seen, or a number to add.

This kernel is right for any call. `_attention/shortcuts.py` sends most calls to faster ones.
"""

from functools import partial

import numpy as np

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, bfloat16, float16, float32
from ninetoothed.kernels import _maths, _tuning
from ninetoothed.kernels._attention import shortcuts, softmax
from ninetoothed.kernels._common import Array, Premade, wide
from ninetoothed.testing import cases

constexpr_param_grid = {
    "dtype": (float16, bfloat16),
    "head_size": (64, 128),
    "causal": (False, True),
}

tuning_candidates = _tuning.attention_candidates
tuning_shapes = _tuning.attention_shapes
tuning_file = None

# Below this, an exponent's rounding error is too small to show in a 16-bit result.
_FUSED_LIMIT = 2.0**13


def arrangement(query, key, value, scale, *others, block_sizes):
    """Each program gets a block of queries of one head, and all blocks of its keys and values."""
    group_size = query.shape[1] // key.shape[1]

    def arrange_queries(tensor):
        blocks = tensor.tile((1, 1, block_sizes[0], -1)).squeeze(3)
        blocks.dtype = blocks.dtype.squeeze((0, 1))
        return blocks

    def arrange_keys(tensor):
        blocks = tensor.tile((1, 1, block_sizes[1], -1)).tile((1, 1, -1, 1))
        blocks.dtype = blocks.dtype.squeeze((0, 1, 3))
        blocks.dtype.dtype = blocks.dtype.dtype.squeeze((0, 1))
        return blocks.expand((-1, -1, group_size, query.shape[2])).flatten(1, 3)

    def arrange_mask(tensor):
        # A shortcut may add a dimension of size 1.
        matrices = tensor.squeeze(4) if tensor.ndim == 5 else tensor
        blocks = matrices.tile((1, 1, *block_sizes)).tile((1, 1, 1, -1)).squeeze(3)
        blocks.dtype = blocks.dtype.squeeze((0, 1, 2))
        blocks.dtype.dtype = blocks.dtype.dtype.squeeze((0, 1))
        return blocks

    *masks, output = others
    query = arrange_queries(query)
    inputs = query, arrange_keys(key), arrange_keys(value), scale
    return *inputs, *map(arrange_mask, masks), arrange_queries(output)


def attend(query, key, value, scale, mask, output, causal):
    length, block_size = key.source.shape[2], key.dtype.shape[0]
    # How many keys each query sees.
    seen = query.offsets(2) + (length - query.source.shape[2] + 1) if causal else length
    fewest = ntl.min(seen, 0) if causal else length
    most = min(fewest + query.shape[0] - 1, length) if causal else length

    # The sign of `scale` goes into the scores, and its size into the base of their powers.
    sign = ntl.where(scale > 0, 1.0, ntl.where(scale < 0, -1.0, 0.0))
    rate = ntl.where(scale == 0, 1.0, abs(scale)) * softmax.LOG2_E
    if mask is not None:
        sign, rate = scale, softmax.LOG2_E
    limit = _FUSED_LIMIT / rate

    queries = query
    total = ntl.zeros(output.shape, ntl.float32)
    weight = ntl.zeros(output.shape[:1], ntl.float32)
    largest = ntl.full(output.shape[:1], -limit, ntl.float32)

    # Most blocks of keys are seen whole by every query, and need no mask. A block whose size is not
    # a power of two always needs one, for the lanes that round it up.
    is_whole = block_size & (block_size - 1) == 0 and mask is None
    easy_blocks = ntl.where(is_whole and scale > 0, max(fewest, 0) // block_size, 0)
    for i in range(easy_blocks):
        scores = ntl.dot(queries, ntl.trans(key[i]), input_precision="ieee")
        softmax.absorb(
            scores, rate, value[i], total, weight, largest, _maths.is_narrow(query.dtype)
        )

    # If the scores were too large to fuse, start again, and leave all blocks to the second loop.
    if ntl.max(abs(largest), 0) >= limit:
        easy_blocks = ntl.zeros_like(easy_blocks)
        total, weight = ntl.zeros_like(total), ntl.zeros_like(weight)
        largest = ntl.full(output.shape[:1], softmax.LOWEST, ntl.float32)

    for i in range(easy_blocks, ntl.cdiv(most, block_size)):
        scores = ntl.dot(queries, ntl.trans(key[i]), input_precision="ieee") * sign
        if mask is not None:
            scores = softmax.apply_mask(scores, mask[i])
        is_seen = key[i].offsets(2)[None, :] < (min(seen, length)[:, None] if causal else length)
        scores = ntl.where(is_seen, scores, float("-inf"))
        softmax.absorb(scores, rate, value[i], total, weight, largest)

    output = softmax.finish(total, weight)


def application(query, key, value, scale, output):
    attend(query, key, value, scale, None, output, causal=False)


def causal_application(query, key, value, scale, output):
    attend(query, key, value, scale, None, output, causal=True)


def premake(
    dtype: str | None = None,
    head_size: int = 64,
    causal: bool = False,
    block_size_m: int | None = None,
    block_size_n: int | None = None,
    mask_dtype: str | None = None,
) -> Premade:
    batch, heads, key_heads = map(Symbol, ("batch", "heads", "key_heads"))
    query_length, key_length = Symbol("query_length"), Symbol("key_length")
    # Padding must read as 0, so that it adds nothing to a product.
    query = Tensor((batch, heads, query_length, head_size), dtype=dtype, other=0)
    key_shape = batch, key_heads, key_length, head_size
    key, value = (Tensor(key_shape, dtype=dtype, other=0) for _ in range(2))
    # Written so, a checked call refuses heads that do not fall into equal groups.
    output = Tensor((batch, heads // key_heads * key_heads, query_length, head_size), dtype=dtype)
    mask_shape = batch, heads, query_length, key_length
    masks = [Tensor(mask_shape, dtype=mask_dtype, other=0)] if mask_dtype else []
    tensors = query, key, value, Tensor(0, dtype=float32), *masks, output

    rows, keys = shortcuts.portable_sizes(head_size, dtype == float32)
    arranged = partial(arrangement, block_sizes=(block_size_m or rows, block_size_n or keys))
    chosen = causal_application if causal else application
    premade = arranged, partial(attend, causal=causal) if masks else chosen, tensors
    if block_size_m or block_size_n:
        return premade
    shortcut = partial(shortcuts.dense, causal=causal, portable=(arrangement, attend))
    return ninetoothed.with_shortcut(premade, shortcut)


def inputs_to_test(batch, key_heads, group, query_length, key_length, head_size, mask_dtype=None):
    batch, key_heads, group = min(batch, 2), 1 + key_heads % 2, 1 + group % 3
    query, key = (batch, key_heads * group, query_length), (batch, key_heads, key_length)
    shapes = {"query": (*query, head_size), "key": (*key, head_size), "value": (*key, head_size)}
    mask = {"mask": (*query, key_length)} if mask_dtype else {}
    return {**shapes, **mask, "scale": head_size**-0.5}


@cases(inputs_to_test)
def reference(
    query: Array,
    key: Array,
    value: Array,
    scale: float,
    mask: Array | None = None,
    *,
    causal: bool = False,
) -> Array:
    group_size = query.shape[1] // max(key.shape[1], 1)
    key, value = (np.repeat(wide(each), group_size, axis=1) for each in (key, value))
    scores = scale * wide(query) @ key.swapaxes(2, 3)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        queries, keys = scores.shape[2:]
        scores = np.where(np.tri(queries, keys, keys - queries, dtype=bool), scores, -np.inf)
    return weighted_mean(scores, value)


def weighted_mean(scores: Array, value: Array) -> Array:
    """By the softmax of the scores. A row whose scores are all minus infinity gives zeros."""
    powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    weight = powers.sum(-1, keepdims=True)
    return powers @ value / np.where(weight == 0, 1, weight)
