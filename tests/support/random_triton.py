"""Random Triton kernels and calls whose results are the same, bit for bit, in any valid order.

Sums and products of matrices see only small whole numbers, and no store hits an element twice.
"""

import random
import re
from dataclasses import dataclass

import numpy as np

from support.triton_sources import triton_source

HELPERS = """
@triton.jit
def whole(x):
    return tl.floor(tl.minimum(tl.maximum(x * 3, -8.0), 8.0)) + 0.0

@triton.jit
def number(x):
    return tl.where(x == x, x, 7.0)

@triton.jit
def unflatten(index, rank, size, stride, other_stride):
    offset = index * 0
    for _ in range(1, rank):
        quotient = index // size
        offset += (index - quotient * size) * stride
        index, size, stride = quotient, size * 0 + 1000000, other_stride
    return offset + index * stride

@triton.jit
def sum_and_max(a, b, c, d):
    return a + c, tl.maximum(b, d)
"""

DTYPES = {"fp32": "f4", "fp16": "f2", "bf16": "u2", "fp64": "f8", "i32": "i4", "i8": "i1"}
UNARY = (
    "-{0}",
    "tl.abs({0})",
    "tl.exp({0})",
    "tl.log({0})",
    "tl.erf({0})",
    "tl.sqrt({0})",
    "libdevice.tanh({0})",
    "{0}.to(tl.float16).to(tl.float32)",
    "({0}.to(tl.bfloat16) * 3).to(tl.float32)",
    "({0}.to(tl.float64) * 1.1).to(tl.float32)",
    "(({0} * 9).to(tl.int32) % 5).to(tl.float32)",
    "{0} + rows",
    "{0} * (columns % 3)",
    "tl.where(columns <= rows, {0}, -1.5)",
    "tl.where(columns == rows + shift, 2.5, {0})",
    "tl.where(inside, {0}, 0.0)",
    "{0} + tl.minimum(columns, n - 3)",
    "tl.reshape(tl.trans({0}), (M, N))",
    "tl.flip(number({0}), 1)",
    "tl.sort(number({0}))",
)
BINARY = (
    "{0} + {1}",
    "{0} - {1}",
    "{0} * {1}",
    "{0} / {1}",
    "tl.maximum({0}, {1})",
    "tl.where({0} < {1}, {0}, 0.5)",
    "{0} - tl.max({1} + 0.0, AXIS, keep_dims=True)",
    "{0} + tl.min({1} + 0.0, AXIS, keep_dims=True)",
    "{0} * tl.sum(whole({1}), AXIS, keep_dims=True)",
    "{0} + tl.sum(whole({1}))",
    "{0} * tl.sum(tl.where(inside, whole({1}), 0.0), AXIS, keep_dims=True)",
    "{0} - tl.max(tl.where(inside, tl.exp({1}), 1.5), AXIS, keep_dims=True)",
    "{1} + tl.min(tl.where(inside & ({0} > 0), {1} + 0.0, 9.0), AXIS, keep_dims=True)",
    "{0} + tl.argmax(whole({1}), AXIS, keep_dims=True)",
    "{0} + tl.reduce((whole({1}), whole({0})), AXIS, sum_and_max, keep_dims=True)[0]",
    "{0} + tl.cumsum(whole({1}), AXIS)",
    "tl.gather({0}, (whole({1}).to(tl.int32) + columns.to(tl.int32)) & (N - 1), 1)",
)
SQUARE = (
    "{0} + tl.trans({1})",
    "whole({0}) + tl.dot(whole({1}), whole({0}))",
    "tl.dot(tl.trans(whole({0})), tl.trans(whole({1})))",
)


NARROW_PRODUCTS = {
    "bf16": "tl.dot(whole({0}).to(tl.bfloat16), whole({1}).to(tl.bfloat16))",
    "i8": "tl.dot((whole({0}) * 15).to(tl.int8), (whole({1}) * 15).to(tl.int8)).to(tl.float32)",
}


@dataclass
class Call:
    buffers: list[np.ndarray]
    """Of bytes, and no longer than the accesses need."""
    arguments: list[tuple[int | None, int]]
    """A buffer and an offset into it, or None and a number."""
    grid: tuple[int, int, int]


class RandomKernel:
    def __init__(self, seed, product=None):
        """With a key of `NARROW_PRODUCTS`, it ends in such a product."""
        self.product = product
        self.random = random.Random(seed)
        self.shape = self.random.choice([(1, 256), (1, 64), (4, 64), (16, 16), (32, 32), (32, 2)])
        if product:
            self.shape = self.random.choice([(32, 32), (64, 64)])
        common = self.random.choice(list(DTYPES))
        self.dtypes = [self.random.choice([common, common, *DTYPES][:5]) for _ in range(4)]
        kinds = ["dense", "dense", "rows", "transposed", "strided", "reversed", "flat", "halves"]
        kinds += ["looped"]
        self.layouts = [self.random.choice(kinds) for _ in range(4)]
        if self.random.random() < 0.5:
            self.layouts[2], self.dtypes[2] = self.layouts[0], self.dtypes[0]
        self.layouts[1] = self.random.choice([self.layouts[1], "row", "column", "pairs"])
        self.values = []
        self.source = self._write()

    def _address(self, array):
        flat = "(rows * n + columns)"
        offset = {
            "dense": flat,
            "rows": "rows * r# + columns",
            "transposed": "rows + columns * c#",
            "strided": "rows * r# + columns * c#",
            "reversed": "rows * n - columns",
            "flat": f"{flat} // n * r# + {flat} % n * c#",
            "looped": f"unflatten({flat}.to(tl.int64), 2 + shift, n, c#, r#.to(tl.int64))",
            "halves": f"{flat} // n * r# + {flat} % n",
            "row": "rows * 0 + columns",
            "column": "rows + columns * 0",
            "pairs": "rows * n + columns // 2",
        }[self.layouts[array]]
        return f"p{array} + ({offset.replace('#', str(array))})"

    def _mask(self):
        extras = ["", "", "", " & (columns >= shift)", " & (columns % 2 == 0)", " & (shift > 1)"]
        return "inside" + self.random.choice(
            [*extras, f" & ({self._value()} > 0)"][: 6 + bool(self.values)]
        )

    def _value(self):
        return self.random.choice(self.values[-4:] or ["0"])

    def _expression(self):
        choices = UNARY + BINARY * 2 + SQUARE * 4 * (self.shape[0] == self.shape[1])
        text = self.random.choice(choices).replace("AXIS", self.random.choice("011"))
        return text.format(self._value(), self._value())

    def _load(self):
        array = self.random.randrange(3)
        other = self.random.choice(
            ["0", "1", "-3"] + ['float("-inf")'] * ("f" in self.dtypes[array])
        )
        return f"tl.load({self._address(array)}, {self._mask()}, other={other}).to(tl.float32)"

    def _store(self, array):
        return f"tl.store({self._address(array)}, number({self._value()}), {self._mask()})"

    def _define(self, expression):
        self.values.append(f"v{len(self.values)}")
        return f"{self.values[-1]} = {expression}"

    def _statements(self, count, may_nest):
        for _ in range(count):
            draw = self.random.random()
            if draw < 0.2:
                yield self._define(self._load())
            elif draw < 0.3:
                yield self._store(2)
            elif draw < 0.42 and may_nest:
                yield from self._control()
            else:
                yield self._define(self._expression())

    def _control(self):
        first, second = self._value(), self._value()
        head = self.random.choice(
            ["for _ in range(shift):"] * 2 + ["if shift > 1:", "while step < shift:"]
        )
        outer = list(self.values)
        body = list(self._statements(self.random.randint(1, 3), may_nest=False))
        update = self.random.choice([first, self._value(), self._expression()])
        body += [f"{first}, {second} = {self._expression()}, {update}", "step += 1"]
        self.values = outer
        yield head
        yield from (f"    {line}" for line in body)
        yield self._define(f"number({first}) - number({second})")

    def _write(self):
        wide = self.random.choice(["", ".to(tl.int64)"])
        lines = [
            f"M: tl.constexpr = {self.shape[0]}",
            f"N: tl.constexpr = {self.shape[1]}",
            f"rows = (tl.program_id(0){wide} * M + tl.arange(0, M){wide})[:, None]",
            f"columns = (tl.program_id(1){wide} * N + tl.arange(0, N){wide})[None, :]",
            "inside = (rows < m) & (columns < n)",
            "step = 0",
            self._define(self._load()),
            self._define(self._load()),
            *self._statements(self.random.randint(1, 7), may_nest=True),
        ]
        if self.product:
            operands = (
                self.random.choice(["{}", "tl.trans({})"]).format(self._value()) for _ in "ab"
            )
            lines.append(self._define(NARROW_PRODUCTS[self.product].format(*operands)))
        # Whatever nothing else has used goes into the result, so that no statement is dead.
        text = "\n".join(lines)
        unused = [name for name in self.values[:-1] if len(re.findall(rf"\b{name}\b", text)) == 1]
        result = " + ".join(f"number({name})" for name in [*unused, self.values[-1]])
        address = self._address(self.random.choice([2, 2, 3]))
        lines.append(f"tl.store({address}, number({result} + 1), inside)")
        arrays = (f"p{i}: *{dtype}, r{i}: i32, c{i}: i64" for i, dtype in enumerate(self.dtypes))
        signature = f"{', '.join(arrays)}, m: i32, n: i32, shift: i32"
        return triton_source(signature, "\n".join(lines), HELPERS, exact_arithmetic=True)

    def _strides(self, layout, m, n):
        gap = self.random.randrange(3)
        if layout in ("strided", "flat", "looped"):
            options = [(n + gap, 1), (1, m + gap), (2 * n, 2), (-n, -1), (n, -1)]
            return self.random.choice(options)
        return {
            "rows": (n + gap, 1),
            "halves": (2 * n, 1),
            "transposed": (1, m + gap),
            "reversed": (n, -1),
            "row": (0, 1),
            "column": (1, 0),
        }.get(layout, (n, 1))

    def call(self):
        m, n = (self.random.choice([size, self.random.randint(1, 2 * size)]) for size in self.shape)
        generator = np.random.default_rng(self.random.getrandbits(32))
        buffers, arguments = [], []
        for array, (layout, dtype) in enumerate(zip(self.layouts, self.dtypes, strict=True)):
            strides = self._strides(layout, m, n)
            ends = [stride * (size - 1) for stride, size in zip(strides, (m, n), strict=True)]
            before, after = -sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)
            data = generator.standard_normal(before + after + 1) * (9 if dtype[0] == "i" else 1)
            data = data.astype("f4").view("u4") >> 16 if dtype == "bf16" else data
            data = data.astype(DTYPES[dtype])
            buffers.append(data.view(np.uint8))
            place = (array, before * data.itemsize)
            # The first output may be the first input, or lie across it.
            if array == 2 and dtype == self.dtypes[0] and self.random.random() < 0.7:
                shift = self.random.choice([0, 0, 1, 17]) * data.itemsize
                buffers[0] = np.resize(buffers[0], max(buffers[0].size, data.nbytes + shift))
                place = (0, place[1] + shift)
            arguments += [place, *((None, stride) for stride in strides)]
        arguments += [(None, m), (None, n), (None, self.random.randrange(4))]
        return Call(buffers, arguments, (-(-m // self.shape[0]), -(-n // self.shape[1]), 1))
