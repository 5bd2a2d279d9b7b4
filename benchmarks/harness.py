"""Timing contenders side by side, and showing each figure against its target."""

from __future__ import annotations

import ctypes
import functools
import gc
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

Contender = Callable[[], object]

Clock = Callable[[Contender, int], float]
"""Calls a contender so many times, and returns the seconds that they took in all."""


def build_project(source: Path, folder: Path, architecture: str, target: str = "all") -> None:
    """Configure and build a CMake project, with the NineToothed that this Python has."""
    options = (
        "-DCMAKE_BUILD_TYPE=Release",
        f"-DNineToothed_PYTHON={sys.executable}",
        f"-DCMAKE_CUDA_ARCHITECTURES={architecture}",
    )
    for arguments in (("-S", source, "-B", folder, *options), ("--build", folder, "-t", target)):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)


def keep_freed_memory() -> None:
    """torch allocates its results. Without this, it would also pay for page faults in each call."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 1 << 30)
    libc.mallopt(mmap_max, 0)


def wall_clock(contender: Contender, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        contender()
    return time.perf_counter() - start


def cuda_clock(contender: Contender, calls: int) -> float:
    """Time on the GPU, between two events on torch's current stream."""
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The GPU works on this call while the host queues the timed ones.
    contender()
    start.record()
    for _ in range(calls):
        contender()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000


def capture_graph(contender: Contender) -> Contender:
    """Put what a contender launches in a CUDA graph, and return the function that replays it."""
    import torch

    # Freeing an earlier graph in the middle of a capture would spoil it.
    gc.disable()
    try:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            contender()
    finally:
        gc.enable()
    return graph.replay


def cuda_graph_clock() -> Clock:
    """Time on the GPU alone. A graph holds the calls, so a slow host holds no contender back."""

    @functools.cache
    def capture(contender: Contender, calls: int) -> Contender:
        return capture_graph(lambda: wall_clock(contender, calls))

    return lambda contender, calls: cuda_clock(capture(contender, calls), 1)


def compare(
    contenders: Mapping[str, Contender],
    *,
    rounds: int = 9,
    sample_seconds: float = 0.005,
    clock: Clock = wall_clock,
) -> dict[str, float]:
    """Return the median seconds for one call of each contender.

    They take turns, in an order that rotates, so that a slow spell of the machine falls on all.
    Each is warmed up first, and a sample has enough calls to last about `sample_seconds`.
    """
    calls = {name: _calls_in(sample_seconds, run, clock) for name, run in contenders.items()}
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    names = list(contenders)
    for _ in range(rounds):
        for name in names:
            samples[name].append(clock(contenders[name], calls[name]) / calls[name])
        names.append(names.pop(0))
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


def _calls_in(seconds: float, contender: Contender, clock: Clock) -> int:
    contender()
    calls = 1
    while (elapsed := clock(contender, calls)) < seconds / 4:
        calls *= 4
    return math.ceil(calls * seconds / elapsed)


@dataclass(frozen=True)
class Target:
    """A bound on a figure: `Target(at_least=1.0)` or `Target(at_most=50)`."""

    at_least: float | None = None
    at_most: float | None = None

    def is_met(self, figure: float) -> bool:
        return (self.at_least is None or figure >= self.at_least) and (
            self.at_most is None or figure <= self.at_most
        )

    def __str__(self) -> str:
        bounds = ((">=", self.at_least), ("<=", self.at_most))
        return ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)


class Report:
    """A Markdown table. The last figure of a row is the one that its target judges."""

    def __init__(self, title: str, columns: Sequence[str]) -> None:
        self.missed: list[str] = []
        self._title = title
        self._table = Table("Case", box=box.MARKDOWN)
        for column in (*columns, "Target", "Verdict"):
            self._table.add_column(column, justify="right")

    def add(
        self, case: str, figures: Sequence[float | str | None], target: Target | None = None
    ) -> None:
        verdict = ""
        if target is not None:
            met = figures[-1] is not None and target.is_met(figures[-1])
            verdict = "met" if met else "MISSED"
            if not met:
                self.missed.append(case)
        self._table.add_row(case, *map(_format, figures), str(target or ""), verdict)

    def show(self) -> None:
        console = Console(width=160, markup=False, highlight=False)
        console.print(self._title)
        console.print(self._table)


def _format(figure: float | str | None) -> str:
    if figure is None or isinstance(figure, str):
        return figure or ""
    return f"{figure:.{0 if abs(figure) >= 100 else 1 if abs(figure) >= 10 else 2}f}"
