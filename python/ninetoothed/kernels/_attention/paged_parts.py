"""`paged_attention` for the sequences that have few queries, as in decoding.

Their keys are cut into parts of about one size, so that a long sequence gets many programs and a
short one few. The lengths are only known on the device, so each program works that out for itself.
A second kernel merges the parts. An *item* of work is one part of the keys, for one tile of rows.
"""

from functools import partial

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Tensor, float32, int32
from ninetoothed.kernels._attention import pages, programs, softmax
from ninetoothed.kernels._steps import least, made_once, make_step

# One warp's worth, so that a sum needs no barrier.
_LANES = 32


def count_queries(sequence, query_starts, most_queries):
    """Or 0 if it has too many, and is left to another kernel."""
    count = query_starts.source[sequence + 1] - query_starts.source[sequence]
    return ntl.where(count > 0 and count <= most_queries, count, 0).to(ntl.int32)


def measure(first, query_starts, key_lengths, limits, settings):
    """The tiles of rows and the blocks of keys of several sequences."""
    most_queries, group_size, places = limits
    numbers = first + ntl.arange(0, _LANES)
    sequences = ntl.where(numbers < key_lengths.source.shape[0], numbers, -2)
    rows = count_queries(sequences, query_starts, most_queries) * group_size
    keys = max(min(key_lengths.source[sequences], places, settings.window or places), 1)
    return ntl.cdiv(rows, settings.rows), ntl.cdiv(keys.to(ntl.int32), settings.keys)


def find(item, wanted, query_starts, key_lengths, limits, settings):
    """The item's sequence, the items of all earlier sequences, and the parts of this one."""
    sequences = key_lengths.source.shape[0]
    sequence, earlier, parts = 0, 0, wanted
    if sequences > 1:
        work = ntl.zeros((_LANES,), ntl.float32)
        for first in range(0, sequences, _LANES):
            tiles, blocks = measure(first, query_starts, key_lengths, limits, settings)
            work += tiles.to(ntl.float32) * blocks
        parts_per_block = wanted / max(ntl.sum(work, 0), wanted)

        start = 0
        while sequence == start and start < sequences:
            tiles, blocks = measure(start, query_starts, key_lengths, limits, settings)
            all_parts = max((blocks * parts_per_block + 0.5).to(ntl.int32), 1)
            items = tiles * all_parts
            ends = earlier + ntl.cumsum(items, 0)
            sequence += ntl.sum((ends <= item).to(ntl.int32), 0)
            earlier += ntl.sum(ntl.where(ends <= item, items, 0), 0)
            parts = max(ntl.sum(ntl.where(ends - items <= item < ends, all_parts, 0), 0), 1)
            start += _LANES
    return sequence, earlier, parts


def place_of(row, key_head, key_heads, earlier, parts, rows):
    """Where a row's first part is kept."""
    return earlier * rows * key_heads + (row * key_heads + key_head) * parts


def arrangement(*tensors, rows):
    totals = tensors[-3]
    return tuple(programs.share(tensor, totals.shape[0] // rows) for tensor in tensors)


def attend_to_part(
    query, key_cache, value_cache, page_table, query_starts, key_lengths, scale,
    most_queries, wanted, plans, totals, measures, output, settings,
):  # fmt: skip
    page_size, key_heads = key_cache.source.shape[1:3]
    rows, group_size = settings.rows, query.source.shape[1] // key_heads
    limits = most_queries, group_size, page_table.source.shape[1] * page_size
    for indices in () if settings.on_cpu else (query_starts, key_lengths, page_table):
        programs.prefetch_all(indices)
    key_head, item = programs.head_and_item(key_heads, settings.on_cpu)
    sequence, earlier, parts = find(item, wanted, query_starts, key_lengths, limits, settings)
    start, count = (
        query_starts.source[sequence],
        count_queries(sequence, query_starts, most_queries),
    )
    length = pages.length_of(sequence, key_lengths, page_table, key_cache)
    tile, part = divmod(item - earlier, parts)
    if ntl.program_id(0) == 0:
        plans.source[key_lengths.source.shape[0], 0] = 0
    if tile * rows >= count * group_size:
        return

    place, span = (sequence, key_head, tile * rows), (start, count, length)
    token, head, total, weight, largest = pages.attend(
        query, key_cache, value_cache, page_table, scale, place, span, (part, parts), settings
    )
    if parts == 1:
        output.source[token[:, None], head[:, None], :] = softmax.finish(total, weight)
    else:
        row = tile * rows + ntl.arange(0, rows)
        places = place_of(row, key_head, key_heads, earlier, parts, rows) + part
        softmax.store_part(
            totals, measures, ntl.where(token < 0, -1, places), total, weight, largest
        )
    if item == earlier and key_head == 0:
        plans.source[sequence, 0], plans.source[sequence, 1] = earlier, parts


def merge_arrangement(output, plans, *others):
    return tuple(
        programs.share(each, plans.shape[0] * output.shape[1]) for each in (output, plans, *others)
    )


def merge(output, plans, query_starts, most_queries, wanted, group_size, totals, measures, sizes):
    """Each program has one head of one sequence."""
    (rows, block_size), heads = sizes, output.source.shape[1]
    sequence, head = divmod(ntl.program_id(0), heads)
    start, count = (
        query_starts.source[sequence],
        count_queries(sequence, query_starts, most_queries),
    )
    # A lone sequence's parts are read without waiting for anything else.
    earlier, parts = 0, wanted
    if plans.source.shape[0] > 1:
        earlier, parts = plans.source[sequence, 0], plans.source[sequence, 1]
        parts = ntl.where(count > 0, min(parts, wanted + 1), 1)

    key_head, member = divmod(head, group_size)
    index, is_left = 0, parts > 1
    while is_left:
        first = place_of(
            index * group_size + member, key_head, heads // group_size, earlier, parts, rows
        )
        merged = softmax.merge_parts(totals, measures, first, parts, block_size)
        output.source[ntl.where(index < count, start + index, -1), head, :] = merged
        index, is_left = index + 1, index + 1 < count


@made_once
def make_kernels(head_size, settings, tiles):
    def numbers(count):
        return [Tensor(0, dtype=int32) for _ in range(count)]

    plans, output = Tensor((None, 2), other=0), Tensor((None, None, head_size))
    scratch = Tensor((None, head_size), other=0), Tensor((None, 2), other=0)
    first = make_step(
        partial(arrangement, rows=settings.rows),
        partial(attend_to_part, settings=settings),
        (*pages.input_tensors(head_size), *numbers(2), plans, *scratch, output),
        tiles.warps,
        tiles.stages,
    )
    second = make_step(
        merge_arrangement,
        partial(merge, sizes=(settings.rows, tiles.merged)),
        (output, plans, Tensor(1, other=0), *numbers(3), *scratch),
        tiles.merging_warps,
    )
    return first, second


def launch(inputs, output, settings, tiles, most_queries, wanted):
    """`wanted` is about how many items each key head should have.

    Gives an array that holds a zero, which spares a later kernel the launch that would fill it.
    """
    query, key_cache, _, _, starts, lengths, _ = inputs
    (tokens, heads, head_size), sequences, key_heads = (
        query.shape,
        lengths.shape[0],
        key_cache.shape[2],
    )
    group_size, rows = heads // key_heads, settings.rows
    tile_count = (
        least(tokens, sequences * most_queries) * group_size + sequences * (rows - 1)
    ) // rows
    # A tile's parts are rounded, but are at least 1.
    items = tile_count * wanted if sequences == 1 else tile_count + wanted
    plans = ninetoothed.empty((sequences + 1, 2), int32)
    scratch = [
        ninetoothed.empty((items * key_heads * rows, size), float32) for size in (head_size, 2)
    ]
    first, second = make_kernels(head_size, settings, tiles)
    first(*inputs, most_queries, wanted, plans, *scratch, output)
    if wanted > 1:
        second(output, plans[:-1], starts, most_queries, wanted, group_size, *scratch)
    return plans[-1, :1]
