"""Many rows by a quantised weight on the GPU, which is decoded for the tensor cores.

A block has 18 or 34 bytes, so the weight is read in *pairs* of bytes: one for the scale, and then
8 or 16 of codes.
"""

import triton
import triton.language as tl

from ninetoothed.kernels._quantized.ending import finish

# Nothing gains from knowing that these are round, and a call in which one is not would be refused.
_UNHINTED = ["weight", "sums", "ending", "m", "n", "blocks", "parts", "weight_stride"]


@triton.jit
def field(pairs, BYTE: tl.constexpr, HALF: tl.constexpr, BITS: tl.constexpr):
    """A code plus `excess(HALF, BITS)`, as a float.

    Converting an integer is slow. This puts its bits in a float's mantissa, in one instruction.
    """
    mask: tl.constexpr = 0x7F8000 if BITS == 8 else 0x78000 << 4 * HALF
    exponent: tl.constexpr = 0x43C00000 if BITS == 8 else 0x41800000 if HALF else 0x43800000
    bits = pairs.to(tl.uint16, bitcast=True).to(tl.int32) << (15 - 8 * BYTE)
    operands = bits, tl.full((), mask, tl.int32), tl.full((), exponent, tl.int32)
    instruction: tl.constexpr = "lop3.b32 $0, $1, $2, $3, 0x6a;"  # a & b ^ c
    return tl.inline_asm_elementwise(instruction, "=r,r,r,r", operands, tl.float32, True, 1)


@triton.jit
def excess(HALF: tl.constexpr, BITS: tl.constexpr):
    return 384.0 if BITS == 8 else 24.0 if HALF else 264.0


@triton.jit
def decode_half(pairs, scales, dtype: tl.constexpr, HALF: tl.constexpr, BITS: tl.constexpr):
    offsets = -excess(HALF, BITS) * scales
    first = field(pairs, 0, HALF, BITS) * scales + offsets
    second = field(pairs, 1, HALF, BITS) * scales + offsets
    return tl.join(first.to(dtype), second.to(dtype))


@triton.jit
def decode(starts, blocks, dtype: tl.constexpr, BITS: tl.constexpr):
    """These blocks of the rows that start there."""
    places = starts[:, None, None] + (blocks * (1 + 2 * BITS))[None, :, None]
    scales = tl.load(places).to(tl.float16, bitcast=True).to(tl.float32)
    pairs = tl.load(places + 1 + tl.arange(0, 2 * BITS))
    values = decode_half(pairs, scales, dtype, 0, BITS)
    if BITS == 4:
        values = tl.join(values, decode_half(pairs, scales, dtype, 1, BITS))
        values = tl.permute(values, (0, 1, 4, 2, 3))
    return tl.reshape(values, (starts.shape[0], blocks.shape[0] * 32))


@triton.jit(do_not_specialize=_UNHINTED)
def multiply_tiles(
    input, weight, sums, m, n, k, blocks, weight_stride, input_stride,
    M: tl.constexpr, N: tl.constexpr, BLOCKS: tl.constexpr, BITS: tl.constexpr,
):  # fmt: skip
    """There are at most `M` rows. The second axis of the grid shares out the depth."""
    rows = tl.arange(0, M)[None, :]
    outputs = tl.program_id(0) * N + tl.arange(0, N)
    starts = weight + tl.minimum(outputs, n - 1) * weight_stride
    part = tl.program_id(1)
    total = tl.zeros((N, M), tl.float32)
    for start in range(part * BLOCKS, blocks, tl.num_programs(1) * BLOCKS):
        depth = start * 32 + tl.arange(0, BLOCKS * 32)[:, None]
        values = tl.load(input + rows * input_stride + depth, (rows < m) & (depth < k), 0)
        numbers = tl.minimum(start + tl.arange(0, BLOCKS), blocks - 1)
        total = tl.dot(decode(starts, numbers, values.dtype, BITS), values, total)
    outputs = outputs[:, None]
    tl.store(sums + (part * m + rows) * n + outputs, total, (rows < m) & (outputs < n))


@triton.jit(do_not_specialize=_UNHINTED)
def add_parts(sums, ending, m, n, parts, ACTIVATION: tl.constexpr):
    row, columns = tl.program_id(1), tl.program_id(0) * 256 + tl.arange(0, 256)
    total = tl.zeros((256,), tl.float32)
    for first in range(0, parts, 4):
        for i in tl.static_range(4):
            places = sums + ((first + i) * m + row) * n + columns
            total += tl.load(places, (columns < n) & (first + i < parts), 0)
    finish(total, ending, row, columns, m, n, ACTIVATION)


@triton.jit(do_not_specialize=_UNHINTED)
def decode_weight(
    weight, decoded, n, k, blocks, weight_stride,
    N: tl.constexpr, BLOCKS: tl.constexpr, BITS: tl.constexpr,
):  # fmt: skip
    rows, start = tl.program_id(0) * N + tl.arange(0, N), tl.program_id(1) * BLOCKS
    starts = weight + tl.minimum(rows, n - 1) * weight_stride
    numbers = tl.minimum(start + tl.arange(0, BLOCKS), blocks - 1)
    values = decode(starts, numbers, decoded.dtype.element_ty, BITS)
    rows, columns = rows[:, None], start * 32 + tl.arange(0, BLOCKS * 32)
    tl.store(decoded + rows * k + columns, values, (rows < n) & (columns < k))
