"""What building the kernel library costs: each kernel's default grid, from an empty cache.

python benchmarks/library_build.py --device cpu|cuda [KERNEL...]

The time is that of all processors together, so it depends little on how many there are.
"""

from __future__ import annotations

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from ninetoothed import kernels

PROJECT = """\
cmake_minimum_required(VERSION 3.24)
project(Library LANGUAGES C)
find_package(NineToothed REQUIRED)
ninetoothed_add_operator(op MODULE ninetoothed.kernels.{name} BACKENDS {device})
"""


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def build(name: str, device: str, folder: Path, cache: Path) -> tuple[int, float, float]:
    """The number of kernels, the seconds, and the library's megabytes."""
    folder.mkdir()
    (folder / "CMakeLists.txt").write_text(PROJECT.format(name=name, device=device))
    environment = os.environ | {"NINETOOTHED_CACHE_DIR": str(cache)}
    options = ("-DCMAKE_BUILD_TYPE=Release", f"-DNineToothed_PYTHON={sys.executable}")
    start = processor_seconds()
    for arguments in (("-S", ".", "-B", "build", *options), ("--build", "build")):
        command = ["cmake", *arguments]
        subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    count = len(list(folder.glob("build/ninetoothed_generated/op/kernels/*.py")))
    return count, processor_seconds() - start, (folder / "build/libop.so").stat().st_size / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=kernels.__all__, help="(default: all)")
    parser.add_argument("--device", choices=("cpu", "cuda"), required=True)
    arguments = parser.parse_args()

    row = "{:<18}{:>8}{:>9.1f}{:>8.2f}".format
    print(f"{'':<18}{'Kernels':>8}{'Seconds':>9}{'MB':>8}")
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.kernels:
            figures.append(build(name, arguments.device, Path(folder, name), Path(folder, "cache")))
            print(row(name, *figures[-1]), flush=True)
    print(row("all", *map(sum, zip(*figures, strict=True))))


if __name__ == "__main__":
    main()
