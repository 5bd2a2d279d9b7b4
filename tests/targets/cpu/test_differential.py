"""Optimised code against the naive translation, on random kernels, layouts and overlaps.

NINETOOTHED_TEST_SEEDS=100:200 tries other kernels.
"""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ninetoothed._targets import cpu
from support.cpu_kernels import HOST_LEVELS, CpuKernel
from support.random_triton import RandomKernel

DRIVER = Path(__file__).with_name("driver.c")
INCLUDE = Path(__file__).parents[3] / "csrc" / "include"
SEEDS = range(*map(int, os.environ.get("NINETOOTHED_TEST_SEEDS", "0:30").split(":")))
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def run_in_process(kernel, calls):
    results = []
    for call in calls:
        buffers = [buffer.copy() for buffer in call.buffers]
        arguments = [at if index is None else buffers[index][at:] for index, at in call.arguments]
        kernel(*arguments, grid=call.grid)
        results += buffers
    return np.concatenate(results)


def run_from_c(source, calls, folder, command, level, emulator=()):
    if missing := [tool for tool in (command[0], *emulator) if not shutil.which(tool)]:
        pytest.skip(f"needs {missing[0]}")
    code = cpu.compile_object(cpu.translate(source), level, "entry", cpu.Toolchain(command))
    (folder / "kernel.o").write_bytes(code)
    link = [*command, "-I", INCLUDE, DRIVER, "kernel.o", "-lm", "-o", "driver"]
    subprocess.run(link, cwd=folder, check=True)

    def numbers(*values):
        return np.array(values, np.int64).tobytes()

    script = numbers(len(calls))
    for call in calls:
        script += numbers(len(call.buffers))
        script += b"".join(numbers(buffer.size) + buffer.tobytes() for buffer in call.buffers)
        script += numbers(len(call.arguments))
        script += b"".join(numbers(-1 if i is None else i, at) for i, at in call.arguments)
        script += numbers(*call.grid)
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(
        [*emulator, folder / "driver"], input=script, capture_output=True, env=environment
    )
    assert done.returncode == 0, done.stderr.decode()
    return np.frombuffer(done.stdout, np.uint8)


def make_case(seed):
    kernel = RandomKernel(seed)
    calls = [kernel.call() for _ in range(24)]
    expected = run_in_process(CpuKernel(kernel.source, optimize=False, level="baseline"), calls)
    assert not np.array_equal(expected, np.concatenate([b for call in calls for b in call.buffers]))
    return kernel.source, calls, expected


@pytest.mark.parametrize("seed", SEEDS)
def test_optimized_code_gives_the_same_bits(seed):
    source, calls, expected = make_case(seed)
    kernel = CpuKernel(source, level=HOST_LEVELS[seed % len(HOST_LEVELS)])
    assert np.array_equal(run_in_process(kernel, calls), expected), source.text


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
    command = ("aarch64-linux-gnu-gcc", "-static")
    result = run_from_c(source, calls, tmp_path, command, "baseline", ("qemu-aarch64",))
    assert np.array_equal(result, expected), source.text
