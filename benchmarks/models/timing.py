"""Checking each case against torch in a wider dtype, and then timing the two side by side."""

from __future__ import annotations

import contextlib
import itertools
import math
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from harness import Contender, capture_graph, compare, cuda_clock, keep_freed_memory, wall_clock

from models.cases import Case, Function, Problem
from models.library import Library
from models.results import Result

Lock = Callable[[], AbstractContextManager[object]]

OURS = "NineToothed"

# Copies of the inputs fill this much, which is well over a GPU's L2 cache and most CPUs' L3.
COLD_BYTES = 160 << 20
MOST_COPIES = 256
# Cases are prepared until their arrays fill this much, and then timed under one hold of the lock.
BATCH_BYTES = 1 << 30
BATCH_CASES = 12


@dataclass(frozen=True)
class Race:
    """A case that is checked, and ready to time."""

    case: Case
    contenders: dict[str, Contender]
    calls: int
    """How many times one run of a contender does the work."""
    bytes: int
    operations: int
    arrays: list[torch.Tensor]
    """A graph does not keep its arrays alive."""
    problem: Problem


def measure(
    cases: Iterable[Case],
    library: Library,
    device: str,
    lock: Lock = contextlib.nullcontext,
    cold: bool = False,
) -> Iterator[Result]:
    """Give each case's result. Only timing, ours and cuDNN's own, happens inside `lock()`."""
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    keep_freed_memory()
    races: list[Race] = []
    for case in cases:
        try:
            races.append(prepare(case, library, device, lock, cold))
        except Exception as error:
            yield failure(case, device, error)
        held = sum(bytes_in(race.arrays) for race in races)
        if held >= BATCH_BYTES or len(races) >= BATCH_CASES:
            yield from run(races, device, lock)
            races = []
    if races:
        yield from run(races, device, lock)


def run(races: Sequence[Race], device: str, lock: Lock) -> list[Result]:
    results = []
    clock, sample_seconds = (cuda_clock, 0.001) if device == "cuda" else (wall_clock, 0.004)
    with lock():
        if device == "cpu":
            wake_up(races[0].contenders[OURS])
        for race in races:
            case = race.case
            try:
                times = compare(
                    race.contenders, rounds=5, sample_seconds=sample_seconds, clock=clock
                )
            except Exception as error:
                results.append(failure(case, device, error))
                continue
            seconds = {name: each / race.calls for name, each in times.items()}
            ours, peer = seconds.pop(OURS), min(seconds, key=seconds.__getitem__)
            figures = ours, seconds[peer], peer, race.bytes, race.operations
            results.append(Result(device, case.family, case.name, case.dtype, *figures))
    return results


def wake_up(contender: Contender) -> None:
    """Cores that were idle take some milliseconds to reach their speed."""
    end = time.perf_counter() + 0.03
    while time.perf_counter() < end:
        contender()


def failure(case: Case, device: str, error: Exception) -> Result:
    text = "".join(traceback.format_exception_only(error)).strip()
    print(f"{case.name}, {case.dtype}: {text}", file=sys.stderr)
    return Result(device, case.family, case.name, case.dtype, error=text)


def prepare(case: Case, library: Library, device: str, lock: Lock, cold: bool) -> Race:
    operator, dtype = library.load(case.operator), getattr(torch, case.dtype)
    problem = case.prepare(lambda *shape: torch.randn(shape, device=device).to(dtype))
    if case.rival:
        peers, results = {case.rival.kernel: library.load(case.rival)}, problem.inputs[:1]
    else:
        # In its first call, cuDNN times its own ways to convolve.
        tunes = device == "cuda" and case.operator.kernel == "conv2d"
        with lock() if tunes else contextlib.nullcontext():
            peers, results = working_peers(problem)
    outputs = [torch.full_like(x, math.nan if x.is_floating_point() else -1) for x in results]
    operator(*problem.inputs, *outputs)
    check(outputs, problem)

    read = bytes_in(problem.inputs)
    count = min(math.ceil(COLD_BYTES / read), MOST_COPIES) if cold or device == "cuda" else 1
    copies = peer_copies = copies_of(problem.inputs, count)
    if problem.peer_inputs:
        peer_copies = copies_of(problem.peer_inputs, count)
    moved = problem.bytes or read + bytes_in(outputs)
    calls = count
    if device == "cuda":
        # A graph should last long enough that the time to start it does not count.
        least_seconds = max(moved / 3e12, problem.operations / 6e14, 2e-6)
        calls *= math.ceil(3e-4 / least_seconds / count)

    def contender(function: Callable[..., object], copies: Sequence[Sequence[Any]]) -> Contender:
        arguments = list(itertools.islice(itertools.cycle(copies), calls))

        def call_all() -> None:
            for each in arguments:
                function(*each)

        return capture_graph(call_all) if device == "cuda" else call_all

    contenders = {OURS: contender(operator, [(*each, *outputs) for each in copies])}
    contenders |= {name: contender(function, peer_copies) for name, function in peers.items()}
    arrays = set(filter(torch.is_tensor, itertools.chain(outputs, *copies, *peer_copies)))
    return Race(case, contenders, calls, moved, problem.operations, list(arrays), problem)


def bytes_in(arguments: Iterable[Any]) -> int:
    return sum(each.nbytes for each in arguments if torch.is_tensor(each))


def copies_of(arguments: Sequence[Any], count: int) -> list[Sequence[Any]]:
    clones = ([x.clone() if torch.is_tensor(x) else x for x in arguments] for _ in range(count - 1))
    return [arguments, *clones]


def as_tuple(results: torch.Tensor | tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    return results if isinstance(results, tuple) else (results,)


def working_peers(problem: Problem) -> tuple[dict[str, Function], Sequence[torch.Tensor]]:
    """The peers that take this problem, and the results of one. A back end of torch may refuse."""
    peers, refusals = {}, []
    for name, function in problem.peers.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                results = function(*(problem.peer_inputs or problem.inputs))
            peers[name] = function
        except RuntimeError as error:
            refusals.append(error)
    if not peers:
        raise refusals[0]
    return peers, as_tuple(results)


def check(outputs: Sequence[torch.Tensor], problem: Problem) -> None:
    is_narrow = outputs[0].dtype.itemsize < 4
    wide = torch.float32 if is_narrow else torch.float64
    inputs = (
        each.to(wide) if torch.is_tensor(each) and each.is_floating_point() else each
        for each in problem.inputs
    )
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
        results = (problem.reference or next(iter(problem.peers.values())))(*inputs)
    for output, expected in zip(outputs, as_tuple(results), strict=True):
        is_right = output == expected
        if output.is_floating_point():
            # Where terms cancel, an element errs as much as its larger neighbours do.
            scale = expected.abs() + expected.square().mean(-1, keepdim=True).sqrt()
            usual = 3 * torch.finfo(output.dtype).eps if is_narrow else 1e-4
            is_right = (output - expected).abs() <= (problem.tolerance or usual) * scale
            is_right |= output.isnan() & expected.isnan()
        if wrong := int((~is_right).sum()):
            raise AssertionError(f"{wrong} of {output.numel()} elements are wrong")


def describe_machine(device: str) -> str:
    if device == "cuda":
        name = torch.cuda.get_device_name()
    else:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
        name = f"{next(names, 'CPU')}, {torch.get_num_threads()} threads"
    return f"{name}, torch {torch.__version__.partition('+')[0]}, Triton {version('triton')}"
