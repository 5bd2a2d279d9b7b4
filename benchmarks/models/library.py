"""Building the operators that some cases need, as a user's CMake project would."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import ninetoothed
from models.cases import Case, Operator

PROJECT = """\
cmake_minimum_required(VERSION 3.24)
project(Models LANGUAGES C)
find_package(NineToothed REQUIRED)
ninetoothed_add_operator({name} MODULE ninetoothed.kernels.{kernel} GRID {grid} BACKENDS {device})
"""


@dataclass(frozen=True)
class Library:
    """Each operator is a project of its own, so that one that fails to build stops no other."""

    folder: Path
    failures: dict[Operator, str]

    def load(self, operator: Operator) -> Callable[..., None]:
        if operator in self.failures:
            raise RuntimeError(self.failures[operator])
        path = self.folder / operator.name / "build" / f"lib{operator.name}.so"
        return getattr(ninetoothed.load(path), operator.name)


def build(
    cases: Iterable[Case],
    device: str,
    folder: Path | str,
    architecture: str = "native",
    jobs: int | None = None,
) -> Library:
    """Build `jobs` operators at a time. What `folder` holds already is only brought up to date."""
    folder = Path(folder).resolve() / device
    used = (each for case in cases for each in (case.operator, case.rival) if each)
    operators = list(dict.fromkeys(used))
    jobs = jobs or len(os.sched_getaffinity(0))
    at_once = max(1, min(jobs, len(operators)))
    environment = {"NINETOOTHED_JOBS": str(-(-jobs // at_once)), **os.environ}
    options = ["-DCMAKE_BUILD_TYPE=Release", f"-DNineToothed_PYTHON={sys.executable}"]
    if device == "cuda":
        options.append(f"-DCMAKE_CUDA_ARCHITECTURES={architecture}")

    def build_one(operator: Operator) -> str | None:
        source = folder / operator.name
        write_project(source, operator, device)
        for arguments in (("-S", ".", "-B", "build", *options), ("--build", "build")):
            step = subprocess.run(
                ["cmake", *arguments], cwd=source, env=environment, capture_output=True, text=True
            )
            if step.returncode:
                return f"{operator.name} did not build:\n{step.stdout}{step.stderr}"
        return None

    with ThreadPoolExecutor(at_once) as pool:
        outcomes = dict(zip(operators, pool.map(build_one, operators), strict=True))
    return Library(folder, {operator: text for operator, text in outcomes.items() if text})


def write_project(folder: Path, operator: Operator, device: str) -> None:
    grid = " ".join(f"{key}={value}" for key, value in operator.grid)
    text = PROJECT.format(name=operator.name, kernel=operator.kernel, grid=grid, device=device)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "CMakeLists.txt").write_text(text)
