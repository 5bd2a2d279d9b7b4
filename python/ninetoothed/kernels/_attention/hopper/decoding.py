"""The kernels for one query in each sequence. A tile's rows are the query heads of one key head.

A key head's blocks of keys, over all sequences, are cut into equal shares, one for each program.
Each query counts as a few more blocks, or a share of many short sequences would end last. A
sequence that lies in several shares leaves a part in each, and a second kernel merges those. The
part of token `t` in share `s` has the slot `t + s`, which no other can have. At most one such
sequence starts in each share, whose entry in `plans` is then its token and its number of parts.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor, float32, int32
from ninetoothed.kernels._attention import programs, softmax
from ninetoothed.kernels._attention.hopper.jobs import start_jobs
from ninetoothed.kernels._attention.hopper.loading import (
    describe,
    describe_pages,
    table_of,
    width_of,
)
from ninetoothed.kernels._attention.hopper.rings import BLOCK, ROWS, post
from ninetoothed.kernels._attention.hopper.sequences import (
    SETUP,
    clamp,
    count_blocks,
    count_units,
    measure,
    prefetch_indices,
    search,
)
from ninetoothed.kernels._steps import least, made_once, make_step, most

_MERGED = 16
"""The parts of one turn of the merge, which has one warp. Longer code measured slower."""


def launch_dense(query, key, value, scale, output, processors):
    (batch, _, _, head_size), (key_heads, key_length) = query.shape, key.shape[1:3]
    blocks, shares = -(-key_length // BLOCK.value), _count_shares(processors, key_heads, head_size)
    # Three quarters of the programs keep the memory busy, and whole sequences need no merge.
    whole = -(-batch // shares)
    is_even = 4 * batch >= 3 * whole * shares
    share = whole * blocks if is_even else -(-batch * blocks // shares)
    arrays = (describe(each, BLOCK.value, width_of(head_size)) for each in (key, value))
    inputs, shares = (query[:, :, 0], *arrays, scale), -(-batch * blocks // share)
    others, rows = (share, key_length), output[:, :, 0]
    _launch(decode_on_hopper, inputs, others, rows, key_heads, shares, not is_even)


def launch_paged(inputs, output, processors):
    query, key_cache, value_cache, page_table, starts, lengths, scale = inputs
    (sequences, table_width), (page_size, key_heads) = page_table.shape, key_cache.shape[1:3]
    strides = *page_table.stride(), starts.stride(0), lengths.stride(0)
    others = page_table, starts, lengths, sequences, page_size, table_width * page_size, *strides
    inputs = query, describe_pages(key_cache), describe_pages(value_cache), scale
    shares = _count_shares(processors, key_heads, query.shape[2])
    _launch(decode_pages_on_hopper, inputs, others, output, key_heads, shares, True)


def _count_shares(processors, key_heads, head_size):
    """Small heads take as much arithmetic for half the bytes, so two programs share a processor."""
    return most(128 // width_of(head_size) * processors // key_heads, 1)


def _launch(kernel, inputs, others, output, key_heads, shares, merges):
    (query, keys, values, scale), (tokens, heads, head_size) = inputs, output.shape
    slots = tokens + shares
    plans = ninetoothed.empty((shares, 2), int32)
    scratch = [ninetoothed.empty((heads * slots, size), float32) for size in (head_size, 2)]
    queries = describe(query.unsqueeze(0), ROWS.value, width_of(head_size))
    sizes = tokens, key_heads, heads // key_heads, *output.stride()[:2]
    arguments = queries, keys, values, scale, output, plans, *scratch, *sizes, *others, head_size
    kernel[(shares * key_heads,)](*arguments, maxnreg=128)
    if merges:
        # A lone token starts in the first share.
        used = least(shares, 1 + (tokens - 1) * shares)
        _make_merge(head_size)(output, plans[:used], *scratch)


@gluon.jit
def post_part(board, lap, plans, sequence, token, seen, span, share, heads):
    """Posts what this program has of one token's blocks, which have the numbers in `span`."""
    begin, end = span
    key_heads, group_size = heads
    key_head, index = gl.program_id(0) % key_heads, gl.program_id(0) // key_heads
    first, last = gl.maximum(begin, index * share), gl.minimum(end, (index + 1) * share)
    offset, is_part = (first - begin) * BLOCK, last - first < end - begin
    keys = clamp(seen - offset, 0, (last - first) * BLOCK)
    rows, slot = key_head * group_size, gl.where(is_part, token + index, -1)
    tile = (
        last - first,
        sequence,
        token,
        key_head,
        rows,
        rows + group_size,
        keys,
        keys,
        offset,
        slot,
    )
    post(board, lap, tile)
    if key_head == 0 and first == begin and is_part:
        gl.store(plans + 2 * index, token)
        gl.store(plans + 2 * index + 1, (end - 1) // share - index + 1)


@gluon.jit
def start_plan(plans, key_heads):
    """Gives the index of the program's share."""
    index = gl.program_id(0) // key_heads
    gl.store(plans + 2 * index + 1, 0, gl.program_id(0) % key_heads == 0)
    return index


@gluon.jit
def plan_dense(shared, work):
    plans, heads, tokens, share, keys = work
    board, index, blocks = shared[4], start_plan(plans, heads[0]), count_blocks(keys)
    first = index * share // blocks
    count = gl.minimum(gl.cdiv((index + 1) * share, blocks), tokens) - first
    for lap in range(count):
        token = first + lap
        span = token * blocks, (token + 1) * blocks
        post_part(board, lap, plans, token, token, keys, span, share, heads)
    post(board, count, (0,))


@gluon.jit
def plan_paged(shared, work):
    plans, heads, lists = work
    board, index, sequences = shared[4], start_plan(plans, heads[0]), lists[4]
    shares = gl.num_programs(0) // heads[0]
    share = gl.maximum(gl.cdiv(count_units(lists, None) - SETUP, shares), 1)
    lap, position, end = 0, index * share, (index + 1) * share
    sequence, begin = search(position, lists, None)
    while begin < end and sequence < sequences:
        start, count, _, keys = measure(sequence, lists, None)
        blocks = count_blocks(keys)
        for query in range(count):
            # A query's blocks come first among its units.
            if position < begin + blocks and begin < end:
                seen, span = keys - count + query + 1, (begin, begin + blocks)
                post_part(board, lap, plans, sequence, start + query, seen, span, share, heads)
                lap += 1
            begin += blocks + SETUP
        sequence += 1
    post(board, lap, (0,))


@gluon.jit
def targets_of(output, totals, measures, tokens, key_heads, strides, HEAD_SIZE: gl.constexpr):
    slots, size = tokens + gl.num_programs(0) // key_heads, gl.to_tensor(HEAD_SIZE)
    return (
        (output, strides[1], strides[0], size),
        (totals, slots * size, size, size),
        measures,
        slots,
    )


# Hints on the numbers would make more variants, and none faster.
@gluon.jit(do_not_specialize=range(4, 15))
def decode_on_hopper(
    queries, keys, values, scale, output, plans, totals, measures,
    tokens, key_heads, group_size, token_stride, head_stride, share, key_length,
    HEAD_SIZE: gl.constexpr,
):  # fmt: skip
    strides = token_stride, head_stride
    targets = targets_of(output, totals, measures, tokens, key_heads, strides, HEAD_SIZE)
    work = plans, (key_heads, group_size), tokens, share, key_length
    start_jobs(queries, keys, values, (), scale, targets, plan_dense, work, 1)


@gluon.jit(do_not_specialize=range(4, 23))
def decode_pages_on_hopper(
    queries, keys, values, scale, output, plans, totals, measures,
    tokens, key_heads, group_size, token_stride, head_stride,
    page_table, starts, lengths, sequences, page_size, places,
    row_stride, page_stride, start_stride, length_stride, HEAD_SIZE: gl.constexpr,
):  # fmt: skip
    lists = starts, start_stride, lengths, length_stride, sequences, tokens, gl.to_tensor(0), places
    table = table_of(page_table, row_stride, page_stride, page_size)
    prefetch_indices(lists, table)
    strides = token_stride, head_stride
    targets = targets_of(output, totals, measures, tokens, key_heads, strides, HEAD_SIZE)
    work = plans, (key_heads, group_size), lists
    start_jobs(queries, keys, values, table, scale, targets, plan_paged, work, 1)


def merge_arrangement(output, plans, totals, measures):
    count = plans.shape[0] * output.shape[1]
    return tuple(programs.share(each, count) for each in (output, plans, totals, measures))


def merge(output, plans, totals, measures):
    heads = output.source.shape[1]
    slots, (share, head) = totals.source.shape[0] // heads, divmod(ntl.program_id(0), heads)
    token, parts = plans.source[share, 0], plans.source[share, 1]
    if parts > 1:
        first = head * slots + token + share
        output.source[token, head, :] = softmax.merge_parts(
            totals, measures, first, parts, _MERGED, 1.0
        )


@made_once
def _make_merge(head_size):
    shapes = (None, None, head_size), (None, 2), (None, head_size), (None, 2)
    tensors = [Tensor(each, other=0) for each in shapes]
    return make_step(merge_arrangement, merge, tensors, num_warps=1)
