"""The kernel behind `sum`. The order of its additions depends only on the sizes."""

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def sum_kernel(  # type: ignore[no-untyped-def]
    input,
    output,
    length,
    kept,
    part_tiles,
    parts,
    outer_stride,
    length_stride,
    kept_stride,
    divisor,
    LENGTH_BLOCK: tl.constexpr,
    KEPT_BLOCK: tl.constexpr,
    TOTAL: tl.constexpr,
):
    """From (outer, length, kept) to (outer, parts, kept): each part has a program of its own."""
    blocks = tl.cdiv(kept, KEPT_BLOCK)
    row = tl.program_id(0) // blocks
    columns = tl.program_id(0) % blocks * KEPT_BLOCK + tl.arange(0, KEPT_BLOCK)
    steps = tl.arange(0, LENGTH_BLOCK)[:, None]
    start = input + row // parts * outer_stride + columns[None, :] * kept_stride
    is_kept = columns[None, :] < kept
    first, whole_tiles = row % parts * part_tiles, length // LENGTH_BLOCK
    total = tl.zeros((LENGTH_BLOCK, KEPT_BLOCK), TOTAL)
    # Whole tiles need no mask along the sum, and so can be read with wide loads.
    for tile in range(first, tl.minimum(first + part_tiles, whole_tiles)):
        places = tile * LENGTH_BLOCK + steps
        total += tl.load(start + places * length_stride, is_kept, other=0).to(TOTAL)
    if row % parts == parts - 1:
        rest = whole_tiles * LENGTH_BLOCK + steps
        inside = is_kept & (rest < length)
        total += tl.load(start + rest * length_stride, inside, other=0).to(TOTAL)
    result = tl.sum(total, 0)
    if divisor is not None:
        # Rounded first, as if the sum had been stored and then divided.
        rounded = result.to(output.dtype.element_ty).to(tl.float32)
        result = tl.div_rn(rounded, tl.full((KEPT_BLOCK,), divisor, tl.float32))
    tl.store(output + row * kept + columns, result, columns < kept)
