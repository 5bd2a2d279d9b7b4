"""Attention of one tile of a sequence's queries to its keys, which lie in pages.

A sequence has a row for each of its tokens and each query head that one key head serves.
"""

from functools import partial
from typing import NamedTuple

import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor, float32, int32
from ninetoothed.kernels._attention import programs, softmax
from ninetoothed.kernels._steps import made_once, make_step


class Settings(NamedTuple):
    rows: int
    keys: int
    window: int | None
    soft_cap: float | None
    on_cpu: bool = False
    piece: int = 1
    """If it is more than 1, the page size is a power of two, and at least this."""


def arrangement(query, key_cache, value_cache, page_table, starts, lengths, *others, rows):
    """Each program gets a key head and a tile of one sequence's rows, which it finds for itself."""
    key_heads, sequences = key_cache.shape[2], lengths.shape[0]
    tiles = query.shape[0] * (query.shape[1] // key_heads) // rows + sequences
    tensors = query, key_cache, value_cache, page_table, starts, lengths, *others
    return tuple(programs.share(tensor, tiles * key_heads) for tensor in tensors)


def application(
    query, key_cache, value_cache, page_table, query_starts, key_lengths, scale, skipped, output,
    settings,
):  # fmt: skip
    """Sequences with at most `skipped` queries are left to another kernel."""
    key_heads = key_cache.source.shape[2]
    group_size = query.source.shape[1] // key_heads
    key_head, item = programs.head_and_item(key_heads, settings.on_cpu)
    # The last tiles see the most keys, and so go first.
    tile = ntl.num_programs(0) // key_heads - 1 - item
    sequence, first_row = find_tile(tile, query_starts, group_size, settings.rows)
    start = query_starts.source[sequence]
    count = query_starts.source[sequence + 1] - start
    if count <= skipped or first_row < 0 or first_row // group_size >= count:
        return

    length = length_of(sequence, key_lengths, page_table, key_cache)
    place = sequence, key_head, first_row
    token, head, total, weight, _ = attend(
        query,
        key_cache,
        value_cache,
        page_table,
        scale,
        place,
        (start, count, length),
        (0, 1),
        settings,
    )
    output.source[token[:, None], head[:, None], :] = softmax.finish(total, weight)


def find_tile(tile, query_starts, group_size, rows):
    """The tile's sequence, and its first row there. A sequence's last tile may be empty."""
    low, high = 0, query_starts.source.shape[0] - 1
    while high - low > 1:
        middle = (low + high) // 2
        is_before = tile < query_starts.source[middle] * group_size // rows + middle
        low, high = ntl.where(is_before, low, middle), ntl.where(is_before, middle, high)
    return low, (tile - query_starts.source[low] * group_size // rows - low) * rows


def length_of(sequence, key_lengths, page_table, key_cache):
    """It is cut to the places that the table has."""
    places = page_table.source.shape[1] * key_cache.source.shape[1]
    return max(min(key_lengths.source[sequence], places), 0).to(ntl.int32)


def attend(query, key_cache, value_cache, page_table, scale, tile, span, part, settings):
    """Gives each row's token and head, and its softmax over one part of the keys that it sees."""
    (sequence, key_head, first_row), (start, count, length) = tile, span
    rows, block_size, window = settings.rows, settings.keys, settings.window
    page_size, key_heads = key_cache.source.shape[1:3]
    group_size = query.source.shape[1] // key_heads
    index, member = divmod(first_row + ntl.arange(0, rows), group_size)
    # A token of -1, like any index that is out of range, reads as 0 and is not written.
    token, head = ntl.where(index < count, start + index, -1), key_head * group_size + member
    dtype = query.dtype if query.dtype == key_cache.dtype else ntl.float32
    queries = query.source[token[:, None], head[:, None], :].to(dtype)

    # Each row sees the keys before `seen`, or the last `window` of those.
    seen = ntl.where(token < 0, 0, seen_by(index, count, length))[:, None]
    fewest = seen_by(first_row // group_size, count, length)
    most = seen_by((first_row + rows - 1) // group_size, count, length)
    oldest = max(fewest - window, 0) if window else 0
    blocks = ntl.cdiv(most, block_size) - oldest // block_size
    first, step, turns = programs.blocks_of_part(blocks, *part, settings.on_cpu)
    walk = (first + oldest // block_size) * block_size, step * block_size, turns
    work = queries, scale, sequence, key_head, seen, oldest, most, walk

    # The CPU multiplies a block that lies in one page without making a copy.
    if settings.on_cpu and page_size % block_size == 0:
        results = absorb_all(key_cache, value_cache, page_table, work, block_size, settings)
    else:
        results = absorb_all(key_cache, value_cache, page_table, work, settings.piece, settings)
    return token, head, *results


def absorb_all(key_cache, value_cache, page_table, work, piece, settings):
    """Each `piece` keys lie in one page."""
    queries, scale, sequence, key_head, seen, oldest, most, (first, stride, turns) = work
    page_size, window, soft_cap = key_cache.source.shape[1], settings.window, settings.soft_cap
    total, weight, largest = softmax.start(queries.shape)
    lanes = ntl.arange(0, settings.keys)[:, None]
    upcoming = look_up(page_table, sequence, first, lanes, page_size, piece)

    for turn in range(turns):
        offset = first + turn * stride
        # Looking a turn ahead lets Triton load keys and values as early as dense ones.
        pages = upcoming
        upcoming = look_up(page_table, sequence, offset + stride, lanes, page_size, piece)
        if piece == settings.keys:
            places = offset % page_size + lanes
        else:
            places = (
                (offset + lanes) & (page_size - 1) if piece > 1 else (offset + lanes) % page_size
            )
        # Unused places may hold NaN, so they must not be read.
        is_used = oldest <= offset + lanes < most if window else offset + lanes < most
        places = ntl.where(is_used, places, -1)
        keys = key_cache.source[pages, places, key_head, :].to(queries.dtype)
        values = value_cache.source[pages, places, key_head, :].to(queries.dtype)

        scores = ntl.dot(queries, ntl.trans(keys), input_precision="ieee") * scale
        if soft_cap:
            scores = soft_cap * ntl.tanh(scores / soft_cap)
        position = offset + ntl.arange(0, settings.keys)[None, :]
        is_seen = seen - window <= position < seen if window else position < seen
        scores = ntl.where(is_seen, scores, float("-inf"))
        softmax.absorb(scores, softmax.LOG2_E, values, total, weight, largest)
    return total, weight, largest


def look_up(page_table, sequence, offset, lanes, page_size, piece):
    """The page of each key of a block, or of them all."""
    if piece == lanes.shape[0]:
        pages = page_table.source[sequence, offset // page_size]
    elif piece == 1:
        pages = page_table.source[sequence, (offset + lanes) // page_size]
    else:
        # A load and a division for each key would cost a GPU as much as the rest of the turn.
        shift = 31 - ntl.libdevice.clz(page_size)
        pages = page_table.source[sequence, offset >> shift]
        for first in tuple(range(piece, lanes.shape[0], piece)):
            page = page_table.source[sequence, (offset + first) >> shift]
            pages = ntl.where(lanes >= first, page, pages)
    return pages


def seen_by(index, count, length):
    """The queries stand for the last of the keys."""
    return max(min(length - count + index + 1, length), 0).to(ntl.int32)


def input_tensors(head_size):
    """For a step, up to `scale`."""
    cache = *map(Symbol, ("pages", "page_size", "key_heads")), head_size
    shapes = (None, None, head_size), cache, cache, (None, None), (None,), (None,)
    return *(Tensor(shape, other=0) for shape in shapes), Tensor(0, dtype=float32)


@made_once
def make_kernel(head_size, settings):
    tensors = *input_tensors(head_size), Tensor(0, dtype=int32), Tensor((None, None, head_size))
    arranged, applied = (
        partial(arrangement, rows=settings.rows),
        partial(application, settings=settings),
    )
    return make_step(arranged, applied, tensors)
