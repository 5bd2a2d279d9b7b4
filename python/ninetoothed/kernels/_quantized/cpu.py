"""Quantised weights on the CPU.

The input is rounded to int8, and multiplied by panels of the weight, whose layout `pack_weight`
describes. Each lane then works on a row of the weight of its own, and the compiler finds the
processor's instruction for four products of bytes. A weight that is not packed is packed a panel
at a time, unless the input has too few rows to pay for that.
"""

from typing import Any

import triton
import triton.language as tl

import ninetoothed
from ninetoothed.kernels._quantized.ending import ending_of, finish
from ninetoothed.kernels._quantized.layer import Layer
from ninetoothed.kernels._steps import least

_FEW_ROWS = 3
_TILE_ROWS = tl.constexpr(8)
# A program's rows of the input stay in the second cache while panels go by.
_GROUP_ROWS = 128
_GROUP_ROWS_TO_PACK_FOR = 1024
_WEIGHT_ROWS = 16
# A core reads memory a third faster from several places at once than from one.
_STREAMS = tl.constexpr(4)
# Of one program, so that a thread that is done can take over programs of a slower one.
_MOST_PANELS = 48

# A rounded block of the input has its 32 codes, its scale, and what the weights' offset adds.
_ROUNDED = tl.constexpr(40)


def multiply(layer: Layer) -> None:
    m, k = layer.input.shape
    # `multiply_q4_rows` needs four blocks.
    if layer.is_packed or m > _FEW_ROWS or (layer.bits == 4 and k <= 96):
        _by_panels(layer)
    else:
        _by_rows(layer)


def _by_rows(layer: Layer) -> None:
    input, (m, k), n = layer.input, layer.input.shape, layer.output.shape[1]
    blocks, grid = triton.cdiv(k, 32), (m, triton.cdiv(n, _WEIGHT_ROWS))
    shared = layer.weight, ending_of(layer), m, n, blocks, layer.weight.stride(0)
    if layer.bits == 8:
        multiply_q8_rows[grid](input, *shared, k, input.stride(0), _WEIGHT_ROWS, layer.activation)
    else:
        rounded = ninetoothed.empty((m, triton.cdiv(blocks, 4) * 256), ninetoothed.int8)
        round_for_q4_rows[(m,)](input, rounded, k, blocks, input.stride(0))
        multiply_q4_rows[grid](rounded, *shared, _WEIGHT_ROWS, layer.activation)


def _by_panels(layer: Layer) -> None:
    (m, k), n, weight = layer.input.shape, layer.output.shape[1], layer.weight
    blocks, panels = triton.cdiv(k, 32), triton.cdiv(n, 32)
    rounded = ninetoothed.empty((m, blocks * _ROUNDED.value), ninetoothed.int8)
    offset = 1 << (layer.bits - 1)
    round_rows[(m,)](layer.input, rounded, k, blocks, layer.input.stride(0), offset)
    processors = ninetoothed.device_properties().processors
    shared = ending_of(layer), m, n, blocks, weight.stride(0)
    if layer.is_packed and m <= _FEW_ROWS:
        programs = least(processors * triton.cdiv(panels, processors * _MOST_PANELS), panels)
        multiply_streams[(programs,)](rounded, weight, *shared, layer.bits, layer.activation)
        return
    group, room, workers = _GROUP_ROWS, None, panels
    if not layer.is_packed:
        group, workers = _GROUP_ROWS_TO_PACK_FOR, processors
        shape = (triton.cdiv(m, group) * workers, 32 * weight.shape[1])
        room = ninetoothed.empty(shape, ninetoothed.uint8)
    multiply_panels[workers, triton.cdiv(m, group)](
        rounded, weight, room, *shared, group, layer.bits, layer.activation
    )


def pack(weight: Any, output: Any, bits: int) -> None:
    n, blocks = weight.shape[0], weight.shape[1] // (2 + 4 * bits)
    strides = weight.stride(0), output.stride(0)
    pack_panels[(output.shape[0],)](weight, output, n, blocks, *strides, bits)


@triton.jit
def as_pointer(address, dtype: tl.constexpr):
    return address.to(tl.pointer_type(dtype))


@triton.jit
def round_block(row, block, end):
    """Its codes and its scale."""
    columns = block * 32 + tl.arange(0, 32)
    values = tl.load(row + columns, columns < end, 0).to(tl.float32)
    # As an integer, NaN is the largest of all, and so it reaches the output through the scale.
    largest = tl.max(values.to(tl.int32, bitcast=True) & 0x7FFFFFFF)
    # At 2 ** -90 or more, it never makes a subnormal product, which is very slow.
    scale = tl.maximum(largest, 37 << 23).to(tl.float32, bitcast=True) * (1 / 127)
    # In a sum with this number, the last bit is worth 1.
    return (values * (1 / scale) + 1.5 * 2**23).to(tl.int32, bitcast=True) - 0x4B400000, scale


@triton.jit
def round_rows(input, rounded, k, blocks, input_stride, offset):
    row = tl.program_id(0).to(tl.int64)
    for block in range(blocks.to(tl.int64)):
        codes, scale = round_block(input + row * input_stride, block, k)
        excess = tl.sum(codes) * offset
        target = rounded + (row * blocks + block) * _ROUNDED
        tl.store(target + tl.arange(0, 32), codes.to(tl.int8))
        tl.store(as_pointer(target + 32, tl.float32), scale)
        tl.store(as_pointer(target + 36, tl.int32), -excess)


@triton.jit
def pack_panel(weight, target, panel, n, blocks, weight_stride, BITS: tl.constexpr):
    SIZE: tl.constexpr = 2 + 4 * BITS
    lanes, words = tl.arange(0, 32), tl.arange(0, BITS)[:, None]
    rows = panel * 32 + lanes
    for block in range(blocks.to(tl.int64)):
        source, start = weight + rows * weight_stride + block * SIZE, target + block * 32 * SIZE
        scales = tl.load(as_pointer(source, tl.int16), rows < n, 0)
        codes = tl.load(as_pointer(source + 2, tl.int32) + words, rows < n, 0)
        if BITS == 8:
            codes ^= -0x7F7F7F80  # The top bit of each byte.
        tl.store(as_pointer(start, tl.int16) + lanes, scales)
        tl.store(as_pointer(start + 64, tl.int32) + words * 32 + lanes, codes)


@triton.jit
def pack_panels(weight, output, n, blocks, weight_stride, output_stride, BITS: tl.constexpr):
    panel = tl.program_id(0).to(tl.int64)
    pack_panel(weight, output + panel * output_stride, panel, n, blocks, weight_stride, BITS)


@triton.jit
def panel_product(rounded, panel, blocks, BITS: tl.constexpr):
    """Several rows by one panel, or one row by several panels. Both are columns of pointers.

    The axes are (row or panel, lane, depth).
    """
    lanes, depth = tl.arange(0, 32)[None, :], tl.arange(0, 32)[None, None, :]
    byte = depth % (4 * BITS)
    total = tl.zeros((rounded.shape[0] * panel.shape[0], 32), tl.float32)
    for block in range(blocks.to(tl.int64)):
        left, right = rounded + block * _ROUNDED, panel + block * 32 * (2 + 4 * BITS)
        codes = tl.load((right + 64 + lanes * 4)[:, :, None] + (byte // 4 * 128 + byte % 4))
        codes = codes.to(tl.int32)
        if BITS == 4:
            codes = codes >> depth // 16 * 4 & 15
        sums = tl.sum(codes * tl.load(left[:, :, None] + depth).to(tl.int32), 2)
        sums += tl.load(as_pointer(left + 36, tl.int32))
        scales = tl.load(as_pointer(right, tl.float16) + lanes).to(tl.float32)
        total += sums.to(tl.float32) * (scales * tl.load(as_pointer(left + 32, tl.float32)))
    return total


@triton.jit
def multiply_panels(
    rounded, weight, room, ending, m, n, blocks, weight_stride,
    GROUP: tl.constexpr, BITS: tl.constexpr, ACTIVATION: tl.constexpr,
):  # fmt: skip
    """If there is `room`, the weight is not packed, and each program has a panel's worth there."""
    worker, workers = tl.program_id(0).to(tl.int64), tl.num_programs(0)
    group = tl.program_id(1).to(tl.int64)
    for number in range(worker, tl.cdiv(n, 32), workers):
        if room is None:
            panel = weight + number * weight_stride
        else:
            panel = room + (group * workers + worker) * blocks * 32 * (2 + 4 * BITS)
            pack_panel(weight, panel, number, n, blocks, weight_stride, BITS)
        columns = number * 32 + tl.arange(0, 32)[None, :]
        for first in range(group * GROUP, tl.minimum((group + 1) * GROUP, m), _TILE_ROWS):
            rows = first + tl.arange(0, _TILE_ROWS)[:, None]
            starts = rounded + tl.minimum(rows, m - 1) * blocks * _ROUNDED
            total = panel_product(starts, panel[None, None], blocks, BITS)
            finish(total, ending, rows, columns, m, n, ACTIVATION)


@triton.jit
def multiply_streams(
    rounded, weight, ending, m, n, blocks, weight_stride,
    BITS: tl.constexpr, ACTIVATION: tl.constexpr,
):  # fmt: skip
    """For few rows. A program has a share of the panels, and reads its parts side by side."""
    program, panels = tl.program_id(0).to(tl.int64), tl.cdiv(n, 32)
    first = program * panels // tl.num_programs(0)
    end = (program + 1) * panels // tl.num_programs(0)
    turns = tl.cdiv(end - first, _STREAMS)
    for turn in range(turns):
        numbers = first + tl.arange(0, _STREAMS)[:, None] * turns + turn
        # A stream that has run out reads along with the first, and stores nothing.
        starts = weight + tl.where(numbers < end, numbers, first + turn) * weight_stride
        columns = numbers * 32 + tl.arange(0, 32)[None, :]
        for row in range(m.to(tl.int64)):
            left = rounded + row * blocks * _ROUNDED
            total = panel_product(left[None, None], starts, blocks, BITS)
            finish(total, ending, row, columns, m, tl.minimum(end * 32, n), ACTIVATION)


@triton.jit
def multiply_q8_rows(
    input, weight, ending, m, n, blocks, weight_stride, k, input_stride,
    ROWS: tl.constexpr, ACTIVATION: tl.constexpr,
):  # fmt: skip
    """One row of the input, as it is, by some rows of a weight that is not packed."""
    row = tl.program_id(0).to(tl.int64)
    outputs = tl.program_id(1).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    places = tl.arange(0, 32)
    total = tl.zeros((ROWS,), tl.float32)
    for block in range(blocks.to(tl.int64)):
        start, columns = weight + outputs * weight_stride + block * 34, block * 32 + places
        scales = tl.load(as_pointer(start, tl.float16), outputs < n, 0).to(tl.float32)
        codes = tl.load(start[:, None] + 2 + places, outputs[:, None] < n, 0).to(tl.int8)
        values = tl.load(input + row * input_stride + columns, columns < k, 0).to(tl.float32)
        total += tl.sum(codes.to(tl.float32) * values, 1) * scales
    finish(total, ending, row, outputs, m, n, ACTIVATION)


@triton.jit
def round_for_q4_rows(input, rounded, k, blocks, input_stride):
    """Each turn of `multiply_q4_rows` gets four vectors, with four lanes for each of its blocks.

    They are the first 16 codes, the other 16, the scale, and what the weights' offset adds.
    """
    row, turns = tl.program_id(0).to(tl.int64), tl.cdiv(blocks, 4)
    places, lanes = tl.arange(0, 32), tl.arange(0, 4)
    for place in range(4 * turns):
        # The last turn goes back so as to end with the row. What it meets again counts as zeros.
        block = tl.minimum(place // 4 * 4, blocks - 4) + place % 4
        end = tl.where(block >= place // 4 * 4, k, 0)
        codes, scale = round_block(input + row * input_stride, block.to(tl.int64), end)
        excess = tl.sum(codes) * 2
        target = rounded + (row * turns + place // 4) * 256 + place % 4 * 16
        tl.store(target + (places // 16 * 64 + places % 16), codes.to(tl.int8))
        tl.store(as_pointer(target + 128, tl.float32) + lanes, scale)
        tl.store(as_pointer(target + 192, tl.int32) + lanes, -excess)


@triton.jit
def multiply_q4_rows(
    rounded, weight, ending, m, n, blocks, weight_stride,
    ROWS: tl.constexpr, ACTIVATION: tl.constexpr,
):  # fmt: skip
    """As floats, 4-bit codes would be slower than memory. Here a lane takes four bytes of them."""
    row, turns = tl.program_id(0).to(tl.int64), tl.cdiv(blocks, 4).to(tl.int64)
    outputs = tl.program_id(1).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    starts = weight + tl.minimum(outputs, n - 1)[:, None] * weight_stride
    lanes, bytes = tl.arange(0, 16), tl.arange(0, 4)
    total = tl.zeros((ROWS, 16), tl.float32)
    for turn in range(turns):
        left = rounded + (row * turns + turn) * 256 + lanes * 4
        right = starts + tl.minimum(turn * 4, blocks - 4) * 18 + lanes // 4 * 18
        codes = tl.load((right + lanes % 4 * 4)[:, :, None] + 2 + bytes).to(tl.int32)
        first, second = tl.load(left[:, None] + bytes), tl.load(left[:, None] + 64 + bytes)
        sums = tl.sum((codes & 15) * first.to(tl.int32) + (codes >> 4) * second.to(tl.int32), 2)
        sums += tl.load(as_pointer(left + 192, tl.int32))
        scales = tl.load(as_pointer(right, tl.float16)).to(tl.float32)
        total += sums.to(tl.float32) * (scales * tl.load(as_pointer(left + 128, tl.float32)))
    finish(tl.sum(total, 1), ending, row, outputs, m, n, ACTIVATION)
