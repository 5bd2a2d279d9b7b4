"""Every way in which the CPU multiplies, against NumPy, on numbers whose products are exact."""

import mmap
from ctypes import CDLL, c_void_p

import numpy as np
import pytest

from support.cpu_kernels import HOST_DOT_LEVELS, CpuKernel
from support.cpu_products import product_source, random_matrix, random_sizes

# Formats, which of the operands are transposed, the blocks, and the highest level to run at.
PRODUCTS = [
    ("fp32", "fp32", "b", (64, 64, 32), "avx512"),
    ("fp32", "fp32", "", (32, 128, 16), "avx2"),
    ("bf16", "bf16", "b", (64, 128, 64), "avx512_bf16"),
    ("bf16", "bf16", "", (8, 256, 32), "avx512_bf16"),
    ("bf16", "bf16", "a", (128, 32, 64), "avx512_bf16"),
    ("bf16", "bf16", "b", (16, 32, 128), "avx2"),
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
