"""Random convolutions in Triton's language, with calls of any strides, for the CPU's optimiser."""

import math
import random

import numpy as np

from support.cpu_products import DTYPES
from support.random_triton import Call
from support.triton_sources import triton_source

_NUMBERS = (
    "channels height width side rows columns step gap first shift far along_c along_y along_x"
)

# Windows start at `first`. Coordinates and their limits have `shift` added, so that sums may wrap.
_BODY = """
m = tl.program_id(0) * {pixels} + tl.arange(0, {pixels}).to(tl.int64)[:, None]
n = tl.arange(0, 16).to(tl.int64)[None, :]
depth = channels * side * side
total = tl.zeros(({pixels}, 16), tl.{total})
for start in range(0, depth, {depth}):
    k = start + tl.arange(0, {depth}).to(tl.int64)
    c, tap = {digits}
    y = first + m // columns * step + (tap // side * gap)[None, :]
    x = first + m % columns * step + (tap % side * gap)[None, :]
    inside = (y + shift >= shift) & (y + shift < height + shift) & (x * far > -1) & (x < width)
    inside &= (m < rows * columns) & (k < depth)[None, :] & ({extra})
    address = image + y * along_y + x * {along_x} + (c * {along_c})[None, :]
    weights = tl.load(filters + n * depth + k[:, None], (k < depth)[:, None], other=0)
    total += tl.dot(tl.load(address, inside, other=0), weights, out_dtype=tl.{total})
tl.store(out + {place}, total, m < rows * columns)
"""


class RandomWindows:
    def __init__(self, seed):
        self.random = draw = random.Random(seed)
        self.dtype = ("fp32", "bf16", "fp32", "i8", "fp16", "fp64")[seed % 6]
        self.total = {"i8": "int32", "fp64": "float64"}.get(self.dtype, "float32")
        self.pixels, self.is_last = draw.choice((16, 64, 128)), draw.random() < 0.5
        first = "k // (side * side), k % (side * side)"
        body = _BODY.format(
            pixels=self.pixels,
            depth=draw.choice((32, 64, 128)),
            total=self.total,
            digits="k % channels, k // channels" if self.is_last else first,
            extra=draw.choice(("m >= 0", "m % 23 > 1", "(k % 41 > 2)[None, :]")),
            along_x="along_x" if self.is_last else draw.choice(("along_x", "1")),
            along_c=1 if self.is_last else "along_c",
            place="m * 16 + n" if self.is_last else "m + n * rows * columns",
        )
        self.is_dense = "x * 1 " in body
        total = {"int32": "i32"}.get(self.total, self.total.replace("float", "fp"))
        arrays = f"image: *{self.dtype}, filters: *{self.dtype}, out: *{total}"
        numbers = (f"{name}: i64" for name in _NUMBERS.split())
        self.source = triton_source(", ".join((arrays, *numbers)), body)

    def call(self):
        draw = self.random
        sizes = channels, height, width = (
            draw.choice((1, 3, 40)),
            draw.randint(1, 6),
            draw.randint(1, 90),
        )
        side, step, gap, first = (
            draw.randint(1, 3),
            draw.randint(1, 3),
            draw.randint(1, 2),
            -draw.randint(0, 2),
        )
        rows, columns = (-(-size // step) + 1 for size in (height, width))
        strides, stride = [0] * 3, 1
        for position, dimension in enumerate((0, 2, 1) if self.is_last else (2, 1, 0)):
            is_fixed = position == 0 and (self.is_last or self.is_dense)
            strides[dimension] = stride * (1 if is_fixed else draw.choice((1, 1, 1, 2, -1, 0)))
            stride = max(abs(strides[dimension]), stride) * sizes[dimension]
        ends = [stride * (size - 1) for stride, size in zip(strides, sizes, strict=True)]
        before = -sum(min(end, 0) for end in ends)
        generator = np.random.default_rng(draw.getrandbits(32))
        image, filters = (
            generator.integers(-3, 4, count).astype(DTYPES[self.dtype])
            for count in (sum(map(abs, ends)) + 1, 16 * channels * side * side)
        )
        out = np.full(rows * columns * 16, 77, self.total)
        shift = draw.choice((0, 0, 0, 2**40, -(2**63), 2**63 - 1 - height))
        numbers = *sizes, side, rows, columns, step, gap, first, shift, draw.choice((1, 1, 2**31))
        arguments = [(0, before * image.itemsize), (1, 0), (2, 0)]
        arguments += ((None, each) for each in (*numbers, *strides))
        buffers = [each.view(np.uint8) for each in (image, filters, out)]
        return Call(buffers, arguments, (math.ceil(rows * columns / self.pixels), 1, 1))
