"""Programs that find their own work, and index whole arrays through `source`."""

from typing import NamedTuple

import ninetoothed.language as ntl
from ninetoothed.kernels._steps import PREFETCH


class Tiles(NamedTuple):
    """The sizes of a kernel that works on parts of the keys, and of the one that merges them."""

    rows: int
    keys: int
    warps: int = 4
    stages: int = 3
    merged: int = 32
    merging_warps: int = 4


def share(tensor, count):
    """`count` programs, each of which may use all of the tensor."""
    return tensor.tile((1,) * tensor.ndim).flatten().expand((count,)) if tensor.ndim else tensor


def head_and_item(heads, on_cpu):
    """The program's head, and which of that head's items of work it has.

    A GPU runs neighbouring programs at once, so they should read neighbouring memory. A thread runs
    them one after another, so they should read the same.
    """
    program, items = ntl.program_id(0), ntl.num_programs(0) // heads
    return (program // items, program % items) if on_cpu else (program % heads, program // heads)


def blocks_of_part(blocks, part, parts, on_cpu):
    """The first block of a part, the step to its next, and how many it has.

    A thread reads one stretch fastest. A GPU's parts take the blocks in turn, so that each can
    start before it knows how many there are.
    """
    count = ntl.cdiv(blocks - part, parts)
    return (
        (part * (blocks // parts) + min(part, blocks % parts), 1, count)
        if on_cpu
        else (part, parts, count)
    )


def prefetch(array, offsets, is_wanted):
    """Into a GPU's L2 cache. At the top of a kernel, it runs before the last kernel has ended."""
    inputs = (array.source.data_ptr() + offsets).to(ntl.int64), is_wanted.to(ntl.int32)
    ntl.inline_asm_elementwise(PREFETCH, "=r,l,r", inputs, ntl.int32, False, 1)


def prefetch_rows(array, batch, head, first, count):
    source, per_row = array.source, max(128 // count, 1)
    row, piece = divmod(ntl.arange(0, count * per_row), per_row)
    start = batch * source.stride(0) + head * source.stride(1)
    offsets = start + (first + row) * source.stride(2) + piece * (source.shape[3] // per_row)
    prefetch(array, offsets, first + row < source.shape[2])


def prefetch_all(array):
    """Of a small array of indices. The programs share the work."""
    offsets = (ntl.program_id(0) + ntl.arange(0, 128) * ntl.num_programs(0)) * 32
    prefetch(array, offsets, 0 <= offsets < array.source.shape[0] * array.source.stride(0))
