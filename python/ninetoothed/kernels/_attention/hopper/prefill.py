"""The kernels for many queries. A tile has 64 queries of one head for each group of warps."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier

from ninetoothed.kernels._attention.hopper.jobs import start_jobs
from ninetoothed.kernels._attention.hopper.loading import (
    describe,
    describe_pages,
    table_of,
    width_of,
)
from ninetoothed.kernels._attention.hopper.rings import BLOCK, ROWS, make_buffers, post
from ninetoothed.kernels._attention.hopper.sequences import (
    count_blocks,
    measure,
    prefetch_indices,
    search,
)
from ninetoothed.kernels._steps import least, most

_CACHED_BYTES = 32 << 20


def launch_dense(query, key, value, scale, output, causal, processors):
    (batch, heads, length, head_size), (key_heads, key_length) = query.shape, key.shape[1:3]
    groups = _count_groups(head_size, length // 2048, batch * heads * length, processors)
    width, group_size = width_of(head_size), heads // key_heads
    tiles = -(-length // (ROWS.value * groups))
    # The heads of one section have keys and values that fit the L2 cache together. If all tiles
    # are as long, there is nothing to sort, and those that read the same keys run side by side.
    fitting = group_size * (most(_CACHED_BYTES // (4 * key_length * head_size), 1) if causal else 1)
    section = -(-batch * heads // -(-batch * heads // fitting))
    reach = key_length - length + 1 if causal else key_length
    queries, outputs = (describe(each, ROWS.value, width) for each in (query, output))
    keys, values = (describe(each, BLOCK.value, width) for each in (key, value))
    sizes = heads, group_size, batch * heads, section, tiles, length, reach, key_length
    grid = (least(batch * heads * tiles, processors),)
    attend_on_hopper[grid](queries, keys, values, outputs, scale, *sizes, groups)


def launch_paged(inputs, skipped, counter, output, processors):
    """Sequences with at most `skipped` queries are left to another kernel.

    If there are several sequences, `counter` must hold 0.
    """
    query, key_cache, value_cache, page_table, starts, lengths, scale = inputs
    (tokens, heads, head_size), (sequences, table_width) = query.shape, page_table.shape
    page_size, key_heads = key_cache.shape[1:3]
    queries, outputs = (
        describe(each.transpose(0, 1).unsqueeze(0), ROWS.value, width_of(head_size))
        for each in (query, output)
    )
    keys, values = describe_pages(key_cache), describe_pages(value_cache)
    places = table_width * page_size
    sizes = heads, heads // key_heads, sequences, tokens, skipped, page_size, places
    strides = *page_table.stride(), starts.stride(0), lengths.stride(0), *output.stride()[:2]
    groups = _count_groups(head_size, tokens // (1024 * sequences), heads * tokens, processors)
    grid = (least((tokens // (groups * ROWS.value) + sequences) * heads, processors),)
    arrays = page_table, starts, lengths, output, counter
    attend_to_pages_on_hopper[grid](
        queries, keys, values, outputs, scale, *arrays, *sizes, *strides, head_size, groups
    )


def _count_groups(head_size, is_long, rows, processors):
    """With small heads the softmax takes longer than the products, so a third group pays, if there
    are enough queries for its taller tiles."""
    return 3 if head_size <= 64 and least(is_long, rows // (512 * processors)) > 0 else 2


@gluon.jit
def plan_dense(shared, sizes):
    """The heads of a section share the L2 cache. Later tiles see more keys, and sections go from
    those to early ones and back, so that neighbours are about as long and the last are short."""
    heads, group_size, all_heads, section, tiles, length, reach, keys = sizes
    _queries, _keys, _values, turns, board, _asked = shared
    HEIGHT: gl.constexpr = turns.shape[0] * ROWS
    lap, number = 0, gl.program_id(0)
    while number < all_heads * tiles:
        index, rest = number // (section * tiles), number % (section * tiles)
        width = gl.minimum(section, all_heads - index * section)
        head, tile = index * section + rest % width, rest // width
        is_rising = (gl.cdiv(all_heads, section) - index) % 2 == 0
        first = gl.where(is_rising, tile, tiles - 1 - tile) * HEIGHT
        post_tile(
            board,
            lap,
            head // heads,
            head % heads,
            group_size,
            (first, length, reach, keys),
            HEIGHT,
        )
        lap += 1
        number = deal(lap)
    post(board, lap, (0,))


@gluon.jit
def plan_paged(shared, work):
    """The tiles of several sequences are not sorted, so a program takes one when it needs one."""
    counter, heads, group_size, lists = work
    _queries, _keys, _values, turns, board, asked = shared
    HEIGHT: gl.constexpr = turns.shape[0] * ROWS
    lap, number, sequences = 0, gl.program_id(0), lists[4]
    sequence, earlier = search(number // heads, lists, HEIGHT)
    start, count, tiles, keys = measure(sequence, lists, HEIGHT)
    while tiles > 0 and number // heads < earlier + tiles:
        first = start + (earlier + tiles - 1 - number // heads) * HEIGHT
        span = first, start + count, keys - count - start + 1, keys
        post_tile(board, lap, sequence, number % heads, group_size, span, HEIGHT)
        lap += 1
        if sequences == 1:
            number = deal(lap)
        else:
            mbarrier.wait(asked, (lap - 1) & 1)
            number = gl.num_programs(0) + gl.atomic_add(counter, 1, sem="relaxed")
            if number // heads >= earlier + tiles:
                sequence, earlier = search(number // heads, lists, HEIGHT)
                start, count, tiles, keys = measure(sequence, lists, HEIGHT)
    post(board, lap, (0,))


@gluon.jit
def deal(lap):
    """Tiles are dealt out back and forth, so that programs get equal shares of sorted ones."""
    program, programs = gl.program_id(0), gl.num_programs(0)
    return lap * programs + gl.where(lap % 2 == 0, program, programs - 1 - program)


@gluon.jit
def post_tile(board, lap, batch, head, group_size, span, HEIGHT: gl.constexpr):
    first, end, reach, keys = span
    seen = gl.minimum(gl.minimum(first + HEIGHT, end) - 1 + reach, keys)
    post(board, lap, (count_blocks(seen), batch, head, head // group_size, first, end, reach, keys))


# Hints on the numbers would make more variants, and none faster.
@gluon.jit(do_not_specialize=range(5, 13))
def attend_on_hopper(
    queries, keys, values, outputs, scale,
    heads, group_size, all_heads, section, tiles, length, reach, key_length, GROUPS: gl.constexpr,
):  # fmt: skip
    targets = outputs, make_buffers(outputs, GROUPS, ROWS), ()
    sizes = heads, group_size, all_heads, section, tiles, length, reach, key_length
    start_jobs(queries, keys, values, (), scale, targets, plan_dense, sizes, GROUPS)


@gluon.jit(do_not_specialize=range(5, 23))
def attend_to_pages_on_hopper(
    queries, keys, values, outputs, scale, page_table, starts, lengths, output, counter,
    heads, group_size, sequences, tokens, skipped, page_size, places,
    row_stride, page_stride, start_stride, length_stride, token_stride, head_stride,
    HEAD_SIZE: gl.constexpr, GROUPS: gl.constexpr,
):  # fmt: skip
    lists = starts, start_stride, lengths, length_stride, sequences, tokens, skipped, places
    table = table_of(page_table, row_stride, page_stride, page_size)
    prefetch_indices(lists, table)
    rows = output, token_stride, head_stride, gl.to_tensor(HEAD_SIZE)
    targets = outputs, make_buffers(outputs, GROUPS, ROWS), rows
    work = counter, heads, group_size, lists
    start_jobs(queries, keys, values, table, scale, targets, plan_paged, work, GROUPS)
