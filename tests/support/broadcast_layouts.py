"""Layouts just inside and just outside the guards of each element-wise tiling.

A layout is a shape, strides and an offset, in elements from an aligned address. A case has one for
the output and one for each of two inputs.
"""

import numpy as np


def dense(*shape, offset=0, order=None, pitch=None):
    """`order` lists the axes from the slowest, and `pitch` is the distance between two rows."""
    strides, stride = [0] * len(shape), 1
    for position, axis in enumerate(reversed(order or range(len(shape)))):
        strides[axis] = stride
        stride *= pitch if pitch and position == 0 else shape[axis]
    return shape, tuple(strides), offset


def _with(shape, other, **options):
    return dense(*shape), dense(*shape), dense(*other, **options)


def _shifted(count, *offsets):
    return tuple(dense(count, offset=offset) for offset in offsets)


def _high_rank(rank):
    shape = (2,) * (rank - 1) + (3,)
    return _with(shape, [size if axis % 2 else 1 for axis, size in enumerate(shape)])


def _cases():
    yield "one element", "flat", _with((), ())
    yield "less than a block", "flat", _shifted(37, 1, 2, 3)
    yield "whole blocks", "flat", _with((4, 4096), (4, 4096))
    yield "a ragged end", "flat", _with((3, 5001), (3, 5001))
    yield "misaligned alike", "flat", _shifted(20000, 3, 3, 3)
    yield "all transposed", "flat", (dense(90, 130, order=(1, 0)),) * 3
    yield "all reversed", "flat", (((10001,), (-1,), 10000),) * 3
    for offsets in ((0, 1, 1), (0, 0, 7), (5, 2, 0), (0, 4, 9), (1, 14, 11)):
        yield f"offsets {offsets}", "shifted", _shifted(16384 + 3 * offsets[0], *offsets)
    yield "a row", "stretched", _with((70, 272), (272,))
    yield "a column", "stretched", _with((70, 272), (70, 1))
    yield "a column of odd rows", "stretched", _with((999, 17), (999, 1))
    yield "one value", "stretched", _with((5003, 3), ())
    yield "channels", "stretched", _with((3, 40, 11, 11), (40, 1, 1))
    yield "an outer product", "stretched", (dense(99, 160), dense(99, 1), dense(160))
    yield "four axes", "stretched", _with((3, 5, 7, 160), (5, 1, 160))
    halves = (dense(70, 144, pitch=288, offset=offset) for offset in (0, 144))
    yield "halves", "stretched", (dense(70, 144, pitch=160), *halves)
    for tiling, shape in (("aligned transposed", (144, 80)), ("transposed", (131, 77))):
        crossed = dense(*shape, order=(1, 0))
        yield f"{shape} transposed", tiling, (dense(*shape), dense(*shape), crossed)
        yield f"{shape} into a transpose", tiling, (crossed, dense(*shape), dense(*shape))
        yield f"{shape} and a column", tiling, (dense(*shape), crossed, dense(shape[0], 1))
        yield f"{shape} and a row", tiling, (dense(*shape), dense(shape[1]), crossed)
        yield f"{shape} and one value", tiling, (dense(*shape), crossed, dense(offset=1))
    batch = (2, 48, 3, 80)
    yield "permuted", "aligned transposed", _with(batch, batch, order=(2, 0, 3, 1))
    yield "transposed, misaligned", "transposed", _with((96, 96), (96, 96), order=(1, 0), offset=1)
    yield "short rows", "gathered", _with((5000, 3), (3,))
    yield "a column of short rows", "gathered", _with((5000, 3, 2), (5000, 1, 2))
    yield "an odd row", "gathered", _with((70, 257), (257,))
    yield "a misaligned row", "gathered", _with((70, 272), (272,), offset=1)
    yield "an odd pitch", "gathered", (dense(70, 256, pitch=259), dense(70, 256), dense(256))
    yield "steps", "gathered", (((9000,), (3,), 0), ((9000,), (-2,), 18000), dense(9000))
    yield "a narrow transpose", "gathered", _with((3, 4001), (3, 4001), order=(1, 0))
    yield "six axes", "stretched", _with((3, 4, 3, 4, 5, 16), (4, 1, 4, 1, 16))
    yield "six short axes", "gathered", _with((7, 4, 3, 4, 5, 3), (4, 1, 4, 1, 3))
    yield "eight axes", "stretched", _with((2, 3) * 3 + (5, 16), (3, 1, 3, 1, 3, 1, 16))
    yield "seven short axes", "gathered", _high_rank(7)
    for rank in (9, 16):
        yield f"{rank} axes", "general", _high_rank(rank)


CASES = list(_cases())
"""A name, the GPU's tiling for it if the dtypes are alike and of 2 bytes, and the layouts."""


def extent(layout):
    """How many elements a buffer needs, with room to catch a stray write."""
    shape, strides, offset = layout
    return offset + sum(max((n - 1) * s, 0) for n, s in zip(shape, strides, strict=True)) + 65


def view(buffer, layout):
    shape, strides, offset = layout
    size = buffer.itemsize
    return np.ndarray(shape, buffer.dtype, buffer, offset * size, [size * s for s in strides])


def aligned_copy(values):
    memory = np.empty(values.nbytes + 256, "uint8")
    start = -memory.ctypes.data % 256
    copy = memory[start : start + values.nbytes].view(values.dtype)
    copy[:] = values
    return copy
