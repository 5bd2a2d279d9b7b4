"""A matrix product for sm_90, in Gluon.

One warp asks the copy engine for tiles, and keeps a ring of stages in shared memory full. One to
three groups of four warps multiply them, each its own rows. A program goes through many tiles of
the output, so that the next one's operands arrive while this one is stored.

In a convolution, four warps do the loading, and gather the windows of `a` themselves.
"""

from typing import Any, NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.language.extra.cuda import gdc_launch_dependents

from ninetoothed.kernels._gluon import barrier, fetch, prefetch, send
from ninetoothed.kernels._products import hopper_windows
from ninetoothed.kernels._products.ending import finish

# A kernel that starts early gets the multiprocessors in the order in which they come free, and
# its tiles then share fewer loads. In a deeper product that costs more than the start saves.
_MOST_DEPTH_FOR_EARLY_START = gl.constexpr(2560)
_LINE = gl.constexpr(64)
"""The elements in a line of the cache."""


class Work(NamedTuple):
    m: Any
    n: Any
    row_tiles: Any
    column_tiles: Any
    band: Any
    """Programs that run together take tiles from so many rows, and so share more of the cache."""
    turns: Any
    share: Any
    """The turns in each part of the depth."""
    parts: Any
    count: Any
    """Tiles, times parts, times the batch."""
    last_top: Any
    last_left: Any
    """The copy engine is slow to fill in what lies outside an array. So a tile that would start
    after these is moved back to them, and stores some of its neighbour's results again."""
    residual_stride: Any
    prefetched: Any
    """So many elements, from the address of `b` on, may go to the L2 cache at the start."""


@gluon.jit
def locate(work, item):
    """An item's matrix of the batch, its part of the depth, and its tile's row and column."""
    tiles = work.row_tiles * work.column_tiles
    layer, tile = item // tiles, item % tiles
    top = tile // (work.band * work.column_tiles) * work.band
    height = gl.minimum(work.row_tiles - top, work.band)
    place = tile - top * work.column_tiles
    return layer // work.parts, layer % work.parts, top + place % height, place // height


@gluon.jit
def advance(stage, phase, STAGES: gl.constexpr):
    is_last = stage == STAGES - 1
    return gl.where(is_last, 0, stage + 1), gl.where(is_last, phase ^ 1, phase)


@gluon.jit
def load_tiles(sources, shared, WIDTH: gl.constexpr, B_BY_ROWS: gl.constexpr):
    a, windows, bs = sources
    a_ring, b_rings, full, empty, work = shared
    STAGES: gl.constexpr = full.shape[0]
    GROUPS: gl.constexpr = a_ring.shape[0] // STAGES
    ROWS: gl.constexpr = a_ring.shape[2]
    DEPTH: gl.constexpr = a_ring.shape[3]
    FIRST_WIDTH: gl.constexpr = bs[0].block_type.numel // DEPTH
    stage, phase = 0, 1
    for item in range(gl.program_id(0), work.count, gl.num_programs(0)):
        matrix, part, row, column = locate(work, item)
        first, start = part * work.share, gl.minimum(column * WIDTH, work.last_left)
        busy = gl.minimum((work.m + ROWS - 1) // ROWS - row * GROUPS, GROUPS)
        # What is worked out for a group that the tile lacks is never used, and so is dropped.
        tops = [gl.minimum((row * GROUPS + x) * ROWS, work.last_top) for x in (0, 1, 2)]
        if windows is not None:
            corners = [
                hopper_windows.corners_of(windows, tops[x], x < busy, ROWS) for x in (0, 1, 2)
            ]
            taps = hopper_windows.taps_of(windows, first * DEPTH, DEPTH)
        for turn in range(first, gl.minimum(first + work.share, work.turns)):
            arrived = full.index(stage)
            mbarrier.wait(empty.index(stage), phase)
            if windows is not None:
                mbarrier.expect(arrived, 2 * DEPTH * WIDTH)
            else:
                for count in gl.static_range(1, GROUPS + 1):
                    mbarrier.expect(arrived, 2 * DEPTH * (count * ROWS + WIDTH), pred=busy == count)
            for piece in gl.static_range(len(bs)):
                left = start + piece * FIRST_WIDTH
                into = b_rings[piece].index(stage)
                if B_BY_ROWS:
                    fetch(bs[piece], [matrix, turn * DEPTH, left], arrived, into)
                else:
                    fetch(bs[piece], [matrix, left, turn * DEPTH], arrived, into)
            for group in gl.static_range(GROUPS):
                into = a_ring.index(stage * GROUPS + group)
                if windows is not None:
                    hopper_windows.gather(a, windows, corners[group], taps, flat(into))
                else:
                    fetch(a, [matrix, tops[group], turn * DEPTH], arrived, into, pred=group < busy)
            if windows is not None:
                hopper_windows.arrive_when_gathered(arrived)
                taps = hopper_windows.next_taps(windows, taps)
            stage, phase = advance(stage, phase, STAGES)
    if work.share * DEPTH <= _MOST_DEPTH_FOR_EARLY_START:
        gdc_launch_dependents()


@gluon.jit
def prefetch_share(b, size):
    """Each program fetches up to 64 KiB. Most then need not wait for the memory in each turn."""
    share = gl.cdiv(size, _LINE * gl.num_programs(0)) * _LINE
    start = gl.program_id(0) * share
    lines = gl.arange(0, 512, gl.BlockedLayout([1], [32], [4], [0]))
    prefetch(b, start + lines * _LINE, gl.minimum(start + share, size))


@gluon.jit
def even(number):
    """Of one that is. Once Triton can see that, it moves two columns at a time."""
    return number // 2 * 2


@gluon.jit
def flat(tile):
    return tile.reshape([tile.shape[1], tile.shape[2]])


@gluon.jit
def multiply(left, right, total, B_BY_ROWS: gl.constexpr):
    if B_BY_ROWS:
        return hopper.warpgroup_mma(left, flat(right), total, is_async=True)
    else:
        return hopper.warpgroup_mma(left, flat(right).permute((1, 0)), total, is_async=True)


@gluon.jit
def zeros(ROWS: gl.constexpr, COLUMNS: gl.constexpr):
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, COLUMNS, 16])
    return gl.zeros([ROWS, COLUMNS], gl.float32, layout)


@gluon.jit
def release(empty, stage, pred):
    # One thread arrives for the whole group.
    barrier()
    mbarrier.arrive(empty.index(stage), pred=pred)


@gluon.jit
def multiply_tiles(
    shared,
    group,
    WIDTHS: gl.constexpr,
    B_BY_ROWS: gl.constexpr,
    ACTIVATION: gl.constexpr,
    GATHERS: gl.constexpr,
):
    a_ring, b_rings, full, empty, staging, work, out, sums, ending = shared
    STAGES: gl.constexpr = full.shape[0]
    GROUPS: gl.constexpr = a_ring.shape[0] // STAGES
    ROWS: gl.constexpr = a_ring.shape[2]
    stage, phase = 0, 0
    for item in range(gl.program_id(0), work.count, gl.num_programs(0)):
        matrix, part, row, column = locate(work, item)
        turns = gl.minimum(work.share, work.turns - part * work.share)
        top = (row * GROUPS + group) * ROWS
        if top >= work.m:
            # The matrix ends before this group's rows.
            for _ in range(turns):
                mbarrier.wait(full.index(stage), phase)
                release(empty, stage, True)
                stage, phase = advance(stage, phase, STAGES)
        else:
            total = zeros(ROWS, WIDTHS[0])
            if WIDTHS[1]:
                rest = zeros(ROWS, WIDTHS[1])
            previous = stage
            for turn in range(turns):
                mbarrier.wait(full.index(stage), phase)
                if GATHERS:
                    # Tensor cores see what other threads copied only after this.
                    hopper.fence_async_shared()
                left = flat(a_ring.index(stage * GROUPS + group))
                started = multiply(left, b_rings[0].index(stage), total, B_BY_ROWS)
                # This turn's products run on, while those of the turn before are waited for.
                if WIDTHS[1]:
                    second = multiply(left, b_rings[1].index(stage), rest, B_BY_ROWS)
                    total, rest = hopper.warpgroup_mma_wait(2, (started, second))
                else:
                    total = hopper.warpgroup_mma_wait(1, (started,))
                release(empty, previous, turn > 0)
                previous = stage
                stage, phase = advance(stage, phase, STAGES)
            if WIDTHS[1]:
                total, rest = hopper.warpgroup_mma_wait(0, (total, rest))
            else:
                total = hopper.warpgroup_mma_wait(0, (total,))
            release(empty, previous, True)

            top = gl.minimum(top, work.last_top)
            start = even(gl.minimum(column * (WIDTHS[0] + WIDTHS[1]), work.last_left))
            if len(staging) and work.parts > 1:
                stride = even(gl.maximum(work.n, WIDTHS[0] + WIDTHS[1]))
                corner = sums + (part * gl.maximum(work.m, ROWS) + top) * stride + start
                store_sums(total, corner, stride)
                if WIDTHS[1]:
                    store_sums(rest, corner + WIDTHS[0], stride)
            else:
                place = out, staging, work, ending, matrix, top, start
                if len(staging):
                    tma.store_wait(0)
                store(total, place, gl.to_tensor(0), group, ACTIVATION)
                if WIDTHS[1]:
                    store(rest, place, gl.to_tensor(WIDTHS[0]), group, ACTIVATION)
    if len(staging):
        tma.store_wait(0)


@gluon.jit
def indices(tile, top, left):
    rows = top + gl.arange(0, tile.shape[0], gl.SliceLayout(1, tile.type.layout))
    columns = left + gl.arange(0, tile.shape[1], gl.SliceLayout(0, tile.type.layout))
    return rows[:, None], columns[None, :]


@gluon.jit
def store_sums(total, corner, stride):
    rows, columns = indices(total, 0, 0)
    gl.store(corner + rows * stride + columns, total)


@gluon.jit
def store(total, place, offset, group, ACTIVATION: gl.constexpr):
    """In strips, which need little shared memory and few registers."""
    out, staging, work, ending, matrix, top, start = place
    ROWS: gl.constexpr = total.shape[0]
    COLUMNS: gl.constexpr = total.shape[1]
    STRIP: gl.constexpr = staging[0].shape[3] if len(staging) else 32
    if COLUMNS > STRIP:
        low, high = total.reshape([ROWS, 2, COLUMNS // 2]).permute(0, 2, 1).split()
        store(low, place, offset, group, ACTIVATION)
        store(high, place, offset + COLUMNS // 2, group, ACTIVATION)
    elif len(staging) == 0:
        address, matrix_stride, row_stride = out
        total = gl.convert_layout(total, gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0]))
        rows, columns = indices(total, top, start + offset)
        result = finish(
            total, ending, rows, columns, work.m, work.n, work.residual_stride, ACTIVATION
        )
        address += matrix * matrix_stride + rows * row_stride + columns
        gl.store(address, result, (rows < work.m) & (columns < work.n))
    else:
        total = gl.convert_layout(total, zeros(ROWS, COLUMNS).type.layout, assert_trivial=True)
        rows, columns = indices(total, top, start + offset)
        n, stride = even(work.n), even(work.residual_stride)
        result = finish(total, ending, rows, columns, work.m, n, stride, ACTIVATION)
        # Strips take turns at two buffers.
        buffer = staging[0].index(2 * group + offset // STRIP % 2)
        tma.store_wait(1)
        barrier()
        flat(buffer).store(result.to(out.dtype))
        hopper.fence_async_shared()
        barrier()
        send(out, [matrix, top, start + offset], buffer)


@gluon.jit
def ring(descriptor, COUNT: gl.constexpr):
    box: gl.constexpr = descriptor.block_type.shape
    return gl.allocate_shared_memory(
        descriptor.dtype, [COUNT, 1, box[1], box[2]], descriptor.layout
    )


@gluon.jit
def barriers(STAGES: gl.constexpr, ARRIVALS: gl.constexpr):
    made = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(STAGES):
        mbarrier.init(made.index(stage), count=ARRIVALS)
    return made


@gluon.jit(do_not_specialize=["windows", "b", "out", "work"])
def hopper_product(
    a,
    windows,
    b,
    bs,
    out,
    sums,
    ending,
    work,
    GROUPS: gl.constexpr,
    WIDTHS: gl.constexpr,
    STAGES: gl.constexpr,
    B_BY_ROWS: gl.constexpr,
    IS_ALIGNED: gl.constexpr,
    ACTIVATION: gl.constexpr,
):
    """`a` is a descriptor, or with `windows` the address of their images.

    `b` is an address, and `bs` has its descriptor for each piece of a tile.
    """
    if work.prefetched > 0:
        prefetch_share(b, work.prefetched)
    GATHERS: gl.constexpr = windows is not None
    if GATHERS:
        gl.static_assert(bs[0].block_type.shape[2] == 64 and not B_BY_ROWS)
        a_ring = gl.allocate_shared_memory(bs[0].dtype, [STAGES * GROUPS, 1, 64, 64], bs[0].layout)
    else:
        a_ring = ring(a, STAGES * GROUPS)
    b_rings = (ring(bs[0], STAGES), ring(bs[1], STAGES)) if WIDTHS[1] else (ring(bs[0], STAGES),)
    staging = (ring(out, 2 * GROUPS),) if IS_ALIGNED else ()
    LOADERS: gl.constexpr = hopper_windows.WARPS if GATHERS else 1
    # One thread announces the copy engine's bytes, and each that gathers arrives for its own.
    full, empty = barriers(STAGES, 1 + GATHERS * LOADERS * 32), barriers(STAGES, GROUPS)
    hopper.fence_async_shared()

    WIDTH: gl.constexpr = WIDTHS[0] + WIDTHS[1]
    sources, rings = (a, windows, bs), (a_ring, b_rings, full, empty, work)
    shared = a_ring, b_rings, full, empty, staging, work, out, sums, ending
    if GROUPS == 1:
        gl.warp_specialize(
            [
                (multiply_tiles, (shared, gl.to_tensor(0), WIDTHS, B_BY_ROWS, ACTIVATION, GATHERS)),
                (load_tiles, (sources, rings, WIDTH, B_BY_ROWS)),
            ],
            [LOADERS],
            [72 if GATHERS else 24],
        )
    elif GROUPS == 2:
        gl.warp_specialize(
            [
                (multiply_tiles, (shared, gl.to_tensor(0), WIDTHS, B_BY_ROWS, ACTIVATION, GATHERS)),
                (multiply_tiles, (shared, gl.to_tensor(1), WIDTHS, B_BY_ROWS, ACTIVATION, GATHERS)),
                (load_tiles, (sources, rings, WIDTH, B_BY_ROWS)),
            ],
            [4, LOADERS],
            [216, 72] if GATHERS else [232, 40],
        )
    else:
        gl.warp_specialize(
            [
                (multiply_tiles, (shared, gl.to_tensor(0), WIDTHS, B_BY_ROWS, ACTIVATION, GATHERS)),
                (multiply_tiles, (shared, gl.to_tensor(1), WIDTHS, B_BY_ROWS, ACTIVATION, GATHERS)),
                (multiply_tiles, (shared, gl.to_tensor(2), WIDTHS, B_BY_ROWS, ACTIVATION, GATHERS)),
                (load_tiles, (sources, rings, WIDTH, B_BY_ROWS)),
            ],
            [4, 4, LOADERS],
            [144, 144, 80] if GATHERS else [160, 160, 32],
        )
    gdc_launch_dependents()
