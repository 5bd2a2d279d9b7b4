"""Typical kernels against NumPy, both optimised and naive."""

import numpy as np
import pytest

from support.cpu_kernels import cpu_kernel

pytestmark = pytest.mark.parametrize("optimize", [True, False], ids=["optimized", "naive"])


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def poisoned(*shape, dtype=np.float32):
    return np.full(shape, np.nan, dtype)


def test_swiglu_on_two_halves_of_a_matrix(optimize):
    kernel = cpu_kernel(
        "a: *fp16, b: *fp16, out: *fp16, n: i64, columns: i64, stride: i64",
        """
        i = tl.program_id(0).to(tl.int64) * 256 + tl.arange(0, 256).to(tl.int64)
        offsets = i // columns * stride + i % columns
        gate = tl.load(b + offsets, i < n, other=0).to(tl.float32)
        product = tl.load(a + offsets, i < n) * tl.load(b + offsets, i < n, other=0)
        tl.store(out + i, product * tl.sigmoid(gate), i < n)
        """,
        optimize=optimize,
    )
    both, out = normal(13, 150, dtype=np.float16), poisoned(1024, dtype=np.float16)
    a, b = both[:, :75], both[:, 75:]
    kernel(a, b, out, a.size, 75, 150, grid=(4,))
    expected = (a * b) / (1 + np.exp(-b.astype(np.float64)))
    np.testing.assert_allclose(out[: a.size], expected.ravel(), rtol=1e-3, atol=1e-7)
    assert np.isnan(out[a.size :]).all()
    assert not kernel.translation.notes


def test_softmax_of_a_padded_row(optimize):
    kernel = cpu_kernel(
        "x: *fp32, out: *fp32, n: i32",
        """
        columns = tl.arange(0, 256)[None, :]
        offsets = tl.program_id(0) * n + columns
        row = tl.load(x + offsets, columns < n, other=float("-inf"))
        numerator = tl.exp(row - tl.max(row, 1)[:, None])
        tl.store(out + offsets, numerator / tl.sum(numerator, 1)[:, None], columns < n)
        """,
        optimize=optimize,
    )
    for n in (1, 15, 129, 256):
        x, out = normal(3, n), poisoned(4, n)
        kernel(x, out, n, grid=(3,))
        numerator = np.exp(x.astype(np.float64))
        np.testing.assert_allclose(out[:3], numerator / numerator.sum(1, keepdims=True), rtol=1e-5)
        assert np.isnan(out[3]).all()


@pytest.mark.parametrize(("a_order", "b_order"), ["CC", "FF"])
def test_matmul_with_advancing_pointers(optimize, a_order, b_order):
    kernel = cpu_kernel(
        "a: *fp32, b: *fp32, c: *fp32, m: i32, n: i32, k: i32",
        f"""
        rows = (tl.program_id(0) * 32 + tl.arange(0, 32))[:, None]
        columns = (tl.program_id(1) * 64 + tl.arange(0, 64))[None, :]
        depth = tl.arange(0, 16)
        a += {"rows * k + depth[None, :]" if a_order == "C" else "rows + depth[None, :] * m"}
        b += {"depth[:, None] * n + columns" if b_order == "C" else "depth[:, None] + columns * k"}
        total = tl.zeros((32, 64), tl.float32)
        for start in range(0, k, 16):
            left = tl.load(a, (rows < m) & (depth[None, :] < k - start), other=0)
            right = tl.load(b, (depth[:, None] < k - start) & (columns < n), other=0)
            total += tl.dot(left, right)
            a += {"16" if a_order == "C" else "16 * m"}
            b += {"16 * n" if b_order == "C" else "16"}
        tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))
        """,
        optimize=optimize,
    )
    a, b, c = normal(45, 37).copy(a_order), normal(37, 70).copy(b_order), poisoned(45, 70)
    kernel(a, b, c, 45, 70, 37, grid=(2, 2))
    np.testing.assert_allclose(c, a.astype(np.float64) @ b, atol=1e-4)
    assert not kernel.translation.notes


def test_attention_with_a_causal_mask(optimize):
    kernel = cpu_kernel(
        "q: *fp32, k: *fp32, v: *fp32, out: *fp32, n: i32",
        """
        rows = tl.program_id(0) * 16 + tl.arange(0, 16)
        depth = tl.arange(0, 32)[None, :]
        query = tl.load(q + rows[:, None] * 32 + depth, rows[:, None] < n, other=0) * 0.25
        top = tl.full((16,), float("-inf"), tl.float32)
        weight = tl.zeros((16,), tl.float32)
        total = tl.zeros((16, 32), tl.float32)
        for start in range(0, n, 16):
            columns = start + tl.arange(0, 16)
            offsets, inside = columns[:, None] * 32 + depth, columns[:, None] < n
            scores = tl.dot(query, tl.trans(tl.load(k + offsets, inside, other=0)))
            scores = tl.where(columns[None, :] <= rows[:, None], scores, float("-inf"))
            new_top = tl.maximum(top, tl.max(scores, 1))
            powers, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
            total = total * decay[:, None] + tl.dot(powers, tl.load(v + offsets, inside, other=0))
            weight = weight * decay + tl.sum(powers, 1)
            top = new_top
        tl.store(out + rows[:, None] * 32 + depth, total / weight[:, None], rows[:, None] < n)
        """,
        optimize=optimize,
    )
    (q, k, v), out = normal(3, 41, 32), poisoned(41, 32)
    kernel(q, k, v, out, 41, grid=(3,))
    weights = np.tril(np.exp(q.astype(np.float64) @ k.T * 0.25))
    np.testing.assert_allclose(out, weights @ v / weights.sum(1, keepdims=True), atol=1e-5)


def test_a_product_is_not_fused_across_a_where(optimize):
    kernel = cpu_kernel(
        "x: *fp32, out: *fp32, n: i32, scale: fp32",
        """
        i = tl.arange(0, 128)
        scores = tl.where(i < n, tl.load(x + i) * scale, float("-inf"))
        tl.store(out + i, scores - tl.max(scores))
        """,
        optimize=optimize,
    )
    x, out = normal(128) * np.float32(1e15), poisoned(128)
    kernel(x, out, 100, 0.3)
    scores = np.where(np.arange(128) < 100, x * np.float32(0.3), -np.inf)
    np.testing.assert_array_equal(out, scores - scores.max())
