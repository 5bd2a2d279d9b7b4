"""Timing a function, on a GPU or on the CPU."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

from ninetoothed._tuning.arguments import library_of

_SECONDS_PER_SAMPLE = 0.003
_MOST_CALLS_PER_SAMPLE = 400


def is_capturing(values: Iterable[Any]) -> bool:
    """Whether the current stream records a CUDA graph, during which nothing can be timed."""
    library, stream = _gpu_stream(values)
    if library == "torch":
        return bool(sys.modules["torch"].cuda.is_current_stream_capturing())
    return library == "cupy" and stream.is_capturing()


def sampler(function: Callable[..., object], values: list[Any], graph: bool) -> Callable[[], float]:
    """A function that measures the seconds for one call, in a CUDA `graph` if there is a GPU."""
    library, stream = _gpu_stream(values)
    wait = stream.synchronize if library else lambda: None

    def repeat(calls: int) -> None:
        for _ in range(calls):
            function(*values)

    def measure(work: Callable[[], object]) -> float:
        wait()
        start = time.perf_counter()
        work()
        wait()
        return time.perf_counter() - start

    estimate = max(measure(lambda: repeat(1)), _SECONDS_PER_SAMPLE / _MOST_CALLS_PER_SAMPLE)
    calls = math.ceil(_SECONDS_PER_SAMPLE / estimate)
    if not graph or library != "torch":
        return lambda: measure(lambda: repeat(calls)) / calls
    # A graph launches faster than Python, whose own time would hide a short kernel's.
    cuda = sys.modules["torch"].cuda
    captured = cuda.CUDAGraph()
    with cuda.stream(cuda.Stream()):
        captured.capture_begin()
        try:
            repeat(calls)
        finally:
            captured.capture_end()
    captured.replay()
    return lambda: measure(captured.replay) / calls


def _gpu_stream(values: Iterable[Any]) -> tuple[str | None, Any]:
    """The library and the current stream of the first array that is on a GPU."""
    for value in values:
        if library_of(value) == "cupy":
            return "cupy", sys.modules["cupy"].cuda.get_current_stream(value.device.id)
        if library_of(value) == "torch" and value.is_cuda:
            return "torch", sys.modules["torch"].cuda.current_stream(value.device)
    return None, None
