"""The job of a group of four warps: the online softmax of its 64 queries of each tile."""

import math

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

from ninetoothed.kernels._attention.hopper.rings import (
    BLOCK,
    PIECE,
    ROWS,
    piece_of,
    read,
    release,
    take,
)
from ninetoothed.kernels._gluon import barrier, send

_LOG2_E = gl.constexpr(math.log2(math.e))
_LOWEST = gl.constexpr(-3.0e38)
_HUGE = gl.constexpr(2.0**26)


@gluon.constexpr_function
def product_layout(width):
    return gl.NVMMADistributedLayout([3, 0], [4, 1], [16, width, 16])


@gluon.jit
def multiply(targets, shared, scale, PAGED: gl.constexpr, GROUP: gl.constexpr):
    query_ring, key_ring, value_ring, turns, board, _asked = shared
    GROUPS: gl.constexpr = turns.shape[0]
    WIDTH: gl.constexpr = key_ring[0].shape[4]
    EACH_ROW: gl.constexpr = gl.SliceLayout(1, product_layout(BLOCK))
    OPERAND: gl.constexpr = gl.DotOperandLayout(0, product_layout(WIDTH), 2)
    rate = gl.where(scale == 0, 1.0, gl.abs(scale)) * _LOG2_E

    lap, count, tile = 0, 0, read(board, 0)
    while tile[0] > 0:
        blocks, batch, head, _key_head, first, end, reach, key_length, _offset, slot = tile
        first += GROUP * ROWS
        seen = gl.minimum(first + reach + gl.arange(0, ROWS, EACH_ROW), key_length)
        whole_blocks = gl.maximum(gl.minimum(first + reach, key_length), 0) // BLOCK
        queries = take(query_ring, lap * GROUPS + GROUP)
        if scale <= 0:
            # The largest score must give the largest power, so the sign goes into the queries.
            publish(queries, queries.load(product_layout(WIDTH)) * gl.where(scale < 0, -1.0, 0.0))

        pending = start_scores(queries, take(key_ring, count), turns, count, GROUP)
        mbarrier.arrive(turns.index((GROUP + 1) % GROUPS))
        scores = hopper.warpgroup_mma_wait(0, deps=[pending])
        release(key_ring, count)
        if whole_blocks < blocks:
            scores = hide(scores, seen - (blocks - 1) * BLOCK)
        largest = gl.max(scores, 1)
        powers = exponentiate(scores, largest, rate)
        weight = gl.sum(powers, 1)
        total = gl.zeros([ROWS, WIDTH], gl.float32, product_layout(WIDTH))
        if PAGED:
            clear_unused(value_ring, count, key_length - (blocks - 1) * BLOCK)

        # A turn multiplies this block's keys and the last one's values.
        unmasked = gl.minimum(whole_blocks, blocks - 1)
        for MASKED in gl.static_range(1, -1, -1):
            for turn in range(blocks - 1 - unmasked if MASKED else unmasked):
                operand = gl.convert_layout(powers.to(queries.dtype), OPERAND)
                keys, values = take(key_ring, count + 1), take(value_ring, count)
                pending = start_scores(queries, keys, turns, count + 1, GROUP)
                growing = hopper.warpgroup_mma(operand, values, total, is_async=True)
                mbarrier.arrive(turns.index((GROUP + 1) % GROUPS))

                scores = hopper.warpgroup_mma_wait(1, deps=[pending])
                release(key_ring, count + 1)
                if MASKED:
                    scores = hide(scores, seen - (blocks - 2 - turn) * BLOCK)
                old_shift, largest = (
                    shift_for(largest, rate)[0],
                    gl.maximum(largest, gl.max(scores, 1)),
                )
                powers = exponentiate(scores, largest, rate)
                decay = gl.exp2(old_shift - shift_for(largest, rate)[0])
                weight = weight * decay + gl.sum(powers, 1)

                total, operand = hopper.warpgroup_mma_wait(0, deps=[growing, operand])
                release(value_ring, count)
                total, count = scale_rows(total, decay), count + 1

        release(query_ring, lap * GROUPS + GROUP)
        operand = gl.convert_layout(powers.to(queries.dtype), OPERAND)
        growing = hopper.warpgroup_mma(operand, take(value_ring, count), total, is_async=True)
        lap += 1
        tile = read(board, lap)
        weight *= rounding_of_top(largest, rate, queries)
        total, operand = hopper.warpgroup_mma_wait(0, deps=[growing, operand])
        release(value_ring, count)
        count += 1
        if GROUPS == 1:
            store_part(targets, total, weight, shift_for(largest, rate)[0], head, first, end, slot)
        else:
            store_tile(targets, finish(total, weight), batch, head, first, end, PAGED, GROUP)
    tma.store_wait(0)


@gluon.jit
def start_scores(queries, keys, turns, count, GROUP: gl.constexpr):
    """Once it is this group's turn. The first group need not wait for its first."""
    mbarrier.wait(turns.index(GROUP), (count & 1) ^ (1 if GROUP == 0 else 0))
    zeros = gl.zeros([ROWS, BLOCK], gl.float32, product_layout(BLOCK))
    return hopper.warpgroup_mma(queries, keys.permute((1, 0)), zeros, use_acc=False, is_async=True)


@gluon.jit
def hide(scores, seen):
    """Only the first `seen` scores of each row count."""
    columns = gl.arange(0, BLOCK, gl.SliceLayout(0, scores.type.layout))
    return gl.where(columns[None, :] < seen[:, None], scores, float("-inf"))


@gluon.jit
def shift_for(largest, rate):
    """A power is 2 ** (rate * score - shift). Gives each row's shift and rate.

    That is one fused multiply-add, so the top score's exponent is the rounding error of the shift.
    Where that could overflow, the scores have errors as large, and the rate becomes a power of two.
    """
    round_bits = (rate.to(gl.int32, bitcast=True) + 0x7FFFFF) & 0x7F800000
    round_rate = round_bits.to(gl.float32, bitcast=True)
    rates = gl.where(gl.abs(largest * rate) < _HUGE, rate, round_rate)
    return gl.maximum(largest * rates, _LOWEST), rates


@gluon.jit
def exponentiate(scores, largest, rate):
    shift, rates = shift_for(largest, rate)
    return gl.exp2(scores * rates[:, None] - shift[:, None])


@gluon.jit
def rounding_of_top(largest, rate, like):
    """The values were multiplied by rounded powers. For huge scores the top one is not 1, and the
    weight must be rounded alike, so that a key that outweighs all others gives just its value."""
    shift, rates = shift_for(largest, rate)
    power = gl.exp2(gl.fma(largest, rates, -shift))
    return gl.where(gl.abs(shift) < _HUGE, power.to(like.dtype).to(gl.float32) / power, 1.0)


@gluon.jit
def scale_rows(total, factors):
    return total * gl.convert_layout(factors, gl.SliceLayout(1, total.type.layout))[:, None]


@gluon.jit
def publish(buffer, values):
    """Stores to shared memory what the tensor cores or the copy engine will read."""
    buffer.store(values.to(buffer.dtype))
    hopper.fence_async_shared()
    barrier()


@gluon.jit
def clear_unused(value_ring, count, used):
    """The rest of a sequence's last page may hold NaN. Each group stores the same zeros there."""
    if used > 0 and used < BLOCK and used % PIECE != 0:
        SPREAD: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
        is_used = gl.arange(0, PIECE, gl.SliceLayout(1, SPREAD)) < used % PIECE
        values = take(value_ring, count)
        WIDTH: gl.constexpr = values.shape[1]
        for column in gl.static_range(0, WIDTH, 64):
            piece = piece_of(values, used // PIECE, column, PIECE).reshape([PIECE, 64])
            publish(piece, gl.where(is_used[:, None], piece.load(SPREAD), 0.0))


@gluon.jit
def finish(total, weight):
    return scale_rows(total, 1 / gl.where(weight == 0, 1.0, weight))


@gluon.jit
def store_tile(targets, values, batch, head, first, end, PAGED: gl.constexpr, GROUP: gl.constexpr):
    outputs, results, output = targets
    # The copy engine would also store the rows after `end`, which are another sequence's.
    if PAGED and first + ROWS > end:
        store_rows(output, values, head, first, end)
    else:
        result = results.index(GROUP)
        tma.store_wait(0)
        publish(result.reshape(values.shape), values)
        send(outputs, [0 if PAGED else batch, head, first, 0], result)


@gluon.jit
def store_part(targets, total, weight, shift, token, first, end, slot):
    output, totals, measures, slots = targets
    if slot < 0:
        store_rows(output, finish(total, weight), token, first, end)
    else:
        store_rows(totals, total, slot, first, end)
        rows = first + gl.arange(0, ROWS, weight.type.layout)
        gl.store(measures + 2 * (rows * slots + slot), weight, rows < end)
        gl.store(measures + 2 * (rows * slots + slot) + 1, shift, rows < end)


@gluon.jit
def store_rows(target, values, matrix, first, end):
    """To the rows from `first` to `end` of one matrix of an array."""
    array, row_stride, matrix_stride, width = target
    WIDTH: gl.constexpr = values.shape[1]
    rows = first + gl.arange(0, ROWS, gl.SliceLayout(1, values.type.layout))[:, None]
    columns = gl.arange(0, WIDTH, gl.SliceLayout(0, values.type.layout))[None, :]
    starts = array + rows.to(gl.int64) * row_stride + matrix.to(gl.int64) * matrix_stride
    gl.store(starts + columns, values.to(array.dtype.element_ty), (rows < end) & (columns < width))
