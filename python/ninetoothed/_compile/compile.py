"""Running compile jobs through the cache, in parallel."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ninetoothed._compile.cache import Cache, Entry
from ninetoothed._compile.cluster import SCHEDULER_VARIABLE, run_on_cluster
from ninetoothed._compile.jobs import CpuLibraryJob, CudaJob, Job
from ninetoothed._compile.pool import run_in_workers
from ninetoothed._errors import KernelError, TooLargeError, UserError
from ninetoothed._launch.source import KernelSource
from ninetoothed._targets import cpu, triton

T = TypeVar("T")

Progress = Callable[[int, int, int], None]
"""Told how many jobs are done, how many the cache lacked, and the position of the latest."""

_DEFAULT_TIMEOUT = 900


def run_jobs(
    jobs: Sequence[Job[T]],
    cache: Cache | None = None,
    *,
    progress: Progress | None = None,
    explain: Callable[[int, str], str] = lambda position, message: message,
    isolate: bool = False,
    may_be_too_large: bool = False,
) -> list[T | KernelError]:
    """The result of each job, or the error of an optional one. Any other failure is raised.

    `explain` may add to the message of that failure, given the position of its job.
    A lone job runs in this process, unless `isolate` asks to outlive a compiler's crash.
    With `may_be_too_large`, a `TooLargeError` is a result for any job.
    """

    def is_result(error: KernelError, job: Job[T]) -> bool:
        return job.optional or (may_be_too_large and isinstance(error, TooLargeError))

    cache = cache or default_cache()
    keys = [job.key() for job in jobs]
    entries = {key: cache.get(key) for key in keys}
    # For each key to compile, the job that does it: one that is not optional, if there is one.
    missing: dict[str, int] = {}
    for position, (key, job) in enumerate(zip(keys, jobs, strict=True)):
        entry = entries[key]
        failure = _failure_in(entry)
        needed = entry is None or (failure is not None and not is_result(failure, job))
        if needed and (key not in missing or (jobs[missing[key]].optional and not job.optional)):
            missing[key] = position

    positions = list(missing.values())
    with contextlib.closing(_execute([jobs[at] for at in positions], isolate)) as outcomes:
        for done, (index, outcome) in enumerate(outcomes, start=1):
            position = positions[index]
            # Only a `KernelError` is sure to recur, and so safe to remember.
            if isinstance(outcome, KernelError) and is_result(outcome, jobs[position]):
                too_large = isinstance(outcome, TooLargeError)
                outcome = Entry({"failure": outcome.message, "too_large": too_large})
            if isinstance(outcome, UserError):
                raise KernelError(explain(position, outcome.message), outcome.origin)
            if isinstance(outcome, Exception):
                raise outcome
            entries[keys[position]] = outcome
            cache.put(keys[position], outcome)
            if progress is not None:
                progress(done, len(positions), position)
    return [_result(job, entries[key]) for key, job in zip(keys, jobs, strict=True)]


def cpu_library(source: KernelSource) -> Path:
    """A shared library for this machine that exports `LIBRARY_SYMBOL`. Load it at once."""
    job = host_library_job(source)
    cache = default_cache()
    if (path := cache.path_of(job.key())) is None or _failure_in(cache.get(job.key())):
        run_jobs([job], cache)
        path = cache.path_of(job.key())
    if path is None:
        raise UserError(
            f"The compiled kernel could not be written to {cache.folders[0]}. "
            "Free some space, or set NINETOOTHED_CACHE_DIR to another folder."
        )
    return path


def host_library_job(source: KernelSource, optional: bool = False) -> CpuLibraryJob:
    """The job behind `cpu_library`, for running many ahead of it."""
    return CpuLibraryJob(source, cpu.Toolchain.default(), cpu.host_level(), optional)


def default_cache() -> Cache:
    """The user's cache; failing that, a folder that lasts as long as this process."""
    cache = Cache.default()
    return cache if cache.is_writable() else Cache.default(_temporary_folder())


def worker_count() -> int:
    cores = len(os.sched_getaffinity(0))
    return _setting("NINETOOTHED_JOBS", 0) or _setting("CMAKE_BUILD_PARALLEL_LEVEL", cores)


def _execute(jobs: Sequence[Job[Any]], isolate: bool) -> Generator[tuple[int, Entry | Exception]]:
    if len(jobs) == 1 and not isolate:
        try:
            entry = jobs[0].run()
        except UserError as error:
            yield 0, error
        else:
            yield 0, entry
        return
    timeout = _setting("NINETOOTHED_COMPILE_TIMEOUT", _DEFAULT_TIMEOUT)
    left = dict(enumerate(jobs))
    # Only builds go to a cluster: a just-in-time call would wait longer for it than it saves.
    if left and isolate and (address := os.environ.get(SCHEDULER_VARIABLE, "").strip()):
        with contextlib.closing(run_on_cluster(jobs, address, timeout)) as remote:
            for position, result in remote:
                del left[position]
                yield position, result
    if left:
        triton.preload()
        positions, tasks = list(left), [job.run for job in left.values()]
        groups = [
            job.source if isinstance(job, CudaJob) and job.shares else None for job in left.values()
        ]
        with contextlib.closing(run_in_workers(tasks, worker_count(), timeout, groups)) as local:
            for index, outcome in local:
                yield positions[index], outcome


def _failure_in(entry: Entry | None) -> KernelError | None:
    if entry is None or entry.parts or "failure" not in entry.metadata:
        return None
    kind = TooLargeError if entry.metadata.get("too_large") else KernelError
    return kind(entry.metadata["failure"])


def _result(job: Job[T], entry: Entry | None) -> T | KernelError:
    assert entry is not None
    return _failure_in(entry) or job.read(entry)


def _setting(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip()
    if text and not (text.isdecimal() and int(text) > 0):
        raise UserError(f"{variable} is {text!r}; it must be a whole number above 0.")
    return int(text) if text else default


@functools.cache
def _temporary_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="ninetoothed-"))
    owner = os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return folder
