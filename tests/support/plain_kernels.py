"""Plain Triton kernels, written as Triton's users write them."""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from ninetoothed import Symbol, Tensor, float32, int32
from support import plain_helpers
from support.plain_helpers import twice as doubled

SHIFT = tl.constexpr(0.5)


@triton.jit
def bend(x):
    return libdevice.tanh(x) + SHIFT


@triton.jit
def mixed(
    x, bias, gain, out, count, n, BLOCK: tl.constexpr, THEN: tl.constexpr, KIND: tl.constexpr
):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if tl.program_id(0) * BLOCK >= n:
        return
    values = tl.load(x + offsets, offsets < n)
    if bias is not None:
        values += tl.load(bias)
    values = THEN(plain_helpers.bend(bend(values.to(KIND).to(tl.float32))))
    tl.store(out + offsets, gain * values, offsets < n)
    tl.atomic_add(count, 1)


def premake_mixed(ndim):
    def launch(kernel, x, gain, out, count):
        assert x.shape == out.shape
        grid = lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]) + 2,)  # noqa: E731
        kernel[grid](x, None, gain, out, count, x.numel(), THEN=doubled, num_warps=2)

    x, out = (Tensor(ndim, dtype=float32) for _ in range(2))
    return launch, (x, Tensor(0, dtype=float32), out, Tensor((1,), dtype=int32))


@triton.autotune([triton.Config({"TILE": 16}, num_warps=1), triton.Config({"TILE": 32})], ["m"])
@triton.heuristics({"EVEN": lambda arguments: arguments["k"] % arguments["TILE"] == 0})
@triton.jit
def bmm(a, b, c, m, n, k, a_0, a_1, a_2, b_0, b_1, b_2, TILE: tl.constexpr, EVEN: tl.constexpr):
    steps, batch = tl.arange(0, TILE), tl.program_id(2)
    rows, columns = tl.program_id(0) * TILE + steps, tl.program_id(1) * TILE + steps
    a += batch * a_0 + (rows % m)[:, None] * a_1 + steps[None, :] * a_2
    b += batch * b_0 + steps[:, None] * b_1 + (columns % n)[None, :] * b_2
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, TILE):
        if EVEN:
            left, right = tl.load(a), tl.load(b)
        else:
            left = tl.load(a, steps[None, :] < k - start, 0)
            right = tl.load(b, steps[:, None] < k - start, 0)
        total += tl.dot(left, right, input_precision="ieee")
        a += TILE * a_2
        b += TILE * b_1
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(c + (batch * m + rows[:, None]) * n + columns[None, :], total, inside)


def launch_bmm(kernel, a, b, c):
    batch, m, n = c.shape

    def grid(meta):
        return triton.cdiv(m, meta["TILE"]), triton.cdiv(n, meta["TILE"]), batch

    kernel[grid](a, b, c, m, n, a.size(2), *a.stride(), *b.stride())


def premake_bmm():
    batch, m, n, k = map(Symbol, ("batch", "m", "n", "k"))
    return launch_bmm, [Tensor((batch, *x), dtype=float32) for x in ((m, k), (k, n), (m, n))]


@triton.jit
def walk(x, out, spare, n, LOOP: tl.constexpr):
    if LOOP == "for":
        for _ in range(n):
            tl.store(out, tl.load(x))
            x += 1
            out += 1
    else:
        while n > 0:
            tl.store(out, tl.load(x))
            x += 1
            out += 1
            n -= 1


def premake_walk():
    def launch(kernel, x, out, spare):
        kernel[(1,)](x, out, spare, x.shape[0])

    return launch, [Tensor((Symbol("n"),), dtype=float32) for _ in range(3)]


@triton.jit
def signal(x, out, spare, n):
    tl.atomic_store(out, tl.atomic_load(x))


premake_signal = premake_walk


@triton.jit
def gather(x, out, stride):
    tl.store(out + tl.program_id(0), tl.load(x + tl.program_id(0) * stride))


def premake_gather():
    def launch(kernel, x, out):
        kernel[x.shape](x, out, x.stride(0))

    return launch, [Tensor((Symbol("n"),), dtype="int8") for _ in range(2)]


@triton.jit
def choose(flags, flip, low, high, out, n, wide: tl.int64):
    offsets = tl.arange(0, 8)
    chosen = tl.where(tl.load(flags + offsets, offsets < n) ^ flip, high, low.to(tl.float64))
    tl.store(out + offsets, chosen + (wide << 32), offsets < n)


def premake_choose():
    def launch(kernel, flags, flip, low, high, out):
        assert 0 < out.numel() <= 8
        kernel[(1,)](flags, flip, low, high, out, out.numel(), out.numel())

    n = Symbol("n")
    scalars = (Tensor(0, dtype=dtype) for dtype in ("bool", "float16", "float64"))
    return launch, (Tensor((n,), dtype="bool"), *scalars, Tensor((n,), dtype="float64"))


@triton.jit
def two_steps(x):
    step = x
    return step + 2 * plain_helpers.step


@triton.jit
def climb(out, n):
    offsets = tl.program_id(0) * 4 + tl.arange(0, 4)
    tl.store(out + offsets, plain_helpers.step + two_steps(offsets), offsets < n)


def premake_climb():
    def launch(kernel, out):
        kernel[(-(-out.numel() // 4),)](out, out.numel())

    return launch, [Tensor(1, dtype=int32)]
