"""Reading a paged batch's `query_starts` and `key_lengths`, in one warp."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ninetoothed.kernels._attention.hopper.rings import BLOCK
from ninetoothed.kernels._gluon import prefetch

SETUP = gl.constexpr(2)
"""While decoding, a query takes as long as so many more blocks than it has."""

_LANES = gl.constexpr(32)


@gluon.jit
def measure(sequence, lists, HEIGHT: gl.constexpr):
    """Its first token, and how many queries, units of work and keys it has, all cut to the arrays.

    A unit is a tile of `HEIGHT` queries, or if that is None, the time of one block of keys.
    """
    starts, start_stride, lengths, length_stride, sequences, tokens, skipped, places = lists
    is_inside = sequence < sequences
    start = clamp(gl.load(starts + sequence * start_stride, is_inside, 0), 0, tokens)
    count = (
        clamp(gl.load(starts + (sequence + 1) * start_stride, is_inside, 0), start, tokens) - start
    )
    keys = clamp(gl.load(lengths + sequence * length_stride, is_inside, 0), 0, places)
    units = count * (count_blocks(keys) + SETUP) if HEIGHT is None else gl.cdiv(count, HEIGHT)
    return start, count, gl.where(count > skipped, units, 0), keys


@gluon.jit
def count_blocks(keys):
    """A query that sees no key still takes one, to store its zeros."""
    return gl.maximum(gl.cdiv(keys, BLOCK), 1)


@gluon.jit
def count_units(lists, HEIGHT: gl.constexpr):
    lanes = gl.arange(0, 4 * _LANES, gl.BlockedLayout([1], [32], [1], [0]))
    total = 0
    for first in range(0, lists[4], 4 * _LANES):
        total += gl.sum(measure(first + lanes, lists, HEIGHT)[2], 0)
    return total


@gluon.jit
def search(index, lists, HEIGHT: gl.constexpr):
    """The sequence that has the unit of this index, and how many units come before it."""
    lanes, sequences = gl.arange(0, _LANES, gl.BlockedLayout([1], [32], [1], [0])), lists[4]
    sequence, earlier, first = 0, 0, 0
    while sequence == first and first < sequences - 1:
        units = measure(first + lanes, lists, HEIGHT)[2]
        is_earlier = earlier + gl.associative_scan(units, 0, add) <= index
        sequence += gl.sum(is_earlier.to(gl.int32), 0)
        earlier += gl.sum(gl.where(is_earlier, units, 0), 0)
        first += _LANES
    return sequence, earlier


@gluon.jit
def add(a, b):
    return a + b


@gluon.jit
def clamp(value, least, most):
    return gl.minimum(gl.maximum(value, least), most).to(gl.int32)


@gluon.jit
def prefetch_indices(lists, table):
    """Into the L2 cache, before the last kernel has ended. Each is a wait for memory spared."""
    starts, start_stride, lengths, length_stride, sequences, _tokens, _skipped, places = lists
    page_table, row_stride, page_stride, shift = table
    threads = gl.arange(0, 128, gl.BlockedLayout([1], [32], [4], [0]))
    offsets = (gl.program_id(0) + threads * gl.num_programs(0)) * 32
    prefetch(starts, offsets, sequences * start_stride + 1)
    prefetch(lengths, offsets, sequences * length_stride)
    prefetch(page_table, offsets, (sequences - 1) * row_stride + (places >> shift) * page_stride)
