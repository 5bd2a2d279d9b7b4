"""A vector times a matrix of weights, in the ways that people write it.

Each kernel takes the vector, the weights, their scales and the result. `CASES` in __main__.py pairs
it with the function of intrinsics.c that reads the same bytes.
"""

import triton
import triton.language as tl

import ninetoothed
import ninetoothed.language as ntl
from ninetoothed import Symbol, Tensor


def one_row(x, w, scales, y):
    total = ntl.zeros(w.dtype.shape, ntl.float32)
    for i in range(w.shape[0]):
        total += w[i].to(ntl.float32) * x[i]
    y = ntl.sum(total) * scales


def few_rows(x, w, scales, y):
    total = ntl.zeros(w.dtype.shape, ntl.float32)
    for i in range(w.shape[0]):
        total += w[i].to(ntl.float32) * x[i]
    y = ntl.sum(total, 1)[:, None] * scales


def sum_in_each_turn(x, w, scales, y):
    total = ntl.zeros(y.shape, ntl.float32)
    for i in range(w.shape[0]):
        total += ntl.sum(w[i].to(ntl.float32) * x[i], 1)[:, None]
    y = total * scales


def both_halves(x, w, scales, y):
    total = ntl.zeros(w.dtype.shape, ntl.float32)
    for i in range(w.shape[0]):
        low, high = (w[i] & 15).to(ntl.float32) - 8, (w[i] >> 4).to(ntl.float32) - 8
        total += low * x[0, i] + high * x[1, i]
    y = ntl.sum(total, 1)[:, None] * scales


def in_the_language(application, rows, block):
    def arrangement(x, w, scales, y):
        w = w.tile((rows, block)).tile((1, -1))
        w.dtype = w.dtype.squeeze(0)
        x = x.tile((1, block)).tile((-1, -1)).expand(w.shape)
        if application is not both_halves:
            x.dtype = x.dtype.squeeze(0)
        return x, w, scales.tile((rows, 1)), y.tile((rows, 1))

    kernel = ninetoothed.make(arrangement, application, [Tensor(2, other=0) for _ in range(4)])
    return lambda x, w, scales, y: (kernel, x.view(-1, w.shape[1]), w, scales, y[:, None])


@triton.jit
def moving_pointers(x, w, scales, y, n, k, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, BLOCK)
    w += rows[:, None] * k + columns
    x += columns
    total = tl.zeros((ROWS, BLOCK), tl.float32)
    for start in range(0, k, BLOCK):
        inside = columns < k - start
        weights = tl.load(w, (rows[:, None] < n) & inside, other=0)
        total += weights.to(tl.float32) * tl.load(x, inside, other=0)
        w += BLOCK
        x += BLOCK
    tl.store(y + rows, tl.sum(total, 1) * tl.load(scales + rows, rows < n), rows < n)


@triton.jit
def whole_rows(x, w, scales, y, n, k, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, BLOCK)
    weights = tl.load(w + rows[:, None] * k + columns, (rows[:, None] < n) & (columns < k), 0)
    total = tl.sum(weights.to(tl.float32) * tl.load(x + columns, columns < k, 0), 1)
    tl.store(y + rows, total * tl.load(scales + rows, rows < n), rows < n)


@triton.jit
def scale_in_each_turn(x, w, scales, y, n, k, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros((ROWS,), tl.float32)
    for group in range(k // BLOCK):
        columns = group * BLOCK + tl.arange(0, BLOCK)
        weights = tl.load(w + rows[:, None] * k + columns, rows[:, None] < n, other=0)
        scale = tl.load(scales + rows * (k // BLOCK) + group, rows < n, other=0)
        total += tl.sum(weights.to(tl.float32) * tl.load(x + columns), 1) * scale
    tl.store(y + rows, total, rows < n)


@triton.jit
def an_axis_of_groups(x, w, scales, y, n, k, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row, total = tl.program_id(0), 0.0
    for start in range(0, k // 32, BLOCK // 32):
        groups = start + tl.arange(0, BLOCK // 32)
        columns, inside = groups[:, None] * 32 + tl.arange(0, 32), groups < k // 32
        weights = tl.load(w + row * k + columns, inside[:, None], other=0)
        parts = tl.sum(weights.to(tl.float32) * tl.load(x + columns, inside[:, None], other=0), 1)
        total += tl.sum(parts * tl.load(scales + row * (k // 32) + groups, inside, other=0))
    tl.store(y + row, total)


@triton.jit
def shifts(x, w, scales, y, n, k, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """As GPTQ's kernels do. `w` may hold bytes or 32-bit words."""
    EACH: tl.constexpr = w.dtype.element_ty.primitive_bitwidth // 4
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    total = tl.zeros((ROWS, BLOCK), tl.float32)
    for start in range(0, k, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        inside = (rows < n) & (columns < k)
        packed = tl.load(w + rows * (k // EACH) + columns // EACH, inside, other=0)
        codes = (packed >> (columns % EACH * 4)) & 15
        scale = tl.load(scales + rows * (k // 32) + columns // 32, inside, other=0)
        total += (codes - 8) * scale * tl.load(x + columns, columns < k, other=0)
    tl.store(y + rows, tl.sum(total, 1, keep_dims=True), rows < n)


@triton.jit
def interleaved(x, w, scales, y, n, k, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, k, BLOCK):
        pairs, columns = start // 2 + tl.arange(0, BLOCK // 2), start + tl.arange(0, BLOCK)
        packed = tl.load(w + row * (k // 2) + pairs, pairs < k // 2, other=0)
        codes = tl.interleave(packed & 15, packed >> 4).to(tl.float32) - 8
        scale = tl.load(scales + row * (k // 32) + columns // 32, columns < k, other=0)
        total += codes * scale * tl.load(x + columns, columns < k, other=0)
    tl.store(y + row, tl.sum(total))


@triton.jit
def even_and_odd(x, w, scales, y, n, k, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, k // 2, BLOCK):
        pairs = start + tl.arange(0, BLOCK)
        inside = pairs < k // 2
        packed = tl.load(w + row * (k // 2) + pairs, inside, other=0).to(tl.int32)
        even, odd = tl.load(x + 2 * pairs, inside, 0), tl.load(x + 2 * pairs + 1, inside, 0)
        scale = tl.load(scales + row * (k // 32) + pairs // 16, inside, other=0)
        total += (((packed & 15) - 8) * even + ((packed >> 4) - 8) * odd) * scale
    tl.store(y + row, tl.sum(total))


def in_triton(kernel, rows, block, weight_dtype=None):
    """A block of None is a whole row."""

    def prepare(x, w, scales, y):
        def launch(x, w, scales, y):
            size = block or triton.next_power_of_2(length)
            kernel[(triton.cdiv(len(y), rows),)](x, w, scales, y, len(y), len(x), rows, size)

        length, n = len(x), Symbol("n")
        tensors = Tensor(1), Tensor((n, None)), Tensor((n, None)), Tensor((n,))
        return ninetoothed.make(launch, tensors), x, w.view(weight_dtype or w.dtype), scales, y

    return prepare
