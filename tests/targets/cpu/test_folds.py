"""What becomes of loops that gather totals, judged by the C++ and the report.

test_differential.py checks their results, and this file only those that it cannot reach.
"""

import numpy as np
import pytest

from ninetoothed._targets import cpu
from support.cpu_kernels import CpuKernel
from support.triton_sources import triton_source

LOOP = """
i = tl.arange(0, 64)
total = tl.zeros((64,), tl.float32)
for start in range(0, n, 64):
    c = start + i
    {}
{}
"""
SUMMED = "tl.store(y, tl.sum(total))"


def source_of(turn, end=SUMMED, **options):
    return triton_source("w: *u8, x: *fp32, y: *fp32, n: i32", LOOP.format(turn, end), **options)


def loop_over_chunks(translation):
    """The text of the first one."""
    return translation.text.partition("for_each_part")[2].partition("});")[0]


@pytest.mark.parametrize(
    "weight",
    [
        "tl.load(w + c, c < n, 0)",
        "((tl.load(w + c, c < n, 0) >> 4) - 8).to(tl.int8)",
        "(tl.load(w + c // 2, c < n, 0) >> c % 2 * 4 & 15)",
        "tl.load(w + c // 32 * 34 + 2 + c % 32, c < n, 0)",
        "tl.load(w + c, c < n, 0) * tl.load(x + c // n)",
    ],
)
def test_a_sum_of_products_has_no_masks_no_stores_and_no_arithmetic_on_bytes(weight):
    translation = cpu.translate(source_of(f"total += {weight} * tl.load(x + c, c < n, 0)"))
    loop = loop_over_chunks(translation)
    assert "accumulate" in loop
    assert not any(word in loop for word in ("if (", "store", "mask_of", "splat<i8"))
    assert translation.report() == "Nothing takes a slow path."


def test_totals_that_are_not_summed_stay_in_registers_too():
    translation = cpu.translate(source_of("total += tl.load(x + c)", "tl.store(y + i, total)"))
    assert "LaneTotals" in translation.text
    assert "store" not in loop_over_chunks(translation)


@pytest.mark.parametrize(("mask", "function"), [(15, "dot_nibbles"), (255, "dot_bytes")])
def test_products_of_bytes_ask_for_the_instruction(mask, function):
    left = f"(tl.load(w + c[:, None] * 4 + tl.arange(0, 4)).to(tl.int32) & {mask})"
    right = "tl.load(w + start + tl.arange(0, 4)).to(tl.int8).to(tl.int32)"
    translation = cpu.translate(source_of(f"total += tl.sum({left} * {right}, 1).to(tl.float32)"))
    assert function in loop_over_chunks(translation)
    assert "avx512_vnni" in translation.levels("x86_64")


@pytest.mark.parametrize(
    ("turn", "words"),
    [
        ("total += tl.load(x + c); tl.store(y + c, 0.0)", "totals in each turn, because it also"),
        ("total = total * 0.5 + tl.load(x + c)", "because it is no `for` that only adds to them"),
        ("total += tl.load(x + tl.load(w + c))", "its address is not affine"),
        ("total += n // (c + 1)", "A division goes one element at a time"),
        ("total += tl.cumsum(tl.load(x + c))", "A scan goes one element at a time"),
        (
            "total = tl.gather(total, tl.load(w + c).to(tl.int32), 0) + 1",
            "A block is rearranged one element at a time",
        ),
    ],
)
def test_what_is_slow_is_reported(turn, words):
    assert words in cpu.translate(source_of(turn)).report()


def test_exact_arithmetic_adds_each_lane_in_order():
    x = np.random.default_rng(0).standard_normal((100, 64), np.float32)
    y = np.full(64, np.nan, np.float32)
    source = source_of("total += tl.load(x + c)", "tl.store(y + i, total)", exact_arithmetic=True)
    CpuKernel(source)(x, x, y, x.size)
    assert np.array_equal(y, np.cumsum(x, 0)[-1])


def test_a_long_sum_is_as_accurate_as_a_block_would_make_it():
    x, y = np.full(1 << 22, 0.1, np.float32), np.full(1, np.nan, np.float32)
    CpuKernel(source_of("total += tl.load(x + c)"))(x, x, y, x.size)
    in_a_block = np.cumsum(x[: x.size // 64])[-1] * 64
    exact = x.sum(dtype=np.float64)
    assert abs(y[0] - exact) < abs(in_a_block - exact) / 10
