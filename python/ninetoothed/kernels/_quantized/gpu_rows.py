"""A few rows by a quantised weight on the GPU, at the speed of its memory.

Each thread takes half a block at a time. It rounds the 16 inputs that meet it to 16 bits, so that
one instruction multiplies two of them by two codes. Every tensor has one element for each thread,
and tuples hold the rest, so that nothing has to move between threads.
"""

# Triton's tuples grow while a kernel is compiled.
# mypy: disable-error-code="assignment, misc"

import triton
import triton.language as tl

from ninetoothed.kernels._quantized.ending import finish
from ninetoothed.kernels._steps import PREFETCH

_PREFETCH = tl.constexpr(PREFETCH)
_WORDS_IN_A_LINE = tl.constexpr(32)


@triton.jit
def instruction(TEXT: tl.constexpr, operands):
    constraints: tl.constexpr = "=r" + ",r" * len(operands)
    return tl.inline_asm_elementwise(TEXT, constraints, operands, tl.int32, True, 1)


@triton.jit
def add_products(total, values, codes):
    """Four values of 16 bits, in two words, by the four signed bytes of `codes`."""
    total = instruction("dp2a.lo.s32.s32 $0, $1, $2, $3;", (values[0], codes, total))
    return instruction("dp2a.hi.s32.s32 $0, $1, $2, $3;", (values[1], codes, total))


@triton.jit
def columns_of(block):
    """A tuple of them."""
    if block.shape[1] == 2:
        return tl.split(block)
    else:
        even, odd = tl.split(tl.reshape(block, (block.shape[0], block.shape[1] // 2, 2)))
        even, odd, columns = columns_of(even), columns_of(odd), ()
        for i in tl.static_range(len(even)):
            columns += (even[i], odd[i])
        return columns


@triton.jit
def side_by_side(columns):
    if len(columns) == 1:
        return columns[0]
    else:
        return tl.join(side_by_side(columns[0::2]), side_by_side(columns[1::2]))


@triton.jit
def from_first_of_two(values, is_second):
    pairs = tl.reshape(tl.where(is_second == 0, values, 0), (values.shape[0] // 2, 2))
    return tl.reshape(tl.broadcast_to(tl.sum(pairs, 1, keep_dims=True), pairs.shape), values.shape)


@triton.jit
def inputs_of(row, block, is_second, k, BITS: tl.constexpr):
    """The 16 that meet a thread's codes. In q4_0, the last 8 meet their high halves."""
    VECTOR: tl.constexpr = 128 // row.dtype.element_ty.primitive_bitwidth
    values = ()
    for j in tl.static_range(0, 16, VECTOR):
        first = block * 32 + is_second * 2 * BITS + (j if BITS == 8 else j // 8 * 16 + j % 8)
        columns = first[:, None] + tl.arange(0, VECTOR)
        values += columns_of(tl.load(row + columns, columns < k, 0).to(tl.float32))
    return values


@triton.jit
def rounded(values):
    """A unit, and words that each hold two values as multiples of it. NaN reaches the unit."""
    largest = tl.full(values[0].shape, 2.0**-110, tl.float32)
    for i in tl.static_range(len(values)):
        largest = tl.maximum(largest, tl.abs(values[i]), tl.PropagateNan.ALL)
    unit = largest * (1 / 32767)
    inverse = instruction("rcp.approx.ftz.f32 $0, $1;", (unit,)).to(tl.float32, bitcast=True)
    words = ()
    for i in tl.static_range(0, len(values), 2):
        # In a sum with this number, the last bit is worth 1.
        both = values[i] * inverse + 1.5 * 2**23, values[i + 1] * inverse + 1.5 * 2**23
        words += (instruction("prmt.b32 $0, $1, $2, 0x5410;", both),)
    return unit, words


@triton.jit
def half_block(words, shift, is_second, BITS: tl.constexpr):
    """Its scale, and four words of codes. They begin two bytes after bit `shift` of the words."""
    codes = ()
    for j in tl.static_range(BITS // 2):
        codes += (
            instruction("shf.r.clamp.b32 $0, $1, $2, $3;", (words[j], words[j + 1], shift + 16)),
        )
    if BITS == 4:
        low: tl.constexpr = 0x0F0F0F0F
        codes = codes[0] & low, codes[1] & low, codes[0] >> 4 & low, codes[1] >> 4 & low
    scale = from_first_of_two(words[0] >> shift, is_second).to(tl.int16)
    return scale.to(tl.float16, bitcast=True).to(tl.float32), codes


@triton.jit(do_not_specialize=["weight", "ending", "m", "n", "blocks", "weight_stride", "early"])
def multiply_rows(
    input, weight, ending, m, n, k, blocks, weight_stride, input_stride, early,
    M: tl.constexpr, N: tl.constexpr, THREADS: tl.constexpr,
    BITS: tl.constexpr, ACTIVATION: tl.constexpr,
):  # fmt: skip
    """`M` rows by `N` of the weight, which is given as words. Its rows have pairs of blocks.

    While the last kernel still runs, it prefetches up to `early` words: a line for each thread.
    """
    groups = 1 if M == 1 else tl.cdiv(m, M)
    first_row, first_output = tl.program_id(0) % groups * M, tl.program_id(0) // groups * N
    threads = tl.arange(0, THREADS)
    lines = threads * _WORDS_IN_A_LINE
    is_wanted = lines < tl.minimum(early, (n - first_output) * weight_stride)
    operands = (weight + first_output * weight_stride + lines).to(tl.int64), is_wanted.to(tl.int32)
    tl.inline_asm_elementwise(_PREFETCH, "=r,l,r", operands, tl.int32, False, 1)

    is_second = threads % 2
    totals = (tl.zeros((THREADS,), tl.float32),) * (M * N)
    for start in range(0, blocks, THREADS // 2):
        block = start + threads // 2
        # The two bytes before a thread's codes. For a block's first thread, they are the scale.
        pair = tl.minimum(block, blocks - 1) * (1 + 2 * BITS) + is_second * BITS
        # All loads come first, since none can be moved past the exchange of a scale.
        place, words = weight + pair // 2, ()
        for i in tl.static_range(N):
            offset = tl.minimum(first_output + i, n - 1) * weight_stride
            own = ()
            for j in tl.static_range(BITS // 2 + 1):
                own += (tl.load(place + offset + j),)
            words += (own,)
        inputs = ()
        for row in tl.static_range(M):
            source = input + tl.minimum(first_row + row, m - 1) * input_stride
            inputs += (inputs_of(source, block, is_second, k, BITS),)

        earlier, totals = totals, ()
        for row in tl.static_range(M):
            unit, values = rounded(inputs[row])
            excess = tl.zeros((THREADS,), tl.int32)
            if BITS == 4:
                minus_eights = tl.full((), -0x07070708, tl.int32)
                for j in tl.static_range(4):
                    excess = add_products(excess, values[2 * j : 2 * j + 2], minus_eights)
            for i in tl.static_range(N):
                scale, codes = half_block(words[i], pair % 2 * 16, is_second, BITS)
                part = excess
                for j in tl.static_range(4):
                    part = add_products(part, values[2 * j : 2 * j + 2], codes[j])
                totals += (earlier[row * N + i] + part.to(tl.float32) * (scale * unit),)
    total = tl.sum(tl.reshape(side_by_side(totals), (THREADS, M * N)), 0)
    places = tl.arange(0, M * N)
    finish(total, ending, first_row + places // N, first_output + places % N, m, n, ACTIVATION)
