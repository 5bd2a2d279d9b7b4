"""How long building takes, beside the time of a bare Triton compile on the same machine.

python benchmarks/build.py [--large] [--wheel]
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import triton
import triton.language as tl
from harness import Report, Target
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

ROOT = Path(__file__).resolve().parents[1]

GRID = "ndim=1..5 dtype=float16,bfloat16,float32,float64"
BLOCK_SIZES = "1024"
# Each size makes kernels of its own, so this is ten times the work as well as the points.
TEN_BLOCK_SIZES = "256,384,512,640,768,896,1024,1280,1536,2048"

PROJECT = """\
cmake_minimum_required(VERSION 3.24)
project(Sweep LANGUAGES C)
find_package(NineToothed REQUIRED)
ninetoothed_add_operator(relu SOURCE relu.py GRID {grid} CUDA_ARCHITECTURES 90)
"""

RELU = """\
from ninetoothed import Tensor

def application(x, out):
    out = max(0.0, x)

def premake(ndim, dtype, block_size):
    def arrangement(x, out):
        return x.flatten().tile((block_size,)), out.flatten().tile((block_size,))

    return arrangement, application, (Tensor(ndim, dtype=dtype), Tensor(ndim, dtype=dtype))
"""


@dataclass
class Build:
    seconds: float
    peak_memory: int
    folder: Path


def bare_compile_seconds(folder: Path) -> float:
    """The median time of `triton.compile` on a vector add, in a process that is warmed up."""
    os.environ.update(TRITON_CACHE_DIR=str(folder / "triton"), TRITON_ALWAYS_COMPILE="1")

    @triton.jit
    def add(a, b, c, size, BLOCK: tl.constexpr):
        offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        mask = offsets < size
        tl.store(c + offsets, tl.load(a + offsets, mask) + tl.load(b + offsets, mask), mask)

    signature = {"a": "*fp32", "b": "*fp32", "c": "*fp32", "size": "i32", "BLOCK": "constexpr"}
    times = []
    for _ in range(16):
        start = time.perf_counter()
        triton.compile(ASTSource(add, signature, {"BLOCK": 1024}), GPUTarget("cuda", 90, 32))
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def memory_below(process: int) -> int:
    """The bytes that a process and its descendants hold, with shared pages counted once."""
    total = 0
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{process}/smaps_rollup").read_text().splitlines():
            if line.startswith("Pss:"):
                total += 1024 * int(line.split()[1])
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(memory_below(int(child)) for child in children.read_text().split())
    return total


def run(*command: object, **variables: object) -> int:
    """Run a command to its end, and return its peak memory."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for language in ("C", "CXX"):
        environment.pop(f"CMAKE_{language}_COMPILER_LAUNCHER", None)
    peak = 0
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log)
        while process.returncode is None:
            try:
                process.wait(0.25)
            except subprocess.TimeoutExpired:
                peak = max(peak, memory_below(process.pid))
        if process.returncode != 0:
            log.seek(0)
            sys.exit(log.read())
    return peak


def build_sweep(folder: Path, block_sizes: str, cache: Path) -> Build:
    """Configure and build in a new folder, with a Python that logs each of its starts."""
    folder.mkdir()
    (folder / "CMakeLists.txt").write_text(PROJECT.format(grid=f"{GRID} block_size={block_sizes}"))
    (folder / "relu.py").write_text(RELU)
    python = folder / "python"
    python.write_text(f'#!/bin/sh\necho >> "$0.log"\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    options = ("-GNinja", "-DCMAKE_BUILD_TYPE=Release", f"-DNineToothed_PYTHON={python}")
    start = time.perf_counter()
    peak = max(
        run("cmake", "-S", folder, "-B", folder / "build", *options, NINETOOTHED_CACHE_DIR=cache),
        run("cmake", "--build", folder / "build", NINETOOTHED_CACHE_DIR=cache),
    )
    return Build(time.perf_counter() - start, peak, folder)


def python_starts_in_rebuild(build: Build) -> int:
    log = build.folder / "python.log"
    log.write_text("")
    run("cmake", "--build", build.folder / "build")
    return len(log.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="also build ten times the grid")
    parser.add_argument("--wheel", action="store_true", help="also build this project's wheel")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bare = bare_compile_seconds(folder)
        cores = len(os.sched_getaffinity(0))
        title = (
            f"ReLU over {GRID} block_size={BLOCK_SIZES}, for the CPU and sm_90, on {cores} cores"
        )
        report = Report(title, ["Seconds", "Baseline, ms", "Figure"])

        def add_time(case: str, build: Build, baseline: float, limit: float) -> None:
            figures = [build.seconds, 1e3 * baseline, build.seconds / baseline]
            report.add(case, figures, Target(at_most=limit))

        def add_amount(case: str, amount: float, limit: float) -> None:
            report.add(case, [None, None, amount], Target(at_most=limit))

        cold = build_sweep(folder / "cold", BLOCK_SIZES, folder / "cache")
        add_time("cold cache, in bare compiles", cold, bare, 250)
        add_amount("the library, MB", (cold.folder / "build/librelu.so").stat().st_size / 1e6, 1.5)
        warm = build_sweep(folder / "warm", BLOCK_SIZES, folder / "cache")
        add_time("warm cache and a new folder, in bare compiles", warm, bare, 50)
        add_amount("nothing changed, starts of Python", python_starts_in_rebuild(warm), 0)

        if arguments.large:
            large = build_sweep(folder / "large", TEN_BLOCK_SIZES, folder / "large cache")
            add_time("ten times the grid, in cold builds", large, cold.seconds, 10)
            add_amount("its peak memory, GB", large.peak_memory / 1e9, 2)

        if arguments.wheel:
            options = ("--no-deps", "--no-build-isolation", "--wheel-dir", folder)
            pip = (sys.executable, "-m", "pip", "wheel", *options, ROOT)
            start = time.perf_counter()
            run(*pip, NINETOOTHED_CACHE_DIR=folder / "wheel cache")
            add_amount("this project's wheel, seconds", time.perf_counter() - start, 300)
            add_amount("its size, MB", next(folder.glob("*.whl")).stat().st_size / 1e6, 25)
        report.show()


if __name__ == "__main__":
    main()
