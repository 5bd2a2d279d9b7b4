"""Every way in which the CPU multiplies, against NumPy, on numbers whose products are exact."""

import mmap
from ctypes import CDLL, c_void_p

import numpy as np
import pytest

from support.cpu_kernels import HOST_DOT_LEVELS, CpuKernel, cpu_kernel
from support.cpu_products import DTYPES, product_source, random_matrix, random_sizes

# Formats, which of the operands are transposed, the blocks, and the highest level to run at.
PRODUCTS = [
    ("fp32", "fp32", "b", (256, 256, 32), "avx512"),
    ("fp32", "fp32", "", (32, 128, 16), "avx2"),
    ("bf16", "bf16", "b", (256, 256, 64), "avx512_bf16"),
    ("bf16", "bf16", "", (8, 256, 32), "avx512_bf16"),
    ("bf16", "bf16", "a", (128, 32, 64), "avx512_bf16"),
    ("bf16", "bf16", "", (256, 256, 128), "avx2"),
    ("fp32", "bf16", "b", (8, 16, 256), "avx512_bf16"),
    ("fp16", "fp16", "ab", (64, 8, 16), "baseline"),
    ("i8", "i8", "b", (32, 64, 64), "avx512_vnni"),
    ("i8", "i8", "a", (64, 128, 32), "avx512_vnni"),
    ("i8", "i8", "b", (64, 32, 32), "avx2"),
    ("i8", "i8", "", (16, 256, 64), "avx512"),
    ("fp32", "i8", "", (2, 64, 32), "avx512"),
    ("fp64", "fp64", "", (16, 1, 16), "avx2"),
]


def level_up_to(wanted):
    return wanted if wanted in HOST_DOT_LEVELS else HOST_DOT_LEVELS[-1]


def before_a_forbidden_page(matrix):
    """A copy, of the same layout, whose last element is the last that may be read."""
    size = 1 + sum((n - 1) * s for n, s in zip(matrix.shape, matrix.strides, strict=True))
    size = size - 1 + matrix.itemsize if matrix.size else 0
    end = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    assert CDLL(None).mprotect(c_void_p(memory.ctypes.data + end), mmap.PAGESIZE, 0) == 0
    memory[:end] = 0xFF  # NaN between the rows
    copy = np.ndarray(matrix.shape, matrix.dtype, memory, end - size, matrix.strides)
    copy[...] = matrix
    return copy


def multiply(kernel, blocks, a, b, dtype):
    """The whole tiles of the product, with what the padding gives."""
    (m, k), n = a.shape, b.shape[1]
    grid = -(-m // blocks[0]), -(-n // blocks[1])
    c = np.full((grid[0] * blocks[0], grid[1] * blocks[1]), 77, dtype)
    pitches = [max(each.strides) // each.itemsize for each in (a, b)]
    kernel(*map(before_a_forbidden_page, (a, b)), c, m, n, k, *pitches, grid=grid)
    return c


def padded_product(a, b, shape):
    a = np.pad(a.astype(np.float64), ((0, shape[0] - a.shape[0]), (0, 0)))
    b = np.pad(b.astype(np.float64), ((0, 0), (0, shape[1] - b.shape[1])))
    with np.errstate(invalid="ignore"):
        return np.einsum("mk,kn->mn", a, b)


@pytest.mark.parametrize(("left", "right", "transposed", "blocks", "level"), PRODUCTS)
def test_ragged_products_are_exact(left, right, transposed, blocks, level):
    kernel = CpuKernel(product_source(left, right, transposed, blocks), level=level_up_to(level))
    total = {"i8": np.int32, "fp64": np.float64}.get(left, np.float32)
    random = np.random.default_rng(0)
    for turn in range(60):
        m, n, k = random_sizes(random)
        a = random_matrix(random, m, k, left, "a" in transposed)
        b = random_matrix(random, k, n, right, "b" in transposed)
        # Even the zeros of the padding make NaN of an infinity.
        spoilt = (a, b)[turn % 2]
        if turn % 3 == 0 and spoilt.size and spoilt.dtype != np.int8:
            spoilt[tuple(random.integers(spoilt.shape))] = np.inf
        result = multiply(kernel, blocks, a, b, total)
        np.testing.assert_array_equal(result, padded_product(a, b, result.shape), str((m, n, k)))


WRAPPED = """
i = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None]
j = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
d = tl.arange(0, 16)
total = tl.zeros((32, 64), tl.float32)
for start in range(0, k, 16):
    x = tl.load(a + i % m * k + start + d[None, :], d[None, :] < k - start, other=0)
    y = tl.load(b + (start + d[:, None]) * n + j % n, d[:, None] < k - start, other=0)
    total = tl.dot(x, y, total)
if k % 2 == 0:
    total = -total
tl.store(c + i * 200 + j, total, (i < m + extra) & (j < n))
tl.store(c + 20000 + i * 200 + j, total + 1, (i < m) & (j < n + extra))
"""


def test_only_the_corners_that_are_stored_need_to_be_right():
    """Past the edges this kernel wraps around, which shows if it stores `extra` rows or columns."""
    signature = "a: *fp32, b: *fp32, c: *fp32, m: i32, n: i32, k: i32, extra: i32"
    kernel, random = cpu_kernel(signature, WRAPPED), np.random.default_rng(0)
    for turn in range(40):
        m, n, k = random.integers(1, (random.choice([4, 90]), 180, 70))
        a, b = (random.integers(-8, 8, shape).astype("f") for shape in ((m, k), (k, n)))
        extra, c = turn % 2 * 5, np.full((2, 100, 200), 77, "f")
        kernel(a, b, c, m, n, k, extra, grid=(3, 3))
        total = np.pad(a @ b * (1 if k % 2 else -1), (0, extra), "wrap")
        expected = np.full_like(c, 77)
        expected[0, : m + extra, :n], expected[1, :m, : n + extra] = total[:, :n], total[:m] + 1
        np.testing.assert_array_equal(c, expected, str((m, n, k, extra)))


@pytest.mark.parametrize("level", [x for x in HOST_DOT_LEVELS[-2:] if x.startswith("avx")])
def test_only_the_bfloat16_instruction_flushes_subnormals(level):
    kernel = CpuKernel(product_source("bf16", "bf16", "", (8, 256, 32)), level=level)
    a, b = (np.full((2, 2), x, DTYPES["bf16"]) for x in (2.0**-130, 2.0**100))
    result = multiply(kernel, (8, 256), a, b, np.float32)
    assert result[0, 0] == (0 if level == "avx512_bf16" else 2.0**-29)


def test_a_product_in_the_test_of_a_loop():
    body = """
    x += tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
    y = tl.load(x)
    while tl.max(tl.dot(y, y)) < 1000:
        y += 1
    tl.store(x, y)
    """
    x = np.zeros((16, 16), "f")
    cpu_kernel("x: *fp32", body, level="baseline")(x)
    assert (x == 8).all()
