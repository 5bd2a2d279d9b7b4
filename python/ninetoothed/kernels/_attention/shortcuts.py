"""Which kernel takes a call of `attention` or `paged_attention`, by its sizes and the device."""

from functools import partial

import ninetoothed
from ninetoothed import Tensor, float32
from ninetoothed.kernels._attention import cpu_prefill, dense_parts, paged_parts, pages
from ninetoothed.kernels._attention.programs import Tiles
from ninetoothed.kernels._steps import least, made_once, make_step, most

_FEW_QUERIES = {"cpu": 8, "cuda": 16}
"""With no more, the time goes into reading keys and values."""
_CPU_PROGRAMS = 16
"""Enough to share among threads. Their own number must not decide, as it would change the sums."""
_CPU_SIZES = 128, 128
_FEWEST_STAGES = 2
_STREAMED_BYTES = 32 << 20
_BLOCK_BYTES = 16 << 10
"""Two blocks of keys and of values on their way keep a multiprocessor's share of memory busy."""


def portable_sizes(head_size, is_wide):
    """The rows and the keys of a tile that suits any GPU."""
    # Exact float32 cannot use the GPU's tensor cores. Tiles of 128 need two groups of warps, which
    # Triton 3.9 makes wait for each other, so that neither's softmax overlaps the other's product.
    side = 32 if is_wide else 64
    return side, side if head_size <= 128 else side // 2


def dense(query, key, value, scale, *others, causal, portable):
    """`portable` is the arrangement and the application of `attention` itself."""
    *masks, output = others
    (batch, heads, length, head_size), (key_heads, key_length) = query.shape, key.shape[1:3]
    device = ninetoothed.device_properties()
    if least(batch, heads, length, key_heads, key_length) == 0:
        return NotImplemented
    # With one more dimension, a mask's rows need not be aligned for the other arrays' to count.
    masks = [each.unsqueeze(4) for each in masks]

    suits_hopper = not masks and _suits_hopper(device, query, key, value, output)
    if (
        suits_hopper
        and head_size > 64
        and length == 1
        and _is_streaming(batch * key_length, query, key_heads)
    ):
        from ninetoothed.kernels._attention.hopper import decoding

        return decoding.launch_dense(query, key, value, scale, output, device.processors)

    if length <= _FEW_QUERIES[device.type]:
        tiles = _decoding_tiles(device, query, key, most_keys=64)
        programs = batch * key_heads * -(-(heads // key_heads) * length // tiles.rows)
        per_processor = 1 if tiles.keys * _row_bytes(query, key) >= _BLOCK_BYTES else 2
        parts = _count_parts(device, programs, key_length, tiles, per_processor)
        return dense_parts.launch((query, key, value, scale), masks, output, causal, tiles, parts)

    if suits_hopper:
        from ninetoothed.kernels._attention.hopper import prefill

        return prefill.launch_dense(query, key, value, scale, output, causal, device.processors)

    if device.type == "cpu":
        kernel = cpu_prefill.make_kernel(head_size, causal, bool(masks), _CPU_SIZES)
        return kernel(query, key, value, scale, output, *others[:-1])
    if masks and key_length % 16 != 0:
        sizes = portable_sizes(head_size, query.element_size() > 2)
        kernel = _for_unaligned_mask(*portable, head_size, causal, sizes)
        return kernel(query, key, value, scale, *masks, output)
    return NotImplemented


def paged(
    query, key_cache, value_cache, page_table, starts, lengths, scale, output, window, soft_cap
):
    inputs = query, key_cache, value_cache, page_table, starts, lengths, scale
    (tokens, heads, head_size), (sequences, table_width) = query.shape, page_table.shape
    page_size, key_heads = key_cache.shape[1:3]
    device = ninetoothed.device_properties()
    if least(tokens, heads, sequences, table_width, *key_cache.shape) == 0:
        return NotImplemented
    on_cpu, few = device.type == "cpu", _FEW_QUERIES[device.type]
    piece = 16 if not on_cpu and most(page_size % 16, 2**20 % page_size) == 0 else 1
    settings = partial(pages.Settings, window=window, soft_cap=soft_cap, on_cpu=on_cpu, piece=piece)

    is_plain, places = piece > 1 and not (window or soft_cap), sequences * table_width * page_size
    suits_hopper = is_plain and _suits_hopper(device, query, key_cache, value_cache, output)
    # The other kernel has no sequence to search for in a batch of one, and is good at small heads.
    weighed = places // (1 + (head_size <= 64) * (sequences == 1))
    if suits_hopper and tokens <= sequences and _is_streaming(most(weighed, 1), query, key_heads):
        from ninetoothed.kernels._attention.hopper import decoding

        return decoding.launch_paged(inputs, output, device.processors)

    # Only the device knows how many queries each sequence has, so a batch may need both kernels.
    has_prompts = tokens > most(sequences, few)
    if has_prompts and piece == 1 and not on_cpu:
        return NotImplemented
    counter = ninetoothed.empty((1,), ninetoothed.int32)
    if not has_prompts or sequences > 1:
        # Looking pages up costs less in long blocks, but short ones spread a few keys more widely.
        is_long = piece > 1 and head_size <= 64 and places * key_heads > 128 * device.processors
        tiles = _decoding_tiles(device, query, key_cache, most_keys=128 if is_long else 64)
        wanted = _count_parts(device, key_heads, places, tiles, 2, sequences)
        # If the sequences fill the GPU, and none can be long, a merge would not pay.
        longest = table_width * page_size * _row_bytes(query, key_cache)
        if not on_cpu:
            fills = least(
                sequences * key_heads // device.processors, 8 * _BLOCK_BYTES // longest, 1
            )
            wanted = most(wanted * (1 - fills), 1)
            # If each program has one block, more stages only keep it from starting early.
            if piece > 1 and head_size > 64 and sequences == 1 and places <= wanted * tiles.keys:
                tiles = tiles._replace(stages=_FEWEST_STAGES)
        most_queries = few if has_prompts else tokens
        counter = paged_parts.launch(
            inputs, output, settings(tiles.rows, tiles.keys), tiles, most_queries, wanted
        )
    if not has_prompts:
        return None

    skipped = few * (sequences > 1)
    if suits_hopper:
        from ninetoothed.kernels._attention.hopper import prefill

        return prefill.launch_paged(inputs, skipped, counter, output, device.processors)
    is_wide = max(query.element_size(), key_cache.element_size()) > 2
    sizes = _CPU_SIZES if on_cpu else portable_sizes(head_size, is_wide)
    return pages.make_kernel(head_size, settings(*sizes))(*inputs, skipped, output)


def _suits_hopper(device, query, *others):
    is_narrow = query.element_size() == 2 and all(each.dtype == query.dtype for each in others)
    return is_narrow and 16 < query.shape[-1] <= 128 and device.architecture == 90


def _is_streaming(keys, query, key_heads):
    """Whether to decode with the copy engine, which starts later and then reads faster."""
    size, group_size = 4 * keys * key_heads * query.shape[-1], query.shape[1] // key_heads
    # A group's heads must fit one tile, and the blocks' numbers 32 bits.
    return least(size // _STREAMED_BYTES, 64 // most(group_size, 1), 2**32 // keys) > 0


def _row_bytes(query, key):
    return max(query.element_size(), key.element_size()) << (key.shape[-1] - 1).bit_length()


def _decoding_tiles(device, query, key, most_keys):
    if device.type == "cpu":
        return Tiles(rows=4, keys=128, merged=8)
    keys = min(max(_BLOCK_BYTES // _row_bytes(query, key), 16), most_keys)
    return Tiles(16, keys, stages=3 if keys * _row_bytes(query, key) >= _BLOCK_BYTES else 4)


def _count_parts(device, programs, key_length, tiles, per_processor, sequences=1):
    """Into how many to cut the keys, if there would otherwise be so many programs."""
    blocks = -(-key_length // tiles.keys)
    if device.type == "cpu":
        return least(-(-_CPU_PROGRAMS // programs), blocks)
    # Each further turn of the merge must save several of the first kernel's.
    mergeable = tiles.merged * most(blocks // (8 * tiles.merged), sequences)
    # Too many programs cost less than too few.
    wanted = per_processor * device.processors
    return least(most(wanted // programs, -(-2 * wanted // (3 * programs))), blocks, mergeable)


@made_once
def _for_unaligned_mask(arrangement, application, head_size, causal, sizes):
    heads = partial(Tensor, (None, None, None, head_size), other=0)
    tensors = heads(), heads(), heads(), Tensor(0, dtype=float32), Tensor(5, other=0), heads()
    applied = partial(application, causal=causal)
    return make_step(partial(arrangement, block_sizes=sizes), applied, tensors)
