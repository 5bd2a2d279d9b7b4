"""The job of a loading warp. Blocks of keys go last to first, since the last need a mask."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from ninetoothed.kernels._attention.hopper.rings import BLOCK, PIECE, ROWS, piece_of, read, reserve
from ninetoothed.kernels._attention.hopper.sequences import clamp
from ninetoothed.kernels._gluon import fetch


def width_of(head_size):
    """The copy engine fills a head up with zeros, and stores only the head."""
    return 64 if head_size <= 64 else 128


def describe(array, rows, width):
    layout = gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16, rank=4)
    return TensorDescriptor.from_tensor(array, [1, 1, rows, width], layout)


def describe_pages(cache):
    return describe(cache.transpose(1, 2), PIECE.value, 64)


@gluon.jit
def table_of(page_table, row_stride, page_stride, page_size):
    """The page size is a power of two, so its exponent as a float is what to shift by."""
    shift = (page_size.to(gl.float32).to(gl.int32, bitcast=True) >> 23) - 127
    return page_table, row_stride, page_stride, shift


@gluon.jit
def load(source, queries, table, shared, PAGED: gl.constexpr, IS_FOR_KEYS: gl.constexpr):
    """The warp for keys also asks for the next tile, and that for values loads the queries."""
    query_ring, key_ring, value_ring, turns, board, asked = shared
    GROUPS: gl.constexpr = turns.shape[0]
    ring = key_ring if IS_FOR_KEYS else value_ring
    lap, count, tile = 0, 0, read(board, 0)
    while tile[0] > 0:
        blocks, batch, head, key_head, first, _end, _reach, keys, offset, _slot = tile
        for group in gl.static_range(0 if IS_FOR_KEYS else GROUPS):
            rows, arrived = reserve(query_ring, lap * GROUPS + group)
            # Queries that are given as one batch are those of all sequences.
            place = [0 if PAGED or GROUPS == 1 else batch, head, first + group * ROWS, 0]
            fetch(queries, place, arrived, rows)
        for turn in range(blocks):
            if PAGED and IS_FOR_KEYS and GROUPS > 1:
                mbarrier.arrive(asked, pred=turn == gl.maximum(blocks - 3, 0))
            start = offset + (blocks - 1 - turn) * BLOCK
            if PAGED:
                fetch_pages(source, ring, count, table, batch, key_head, start, offset + keys)
            else:
                buffer, barrier = reserve(ring, count)
                fetch(source, [batch, key_head, start, 0], barrier, buffer)
            count += 1
        lap += 1
        tile = read(board, lap)


@gluon.jit
def fetch_pages(cache, ring, count, table, sequence, key_head, start, keys):
    """The copy engine gives zeros for a page that is not in the cache, such as -1."""
    page_table, row_stride, page_stride, shift = table
    row, pieces = page_table + sequence.to(gl.int64) * row_stride, ()
    for piece in gl.static_range(BLOCK // PIECE):
        position = start + piece * PIECE
        page = gl.load(row + (position >> shift) * page_stride, position < keys, -1)
        pieces += ((clamp(page, -1, 2**30), position & ((1 << shift) - 1)),)

    buffer, barrier = reserve(ring, count)
    WIDTH: gl.constexpr = buffer.shape[3]
    for piece in gl.static_range(BLOCK // PIECE):
        for column in gl.static_range(0, WIDTH, 64):
            target = piece_of(buffer, piece, column, PIECE)
            fetch(cache, [pieces[piece][0], key_head, pieces[piece][1], column], barrier, target)
