"""Rings of buffers in shared memory, each with a barrier for when it is full and when it is free.

Both sides count the tiles that have gone through a ring, and so know which buffer is next.

The *board* is the ring on which the planning warp posts tiles, as these numbers:

- `blocks` of keys. A tile with none says that the work is done.
- `batch` or sequence, `head` and `key_head`.
- `first` and `end`: it has the queries between these, or as many as fit.
- `reach` and `keys`: query `i` sees the first `min(i + reach, keys)` keys, counted from `offset`.
- `offset`.
- `slot`: while decoding, where its part is stored, or -1 if it is whole.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier

ROWS = gl.constexpr(64)
"""The queries of one group of warps."""
BLOCK = gl.constexpr(128)
"""The keys of one turn."""
PIECE = gl.constexpr(16)
"""The keys that are fetched from a page at once."""

_NUMBERS = gl.constexpr(16)
_HAS_NEW_NAME = gl.constexpr(hasattr(gl.shared_memory_descriptor, "reinterpret"))


@gluon.jit
def make_shared(queries, GROUPS: gl.constexpr, STAGES: gl.constexpr):
    """Rings of queries, keys and values; the groups' turns; the board; and a barrier for asking."""
    query_ring = make_ring(queries, 2 * GROUPS, ROWS, 1)
    key_ring = make_ring(queries, STAGES, BLOCK, GROUPS)
    value_ring = make_ring(queries, STAGES, BLOCK, GROUPS)
    turns, board, asked = make_barriers(GROUPS, 1), make_board(GROUPS + 2), make_barriers(1, 1)
    hopper.fence_async_shared()
    return query_ring, key_ring, value_ring, turns, board, asked.index(0)


@gluon.jit
def make_barriers(COUNT: gl.constexpr, ARRIVALS: gl.constexpr):
    barriers = gl.allocate_shared_memory(gl.int64, [COUNT, 1], mbarrier.MBarrierLayout())
    for i in gl.static_range(COUNT):
        mbarrier.init(barriers.index(i), count=ARRIVALS)
    return barriers


@gluon.jit
def make_buffers(like, COUNT: gl.constexpr, HEIGHT: gl.constexpr):
    return gl.allocate_shared_memory(
        like.dtype, [COUNT, 1, 1, HEIGHT, like.block_type.shape[3]], like.layout
    )


@gluon.jit
def make_ring(like, COUNT: gl.constexpr, HEIGHT: gl.constexpr, READERS: gl.constexpr):
    return make_buffers(like, COUNT, HEIGHT), make_barriers(COUNT, 1), make_barriers(COUNT, READERS)


@gluon.jit
def reserve(ring, count):
    """Waits for a free buffer. Gives it, and the barrier that counts its bytes as they arrive."""
    buffers, full, free = ring
    slot, lap = count % buffers.shape[0], count // buffers.shape[0]
    mbarrier.wait(free.index(slot), (lap & 1) ^ 1)
    mbarrier.expect(full.index(slot), buffers.shape[3] * buffers.shape[4] * 2)
    return buffers.index(slot), full.index(slot)


@gluon.jit
def take(ring, count):
    """Waits for a full buffer, and gives it as a matrix."""
    buffers, full, _ = ring
    slot, lap = count % buffers.shape[0], count // buffers.shape[0]
    mbarrier.wait(full.index(slot), lap & 1)
    return buffers.index(slot).reshape([buffers.shape[3], buffers.shape[4]])


@gluon.jit
def release(ring, count):
    buffers, _, free = ring
    mbarrier.arrive(free.index(count % buffers.shape[0]))


@gluon.jit
def piece_of(buffer, index, column, HEIGHT: gl.constexpr):
    """`HEIGHT` rows by 64 columns. A buffer has all rows of its first 64 columns, then the next."""
    DOWN: gl.constexpr = buffer.shape[len(buffer.shape) - 2] // HEIGHT
    ACROSS: gl.constexpr = buffer.shape[len(buffer.shape) - 1] // 64
    SHAPE: gl.constexpr = [DOWN * ACROSS, 1, 1, HEIGHT, 64]
    LAYOUT: gl.constexpr = gl.NVMMASharedLayout(128, 16, rank=4)
    if _HAS_NEW_NAME:
        pieces = buffer.reinterpret(buffer.dtype, SHAPE, LAYOUT)
    else:
        pieces = buffer._reinterpret(buffer.dtype, SHAPE, LAYOUT)
    return pieces.index(column // 64 * DOWN + index)


@gluon.jit
def make_board(READERS: gl.constexpr):
    """A ring whose buffers hold a few numbers each."""
    layout: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    return (
        gl.allocate_shared_memory(gl.int32, [2, _NUMBERS], layout),
        make_barriers(2, 1),
        make_barriers(2, READERS),
    )


@gluon.jit
def post(board, count, numbers):
    """Those that are left out are 0."""
    buffers, full, free = board
    places = gl.arange(0, _NUMBERS, gl.BlockedLayout([_NUMBERS], [32], [1], [0]))
    row = gl.zeros_like(places)
    for i in gl.static_range(len(numbers)):
        row = gl.where(places == i, numbers[i], row)
    mbarrier.wait(free.index(count % 2), (count // 2 & 1) ^ 1)
    buffers.index(count % 2).store(row)
    mbarrier.arrive(full.index(count % 2))


@gluon.jit
def read(board, count):
    buffers, full, _ = board
    # Each thread holds all the numbers.
    LAYOUT: gl.constexpr = gl.BlockedLayout([_NUMBERS], [32], [gl.num_warps()], [0])
    mbarrier.wait(full.index(count % 2), count // 2 & 1)
    row, places, numbers = buffers.index(count % 2).load(LAYOUT), gl.arange(0, _NUMBERS, LAYOUT), ()
    for i in gl.static_range(10):
        numbers += (gl.sum(gl.where(places == i, row, 0), 0),)
    release(board, count)
    return numbers
