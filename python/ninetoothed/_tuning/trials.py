"""Timing candidates, on a GPU or on the CPU."""

from __future__ import annotations

import functools
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ninetoothed._tuning.trial_arrays import library_of

_ROUNDS = 3
_SECONDS_PER_ROUND = 0.002
_MOST_CALLS_PER_ROUND = 50

_RACE_ROUNDS = 9
_RACE_SECONDS_PER_ROUND = 0.003
_RACE_MOST_CALLS = 400
# After a few rounds, one that is this many times slower than the best is timed no further.
_HOPELESS = 1.3


def is_capturing(values: Iterable[Any]) -> bool:
    """Whether the current stream records a CUDA graph, during which nothing can be timed."""
    library = _gpu_library(values)
    if library == "torch":
        return bool(sys.modules["torch"].cuda.is_current_stream_capturing())
    return library == "cupy" and sys.modules["cupy"].cuda.get_current_stream().is_capturing()


def seconds_per_call(function: Callable[[], object], values: Iterable[Any]) -> float:
    """The best of a few short rounds, after a first call that may compile."""
    measure = functools.partial(_measure, function, _gpu_library(values))
    function()
    estimate = measure(1)
    calls = min(math.ceil(_SECONDS_PER_ROUND / estimate), _MOST_CALLS_PER_ROUND)
    return min(measure(calls) for _ in range(_ROUNDS))


def race(
    functions: Sequence[Callable[[], object]],
    values: Iterable[Any],
    prepare: Callable[[], object] = lambda: None,
) -> list[float]:
    """The median seconds for a call of each, for results that are kept.

    They take turns, so that a change of clock or load falls on all. `prepare` precedes each turn.
    """
    library = _gpu_library(values)
    samplers = [_sampler(function, library) for function in functions]
    samples: list[list[float]] = [[] for _ in functions]
    remaining = list(range(len(functions)))
    for rounds in range(1, _RACE_ROUNDS + 1):
        for position in remaining:
            prepare()
            samples[position].append(samplers[position]())
        if rounds >= _ROUNDS:
            best = min((min(each) for each in samples), default=0.0)
            remaining = [each for each in remaining if min(samples[each]) <= best * _HOPELESS]
    return list(map(statistics.median, samples))


def _sampler(function: Callable[[], object], library: str | None) -> Callable[[], float]:
    function()
    estimate = _measure(function, library, 1)
    calls = min(math.ceil(_RACE_SECONDS_PER_ROUND / estimate), _RACE_MOST_CALLS)
    if library != "torch":
        return functools.partial(_measure, function, library, calls)
    # A graph launches faster than Python, whose own time would hide a short kernel's.
    cuda = sys.modules["torch"].cuda
    graph = cuda.CUDAGraph()
    with cuda.stream(cuda.Stream()):
        graph.capture_begin()
        try:
            for _ in range(calls):
                function()
        finally:
            graph.capture_end()
    graph.replay()
    return lambda: _measure(graph.replay, library, 1) / calls


def _measure(function: Callable[[], object], library: str | None, calls: int) -> float:
    _wait(library)
    start = time.perf_counter()
    for _ in range(calls):
        function()
    _wait(library)
    return (time.perf_counter() - start) / calls


def _gpu_library(values: Iterable[Any]) -> str | None:
    for value in values:
        library = library_of(value)
        if library == "cupy" or (library == "torch" and value.is_cuda):
            return library
    return None


def _wait(library: str | None) -> None:
    if library == "torch":
        sys.modules["torch"].cuda.current_stream().synchronize()
    elif library == "cupy":
        sys.modules["cupy"].cuda.get_current_stream().synchronize()
