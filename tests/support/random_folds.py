"""Random kernels that unpack weights and gather totals in a loop, as `RandomKernel` gives others.

All their numbers are small and whole, so any order of a sum gives the same bits.
"""

import random

import numpy as np

from support.random_triton import Call
from support.triton_sources import triton_source

DTYPES = {"u8": "u1", "i8": "i1", "bf16": "u2", "fp16": "f2", "fp32": "f4", "i32": "i4"}

# Where an element lies, by its row `r`, its column `c` and its turn. NumPy evaluates them too.
ALONG_ROWS = (
    *["c"] * 4,
    *("c // 2", "c >> 1", "c // 8", "2 * c + 1", "3 * c", "c // 3", "k - 1 - c", "c ^ 1"),
    *("c // 32 * 34 + 2 + c % 32", "c // 32 * 18 + 2 + (c & 15)", "(c + shift) // 4"),
)
WEIGHTS = (
    *(f"r * pitch + ({each})" for each in ALONG_ROWS),
    *("(r * k + c) // 2", "c * m + r", "c * m + r", "c // 8 * m + r", "c * m + r // 2"),
)
VECTORS = ("c", "c", "c", "2 * c", "c + 1", "c % 16")
SCALES = ("r", "c // 32", "r * 7 + c // 16", "c // 128 * m + r", "r + c // group", "r + turn")
BYTE_STEPS = (
    *("{0} & 15", "{0} >> 4", "{0} - 8", "{0} ^ 85", "{0} * 3", "{0} << 4", "{0} | 3"),
    *("{0}.to(tl.int8)", "{0}.to(tl.uint8)", "{0} >> (c % 2 * 4).to({0}.dtype)", "{0} + {0}"),
    *("{0}.to(tl.int32) >> c % 2 * 4 & 15", "tl.where(c % 2 == 0, {0} & 15, {0} >> 4)"),
)
MASKS = (
    *["c < k"] * 3,
    *("places < k - start", "c <= k - 1", "(c < k) & (c >= shift)", "(c < k) & (turn < 3)"),
    *("(c < k) & (places < 24)", "c // 2 < k // 2", "(c < k) & (shift > 0)"),
)
# The start of a total, its step, and what is stored of it.
TOTALS = (
    ("tl.zeros((M, N), tl.float32)", "total += {0}", "tl.sum(total, 1)[:, None]"),
    ("tl.zeros((M, N), tl.float32)", "total += w * x + {0} * 2", "tl.sum(total, 1)[:, None]"),
    ("tl.zeros((M, N), tl.float32)", "total = tl.fma({0}, 2.0, total)", "tl.sum(total)"),
    ("tl.full((M, N), 1, tl.float32)", "total += {0}", "tl.sum(total, 0)[None, :]"),
    ("tl.zeros((M, N), tl.float32)", "total += {0}; total += x", "total"),
    ("tl.zeros((M,), tl.float32)", "total += tl.sum({0}, 1)", "total[:, None]"),
    ("tl.zeros((M, 1), tl.float32)", "total += tl.sum({0}, 1)[:, None] * factor", "total"),
    ("tl.zeros((M,), tl.float32)", "total += tl.sum({0}, 1) - tl.sum(w, 1)", "total[:, None]"),
    ("tl.zeros((M,), tl.float32)", "total += tl.max({0}, 1)", "total[:, None]"),
    ("0.0", "total += tl.sum(tl.sum({0}, 1)) + turn", "total"),
    ("0.0", "total += tl.sum(tl.sum(tl.reshape({0}, (M * N // 16, 16)), 1) * 3)", "total"),
    (
        "tl.full((M, N), -9, tl.float32)",
        "total = tl.maximum(total, {0})",
        "tl.max(total, 1)[:, None]",
    ),
    ("tl.full((M, N), float('nan'), tl.float32)", "total = tl.minimum({0}, total)", "total"),
    ("tl.zeros((M, N), tl.int32)", "total ^= {0}.to(tl.int32)", "tl.xor_sum(total, 1)[:, None]"),
    ("tl.zeros((M, N), tl.int64)", "total += {0}.to(tl.int64) * c", "tl.sum(total, 1)[:, None]"),
    ("tl.zeros((M, N), tl.float32)", "total = {0}", "total"),
)
FIELDS = ("{0}", "{0}", "{0} & 15", "{0} >> 4", "{0} >> 2 & 3", "{0} & 127", "({0} & 15) - 8")


class RandomFold:
    def __init__(self, seed):
        self.random = random.Random(seed)
        choose = self.random.choice
        self.dtypes = [choose(["u8", "i8", *DTYPES]), choose(["fp32", "fp32", "bf16"]), "fp16"]
        self.places = [choose(WEIGHTS), choose(VECTORS), choose(SCALES)]
        is_across = "* m" in self.places[0]
        self.shape = choose([16, 32, 64] if is_across else [1, 1, 4, 8]), 16 << choose(range(5))
        self.is_whole = False
        """Whether nothing is masked, so that sizes must be multiples of the block's."""
        lines = self._byte_dots() if seed % 4 == 3 else self._products()
        wide = choose(["", ".to(tl.int64)"])
        lines = [
            f"M: tl.constexpr = {self.shape[0]}",
            f"N: tl.constexpr = {self.shape[1]}",
            f"r = (tl.program_id(0){wide} * M + tl.arange(0, M))[:, None]",
            f"places = tl.arange(0, N){wide}[None, :]",
            *lines,
            "tl.store(out + r * N + places, result.to(tl.float32) + 0.0)",
        ]
        arrays = ", ".join(f"p{i}: *{dtype}" for i, dtype in enumerate(self.dtypes))
        numbers = ", ".join(f"{name}: i32" for name in ("m", "k", "pitch", "shift", "group"))
        self.source = triton_source(
            f"{arrays}, out: *fp32, {numbers}",
            "\n".join(lines),
            exact_arithmetic=self.random.random() < 0.2,
        )

    def _load(self, array, mask, other=0):
        place = self.places[array]
        if " r" in f" {place}".replace("(", " "):
            mask = f"({mask}) & (r < m)"
        return f"tl.load(p{array} + ({place}){' + 0 * c' * ('c' not in place)}, {mask}, {other})"

    def _products(self):
        choose = self.random.choice
        mask, (start, step, result) = choose(MASKS), choose(TOTALS)
        body = [f"w = {self._load(0, mask, choose([0, 0, 3]))}"]
        for _ in range(choose(range(4)) if self.dtypes[0] in ("u8", "i8") else 0):
            body.append(f"w = {choose(BYTE_STEPS).format('w')}")
            if "int32" in body[-1]:
                break
        scale = choose(["1", "1", self._load(2, "c < k"), "tl.where(c < k - 40, 2, -1)"])
        body += [
            "w = w.to(tl.float32)",
            f"x = {self._load(1, choose([mask, 'c < k']), choose([0, 0, 1]))}.to(tl.float32)",
            "factor = tl.load(p2 + r + turn, r < m, 0).to(tl.float32)",
            f"term = w * x * {scale}",
            step.format("term"),
        ]
        loop = choose(
            [
                ["for start in range(0, k, N):", "turn = start // N", "c = start + places"],
                ["for turn in range(tl.cdiv(k, N)):", "start = turn * N", "c = start + places"],
                ["for start in range(N, k, N):", "turn = start // N", "c = start + places"],
                ["for turn in range(tl.cdiv(k, N)):", "start += N", "c += N"],
                ["if shift < 9:", "turn = 0", "start = 0", "c = places"],
            ]
        )
        return [
            *(f"total = {start}", "start = -N", "c = places - N", loop[0]),
            *(f"    {line}" for line in loop[1:] + body),
            f"result = {result}",
        ]

    def _byte_dots(self):
        """Each lane has a few bytes of its own, and each row of the input a run of them."""
        choose = self.random.choice
        self.shape, self.is_whole = (choose([1, 2, 8]), choose([16, 32])), True
        self.dtypes[:2] = choose(["u8", "u8", "i8"]), choose(["i8", "i8", "u8"])
        depth = choose([4, 8, 32])
        byte = choose(["d // 4 * 4 * N + d % 4"] * 3 + ["d % 4", "d // 2 * 4 * N + d % 2"])
        self.places = [
            f"c * {depth} + {2 * depth * self.shape[1]}",
            f"r * pitch + c + {depth}",
            "c",
        ]
        mask = choose(["None", "None", "lanes < 30 - 7 * shift", "d < 30"])
        w = f"tl.load(p0 + start * {depth} + lanes * 4 + ({byte}), {mask}{', 5' * ('<' in mask)})"
        x = f"tl.load(p1 + r[:, :, None] * pitch + start + {choose(['d', 'd', '(d ^ 1)'])})"
        w, x = (choose(FIELDS).format(each + choose(["", ".to(tl.int32)"])) for each in (w, x))
        return [
            f"lanes, d = places[:, :, None], tl.arange(0, {depth})[None, None, :]",
            "result = tl.zeros((M, N), tl.float32)",
            "for start in range(0, k, N):",
            f"    sums = tl.sum(({w}).to(tl.int32) * ({x}).to(tl.int32), 2) + shift",
            "    result += (sums % 1021).to(tl.float32) * tl.load(p2 + start + places)",
        ]

    def call(self):
        choose, (rows, block) = self.random.choice, self.shape
        m = choose([rows, rows, self.random.randint(1, 2 * rows)])
        k = choose([0, block, 3 * block, 96, 576, *self.random.sample(range(1, 700), 2)])
        if self.random.random() < 0.04 and rows <= 8 and not self.is_whole:
            k += 16384
        if self.is_whole:
            m, k = -(-m // rows) * rows, -(-k // block) * block
        numbers = {"m": m, "k": k, "pitch": 3 * k + choose([20, 21]), "shift": choose([0, 0, 1, 4])}
        numbers["group"] = choose([1, 32, 48, 64, 1000])
        generator = np.random.default_rng(self.random.getrandbits(32))
        indices = {"r": np.arange(m)[:, None], "c": np.arange(k), "turn": k // block}
        buffers = []
        for array, (place, dtype) in enumerate(zip(self.places, self.dtypes, strict=True)):
            count = int(np.max(eval(place, numbers | indices), initial=0)) + 1
            count = max(count, m + k // block + 1) if array == 2 else count
            largest = 128 if dtype in ("u8", "i8") else 3
            data = generator.integers(-largest, largest + 1, count)
            data = data.astype("f4").view("u4") >> 16 if dtype == "bf16" else data
            buffers.append(data.astype(DTYPES[dtype]).view(np.uint8))
        programs = -(-m // rows)
        buffers.append(np.full(programs * rows * block * 4, 0xAB, np.uint8))
        arguments = [*((i, 0) for i in range(4)), *((None, each) for each in numbers.values())]
        return Call(buffers, arguments, (programs, 1, 1))
