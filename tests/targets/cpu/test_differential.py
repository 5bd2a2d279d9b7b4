"""Optimised code against the naive translation, on random kernels, layouts and overlaps.

NINETOOTHED_TEST_SEEDS=100:200 tries other kernels.
"""

import os

import numpy as np
import pytest

from ninetoothed._targets import cpu
from support import aarch64
from support.cpu_kernels import HOST_DOT_LEVELS, HOST_LEVELS, CpuKernel
from support.kernels_from_c import run_from_c
from support.random_folds import RandomFold
from support.random_triton import RandomKernel
from support.random_windows import RandomWindows

SEEDS = range(*map(int, os.environ.get("NINETOOTHED_TEST_SEEDS", "0:15").split(":")))
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def run_in_process(kernel, calls):
    results = []
    for call in calls:
        buffers = [buffer.copy() for buffer in call.buffers]
        arguments = [at if index is None else buffers[index][at:] for index, at in call.arguments]
        kernel(*arguments, grid=call.grid)
        results += buffers
    return np.concatenate(results)


def make_case(seed, kind=RandomKernel):
    kernel = kind(seed)
    calls = [kernel.call() for _ in range(24)]
    expected = run_in_process(CpuKernel(kernel.source, optimize=False, level="baseline"), calls)
    assert not np.array_equal(expected, np.concatenate([b for call in calls for b in call.buffers]))
    return kernel.source, calls, expected


@pytest.mark.parametrize("seed", SEEDS)
def test_optimized_code_gives_the_same_bits(seed):
    source, calls, expected = make_case(seed)
    kernel = CpuKernel(source, level=HOST_LEVELS[seed % len(HOST_LEVELS)])
    assert np.array_equal(run_in_process(kernel, calls), expected), source.text


@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 15, 1)])
@pytest.mark.parametrize("product", ["bf16", "i8"])
def test_narrow_products_give_the_same_bits_at_each_level(seed, product):
    """The highest levels come first, since only they have the instructions."""
    source, calls, expected = make_case(4000 + seed, lambda each: RandomKernel(each, product))
    kernel = CpuKernel(source, level=HOST_DOT_LEVELS[-1 - seed % len(HOST_DOT_LEVELS)])
    assert np.array_equal(run_in_process(kernel, calls), expected), source.text


@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 15, 1)])
@pytest.mark.parametrize(("product", "level"), [("bf16", "neon_bf16"), ("i8", "neon_dotprod")])
def test_narrow_products_give_the_same_bits_on_aarch64(seed, product, level, tmp_path):
    source, calls, expected = make_case(4000 + seed, lambda each: RandomKernel(each, product))
    result = run_from_c(source, calls, tmp_path, aarch64.COMPILER, level, aarch64.EMULATOR)
    assert np.array_equal(result, expected), source.text


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_it_is_clean_under_sanitizers(seed, tmp_path):
    source, calls, expected = make_case(1000 + seed)
    level = HOST_LEVELS[seed % len(HOST_LEVELS)]
    result = run_from_c(source, calls, tmp_path, ("gcc", *SANITIZERS), level)
    assert np.array_equal(result, expected), source.text


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_clang_gives_the_same_bits(seed, tmp_path):
    source, calls, expected = make_case(2000 + seed)
    result = run_from_c(source, calls, tmp_path, ("clang",), HOST_LEVELS[seed % len(HOST_LEVELS)])
    assert np.array_equal(result, expected), source.text


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_aarch64_gives_the_same_bits(seed, tmp_path):
    source, calls, expected = make_case(3000 + seed)
    result = run_from_c(source, calls, tmp_path, aarch64.COMPILER, "baseline", aarch64.EMULATOR)
    assert np.array_equal(result, expected), source.text


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) * 2 // 5])
def test_folds_and_chunks_give_the_same_bits(seed):
    source, calls, expected = make_case(seed, RandomFold)
    kernel = CpuKernel(source, level=HOST_DOT_LEVELS[-1 - seed // 4 % len(HOST_DOT_LEVELS)])
    assert np.array_equal(run_in_process(kernel, calls), expected), source.text


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 10])
def test_folds_and_chunks_under_sanitizers_with_clang_and_on_aarch64(seed, tmp_path):
    source, calls, expected = make_case(1001 + seed, RandomFold)
    ways = (
        (("gcc", *SANITIZERS), HOST_DOT_LEVELS[-1]),
        (("clang",), HOST_DOT_LEVELS[-1]),
        (aarch64.COMPILER, ("neon_dotprod", "baseline")[seed // 3 % 2], aarch64.EMULATOR),
    )
    result = run_from_c(source, calls, tmp_path, *ways[seed % 3])
    assert np.array_equal(result, expected), source.text


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 15])
def test_windows_are_copied_alike_by_each_compiler(seed, tmp_path):
    source, calls, expected = make_case(seed, RandomWindows)
    assert "copy_windows<" in cpu.translate(source).text
    level = HOST_LEVELS[-1 - seed // 5 % len(HOST_LEVELS)]
    ways = (
        (("clang", "-Wall", "-Wextra", "-Werror", "-Wno-psabi"), level),
        (aarch64.COMPILER, "baseline", aarch64.EMULATOR),
        (("gcc", *SANITIZERS), level),
        (("gcc", "-Wall", "-Wextra", "-Werror", "-Wno-psabi"), level),
        (("gcc",), level),
    )
    result = run_from_c(source, calls, tmp_path, *ways[seed % len(ways)])
    assert np.array_equal(result, expected), source.text
