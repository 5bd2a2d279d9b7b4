"""`output = softmax(scale * query @ key.T) @ value`, without ever storing the scores.

All four are (batch, heads, length, head size). The key and the value may have fewer heads, each of
which then serves a group of neighbouring query heads. With `causal`, the queries stand for the last
positions of the keys, as with a cache, and none sees a later key.
"""

import math
from functools import partial

import numpy as np

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, bfloat16, float16, float32
from ninetoothed.kernels import _maths, _tuning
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

_LOWEST = float(np.finfo(np.float32).min)
# Below this, an exponent's rounding error is too small to show in a 16-bit result.
_FUSED_LIMIT = 2.0**13


def arrangement(query, key, value, scale, output, block_sizes):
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

    query, output = arrange_queries(query), arrange_queries(output)
    return query, arrange_keys(key), arrange_keys(value), scale, output


def attend(query, key, value, scale, output, causal):
    length, block_size = key.source.shape[2], key.dtype.shape[0]
    # How many keys each query sees.
    seen = query.offsets(2) + (length - query.source.shape[2] + 1) if causal else length
    fewest = ntl.min(seen, 0) if causal else length
    most = min(fewest + query.shape[0] - 1, length) if causal else length

    # The sign of `scale` goes into the scores, and its size into the base of their powers.
    sign = ntl.where(scale > 0, 1.0, ntl.where(scale < 0, -1.0, 0.0))
    rate = ntl.where(scale == 0, 1.0, abs(scale)) * math.log2(math.e)
    limit = _FUSED_LIMIT / rate

    queries = query
    total = ntl.zeros(output.shape, ntl.float32)
    weight = ntl.zeros(output.shape[:1], ntl.float32)
    largest = ntl.full(output.shape[:1], -limit, ntl.float32)

    # Most blocks of keys are seen whole by every query, and need no mask. A block whose size is not
    # a power of two always needs one, for the lanes that round it up.
    is_whole = block_size & (block_size - 1) == 0
    easy_blocks = ntl.where(is_whole and scale > 0, max(fewest, 0) // block_size, 0)
    for i in range(easy_blocks):
        scores = ntl.dot(queries, ntl.trans(key[i]), input_precision="ieee")
        absorb(scores, rate, value[i], total, weight, largest, fuse=_maths.is_narrow(query.dtype))

    # If the scores were too large to fuse, start again, and leave all blocks to the second loop.
    if ntl.max(abs(largest), 0) >= limit:
        easy_blocks = ntl.zeros_like(easy_blocks)
        total, weight = ntl.zeros_like(total), ntl.zeros_like(weight)
        largest = ntl.full(output.shape[:1], _LOWEST, ntl.float32)

    for i in range(easy_blocks, ntl.cdiv(most, block_size)):
        scores = ntl.dot(queries, ntl.trans(key[i]), input_precision="ieee") * sign
        is_seen = key[i].offsets(2)[None, :] < (min(seen, length)[:, None] if causal else length)
        scores = ntl.where(is_seen, scores, float("-inf"))
        absorb(scores, rate, value[i], total, weight, largest, fuse=False)

    output = total * (1 / ntl.where(weight == 0, 1, weight))[:, None]


def absorb(scores, rate, values, total, weight, largest, fuse):
    """One step of an online softmax, which updates `total`, `weight` and `largest`."""
    new_largest = ntl.maximum(largest, ntl.max(scores, 1))
    if fuse:
        # One fused multiply-add for each score. Only the second product is rounded, so the top
        # score's exponent is that rounding error, where it should be 0.
        powers = ntl.exp2(scores * rate - (new_largest * rate)[:, None])
    else:
        powers = ntl.exp2((scores - new_largest[:, None]) * rate)
    decay = ntl.exp2((largest - new_largest) * rate)
    weight = weight * decay + ntl.sum(powers, 1)
    total = ntl.dot(powers.to(values.dtype), values, total * decay[:, None], input_precision="ieee")
    largest = new_largest


def application(query, key, value, scale, output):
    attend(query, key, value, scale, output, causal=False)


def causal_application(query, key, value, scale, output):
    attend(query, key, value, scale, output, causal=True)


def premake(
    dtype: str | None = None,
    head_size: int = 64,
    causal: bool = False,
    block_size_m: int | None = None,
    block_size_n: int | None = None,
) -> Premade:
    batch, heads, key_heads = map(Symbol, ("batch", "heads", "key_heads"))
    query_length, key_length = Symbol("query_length"), Symbol("key_length")
    # Padding must read as 0, so that it adds nothing to a product.
    query = Tensor((batch, heads, query_length, head_size), dtype=dtype, other=0)
    key_shape = batch, key_heads, key_length, head_size
    key, value = (Tensor(key_shape, dtype=dtype, other=0) for _ in range(2))
    # Written so, a checked call refuses heads that do not fall into equal groups.
    output = Tensor((batch, heads // key_heads * key_heads, query_length, head_size), dtype=dtype)
    tensors = query, key, value, Tensor(0, dtype=float32), output

    # Exact float32 cannot use the GPU's tensor cores. Tiles of 128 need two groups of warps, which
    # Triton 3.9 makes wait for each other, so that neither's softmax overlaps the other's product.
    side = 32 if dtype == float32 else 64
    sizes = block_size_m or side, block_size_n or side
    chosen = causal_application if causal else application
    return partial(arrangement, block_sizes=sizes), chosen, tensors


def inputs_to_test(batch, key_heads, group, query_length, key_length, head_size):
    batch, key_heads, group = min(batch, 2), 1 + key_heads % 2, 1 + group % 3
    query, key = (batch, key_heads * group, query_length), (batch, key_heads, key_length)
    shapes = {"query": (*query, head_size), "key": (*key, head_size), "value": (*key, head_size)}
    return {**shapes, "scale": head_size**-0.5}


@cases(inputs_to_test)
def reference(
    query: Array, key: Array, value: Array, scale: float, *, causal: bool = False
) -> Array:
    group_size = query.shape[1] // max(key.shape[1], 1)
    key, value = (np.repeat(wide(each), group_size, axis=1) for each in (key, value))
    scores = scale * wide(query) @ key.swapaxes(2, 3)
    if causal:
        queries, keys = scores.shape[2:]
        scores = np.where(np.tri(queries, keys, keys - queries, dtype=bool), scores, -np.inf)
    return weighted_mean(scores, value)


def weighted_mean(scores: Array, value: Array) -> Array:
    """By the softmax of the scores. A row whose scores are all minus infinity gives zeros."""
    powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    weight = powers.sum(-1, keepdims=True)
    return powers @ value / np.where(weight == 0, 1, weight)
