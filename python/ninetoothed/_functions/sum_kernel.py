"""The kernel behind `sum`. The order of its additions depends only on the sizes."""

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def sum_kernel(  # type: ignore[no-untyped-def]
    input,
    output,
    length,
    kept,
    part_length,
    parts,
    outer_stride,
    length_stride,
    kept_stride,
    LENGTH_BLOCK: tl.constexpr,
    KEPT_BLOCK: tl.constexpr,
    TOTAL: tl.constexpr,
):
    """From (outer, length, kept) to (outer, parts, kept): each part has a program of its own."""
    blocks = tl.cdiv(kept, KEPT_BLOCK)
    row = tl.program_id(0) // blocks
    columns = tl.program_id(0) % blocks * KEPT_BLOCK + tl.arange(0, KEPT_BLOCK)
    first = row % parts * part_length
    count = tl.minimum(part_length, length - first)
    steps = tl.arange(0, LENGTH_BLOCK)[:, None]
    start = input + row // parts * outer_stride + first * length_stride
    total = tl.zeros((LENGTH_BLOCK, KEPT_BLOCK), TOTAL)
    for done in range(0, count, LENGTH_BLOCK):
        offsets = (done + steps) * length_stride + columns[None, :] * kept_stride
        inside = (done + steps < count) & (columns[None, :] < kept)
        total += tl.load(start + offsets, inside, other=0).to(TOTAL)
    tl.store(output + row * kept + columns, tl.sum(total, 0), columns < kept)
